// Several nodes on one database: any of them takes any request.

import assert from "node:assert/strict";
import { once } from "node:events";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";
import tls from "node:tls";

import { chromium } from "playwright-core";

import { hasImage, onlyIf } from "./support/backend.js";
import { Cdp } from "./support/cdp.js";
import { Fleet, NO_S3, Postgres, S3, hasS3, via } from "./support/fleet.js";
import { overHttp } from "./support/mcp.js";
import { answer, reads, waitingApprovals } from "./support/scopes.js";
import { cli } from "./support/server.js";
import { Site } from "./support/site.js";
import { UpdateSocket } from "./support/updates.js";
import { Person, personsBrowser } from "./support/viewer.js";
import { eventually } from "./support/wait.js";

const site = await Site.start();
const postgres = await new Postgres().start();
const s3 = hasS3 ? await new S3().start() : undefined;
after(() => Promise.all([postgres.stop(), s3?.stop()]));

const options = {
  args: ["--allow", site.host],
  policy: { "tenants.small.limits": { sessions: 2 } },
  config: { sessions: { max: 2, queue_wait_s: 1, drain_s: 120 } },
};
const post = (node, path, body) => node.request("POST", path, { body });
const file = ({ id }, path = "a.txt") => `/v1/sessions/${id}/files/${path}`;

async function act(node, { id }, ...actions) {
  const { status, body } = await post(node, `/v1/sessions/${id}/actions`, actions);
  assert.equal(status, 200, JSON.stringify(body));
  return body.results.at(-1).result;
}

const script = (expression) => [
  { type: "navigate", url: site.url() },
  { type: "evaluate", expression },
];

async function checkpointWithFile(node, session) {
  await act(node, session, ...script("document.cookie = 'from=checkpoint'"));
  assert.equal((await node.request("PUT", file(session), { body: "kept" })).status, 201);
  return post(node, `/v1/sessions/${session.id}/checkpoints`);
}

