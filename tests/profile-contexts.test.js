// In a session with a profile, the contexts that clients create start from it and are saved to it.

import assert from "node:assert/strict";
import { after, test } from "node:test";

import { chromium } from "playwright-core";
import puppeteer from "puppeteer-core";

import { Agent } from "./support/agent.js";
import { slowIfFull } from "./support/backend.js";
import { Cdp } from "./support/cdp.js";
import { importProfile, savedCookies, savedItems, versionNumbers } from "./support/profiles.js";
import { Server } from "./support/server.js";
import { Site } from "./support/site.js";
import { eventually } from "./support/wait.js";

const site = await Site.start();
const server = await Server.start({
  config: {
    network: { allow: [site.host, `*.localhost:${site.port}`] },
    limits: { sessions_per_browser: 4 },
  },
});
after(() => server.stop());

const LOGIN = "[document.cookie, localStorage.token]";
const loggedIn = (token) => [`token=${token}`, token];

/** Logs in, and leaves the site, so that no tab shows it. */
async function logIn(page, host, token) {
  await page.goto(site.page("", host));
  await page.evaluate(`document.cookie = "token=" + (localStorage.token = "${token}")`);
  await page.goto("about:blank");
}

async function loginAt(page, host) {
  await page.goto(site.page("", host));
  return page.evaluate(LOGIN);
}

async function assertSaved(profile, lines) {
  assert.deepEqual(await savedCookies(server, profile), lines);
  assert.deepEqual(await savedItems(server, profile), lines);
}

const clients = {
  Playwright: {
    connect: (url) => chromium.connectOverCDP(url),
    newContext: (browser) => browser.newContext(),
    leave: (browser) => browser.close(),
  },
  Puppeteer: {
    connect: (url) => puppeteer.connect({ browserWSEndpoint: url }),
    newContext: (browser) => browser.createBrowserContext(),
    leave: (browser) => browser.disconnect(),
  },
};

for (const [mode, options] of Object.entries({
  headless: {},
  full: { browser: "full" },
  fast: { min_isolation: "shared" },
})) {
  test(
    `browser.newPage() is logged in by the last script, in a ${mode} browser`,
    slowIfFull(mode),
    async () => {
      const url = `${server.ws}&${new URLSearchParams({ ...options, profile: mode })}`;
      const first = await chromium.connectOverCDP(url);
      await logIn(await first.newPage(), "a.localhost", "1");
      await first.close();

      const second = await chromium.connectOverCDP(url);
      const strays = [];
      second.contexts()[0].on("page", (page) => strays.push(page.url()));
      const page = await second.newPage();
      assert.deepEqual(await loginAt(page, "a.localhost"), loggedIn("1"));
      assert.deepEqual([page.context().pages().length, strays], [1, []]);
      await second.close();
      assert.deepEqual(await versionNumbers(server, mode), [1]);
    },
  );

  for (const [name, client] of Object.entries(clients)) {
    test(
      `${name}'s contexts are saved however they end, in a ${mode} browser`,
      slowIfFull(mode),
      async (t) => {
        const profile = `${name}-${mode}`.toLowerCase();
        const { session } = await Agent.start(t, server, site, { ...options, profile });
        const open = async (browser) => {
          const context = await client.newContext(browser);
          return { context, page: await context.newPage() };
        };
        const first = await client.connect(session.cdp_url);
        const closed = await open(first);
        const abandoned = await open(first);
        await logIn(closed.page, "closed.localhost", "1");
        await closed.context.close();
        const lines = ["closed.localhost token=1"];
        await assertSaved(profile, lines);

        assert.equal((await loginAt(abandoned.page, "closed.localhost"))[0], "", "they stay apart");
        await logIn(abandoned.page, "dropped.localhost", "2");
        await client.leave(first);
        await eventually(async () => (await server.events(session, "client_disconnected"))[0]);
        lines.push("dropped.localhost token=2");
        await assertSaved(profile, lines);

        const cdp = await Cdp.connect(session.cdp_url);
        assert.deepEqual((await cdp.send("Target.getBrowserContexts")).browserContextIds, []);
        const { page } = await open(await client.connect(session.cdp_url));
        assert.deepEqual(await loginAt(page, "dropped.localhost"), loggedIn("2"));
        await logIn(page, "open.localhost", "3");
        await cdp.send("Browser.close");
        await assertSaved(profile, [...lines, "open.localhost token=3"]);
        assert.deepEqual(await server.events(session, "state_left_out"), []);
        assert.deepEqual(await server.events(session, "profile_not_saved"), []);
        assert.deepEqual(await versionNumbers(server, profile), [1]);
      },
    );
  }
}

