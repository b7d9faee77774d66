// The console's rarer cases, from a real Chromium.

import assert from "node:assert/strict";
import { after, before, describe, test } from "node:test";

import { Operator, storeSessions } from "./support/console.js";
import { Server } from "./support/server.js";
import { PHONE, becomes, personsBrowser } from "./support/viewer.js";
import { eventually } from "./support/wait.js";

const skip = !process.env.TEST_FULL && "it is slow; pass --full";

describe("the console", { skip }, () => {
  let server;
  let browser;
  let ended;
  before(async () => {
    server = await Server.start({ policy: { "tenants.long": {}, "tenants.brief": {} } });
    browser = await personsBrowser();
    ended = await server.create();
    await server.end(ended);
  });
  after(() => Promise.all([browser.close(), server.stop()]));

  const signedIn = (t, client, options) => Operator.signedIn(t, browser, client, options);

  test("Back returns to the place in a long list", async (t) => {
    const copy = { metadata: { name: "Copy" }, time: Date.now(), reason: "deleted" };
    storeSessions(server, ended, "long", Array(50).fill(copy));
    const holder = await server.newKey({ tenant: "long" });
    const operator = await signedIn(t, holder, { address: "#/sessions" });
    const scrolled = () => operator.page.evaluate(() => scrollY);
    const link = operator.page.locator("tbody a").nth(40);
    await link.scrollIntoViewIfNeeded();
    const position = await scrolled();
    await link.click();
    await operator.seesIn("Options", "Viewport");
    await operator.page.goBack();
    await becomes(scrolled, position);
  });

  test("the timeline offers no frame that was not recorded", async (t) => {
    const holder = await server.newKey({ tenant: "brief" });
    const session = await holder.create({ record: true });
    const post = (route, body) =>
      holder.request("POST", `/v1/sessions/${session.id}/${route}`, { body });
    await eventually(async () => (await holder.events(session, "recording_started")).length > 0);
    await post("rollback", { checkpoint_id: (await post("checkpoints")).body.id });
    await post("actions", { type: "navigate", url: "data:text/html,Later" });
    await holder.end(session);
    const operator = await signedIn(t, holder, { address: `#/sessions/${session.id}` });
    await operator.sees("#timeline", /Recording stopped.*Open.*Session ended/);
    const lastChoice = operator.page.locator("#timeline button").last();
    assert.match(await lastChoice.textContent(), /^Recording stopped/);

    // A copy has no events, like a session that ended before its first frame.
    const copy = { metadata: { name: "Brief" }, time: Date.now(), reason: "deleted" };
    storeSessions(server, session, "brief", [copy]);
    await operator.follow("Sessions");
    await operator.follow("Brief");
    await operator.sees("#recording", "ended before anything was recorded");
  });

  test("a denial that has no destination is not shown as port 0", async (t) => {
    const { id, created_at } = ended;
    const denial = { type: "network_denied", time: created_at, host: "", port: 0, rule: "a.rule" };
    const json = { items: [denial], next_cursor: null };
    const before = (page) => page.route(/\/events\?/, (route) => route.fulfill({ json }));
    const operator = await signedIn(t, server, { before, address: `#/sessions/${id}` });
    await operator.seesAll("#timeline .detail", ["No destination named · a.rule"]);
  });

  test("a long request leaves room for the view below the inbox", async (t) => {
    const holder = await server.newKey({ tenant: "long" });
    const session = await holder.create();
    t.after(() => holder.end(session));
    const body = { reason: "Please sign in. ".repeat(60), timeout_s: 0 };
    await holder.request("POST", `/v1/sessions/${session.id}/request_human`, { body });
    const operator = await signedIn(t, holder, { ...PHONE, address: "#/profiles" });
    await operator.sees("#inbox", "Please sign in");
    const { y, height } = await operator.page.locator("h1:visible").boundingBox();
    assert.ok(y + height < PHONE.viewport.height, `the view begins at ${y}`);
  });

  test("a form that has been sent offers no Cancel, and reports a late failure", async (t) => {
    const operator = await signedIn(t, await server.newKey({ tenant: "brief" }));
    const held = new Promise((resolve) => operator.page.route(/v1\/sessions$/, resolve));
    await operator.press("New session");
    await operator.press("Create");
    const route = await held;
    await operator.seesAll("dialog button", ["Close", "Create"]);
    await operator.press("Close");
    await route.abort();
    await operator.sees("#toast", "“Create” failed. The server is out of reach.");
  });
});
