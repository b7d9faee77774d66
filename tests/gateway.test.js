// The CDP gateway under large, odd, slow and silent clients.

import assert from "node:assert/strict";
import { once } from "node:events";
import { after, test } from "node:test";

import { slow } from "./support/backend.js";
import { Cdp } from "./support/cdp.js";
import { Server } from "./support/server.js";
import { eventually } from "./support/wait.js";

const MiB = 1 << 20;
const sessions = { stall_timeout_s: 2, keepalive_s: 1 };
// Chromium holds several copies of a message, so the largest ones need more than the default memory.
const server = await Server.start({ config: { sessions, limits: { memory_mb: 4096 } } });
after(() => server.stop());

async function connected(t) {
  const session = await server.create();
  t.after(() => server.end(session));
  return { session, cdp: await Cdp.connect(session.cdp_url) };
}

test("a command and a reply of nearly 100 MiB pass whole", slow, async (t) => {
  const tab = await (await connected(t)).cdp.newTab();
  const size = 100 * MiB - 1024;
  assert.equal(await tab.evaluate(`"${"x".repeat(size)}".length`), size);
  assert.equal((await tab.evaluate(`"y".repeat(${size})`)).length, size);
});

test("a message over the limit fails alone", slow, async (t) => {
  const { session, cdp } = await connected(t);
  const tab = await cdp.newTab();
  await assert.rejects(tab.evaluate(`"${"x".repeat(100 * MiB)}"`), /limit of 100 MiB/);
  await assert.rejects(tab.evaluate(`"y".repeat(${257 * MiB})`), /limit of 256 MiB/);

  await tab.send("Runtime.enable");
  await tab.evaluate(`console.log("z".repeat(${257 * MiB}))`);
  const event = await eventually(async () => (await server.events(session, "resource_limit"))[0]);
  assert.equal(event.rule, "limits.message");
  assert.equal(await tab.evaluate("1 + 1"), 2);
});

test("odd characters and malformed commands hang nobody", async (t) => {
  const { cdp } = await connected(t);
  const tab = await cdp.newTab();
  const odd = "\ud83d \0 \u2028 😀";
  assert.equal(await tab.evaluate(`document.title = ${JSON.stringify(odd)}`), odd);

  for (const text of ["{", '{"id":4294967296,"method":"Browser.getVersion"}']) {
    cdp.socket.send(text);
    assert.ok((await once(cdp, "stray"))[0].error.message);
  }
  const deep = JSON.parse(`${"[".repeat(400)}${"]".repeat(400)}`);
  const [unparsable, next] = [{ deep }, {}].map((params) => cdp.send("Browser.getVersion", params));
  await assert.rejects(unparsable, { code: -32700 });
  assert.ok(await next);
  assert.ok(
    await cdp.send("Browser.getVersion", {
      deep: JSON.parse(`${"[".repeat(289)}${"]".repeat(289)}`),
    }),
  );
  await assert.rejects(cdp.send("Browser.setDownloadBehavior", { behavior: "deny" }), /own/);
  await assert.rejects(cdp.send("No.such"), { code: -32601 });
  await assert.rejects(cdp.send("Page.enable", {}, "A".repeat(32)), { code: -32001 });
  assert.match((await cdp.send("Browser.getVersion")).product, /Chrome/);
});

test("a title with half a character does not break discovery", async (t) => {
  const { session, cdp } = await connected(t);
  await (await cdp.newTab()).evaluate('document.title = "half \\ud83d"');
  const titles = async () =>
    (await server.get(`/json?session_id=${session.id}`)).map((tab) => tab.title);
  await eventually(async () => (await titles()).some((title) => title.startsWith("half")));
});

test("a client gets its own events and no other's", async (t) => {
  const { session, cdp } = await connected(t);
  const other = await Cdp.connect(session.cdp_url);
  const heard = [];
  other.socket.on("message", (text) => heard.push(JSON.parse(text)));
  await cdp.send("Target.setDiscoverTargets", { discover: true });
  const [[, sessionId], tab] = await Promise.all([once(cdp, "Target.targetCreated"), cdp.newTab()]);
  assert.equal(sessionId, undefined);
  await assert.rejects(other.send("Page.enable", {}, tab.sessionId), { code: -32001 });
  assert.equal(heard.length, 1);
});

