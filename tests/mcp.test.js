// MCP through the official SDK, and the same verbs on the command line, on real applications.

import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";

import { Agent, refOf } from "./support/agent.js";
import { folders, realPages, swaggerPage } from "./support/apps.js";
import { slow } from "./support/backend.js";
import { descendants, survivors } from "./support/host.js";
import { overHttp, overStdio } from "./support/mcp.js";
import { lost, missed } from "./support/oracle.js";
import { Server, binary, cli, scratch } from "./support/server.js";
import { Site } from "./support/site.js";
import { eventually } from "./support/wait.js";

const site = Object.assign(await Site.start(), { folders });
const server = await Server.start({ args: ["--allow", site.host], key: null });
after(() => server.stop());
const spec = await server.get("/openapi.json");

const running = async () => (await server.get("/v1/sessions?state=running")).items;

async function connected(t) {
  const mcp = await overHttp(server);
  t.after(() => mcp.transport.terminateSession().then(() => mcp.client.close()));
  return mcp;
}

test("a session starts on first use, and ends with the client", async () => {
  const { client, transport, call } = await overHttp(server);
  assert.ok((await client.listTools()).tools.length > 20);
  assert.deepEqual(await running(), []);
  await call("navigate", { url: site.url() });
  await server.end((await running())[0]);
  assert.match(await call("snapshot"), /last browser ended \(deleted\)/);
  const [session] = await running();
  await transport.terminateSession();
  await client.close();
  assert.equal((await server.ended(session)).end_reason, "disconnected");
  await assert.rejects(overHttp({ url: server.url, key: "wrong" }), /unauthorized/);
});

test("TodoMVC is used from each action's answer alone", async (t) => {
  const { call } = await connected(t);
  const target = refOf(
    await call("navigate", { url: site.url("/todomvc/vanillajs/index.html") }),
    "textbox",
  );
  await call("type", { element: "the new item", target, text: "Buy milk", submit: true });
  const added = await call("type", { ref: target, text: "Walk the dog", submit: true });
  const ticked = await call("click", {
    target: refOf(added, 'checkbox [hint="near Walk the dog"'),
  });
  assert.match(ticked, /1 item left/);
  assert.match(
    await call("click", { target: refOf(ticked, "Clear completed") }),
    /removed at .*Walk the dog/s,
  );
});

test("Swagger UI tries out a route of Glovebox's own description", slow, async (t) => {
  const { call } = await connected(t);
  await call("navigate", { url: swaggerPage(site, spec) });
  await call("wait_for", { text: "Check health" });
  const opened = await call("click", {
    target: refOf(await call("find", { text: "Check health" }), "Check health"),
  });
  const ready = await call("click", { target: refOf(opened, "Try it out") });
  assert.match(await call("click", { target: refOf(ready, "Execute") }), /404/);
  assert.match(
    await call("network_requests", { static: false, filter: "healthz" }),
    /GET .*healthz" 404/,
  );
});

test("Python's documentation is searched, within a budget", async (t) => {
  const { call } = await connected(t);
  assert.ok(
    (await call("navigate", { url: site.url("/python/library/stdtypes.html") })).length < 15_000,
  );
  assert.match(
    await call("find", { text: "Return a copy of the string with its first character" }),
    /capitalized/,
  );
});

const LONG_PAGES = ["Swagger UI", "Python's tutorial", "Python's built-in types"];

for (const [name, url] of Object.entries(realPages(site, spec))) {
  const options = LONG_PAGES.includes(name) ? slow : {};
  test(
    `on ${name}, no control or word is lost, and refs lead to their elements`,
    options,
    async (t) => {
      const agent = await Agent.start(t, server, site);
      await agent.act({ type: "navigate", url });
      assert.deepEqual(await lost(agent), { controls: [], words: [] });
      assert.deepEqual(await missed(agent, 4), []);
    },
  );
}

