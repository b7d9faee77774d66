// Playwright against the service, with `launch()` swapped for `connectOverCDP(url)`.

import assert from "node:assert/strict";
import { after, before, describe, test } from "node:test";

import { chromium } from "playwright-core";

import { slowIfFull } from "./support/backend.js";
import { Server } from "./support/server.js";
import { Site } from "./support/site.js";

const site = await Site.start();
const server = await Server.start({ args: ["--allow", site.host] });
after(() => server.stop());

for (const kind of ["headless", "full"]) {
  describe(`the ${kind} browser`, slowIfFull(kind), () => {
    let browser;
    before(async () => (browser = await chromium.connectOverCDP(`${server.ws}&browser=${kind}`)));
    after(() => browser.close());

    async function open(t, options) {
      const page = await browser.newPage(options);
      t.after(() => page.close());
      await page.goto(site.url());
      return page;
    }

    test("fills in a form and navigates", async (t) => {
      const page = await open(t);
      await page.getByLabel("Name").fill("Zoë 李");
      await page.getByRole("button", { name: "Send" }).click();
      await page.waitForURL(/name=/);
      assert.equal(new URL(page.url()).searchParams.get("name"), "Zoë 李");
      await page.goBack();
      assert.equal(page.url(), site.url());
    });

    test("is online, and draws text and WebGL", async (t) => {
      const page = await open(t);
      assert.equal(await page.evaluate(() => navigator.onLine), true);
      assert.ok((await page.getByText("Open").boundingBox()).width > 10);
      assert.ok(await page.evaluate(() => !!document.createElement("canvas").getContext("webgl")));
    });

    test("keeps contexts apart", async (t) => {
      const [first, second] = [await open(t), await open(t, { locale: "de-DE" })];
      await first.evaluate(() => (document.cookie = "who=first"));
      assert.equal((await first.context().cookies())[0].value, "first");
      assert.deepEqual(await second.evaluate(() => [document.cookie, navigator.language]), [
        "",
        "de-DE",
      ]);
    });

    test("follows a pop-up", async (t) => {
      const page = await open(t);
      const [popup] = await Promise.all([
        page.waitForEvent("popup"),
        page.getByText("Open").click(),
      ]);
      assert.equal(await popup.locator("h1").textContent(), "Hello from the fixture");
    });

    test("puts a cross-site frame in a process of its own, and reaches into it", async (t) => {
      const page = await open(t);
      const src = site.url("/hello.html", "other.localhost");
      await page.evaluate(
        (src) => document.body.append(Object.assign(document.createElement("iframe"), { src })),
        src,
      );
      const field = page.frameLocator("iframe").getByLabel("Name");
      await field.fill("inside");
      assert.equal(await field.inputValue(), "inside");
      const { targetInfos } = await (
        await browser.newBrowserCDPSession()
      ).send("Target.getTargets");
      assert.ok(targetInfos.some(({ type, url }) => type === "iframe" && url === src));
    });

    test("evaluates in a worker", async (t) => {
      const page = await open(t);
      const started = page.waitForEvent("worker");
      await page.evaluate(() => void (window.worker = new Worker("worker.js")));
      assert.equal(await (await started).evaluate(() => location.pathname), "/worker.js");
    });

    test("intercepts requests", async (t) => {
      const page = await open(t);
      await page.route("**/mocked", (route) => route.fulfill({ json: { mocked: true } }));
      assert.deepEqual(await page.evaluate(async () => (await fetch("/mocked")).json()), {
        mocked: true,
      });
      assert.ok(!site.requests.includes("/mocked"));
    });

    test("answers dialogs, and dismisses those without a handler", async (t) => {
      const page = await open(t);
      page.once("dialog", (dialog) => dialog.accept(`${dialog.message()}!`));
      assert.equal(await page.evaluate(() => prompt("name")), "name!");
      assert.equal(await page.evaluate(() => confirm("sure?")), false);
    });

    test("takes screenshots and prints PDFs", async (t) => {
      const page = await open(t, { viewport: { width: 640, height: 480 } });
      const png = await page.screenshot();
      assert.deepEqual([png.readUInt32BE(16), png.readUInt32BE(20)], [640, 480]);
      assert.equal((await page.pdf()).toString("latin1", 0, 5), "%PDF-");
    });

    for (const viewport of [undefined, { width: 900, height: 500 }]) {
      test(`gives old and new tabs the ${viewport ? "chosen" : "default"} viewport`, async (t) => {
        const session = await server.create({ browser: kind, viewport });
        t.after(() => server.end(session));
        const [context] = (await chromium.connectOverCDP(session.cdp_url)).contexts();
        for (const page of [context.pages()[0], await context.newPage()]) {
          await page.goto(site.url());
          const size = await page.evaluate(() => ({ width: innerWidth, height: innerHeight }));
          assert.deepEqual(size, session.viewport);
        }
      });
    }
  });
}

test("an http:// URL creates a session too, which ends with the connection", async () => {
  const browser = await chromium.connectOverCDP(`${server.url}?token=${server.key}`);
  const [session] = (await server.get("/v1/sessions?state=running")).items;
  await (await browser.newPage()).goto(site.url());
  await browser.close();
  assert.equal((await server.ended(session)).end_reason, "disconnected");
});

test("the key may come in a header", async () => {
  const headers = { authorization: `Bearer ${server.key}` };
  const browser = await chromium.connectOverCDP(server.url, { headers });
  assert.equal(browser.contexts().length, 1);
  await browser.close();
});

test("reconnecting finds the same tabs", async () => {
  const session = await server.create();
  const first = await chromium.connectOverCDP(session.cdp_url);
  const page = await first.contexts()[0].newPage();
  await page.goto(site.url());
  await page.getByLabel("Name").fill("still here");
  await first.close();

  const second = await chromium.connectOverCDP(session.cdp_url);
  const again = second
    .contexts()[0]
    .pages()
    .find((tab) => tab.url() === site.url());
  assert.equal(await again.getByLabel("Name").inputValue(), "still here");
  await server.end(session);
});
