// Logins that an agent can use, and cannot take away.

import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { after, test } from "node:test";

import { Agent } from "./support/agent.js";
import { backend, isRoot } from "./support/backend.js";
import { Cdp } from "./support/cdp.js";
import { holders } from "./support/host.js";
import { checkpoint, recordingSite, rollBack } from "./support/scopes.js";
import { Server } from "./support/server.js";
import { certificates } from "./support/site.js";

const issued = certificates();
const bank = await recordingSite([], issued.tls);
// A cookie ignores ports, so the browser sends the bank's to this site too.
const neighbour = await recordingSite(["/"], issued.tls);
const network = { ca_certs: [issued.ca], allow: [bank.host, neighbour.host] };
const server = await Server.start({ config: { network } });
after(() => server.stop());

const logins = [];
bank.routes["/login"] = (request, body, response) => {
  logins.push(randomBytes(16).toString("hex"));
  const cookies = [`sid=${logins.at(-1)}; HttpOnly; Secure; Max-Age=3600`, "theme=dark"];
  response.writeHead(303, { "set-cookie": cookies, location: "/account" }).end();
};
bank.routes["/account"] = ({ headers: { cookie = "" } }, body, response) => {
  const isKnown = cookie.includes(`sid=${logins.at(-1)}`);
  response.writeHead(200, { "content-type": "text/html" });
  response.end(`<p>${isKnown ? "Signed in" : "Signed out"}</p><p>You sent ${cookie}</p>`);
};

const scope = { sealed: [bank.host] };
const visit = async (agent, path) =>
  (await agent.act({ type: "navigate", url: bank.url(path) })).changes;

/** Checks that the login works, and that no client finds its value. */
async function assertSealed(agent) {
  await agent.act({ type: "navigate", url: "about:blank" });
  const page = await visit(agent, "/account");
  assert.match(page, /Signed in/);
  const cdp = await Cdp.connect(agent.session.cdp_url);
  const { cookies } = await cdp.send("Storage.getCookies");
  await cdp.close();
  assert.match(cookies.find(({ name }) => name === "sid").value, /^sealed-/);
  const har = await (await agent.raw("har")).text();
  assert.ok(!JSON.stringify([page, cookies, har]).includes(logins.at(-1)));
  return cookies;
}

test("the agent uses a login, and neither CDP nor the browser's memory has it", async (t) => {
  const agent = await Agent.start(t, server, bank, { scope });
  await visit(agent, "/login");
  const cookies = await assertSealed(agent);
  assert.equal(await agent.evaluate("document.cookie"), "theme=dark");
  await agent.act({ type: "navigate", url: neighbour.url("/") });
  assert.match(neighbour.got[0].headers.cookie, /sid=sealed-/);

  const thief = await Agent.start(t, server, bank, { scope });
  const cdp = await Cdp.connect(thief.session.cdp_url);
  await cdp.send("Storage.setCookies", {
    cookies: cookies.map(({ name, value }) => ({ name, value, url: bank.url("/") })),
  });
  assert.match(await visit(thief, "/account"), /Signed out/);

  await t.test("not even as root", { skip: !isRoot && "only root can read a guest" }, () => {
    const jailed = () => server.processes().filter(({ pid }) => pid !== server.launcher.pid);
    const placeholder = cookies.find(({ name }) => name === "sid").value;
    const guests = backend === "jail" ? jailed() : server.monitors();
    const [withPlaceholder, withValue] = holders(guests, [placeholder, logins.at(-1)]);
    assert.notDeepEqual(withPlaceholder, []);
    assert.deepEqual(withValue, []);
  });

  const saved = await checkpoint(agent);
  await agent.turn("pause");
  await agent.turn("resume");
  await assertSealed(agent);
  await rollBack(agent, saved);
  await assertSealed(agent);
  await assertSealed(await Agent.start(t, server, bank, { from_checkpoint: saved, scope: {} }));
  assert.deepEqual(server.filesWith(logins.at(-1)), []);
});

