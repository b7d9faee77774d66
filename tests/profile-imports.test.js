// What is imported into a profile loads, or is named and stays in the profile.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";

import { chromium } from "playwright-core";

import { Agent } from "./support/agent.js";
import { Cdp } from "./support/cdp.js";
import { exported, importProfile, savedCookies, savedItems } from "./support/profiles.js";
import { Server, scratch } from "./support/server.js";
import { Site } from "./support/site.js";
import { localShell } from "./support/viewer.js";
import { eventually } from "./support/wait.js";

const site = await Site.start();
const server = await Server.start({ config: { network: { allow: [site.host] } } });
after(() => server.stop());
site.routes["/cookies"] = ({ headers }, _, response) => response.end(headers.cookie);

async function load(t, profile, file) {
  if (file) assert.equal((await importProfile(server, profile, file)).status, 201);
  const agent = await Agent.start(t, server, site, { profile });
  await agent.show("<p>Here");
  return agent;
}

const sentCookies = (agent) => agent.evaluate("fetch('/cookies').then((r) => r.text())");
const cookie = (domain, name) => ({ domain, name, value: "1", path: "/" });
const numbered = (count, make) => Array.from({ length: count }, (_, at) => make(at));

async function leftOut({ session }) {
  return (await server.events(session, "state_left_out")).map(({ detail }) => detail).join("\n");
}

test("cookies that the browser has no room for are named, and no save deletes them", async (t) => {
  const given = numbered(5000, (at) => cookie(`s${Math.floor(at / 5)}.test`, `n${at % 5}`));
  const agent = await load(t, "crowd", given);
  const cdp = await Cdp.connect(agent.session.cdp_url);
  const { cookies } = await cdp.send("Storage.getCookies");
  const label = ({ domain, name }) => `${domain} ${name}`;
  const held = new Set(cookies.map(label));
  const missing = given.filter((one) => !held.has(label(one)));
  assert.ok(missing.length > 1000);
  const named = (await leftOut(agent)).match(/s\d+\.test n\d/g) ?? [];
  assert.deepEqual(named.sort(), missing.map(label).sort());

  // These make the browser evict cookies that it did load.
  const added = [
    cookie(missing[0].domain, "new"),
    ...numbered(400, (at) => cookie(`t${at}.test`, "n")),
  ];
  await cdp.send("Storage.setCookies", { cookies: added });
  await server.end(agent.session);
  const saved = (await exported(server, "crowd")).cookies;
  assert.deepEqual(saved.map(label).sort(), [...given, ...added].map(label).sort());
  assert.match(await leftOut(agent), /evicted/);
});

test("a crowded site keeps its cookies, and a logout still deletes one", async (t) => {
  const given = [
    ...numbered(180, (at) => cookie("full.test", `n${at}`)),
    cookie(".127.0.0.1", "login"),
  ];
  const agent = await load(t, "site", given);
  assert.equal(await sentCookies(agent), "login=1");
  await agent.evaluate(`document.cookie = "login=; path=/; max-age=0"`);
  const cdp = await Cdp.connect(agent.session.cdp_url);
  await cdp.send("Storage.setCookies", { cookies: [cookie("full.test", "new")] });
  await server.end(agent.session);
  const saved = await savedCookies(server, "site");
  assert.deepEqual([saved.length, saved.filter((line) => line.includes("login"))], [181, []]);
});

test("a cookie that is set and then evicted in one session is named and stays", async (t) => {
  const agent = await load(t, "flooded");
  const cdp = await Cdp.connect(agent.session.cdp_url);
  const isSaved = async () => (await savedCookies(server, "flooded")).includes("shop.test login=1");
  await cdp.send("Storage.setCookies", { cookies: [cookie("shop.test", "login")] });
  await eventually(isSaved, 30);
  const flood = numbered(185, (at) => cookie("shop.test", `t${at}`));
  await cdp.send("Storage.setCookies", { cookies: flood });
  await server.end(agent.session);
  assert.ok(await isSaved());
  assert.match(await leftOut(agent), /evicted.*shop\.test login/);
});

