// Every option and argument is either honoured or refused by its name. None is ignored.

import assert from "node:assert/strict";
import { after, test } from "node:test";

import { Agent } from "./support/agent.js";
import { tiers } from "./support/code.js";
import { overHttp, overStdio } from "./support/mcp.js";
import { operations } from "./support/openapi.js";
import { Server, binary, cli } from "./support/server.js";
import { Site } from "./support/site.js";

const site = await Site.start();
const denied = await Site.start();
const server = await Server.start({
  args: ["--allow", site.host, "--allow", denied.host],
  config: tiers(),
});
after(() => server.stop());

const env = { GLOVEBOX_URL: server.url, GLOVEBOX_API_KEY: server.key };
const newest = async () => (await server.get("/v1/sessions?limit=1")).items[0];

async function connect(t, query) {
  const mcp = await overHttp(server, query);
  t.after(() => mcp.transport.terminateSession().then(() => mcp.client.close()));
  return mcp;
}

test("every route refuses a query or a body that it does not know", async () => {
  // A health check may add anything to defeat caches, and the query of /json/new is a URL.
  const checked = operations.filter(({ id }) => !["health", "open_tab"].includes(id));
  const ignoring = [];
  for (const { id, method, path, hasBody } of checked) {
    const route = path.replace(/\{\w+}/g, "x");
    const answers = [await server.request(method, `${route}?bogus=1`)];
    if (!hasBody && method !== "GET") {
      answers.push(await server.request(method, route, { body: { bogus: 1 } }));
    }
    if (!answers.every(({ body }) => /bogus/.test(body.detail))) ignoring.push(id);
  }
  assert.deepEqual(ignoring, []);

  const session = await server.create();
  for (const [method, path] of [
    ["POST", "/mcp?bogus=1"],
    ["GET", `/json?session_id=${session.id}&bogus=1`],
    ["GET", `/json/version?session_id=${session.id}&bogus=1`],
    ["POST", "/compat/steel/v1/sessions?bogus=1"],
    ["GET", `/compat/steel/v1/sessions/${session.id}?bogus=1`],
    ["POST", "/compat/browserbase/v1/sessions?bogus=1"],
    ["GET", `/compat/browserbase/v1/sessions/${session.id}?bogus=1`],
  ]) {
    assert.match((await server.request(method, path)).body.detail ?? "", /bogus/, path);
  }
  await server.end(session);
});

test("/mcp takes the options of the CDP URL, for every browser of its client", async (t) => {
  const query = `?deny=${denied.host}&viewport=600x400&locale=de-DE&timeout_s=77&device_scale=2`;
  const { client, transport, call } = await connect(t, query);
  await assert.rejects(call("navigate", { url: denied.url() }), /the rule session\.deny/);
  const seen = await call("evaluate", { function: "() => [innerWidth, navigator.language]" });
  assert.match(seen, /\[600,"de-DE"]/);
  assert.equal((await newest()).timeout_s, 77);

  const widthAt = async (scale) => {
    const { content } = await client.callTool({
      name: "browser_take_screenshot",
      arguments: { scale },
    });
    return Buffer.from(content[0].data, "base64").readUInt32BE(16);
  };
  assert.deepEqual([await widthAt("css"), await widthAt("device")], [600, 1200]);

  await call("close");
  const navigate = { name: "browser_navigate", arguments: { url: denied.url() } };
  const post = (path) =>
    server.request("POST", path, {
      headers: {
        "mcp-session-id": transport.sessionId,
        accept: "application/json, text/event-stream",
        "content-type": "application/json",
      },
      body: { jsonrpc: "2.0", id: "raw", method: "tools/call", params: navigate },
    });
  assert.match((await post("/mcp")).body, /session\.deny/);
  assert.match((await post("/mcp?locale=fr")).body.detail, /began with other options/);
  assert.deepEqual(denied.requests, []);
  await assert.rejects(overHttp(server, "?viewport=5x5"), /viewport\.width/);
});

