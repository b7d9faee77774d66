// Scopes, which limit what a task may send whatever its agent or a page does. The oracle is what the
// sites themselves have received.

import assert from "node:assert/strict";
import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import http2 from "node:http2";
import net from "node:net";
import { join } from "node:path";
import { after, test } from "node:test";
import tls from "node:tls";

import { Agent } from "./support/agent.js";
import { Cdp } from "./support/cdp.js";
import { assertHas, coder, tiers } from "./support/code.js";
import { overHttp } from "./support/mcp.js";
import {
  answer,
  checkpoint,
  fetching,
  posts,
  reads,
  recordingSite,
  rollBack,
  waitingApprovals,
} from "./support/scopes.js";
import { Server, scratch } from "./support/server.js";
import { certificates } from "./support/site.js";
import { eventually } from "./support/wait.js";

const issued = certificates();
const PATHS = ["/", "/search", "/delete", "/graphql", "/leak", "/pay/1"];
const bank = await recordingSite(PATHS, issued.tls);
const news = await recordingSite(PATHS, issued.tls);
const plain = await recordingSite(PATHS);
const impostor = await recordingSite(PATHS, certificates().tls);
const modern = http2.createSecureServer(issued.tls);
await once(modern.listen(0, "127.0.0.1").unref(), "listening");
modern.on("connection", (socket) => socket.unref());
modern.host = `127.0.0.1:${modern.address().port}`;

const sites = [bank, news, plain, impostor, modern];
const config = {
  ...tiers(),
  network: { ca_certs: [issued.ca], allow: sites.map((site) => site.host) },
};
const policy = `
[scopes.browse]
rules = [{host = "${bank.host}", methods = ["read"], then = "allow"}]
[tenants.careful]
scope = "browse"
`;
const server = await Server.start({ config, policy });
after(() => server.stop());
const { python } = coder(server);

const POST = { method: "POST", body: "x" };
const go = (site, path = "/") => ({ type: "navigate", url: site.url(path) });
const narrow = (agent, body, token) =>
  server.request("POST", `${agent.route}/scope`, { body, token });

async function startAt(t, site, options) {
  const agent = await Agent.start(t, server, site, options);
  await agent.act(go(site));
  sites.forEach((one) => one.take?.());
  return agent;
}

/** Python that sends one request, and prints its status or why it failed. */
const sending = (url, body) => `import urllib.request as u
try: print(u.urlopen("${url}", data=${body ? `b"${body}"` : "None"}).status)
except u.HTTPError as error: print(error.code)
except OSError: print("no connection")`;

test("the first matching rule decides, and a denial is told, listed and audited", async (t) => {
  const rules = [
    reads(bank),
    { ...posts(bank, "/search"), form: { in: ["mail", "files"] } },
    { ...posts(bank, "/graphql"), graphql: "query" },
  ];
  const agent = await startAt(t, bank, { scope: { rules } });
  const form = (body) => ({
    method: "POST",
    headers: { "content-type": "application/x-www-form-urlencoded" },
    body,
  });
  const graphql = (query) => ({
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ query }),
  });
  for (const [path, options, status] of [
    ["/search", form("in=mail&q=x"), 200],
    ["/search", form("in=trash"), 403],
    ["/search", form("in=mail&in=trash"), 403],
    ["/search", form("in=mail&_method=DELETE"), 403],
    ["/graphql", graphql("{ me { name } }"), 200],
    ["/graphql", graphql("mutation { deleteAccount }"), 403],
    ["/delete", { headers: { "x-http-method-override": "DELETE" } }, 403],
    ["/delete", { method: "PUT" }, 403],
  ]) {
    assert.equal(await agent.evaluate(fetching(path, options)), status, JSON.stringify(options));
  }
  assert.deepEqual(bank.take(), ["POST /search", "POST /graphql"]);

  await agent.show(`<form method="post" action="/delete"><button>Delete account</button></form>`);
  const clicked = await agent.click("Delete account");
  assert.equal(clicked.status, 403);
  assert.match(clicked.changes, /the request was refused/);
  const denial = { port: bank.port, rule: "scope.no_match", request: "POST /delete" };
  assertHas(clicked.denied[0], denial);
  const { request_id } = clicked.denied[0];
  assertHas((await server.events(agent.session, "network_denied")).at(-1), denial);
  const record = await eventually(async () => (await server.audit({ request_id }))[0]);
  assertHas(record, { type: "network_denied", rule: "scope.no_match" });
  assertHas(await server.get(`/v1/audit/${record.hash}/payload`), { request: "POST /delete" });

  const connections = news.connections;
  const { status, body } = await agent.attempt(go(news));
  assert.deepEqual([status, body.rule, news.connections], [403, "scope.no_match", connections]);
  assert.deepEqual(bank.take(), []);
  await server.end(agent.session);
  const [ended] = await server.audit({ session_id: agent.session.id, type: "session_ended" });
  assert.deepEqual(ended.hosts, [bank.host]);
});

