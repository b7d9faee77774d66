// The proxies of sessions and of contexts. Every proxy and site here is the test's own, on loopback.

import assert from "node:assert/strict";
import { once } from "node:events";
import http2 from "node:http2";
import { after, test } from "node:test";

import { chromium } from "playwright-core";
import { WebSocket, createWebSocketStream } from "ws";

import { Cdp } from "./support/cdp.js";
import { assertHas } from "./support/code.js";
import { TestProxy } from "./support/proxies.js";
import { Server } from "./support/server.js";
import { Site, certificates } from "./support/site.js";

const PASSWORD = "pass:word@41377";
const LOGIN = { username: "ada", password: PASSWORD };
/** Chromium's rules leave loopback out of every proxy, unless the bypass list has this. */
const EVERYTHING = "<-loopback>";

const trusted = certificates();
const site = await Site.start();
const secureSite = await Site.start(trusted.tls);
const start = (options) =>
  TestProxy.start({ site, secureSite, login: `ada:${PASSWORD}`, ...options });
const proxies = {
  http: await start(),
  https: await start({ scheme: "https", tls: trusted.tls }),
  socks5: await start({ scheme: "socks5" }),
  open: await start({ login: undefined }),
};
const unlisted = await start({ login: undefined });
const allow = [
  "localhost:80",
  "localhost:443",
  site.host,
  ...Object.values(proxies).map((p) => p.host),
];
const server = await Server.start({ config: { network: { allow, ca_certs: [trusted.ca] } } });
after(() => server.stop());

// Nothing listens on these ports, so only a proxy that maps them can have answered.
const PLAIN = "http://localhost/hello.html";
const SECURE = "https://localhost/hello.html";

async function open(t, options) {
  const session = await server.create(options);
  t.after(() => server.end(session));
  Object.values(proxies).forEach((proxy) => (proxy.seen = []));
  const cdp = await Cdp.connect(session.cdp_url);
  return { session, cdp, tab: await cdp.firstTab() };
}

const through = ({ server }, more) => ({ proxy: { server, bypass: [EVERYTHING], ...more } });

for (const [kind, plainRequest] of [
  ["http", `GET ${PLAIN}`],
  ["https", `GET ${PLAIN}`],
  ["socks5", "CONNECT localhost:80"],
]) {
  test(`a session logs in to its ${kind} proxy, which gets its traffic by name`, async (t) => {
    const proxy = proxies[kind];
    const { tab } = await open(t, { network: through(proxy, LOGIN) });
    assert.deepEqual([await tab.goto(PLAIN), await tab.goto(SECURE)], [undefined, undefined]);
    assert.ok(proxy.seen.includes(plainRequest), proxy.seen.join());
    assert.ok(proxy.seen.includes("CONNECT localhost:443"), proxy.seen.join());
  });
}

test("a fork keeps the proxy, and its credentials are neither shown nor stored in clear", async (t) => {
  const { session } = await open(t, { network: through(proxies.http, LOGIN) });
  const checkpoint = await server.request("POST", `/v1/sessions/${session.id}/checkpoints`);
  const fork = await open(t, { from_checkpoint: checkpoint.body.id });
  assert.equal(await fork.tab.goto(PLAIN), undefined);
  assert.deepEqual(fork.session.network.proxy, through(proxies.http).proxy);

  const [started] = await server.audit({ session_id: session.id, type: "session_started" });
  const payload = await server.get(`/v1/audit/${started.hash}/payload`);
  assert.equal(payload.facts.network.proxy.server, proxies.http.server);
  const shown = [session, payload, await server.get("/v1/sessions"), await server.events(session)];
  assert.ok(!JSON.stringify([shown, server.log]).includes("41377"));
  assert.deepEqual(server.filesWith("41377"), []);
});

test("no tunnel can pose as the session's proxy, and be sent its credentials", async (t) => {
  const { session, tab } = await open(t, { network: through(proxies.http, LOGIN) });
  const url = `${server.url}/v1/sessions/${session.id}/tunnel?expose=${proxies.http.host}`;
  const socket = new WebSocket(url, { headers: { authorization: `Bearer ${session.token}` } });
  const stream = createWebSocketStream(socket).on("error", () => {});
  await once(socket, "open");
  let connections = 0;
  const refuse = (connection) => {
    connections += 1;
    connection.respond({ ":status": 502 }, { endStream: true });
  };
  http2.createServer().on("stream", refuse).emit("connection", stream);
  assert.deepEqual([await tab.goto(PLAIN), connections], [undefined, 0]);
});

