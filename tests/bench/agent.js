// Snapshots and actions, beside Playwright MCP and agent-browser on the same Chromium.

import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

import { encode } from "gpt-tokenizer/encoding/o200k_base";

import { Agent } from "../support/agent.js";
import { folders, mailList, realPages } from "../support/apps.js";
import { Cdp } from "../support/cdp.js";
import { overHttp, overStdio } from "../support/mcp.js";
import { lost, missed } from "../support/oracle.js";
import { Server, scratch } from "../support/server.js";
import { Site } from "../support/site.js";
import { inTurns, median, percentile, time } from "./measure.js";

const site = Object.assign(await Site.start(), { folders });
const tool = (name) => fileURLToPath(new URL(`../node_modules/${name}`, import.meta.url));
const tokens = (text) => encode(text).length;
const geometricMean = (values) =>
  Math.exp(values.reduce((sum, value) => sum + Math.log(value), 0) / values.length);
const serve = () =>
  Server.start({ args: ["--backend", "jail", "--allow", site.host, "--pool", "0"] });

/** Playwright MCP on a browser of its own, which can reach only the fixture. */
async function playwrightMcp() {
  const folder = scratch();
  const program = "/usr/lib/chromium/chromium-headless-shell";
  const flags = [
    "--headless",
    "--isolated",
    "--no-sandbox",
    "--executable-path",
    program,
    "--viewport-size",
    "1280x720",
  ];
  const fence = ["--proxy-server", site.url(""), "--proxy-bypass", "127.0.0.1"];
  const mcp = await overStdio(
    "node",
    [tool("@playwright/mcp/cli.js"), ...flags, ...fence],
    {},
    { cwd: folder },
  );
  // After an action it writes the page to a file, which a model has to read to go on.
  const withPage = (text) =>
    text +
    [...text.matchAll(/\]\((\S+\.yml)\)/g)]
      .map(([, name]) => readFileSync(join(folder, name)))
      .join("");
  return { ...mcp, call: (...all) => mcp.call(...all).then(withPage) };
}

/** The lines of each list whose role and name the other list has too. */
function sameControls(...lists) {
  const identity = (line) =>
    line.match(/- \w+( "([^"\\]|\\.)*")?/)[0].replace(/[^\p{L}\p{N}]/gu, "");
  const [mine, theirs] = lists.map((text) =>
    text.split("\n").filter((line) => line.includes("ref=e")),
  );
  const identities = theirs.map(identity);
  const pairs = mine.flatMap((line) => {
    const at = identities.indexOf(identity(line));
    identities[at] = undefined;
    return at < 0 ? [] : [[line, theirs[at]]];
  });
  return [0, 1].map((side) => pairs.map((pair) => pair[side]).join("\n"));
}

export async function snapshots() {
  const server = await serve();
  const [ours, peer] = [await overHttp(server), await playwrightMcp()];
  const agent = await Agent.start({ after() {} }, server, site);
  const agentBrowser = async (...words) => {
    const flags = ["--cdp", agent.session.cdp_url, "--session", `bench-${process.pid}`];
    return (
      await promisify(execFile)(
        "node",
        [tool("agent-browser/bin/agent-browser.js"), ...flags, ...words],
        { maxBuffer: 1e8 },
      )
    ).stdout;
  };
  const [rows, sizes, times, controlLists, unhinted] = [[], [], [], [], []];
  let [losses, misses] = [0, 0];
  for (const [name, url] of Object.entries(realPages(site, await server.get("/openapi.json")))) {
    await Promise.all([
      ours.call("navigate", { url }),
      peer.call("navigate", { url }),
      agent.act({ type: "navigate", url }),
    ]);
    const takers = [() => ours.call("snapshot", { maxTokens: 1e7 }), () => peer.call("snapshot")];
    const took = await inTurns(
      5,
      takers.map((take) => () => time(take)),
    );
    times.push(took.map(median));
    sizes.push([tokens(await takers[0]()), tokens(await takers[1]())]);
    rows.push({
      measure: `snapshot of ${name}`,
      ours: sizes.at(-1)[0],
      peer: sizes.at(-1)[1],
      unit: "tokens",
    });
    rows.push({ measure: "the same", ours: took[0], peer: took[1], unit: "ms" });

    const lists = [
      await agent.text({ filter: "interactive", max_tokens: 1e7 }),
      await agentBrowser("snapshot", "-i"),
    ];
    const [mine, theirs] = sameControls(...lists);
    controlLists.push([tokens(mine), tokens(theirs)]);
    unhinted.push([tokens(mine.replace(/ \[hint=".*?"\]/g, "")), tokens(theirs)]);
    const [{ controls, words }, failures] = [await lost(agent), await missed(agent, 12)];
    for (const fault of [...controls, ...words, ...failures]) console.error(`${name}: ${fault}`);
    [losses, misses] = [losses + controls.length + words.length, misses + failures.length];
  }
  const schemas = await Promise.all(
    [ours, peer].map(async ({ client }) =>
      tokens(JSON.stringify((await client.listTools()).tools)),
    ),
  );
  await ours.transport.terminateSession();
  await Promise.all([agentBrowser("close"), ours.client.close(), peer.client.close()]);
  await server.stop();
  const mean = (pairs) => ({
    ours: geometricMean(pairs.map(([a]) => a)),
    peer: geometricMean(pairs.map(([, b]) => b)),
  });
  return [
    ...rows,
    { measure: "snapshots, geometric mean", ...mean(sizes), unit: "tokens", target: 0.45 },
    { measure: "the same", ...mean(times), unit: "ms", target: 0.5 },
    { measure: "controls and words lost", ours: losses, unit: "", under: 1 },
    { measure: "sampled refs that a click missed", ours: misses, unit: "", under: 1 },
    {
      measure: "`filter=interactive`, beside agent-browser, for the same elements",
      ...mean(controlLists),
      unit: "tokens",
      target: 1,
    },
    {
      measure: "the same, without our hints for nameless controls",
      ...mean(unhinted),
      unit: "tokens",
    },
    { measure: "tool schemas", ours: schemas[0], peer: schemas[1], unit: "tokens", target: 1 },
  ];
}