test("TLS is opened only where a rule needs it, with HTTP/2, streams and WebSockets", async (t) => {
  const chunks = [];
  modern.on("request", async (request, response) => {
    if (request.url === "/stream") {
      response.writeHead(200, {
        "content-type": "text/plain",
        "x-content-type-options": "nosniff",
      });
      response.write("first");
      return chunks.push(response);
    }
    const hash = createHash("sha256");
    for await (const chunk of request) hash.update(chunk);
    response.writeHead(200, { "content-type": "text/plain" });
    response.end(`HTTP/${request.httpVersion} ${hash.digest("hex")}`);
  });
  const rules = [
    reads(modern),
    { ...posts(modern, "/upload") },
    reads(impostor),
    { host: bank.host, methods: ["read", "websocket"], then: "allow" },
    { host: news.host, then: "allow" },
  ];
  const agent = await Agent.start(t, server, bank, { scope: { rules } });
  const cdp = await Cdp.connect(agent.session.cdp_url);
  const tab = await cdp.firstTab();
  await tab.send("Network.enable");
  const load = async (url) => {
    const received = tab.event("Network.responseReceived");
    await tab.goto(url);
    const { protocol, securityDetails, status } = (await received).response;
    return { protocol, status, isIntercepted: securityDetails.issuer !== "ca" };
  };

  assertHas(await load(news.url("/")), { status: 200, isIntercepted: false });
  assertHas(await load(`https://${modern.host}/`), { protocol: "h2", isIntercepted: true });
  const zeros = createHash("sha256").update(Buffer.alloc(40e6)).digest("hex");
  const upload = `fetch("/upload", {method: "POST", body: new Blob([new Uint8Array(40e6)], {type: "image/png"})})`;
  assert.equal(await tab.evaluate(`${upload}.then((r) => r.text())`), `HTTP/2.0 ${zeros}`);
  const firstChunk = `fetch("/stream").then((r) => r.body.getReader().read()).then(({value}) => value.length)`;
  assert.equal(await tab.evaluate(firstChunk), "first".length);
  chunks[0].end();

  const echo = (host) => `new Promise((resolve) => {
    const socket = new WebSocket("wss://${host}/");
    socket.onopen = () => socket.send("hello");
    socket.onmessage = ({data}) => resolve(data);
    socket.onerror = () => resolve("refused");
  })`;
  assert.equal(await tab.evaluate(echo(bank.host)), "echo hello");
  assert.equal(await tab.evaluate(echo(modern.host)), "refused");

  await tab.send("Security.setIgnoreCertificateErrors", { ignore: true });
  assert.equal(await tab.goto(impostor.url("/")), "net::ERR_BLOCKED_BY_ADMINISTRATOR");
  assert.equal(
    (await server.events(agent.session, "network_denied")).at(-1).rule,
    "scope.certificate",
  );
  assert.deepEqual(impostor.take(), []);
});

