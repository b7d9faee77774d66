// `glovebox-chromium` itself: its port, its switches, its session's life and its tunnel.

import assert from "node:assert/strict";
import { existsSync, readFileSync, readdirSync } from "node:fs";
import http from "node:http";
import { join } from "node:path";
import { after, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { Cdp } from "./support/cdp.js";
import { StandIn, environment } from "./support/chromium.js";
import { assertHas } from "./support/code.js";
import { Server, scratch } from "./support/server.js";
import { Site } from "./support/site.js";
import { eventually } from "./support/wait.js";

const DENIED = "net::ERR_BLOCKED_BY_ADMINISTRATOR";

const site = await Site.start();
const other = await Site.start();
const POLICY = { "tenants.strict.permit": { expose: false } };
// The server opens nothing on loopback, so a page can reach only what a tunnel exposes.
const server = await Server.start({ policy: POLICY, config: { sessions: { idle_timeout_s: 2 } } });
after(() => server.stop());

const launch = (t, args = [], env = {}) => StandIn.during(t, args, environment(server, env));

async function failure(args, env) {
  const browser = new StandIn(args, environment(server, env));
  assert.equal(await browser.exited, 1);
  return browser.stderr;
}

test("its port answers as Chromium's does, and shows no token", async (t) => {
  const folder = scratch();
  const browser = await launch(t, [`--user-data-dir=${folder}`, "data:text/html,<title>One"]);
  const { port, pathname } = new URL(browser.ws);
  assert.equal(readFileSync(join(folder, "DevToolsActivePort"), "utf8"), `${port}\n${pathname}`);
  const json = async (path, method) =>
    (await fetch(`http://${browser.host}${path}`, { method })).json();
  const version = await json("/json/version/");
  assert.equal(version.webSocketDebuggerUrl, browser.ws);
  const versionRun = new StandIn(["--version"], environment(server));
  await versionRun.exited;
  assert.equal(versionRun.stdout, `Chromium ${version.Browser.split("/")[1]}\n`);

  const url = "data:text/html,two&session_id=ses_0";
  const tab = await json(`/json/new?${url}`, "PUT");
  assert.equal(tab.webSocketDebuggerUrl, `ws://${browser.host}/devtools/page/${tab.id}`);
  const page = await Cdp.connect(tab.webSocketDebuggerUrl);
  assert.equal((await page.send("Runtime.evaluate", { expression: "6 * 7" })).result.value, 42);
  const urls = (await json("/json")).map((target) => target.url);
  assert.deepEqual(urls.sort(), ["data:text/html,<title>One", url]);

  // Another browser's pages must not get at it.
  await assert.rejects(Cdp.connect(browser.ws, { origin: "https://evil.test" }), /403/);
  await assert.rejects(Cdp.connect(`ws://${browser.host}/devtools/browser/guess`), /404/);
  const rebound = await new Promise((resolve) => {
    http.get(`http://${browser.host}/json`, { headers: { host: "evil.test" } }, resolve);
  });
  assert.equal(rebound.resume().statusCode, 403);
});

test("it ends with its session and its session with it, and waits while it is idle", async (t) => {
  const killed = await launch(t);
  await sleep(2500);
  assert.equal((await server.get(`/v1/sessions/${killed.id}`)).state, "running");
  killed.process.kill("SIGKILL");
  assertHas(await server.ended(killed), { end_reason: "disconnected" });

  const closed = await launch(t);
  await (await closed.connect()).send("Browser.close");
  assert.equal(await closed.exited, 0);
  assertHas(await server.get(`/v1/sessions/${closed.id}`), { end_reason: "browser_closed" });

  // On a busy machine, so short a session ends before the port has opened.
  const expiry = await failure(["--remote-debugging-port=0"], { GLOVEBOX_SESSION: "timeout_s=1" });
  assert.match(expiry, /error: the session has ended: timeout/);
});

test("switches become settings, and those that cannot are named", async (t) => {
  const switches = [
    "--window-size=700,500",
    "--lang=de-DE",
    "--user-agent=Mine",
    "--js-flags=--expose-gc",
    "--no-sandbox",
    "--enable-features=WebGPU",
  ];
  const env = { TZ: "Asia/Tokyo", GLOVEBOX_SESSION: '{"metadata": {"job": 7}}' };
  const browser = await launch(t, switches, env);
  const tab = await (await browser.connect()).firstTab();
  const facts = `[innerWidth, navigator.language, navigator.userAgent, typeof gc,
    Intl.DateTimeFormat().resolvedOptions().timeZone]`;
  assert.deepEqual(await tab.evaluate(facts), [700, "de-DE", "Mine", "function", "Asia/Tokyo"]);
  assert.match(browser.stderr, /are left out: --enable-features=WebGPU\n/);
  const { metadata } = await server.get(`/v1/sessions/${browser.id}`);
  assertHas(metadata, {
    job: 7,
    client: "chromium",
    switches_left_out: "--enable-features=WebGPU",
  });

  assert.match(await failure(["--proxy-pac-url=http://a/"]), /--proxy-pac-url cannot be honoured/);
  assert.match(await failure([], { GLOVEBOX_API_KEY: "wrong" }), /unauthorized/);
  assert.match(await failure([], { GLOVEBOX_EXPOSE: "a b" }), /GLOVEBOX_EXPOSE: "a b" is not/);
  assert.match(await failure(["--remote-debugging-pipe"]), /descriptors 3 and 4/);
});

test("only listed switches launch a browser, and only for someone who may use CDP", async () => {
  const create = async (body) => (await server.request("POST", "/v1/sessions", { body })).body;
  const unsafe = await create({ settings: { switches: ["--no-sandbox"] } });
  assert.match(unsafe.detail, /cannot be launched with "--no-sandbox"/);
  const settings = { switches: ["--disable-web-security"] };
  assertHas(await create({ settings, scope: { evaluate: false } }), { rule: "scope.cdp" });
});

test("a page reaches just the exposed addresses, and that is audited", async (t) => {
  const browser = await launch(t, [], { GLOVEBOX_EXPOSE: site.host });
  const tab = await (await browser.connect()).firstTab();
  assert.equal(await tab.goto(other.url()), DENIED);
  assert.equal(await tab.goto(site.url("/hello.html", "localhost")), undefined);
  const transfers = `Promise.all([1, 2, 3].map(() =>
    fetch("/echo", { method: "POST", body: "x".repeat(2e6) }).then((r) => r.text())))
    .then((all) => all.map((text) => text.length))`;
  assert.deepEqual(await tab.evaluate(transfers), [2e6, 2e6, 2e6]);
  const echo = `new Promise((resolve) => {
    const socket = new WebSocket("ws://${site.host}");
    socket.onopen = () => socket.send("hi");
    socket.onmessage = ({ data }) => resolve(data);
  })`;
  assert.equal(await tab.evaluate(echo), "echo hi");

  browser.process.kill("SIGTERM");
  assert.equal(await browser.exited, 0);
  const audited = async (type) => (await server.audit({ session_id: browser.id, type }))[0];
  assertHas(await audited("tunnel_opened"), { addresses: [site.host] });
  const { hosts } = await eventually(() => audited("tunnel_closed"));
  assert.deepEqual(hosts, [site.host, `localhost:${site.port}`]);
  assert.equal(other.connections, 0);
});

test("no list exposes the debugging port or the server, and a session's rules still hold", async (t) => {
  const env = { GLOVEBOX_EXPOSE: "localhost", GLOVEBOX_SESSION: `deny=${other.host}` };
  const browser = await launch(t, [], env);
  const tab = await (await browser.connect()).firstTab();
  for (const url of [`http://${browser.host}/json`, `${server.url}/healthz`, other.url()]) {
    assert.equal(await tab.goto(url), DENIED, url);
  }
  const rules = (await server.events(browser, "network_denied")).map(({ rule }) => rule);
  assert.deepEqual(rules, ["network.not_exposed", "network.not_exposed", "session.deny"]);
});

test("the policy can forbid a tunnel, and closes one that is open", async (t) => {
  const { key } = await server.newKey({ tenant: "strict" });
  const env = { GLOVEBOX_API_KEY: key, GLOVEBOX_EXPOSE: site.host };
  assert.match(await failure(["--headless"], env), /GLOVEBOX_EXPOSE: the policy does not permit/);
  await eventually(async () => (await server.get("/v1/sessions?state=running")).items.length === 0);

  const browser = await launch(t, [], { GLOVEBOX_EXPOSE: site.host });
  await server.reload({ ...POLICY, "tenants.default.permit": { expose: false } });
  t.after(() => server.reload(POLICY));
  assert.equal(await browser.exited, 1);
  assert.match(browser.stderr, /the tunnel has closed: .*does not permit/);
});

test("without GLOVEBOX_URL it uses the local server, or starts one that leaves nothing", async (t) => {
  const { PATH } = process.env;
  const local = { PATH, GLOVEBOX_DATA_DIR: server.dataDir, GLOVEBOX_API_KEY: server.key };
  const browser = await StandIn.during(t, [], local);
  assertHas(await server.get(`/v1/sessions/${browser.id}`), { state: "running" });

  const TMPDIR = scratch();
  const GLOVEBOX_DATA_DIR = join(scratch(), "none");
  const env = { PATH, TMPDIR, GLOVEBOX_DATA_DIR, GLOVEBOX_NETWORK_PUBLIC: "false" };
  const alone = await StandIn.during(t, [], { ...env, GLOVEBOX_EXPOSE: site.host });
  assert.equal(await (await (await alone.connect()).firstTab()).goto(site.url()), undefined);
  alone.process.kill("SIGKILL");
  await alone.exited;
  assert.deepEqual([readdirSync(TMPDIR), existsSync(GLOVEBOX_DATA_DIR)], [[], false]);
});
