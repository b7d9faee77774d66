// How sessions are admitted and how they end, and what is left when the server does.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { test } from "node:test";

import { Cdp } from "./support/cdp.js";
import { descriptors, read, survivors } from "./support/host.js";
import { Server } from "./support/server.js";
import { eventually } from "./support/wait.js";

const browserOf = (server) =>
  server.processes().find(({ command }) => command.includes("--headless"));

test("the pool refills, and a session beyond it starts cold", async (t) => {
  const server = await Server.during(t, { args: ["--pool", "2"] });
  await server.warm(2);
  const sessions = await Promise.all([server.create(), server.create(), server.create()]);
  assert.deepEqual(sessions.map(({ start }) => start).sort(), ["cold", "warm", "warm"]);
  await server.warm(2);
});

test("a warm browser that dies is replaced", async (t) => {
  const server = await Server.during(t);
  const [dead] = server.sandboxes();
  process.kill(browserOf(server).pid, "SIGKILL");
  await eventually(() => server.sandboxes().some(({ pid }) => pid !== dead.pid));
  await server.warm();
  assert.ok(await (await Cdp.connect(server.ws)).send("Browser.getVersion"));
});

test("over capacity, the queue waits its turn and the rest get 429", async (t) => {
  const server = await Server.during(t, {
    config: { sessions: { max: 1, queue: 1, queue_wait_s: 60 } },
  });
  const first = await server.create();
  const others = [1, 2].map(() => server.request("POST", "/v1/sessions"));
  const { status, headers, body } = await Promise.race(others);
  assert.deepEqual([status, body.code, body.rule], [429, "over_capacity", "sessions.max"]);
  assert.ok(Number(headers.get("retry-after")) > 0);
  await server.end(first);
  assert.deepEqual((await Promise.all(others)).map(({ status }) => status).sort(), [201, 429]);
});

test("a request that is given up leaves no session", async (t) => {
  const server = await Server.during(t, { args: ["--pool", "0"] });
  await eventually(() => server.sandboxes().length === 0);
  const giveUp = new AbortController();
  const url = `${server.url}/v1/sessions?token=${server.key}`;
  const request = fetch(url, { method: "POST", body: '{"browser":"full"}', signal: giveUp.signal });
  await eventually(() => server.sandboxes().length === 1);
  giveUp.abort();
  await assert.rejects(request);
  await eventually(() => server.sandboxes().length === 0);
  assert.deepEqual((await server.get("/v1/sessions?state=running")).items, []);
});

test("lifetime and idleness end a session, and a slow command is not idleness", async (t) => {
  const server = await Server.during(t);
  const brief = await Cdp.connect(`${server.ws}&timeout_s=1`);
  assert.deepEqual(await brief.closed, {
    code: 1008,
    reason: "timeout: its 1 s are over (timeout_s)",
  });

  const session = await server.create({ idle_timeout_s: 2 });
  const tab = await (await Cdp.connect(session.cdp_url)).newTab();
  assert.equal(await tab.evaluate("new Promise((done) => setTimeout(done, 3000, 'late'))"), "late");
  assert.equal((await server.ended(session)).end_reason, "idle_timeout");
});

test("a frozen browser ends its session", async (t) => {
  const server = await Server.during(t, { config: { sessions: { unresponsive_s: 3 } } });
  const { pid } = browserOf(server);
  const cdp = await Cdp.connect(server.ws);
  process.kill(pid, "SIGSTOP");
  await assert.rejects(cdp.send("Browser.getVersion"), /1011 browser_unresponsive/);
});

test("SIGTERM lets running sessions finish, and takes no new ones", async () => {
  const server = await Server.start();
  const cdp = await Cdp.connect(server.ws);
  const stopped = server.stop("SIGTERM");
  await eventually(async () => (await server.request("GET", "/healthz")).status === 503);
  assert.equal((await server.request("POST", "/v1/sessions")).body.code, "draining");
  assert.equal(await (await cdp.newTab()).evaluate("1 + 1"), 2);
  await cdp.close();
  await stopped;
});

test("a drain has a deadline", async () => {
  const server = await Server.start({ config: { sessions: { drain_s: 1 } } });
  const cdp = await Cdp.connect(server.ws);
  await server.stop("SIGTERM");
  assert.deepEqual(await cdp.closed, {
    code: 1001,
    reason: "server_shutdown: the server was stopped",
  });
});

for (const victims of ["the server", "the server and its launcher"]) {
  test(`after kill -9 of ${victims} no sandbox survives, and the next start clears up`, async (t) => {
    const server = await Server.start();
    const session = await server.create();
    const cgroups = server.cgroups();
    await server.crash({ launcherToo: victims.includes("launcher") });

    const next = await Server.during(t, { dataDir: server.dataDir });
    assert.deepEqual(cgroups.filter(existsSync), []);
    assert.equal((await next.get(`/v1/sessions/${session.id}`)).end_reason, "server_crashed");
  });
}

test("a server whose launcher dies says so and exits", async (t) => {
  const server = await Server.start();
  process.kill(server.launcher.pid, "SIGKILL");
  assert.equal(await server.exited, 1);
  assert.match(server.log, /the launcher died/);
  await Server.during(t, { dataDir: server.dataDir });
});

const MANY = process.env.TEST_FULL ? 200 : 20;

test(`${MANY} sessions, ended every way, leave nothing`, async (t) => {
  const server = await Server.during(t, { args: ["--pool", "0"] });
  const endings = {
    deleted: (cdp) => server.end(cdp),
    disconnected: (cdp) => cdp.socket.terminate(),
    browser_closed: (cdp) => cdp.send("Browser.close"),
    browser_crashed: () => process.kill(browserOf(server).pid, "SIGKILL"),
    sandbox_failed: () => process.kill(server.sandboxes()[0].pid, "SIGKILL"),
  };
  const round = async () => {
    for (const [reason, end] of Object.entries(endings)) {
      const cdp = await Cdp.connect(server.ws);
      await (await cdp.newTab()).goto(`${server.url}/denied`);
      const processes = server.processes().slice(1);
      await end(cdp);
      assert.equal((await server.ended(cdp)).end_reason, reason);
      assert.deepEqual(survivors(processes), []);
    }
  };
  const state = () => ({
    ...server.footprint(),
    mounts: read(`/proc/${server.launcher.pid}/mountinfo`),
    descriptors: descriptors(server.process.pid) + descriptors(server.launcher.pid),
  });

  await eventually(() => server.sandboxes().length === 0);
  await round();
  const { descriptors: held, ...before } = state();
  assert.deepEqual([before.sandboxes, before.cgroups], [0, 0]);
  for (let made = 5; made < MANY; made += 5) await round();
  await eventually(() => state().descriptors <= held);
  assert.deepEqual({ ...state(), descriptors: 0 }, { ...before, descriptors: 0 });
});