test("a profile that is only read fills a context before its id is known, and saves nothing", async (t) => {
  const cookies = [{ name: "token", value: "1", domain: "a.localhost" }];
  await importProfile(server, "read", cookies);
  const { session } = await Agent.start(t, server, site, { profile: "read", save_profile: false });
  const cdp = await Cdp.connect(session.cdp_url);
  const context = await cdp.send("Target.createBrowserContext");
  assert.equal((await cdp.send("Storage.getCookies", context)).cookies.length, 1);
  await cdp.send("Storage.clearCookies", context);
  await cdp.send("Target.disposeBrowserContext", context);
  await assert.rejects(cdp.send("Target.disposeBrowserContext", context), /Failed to find/);
  await server.end(session);
  assert.deepEqual(await versionNumbers(server, "read"), [1]);
});

test("a context that is to outlast its client does, and the 65th context is refused", async (t) => {
  const { session } = await Agent.start(t, server, site, { profile: "many" });
  const first = await Cdp.connect(session.cdp_url);
  const kept = await first.send("Target.createBrowserContext", { disposeOnDetach: false });
  await Promise.all(Array.from({ length: 63 }, () => first.send("Target.createBrowserContext")));
  await assert.rejects(first.send("Target.createBrowserContext"), /64 contexts/);
  await first.close();
  const second = await Cdp.connect(session.cdp_url);
  const ids = async () => (await second.send("Target.getBrowserContexts")).browserContextIds;
  await eventually(async () => (await ids()).length === 1);
  assert.deepEqual(await ids(), [kept.browserContextId]);
  await second.send("Target.createBrowserContext");
});

test("a rollback saves the contexts that it closes, and the next browser fills new ones", async (t) => {
  const agent = await Agent.start(t, server, site, { profile: "rolled" });
  const { body } = await server.request("POST", `${agent.route}/checkpoints`);
  const newPage = async () => (await chromium.connectOverCDP(agent.session.cdp_url)).newPage();
  await logIn(await newPage(), "a.localhost", "1");
  await server.request("POST", `${agent.route}/rollback`, { body: { checkpoint_id: body.id } });
  assert.deepEqual(await loginAt(await newPage(), "a.localhost"), loggedIn("1"));
  await server.end(agent.session);
  await assertSaved("rolled", ["a.localhost token=1"]);
});

test("a context that is asked for while the session is paused comes filled when it resumes", async (t) => {
  await importProfile(server, "paused", [{ name: "token", value: "1", domain: "a.localhost" }]);
  const options = { profile: "paused", pause_after_s: 1 };
  const agent = await Agent.start(t, server, site, options);
  const cdp = await Cdp.connect(agent.session.cdp_url);
  await eventually(async () => (await server.get(agent.route)).state === "paused");
  const context = await cdp.send("Target.createBrowserContext");
  assert.equal((await cdp.send("Storage.getCookies", context)).cookies.length, 1);
});

test("a context that changes one cookie of a site leaves another context's login there", async () => {
  const session = await server.create({ profile: "two-pages" });
  const browser = await chromium.connectOverCDP(session.cdp_url);
  const first = await browser.newPage();
  const second = await browser.newPage();
  await logIn(first, "shop.localhost", "ann");
  await first.close();
  await second.goto(
    site.page(
      "<script>document.cookie = 'visits=1'; localStorage.seen = 1</script>",
      "shop.localhost",
    ),
  );
  await server.end(session);
  assert.deepEqual(await savedCookies(server, "two-pages"), [
    "shop.localhost token=ann",
    "shop.localhost visits=1",
  ]);
  assert.deepEqual(await savedItems(server, "two-pages"), [
    "shop.localhost seen=1",
    "shop.localhost token=ann",
  ]);
});
