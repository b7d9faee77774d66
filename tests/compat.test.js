// Other services' own clients, with only their base URL and key changed.

import assert from "node:assert/strict";
import { after, test } from "node:test";

import Browserbase from "@browserbasehq/sdk";
import { chromium } from "playwright-core";
import puppeteer from "puppeteer-core";
import Steel from "steel-sdk";

import { Cdp } from "./support/cdp.js";
import { assertHas } from "./support/code.js";
import { Server } from "./support/server.js";
import { Site } from "./support/site.js";
import { eventually } from "./support/wait.js";

const site = await Site.start();
const server = await Server.start({
  config: { network: { allow: [site.host], deny: ["denied.test"] } },
  policy: { "tenants.rival": {} },
});
after(() => server.stop());

const clients = (key) => ({
  steel: new Steel({ baseURL: `${server.url}/compat/steel`, steelAPIKey: key }).sessions,
  bb: new Browserbase({ baseURL: `${server.url}/compat/browserbase`, apiKey: key }).sessions,
});
const { steel, bb } = clients(server.key);
const ws = server.url.replace("http", "ws");

/** Connects, answers `expression` in a page, and disconnects. */
async function visit(url, expression) {
  const browser = await chromium.connectOverCDP(url);
  const page = browser.contexts()[0].pages()[0];
  await page.goto(site.url());
  return page.evaluate(expression).finally(() => browser.close());
}

test("Steel's SDK creates, connects, lists and releases", async () => {
  const session = await steel.create({
    timeout: 90_000,
    dimensions: { width: 900, height: 600 },
    userAgent: "Errand/1.0",
    persistProfile: true,
    optimizeBandwidth: { blockImages: true },
    solveCaptcha: false,
  });
  assertHas(session, { status: "live", timeout: 90_000 });
  assertHas(await server.get(`/v1/sessions/${session.id}`), { idle_timeout_s: 90 });
  const seen = await visit(
    `${session.websocketUrl}&apiKey=${server.key}`,
    "[navigator.userAgent, innerWidth, localStorage.kept = 'yes']",
  );
  assert.deepEqual(seen, ["Errand/1.0", 900, "yes"]);
  assert.equal((await steel.release(session.id)).success, true);
  assert.equal((await steel.retrieve(session.id)).status, "released");

  const [second, third] = [
    await steel.create({ profileId: session.profileId }),
    await steel.create(),
  ];
  const url = `${ws}/compat/steel?apiKey=${server.key}&sessionId=${second.id}`;
  assert.equal(await visit(url, "localStorage.kept"), "yes");
  const listed = [];
  for await (const { id } of steel.list({ limit: 2 })) listed.push(id);
  assert.deepEqual(listed, [third.id, second.id, session.id]);
  assert.equal((await steel.list({ status: "released", limit: 1 })).sessions[0].id, session.id);

  const native = await server.create();
  await steel.releaseAll();
  const live = (await steel.list({ status: "live" })).sessions.map(({ id }) => id);
  assert.deepEqual(live, [native.id]);
  await server.end(native);
});

test("Browserbase's SDK creates, connects, lists and releases", async () => {
  const kept = await bb.create({
    projectId: "mine",
    keepAlive: true,
    api_timeout: 90,
    userMetadata: { errand: 7 },
    browserSettings: { viewport: { width: 900 }, solveCaptchas: false },
  });
  assertHas(kept, { status: "RUNNING", projectId: "mine", userMetadata: { errand: 7 } });
  assert.equal(await visit(kept.connectUrl, "innerWidth"), 900);
  const { pages, debuggerFullscreenUrl } = await bb.debug(kept.id);
  assert.deepEqual([pages[0].url, (await fetch(debuggerFullscreenUrl)).status], [site.url(), 200]);

  const brief = await bb.create();
  await visit(`${ws}/compat/browserbase?apiKey=${server.key}&sessionId=${brief.id}`, "1");
  await eventually(async () => (await bb.retrieve(brief.id)).status === "COMPLETED");
  const running = await bb.list({ status: "RUNNING" });
  assert.deepEqual(
    running.map(({ id }) => id),
    [kept.id],
  );
  const released = await bb.update(kept.id, { status: "REQUEST_RELEASE", projectId: "mine" });
  assert.equal(released.status, "COMPLETED");
});