test("the other tools work, and a mistake is an error that the model can read", async (t) => {
  const { client, call } = await connected(t);
  const html = `<input type="file" aria-label="File"><select aria-label="Size"><option>S<option>M</select>
    <button onclick="console.error(prompt())">Ask</button><img src="/missing.png">`;
  const page = await call("navigate", { url: site.page(html) });
  await call("files", { path: "note.txt", text: "hello" });
  assert.match(
    await call("file_upload", { paths: ["note.txt"], target: refOf(page, "File") }),
    /note\.txt/,
  );
  const fields = [{ name: "Size", type: "combobox", target: refOf(page, "Size"), value: "M" }];
  assert.match(await call("fill_form", { fields }), /value="M"/);
  assert.match(await call("click", { target: "button" }), /dialog is open/);
  await call("handle_dialog", { accept: true, promptText: "typed" });
  const errors = await call("console_messages", { level: "error" });
  assert.match(errors, /error "typed"/);
  assert.match(errors, /error "Failed to load.*" at "http:.*\/missing\.png"/);
  assert.match(await call("evaluate", { function: "() => 6 * 7" }), /42/);
  assert.match(await call("take_screenshot", { type: "jpeg", scale: "css" }), /image\/jpeg/);
  await call("pdf_save");
  assert.match(await call("files"), /note\.txt.*page\.pdf/s);
  assert.match(await call("tabs", { action: "list" }), /Tab 0 \(current\)/);

  await assert.rejects(call("click", { target: "e999999" }), /stale_ref/);
  await assert.rejects(call("click", { selector: "a" }), /takes no selector/);
  for (const { name } of (await client.listTools()).tools) {
    const { content } = await client.callTool({ name, arguments: {} });
    assert.doesNotMatch(JSON.stringify(content), /unknown variant|no such tool/, name);
  }
});

test("on stdio it uses the server at GLOVEBOX_URL, and its session dies with it", async () => {
  await eventually(async () => (await running()).length === 0);
  const env = { GLOVEBOX_URL: server.url, GLOVEBOX_API_KEY: server.key };
  const { transport, call } = await overStdio(binary, ["mcp"], env);
  await call("navigate", { url: site.url() });
  const [session] = await running();
  process.kill(transport.pid, "SIGKILL");
  assert.equal((await server.ended(session)).end_reason, "disconnected");
});

test("without one it runs its own, and leaves nothing", async () => {
  const env = { GLOVEBOX_NETWORK_PUBLIC: "false", GLOVEBOX_BACKEND: "jail" };
  const { client, transport, call } = await overStdio(binary, ["mcp", "--allow", site.host], env);
  assert.match(await call("navigate", { url: site.url() }), /Hello from/);
  const processes = descendants(transport.pid);
  await client.close();
  await eventually(() => survivors(processes).length === 0);
});

test("the command line has the same verbs", async () => {
  const run = async (...args) => {
    const { stdout, stderr } = await cli([...args, "--data-dir", server.dataDir]);
    return stdout + stderr;
  };
  assert.match(await run("snapshot"), /glovebox open/);
  const page = await run("open", site.url());
  await run("type", refOf(page, "Name"), "-Ada");
  assert.match(await run("click", refOf(page, "Send")), /name=-Ada/);
  assert.doesNotMatch(await run("snapshot", "-i"), /heading/);
  const [picture, note] = ["a.png", "a note.txt"].map((name) => join(scratch(), name));
  await run("screenshot", picture, "--refs");
  assert.equal(readFileSync(picture, "latin1").slice(1, 4), "PNG");
  writeFileSync(note, "from here");
  await run(
    "upload",
    refOf(await run("open", site.page('<input type="file" title="File">')), "File"),
    note,
  );
  assert.equal(await run("files", "a note.txt"), "from here");
  const [{ id }] = await running();
  assert.equal((await server.request("POST", `/v1/sessions/${id}/pause`)).status, 200);
  await run("close");
  assert.equal((await server.get(`/v1/sessions/${id}`)).state, "ended");
});
