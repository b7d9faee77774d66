// A running session saves its profile, so that a crash loses only the last few seconds.

import assert from "node:assert/strict";
import { after, test } from "node:test";

import { chromium } from "playwright-core";
import puppeteer from "puppeteer-core";

import { Agent } from "./support/agent.js";
import { Cdp } from "./support/cdp.js";
import { assertHas } from "./support/code.js";
import {
  exported,
  importProfile,
  savedCookies,
  savedItems,
  versionNumbers,
} from "./support/profiles.js";
import { Server } from "./support/server.js";
import { Site } from "./support/site.js";
import { eventually } from "./support/wait.js";

const site = await Site.start();
const config = { network: { allow: [site.host, `*.localhost:${site.port}`] } };
const server = await Server.start({ config });
after(() => server.stop());

/** Sets a cookie, and fails unless the profile has it within 5 s. */
async function setAndAwaitSave(on, session, domain, value) {
  const cdp = await Cdp.connect(session.cdp_url);
  await cdp.send("Storage.setCookies", { cookies: [{ name: "n", value, domain, path: "/" }] });
  const line = `${domain} n=${value}`;
  await eventually(async () => (await savedCookies(on, session.profile)).includes(line), 5);
  return cdp;
}

test("a login outlasts a crash of the browser", async (t) => {
  const { session } = await Agent.start(t, server, site, { profile: "crashed" });
  const cdp = await setAndAwaitSave(server, session, "a.test", "1");
  cdp.send("Browser.crash").catch(() => {});
  assertHas(await server.ended(session), { end_reason: "browser_crashed" });
  assert.deepEqual(await savedCookies(server, "crashed"), ["a.test n=1"]);
  assertHas((await server.events(session, "profile_saved"))[0], { version: 1 });
});

test("storage is saved from open pages and closed ones, unseen, and outlasts kill -9", async (t) => {
  const first = await Server.during(t, { config });
  const session = await first.create({ profile: "killed" });
  const browser = await chromium.connectOverCDP(session.cdp_url);
  const page = await browser.newPage({ colorScheme: "dark" });
  await page.goto(site.page("<script>localStorage.left = 1</script>", "left.localhost"));
  await page.goto(site.page("<script>localStorage.open = 1</script>", "open.localhost"));
  const add = (value) =>
    page.evaluate(`{
      const opening = indexedDB.open("notes");
      opening.onupgradeneeded = () => opening.result.createObjectStore("s", { autoIncrement: true });
      new Promise((added) => (opening.onsuccess = () => {
        const adding = opening.result.transaction("s", "readwrite").objectStore("s").add("${value}");
        adding.onsuccess = () => added(adding.result);
      }));
    }`);
  await add("first-note");

  const other = await puppeteer.connect({ browserWSEndpoint: session.cdp_url });
  const noticed = [];
  other.on("targetcreated", (target) => noticed.push(target.url()));
  browser.contexts().forEach((context) => context.on("page", (one) => noticed.push(one.url())));
  page.on("pageerror", (error) => noticed.push(error.message));
  const requests = site.requests.length;
  const isSaved = async (text) => JSON.stringify(await exported(first, "killed")).includes(text);
  await eventually(() => isSaved("first-note"));
  assert.equal(await add("second-note"), 2, "reading the key generator does not advance it");
  await eventually(() => isSaved("second-note"));
  assert.deepEqual([noticed, site.requests.length], [[], requests]);
  assert.ok(await page.evaluate(`matchMedia("(prefers-color-scheme: dark)").matches`));
  await first.crash({});

  const second = await Server.during(t, { config, dataDir: first.dataDir });
  const items = ["left.localhost left=1", "open.localhost open=1"];
  assert.deepEqual(await savedItems(second, "killed"), items);
});

test("sessions that save in turn push out no version, and the later to end has a site", async (t) => {
  for (let version = 1; version <= 10; version += 1) await importProfile(server, "busy", []);
  const early = (await Agent.start(t, server, site, { profile: "busy" })).session;
  const late = (await Agent.start(t, server, site, { profile: "busy" })).session;
  await setAndAwaitSave(server, late, "both.test", "first");
  await setAndAwaitSave(server, late, "both.test", "late");
  assert.deepEqual(await versionNumbers(server, "busy"), [11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1]);
  await setAndAwaitSave(server, early, "both.test", "early");
  await setAndAwaitSave(server, late, "own.test", "late");
  assert.deepEqual(await versionNumbers(server, "busy"), [13, 12, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1]);
  await server.end(early);
  await server.end(late);
  assert.deepEqual(await savedCookies(server, "busy"), ["both.test n=late", "own.test n=late"]);
  assert.deepEqual(await versionNumbers(server, "busy"), [13, 12, 10, 9, 8, 7, 6, 5, 4, 3]);
});

