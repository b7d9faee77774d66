// Profiles: what a browser has stored, kept from one session to the next.

import assert from "node:assert/strict";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";

import { chromium } from "playwright-core";

import { Agent } from "./support/agent.js";
import { Cdp } from "./support/cdp.js";
import { assertHas } from "./support/code.js";
import { Server, scratch } from "./support/server.js";
import { Site } from "./support/site.js";
import { personsBrowser } from "./support/viewer.js";
import { eventually } from "./support/wait.js";

const site = await Site.start();
const config = { network: { allow: [site.host, `*.localhost:${site.port}`] } };
const server = await Server.start({ config });
after(() => server.stop());

/** A session at an empty page of `name`. */
async function at(t, name, options, on = server) {
  const agent = await Agent.start(t, on, site, options);
  await go(agent, name);
  return agent;
}
const go = (agent, name) => agent.act({ type: "navigate", url: site.page("<p>Here", name) });
const cookies = async (name, query = "", from = server) =>
  (await from.get(`/v1/profiles/${name}${query}`)).cookies
    .map((cookie) => `${cookie.domain} ${cookie.name}=${cookie.value}`)
    .sort();
const put = (name, body, to = server) => to.request("PUT", `/v1/profiles/${name}`, { body });

const DONE = `const done = (request) => new Promise((resolve, reject) =>
  Object.assign(request, { onsuccess: () => resolve(request.result), onerror: reject }));`;

/** Stores a cookie, an item and a record with `value`, which is JavaScript. */
const store = (value) => `(async () => { ${DONE}
  document.cookie = "brief=canary-cookie";
  localStorage.note = "canary-item ✓";
  const [value, opening] = [${value}, indexedDB.open("mail", 3)];
  opening.onupgradeneeded = () => {
    const letters = opening.result.createObjectStore("letters", { keyPath: "id" });
    letters.createIndex("sender", "from");
    letters.add({ id: 1, from: "ada", value });
  };
  (await done(opening)).close();
})()`;

/** What `store` has left, with `shown` made of its `value`. */
const stored = (shown) => `(async () => { ${DONE}
  const mail = await done(indexedDB.open("mail"));
  const senders = mail.transaction("letters").objectStore("letters").index("sender");
  const { value } = await done(senders.get("ada"));
  return [document.cookie, localStorage.note, mail.version, ${shown}];
})()`;
const whole = (shown) => ["brief=canary-cookie", "canary-item ✓", 3, shown];

for (const [saver, loader] of [
  ["headless", "full"],
  ["full", "headless"],
]) {
  test(`what a ${saver} browser has stored is there in a ${loader} one`, async (t) => {
    const first = await at(t, "a.localhost", { profile: saver, browser: saver });
    assertHas(first.session, { profile: saver, profile_version: null });
    await first.evaluate(
      store(`[new Date(5), new Map([[1n, new Uint8Array([7])]]), new Blob(["text"]), "\\ud800"]`),
    );
    await go(first, "b.localhost");
    await first.evaluate(`localStorage.other = "b"`);
    await server.end(first.session);
    assertHas((await server.events(first.session, "profile_saved"))[0], { version: 1 });
    assert.deepEqual(await server.events(first.session, "state_left_out"), []);

    const asked = site.requests.length;
    const second = await Agent.start(t, server, site, { profile: saver, browser: loader });
    assert.deepEqual([second.session.profile_version, site.requests.length], [1, asked]);
    assert.equal(await second.evaluate("location.href + history.length"), "about:blank1");
    await go(second, "a.localhost");
    const shown = `[+value[0], value[1].get(1n)[0], await value[2].text(), value[3].charCodeAt(0)]`;
    assert.deepEqual(await second.evaluate(stored(shown)), whole([5, 7, "text", 0xd800]));
    await go(second, "b.localhost");
    assert.equal(await second.evaluate("localStorage.other"), "b");

    await server.end(second.session);
    const versions = await server.get(`/v1/profiles/${saver}/versions`);
    assert.equal(versions.items.length, 1, "a session that changes nothing saves nothing");
    assert.deepEqual(["canary-cookie", "canary-item"].flatMap(server.filesWith, server), []);
  });
}