test("a logout on a site with 180 cookies is not taken for an eviction", async (t) => {
  const names = [...numbered(179, (at) => `n${at}`), "login"];
  const given = names.map((name) => cookie("127.0.0.1", name));
  const agent = await load(t, "logout", given);
  await agent.evaluate(`document.cookie = "login=; path=/; max-age=0"; document.cookie = "bye=1"`);
  await server.end(agent.session);
  const saved = await savedCookies(server, "logout");
  assert.deepEqual([saved.length, saved.filter((line) => line.includes("login"))], [180, []]);
  assert.equal(await leftOut(agent), "");
});

test("clearing cookies also clears those that the browser had no room for", async (t) => {
  const given = numbered(200, (at) => cookie("full.test", `n${at}`));
  const agent = await load(t, "cleared", given);
  assert.match(await leftOut(agent), /no room/);
  await (await Cdp.connect(agent.session.cdp_url)).send("Storage.clearCookies");
  await server.end(agent.session);
  assert.deepEqual(await savedCookies(server, "cleared"), []);
});

test("a cookie that is not UTF-8 is named, and is not saved with another value", async (t) => {
  site.routes["/latin"] = (_request, _body, response) => {
    const utf8 = Buffer.from("é😀").toString("latin1");
    response.setHeader("set-cookie", ["latin=caf\xe9-123456", `utf8=${utf8}`]);
    response.setHeader("content-type", "text/html");
    // With a string as the body, Node would write the headers as UTF-8 too.
    response.end(Buffer.from("Set"));
  };
  const agent = await load(t, "bytes");
  await agent.act({ type: "navigate", url: site.url("/latin") });
  await server.end(agent.session);
  assert.deepEqual(await savedCookies(server, "bytes"), ["127.0.0.1 utf8=é😀"]);
  assert.match(await leftOut(agent), /not UTF-8.*127\.0\.0\.1 latin/);
});

test("a database or an item that does not load is named, and outlasts its site's changes", async (t) => {
  const records = [{ key: 1, valueEncoded: { unknown: 1 } }];
  const odd = { name: "odd", version: 1, stores: [{ name: "s", indexes: [], records }] };
  const localStorage = [
    { name: "huge", value: "x".repeat(6 << 20) },
    { name: "small", value: "1" },
  ];
  const origins = [{ origin: `http://${site.host}`, localStorage, indexedDB: [odd] }];
  const agent = await load(t, "partial", { cookies: [], origins });
  assert.equal(await agent.evaluate("localStorage.small++"), 1);
  assert.match(await leftOut(agent), /localStorage "huge"; IndexedDB "odd"/);
  await server.end(agent.session);
  assert.deepEqual((await exported(server, "partial")).origins[0].indexedDB, [odd]);
  const items = (await savedItems(server, "partial")).map((line) => line.slice(0, 17));
  assert.deepEqual(items, ["127.0.0.1 huge=xx", "127.0.0.1 small=2"]);
});

test("a SameSite=None cookie that is not Secure is sent", async (t) => {
  const cookies = [{ ...cookie("127.0.0.1", "login"), sameSite: "None", secure: false }];
  assert.equal(await sentCookies(await load(t, "firefox", { cookies, origins: [] })), "login=1");
});

test("an autoIncrement store never gives out a deleted key again", async (t) => {
  const addAndDelete = `(async () => {
    const done = (request) => new Promise((resolve) => (request.onsuccess = () => resolve(request.result)));
    const opening = indexedDB.open("queue");
    opening.onupgradeneeded = () => {
      opening.result.createObjectStore("plain", { autoIncrement: true });
      opening.result.createObjectStore("nested", { autoIncrement: true, keyPath: "meta.id" });
    };
    const database = await done(opening);
    const keys = [];
    for (const name of ["plain", "nested"]) {
      const store = database.transaction(name, "readwrite").objectStore(name);
      keys.push(await done(store.add({})));
      await done(store.delete(await done(store.add({}))));
      keys.push(await done(store.count()));
    }
    return keys;
  })()`;
  for (const expected of [
    [1, 1, 1, 1],
    [3, 2, 3, 2],
  ]) {
    const agent = await load(t, "counter");
    assert.deepEqual(await agent.evaluate(addAndDelete), expected);
    await server.end(agent.session);
  }
});