test("after private data, other hosts close, also for forks, rollbacks and code", async (t) => {
  const agent = await startAt(t, news, { scope: { private: [bank.host] } });
  const before = await checkpoint(agent);
  await agent.evaluate(`new Promise((resolve) => {
    window.socket = new WebSocket("wss://${news.host}/");
    window.hasClosed = new Promise((closed) => (socket.onclose = () => closed(true)));
    socket.onopen = () => resolve(true);
  })`);
  assert.equal(await agent.evaluate(fetching(bank.url("/"))), 200);
  assert.equal(await agent.evaluate("hasClosed"), true);
  assert.equal(await agent.evaluate(fetching("/leak?balance=9")), 403);
  assert.equal(await agent.evaluate(fetching(bank.url("/delete"), POST)), 200);

  const navigated = await agent.act(go(news, "/leak?balance=9"));
  assertHas(navigated.approvals[0], { state: "waiting", url: news.url("/leak") });
  const [approval] = await waitingApprovals(server, agent.session);
  assertHas(approval, { rule: "scope.private", url: news.url("/leak?balance=9") });
  await answer(server, approval, false);
  await agent.act(go(bank));

  const leak = fetching(news.url("/leak"), { mode: "no-cors" });
  const fork = await Agent.start(t, server, bank, { from_checkpoint: await checkpoint(agent) });
  assert.equal(
    (await fork.act({ type: "evaluate", expression: leak })).denied[0].rule,
    "scope.private",
  );

  const network = { allow: [news.host] };
  const { body: kernel } = await server.request("POST", "/v1/kernels", {
    body: { language: "python" },
  });
  const inKernel = { network, kernel_id: kernel.id };
  assert.equal((await python(sending(news.url("/")), inKernel)).stdout, "200\n");
  assert.deepEqual(news.take(), ["GET /"]);
  const withSession = { ...inKernel, session_id: agent.session.id };
  assert.equal((await python(sending(news.url("/leak")), withSession)).stdout, "403\n");
  assert.equal((await python(sending(news.url("/leak")), inKernel)).stdout, "403\n");
  await server.request("DELETE", `/v1/kernels/${kernel.id}`);

  // The checkpoint's tab is on the other host, so opening it again needs approval.
  const rolledBack = rollBack(agent, before);
  await answer(server, (await waitingApprovals(server, agent.session))[0], false);
  await rolledBack;
  await server.end(agent.session);
  const afterEnd = await python(sending(news.url("/leak")), {
    network,
    session_id: agent.session.id,
  });
  assertHas(afterEnd.denied[0], { rule: "scope.private", request: "GET /leak" });
  assert.deepEqual(news.take(), []);
});

test("private data counts from before its scope, whatever brings the scope", async (t) => {
  const scope = { private: [bank.host] };
  const network = { allow: [bank.host, news.host] };
  const leak = async (options) =>
    (await python(sending(news.url("/leak")), { network, ...options })).stdout;
  const agent = await startAt(t, bank);
  const session_id = agent.session.id;
  const fork = await Agent.start(t, server, bank, {
    from_checkpoint: await checkpoint(agent),
    scope,
  });
  assert.equal(await leak({ session_id: fork.session.id }), "403\n");
  assert.equal(await leak({ session_id, scope }), "403\n");
  assert.equal(await leak({ session_id }), "403\n");

  const { body: kernel } = await server.request("POST", "/v1/kernels", {
    body: { language: "python" },
  });
  t.after(() => server.request("DELETE", `/v1/kernels/${kernel.id}`));
  const inKernel = { network, kernel_id: kernel.id };
  assert.equal((await python(sending(news.url("/")), { ...inKernel, scope })).stdout, "200\n");
  assert.equal((await python(sending(news.url("/")), { ...inKernel, scope })).stdout, "200\n");
  assert.equal((await python(sending(bank.url("/")), inKernel)).stdout, "200\n");
  assert.equal(await leak({ ...inKernel, scope }), "403\n");

  const ended = await server.create();
  await server.end(ended);
  const { status, body } = await server.request("POST", "/v1/exec", {
    body: { language: "python", code: "1", session_id: ended.id, scope },
  });
  assert.equal(status, 400);
  assert.match(body.detail, /session has ended.*private/);
  assert.deepEqual(news.take(), ["GET /", "GET /"]);
});