test("code that is run over MCP reaches a secret's host only where its session may", async (t) => {
  const secret = { value: "a long value", hosts: [site.host, denied.host] };
  assert.equal((await server.request("PUT", "/v1/secrets/both", { body: secret })).status, 200);
  const code = `for (const url of ${JSON.stringify([site.url(), denied.url()])})
    console.log(await fetch(url).then(({ status }) => status, () => 403))`;
  for (const rule of [`deny=${denied.host}`, `allow=${site.host}`]) {
    const { client } = await connect(t, `?secrets=both&${rule}`);
    const { content } = await client.callTool({
      name: "run_code",
      arguments: { language: "javascript", code },
    });
    assert.match(content[0].text, /200\n403/, rule);
  }
  assert.deepEqual(denied.requests, []);
});

test("glovebox mcp has a flag for each of those options", async (t) => {
  const { query } = operations.find(({ id }) => id === "connect_to_create");
  for (const command of [["mcp"], ["sessions", "create"]]) {
    const { stdout } = await cli([...command, "--help"]);
    const lacks = (name) => !stdout.includes(`--${name.replaceAll("_", "-")}`);
    assert.deepEqual(query.filter(lacks), []);
  }

  const flags = ["mcp", "--allow", site.host, "--user-agent", "A&deny=B c"];
  const { client, call } = await overStdio(binary, flags, env);
  t.after(() => client.close());
  await assert.rejects(call("navigate", { url: denied.url() }), /the rule session\.allow/);
  assert.match(await call("evaluate", { function: "() => navigator.userAgent" }), /"A&deny=B c"/);
  assert.match((await cli(["mcp", "--secret", "missing"], env)).stderr, /no secret missing/);
});

test("MCP's tools honour each argument, or refuse it", async (t) => {
  const { call } = await connect(t);
  await call("navigate", { url: site.page("<script>console.log('earlier')</script>") });
  await call("navigate", {
    url: site.page(`<input id="f"><script>
      console.log("later");
      const clicks = [];
      onmousedown = ({ timeStamp }) => (window.pressed = timeStamp);
      onmouseup = ({ detail, timeStamp }) => clicks.push([detail, timeStamp - pressed >= 150]);
    </script>`),
  });
  await call("mouse_click_xy", { x: 300, y: 300, clickCount: 3, delay: 200 });
  assert.match(
    await call("evaluate", { function: "() => clicks" }),
    /\[1,true],\[2,true],\[3,true]]/,
  );

  assert.match(await call("console_messages", { all: true }), /earlier.*later/s);
  assert.match(await call("console_messages", { all: false }), /^(?!.*earlier).*later/s);
  assert.equal((await call("network_requests", { all: false })).match(/GET/g).length, 1);
  assert.match(await call("take_screenshot", { filename: "a.jpg" }), /image\/jpeg/);

  for (const [tool, args, words] of [
    ["mouse_click_xy", { x: 1, y: 1, clickCount: 0 }, /count must be from 1/],
    ["mouse_drag_xy", { startX: 1, startY: 1, endX: 2, endY: 2, delay: 5 }, /takes no delay/],
    ["click", { ref: "e1", target: "e2" }, /either ref or target/],
    ["wait_for", { text: "a", time: "3" }, /time must be a number/],
    ["take_screenshot", { scale: "half" }, /scale must be/],
    ["snapshot", { boxes: true, format: "markdown" }, /no boxes/],
    ["fill_form", { fields: [{ target: "#f", value: "a", slowly: true }] }, /takes no slowly/],
    ["tabs", { action: "select", index: 0, url: site.url() }, /only for a new tab/],
    ["tabs", { action: "new", index: 0 }, /index is only/],
  ]) {
    await assert.rejects(call(tool, args), words);
  }
});

test("so do actions and snapshots", async (t) => {
  const agent = await Agent.start(t, server, site);
  await agent.show(
    `<button onclick="confirm('Sure?')">Ask</button>${"<p>Some words here".repeat(200)}`,
  );
  const { next_cursor: cursor } = await agent.snapshot({ max_tokens: 100, depth: 5 });
  assert.match(await agent.text({ cursor, depth: 5 }), /Some words/);
  const other = await server.request("GET", `${agent.route}/snapshot?cursor=${cursor}&find=Ask`);
  assert.match(other.body.detail, /no other find/);

  await agent.refused({ type: "click", ref: "button", double: true, count: 3 }, "invalid_request");
  await agent.click("Ask");
  await agent.refused({ type: "dialog", accept: true, text: "yes" }, "invalid_request");
  await agent.act({ type: "dialog", accept: true });
});