test("the rules judge the destination and the proxy, and a wrong login fails the load", async (t) => {
  const rules = async ({ session }) =>
    (await server.events(session, "network_denied")).map(({ rule, detail }) => [rule, detail]);

  const bypass = [EVERYTHING, site.host];
  const network = { ...through(proxies.open, { bypass }), allow: ["localhost:80", site.host] };
  const narrow = await open(t, { network });
  assert.deepEqual(
    [await narrow.tab.goto(PLAIN), await narrow.tab.goto(site.url())],
    [undefined, undefined],
  );
  assert.equal(await narrow.tab.goto(SECURE), "net::ERR_TUNNEL_CONNECTION_FAILED");
  assert.equal((await rules(narrow))[0][0], "session.allow");
  assert.deepEqual(
    proxies.open.seen.filter((line) => !line.includes("//localhost/")),
    [],
  );

  const closed = await open(t, { network: through(unlisted) });
  assert.equal(await closed.tab.goto(PLAIN), "net::ERR_BLOCKED_BY_ADMINISTRATOR");
  assert.match(
    String(await rules(closed)),
    /network\.loopback,its proxy 127\.0\.0\.1:\d+ is denied/,
  );
  assert.deepEqual(unlisted.seen, []);

  const wrong = await open(t, { network: through(proxies.http, { ...LOGIN, password: "no" }) });
  assert.equal(await wrong.tab.goto(PLAIN), "net::ERR_TUNNEL_CONNECTION_FAILED");
  assert.match((await server.events(wrong.session, "network_failed"))[0].detail, /407/);
});

test("a proxy can be given in a URL, and a bad one is refused without its password", async () => {
  const proxy = JSON.stringify(through(proxies.open).proxy);
  const cdp = await Cdp.connect(`${server.ws}&${new URLSearchParams({ proxy })}`);
  assert.equal(await (await cdp.firstTab()).goto(PLAIN), undefined);
  await cdp.close();
  const body = { network: { proxy: "ftp://ada:41377@proxy.test" } };
  const refusal = (await server.request("POST", "/v1/sessions", { body })).body;
  assert.match(refusal.detail, /^network\.proxy: invalid proxy: its scheme is not supported/);
  assert.ok(!refusal.detail.includes("41377"));
});

for (const options of ["", "&min_isolation=shared", "&profile=proxied"]) {
  test(`each of Playwright's contexts has its own proxy and login${options}`, async (t) => {
    const browser = await chromium.connectOverCDP(server.ws + options);
    t.after(() => browser.close());
    Object.values(proxies).forEach((proxy) => (proxy.seen = []));
    const first = await browser.newPage({ proxy: { server: proxies.http.server, ...LOGIN } });
    const second = await browser.newPage({ proxy: { server: proxies.open.host } });
    const direct = await browser.newPage();
    await first.goto(SECURE);
    await first.goto(`${PLAIN}?first`);
    const response = await second.goto(`${PLAIN}?second`);
    await direct.goto(site.url("/hello.html?direct"));
    const pages = ({ seen }) =>
      seen.filter((line) => line.includes("hello")).map((line) => line.split("?")[1]);
    assert.deepEqual([pages(proxies.http), pages(proxies.open)], [["first"], ["second"]]);
    const { ipAddress, port } = await response.serverAddr();
    assert.equal(`${ipAddress}:${port}`, proxies.open.host);
    await assert.rejects(browser.newContext({ proxy: { server: "socks4://a:1" } }), /scheme/);
  });
}

test("a context's proxy is no way around a scope or a session's list", async (t) => {
  for (const [options, rule] of [
    [{ read_only: ["localhost"] }, "scope.no_match"],
    [{ network: { allow: ["localhost:80"] } }, "session.allow"],
  ]) {
    const { session } = await open(t, options);
    const browser = await chromium.connectOverCDP(session.cdp_url);
    const page = await browser.newPage({ proxy: { server: proxies.open.server } });
    await assert.rejects(page.goto(PLAIN), /ERR_BLOCKED_BY_ADMINISTRATOR/);
    assertHas((await server.events(session, "network_denied"))[0], { rule });
    assert.deepEqual(proxies.open.seen, []);
    await browser.close();
  }
});

test("a secret is not sent through a proxy that could read it", async (t) => {
  const body = { value: "the-real-value", hosts: ["localhost"] };
  assert.equal((await server.request("PUT", "/v1/secrets/token", { body })).status, 200);
  const received = [];
  site.routes["/api"] = secureSite.routes["/api"] = ({ headers }, _, response) => {
    received.push(headers.authorization);
    response.end("ok");
  };
  const settings = { headers: { authorization: "{{secret:token}}" } };
  const network = through(proxies.open);
  const { session, tab } = await open(t, { network, settings, secrets: ["token"] });
  assert.equal(await tab.goto("http://localhost/api"), "net::ERR_BLOCKED_BY_ADMINISTRATOR");
  assertHas((await server.events(session, "network_denied"))[0], { rule: "network.needs_tls" });
  assert.equal(await tab.goto("https://localhost/api"), undefined);
  assert.deepEqual(received, ["the-real-value"]);
});