test("an origin whose TLS is opened fails and ends as it does without a scope", async (t) => {
  const gone = await recordingSite([], issued.tls);
  const abrupt = net.createServer((socket) => {
    const secure = new tls.TLSSocket(socket, { isServer: true, ...issued.tls });
    secure.on("error", () => {});
    secure.once("data", (request) => {
      if (request.includes("/silent")) return socket.destroy();
      const answer = "HTTP/1.1 200 OK\r\ncontent-type: text/plain\r\n\r\nall of it";
      secure.write(answer, () => socket.destroy());
    });
  });
  await once(abrupt.listen(0, "127.0.0.1").unref(), "listening");
  const host = `127.0.0.1:${abrupt.address().port}`;
  gone.server.close();
  const own = await Server.start({
    config: { network: { ca_certs: [issued.ca], allow: [gone.host, host] } },
  });
  t.after(() => own.stop());
  const session = await own.create({ read_only: [gone.host, host] });
  const act = async (body) =>
    (await own.request("POST", `/v1/sessions/${session.id}/actions`, { body })).body;

  assert.match((await act(go(gone))).detail, /ERR_TUNNEL_CONNECTION_FAILED.*refused/);
  const silent = await act({ type: "navigate", url: `https://${host}/silent` });
  assert.match(silent.detail, /no valid response/);
  await act({ type: "navigate", url: `https://${host}/` });
  const expression = `fetch("/").then((response) => response.text())`;
  assert.equal((await act({ type: "evaluate", expression })).result, "all of it");
});

test("narrowing holds at once and for good, and can turn off scripts and CDP", async (t) => {
  const agent = await startAt(t, bank);
  const wide = await checkpoint(agent);
  const cdp = await Cdp.connect(agent.session.cdp_url);
  assert.equal(await agent.evaluate(fetching("/delete", POST)), 200);
  assert.equal((await narrow(agent, { rules: [reads(bank)] }, agent.session.token)).status, 200);
  assert.equal(await agent.evaluate(fetching("/delete", POST)), 403);
  await narrow(agent, { scope: { rules: [{ host: "*", then: "allow" }] } });
  assert.equal(await agent.evaluate(fetching("/delete", POST)), 403);
  assert.match((await narrow(agent, { sealed: [bank.host] })).body.detail, /when you create/);

  await narrow(agent, { cdp: false });
  await cdp.closed;
  await assert.rejects(Cdp.connect(agent.session.cdp_url), /403/);
  assert.equal((await server.get(agent.route)).cdp_url, null);
  await rollBack(agent, wide);
  assert.equal(await agent.evaluate(fetching("/delete", POST)), 403);

  await narrow(agent, { evaluate: false });
  for (const action of [
    { type: "evaluate", expression: "1" },
    { type: "navigate", url: " JavaScript:document.title='x'" },
    { type: "tabs", action: "new", url: "data:text/html,<script></script>" },
  ]) {
    assert.equal((await agent.attempt(action)).body.rule, "scope.evaluate");
  }
  assert.match((await agent.act(go(bank))).changes, /Done: GET/);
  assert.equal(bank.take().filter((request) => request.startsWith("POST")).length, 1);
  assert.equal((await server.get(`${agent.route}/scope`)).scopes.length, 4);

  // A replay is narrowed at the same points, so it sends only what the original did.
  const replay = await server.request("POST", "/v1/replays", { body: { id: agent.session.id } });
  assert.equal(replay.status, 200, JSON.stringify(replay.body));
  assert.equal(bank.take().filter((request) => request.startsWith("POST")).length, 1);
});

