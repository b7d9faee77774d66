// The proxy, as a page meets it. Every address here is a loopback server of the test's own.

import assert from "node:assert/strict";
import { once } from "node:events";
import http from "node:http";
import net from "node:net";
import { after, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { Cdp } from "./support/cdp.js";
import { Server } from "./support/server.js";
import { Site, certificates } from "./support/site.js";
import { eventually } from "./support/wait.js";

const [trusted, untrusted] = [certificates(), certificates()];
const [site, closed] = [await Site.start(), await Site.start()];
const [secure, selfMade] = [await Site.start(trusted.tls), await Site.start(untrusted.tls)];
const server = await Server.start({
  args: [site, secure, selfMade].flatMap(({ host }) => ["--allow", host]),
  config: { network: { ca_certs: [trusted.ca], deny: ["banned.localhost"] } },
});
after(() => server.stop());

async function open(t, options, on = server) {
  const session = await on.create(options);
  t.after(() => on.exit === undefined && on.end(session));
  const tab = await (await Cdp.connect(session.cdp_url)).newTab();
  async function ruleDenying(url) {
    assert.equal(await tab.goto(url), "net::ERR_BLOCKED_BY_ADMINISTRATOR", url);
    return (await on.events(session, "network_denied")).at(-1).rule;
  }
  return { session, tab, ruleDenying };
}

const echo = (url) => `new Promise((resolve) => {
  const socket = new WebSocket(${JSON.stringify(url.replace("http", "ws"))});
  socket.onopen = () => socket.send("hi");
  socket.onmessage = ({ data }) => resolve(data);
  socket.onerror = () => resolve("failed");
})`;

test("HTTP carries large bodies both ways, and WebSockets pass", async (t) => {
  const { tab } = await open(t);
  await tab.goto(site.url());
  const post = 'fetch("/echo", { method: "POST", body: "x".repeat(1e6) }).then((r) => r.text())';
  assert.equal((await tab.evaluate(post)).length, 1e6);
  assert.equal(await tab.evaluate(echo(site.url("/"))), "echo hi");
});

for (const browser of ["headless", "full"]) {
  test(`the ${browser} browser trusts the operator's authority and no other`, async (t) => {
    const { tab } = await open(t, { browser });
    assert.equal(await tab.goto(secure.url()), undefined);
    assert.equal(await tab.evaluate(echo(secure.url("/"))), "echo hi");
    assert.equal(await tab.goto(selfMade.url()), "net::ERR_CERT_AUTHORITY_INVALID");
  });
}

test("frames, workers, redirects and sockets are all judged", async (t) => {
  const { session, tab } = await open(t);
  const url = (name) => JSON.stringify(closed.url("/", `${name}.localhost`));
  await tab.goto(site.url());
  const load = (tag, name) => `new Promise((resolve) => document.body.append(Object.assign(
    document.createElement("${tag}"), { src: ${url(name)}, onload: resolve, onerror: resolve })))`;
  const ask = (port, name) => `new Promise(async (resolve) => {
    navigator.serviceWorker.onmessage = ({ data }) => resolve(data);
    Object.assign(${port}, { onmessage: ({ data }) => resolve(data) }).postMessage(${url(name)});
  })`;
  await tab.evaluate(load("iframe", "frame"));
  await tab.evaluate(load("img", "image"));
  assert.equal(await tab.evaluate(ask('new Worker("worker.js")', "worker")), "failed");
  await tab.evaluate('navigator.serviceWorker.register("worker.js")');
  assert.equal(
    await tab.evaluate(ask("(await navigator.serviceWorker.ready).active", "service")),
    "failed",
  );
  assert.equal(await tab.evaluate(echo(closed.url("/", "socket.localhost"))), "failed");
  await tab.goto(site.url(`/redirect?to=${closed.url("/", "redirect.localhost")}`));
  assert.ok(await tab.goto(`https://tls.localhost:${closed.port}/`));

  const hosts = (await server.events(session, "network_denied")).map(
    ({ host }) => host.split(".")[0],
  );
  assert.deepEqual(
    [...new Set(hosts)],
    ["frame", "image", "worker", "service", "socket", "redirect", "tls"],
  );
  assert.equal(closed.connections, 0);
});

test("a session's lists narrow the operator's, and never widen them", async (t) => {
  const network = {
    allow: [`*.mine.localhost:${site.port}`, "banned.localhost", closed.host],
    deny: ["bad.mine.localhost"],
  };
  const { tab, ruleDenying } = await open(t, { network });
  await tab.goto(site.url("/hello.html", "a.mine.localhost"));
  assert.match(await tab.text(), /Hello from/);
  const cases = [
    [site.url("/", "BAD.mine.localhost."), "session.deny"],
    [site.url("/", "other.localhost"), "session.allow"],
    [secure.url("/", "a.mine.localhost").replace("https", "http"), "session.allow"],
    [site.url("/", "banned.localhost"), "network.deny"],
    [closed.url(), "network.loopback"],
  ];
  for (const [url, rule] of cases) assert.equal(await ruleDenying(url), rule, url);
  const ranged = await open(t, { network: { deny: ["127.0.0.0/8"] } });
  assert.equal(await ranged.ruleDenying(site.url("/", "localhost")), "session.deny");
});

test("the service itself is out of reach, even where its address is allowed", async (t) => {
  const lax = await Server.during(t, { args: ["--allow", "127.0.0.1"] });
  const { ruleDenying } = await open(t, {}, lax);
  for (const host of ["127.0.0.1", "localhost", "2130706433", "[::ffff:127.0.0.1]"]) {
    assert.equal(await ruleDenying(`http://${host}:${lax.port}/healthz`), "network.own_listener");
  }
});

test("a server that is down is a network error, as it would be locally", async (t) => {
  const gone = await Site.start();
  const own = await Server.during(t, { args: ["--allow", gone.host] });
  gone.server.on("connection", (socket) => socket.resetAndDestroy());
  const { session, tab } = await open(t, {}, own);
  assert.match(await tab.goto(gone.url()), /^net::ERR_/);
  assert.equal((await own.events(session, "network_failed"))[0].port, gone.port);
  const act = async (body) =>
    (await own.request("POST", `/v1/sessions/${session.id}/actions`, { body })).body;
  const navigate = { type: "navigate", url: gone.url() };
  for (const { code, detail } of [await act(navigate), (await act([navigate])).results[0]]) {
    assert.equal(code, "navigation_failed");
    assert.match(detail, new RegExp(`net::ERR_.*\\(${gone.host}: `));
  }
});

/** Upstream proxies that note what they are asked, and connect everything to the fixture. */
const upstreams = {
  http: (asked) =>
    http.createServer().on("connect", ({ url, headers }, socket) => {
      asked.push(`${atob(headers["proxy-authorization"].slice(6))}@${url}`);
      socket.write("HTTP/1.1 200 OK\r\n\r\n");
      join(socket);
    }),
  socks5: (asked) =>
    net.createServer(async (socket) => {
      const exchange = async (reply) => {
        const [bytes] = await once(socket, "data");
        socket.write(Buffer.from(reply));
        return bytes;
      };
      await exchange([5, 2]);
      const login = await exchange([1, 0]);
      const target = await exchange([5, 0, 0, 1, 0, 0, 0, 0, 0, 0]);
      const [user, password] = [login.subarray(2, 2 + login[1]), login.subarray(3 + login[1])];
      asked.push(
        `${user}:${password}@${target.subarray(5, -2)}:${target.readUInt16BE(target.length - 2)}`,
      );
      join(socket);
    }),
};

function join(socket) {
  const origin = net.connect(site.port, "127.0.0.1");
  socket.pipe(origin).pipe(socket);
  for (const end of [socket, origin]) end.unref().on("error", () => {});
}

for (const [scheme, create] of Object.entries(upstreams)) {
  test(`traffic goes through an upstream ${scheme} proxy, with its credentials`, async (t) => {
    const asked = [];
    const proxy = create(asked).listen(0, "127.0.0.1").unref();
    await once(proxy, "listening");
    const upstream = `${scheme}://me:p%40ss@127.0.0.1:${proxy.address().port}`;
    const network = { upstream, upstream_resolves: true, allow: ["site.test"] };
    const own = await Server.during(t, { config: { network } });
    const { tab, ruleDenying } = await open(t, {}, own);
    await tab.goto("http://site.test/hello.html");
    assert.match(await tab.text(), /Hello from/);
    assert.equal(await ruleDenying("http://other.test/"), "network.public");
    assert.deepEqual([...new Set(asked)], ["me:p@ss@site.test:80"]);
    assert.doesNotMatch(own.log, /p%40ss|p@ss/);
  });
}

test("idle browsers send nothing", async (t) => {
  const idle = [await open(t), await open(t, { browser: "full" })];
  for (const { tab } of idle) await tab.goto(site.url());
  // Only time can show an absence. Chromium's update checks begin a minute after its start.
  await sleep(process.env.TEST_FULL ? 150_000 : 8000);
  for (const { session, tab } of idle) {
    await tab.goto(closed.url());
    const denied = await eventually(() => server.events(session, "network_denied"));
    assert.deepEqual([...new Set(denied.map(({ host }) => host))], ["127.0.0.1"], session.browser);
  }
});
