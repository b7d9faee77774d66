// The examples that use the SDKs, each with the real client that it is about.

import assert from "node:assert/strict";
import { after, test } from "node:test";

import { onlyIf } from "./support/backend.js";
import { Project } from "./support/sdk.js";
import { Server } from "./support/server.js";
import { Site } from "./support/site.js";

const site = await Site.start();
const server = await Server.start({ args: ["--allow", site.host] });
after(() => server.stop());

const project = new Project(server);
await project.installPython();
await project.installTypescript("playwright-core", "puppeteer-core", "@modelcontextprotocol/sdk");

/** Runs an example, which has to use one session, reach only the site, and end the session. */
async function example(file, { args = [site.url()], ...options } = {}) {
  const sessions = async () => (await server.get("/v1/sessions")).items;
  const before = await sessions();
  const all = [`examples/${file}`, ...args];
  const printed = await (file.endsWith(".py")
    ? project.python(all, options)
    : project.run(process.execPath, all));
  const [session, ...earlier] = await sessions();
  assert.equal(earlier.length, before.length);
  assert.equal(session.end_reason, "deleted");
  assert.deepEqual(await server.events(session, "network_denied"), []);
  return printed;
}

const TOUR = "# Hello from the fixture\nHELLO!!!\n";

test("the tour in Python", async () => {
  assert.equal(await example("tour.py"), TOUR);
});

test("the tour in TypeScript", async () => {
  await project.compile("examples/tour.mts");
  assert.equal(await example("tour.mjs"), TOUR);
});

for (const [client, file] of [
  ["Playwright for Python", "with_playwright.py"],
  ["Playwright", "with-playwright.mjs"],
  ["Puppeteer", "with-puppeteer.mjs"],
  ["Playwright MCP", "with-playwright-mcp.mjs"],
  ["agent-browser", "with-agent-browser.mjs"],
]) {
  test(`${client} opens a page in a session`, async () => {
    assert.match(await example(file), /sees: .*Hello from the fixture.*\nGlovebox sees: Hello\n$/s);
  });
}

test(
  "a browser-use agent with a scripted model fills in a form",
  onlyIf(process.env.TEST_FULL, "browser-use is slow to install: pass --full"),
  async () => {
    const index = (prompt, tag) => Number(prompt.match(new RegExp(`\\[(\\d+)\\]<${tag}`))[1]);
    const script = [
      (prompt) => ({ input: { index: index(prompt, "input"), text: "Ada" } }),
      (prompt) => ({ click: { index: index(prompt, "button") } }),
      () => ({ done: { text: "It is sent", success: true } }),
    ];
    site.routes["/v1/chat/completions"] = (request, body, response) => {
      const action = [script.shift()(JSON.stringify(JSON.parse(body).messages.at(-1)))];
      const notes = { evaluation_previous_goal: "", memory: "", next_goal: "" };
      const message = { role: "assistant", content: JSON.stringify({ ...notes, action }) };
      response.setHeader("content-type", "application/json");
      response.end(JSON.stringify({ choices: [{ index: 0, finish_reason: "stop", message }] }));
    };
    const printed = await example("with_browser_use.py", {
      args: ["scripted", site.url(), "Send the name Ada"],
      environment: "browser-use",
      env: { OPENAI_BASE_URL: site.url("/v1"), OPENAI_API_KEY: "unused", TMPDIR: project.folder },
    });
    const end = `browser-use says: It is sent\nGlovebox sees: ${site.url("/hello.html?name=Ada")}\n`;
    assert.equal(printed.slice(-end.length), end);
  },
);