test("an echo of a login is masked, whole or in parts, and other values stay", async (t) => {
  const login = `s:${randomBytes(16).toString("base64url")}.7`;
  const state = randomBytes(16).toString("hex");
  const short = "k3Jd9sLq0Zx7Bv";
  const ordinary = ["/orders/8f3a9c4d2e", "ann.smith@example.com"];
  bank.routes["/start"] = (request, body, response) => {
    const values = { app: login, short, oauth_state: state, back: ordinary[0], user: ordinary[1] };
    const set = ([name, value]) => `${name}=${encodeURIComponent(value)}; HttpOnly`;
    const location = `/debug?state=${state}`;
    response.writeHead(303, { "set-cookie": Object.entries(values).map(set), location }).end();
  };
  bank.routes["/debug"] = ({ headers }, body, response) => {
    const page = decodeURIComponent(headers.cookie);
    const range = /(\d+)-(\d+)/.exec(headers.range);
    response.setHeader("content-type", headers["x-type"] ?? "text/plain");
    if (!range) return response.end(page);
    response.writeHead(206, { "content-range": `bytes ${range[0]}/${page.length}` });
    response.end(page.slice(Number(range[1]), Number(range[2]) + 1));
  };
  bank.routes["/again"] = (request, body, response) =>
    response.writeHead(200, { "set-cookie": `short=${short}` }).end();
  const agent = await Agent.start(t, server, bank, { scope });
  await visit(agent, "/start");
  assert.equal(await agent.evaluate("location.search"), `?state=${state}`);
  const read = (headers) =>
    agent.evaluate(`fetch("/debug", {cache: "no-store", headers: ${JSON.stringify(headers)}}).then(
      async (r) => ({status: r.status, length: r.headers.get("content-length"), text: await r.text()}))`);

  const masks = `app=${"*".repeat(login.length)}; short=${"*".repeat(short.length)}`;
  const text = `${masks}; oauth_state=${state}; back=${ordinary[0]}; user=${ordinary[1]}`;
  const whole = { status: 200, length: String(text.length), text };
  assert.deepEqual(await read({}), whole);
  assert.deepEqual(await read({ range: "bytes=4-12" }), whole);
  assert.equal((await read({ range: "bytes=0-2", "x-type": "video/mp4" })).status, 206);
  await agent.evaluate(`fetch("/again").then(() => null)`);
  assert.match(await agent.evaluate("document.cookie"), /^short=sealed-/);
});

test("long cookies that change with every response hold up nothing", async (t) => {
  let count = 0;
  bank.routes["/long"] = ({ headers }, body, response) => {
    count += 1;
    const cookies = [..."abc"].map((name) => `${name}=${name.repeat(3900)}${count}; HttpOnly`);
    response.writeHead(200, { "set-cookie": cookies, "content-type": "text/plain" });
    response.end(`${count} ${headers.cookie}`);
  };
  const agent = await Agent.start(t, server, bank, { scope });
  await visit(agent, "/long");
  for (let turn = 0; turn < 5; turn += 1) {
    const text = await agent.evaluate(`fetch("/long").then((response) => response.text())`);
    assert.match(text, /^\d+ a=\*+; b=\*+; c=\*+$/);
  }
});

test("a profile remembers that it is sealed, in every version", async (t) => {
  const profile = "bank";
  const open = await Agent.start(t, server, bank, { profile });
  await visit(open, "/login");
  await server.end(open.session);

  // The agent makes its placeholder an ordinary cookie, in the hope that the value is stored as one.
  const agent = await Agent.start(t, server, bank, { profile, scope });
  const { name, value } = (await assertSealed(agent)).find((cookie) => cookie.name === "sid");
  const cdp = await Cdp.connect(agent.session.cdp_url);
  const url = bank.url("/");
  await cdp.send("Storage.setCookies", {
    cookies: [
      { name, value, url },
      { name: "copy", value, url },
    ],
  });
  await server.end(agent.session);

  const later = await Agent.start(t, server, bank, { profile, scope });
  await assertSealed(later);
  const client = await Cdp.connect(later.session.cdp_url);
  const { browserContextId } = await client.send("Target.createBrowserContext");
  const inContext = await client.send("Storage.getCookies", { browserContextId });
  assert.match(inContext.cookies.find((cookie) => cookie.name === "sid").value, /^sealed-/);
  await server.end(later.session);

  const assertRefused = ({ status, body }) =>
    assert.deepEqual([status, body.rule], [403, "profile.sealed"]);
  const create = (options) =>
    server.request("POST", "/v1/sessions", { body: { profile, ...options } });
  await server.request("PUT", `/v1/profiles/${profile}`, { body: { cookies: [], origins: [] } });
  assertRefused(await create({}));
  assertRefused(await create({ profile_version: 1 }));
  assertRefused(await create({ scope: { sealed: [neighbour.host] } }));
  assertRefused(await server.request("GET", `/v1/profiles/${profile}?version=1`));
});