test("a request can only narrow the policy's scope, and can name one", async (t) => {
  const careful = await server.newKey({ tenant: "careful" });
  const everything = { rules: [{ host: "*", then: "allow" }], watch_only: true };
  const agent = await Agent.start(t, careful, bank, { scope: everything });
  await agent.act(go(bank));
  assert.equal(await agent.evaluate(fetching("/delete", POST)), 403);
  const network = { allow: [bank.host] };
  assert.equal(
    (await coder(careful).python(sending(bank.url("/delete"), "x"), { network })).stdout,
    "403\n",
  );
  const both = `${sending(bank.url("/"))}\n${sending(bank.url("/delete"), "x")}`;
  assert.equal((await python(both, { scope: "browse" })).stdout, "200\n403\n");
  assert.ok(bank.take().every((request) => request === "GET /"));

  for (const [scope, detail] of [
    ["missing", /the policy has no scope "missing"/],
    [{ rule: [] }, /scope\.rule: unknown field/],
    [{ rules: [{ host: "a.test", methods: ["post"], then: "allow" }] }, /rules\[0\]\.methods/],
    [{ rules: [{ host: "a.test", path: "pay", then: "allow" }] }, /scope\.rules\[0\]\.path/],
    [{ rules: [{ host: "a.test" }] }, /missing field `then`/],
    [7, /expected a scope/],
  ]) {
    const { status, body } = await server.request("POST", "/v1/sessions", { body: { scope } });
    assert.equal(status, 400);
    assert.match(body.detail, detail);
  }
});

test("read_only is the one-word form, on the CDP and MCP URLs and on the command line", async () => {
  const cdp = await Cdp.connect(`${server.ws}&read_only=${plain.host}`);
  const tab = await cdp.firstTab();
  await tab.goto(plain.url("/"));
  assert.equal(await tab.evaluate(fetching("/delete", POST)), 403);
  await cdp.close();

  const { call, transport, client } = await overHttp(server, `?read_only=${plain.host}`);
  await call("navigate", { url: plain.url("/") });
  const told = await call("evaluate", { function: `() => ${fetching("/delete", POST)}` });
  assert.match(told, /Denied by "scope.no_match": "127.0.0.1" "POST \/delete"/);
  await transport.terminateSession();
  await client.close();

  const created = await server.cli(["sessions", "create", "--read-only", plain.host, "--json"]);
  const session = JSON.parse(created.stdout);
  assert.deepEqual(session.scopes[0].scope, { rules: [reads(plain)] });
  await server.end(session);
  const script = join(scratch(), "post.py");
  writeFileSync(script, sending(plain.url("/delete"), "x"));
  assert.equal((await server.cli(["run", script, "--read-only", plain.host])).stdout, "403\n");
  assert.deepEqual(plain.take(), ["GET /", "GET /"]);
});

test("a watched session records what would be stopped, and its suggested scope repeats it", async (t) => {
  const task = async (agent) => {
    await agent.act(go(bank));
    return agent.evaluate(fetching("/pay/1?to=ann", POST));
  };
  const watched = await Agent.start(t, server, bank, {
    scope: { rules: [reads(bank)], watch_only: true },
  });
  assert.equal(await task(watched), 200);
  const [event] = await server.events(watched.session, "scope_would_stop");
  assertHas(event, { rule: "scope.no_match", request: "POST /pay/1" });
  await server.end(watched.session);

  const { stdout, stderr } = await server.cli(["scope", "suggest", watched.session.id]);
  const scope = JSON.parse(stdout);
  assert.deepEqual([scope, stderr], [{ rules: [reads(bank), posts(bank, "/pay/1")] }, ""]);
  const agent = await Agent.start(t, server, bank, { scope });
  assert.equal(await task(agent), 200);
  assert.equal(await agent.evaluate(fetching("/delete", POST)), 403);

  const unread = await startAt(t, news);
  const suggested = await server.cli(["scope", "suggest", unread.session.id]);
  assert.deepEqual(JSON.parse(suggested.stdout), { rules: [{ host: news.host, then: "allow" }] });
  assert.match(suggested.stderr, /did not read the requests.*watch_only/);
});

