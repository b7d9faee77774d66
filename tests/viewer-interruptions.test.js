// What a person is doing in the viewer outlasts reloads, broken networks and other tabs.

import assert from "node:assert/strict";
import { after, test } from "node:test";

import { Agent } from "./support/agent.js";
import { slowIfFull } from "./support/backend.js";
import { Cdp } from "./support/cdp.js";
import { Server } from "./support/server.js";
import { Site } from "./support/site.js";
import { UnreliableLink } from "./support/unreliable-link.js";
import { Person, becomes, personsBrowser } from "./support/viewer.js";
import { eventually } from "./support/wait.js";

const site = await Site.start();
const server = await Server.start({
  args: ["--allow", site.host, "--allow", `*.localhost:${site.port}`],
});
const browser = await personsBrowser();
after(() => Promise.all([browser.close(), server.stop()]));

const ask = (agent, body) =>
  server.request("POST", `${agent.route}/request_human`, { body }).then((answer) => answer.body);

const controlEvents = async ({ session }) =>
  (await server.events(session)).map(({ type }) => type).filter((type) => /^control_/.test(type));

/** A person who has control, across a network that the test can break. */
async function acrossLink(t, agent) {
  const link = await UnreliableLink.start(t, server);
  const person = await Person.inControl(t, browser, link.url(agent.session.viewer_url));
  return { link, person };
}

test("the viewer, the agent and a rollback agree on the current tab and the tabs' order", async (t) => {
  const agent = await Agent.start(t, server, site);
  const frame = `<iframe src="${site.url("/hello.html", "other.localhost")}"></iframe>`;
  const open = (title) =>
    agent.act({ type: "tabs", action: "new", url: site.page(`<title>${title}</title>${frame}`) });
  await agent.show("<title>A</title>");
  for (const title of ["B", "C", "D"]) await open(title);
  await agent.act({ type: "tabs", action: "select", index: 1 });
  const { body: checkpoint } = await server.request("POST", `${agent.route}/checkpoints`);

  const person = await Person.watch(t, browser, agent.session.viewer_url);
  const shown = () =>
    Promise.all(
      ["#tabs li", "#tabs .current"].map((all) => person.page.locator(all).allInnerTexts()),
    );
  await becomes(shown, [["A", "B", "C", "D"], ["B"]]);
  await person.take();
  await person.press("C");
  await person.sees("#tabs .current", "C");
  await person.handBack();
  assert.equal((await agent.snapshot()).title, "C");

  const body = { checkpoint_id: checkpoint.id };
  await server.request("POST", `${agent.route}/rollback`, { body });
  await becomes(shown, [["A", "B", "C", "D"], ["B"]]);
  assert.equal((await agent.snapshot()).title, "B");
});

for (const kind of ["headless", "full"]) {
  test(
    `in the ${kind} browser, a dialog outlasts a cut, a reload and another tab`,
    slowIfFull(kind),
    async (t) => {
      const agent = await Agent.start(t, server, site, { browser: kind });
      await agent.show("<title>Other</title>");
      const asking = `<title>Asking</title><body style="height: 100vh" onclick="document.title = confirm('Pay?')">`;
      await agent.act({ type: "tabs", action: "new", url: site.page(asking) });
      const { link, person } = await acrossLink(t, agent);
      await person.click(600, 600);
      await person.sees("#dialog", "Pay?");

      link.cut();
      await person.sees("#curtain", "The server cannot be reached");
      link.restore();
      await person.sees("#driver", "You have control");
      await person.page.reload();
      await person.sees("#driver", "You have control");
      await person.press("Other");
      await person.seesNo("#dialog");
      await person.page.getByRole("button", { name: /Has a dialog.*Asking/ }).click();
      await person.press("OK");
      await person.sees("#tabs .current", "true");

      await person.click(600, 600);
      await person.sees("#dialog", "Pay?");
      await person.handBack();
      await person.seesNo("#dialog");
      await person.sees("#tabs .current", "false");
      assert.equal(await agent.evaluate("document.title"), "false");
      assert.deepEqual(await controlEvents(agent), ["control_taken", "control_released"]);
    },
  );
}

test("a double click takes control once, hands back once, and answers one dialog", async (t) => {
  const agent = await Agent.start(t, server, site);
  await agent.show(
    `<body style="height: 100vh" onclick="document.title += [confirm('One?'), confirm('Two?')]">`,
  );
  const person = await Person.watch(t, browser, agent.session.viewer_url);
  const { mouse } = person.page;
  /** The second click comes after the first has had its effect, as a person's does. */
  const doubleClick = async (selector, effect) => {
    await person.page.locator(selector).click();
    await effect();
    await mouse.down({ clickCount: 2 });
    await mouse.up({ clickCount: 2 });
  };
  await doubleClick("#control", () => person.sees("#driver", "You have control"));
  await person.click(100, 600);
  await doubleClick("#dialog-ok", () => person.sees("#dialog", "Two?"));
  await doubleClick("#dialog-cancel", () => person.seesNo("#dialog"));
  await doubleClick("#control", () => person.sees("#driver", "The agent is driving"));
  assert.equal(await agent.evaluate("document.title"), "true,false");
  assert.deepEqual(await controlEvents(agent), ["control_taken", "control_released"]);
});