describe("two nodes", () => {
  const fleet = new Fleet(postgres, s3, options);
  let a, b;
  before(async () => ([a, b] = [await fleet.start("a"), await fleet.start("b")]));
  after(() => fleet.stop());

  async function during(t, node, wanted) {
    const session = await node.create(wanted);
    t.after(() => a.end(session));
    return session;
  }

  test("serve each other's sessions over REST, CDP and the viewer", async (t) => {
    const session = await during(t, a);
    const browser = await chromium.connectOverCDP(via(b, session.cdp_url));
    const page = browser.contexts()[0].pages()[0];
    await page.goto(site.page("<body style='background: rgb(200,30,40)'><h1>Afar</h1>"));
    assert.equal((await page.evaluate(() => "x".repeat(5e6))).length, 5e6);
    assert.match((await b.get(`/v1/sessions/${session.id}/snapshot`)).text, /Afar/);
    assert.match((await b.as(session.token).get("/json/list"))[0].url, /page/);

    const [listed] = (await b.get("/v1/sessions?state=running")).items;
    assert.ok(listed.viewer_url.startsWith(b.url));
    const persons = await personsBrowser();
    t.after(() => persons.close());
    await (await Person.watch(t, persons, listed.viewer_url)).seesColour([200, 30, 40]);
    assert.equal((await b.get("/v1/sessions?state=running")).items[0].presence.viewers, 1);
    await browser.close();
    assert.equal(b.sandboxes().length, 0);
  });

  test("push each other's requests for a person, and serve each other's hosts", async (t) => {
    const updates = await UpdateSocket.open(t, b);
    const stranger = await UpdateSocket.open(t, b.as((await a.newKey({ tenant: "small" })).key));
    const session = await during(t, a, { metadata: { name: "Afar" } });
    await act(a, session, ...script("1"));
    await post(a, `/v1/sessions/${session.id}/request_human`, { reason: "Help", timeout_s: 0 });
    await eventually(() => updates.sessions.get(session.id)?.presence.human_requested === "Help");
    assert.equal(stranger.sessions.size, 0);
    await a.end(session);
    await eventually(() => !updates.sessions.has(session.id));
    assert.equal((await b.get("/v1/sessions?q=afar")).items[0].id, session.id);
    assert.equal((await b.get(`/v1/sessions/${session.id}/hosts`)).items[0].port, site.port);
    assert.ok((await b.get(`/v1/sessions/${session.id}/usage`)).t_ms.length > 0);
    assert.equal((await post(b, "/v1/audit/verify")).body.ok, true);
  });

  test("list and answer each other's approvals, and narrow each other's sessions", async (t) => {
    const session = await during(t, a);
    const scope = { rules: [{ host: site.host, then: "ask" }] };
    assert.equal((await post(b, `/v1/sessions/${session.id}/scope`, { scope })).status, 200);
    await act(a, session, { type: "navigate", url: site.url("/hello.html?approved") });
    await answer(b, (await waitingApprovals(b, session))[0], true);
    await act(a, session, { type: "wait", time_ms: 0 });
    await a.end(session);
    const suggestion = await b.get(`/v1/sessions/${session.id}/scope/suggestion`);
    assert.deepEqual(suggestion.scope, { rules: [reads(site)] });
  });

  test("give a forwarded request one id, and check its key", async (t) => {
    const path = `/v1/sessions/${(await during(t, a)).id}/snapshot`;
    const { status, body, headers } = await b.request("GET", path, { token: "wrong" });
    assert.deepEqual([status, headers.get("x-request-id")], [401, body.request_id]);
    await eventually(() => [a, b].every(({ log }) => log.includes(body.request_id)));
    const stranger = await a.newKey({ tenant: "small" });
    assert.equal((await b.as(stranger.key).request("GET", path)).status, 404);
  });

  test("pass on what a full one cannot take, and refuse when all are full", async (t) => {
    const sessions = await Promise.all([1, 2, 3].map(() => during(t, a)));
    assert.deepEqual(sessions.map((one) => fleet.nodeOf(one)).sort(), ["a", "a", "b"]);
    assert.ok(sessions.every(({ cdp_url }) => new URL(cdp_url).port === a.port));

    const cdp = await Cdp.connect(a.ws);
    assert.equal(fleet.nodeOf(cdp), "b");
    const { status, body } = await post(a, "/v1/sessions");
    assert.deepEqual([status, body.rule], [429, "sessions.max"]);
    assert.equal(
      (await a.audit({ type: "request_denied" })).filter(({ rule }) => rule === body.rule).length,
      1,
    );
    await cdp.close();
    assert.equal((await a.ended(cdp)).end_reason, "disconnected");

    await eventually(async () => (await a.get("/v1/nodes")).items[1].places_used === 1);
    const { call, client, transport } = await overHttp(a);
    assert.match(await call("navigate", { url: site.url() }), /Hello from the fixture/);
    assert.equal(b.sandboxes().length, 2);
    await transport.terminateSession();
    await client.close();
    await eventually(() => b.sandboxes().length === 1);
  });

  test("spread MCP clients that have no browser yet", async () => {
    const clients = [await overHttp(a), await overHttp(a), await overHttp(a)];
    for (const { call } of clients) await call("navigate", { url: site.url() });
    assert.equal(b.sandboxes().length, 1);
    for (const { client, transport } of clients)
      await transport.terminateSession().then(() => client.close());
    await eventually(() => a.sandboxes().length + b.sandboxes().length === 0);
  });

  test("find runs and kernels, and keep a kernel beside its session", async (t) => {
    const session = await during(t, a);
    await b.request("PUT", file(session), { body: "shared" });
    const run = async (node, body) => (await post(node, "/v1/exec", body)).body;
    const first = await run(b, { language: "bash", code: "cat a.txt", session_id: session.id });
    assert.equal((await b.get(`/v1/exec/${first.id}`)).stdout, "shared");

    const kernel = async (body) =>
      (await post(b, "/v1/kernels", { language: "bash", ...body })).body.id;
    const [near, far] = [await kernel({ session_id: session.id }), await kernel()];
    assert.deepEqual(
      (await a.get("/v1/kernels")).items.map(({ id }) => id),
      [near, far],
    );
    const cell = (kernel_id) => run(b, { code: "cat a.txt", kernel_id, session_id: session.id });
    assert.equal((await cell(near)).stdout, "shared");
    assert.match((await cell(far)).detail, /create it with that session_id/);
    for (const id of [near, far])
      assert.equal((await a.request("DELETE", `/v1/kernels/${id}`)).status, 204);
  });

  test("hold a tenant to one quota", async () => {
    const { key } = await a.newKey({ tenant: "small" });
    const answers = await Promise.all(
      [a, b, a, b].map((node) => post(node.as(key), "/v1/sessions")),
    );
    const made = answers.filter(({ status }) => status === 201).map(({ body }) => body);
    assert.equal(made.length, 2);
    assert.ok(answers.some(({ body }) => body.rule === "limits.sessions"));
    await b.as(key).end(made[0]);
    made[0] = await b.as(key).create();
    await Promise.all(made.map((session) => a.as(key).end(session)));
  });

  test("know each other's keys and secrets as soon as those are acknowledged", async () => {
    const { key, keyId } = await a.newKey({});
    const cdp = await Cdp.connect(b.as(key).ws);
    await a.request("DELETE", `/v1/keys/${keyId}`);
    assert.equal((await b.as(key).request("GET", "/v1/sessions")).status, 401);
    assert.match((await cdp.closed).reason, /revoked/);
    await a.request("PUT", "/v1/secrets/s", { body: { value: "v", hosts: [site.host] } });
    await b.get("/v1/secrets/s");
    await b.request("DELETE", "/v1/secrets/s");
    assert.equal((await a.request("GET", "/v1/secrets/s")).status, 404);
    await a.ended(cdp);
  });

  test("merge a profile that both save, and hand it on without a pause", async () => {
    const login = async (url, name) => {
      const cdp = await Cdp.connect(url);
      await cdp.send("Storage.setCookies", { cookies: [{ name, value: "1", domain: name }] });
      return cdp;
    };
    const both = [
      await login(`${a.ws}&profile=p`, "a.test"),
      await login(`${b.ws}&profile=p`, "b.test"),
    ];
    await Promise.all(both.map((session) => a.end(session)));
    await (await login(`${a.ws}&profile=p`, "c.test")).close();
    const next = await Cdp.connect(`${b.ws}&profile=p`);
    const { cookies } = await next.send("Storage.getCookies");
    assert.deepEqual(cookies.map(({ name }) => name).sort(), ["a.test", "b.test", "c.test"]);
    await b.end(next);
  });

  test("end each other's sessions for Steel's release of all", async () => {
    const steel = (node, path) =>
      node.request("POST", `/compat/steel/v1/sessions${path}`, {
        token: null,
        headers: { "steel-api-key": node.key },
      });
    const { body } = await steel(a, "");
    assert.equal((await steel(b, "/release")).status, 200);
    assert.equal((await b.get(`/v1/sessions/${body.id}`)).end_reason, "deleted");
  });

  test("let nobody else use their link", async () => {
    assert.equal((await post(a, "/link/errands", { type: "roster" })).status, 404);
    const [host, port] = (await a.get("/v1/nodes")).items[0].address.split(":");
    const socket = tls.connect({ host, port, rejectUnauthorized: false });
    socket.resume().write("GET /healthz HTTP/1.1\r\nhost: a\r\n\r\n");
    assert.match((await once(socket, "error"))[0].code, /CERTIFICATE_REQUIRED/);
  });

  test("refuse a third with a taken name, or without their keys", async () => {
    await assert.rejects(fleet.start("c", { key: null }), /set GLOVEBOX_API_KEY/);
    const mistyped = `${fleet.env.GLOVEBOX_STORE_DATABASE_URL}?sslmod=require`;
    await assert.rejects(
      fleet.start("c", { env: { GLOVEBOX_STORE_DATABASE_URL: mistyped } }),
      /unknown parameter/,
    );
    await assert.rejects(fleet.start("a"), /another node holds the name a/);
    await assert.rejects(
      fleet.start("c", { env: { GLOVEBOX_SECRETS_KEY_FILE: "" } }),
      /no master key opens/,
    );
  });

  const withMachines = onlyIf(process.env.TEST_FULL && hasImage, "it is slow; pass --full");
  test("pass on a request for more isolation than theirs", withMachines, async () => {
    const wanted = { min_isolation: "microvm" };
    assert.equal((await post(a, "/v1/sessions", wanted)).body.code, "isolation_unavailable");
    const c = await fleet.start("c", {
      env: { GLOVEBOX_BACKEND: "qemu", GLOVEBOX_QEMU_ACCEL: "tcg" },
      config: { sessions: { start_timeout_s: 600 } },
    });
    const session = await a.create(wanted);
    assert.deepEqual([session.isolation, fleet.nodeOf(session)], ["microvm", "c"]);
    await b.end(session);
    await c.stop();
  });

  test("keep sessions through an outage of blob storage", onlyIf(hasS3, NO_S3), async () => {
    const session = await a.create();
    await s3.stop();
    const { status, body } = await checkpointWithFile(b, session);
    assert.deepEqual([status, body.code], [503, "storage_unavailable"]);
    await b.end(session);
    assert.equal(await b.get(file(session)), "kept");
    await s3.start();
    await eventually(() => !readdirSync(join(a.dataDir, "state/files")).includes(session.id), 60);
    assert.equal(await b.get(file(session)), "kept");
  });

  test("keep sessions through a restart of the database, and take no work meanwhile", async (t) => {
    const [session, ending] = [await during(t, a), await Cdp.connect(b.ws)];
    const tab = await (await Cdp.connect(via(b, session.cdp_url))).firstTab();
    await postgres.stop();
    await eventually(async () => (await a.request("GET", "/healthz")).status === 503);
    assert.equal((await post(a, "/v1/sessions")).body.code, "database_unavailable");
    assert.equal(await tab.evaluate("1 + 1"), 2);
    await ending.close();
    await postgres.start();
    for (const node of [a, b])
      await eventually(async () => (await node.request("GET", "/healthz")).status === 200);
    assert.equal(await act(b, session, ...script("document.title")), "Hello");
    assert.equal((await a.ended(ending)).end_reason, "disconnected");
    const { stdout } = await cli(["audit", "verify"], fleet.env);
    assert.match(stdout, /Every chain is whole[^]*default +a [^]*default +b /);
    // The audit log has said that it was interrupted.
    for (const node of [a, b])
      node.log = node.log.replace(/^.*audit log cannot be written.*\n/gm, "");
  });
});

