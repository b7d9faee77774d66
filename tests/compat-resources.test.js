// Steel's and Browserbase's proxies, contexts and extensions, and Stagehand, which needs those.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { createReadStream } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";

import Browserbase from "@browserbasehq/sdk";
import Steel from "steel-sdk";

import { slow } from "./support/backend.js";
import { Cdp } from "./support/cdp.js";
import { TestProxy } from "./support/proxies.js";
import { Project, inCheckout } from "./support/sdk.js";
import { Server, scratch } from "./support/server.js";
import { Site } from "./support/site.js";

const site = await Site.start();
const proxy = await TestProxy.start({ site, login: "ada:secret" });
const server = await Server.start({
  config: { network: { allow: [site.host, proxy.host] } },
  policy: { "tenants.rival": {} },
});
after(() => server.stop());

const baseURL = `${server.url}/compat/browserbase`;
const bb = new Browserbase({ baseURL, apiKey: server.key });
const steel = new Steel({ baseURL: `${server.url}/compat/steel`, steelAPIKey: server.key });

async function visit(url) {
  const cdp = await Cdp.connect(url);
  const tab = await cdp.firstTab();
  await tab.goto(site.url());
  return tab;
}

/** A ZIP archive with these files, written by Python's own library. */
function archive(files) {
  const path = join(scratch(), "extension.zip");
  const script = `import json, sys, zipfile
with zipfile.ZipFile(sys.argv[1], "w", zipfile.ZIP_DEFLATED) as archive:
    for name, text in json.load(sys.stdin).items():
        archive.writestr(name, bytes(text) if isinstance(text, int) else text)`;
  execFileSync("python3", ["-c", script, path], { input: JSON.stringify(files) });
  return createReadStream(path);
}

test("their proxy options become the session's", async () => {
  const proxyOf = async ({ id }) => {
    const { network } = await server.get(`/v1/sessions/${id}`);
    await server.end({ id });
    return network.proxy;
  };
  const external = { type: "external", server: proxy.server, username: "ada", password: "secret" };
  const proxies = [{ type: "none", domainPattern: "^.*\\.corp\\.test$" }, external];
  const expected = { server: proxy.server, bypass: ["*.corp.test"] };
  assert.deepEqual(await proxyOf(await bb.sessions.create({ proxies })), expected);
  const proxyUrl = `http://ada:secret@${proxy.host}`;
  assert.deepEqual(await proxyOf(await steel.sessions.create({ proxyUrl })), {
    ...expected,
    bypass: [],
  });
  await assert.rejects(
    bb.sessions.create({ proxies: [{ type: "browserbase" }] }),
    /except external/,
  );
});

test("a Browserbase context keeps a login between sessions", async () => {
  const { id } = await bb.contexts.create({ name: "My shop" });
  const open = async (persist) => {
    const session = await bb.sessions.create({ browserSettings: { context: { id, persist } } });
    return { session, tab: await visit(session.connectUrl) };
  };
  const first = await open(true);
  await first.tab.evaluate('document.cookie = "login=ada"');
  await server.end(first.session);
  const second = await open(false);
  assert.equal(await second.tab.evaluate("document.cookie"), "login=ada");
  await server.end(second.session);
  assert.equal((await bb.contexts.retrieve(id)).id, id);
  await bb.contexts.delete(id);
  await assert.rejects(bb.contexts.retrieve(id), { status: 404 });
});

test("Steel's session context goes from one session to the next", async () => {
  const first = await steel.sessions.create();
  await (await visit(first.websocketUrl)).evaluate('document.cookie = "a=1"; localStorage.b = 2');
  const sessionContext = await steel.sessions.context(first.id);
  await steel.sessions.release(first.id);
  const second = await steel.sessions.create({ sessionContext });
  const tab = await visit(second.websocketUrl);
  assert.deepEqual(await tab.evaluate("[document.cookie, localStorage.b]"), ["a=1", "2"]);
  await steel.sessions.release(second.id);

  const sealed = await server.create({ scope: { sealed: [site.address] } });
  await assert.rejects(steel.sessions.context(sealed.id), /scope\.sealed/);
  await server.end(sealed);
});

test("an extension is its tenant's own, and reaches only its own session's CDP", async () => {
  const scripts = [{ matches: ["<all_urls>"], js: ["mark.js"], run_at: "document_start" }];
  const manifest = { manifest_version: 3, name: "Mark", version: "1", content_scripts: scripts };
  const files = { "manifest.json": JSON.stringify(manifest), "mark.js": "localStorage.mark = 1" };
  const { id: extensionId } = await bb.extensions.create({ file: archive(files) });
  const rival = new Browserbase({
    baseURL,
    apiKey: (await server.newKey({ tenant: "rival" })).key,
  });
  await assert.rejects(rival.sessions.create({ extensionId }), { status: 404 });

  const session = await bb.sessions.create({ extensionId });
  const other = await bb.sessions.create();
  const tab = await visit(session.connectUrl);
  assert.equal(await tab.evaluate("localStorage.mark"), "1");
  const opens = (url) =>
    tab.evaluate(`new Promise((resolve) => Object.assign(new WebSocket("${url}"), {
      onopen: () => resolve(true), onerror: () => resolve(false) }))`);
  const urls = [session.connectUrl, other.connectUrl, server.ws];
  assert.deepEqual(await Promise.all(urls.map(opens)), [true, false, false]);
  assert.equal(await tab.goto(`${server.url}/healthz`), "net::ERR_BLOCKED_BY_ADMINISTRATOR");
  await Promise.all([server.end(session), server.end(other)]);

  assert.equal((await bb.extensions.retrieve(extensionId)).fileName, "extension.zip");
  await bb.extensions.delete(extensionId);
  await assert.rejects(bb.extensions.retrieve(extensionId), { status: 404 });
});

test("an archive that is no extension is refused with the cause", async () => {
  for (const [files, words] of [
    [{ "folder/manifest.json": "{}" }, /no manifest\.json at its top/],
    [{ "manifest.json": "{}", "../profile/Preferences": "{}" }, /without \.\./],
    [{ "manifest.json": "{}", zeros: 65 << 20 }, /64 MiB/],
  ]) {
    await assert.rejects(bb.extensions.create({ file: archive(files) }), words);
  }
});

test("Stagehand starts on Browserbase's routes, and acts", slow, async () => {
  const page = site.page("<button onclick=\"document.title = 'Bought'\">Buy</button>");
  const options = JSON.stringify({ apiKey: server.key, baseUrl: baseURL });
  // Node has its own WebSocket from version 22.
  const args = [
    "--experimental-websocket",
    inCheckout("tests/launchers/stagehand.js"),
    options,
    page,
  ];
  assert.match(await new Project(server).run(process.execPath, args), /^Bought$/m);
  const [deleted] = await server.audit({ type: "extension_deleted" });
  await assert.rejects(bb.extensions.retrieve(deleted.extension_id), { status: 404 });
});