test("a stalled client is dropped, and its neighbours go on", async (t) => {
  const [{ session, cdp: stalled }, elsewhere] = [await connected(t), await connected(t)];
  const [neighbour, tab] = [await Cdp.connect(session.cdp_url), await stalled.newTab()];
  stalled.socket.pause();
  for (let i = 0; i < 8; i++) tab.evaluate(`"x".repeat(${8 * MiB})`).catch(() => {});

  const dropped = await eventually(async () => {
    await elsewhere.cdp.send("Browser.getVersion");
    return (await server.events(session, "client_dropped"))[0];
  });
  assert.equal(dropped.rule, "sessions.stall_timeout_s");
  assert.equal(await (await neighbour.newTab()).evaluate("1 + 1"), 2);
  stalled.socket.terminate();
});

test("a silent client that pauses new pages is dropped", async (t) => {
  const { session, cdp: silent } = await connected(t);
  await silent.send("Target.setAutoAttach", {
    autoAttach: true,
    waitForDebuggerOnStart: true,
    flatten: true,
  });
  const tab = await (await Cdp.connect(session.cdp_url)).newTab();
  await tab.goto("data:text/html,running");
  assert.equal(await tab.text(), "running");
  assert.deepEqual(await silent.closed, {
    code: 1008,
    reason: "client_dropped: it left new pages waiting for a debugger",
  });
});

test("an idle socket is pinged, and kept even if it never answers", async () => {
  const cdp = await Cdp.connect(server.ws, { autoPong: false });
  for (let i = 0; i < 4; i++) await once(cdp.socket, "ping");
  assert.ok(await cdp.send("Browser.getVersion"));
  await cdp.close();
});

test("Browser.close is answered, and every client is told", async (t) => {
  const { session, cdp } = await connected(t);
  const other = await Cdp.connect(session.cdp_url);
  assert.deepEqual(await cdp.send("Browser.close"), {});
  assert.deepEqual(await other.closed, {
    code: 1000,
    reason: "browser_closed: a client sent Browser.close",
  });
  await assert.rejects(Cdp.connect(session.cdp_url), /410/);
});

test("a session takes 64 clients, and one more when one leaves", async (t) => {
  const { session, cdp } = await connected(t);
  await Promise.all(Array.from({ length: 63 }, () => Cdp.connect(session.cdp_url)));
  await assert.rejects(Cdp.connect(session.cdp_url), /429/);
  await cdp.close();
  assert.ok(await Cdp.connect(session.cdp_url));
});

test("/json/version allocates nothing, and passes options on", async () => {
  const count = async () => (await server.get("/v1/sessions?limit=1000")).items.length;
  const before = await count();
  const path = `/json/version/?token=${server.key}&viewport=500x400&deny=a.test,*.b.test`;
  const { body } = await server.request("GET", path, { token: null });
  assert.equal(await count(), before);

  const cdp = await Cdp.connect(body.webSocketDebuggerUrl);
  const { viewport, network } = await server.get(`/v1/sessions/${cdp.id}`);
  assert.deepEqual([viewport.width, network.deny], [500, ["a.test", "*.b.test"]]);
  await cdp.close();
  assert.match((await server.request("GET", "/json/version?colour=red")).body.detail, /colour/);
  assert.equal((await server.request("GET", "/json/version?min_isolation=microvm")).status, 422);
});

test("URLs follow a reverse proxy's headers", async (t) => {
  const { session } = await connected(t);
  const headers = {
    "x-forwarded-proto": "https",
    "x-forwarded-host": "box.test",
    "x-forwarded-prefix": "/b",
  };
  const { body } = await server.request("GET", `/v1/sessions/${session.id}`, { headers });
  assert.equal(
    body.cdp_url,
    `wss://box.test/b/v1/sessions/${session.id}/cdp?token=${session.token}`,
  );
});

test("URLs never hold 0.0.0.0, and public_url overrides the request", async (t) => {
  const everywhere = await Server.during(t, { args: ["--listen", "0.0.0.0:0"] });
  assert.ok(!everywhere.stdout.includes("0.0.0.0"));
  assert.ok(await Cdp.connect((await everywhere.create()).cdp_url));

  const named = await Server.during(t, { env: { GLOVEBOX_PUBLIC_URL: "https://box.test/b/" } });
  assert.match((await named.create()).cdp_url, /^wss:\/\/box\.test\/b\/v1\//);
});
