// A session's settings reach each of its tabs, frames and workers.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { chromium } from "playwright-core";

import { Agent } from "./support/agent.js";
import { slowIfFull } from "./support/backend.js";
import { assertHas } from "./support/code.js";
import { Server } from "./support/server.js";
import { Site } from "./support/site.js";
import { eventually } from "./support/wait.js";

const site = await Site.start();
const server = await Server.start({
  config: { network: { allow: [site.host, `*.localhost:${site.port}`] } },
});
after(() => server.stop());

const settings = {
  locale: "de-DE",
  timezone: "Asia/Tokyo",
  user_agent: "Errand/1.0",
  geolocation: { latitude: 35.5, longitude: 139.5 },
  headers: { "X-Errand": "canary-header" },
  block: ["image"],
};

/** What a script finds, and what its request carries. */
const FIND = `(async () => [navigator.userAgent, (1234.5).toLocaleString(), new Date(0).getHours(),
  await (await fetch("/headers")).text()])()`;
const FOUND = ["Errand/1.0", "1.234,5", 9, "Errand/1.0 de-DE canary-header"];

const said = ({ headers }) =>
  `${headers["user-agent"]} ${headers["accept-language"]?.slice(0, 5)} ${headers["x-errand"]}`;
const serve = (type, text) => (request, _, response) =>
  response.writeHead(200, { "content-type": type }).end(text(request));
site.routes["/headers"] = serve("text/plain", said);
site.routes["/first"] = serve("text/html", (request) => {
  return `<title>${said(request)}</title><script>early = ${FIND}</script>`;
});
site.routes["/find.js"] = serve("text/javascript", () => `${FIND}.then(postMessage)`);
site.routes["/service.js"] = serve(
  "text/javascript",
  () => `onmessage = async ({ source }) => source.postMessage(await ${FIND})`,
);

async function assertApplied(frame) {
  await frame.waitForFunction("globalThis.early");
  assert.deepEqual([await frame.title(), await frame.evaluate("early")], [FOUND[3], FOUND]);
  assert.equal(await frame.evaluate("navigator.language"), "de-DE");
}

for (const browser of ["headless", "full"]) {
  test(
    `they hold in a ${browser} browser before a page's first script`,
    slowIfFull(browser),
    async (t) => {
      const session = await server.create({ browser, settings });
      const client = await chromium.connectOverCDP(session.cdp_url);
      t.after(() => server.end(session));
      assert.deepEqual(session.settings.headers, { "X-Errand": "" });

      const own = await client.newContext();
      for (const page of [client.contexts()[0].pages()[0], await own.newPage()]) {
        await page.goto(site.url("/first"));
        await assertApplied(page);
        const place = await page.evaluate(`new Promise((found, fail) =>
        navigator.geolocation.getCurrentPosition(({ coords }) => found(coords.latitude), fail))`);
        assert.equal(place, 35.5);
        const inWorker = `new Promise((found) => (new Worker("/find.js").onmessage = (e) => found(e.data)))`;
        assert.deepEqual(await page.evaluate(inWorker), FOUND);
        const inService = `navigator.serviceWorker.register("/service.js").then(async () => {
        (await navigator.serviceWorker.ready).active.postMessage(0);
        return new Promise((found) => (navigator.serviceWorker.onmessage = (e) => found(e.data)));
      })`;
        // Chromium fixes a service worker's own `navigator.userAgent` before anyone is attached.
        assert.deepEqual((await page.evaluate(inService)).slice(1), FOUND.slice(1));

        const frame = `<iframe src="${site.url("/first", "b.localhost")}"></iframe>`;
        await page.goto(site.page(`<img src="/blocked.png">${frame}`, "a.localhost"));
        await assertApplied(page.frames()[1]);
        const [popup] = await Promise.all([
          page.waitForEvent("popup"),
          page.evaluate(`void open("/first")`),
        ]);
        await assertApplied(popup);

        // The two share a renderer, whose locale and time zone the first has set.
        await page.close();
        await sleep(500);
        await eventually(async () => `${await popup.evaluate(FIND)}` === `${FOUND}`);
      }
      assert.ok(!site.requests.includes("/blocked.png"));
      assert.deepEqual(server.filesWith("canary-header"), []);
    },
  );

  test(
    `device_scale multiplies a ${browser} browser's pixels, and not its viewport`,
    slowIfFull(browser),
    async (t) => {
      const options = { browser, viewport: { width: 400, height: 300 } };
      const agent = await Agent.start(t, server, site, {
        ...options,
        settings: { device_scale: 2 },
      });
      await agent.show("<button onclick='this.textContent = `Done`'>Go</button>");
      assert.deepEqual(
        await agent.evaluate("[devicePixelRatio, innerWidth, innerHeight]"),
        [2, 400, 300],
      );
      assert.match((await agent.click("Go")).changes, /Done/);
      const png = Buffer.from(await (await agent.raw("screenshot")).arrayBuffer());
      assert.deepEqual([png.readUInt32BE(16), png.readUInt32BE(20)], [800, 600]);
    },
  );
}

test("a fork and a rollback keep them", async (t) => {
  const first = await Agent.start(t, server, site, { settings });
  await first.act({ type: "navigate", url: site.url("/first") });
  const { id } = (await server.request("POST", `${first.route}/checkpoints`)).body;
  const fork = await Agent.start(t, server, site, { from_checkpoint: id });
  await server.request("POST", `${first.route}/rollback`, { body: { checkpoint_id: id } });
  for (const agent of [fork, first]) assert.deepEqual(await agent.evaluate("early"), FOUND);
});

test("the one-line URL takes them, and a client's own context can differ", async (t) => {
  const client = await chromium.connectOverCDP(`${server.ws}&timezone=Asia/Tokyo&block=font,media`);
  t.after(() => client.close());
  assert.equal(await (await client.newPage()).evaluate("new Date(0).getHours()"), 9);
  const own = await client.newPage({ userAgent: "Own/1" });
  assert.equal(await own.evaluate("navigator.userAgent"), "Own/1");
});

test("a locale alone leaves the user agent, and a user agent has no client hints", async (t) => {
  site.routes["/hints"] = serve("text/plain", ({ headers }) => `${headers["sec-ch-ua"]}`);
  const find = async (only) => {
    const agent = await Agent.start(t, server, site, { browser: "full", settings: only });
    await agent.act({ type: "navigate", url: site.url("/hints") });
    return String(
      await agent.evaluate("[navigator.userAgent, navigator.language, document.body.innerText]"),
    );
  };
  assert.match(await find({ locale: "fr" }), /Chrome\/.*,fr,.*Chromium/);
  assert.match(await find({ user_agent: "Errand" }), /^Errand,.*,undefined$/);
});

test("a bad setting is refused by its name", async () => {
  for (const [name, value] of [
    ["locale", "de_DE.UTF-8"],
    ["timezone", "Europe/Atlantis"],
    ["geolocation", { latitude: 91, longitude: 0 }],
    ["user_agent", "a\r\nHost: b"],
    ["device_scale", 0],
    ["headers", { Host: "a.test" }],
    ["headers", { A: "b\nC: d" }],
    ["block", ["adverts"]],
    ["stealth", true],
  ]) {
    const { body } = await server.request("POST", "/v1/sessions", {
      body: { settings: { [name]: value } },
    });
    assertHas(body, { code: "invalid_request" });
    assert.match(body.detail, new RegExp(`^settings.*${name}`));
  }
});