test("what Glovebox does not have is refused by its name, and nothing starts", async () => {
  const before = (await server.get("/v1/sessions")).items.length;
  for (const [attempt, name] of [
    [() => steel.create({ useProxy: true }), "useProxy"],
    [() => steel.create({ credentials: {} }), "credentials"],
    [() => steel.create({ optimizeBandwidth: { blockUrlPatterns: ["a"] } }), "blockUrlPatterns"],
    [() => bb.create({ region: "us-west-2" }), "region"],
    [() => bb.create({ browserSettings: { blockAds: true } }), "browserSettings.blockAds"],
    [() => bb.list({ q: "a" }), "`q`"],
  ]) {
    await assert.rejects(
      attempt,
      ({ status, message }) => status === 400 && message.includes(name),
    );
  }
  for (const [path, body, name] of [
    ["/json/version?stealth=true", undefined, "stealth"],
    ["/json/version?--proxy-pac-url=a", undefined, "--proxy-pac-url"],
    [`/json/version?launch={"slowMo":1}`, undefined, "slowMo"],
    ["/chromium/playwright?stealth=true", undefined, "stealth"],
    ["/pdf", { html: "", options: { path: "/a" } }, "options.path"],
    ["/content", { html: "", rejectRequestPattern: ["a"] }, "rejectRequestPattern"],
  ]) {
    const { body: problem } = await server.request(body ? "POST" : "GET", path, { body });
    assert.equal(problem.code, "unsupported_option", path);
    assert.ok(problem.detail.includes(name), problem.detail);
  }
  assert.equal((await server.get("/v1/sessions")).items.length, before);
});

test("their routes need a key, and keep to its tenant and its scopes", async (t) => {
  const session = await steel.create();
  t.after(() => server.end(session));
  const [rival, plain] = [
    await server.newKey({ tenant: "rival" }),
    await server.newKey({ scopes: ["sessions"] }),
  ];
  for (const [key, status] of [
    ["wrong", 401],
    [rival.key, 404],
  ]) {
    const other = clients(key);
    for (const attempt of [
      () => other.steel.retrieve(session.id),
      () => other.steel.release(session.id),
      () => other.bb.retrieve(session.id),
      () => other.bb.debug(session.id),
      () => other.bb.update(session.id, { status: "REQUEST_RELEASE" }),
    ])
      await assert.rejects(attempt, { status });
    for (const name of ["steel", "browserbase"]) {
      const url = `${ws}/compat/${name}?apiKey=${key}&sessionId=${session.id}`;
      await assert.rejects(Cdp.connect(url), new RegExp(status));
    }
  }
  await clients(rival.key).steel.releaseAll();
  assert.deepEqual(await clients(rival.key).bb.list(), []);
  assertHas(await clients(plain.key).steel.retrieve(session.id), {
    status: "live",
    websocketUrl: "",
  });
  const body = { html: "" };
  assert.equal((await plain.request("POST", "/content", { body })).status, 403);
  assert.equal((await server.request("POST", "/content", { body, token: null })).status, 401);
});

test("Browserless's connect URLs work, with their options", async () => {
  const launch = JSON.stringify({
    args: ["--window-size=900,600", "--lang=de-DE"],
    stealth: false,
  });
  for (const path of [`/chromium?launch=${launch}`, `?timeout=60000&launch=${btoa(launch)}`]) {
    const browser = await puppeteer.connect({
      browserWSEndpoint: `${ws}${path}&token=${server.key}`,
      defaultViewport: null,
    });
    const page = await browser.newPage();
    assert.deepEqual(await page.evaluate("[innerWidth, navigator.language]"), [900, "de-DE"]);
    await browser.close();
  }
});

