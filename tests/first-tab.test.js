// The tab that a browser starts with costs nothing until it is used, and a warm browser has the page
// ready that its client asks for.

import assert from "node:assert/strict";
import { after, describe, test } from "node:test";

import { chromium } from "playwright-core";
import puppeteer from "puppeteer-core";

import { Cdp } from "./support/cdp.js";
import { descendants, read } from "./support/host.js";
import { Server } from "./support/server.js";
import { Site } from "./support/site.js";
import { eventually } from "./support/wait.js";

const site = await Site.start();
site.routes["/file"] = (_request, _body, response) => {
  response.writeHead(200, { "content-disposition": "attachment" }).end("content");
};

const serve = (pool) => Server.start({ args: ["--allow", site.host, "--pool", `${pool}`] });

/** How many renderers the server's browsers have, as the kernel sees them. */
const renderers = (server) =>
  server.processes().filter(({ pid }) => read(`/proc/${pid}/cmdline`).includes("--type=renderer"))
    .length;

/** Connects Playwright to a new session, until the test `t` ends. */
async function connect(t, server, options) {
  const session = await server.create(options);
  const browser = await chromium.connectOverCDP(session.cdp_url);
  t.after(() => server.end(session));
  return { session, browser, first: browser.contexts()[0].pages()[0] };
}

async function listPages(session) {
  const cdp = await Cdp.connect(session.cdp_url);
  const { targetInfos } = await cdp.send("Target.getTargets");
  await cdp.close();
  return targetInfos.filter(({ type }) => type === "page");
}

describe("a first tab that is not open yet", async () => {
  const server = await serve(0);
  after(() => server.stop());

  test("is among Playwright's pages, and has no renderer until it is used", async (t) => {
    const { browser, first } = await connect(t, server);
    await first.waitForLoadState("networkidle");
    assert.equal(first.url(), "about:blank");
    assert.equal(renderers(server), 0);

    await (await browser.newPage()).goto(site.url());
    const { processInfo } = await (
      await browser.newBrowserCDPSession()
    ).send("SystemInfo.getProcessInfo");
    // Chromium keeps one spare renderer.
    assert.equal(processInfo.filter(({ type }) => type === "renderer").length, 2);
    assert.equal(await first.evaluate(() => location.href), "about:blank");
  });

  const firstCalls = {
    "a script": (page) => page.evaluate(() => 1),
    "a locator": (page) => page.locator("body").count(),
    "a navigation": (page) => page.goto(site.url()),
    "new content": (page) => page.setContent("<p>Hello</p>"),
    "a screenshot": (page) => page.screenshot(),
    "a route": (page) => page.context().route("**/nothing", (route) => route.abort()),
    "a CDP session": (page) => page.context().newCDPSession(page),
    "several at once": (page) => Promise.all([page.title(), page.evaluate("1"), page.content()]),
  };
  for (const [name, call] of Object.entries(firstCalls)) {
    test(`works as a real one from its first call: ${name}`, async (t) => {
      const { session, browser, first } = await connect(t, server);
      await call(first);
      const messages = [];
      first.on("console", (message) => messages.push(message.text()));
      const frame = `<iframe src="${site.url("/hello.html", "a.localhost")}"></iframe>`;
      const response = await first.goto(site.page(`${frame}<script>console.log("up")</script>`));
      assert.equal(response.status(), 200);
      assert.deepEqual(messages.slice(0, 1), ["up"]);
      await first.frameLocator("iframe").getByLabel("Name").fill("Ada");
      assert.deepEqual(browser.contexts()[0].pages(), [first]);

      // Every client knows the tab by the same id.
      const own = await first.context().newCDPSession(first);
      const { targetInfo } = await own.send("Target.getTargetInfo");
      const listed = await listPages(session);
      assert.deepEqual(
        listed.map(({ targetId }) => targetId),
        [targetInfo.targetId],
      );
    });
  }

  test("has the session's size and settings, and can download and close", async (t) => {
    const options = { viewport: { width: 640, height: 480 }, settings: { timezone: "Asia/Tokyo" } };
    const { session, first } = await connect(t, server, options);
    const look = () => [innerWidth, innerHeight, new Date(0).getHours()];
    assert.deepEqual(await first.evaluate(look), [640, 480, 9]);
    await first.setContent(`<a href="${site.url("/file")}">File</a>`);
    await Promise.all([first.waitForEvent("download"), first.click("a")]);
    await first.close();
    assert.deepEqual(await listPages(session), []);
  });

  test("is opened by whoever else looks, as the oldest tab, and Playwright follows it", async (t) => {
    const { session, browser, first } = await connect(t, server);
    await (await browser.contexts()[0].newPage()).goto(site.url());
    const act = async (body) =>
      (await server.request("POST", `/v1/sessions/${session.id}/actions`, { body })).body;
    const { tabs } = await act({ type: "tabs", action: "select", index: 0 });
    assert.deepEqual(
      tabs.map(({ url }) => url),
      ["about:blank", site.url()],
    );
    await act({ type: "navigate", url: site.url("/form.html") });
    await first.waitForURL(/form/);
    assert.equal(browser.contexts()[0].pages().length, 2);
  });

  test("is found by a second Playwright, by a later one, and by Puppeteer", async (t) => {
    const { session, browser, first } = await connect(t, server);
    await browser.close();
    assert.ok(first.isClosed());
    const clients = [];
    for (let count = 0; count < 2; count++)
      clients.push(await chromium.connectOverCDP(session.cdp_url));
    const [one, other] = clients.map((client) => client.contexts()[0].pages()[0]);
    await one.evaluate(() => (document.title = "shared"));
    assert.equal(await other.title(), "shared");

    const fresh = await puppeteer.connect({ browserWSEndpoint: server.ws });
    assert.deepEqual(
      (await fresh.pages()).map((page) => page.url()),
      ["about:blank"],
    );
    await fresh.close();
  });

  test("opens for a client that has left it, and that holds new pages", async (t) => {
    const { browser } = await connect(t, server);
    const cdp = await browser.newBrowserCDPSession();
    assert.equal((await cdp.send("Target.getTargets")).targetInfos.length, 1);

    const raw = await Cdp.connect(server.ws);
    t.after(() => raw.close());
    const attached = new Promise((resolve) => raw.once("Target.attachedToTarget", resolve));
    const all = { autoAttach: true, waitForDebuggerOnStart: true, flatten: true };
    await raw.send("Target.setAutoAttach", all);
    const { sessionId, targetInfo } = await attached;
    await raw.send("Target.detachFromTarget", { sessionId });
    const { targetInfos } = await raw.send("Target.getTargets");
    assert.deepEqual(
      targetInfos.map(({ targetId }) => targetId),
      [targetInfo.targetId],
    );
  });

  test("resumes a session that pauses when it is idle", async (t) => {
    const { session, first } = await connect(t, server, { pause_after_s: 1 });
    await eventually(
      async () => (await server.get(`/v1/sessions/${session.id}`)).state === "paused",
    );
    assert.equal(await first.evaluate(() => 6 * 7), 42);
  });
});

