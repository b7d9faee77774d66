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