export async function task() {
  const server = await serve();
  const clients = [await overHttp(server), await playwrightMcp()];
  const spent = [];
  // The same script for both. It looks again only if no answer so far has shown what it needs.
  const perform = async ({ call }, index) => {
    const answers = [];
    const step = async (...all) => answers.push(await call(...all));
    const find = async (pattern) => {
      const seen = () => answers.findLast((text) => pattern.test(text))?.match(pattern)[1];
      if (!seen()) await step("snapshot", index === 0 ? { filter: "interactive" } : {});
      return seen();
    };
    const ref = (words) => find(new RegExp(`- ${words}.*?\\[ref=(\\w+)\\]`));
    await step("navigate", { url: site.url("/todomvc/vanillajs/index.html") });
    for (const text of ["Buy milk", "Walk the dog", "Pay rent"])
      await step("type", { target: await ref("textbox"), text, submit: true });
    for (const name of ["Active", "Completed", "All"])
      await step("click", { target: await ref(`link "${name}"`) });
    await step("evaluate", { function: "() => localStorage.clear()" });
    answers.push(...answers.splice(0).map((text) => text.replaceAll("[ref=", "[was=")));
    await step("navigate", { url: site.url("/lte/pages/forms/general.html") });
    await step("type", { target: await ref('textbox "Email address"'), text: "ada@example.com" });
    await step("type", { target: await ref('textbox "Password"'), text: "secret" });
    await step("click", { target: await ref('checkbox "Check me out"') });
    spent[index] = tokens(answers.join("\n"));
  };
  const [ours, peer] = await inTurns(
    2,
    clients.map((client, index) => () => time(() => perform(client, index))),
  );
  await clients[0].transport.terminateSession();
  await Promise.all(clients.map(({ client }) => client.close()));
  await server.stop();
  return [
    { measure: "a task of 12 steps", ours: spent[0], peer: spent[1], unit: "tokens", target: 0.25 },
    { measure: "the same", ours, peer, unit: "ms", target: 0.25 },
  ];
}

export async function rerender() {
  const server = await serve();
  const clients = [await overHttp(server), await playwrightMcp()];
  const costs = [];
  for (const { call } of clients) {
    await call("navigate", { url: mailList(site) });
    const snapshot = await call("snapshot");
    const answers = [];
    let latest = snapshot;
    for (const row of [3, 17, 42]) {
      // An answer that has every box has new refs for them.
      const boxes = latest.match(/(?<=- checkbox.*\[ref=)\w+/g);
      answers.push(await call("click", { target: boxes[row] }));
      if (answers.at(-1).match(/- checkbox/g)?.length === boxes.length) latest = answers.at(-1);
    }
    costs.push({ snapshot: tokens(snapshot), click: median(answers.map(tokens)) });
  }
  await clients[0].transport.terminateSession();
  await Promise.all(clients.map(({ client }) => client.close()));
  await server.stop();
  const [ours, peer] = costs;
  const measure = "the answer to a click in a re-rendered list of 50 rows";
  return [
    {
      measure: `${measure}, beside our snapshot`,
      ours: ours.click,
      peer: ours.snapshot,
      unit: "tokens",
      target: 0.1,
    },
    {
      measure: "the same, beside Playwright MCP's answer",
      ours: ours.click,
      peer: peer.click,
      unit: "tokens",
    },
  ];
}

export async function huge() {
  const server = await serve();
  const showing = async (elements) => {
    const agent = await Agent.start({ after() {} }, server, site);
    const item = (_, i) =>
      `<li><b>Item</b> <a href="/${i}">number ${i}</a> <span>of many</span></li>`;
    await agent.show(`<ul>${Array.from({ length: elements / 4 }, item).join("")}</ul>`);
    return agent;
  };
  const [agent, small] = [await showing(100_000), await showing(10_000)];
  const neighbour = await Cdp.connect(server.ws);
  const samplers = [agent, small].map((one) => () => time(() => one.snapshot()));
  const [ours, peer] = await inTurns(9, samplers);
  const waits = [];
  let isReading = true;
  const reading = agent.snapshot().finally(() => (isReading = false));
  while (isReading) waits.push(await time(() => neighbour.send("Browser.getVersion")));
  await reading;
  await server.stop();
  return [
    { measure: "snapshot of 100,000 elements, beside 10,000", ours, peer, unit: "ms", target: 10 },
    { measure: "another session's round trip meanwhile, median", ours: median(waits), unit: "ms" },
    { measure: "the same, slowest", ours: percentile(waits, 1), unit: "ms" },
  ];
}