test("Playwright's storageState goes in, and comes out for Playwright", async (t) => {
  const local = await personsBrowser();
  t.after(() => local.close());
  const open = async (storageState) => {
    const page = await (await local.newContext({ storageState })).newPage();
    await page.goto(site.page(""));
    return page;
  };
  const page = await open();
  await page.evaluate(store(`{ at: new Date(5), bytes: [new Uint8Array([7])] }`));
  const state = await page.context().storageState({ indexedDB: true });
  assert.equal((await put("theirs", state)).status, 201);

  const check = stored("[+value.at, value.bytes[0][0]]");
  const agent = await at(t, undefined, { profile: "theirs" });
  assert.deepEqual(await agent.evaluate(check), whole([5, 7]));
  await agent.evaluate("localStorage.more = 1");
  await server.end(agent.session);

  const again = await open(await server.get("/v1/profiles/theirs?version=2"));
  assert.deepEqual(await again.evaluate(check), whole([5, 7]));
});

test("a script that closes its browser and connects again at once is logged in", async () => {
  for (const [visits, close] of [
    (browser) => browser.close(),
    async (browser) => (await browser.newBrowserCDPSession()).send("Browser.close"),
    (browser) => browser.close(),
  ].entries()) {
    const browser = await chromium.connectOverCDP(`${server.ws}&profile=script`);
    const page = await browser.contexts()[0].newPage();
    await page.goto(site.page(""));
    assert.equal(await page.evaluate(() => +(localStorage.visits ?? 0)), visits);
    await page.evaluate((next) => (localStorage.visits = next), visits + 1);
    await close(browser);
  }
});

test("of two writers each keeps its own sites, and the later has a site that both changed", async (t) => {
  const [early, late] = [
    await at(t, "both.localhost", { profile: "shared" }),
    await at(t, "both.localhost", { profile: "shared" }),
  ];
  for (const [name, agent] of Object.entries({ early, late })) {
    await agent.evaluate(`document.cookie = "${name}=1"`);
    await go(agent, `${name}.localhost`);
    await agent.evaluate(`document.cookie = "own=1"`);
    await server.end(agent.session);
  }
  const expected = ["both.localhost late=1", "early.localhost own=1", "late.localhost own=1"];
  assert.deepEqual(await cookies("shared"), expected);

  const reader = await at(t, "both.localhost", {
    profile: "shared",
    profile_version: 1,
    save_profile: false,
  });
  assert.equal(await reader.evaluate(`(document.cookie = "x=1", document.cookie)`), "early=1; x=1");
  await server.end(reader.session);
  assert.deepEqual(await cookies("shared"), expected);
});

test("sites that share a public suffix, or an embedded site, do not overwrite each other", async (t) => {
  const cookiesOf = (name) => [
    ...["co.uk", "github.io"].map((suffix) => ({ domain: `.${name}.${suffix}` })),
    {
      domain: "chat.test",
      partitionKey: { topLevelSite: `https://${name}.test`, hasCrossSiteAncestor: true },
    },
  ];
  const agents = {
    a: await Agent.start(t, server, site, { profile: "suffixes" }),
    b: await Agent.start(t, server, site, { profile: "suffixes" }),
  };
  for (const [name, { session }] of Object.entries(agents)) {
    const all = cookiesOf(name).map((one) => ({
      ...one,
      name,
      value: "1",
      path: "/",
      secure: true,
    }));
    await (await Cdp.connect(session.cdp_url)).send("Storage.setCookies", { cookies: all });
    await server.end(session);
  }
  assert.deepEqual(await cookies("suffixes"), [
    ".a.co.uk a=1",
    ".a.github.io a=1",
    ".b.co.uk b=1",
    ".b.github.io b=1",
    "chat.test a=1",
    "chat.test b=1",
  ]);
});

test("a frame of the page's own site is saved, although it has gone by the end", async (t) => {
  const agent = await at(t, "www.framed.localhost", { profile: "framed" });
  const frame = site.page("<script>localStorage.token = 1</script>", "auth.framed.localhost");
  await agent.evaluate(`new Promise((loaded) => document.body.append(Object.assign(
    document.createElement("iframe"), { src: "${frame}", onload: () => loaded() })))`);
  await go(agent, "www.framed.localhost");
  await server.end(agent.session);
  const { origins } = await server.get("/v1/profiles/framed");
  assert.deepEqual(
    origins.map((one) => one.origin),
    [new URL(frame).origin],
  );
});

