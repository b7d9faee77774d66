// The dashboard, from a real Chromium.

import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { after, test } from "node:test";

import { chromium } from "playwright-core";

import { coder } from "./support/code.js";
import { Server } from "./support/server.js";
import { Site } from "./support/site.js";
import { Person, personsBrowser } from "./support/viewer.js";
import { eventually } from "./support/wait.js";

const site = await Site.start();
const server = await Server.start({ args: ["--allow", site.host], key: "a+key/with&odd'signs" });
const browser = await personsBrowser();
after(() => Promise.all([browser.close(), server.stop()]));

async function signedIn(t, options) {
  const person = await Person.open(
    t,
    browser,
    `${server.url}/?token=${encodeURIComponent(server.key)}`,
    options,
  );
  await person.sees("#health", "Healthy");
  return person;
}

test("it shows nothing without the key, and forgets it on signing out", async (t) => {
  const person = await Person.open(t, browser, server.url);
  const { page } = person;
  const signIn = (key) =>
    page
      .getByLabel("API key")
      .fill(key)
      .then(() => page.keyboard.press("Enter"));
  await signIn("wrong");
  await person.sees("#sign-in-problem", "not this server's API key");
  await signIn(server.key);
  await person.sees("#tiles", /Isolation\s*Jail/);
  await person.sees("#tiles", /1\s*of 1 kept ready/);
  await page.reload();
  await page.getByRole("button", { name: "Sign out" }).click();
  await page.reload();
  await page.getByLabel("API key").waitFor();
  assert.equal((await server.request("GET", "/", { token: null })).status, 401);
});

test("a copied snippet connects as it stands, and the screen never shows the key", async (t) => {
  const { page } = await signedIn(t, { permissions: ["clipboard-read", "clipboard-write"] });
  assert.equal(page.url(), `${server.url}/`);
  assert.ok(!(await page.content()).includes("odd"));
  await page.getByRole("button", { name: "Copy", exact: true }).click();
  const snippet = await eventually(() => page.evaluate(() => navigator.clipboard.readText()));
  const run = new Function("chromium", `return (async () => { ${snippet} return browser; })()`);
  const remote = await run(chromium);
  await page.locator("#live .card").waitFor();
  await remote.close();
  await page.locator("#past .card").getByText("Its agent disconnected").waitFor();
});

test("a session is created, opened, ended, and played beside its timeline", async (t) => {
  const person = await signedIn(t);
  const { page, context } = person;
  const press = (name) => page.getByRole("button", { name, exact: true }).click();
  await press("New session");
  await page
    .getByLabel("Page to open")
    .fill(site.page(`<body style="background: red"><button>Pay</button>`));
  await page.getByLabel("Name", { exact: true }).fill("<b>Mine</b>");
  await page.getByLabel("Record a video").check();
  await press("Create");
  await person.sees("#live", "<b>Mine</b>");
  const thumbnailIsRed = (list) => {
    const [image, context] = [
      document.querySelector(`${list} img`),
      new OffscreenCanvas(1, 1).getContext("2d"),
    ];
    if (!image?.naturalWidth) return false;
    context.drawImage(image, -300, -200);
    const [red, green] = context.getImageData(0, 0, 1, 1).data;
    return red > 240 && green < 15;
  };
  await page.waitForFunction(thumbnailIsRed, "#live");

  const [viewer] = await Promise.all([
    context.waitForEvent("page"),
    page.getByRole("link", { name: "Open <b>" }).click(),
  ]);
  await viewer.getByText("Live · WebRTC").waitFor();
  await viewer.close();
  const [{ id }] = (await server.get("/v1/sessions?state=running")).items;
  const asking = server.request("POST", `/v1/sessions/${id}/request_human`, {
    body: { reason: "Stuck" },
  });
  await person.sees("#live", /Help wanted.*Stuck/s);
  const body = [
    { type: "click", ref: "button" },
    { type: "wait", time_ms: 1000 },
  ];
  await server.request("POST", `/v1/sessions/${id}/actions`, { body });
  await press("End the session");
  await press("End session");
  assert.equal((await asking).status, 410);
  await person.sees("#past", "<b>Mine</b>");
  await page.waitForFunction(thumbnailIsRed, "#past");

  await press("Review <b>Mine</b>");
  await page.waitForFunction(() => document.querySelector("#player").readyState >= 2);
  await page.locator("#timeline").getByRole("button", { name: "Click" }).click();
  await person.sees("#timeline [aria-current]", /Click|Wait/);
  const [time, duration, width] = await page.$eval("#player", (video) => [
    video.currentTime,
    video.duration,
    video.videoWidth,
  ]);
  assert.ok(
    time > 1 && time < duration && duration < 120 && width === 1280,
    `${time} of ${duration}`,
  );
});

test("an auditor searches the log by id and by hash, and reads no payload", async (t) => {
  const code = "echo '<b>looked for</b>'";
  const run = await coder(server).bash(code);
  const { key } = await server.newKey({ scopes: ["audit"] });
  const person = await Person.open(t, browser, `${server.url}/?token=${key}`);
  const { page } = person;
  const search = (words) =>
    page
      .getByRole("searchbox")
      .fill(words)
      .then(() => page.keyboard.press("Enter"));
  await page.getByRole("button", { name: "Audit" }).click();
  assert.ok(await page.locator("#create").isHidden());
  await search(createHash("sha256").update(code).digest("hex"));
  await eventually(async () => (await page.locator("#records li").count()) === 1);
  await search(`${run.id} run_ended`);
  await page.locator("summary", { hasText: "run_ended" }).click();
  await person.sees(".curves", /Memory: [\d.]+ MiB/);
  await page.getByRole("button", { name: "Show the payload" }).click();
  await person.sees("#records", "lacks the scope audit_payloads");
  await search("nothing");
  await person.sees("#audit-status", "No record matches");
});