describe("a node that goes", () => {
  const fleet = new Fleet(postgres, s3, options);
  let b;
  before(async () => (b = await fleet.start("b")));
  after(() => fleet.stop());

  test("by draining lets its own and its forwarded connections finish", async () => {
    const a = await fleet.start("a");
    const [own, others] = [await a.create({ record: true }), await b.create()];
    const carried = await Cdp.connect(via(a, others.cdp_url));
    const { body: checkpoint } = await checkpointWithFile(b, own);
    a.process.kill("SIGTERM");
    await eventually(async () => (await a.request("GET", "/healthz")).status === 503);
    const passed = await a.create();
    assert.equal(fleet.nodeOf(passed), "b");
    assert.equal(await act(b, own, ...script("document.title")), "Hello");
    const ran = await post(b, "/v1/exec", {
      language: "bash",
      code: "cat a.txt",
      session_id: own.id,
    });
    assert.equal(ran.body.stdout, "kept");
    const back = await post(b, `/v1/sessions/${own.id}/rollback`, { checkpoint_id: checkpoint.id });
    assert.ok(back.status < 300, JSON.stringify(back.body));
    await Promise.all([b.end(own), b.end(passed)]);
    assert.equal(await (await carried.firstTab()).evaluate("1 + 1"), 2);
    await carried.close();
    assert.equal(await a.exited, 0);

    assert.deepEqual(
      (await b.get("/v1/nodes")).items.map(({ name }) => name),
      ["b"],
    );
    const { recording_url } = await b.get(`/v1/sessions/${own.id}`);
    const part = await fetch(recording_url, { headers: { range: "bytes=4-7" } });
    assert.deepEqual([part.status, await part.text()], [206, "ftyp"]);
    const code = "cat a.txt > b.txt";
    await post(b, "/v1/exec", { language: "bash", code, session_id: own.id });
    assert.equal((await b.request("DELETE", file(own))).status, 204);
    await eventually(() => !readdirSync(join(b.dataDir, "state/files")).includes(own.id));
    assert.deepEqual((await b.get(file(own, "").slice(0, -1))).items, [{ path: "b.txt", size: 4 }]);

    // Each of two nodes stores its own change, and not the other's old copy.
    const c = await fleet.start("c");
    const write = (node, code) =>
      post(node, "/v1/exec", { language: "bash", code, session_id: own.id });
    await Promise.all([write(b, "sleep 1; echo new > b.txt"), write(c, "sleep 2; echo c > c.txt")]);
    await c.stop();
    assert.deepEqual(
      [await b.get(file(own, "b.txt")), await b.get(file(own, "c.txt"))],
      ["new\n", "c\n"],
    );
    await b.end(others);
  });

  test("by dying has its sessions ended, and its checkpoints open elsewhere", async (t) => {
    const a = await fleet.start("a");
    const { key } = await a.newKey({ tenant: "small" });
    const [first, second] = [await a.as(key).create(), await a.as(key).create()];
    const { body: checkpoint } = await checkpointWithFile(b.as(key), first);
    const cdp = await Cdp.connect(via(b, second.cdp_url));
    const { address } = (await b.get("/v1/nodes")).items[0];
    const updates = await UpdateSocket.open(t, b.as(key));
    await eventually(() => updates.sessions.size === 2);
    await a.crash({ launcherToo: false });
    await updates.next(({ sessions }) => sessions.silent_nodes.includes("a"));
    assert.match((await cdp.closed).reason, /^node_lost/);
    assert.equal((await b.as(key).request("GET", file(first))).body.code, "node_unavailable");
    const heir = await fleet.start("heir", { config: { fleet: { listen: address } } });
    const misdirected = await heir.as(key).request("GET", file(first));
    assert.equal(misdirected.body.code, "node_unavailable");
    await heir.stop();

    for (const session of [first, second]) {
      assert.equal((await b.as(key).ended(session)).end_reason, "node_lost");
    }
    const [record] = await b.audit({ type: "session_ended", session_id: first.id });
    assert.equal(record.end_reason, "node_lost");
    const fork = await b.as(key).create({ from_checkpoint: checkpoint.id });
    assert.equal(await act(b.as(key), fork, ...script("document.cookie")), "from=checkpoint");
    assert.equal(await b.as(key).get(file(fork)), "kept");
    await b.as(key).end(fork);

    await eventually(() => updates.sessions.size === 0);
    assert.match((await b.as(key).request("GET", file(first))).body.detail, /node was lost/);
    const back = await a.again();
    assert.equal(await b.as(key).get(file(first)), "kept");
    await back.stop();
  });

  test("without its lease ends its sessions, saves nothing, and exits", async () => {
    const a = await fleet.start("a");
    const cdp = await Cdp.connect(`${a.ws}&profile=stale`);
    await cdp.send("Storage.setCookies", { cookies: [{ name: "a", value: "1", url: site.url() }] });
    fleet.sql("DELETE FROM nodes WHERE node = 'a'");
    assert.match((await cdp.closed).reason, /^node_lost/);
    assert.equal(await a.exited, 1);
    assert.match(a.log, /lost its lease; start it again/);
    assert.equal((await b.request("GET", "/v1/profiles/stale")).status, 404);
  });
});
