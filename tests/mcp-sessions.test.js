// MCP that outlives a connection, and `glovebox mcp` on a person's own machine.

import assert from "node:assert/strict";
import { readFileSync, readdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";

import { Agent, refOf } from "./support/agent.js";
import { overHttp, overStdio } from "./support/mcp.js";
import { Server, binary, scratch } from "./support/server.js";
import { Site } from "./support/site.js";
import { eventually } from "./support/wait.js";

const site = await Site.start();
const server = await Server.start({ args: ["--allow", site.host] });
after(() => server.stop());

const env = { GLOVEBOX_URL: server.url, GLOVEBOX_API_KEY: server.key };
const stateOf = async (id) => (await server.get(`/v1/sessions/${id}`)).state;

/** Sends one request in the protocol's version that has no sessions. */
async function sessionless(method, params = {}, { query = "", key = server.key } = {}) {
  const version = "2026-07-28";
  const _meta = {
    "io.modelcontextprotocol/protocolVersion": version,
    "io.modelcontextprotocol/clientInfo": { name: "test", version: "1" },
    "io.modelcontextprotocol/clientCapabilities": {},
  };
  const { body } = await server.request("POST", `/mcp${query}`, {
    token: key,
    headers: {
      "content-type": "application/json",
      accept: "application/json, text/event-stream",
      "mcp-protocol-version": version,
      "mcp-method": method,
      ...(params.name && { "mcp-name": params.name }),
    },
    body: { jsonrpc: "2.0", id: 1, method, params: { ...params, _meta } },
  });
  return (typeof body === "string" ? JSON.parse(body.match(/^data: (\{.*)$/m)[1]) : body).result;
}

test("a client that connects again for each call attaches to one session, and leaves it running", async (t) => {
  const { session } = await Agent.start(t, server, site);
  const connections = [
    () => overHttp(server, `?session_id=${session.id}`),
    () => overHttp({ url: server.url, key: session.token }),
    () => overStdio(binary, ["mcp", "--session", session.id], env),
  ];
  for (const [index, connect] of connections.entries()) {
    const { client, transport, call } = await connect();
    if (index === 0) await call("navigate", { url: site.url() });
    assert.match(await call("snapshot"), /Hello from the fixture/);
    assert.match(await call("close"), /stays open/);
    const names = (await client.listTools()).tools.map(({ name }) => name);
    assert.equal(names.includes("run_code"), index !== 1);
    await transport.terminateSession?.();
    await client.close();
  }
  assert.equal(await stateOf(session.id), "running");

  const other = await Agent.start(t, server, site);
  const asToken = { url: server.url, key: session.token };
  await assert.rejects(overHttp(asToken, `?session_id=${other.session.id}`), /forbidden/);
  await assert.rejects(overHttp(server, `?session_id=${session.id}&locale=de`), /has its options/);
  await assert.rejects(overHttp(server, "?session_id=ses_0"), /not_found/);
});

test("without protocol sessions, a handle names the browser, and opens no other", async (t) => {
  const call = async (verb, args, options) => {
    const { content } = await sessionless(
      "tools/call",
      { name: `browser_${verb}`, arguments: args },
      options,
    );
    return content.map(({ text }) => text).join("\n");
  };
  assert.ok((await sessionless("server/discover")).supportedVersions.includes("2026-07-28"));
  assert.ok((await sessionless("tools/list")).tools[0].inputSchema.properties.session_id);
  assert.match(await call("snapshot", {}), /give the session_id/);
  const [session_id] = (await call("navigate", { url: site.url() })).match(/ses_\w+/);
  assert.match(await call("snapshot", { session_id }), /Hello from the fixture/);

  const other = await Agent.start(t, server, site);
  assert.match(await call("snapshot", { session_id: other.session.id }), /^session_not_found/);
  assert.match(
    await call("snapshot", { session_id }, { query: "?deny=a.test" }),
    /^session_not_found/,
  );
  assert.match(
    await call("snapshot", { session_id }, await server.newKey({})),
    /^session_not_found/,
  );
  await call("close", { session_id });
  assert.equal(await stateOf(session_id), "ended");
});

test("another site's page is refused, and ending an MCP session answers 204", async () => {
  const { client, transport } = await overHttp(server);
  const end = async (origin) => {
    const headers = { origin, "mcp-session-id": transport.sessionId };
    return (await server.request("DELETE", "/mcp", { headers })).status;
  };
  assert.deepEqual([await end("https://evil.test"), await end("null")], [403, 403]);
  assert.equal(await end(server.url), 204);
  await client.close();
});

test("--files is where downloads arrive and uploads come from, and a view-only link is printed", async (t) => {
  const folder = scratch();
  const outside = join(scratch(), "private.txt");
  for (const path of [
    outside,
    join(folder, "cv.txt"),
    join(folder, "a.txt"),
    join(folder, ".env"),
  ]) {
    writeFileSync(path, "mine");
  }
  symlinkSync(outside, join(folder, "link.txt"));
  const { client, transport, call } = await overStdio(binary, ["mcp", "--files", folder], env, {
    stderr: "pipe",
  });
  t.after(() => client.close());
  let printed = "";
  transport.stderr.on("data", (text) => (printed += text));

  const page = await call("navigate", {
    url: site.page('<input type="file" title="CV"><a download="a.txt" href="data:,theirs">Get</a>'),
  });
  assert.match(await call("click", { target: refOf(page, "Get") }), /Copied to .*a \(1\)\.txt/);
  const contents = ["a.txt", "a (1).txt"].map((name) => readFileSync(join(folder, name), "utf8"));
  assert.deepEqual(contents, ["mine", "theirs"]);

  const upload = (path) => call("file_upload", { target: refOf(page, "CV"), paths: [path] });
  assert.match(await call("files"), /user's folder.*"cv\.txt"/s);
  assert.match(await upload(join(folder, "cv.txt")), /value="cv\.txt"/);
  for (const path of [outside, "link.txt", ".env"])
    await assert.rejects(upload(path), /invalid_request/);
  assert.equal(readdirSync(folder).length, 5);

  const [, id] = await eventually(() =>
    printed.match(/Watch the browser at http.*session=(\w+)&token=/),
  );
  const links = (await server.get(`/v1/sessions/${id}/links`)).items;
  assert.equal(links.find(({ url }) => printed.includes(url)).access, "view");
});