test("full Chromium keeps its session cookies when its last tab closes", async (t) => {
  const agent = await at(t, "a.localhost", { profile: "tabless", browser: "full" });
  await agent.evaluate(`document.cookie = "brief=1"`);
  const cdp = await Cdp.connect(agent.session.cdp_url);
  const tab = await cdp.firstTab();
  const gone = once(cdp, "Target.detachedFromTarget");
  await cdp.send("Target.closeTarget", { targetId: tab.targetId });
  await gone;
  const { targetInfos } = await cdp.send("Target.getTargets");
  assert.deepEqual(
    targetInfos.filter(({ type }) => type === "page"),
    [],
  );
  await server.end(agent.session);
  assert.deepEqual(await cookies("tabless"), ["a.localhost brief=1"]);
});

test("the command line imports cookies.txt, and a bad file changes nothing", async (t) => {
  const file = join(scratch(), "cookies.txt");
  const lines = [
    "\ufeff# Netscape HTTP Cookie File",
    "127.0.0.1\tFALSE\t/\tFALSE\t0\tshown\t1",
    "127.0.0.1\tFALSE\t/\tFALSE\t0\t__Host-insecure\t1",
    "#HttpOnly_127.0.0.1\tFALSE\t/\tFALSE\t0\thidden\t2",
  ];
  writeFileSync(file, lines.join("\r\n"));
  assert.match((await server.cli(["profiles", "import", "txt", file])).stdout, /^txt +1 /m);
  writeFileSync(file, "hunter2");
  const refused = await server.cli(["profiles", "import", "txt", file]);
  assert.match(refused.stderr, /line 1 is not seven fields/);

  site.routes["/cookies"] = ({ headers }, _, response) => response.end(headers.cookie);
  const agent = await at(t, undefined, { profile: "txt" });
  assert.equal(await agent.evaluate("document.cookie"), "shown=1");
  assert.match(await agent.evaluate("fetch('/cookies').then((r) => r.text())"), /hidden=2/);
  const [{ detail }] = await server.events(agent.session, "state_left_out");
  assert.match(detail, /1 cookies that the browser refuses.*__Host-insecure/);
  const { stdout } = await server.cli(["profiles", "export", "txt"]);
  assert.equal(JSON.parse(stdout).cookies.length, 3);

  await agent.evaluate("localStorage.late = 1");
  assert.equal((await server.cli(["profiles", "delete", "txt"])).code, 0);
  assert.equal((await server.request("GET", "/v1/profiles/txt")).status, 404);
  await put("txt", []);
  await server.end(agent.session);
  assert.match((await server.events(agent.session, "profile_not_saved"))[0].detail, /deleted/);
  assert.deepEqual(await cookies("txt"), []);
});

test("a page that hangs costs only its own site, and the event says so", async (t) => {
  const agent = await at(t, "a.localhost", { profile: "stuck" });
  await agent.evaluate(`localStorage.kept = 1`);
  await go(agent, "b.localhost");
  const tab = await (await Cdp.connect(agent.session.cdp_url)).firstTab();
  tab.evaluate(`document.cookie = "kept=1"; fetch("/hanging"); for (;;);`).catch(() => {});
  await eventually(() => site.requests.includes("/hanging"));
  await server.end(agent.session);
  assert.deepEqual(await cookies("stuck"), ["b.localhost kept=1"]);
  const { origins } = await server.get("/v1/profiles/stuck");
  assert.equal(origins[0].localStorage[0].name, "kept");
  assert.match((await server.events(agent.session, "state_left_out"))[0].detail, /b\.localhost/);
});

test("a mere visit changes nothing, even where a part of the import was not taken", async (t) => {
  const database = (name, record) => ({
    name,
    version: 1,
    stores: [{ name, indexes: [], records: [{ key: 1, ...record }] }],
  });
  const origin = {
    origin: `http://${site.host}`,
    localStorage: ["z", "a"].map((name) => ({ value: "1", name })),
    indexedDB: [database("odd", { valueEncoded: { unknown: 1 } }), database("auth", { value: 1 })],
  };
  await put("visited", JSON.stringify({ cookies: [], origins: [origin] }, null, 2));
  const agent = await at(t, undefined, { profile: "visited" });
  assert.equal(await agent.evaluate("indexedDB.databases().then(([{ name }]) => name)"), "auth");
  await server.end(agent.session);
  assert.equal((await server.events(agent.session, "state_left_out")).length, 1);
  assert.equal((await server.get("/v1/profiles/visited/versions")).items.length, 1);
});