describe("a warm browser", async () => {
  const server = await serve(1);
  after(() => server.stop());

  /** Makes the pool expect `newPage()`, and waits until its browser has the page. */
  async function prepared() {
    for (let round = 0; round < 2; round++) {
      const browser = await chromium.connectOverCDP(server.ws);
      await browser.newPage();
      await browser.close();
      await server.warm();
    }
    await eventually(() => server.sandboxes().length === 1 && renderers(server) === 2);
  }

  test("gives newPage() a page whose renderer was already running", async (t) => {
    await prepared();
    const before = server.processes().map(({ pid }) => pid);
    const [sandbox] = server.sandboxes();
    const { session, browser } = await connect(t, server);
    assert.deepEqual(browser.contexts()[0].pages().length, 1);
    const context = await browser.newContext({ locale: "de-DE" });
    await context.addInitScript(() => (window.started = true));
    await context.addCookies([{ name: "who", value: "ada", url: site.url("/") }]);
    assert.deepEqual(context.pages(), []);
    const page = await context.newPage();
    const own = descendants(sandbox.pid).map(({ pid }) => pid);
    assert.deepEqual(
      own.filter((pid) => !before.includes(pid)),
      [],
    );

    await page.goto(site.url());
    const look = () => [window.started, navigator.language, document.cookie];
    assert.deepEqual(await page.evaluate(look), [true, "de-DE", "who=ada"]);
    assert.match((await server.get(`/v1/sessions/${session.id}/snapshot`)).text, /Name/);
    // The context ends with its client, like any other.
    await browser.close();
    await eventually(async () => (await listPages(session)).length === 1);
  });

  test("shows no trace of that page to a session that starts otherwise", async (t) => {
    await prepared();
    const { session, browser } = await connect(t, server);
    const { left_out } = (
      await server.request("POST", `/v1/sessions/${session.id}/checkpoints`, { body: {} })
    ).body;
    assert.equal(left_out, undefined);
    const cdp = await browser.newBrowserCDPSession();
    assert.deepEqual((await cdp.send("Target.getBrowserContexts")).browserContextIds, []);
    assert.deepEqual(
      (await listPages(session)).map(({ url }) => url),
      ["about:blank"],
    );
    assert.equal(browser.contexts()[0].pages().length, 1);
  });

  test("makes a new page where the prepared one has the wrong size", async (t) => {
    await prepared();
    const { session, browser } = await connect(t, server, {
      viewport: { width: 640, height: 480 },
    });
    const page = await browser.newPage({ viewport: null });
    assert.deepEqual(await page.evaluate(() => [innerWidth, innerHeight]), [640, 480]);
    assert.equal((await listPages(session)).length, 2);
    assert.deepEqual(page.context().pages(), [page]);
  });
});