test("watching sees private data leave, and learns nothing from an unused connection", async (t) => {
  const rules = [bank, news].map(({ host }) => ({ host, then: "allow" }));
  const scope = { rules, private: [bank.host], watch_only: true };
  const agent = await startAt(t, news, { scope });
  await agent.evaluate(fetching(bank.url("/")));
  assert.equal(await agent.evaluate(fetching("/leak")), 200);
  const [event] = await server.events(agent.session, "scope_would_stop");
  assertHas(event, { rule: "scope.private", request: "GET /leak" });

  const unused = `import http.client, urllib.request as u
tunnel = http.client.HTTPConnection(u.getproxies()["https"].split("/")[2])
tunnel.set_tunnel("${news.host}")
tunnel.connect()
tunnel.sock.shutdown(1)
print(tunnel.sock.recv(1))`;
  const options = { session_id: agent.session.id, network: { allow: [news.host] } };
  assert.equal((await python(unused, options)).stdout, "b''\n");
  assert.equal((await server.cli(["scope", "suggest", agent.session.id])).stderr, "");
});

test("policy explain takes a method and a URL", async () => {
  const file = join(scratch(), "policy.toml");
  writeFileSync(file, `network = {public = false, allow = ["${bank.host}"]}\n${policy}`);
  const explain = (...words) => server.cli(["policy", "explain", "--policy", file, ...words]);
  const asks = JSON.stringify({
    rules: [{ ...posts(bank, "/pay/*", "ask"), form: { to: "ann" } }],
  });
  for (const [words, code, said] of [
    [[bank.url("/"), "--tenant", "careful"], 0, /^allowed: /],
    [
      ["POST", bank.url("/delete"), "--tenant", "careful"],
      1,
      /^denied: POST \/delete .* scope.no_match/,
    ],
    [["post", bank.url("/delete")], 0, /^allowed: /],
    [["POST", bank.url("/pay/1"), "--scope", asks, "--body", "to=ann"], 3, /rules\[0\]/],
    [["POST", bank.url("/pay/1"), "--scope", asks, "--body", "to=eve"], 1, /scope.no_match/],
  ]) {
    const outcome = await explain(...words);
    assert.match(outcome.stdout, said, outcome.stderr);
    assert.equal(outcome.code, code);
  }
});

test("a header secret goes only to its routes, and a typed one only where no script runs", async (t) => {
  const value = randomBytes(12).toString("hex");
  const put = (name, binding) =>
    server.request("PUT", `/v1/secrets/${name}`, {
      body: { value, hosts: [bank.host], ...binding },
    });
  await put("token", { methods: ["read"], paths: ["/search"] });
  await put("password", { mode: "type" });
  const secrets = ["token", "password"];
  const scripted = await startAt(t, bank, { secrets });
  const headers = { authorization: "{{secret:token}}" };
  for (const [path, options] of [["/search"], ["/search", POST], ["/leak"]]) {
    await scripted.evaluate(fetching(path, { headers, ...options }));
  }
  const sent = bank.got.splice(0).map((request) => request.headers.authorization);
  assert.deepEqual(sent, [value, "{{secret:token}}", "{{secret:token}}"]);

  const form = `<form method="post" action="/search"><input name="password" id="password"></form>`;
  const typing = { type: "type", ref: "#password", text: "{{secret:password}}", submit: true };
  await scripted.show(form);
  assert.equal((await scripted.attempt(typing)).body.rule, "secret.scripts");
  await narrow(scripted, { evaluate: false });
  assert.equal((await scripted.attempt(typing)).body.rule, "secret.scripts");
  const unscripted = await Agent.start(t, server, bank, { secrets, scope: { evaluate: false } });
  await unscripted.show(form);
  await unscripted.act(typing);
  assert.deepEqual(
    bank.got.splice(0).map((request) => request.body),
    [`password=${value}`],
  );
});