async function render(route, body) {
  const response = await fetch(`${server.url}${route}?token=${server.key}`, {
    method: "POST",
    body: JSON.stringify(body),
  });
  return { response, bytes: Buffer.from(await response.arrayBuffer()) };
}

test("/content waits as it is told, and answers the page as it is then", async () => {
  const url = site.page(`<script>
    fetch("/slow").then(async (answer) => (document.title = await answer.text()));
    setTimeout(() => document.body.append(document.createElement("hr")), 300);
  </script><p>Größe`);
  const content = async (more) => String((await render("/content", { url, ...more })).bytes);
  assert.match(await content({ gotoOptions: { waitUntil: "networkidle0" } }), /<title>slow answer/);
  assert.match(
    await content({ waitForSelector: { selector: "hr" } }),
    /^<!DOCTYPE html>.*Größe.*<hr>/s,
  );
  assert.match(await content({ waitForFunction: { fn: "() => document.title" } }), /<title>slow/);
  assert.match(
    await content({ addScriptTag: [{ content: "document.title = 6 * 7" }] }),
    /<title>42/,
  );
  assert.match(
    await content({ waitForSelector: { selector: "b", timeout: 100 } }),
    /100 ms for waitForSelector/,
  );
  assert.match(await content({ waitForFunction: { fn: "await document.title" } }), /<title>slow/);
  for (const waitForSelector of [
    { selector: "hr", visible: true },
    { selector: "p:last-child", hidden: true },
  ])
    assert.match(await content({ waitForSelector }), /<hr>/);
  assert.match(
    await content({ addStyleTag: [{ url: site.url("/missing") }] }),
    /addStyleTag did not load/,
  );
  assert.match(await content({ url: "https://denied.test/" }), /network_denied/);

  const { headers } = (await render("/chromium/content", { url: site.url("/missing") })).response;
  assert.deepEqual(
    ["x-response-code", "content-security-policy"].map((name) => headers.get(name)),
    ["404", "sandbox"],
  );
  await eventually(async () => (await server.get("/v1/status")).sessions_running === 0);
});

test("/screenshot takes the viewport, the page, an element or a clip", async () => {
  const html = `<body style="margin: 0; height: 2000px"><p style="width: 30px; height: 20px">`;
  const viewport = { width: 400, height: 300 };
  for (const [more, size] of [
    [{}, [400, 300]],
    [{ viewport: { ...viewport, deviceScaleFactor: 2 } }, [800, 600]],
    [{ options: { fullPage: true } }, [400, 2000]],
    [{ selector: "p" }, [30, 20]],
    [{ options: { clip: { x: 0, y: 900, width: 50, height: 60 } } }, [50, 60]],
  ]) {
    const { bytes } = await render("/screenshot", { html, viewport, ...more });
    assert.deepEqual([bytes.readUInt32BE(16), bytes.readUInt32BE(20)], size);
  }
  const options = { type: "jpeg", quality: 50, encoding: "base64" };
  assert.match(String((await render("/screenshot", { html, options })).bytes), /^\/9j\//);
});

test("/pdf prints on the paper that is asked for, once the document's parts are there", async () => {
  site.routes["/late.js"] = (_request, _body, response) =>
    setTimeout(() => response.end("document.title = 'Late'"), 1000);
  const fetching = `<script>fetch("${site.url("/late.js")}").then((r) => r.text()).then(eval)</script>`;
  const idle = { html: fetching, gotoOptions: { waitUntil: "networkidle0" } };
  assert.match(String((await render("/content", idle)).bytes), /<title>Late/);
  const html = `<script async src="${site.url("/late.js")}"></script><h1>Invoice</h1>`;
  assert.match(String((await render("/content", { html })).bytes), /<title>Late/);
  const options = { format: "A5", landscape: true, margin: { top: "1cm", left: 20 } };
  const { response, bytes } = await render("/pdf", { html, options });
  assert.equal(response.headers.get("content-type"), "application/pdf");
  assert.match(
    bytes.toString("latin1"),
    /\/Title \(Late\).*\/MediaBox \[0 0 59[56][.\d]* 4(19|20)/s,
  );
});
