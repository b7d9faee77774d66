// Puppeteer and chrome-remote-interface, alone and beside Playwright.

import assert from "node:assert/strict";
import { after, test } from "node:test";

import CDP from "chrome-remote-interface";
import { chromium } from "playwright-core";
import puppeteer from "puppeteer-core";

import { Cdp } from "./support/cdp.js";
import { Server } from "./support/server.js";
import { Site } from "./support/site.js";
import { eventually } from "./support/wait.js";

const site = await Site.start();
const server = await Server.start({ args: ["--allow", site.host] });
after(() => server.stop());

async function session(t, options) {
  const created = await server.create(options);
  t.after(() => server.end(created));
  return created;
}

for (const kind of ["headless", "full"]) {
  test(`Puppeteer drives the ${kind} browser`, async (t) => {
    const { cdp_url, id } = await session(t, { browser: kind });
    const browser = await puppeteer.connect({ browserWSEndpoint: cdp_url });
    const page = await (await browser.createBrowserContext()).newPage();

    await t.test("navigation", async () => {
      await page.goto(site.url());
      await page.type("input", "Ada");
      await Promise.all([page.waitForNavigation(), page.click("button")]);
      assert.equal(page.url(), site.url("/hello.html?name=Ada"));
    });
    await t.test("cross-site frames", async () => {
      const src = site.url("/hello.html", "other.localhost");
      await page.evaluate(
        (src) => document.body.append(Object.assign(document.createElement("iframe"), { src })),
        src,
      );
      const frame = await page.waitForFrame(src);
      assert.equal(await frame.evaluate(() => location.hostname), "other.localhost");
    });
    await t.test("workers", async () => {
      const created = new Promise((resolve) => page.once("workercreated", resolve));
      // Puppeteer loses a worker that it evaluates in before its script has loaded, locally too.
      await page.evaluate(() =>
        new Promise((onmessage) => {
          window.worker = Object.assign(new Worker("worker.js"), { onmessage });
          window.worker.postMessage("/hello.html");
        }).then(() => {}),
      );
      assert.equal(await (await created).evaluate(() => location.pathname), "/worker.js");
    });
    await t.test("interception", async () => {
      await page.setRequestInterception(true);
      page.once("request", (request) => request.respond({ body: "mocked" }));
      assert.equal(await page.evaluate(async () => (await fetch("/mocked")).text()), "mocked");
      await page.setRequestInterception(false);
    });
    await t.test("dialogs", async () => {
      page.once("dialog", (dialog) => dialog.accept("yes"));
      assert.equal(await page.evaluate(() => prompt()), "yes");
    });
    await t.test("screenshots and PDF", async () => {
      assert.equal(Buffer.from(await page.screenshot()).toString("latin1", 1, 4), "PNG");
      assert.equal(Buffer.from(await page.pdf()).toString("latin1", 0, 5), "%PDF-");
    });
    await t.test("pop-ups", async () => {
      const opened = new Promise((resolve) => page.once("popup", resolve));
      await page.click("a");
      assert.ok(await (await opened).waitForSelector("h1"));
    });
    await t.test("close() ends the session cleanly", async () => {
      await browser.close();
      assert.equal((await server.ended({ id })).end_reason, "browser_closed");
    });
  });
}

test("Puppeteer's contexts go when it drops", async (t) => {
  const { cdp_url } = await session(t);
  const browser = await puppeteer.connect({ browserWSEndpoint: cdp_url });
  await (await browser.createBrowserContext()).newPage();
  const cdp = await Cdp.connect(cdp_url);
  const contexts = async () => (await cdp.send("Target.getBrowserContexts")).browserContextIds;
  assert.equal((await contexts()).length, 1);
  await browser.disconnect();
  await eventually(async () => (await contexts()).length === 0);
});

test("Playwright and Puppeteer share a browser", async (t) => {
  const { cdp_url } = await session(t);
  const playwright = await chromium.connectOverCDP(cdp_url);
  const other = await puppeteer.connect({ browserWSEndpoint: cdp_url });
  const [seen, page] = await Promise.all([
    playwright.contexts()[0].waitForEvent("page"),
    other.newPage(),
  ]);
  await page.goto(site.url());

  await t.test("each sees the other's work", async () => {
    await seen.getByLabel("Name").fill("shared");
    assert.equal(await page.$eval("input", (input) => input.value), "shared");
  });
  await t.test(
    "Playwright does not dismiss a dialog that Puppeteer is about to answer",
    async () => {
      page.once("dialog", async (dialog) => {
        await other.version();
        await playwright.newBrowserCDPSession();
        await dialog.accept("mine");
      });
      assert.equal(await page.evaluate(() => prompt()), "mine");
    },
  );
  await t.test("one leaving does not disturb the other", async () => {
    await playwright.close();
    await (await other.newPage()).goto(site.url());
    assert.equal(await page.title(), "Hello");
  });
});

test("chrome-remote-interface discovers, opens, drives and closes a tab", async (t) => {
  const { token } = await session(t);
  const alterPath = (path) =>
    path.startsWith("/devtools") ? path : `${path}${path.includes("?") ? "&" : "?"}token=${token}`;
  const options = { host: "127.0.0.1", port: server.port, alterPath };
  assert.match((await CDP.Version(options)).Browser, /Chrome\//);

  const target = await CDP.New({
    ...options,
    url: encodeURIComponent(site.url("/hello.html?a=1&b=2")),
  });
  await CDP.Activate({ ...options, id: target.id });
  const client = await CDP({ ...options, target: target.id });
  assert.ok(client.protocol.domains.some(({ domain }) => domain === "Page"));
  await eventually(async () => (await CDP.List(options)).some(({ title }) => title === "Hello"));
  const { result } = await client.Runtime.evaluate({ expression: "location.search" });
  assert.equal(result.value, "?a=1&b=2");

  const disconnected = new Promise((resolve) => client.on("disconnect", resolve));
  await CDP.Close({ ...options, id: target.id });
  await disconnected;
  await eventually(async () => (await CDP.List(options)).every(({ id }) => id !== target.id));
});

test("chrome-remote-interface connects to create", async () => {
  const client = await CDP({ target: server.ws, local: true });
  const { targetId } = await client.Target.createTarget({ url: "about:blank" });
  const { sessionId } = await client.Target.attachToTarget({ targetId, flatten: true });
  assert.equal(
    (await client.Runtime.evaluate({ expression: "6 * 7" }, sessionId)).result.value,
    42,
  );
  await client.close();
});
