// What the soak's users do. Each job checks all that it is shown.
//
// A job gets `server`, `site`, `person` and `dice`, and `after`, which works as a test's does. It
// sets `id` once it has a session, and `run` once it has a run, so that a failure can be explained.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";

import { chromium } from "playwright-core";

import { Agent } from "../support/agent.js";
import { Cdp } from "../support/cdp.js";
import { coder, printed } from "../support/code.js";
import { endpoint } from "../support/playwright.js";
import { answer, posts, reads } from "../support/scopes.js";
import { UpdateSocket } from "../support/updates.js";
import { Person } from "../support/viewer.js";

const CLIENT = fileURLToPath(new URL("client.js", import.meta.url));

const PRINT_WORD = {
  python: "print(open('word').read())",
  javascript: "console.log(require('fs').readFileSync('word', 'utf8'))",
  bash: "cat word; echo",
};
export const LANGUAGES = Object.keys(PRINT_WORD);

const form = (word) => `<h1>${word}</h1><input aria-label="Name" id="field">
  <button onclick="answer.textContent = 'Hello ' + field.value">Greet</button><p id="answer"></p>`;

async function startAgent(job, options) {
  const agent = await Agent.start(job, job.server, job.site, options);
  job.id = agent.session.id;
  return agent;
}

async function bareClient(job) {
  const [cdp, word] = [await Cdp.connect(job.server.ws), job.dice.word()];
  job.id = cdp.id;
  job.after(() => cdp.close());
  const tab = await cdp.firstTab();
  await Promise.race([tab.goto(job.site.page(word)), cdp.closed]);
  assert.equal(await tab.text(), word);
}

async function playwright(job) {
  const { session } = await startAgent(job);
  await fillForm(job, await chromium.connectOverCDP(session.cdp_url));
}

async function ownProtocol(job) {
  // A switch that is left out is named in the session's metadata, by which the session is found.
  const name = job.dice.word();
  const launchOptions = { args: [`--${name}`] };
  const connecting = chromium.connect(endpoint(job.server), { launchOptions });
  job.hasDriver = true;
  await Promise.allSettled([connecting]);
  job.id = (await job.server.get(`/v1/sessions?q=${name}`)).items[0]?.id;
  await fillForm(job, await connecting);
}

async function fillForm(job, browser) {
  const title = job.dice.word();
  const name = job.dice.word();
  // Playwright can wait for ever if the browser goes while the page is being set up.
  const gone = new Promise((resolve) => browser.once("disconnected", resolve));
  job.after(() => Promise.race([browser.close(), gone]));
  const filling = (async () => {
    const page = await browser.newPage();
    await page.goto(job.site.page(form(title)));
    await page.getByLabel("Name").fill(name);
    await page.getByRole("button").click();
    assert.deepEqual(await page.locator("h1, p").allTextContents(), [title, `Hello ${name}`]);
  })();
  await Promise.race([filling, gone.then(() => assert.fail("it was disconnected"))]);
}

async function agent(job) {
  const [agent, title, name] = [await startAgent(job), job.dice.word(), job.dice.word()];
  assert.match(await agent.show(form(title)), new RegExp(`heading "${title}"`));
  await agent.act({ type: "type", ref: await agent.ref("Name"), text: name });
  assert.match((await agent.click("Greet")).changes, new RegExp(`Hello ${name}`));
}

async function pageCode(job) {
  const { session } = await startAgent(job);
  const word = job.dice.word();
  const source = `await page.goto("${job.site.page(form(word))}");
    console.log(await page.textContent("h1"));`;
  const granted = { session_id: session.id, tools: ["browser"] };
  job.run = await coder(job.server).javascript(source, granted);
  assert.equal(printed(job.run), `${word}\n`);
}

async function approval(job) {
  const { server, site } = job;
  const updates = await UpdateSocket.open(job, server);
  const scope = { rules: [reads(site), posts(site, "/pay", "ask")] };
  const agent = await startAgent(job, { scope });
  const word = job.dice.word();
  await updates.next(() => updates.sessions.has(job.id));
  await agent.show(`<form method="post" action="/pay"><input name="word" value="${word}">
    <button>Pay</button></form>`);
  const { approvals } = await agent.click('button "Pay"');
  await answer(server, approvals[0], true);
  await agent.act({ type: "wait", text: `word=${word}` });
}

async function viewer(job) {
  const record = job.dice.below(2) === 0;
  const agent = await startAgent(job, { record });
  const colour = [0, 1, 2].map(() => 30 + job.dice.below(190));
  await agent.show(`<body style="background: rgb(${colour})">`);
  // A viewer outlives its session, and would go on waiting for the colour.
  const cdp = await Cdp.connect(agent.session.cdp_url);
  const person = await Person.open(job, job.person, agent.session.viewer_url);
  const watching = (async () => {
    await person.sees("#status", "Live · WebRTC");
    await person.seesColour(colour);
  })();
  await Promise.race([watching, cdp.closed.then(({ reason }) => assert.fail(reason))]);
  if (!record) return;
  await job.server.end(agent.session);
  const recording = await fetch((await job.server.get(agent.route)).recording_url);
  assert.match(await recording.text(), /ftyp.*moov.*mdat/s);
}

async function code(job) {
  const [word, language] = [job.dice.word(), job.dice.pick(LANGUAGES)];
  job.run = await coder(job.server).run(language, PRINT_WORD[language], { files: { word } });
  assert.equal(printed(job.run), `${word}\n`);
}

async function killedClient(job) {
  const word = job.dice.word();
  const words = [CLIENT, job.server.ws, job.site.page(word), word];
  const client = spawn(process.execPath, words, { stdio: ["ignore", "pipe", "ignore"] });
  job.after(() => client.kill("SIGKILL"));
  const lines = createInterface(client.stdout)[Symbol.asyncIterator]();
  const { value: id } = await lines.next();
  assert.match(id, /^ses_/);
  job.id = id;
  assert.equal((await lines.next()).value, "read");
  await sleep(job.dice.below(100));
  assert.equal(client.exitCode, null, "the client failed before it was killed");
  client.kill("SIGKILL");
  assert.equal((await job.server.ended(job)).end_reason, "disconnected");
}

/** Each job, and how many of twenty are of its kind. */
const SHARES = [
  [bareClient, 5],
  [playwright, 2],
  [ownProtocol, 2],
  [agent, 3],
  [pageCode, 1],
  [approval, 2],
  [viewer, 1],
  [code, 2],
  [killedClient, 2],
];

export const JOBS = SHARES.map(([job]) => job);
export const MIX = SHARES.flatMap(([job, share]) => Array(share).fill(job));