test("ordinary exports load", async (t) => {
  const byUrl = { name: "a", value: "1", url: site.url("/") };
  const line = "127.0.0.1\tFALSE\t/\tFALSE\t0\ta\t1";
  for (const file of [
    `# Netscape HTTP Cookie File\r\r${line}\r`,
    `  ${line} \t\t\n`,
    [byUrl],
    { cookies: [byUrl] },
    { cookies: [{ ...cookie("127.0.0.1", "a"), sameSite: "lax", expires: 0, partitionKey: null }] },
    [{ ...cookie("127.0.0.1", "a"), secure: null, expires: 4e9, expirationDate: 4e9 }],
  ]) {
    const agent = await load(t, "ordinary", file);
    assert.equal(await sentCookies(agent), "a=1", JSON.stringify(file));
    await server.end(agent.session);
  }
  await importProfile(server, "url", [{ ...byUrl, url: "https://shop.test/cart/view?x=1" }]);
  const [{ domain, path, secure }] = (await exported(server, "url")).cookies;
  assert.deepEqual([domain, path, secure], ["shop.test", "/cart/", true]);
});

test("any other file gets a message that names the field, and repeats no value", async () => {
  const good = cookie("a.test", "a");
  const origin = "https://a.test";
  for (const [file, message] of [
    [[good, { ...good, expires: "hunter2" }], /cookies\[1\]\.expires must be a number/],
    [{ cookies: [{ ...good, httpOnly: "hunter2" }] }, /cookies\[0\]\.httpOnly must be true or/],
    [[{ ...good, sameSite: "hunter2" }], /cookies\[0\]\.sameSite must be Strict/],
    [[{ name: "a", value: "hunter2" }], /cookies\[0\]\.domain is missing.* url/],
    [[{ name: "a", value: "1", url: "hunter2" }], /cookies\[0\]\.url must be an http/],
    [{ cookies: "hunter2" }, /cookies must be a list/],
    [numbered(10_001, () => good), /cookies must be a list of 10000 at most/],
    [
      { origins: [{ origin, localStorage: [{ name: "a", value: 1 }] }] },
      /localStorage\[0\]\.value/,
    ],
    [{ origins: [{ origin, indexedDB: [{ name: "a" }] }] }, /indexedDB\[0\]\.stores is missing/],
    [{ origins: [{ origin }, { origin: `${origin}/` }] }, /origins\[1\]\.origin repeats/],
    ["#\r\na.test\tTRUE\t/\tFALSE\thunter2\ta\t1", /line 2: field 5 \(expiry\)/],
    [".\tFALSE\t/\tFALSE\t0\ta\thunter2", /line 1: field 1 \(domain\)/],
    ["# hunter2\n", /no cookies/],
  ]) {
    const { status, body } = await importProfile(server, "refused", file);
    assert.equal(status, 400, String(message));
    assert.match(body.detail, message);
    assert.doesNotMatch(body.detail, /hunter2/);
  }
});

test("only the named sites' logins are copied from the user's own browser", async (t) => {
  const folder = scratch();
  const own = await chromium.launchPersistentContext(folder, {
    executablePath: localShell(),
    args: ["--remote-debugging-port=0"],
  });
  t.after(() => own.close());
  const [page] = own.pages();
  for (const name of ["shop.localhost", "bank.localhost"]) {
    await page.goto(site.url("/hello.html", name));
    await page.evaluate(`document.cookie = "login=${name}"; localStorage.user = "ada"`);
  }
  const [port] = readFileSync(join(folder, "DevToolsActivePort"), "utf8").split("\n");
  const copy = (host) =>
    server.cli([
      "profiles",
      "import",
      "own",
      "--from-browser",
      `127.0.0.1:${port}`,
      "--site",
      host,
    ]);
  await importProfile(server, "own", [cookie("mail.test", "earlier")]);

  const requests = site.requests.length;
  const copied = await copy(`shop.localhost:${site.port}`);
  assert.equal(copied.stderr, "shop.localhost: cookies: 1, origins with storage: 1\n");
  assert.equal(site.requests.length, requests);
  assert.deepEqual(own.pages(), [page]);
  assert.ok(!JSON.stringify(await exported(server, "own")).includes("bank"));
  assert.match(JSON.stringify(await exported(server, "own")), /earlier/);
  const agent = await Agent.start(t, server, site, { profile: "own" });
  await agent.act({ type: "navigate", url: site.url("/hello.html", "shop.localhost") });
  const login = await agent.evaluate("[document.cookie, localStorage.user]");
  assert.deepEqual(login, ["login=shop.localhost", "ada"]);
  assert.match((await copy("news.localhost")).stderr, /has stored nothing for news\.localhost/);
});