test("a site that stores too much costs no other, nor does closing the last tab", async (t) => {
  const agent = await at(t, "small.localhost", { profile: "crowded", browser: "full" });
  await agent.evaluate(`document.cookie = localStorage.kept = "n=1; max-age=600"`);
  await go(agent, "large.localhost");
  await agent.evaluate(store(`"x".repeat(34e6)`));
  const cdp = await Cdp.connect(agent.session.cdp_url);
  const tab = await cdp.firstTab();
  const gone = once(cdp, "Target.detachedFromTarget");
  await cdp.send("Target.closeTarget", { targetId: tab.targetId });
  await gone;
  await server.end(agent.session);
  assert.ok((await cookies("crowded")).includes("small.localhost n=1"));
  const { origins } = await server.get("/v1/profiles/crowded");
  assert.deepEqual(
    origins.map((one) => new URL(one.origin).hostname),
    ["small.localhost"],
  );
  const [{ detail }] = await server.events(agent.session, "state_left_out");
  assert.match(detail, /large\.localhost.*32 MiB/);
});

test("options that make no sense together are refused", async () => {
  for (const [body, status] of [
    [{ profile: "../up" }, 400],
    [{ profile: "a", from_checkpoint: "chk_a" }, 400],
    [{ save_profile: false }, 400],
    [{ profile: "typo", save_profile: false }, 404],
    [{ from_checkpoint: "chk_none" }, 404],
  ]) {
    const answer = await server.request("POST", "/v1/sessions", { body });
    assert.equal(answer.status, status, JSON.stringify(body));
  }
});

test("ten versions are kept, within the tenant's room", async (t) => {
  const small = await Server.during(t, {
    config: { sessions: { pool: 0 }, saved: { total_mb: 1 } },
  });
  const file = (value) => [{ name: "n", value, domain: "a.test" }];
  for (let version = 1; version <= 12; version += 1) await put("many", file(`${version}`), small);
  const { items } = await small.get("/v1/profiles/many/versions");
  assert.deepEqual([items.length, items[0].version], [10, 12]);
  assertHas((await put("many", file("x".repeat(1 << 20)), small)).body, { rule: "saved.total_mb" });
  assert.deepEqual(await cookies("many", "", small), ["a.test n=12"]);

  assert.equal((await put("most", file("x".repeat(800_000)), small)).status, 201);
  const route = `/v1/sessions/${(await small.create()).id}/checkpoints`;
  assertHas((await small.request("POST", route)).body, { rule: "saved.total_mb" });
  assert.equal((await put("many", file("13"), small)).status, 201);
});

test("kill -9 during a save loses only that save, and SIGINT loses none", async (t) => {
  const first = await Server.during(t, { config });
  await put("kept", [{ name: "n", value: "1", domain: "127.0.0.1" }], first);
  const change = async (on, value) => {
    const session = await on.create({ profile: "kept" });
    const agent = Object.assign(new Agent(), { server: on, route: `/v1/sessions/${session.id}` });
    await go(agent);
    await agent.evaluate(`document.cookie = "n=${value}; path=/"`);
    return agent;
  };
  // An upgrade that never ends holds the save up.
  const doomed = await change(first, 2);
  await eventually(async () => (await cookies("kept", "", first))[0] === "127.0.0.1 n=2");
  await doomed.evaluate(`localStorage.late = 1, void (indexedDB.open("busy").onupgradeneeded = ({ target }) => {
    const store = target.result.createObjectStore("s");
    const spin = () => (store.count().onsuccess = spin);
    spin();
  })`);
  const ending = first.request("DELETE", doomed.route).catch(() => "cut off");
  await eventually(() => first.logged("a profile is being saved").length);
  await first.crash({});
  assert.equal(await ending, "cut off");

  const second = await Server.during(t, { config, dataDir: first.dataDir });
  assert.deepEqual(await cookies("kept", "", second), ["127.0.0.1 n=2"]);
  assert.deepEqual(await cookies("kept", "?version=1", second), ["127.0.0.1 n=1"]);
  assert.deepEqual((await second.get("/v1/profiles/kept")).origins, []);
  await change(second, 3);
  await second.stop();
  const third = await Server.during(t, { config, dataDir: first.dataDir });
  assert.deepEqual(await cookies("kept", "", third), ["127.0.0.1 n=3"]);
});