test("a session that only its page changes is saved, and still idles out", async (t) => {
  const agent = await Agent.start(t, server, site, { profile: "idle", idle_timeout_s: 6 });
  await agent.show(
    `<script>setInterval(() => (document.cookie = "t=" + Date.now()), 200)</script>`,
  );
  await eventually(async () => (await savedCookies(server, "idle")).length, 5);
  assertHas(await server.ended(agent.session), { end_reason: "idle_timeout" });
  assert.deepEqual(await versionNumbers(server, "idle"), [1]);
  assert.equal((await server.events(agent.session, "profile_saved")).length, 2);
});

test("a session saves as it pauses", async (t) => {
  const agent = await Agent.start(t, server, site, { profile: "asleep", pause_after_s: 1 });
  await agent.show("<script>document.cookie = 'n=' + (localStorage.n = 1)</script>");
  await eventually(async () => (await server.get(agent.route)).state === "paused");
  assert.deepEqual(await savedCookies(server, "asleep"), ["127.0.0.1 n=1"]);
  assert.deepEqual(await savedItems(server, "asleep"), ["127.0.0.1 n=1"]);
});

test("a page with a dialog open delays no cookie, and keeps its dialog", async (t) => {
  const agent = await Agent.start(t, server, site, { profile: "asking" });
  const tab = await (await Cdp.connect(agent.session.cdp_url)).firstTab();
  await tab.goto(site.page(""));
  const opened = tab.event("Page.javascriptDialogOpening");
  const answer = tab.evaluate("confirm()");
  await opened;
  // These take longer than the interval at which pages are read.
  for (let round = 0; round < 7; round += 1) {
    await setAndAwaitSave(server, agent.session, "a.test", `${round}`);
  }
  await tab.send("Page.handleJavaScriptDialog", { accept: true });
  assert.equal(await answer, true);
  assert.deepEqual(await server.events(agent.session, "state_left_out"), []);
});

test("a save that does not fit says so while the session runs", async (t) => {
  const small = await Server.during(t, { config: { saved: { total_mb: 1 } } });
  await importProfile(small, "large", [
    { name: "n", value: "x".repeat(1_047_000), domain: "a.test" },
  ]);
  const session = await small.create({ profile: "more" });
  const cookies = [{ name: "n", value: "x".repeat(4000), domain: "a.test", path: "/" }];
  await (await Cdp.connect(session.cdp_url)).send("Storage.setCookies", { cookies });
  const failure = await eventually(
    async () => (await small.events(session, "profile_not_saved"))[0],
    10,
  );
  assertHas(failure, { rule: "saved.total_mb" });
});

test("a session's last save does not undo an import that came after its changes", async () => {
  const session = await server.create({ profile: "imported-meanwhile" });
  await setAndAwaitSave(server, session, "a.test", "old");
  const cookies = [{ name: "login", value: "imported", domain: "a.test", path: "/" }];
  assert.equal((await importProfile(server, session.profile, cookies)).status, 201);
  await server.end(session);
  assert.deepEqual(await savedCookies(server, session.profile), ["a.test login=imported"]);
});

test("a replay is refused if the version that its session loaded has been written since", async (t) => {
  const writer = await server.create({ profile: "replayed" });
  await setAndAwaitSave(server, writer, "a.test", "alice");
  const reader = await Agent.start(t, server, site, { profile: "replayed", save_profile: false });
  await reader.show("<p>Hello");
  const replay = async (force) =>
    (await server.request("POST", "/v1/replays", { body: { id: reader.session.id, force } })).body;
  assertHas(await replay(false), { differences: [], notes: [] });

  await setAndAwaitSave(server, writer, "a.test", "bob");
  await server.end(writer);
  assertHas(await replay(false), { status: 409, code: "not_replayable" });
  assert.match((await replay(true)).notes[0], /profile/);
});