test("control, the request and a note outlast a new network, a reload and a dead connection", async (t) => {
  const agent = await Agent.start(t, server, site);
  const answer = ask(agent, { reason: "Please log in" });
  const { link, person } = await acrossLink(t, agent);
  const { page } = person;
  const sockets = await page.evaluate(() => window.sockets.length);
  link.changeNetwork();
  await page.waitForFunction((before) => window.sockets.length > before, sockets);
  await page.locator("#driver").getByText("You have control").waitFor({ timeout: 8000 });
  assert.equal((await server.get(agent.route)).presence.viewers, 1);

  await page.getByLabel("A note for the agent", { exact: true }).fill("Used the work account");
  await page.reload();
  await person.sees("#driver", "You have control");
  await person.sees("#request", "Please log in");
  link.goSilent();
  await person.press("Done");
  await person.sees("#note-status", "Sending…");
  assert.deepEqual(await answer, {
    outcome: "handed_back",
    note: "Used the work account",
    link: "main",
  });
  await person.seesNo("#request");
  assert.deepEqual(await controlEvents(agent), ["control_taken", "control_released"]);
});

test("once the agent is told that the person has gone, their viewer does not retake control", async (t) => {
  const agent = await Agent.start(t, server, site);
  const answer = ask(agent, { reason: "Please log in" });
  const { link, person } = await acrossLink(t, agent);
  link.cut();
  await eventually(async () => (await server.get(agent.route)).presence.viewers === 0);
  await agent.refused({ type: "reload" }, "human_in_control");
  assert.equal((await answer).outcome, "disconnected");
  link.restore();
  await person.sees("#toast", "lost control");
  await person.sees("#driver", "The agent is driving");
  assert.equal(await agent.evaluate("1"), 1);
  assert.deepEqual(await controlEvents(agent), ["control_taken", "control_released"]);
});

test("the viewer says when the agent has stopped waiting, and why a page has not loaded", async (t) => {
  const agent = await Agent.start(t, server, site);
  const person = await Person.watch(t, browser, agent.session.viewer_url);
  const caller = new AbortController();
  const body = JSON.stringify({ reason: "Anyone?" });
  agent.raw("request_human", { method: "POST", body, signal: caller.signal }).catch(() => {});
  await person.sees("#driver", "The agent is waiting");
  caller.abort();
  await person.seesNo("#request");
  await ask(agent, { reason: "Anyone?", timeout_s: 0 });
  await person.sees("#request", "The agent asked for help");
  await person.sees("#driver", "The agent has stopped waiting");

  await agent.attempt({ type: "navigate", url: "https://denied.test/" });
  await person.sees("#curtain", /could not be loaded\s+This session may not reach denied.test/);
  await agent.attempt({ type: "navigate", url: "http://plain.test/" });
  await person.sees("#curtain", /could not be loaded\s+This session may not reach plain.test/);
  await agent.show("<title>Fine</title>");
  await person.seesNo("#curtain");
});

test("a dialog names its own frame's site, and goes when its document does", async (t) => {
  const agent = await Agent.start(t, server, site);
  const asking = `<body style="height: 100vh" onclick="prompt('Password?')">`;
  const frame = `<iframe src="${site.page(asking, "ads.localhost")}" width="600" height="400"></iframe>`;
  const url = site.page(`<title>Top</title>${asking}${frame}`);
  await agent.act({ type: "navigate", url });
  const tab = await (await Cdp.connect(agent.session.cdp_url)).firstTab();
  const person = await Person.inControl(t, browser, agent.session.viewer_url);
  await person.click(200, 200);
  await person.sees("#dialog", `ads.localhost:${site.port} says`);
  await tab.evaluate(`document.querySelector("iframe").remove()`);
  await person.seesNo("#dialog");

  const elsewhere = site.page(`<title>Elsewhere</title>${asking}`, "other.localhost");
  for (const address of [url, elsewhere]) {
    await eventually(async () => {
      await person.click(900, 600);
      return person.page.isVisible("#dialog");
    });
    await person.page.fill("#address", address);
    await person.page.keyboard.press("Enter");
    await person.seesNo("#dialog");
  }
  await person.sees("#tabs", "Elsewhere");
  await person.handBack();
  assert.equal(await agent.evaluate("document.title"), "Elsewhere");
});
