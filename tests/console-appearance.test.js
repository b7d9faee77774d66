// Every state of the console, on a desktop and a phone, in light and dark, under axe-core.
// With TEST_PICTURES set to a folder, it also saves a picture of each there.

import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";

import { assertAccessible } from "./support/accessibility.js";
import { Operator, runSql, storeSessions } from "./support/console.js";
import { posts, reads } from "./support/scopes.js";
import { Server } from "./support/server.js";
import { Site } from "./support/site.js";
import { personsBrowser } from "./support/viewer.js";
import { eventually } from "./support/wait.js";

const skip = !process.env.TEST_FULL && "it is slow; pass --full";

const DEVICES = {
  desktop: { viewport: { width: 1360, height: 860 } },
  phone: { viewport: { width: 390, height: 844 }, isMobile: true, hasTouch: true },
};

const LONG_NAME = `<b>${"Averylongnamewithoutspaces".repeat(6)}</b> שלום`;

for (const [device, deviceOptions] of Object.entries(DEVICES)) {
  test(`every state is accessible, and fits the screen of a ${device}`, { skip }, async (t) => {
    const site = await Site.start();
    const policy = { "tenants.slow.limits": { requests_per_s: 2 } };
    const server = await Server.during(t, { args: ["--allow", site.host], policy });
    const browser = await personsBrowser();
    const operator = await Operator.open(t, browser, server.url, deviceOptions);
    t.after(() => browser.close());
    const { page } = operator;
    const faults = [];

    async function check(state) {
      await page.locator("[aria-busy]").first().waitFor({ state: "detached" });
      const fullPage = (await page.locator("dialog[open]").count()) === 0;
      for (const colorScheme of ["light", "dark"]) {
        const name = `${state}-${device}-${colorScheme}`;
        await page.emulateMedia({ colorScheme });
        const folder = process.env.TEST_PICTURES;
        if (folder) await page.screenshot({ path: join(folder, `console-${name}.png`), fullPage });
        await assertAccessible(page, name).catch((error) => faults.push(error.message));
      }
      const width = await page.evaluate(() => document.documentElement.scrollWidth);
      if (width > deviceOptions.viewport.width) faults.push(`${state} is ${width} pixels wide`);
    }

    const tour = { operator, page, server, site, check };
    await showEmptyViews(tour);
    await showSessions(tour);
    await showProfilesAndKeys(tour);
    await showApproval(tour);
    await showAudit(tour);
    await showRefusals(tour);
    assert.deepEqual(faults, []);
  });
}

async function showEmptyViews({ operator, page, server, check }) {
  await operator.signIn("wrong");
  await operator.sees("#sign-in-problem", "not one of");
  await check("sign-in");
  await operator.signIn(server.key);
  await operator.sees("#health", "Healthy");
  await check("overview-empty");
  for (const tab of ["Sessions", "Profiles", "Keys"]) {
    await operator.follow(tab);
    await operator.sees("#view", "There are no");
    await check(`${tab.toLowerCase()}-empty`);
  }
  await page.goto(`${server.url}/#/nowhere`);
  await operator.sees("h1", "Not found");
  await check("not-found");
}

async function showSessions({ operator, page, server, site, check }) {
  const post = ({ id }, route, body) =>
    server.request("POST", `/v1/sessions/${id}/${route}`, { body });
  const url = site.page(`<body style="font: 40px sans-serif; background: #fdf6e3"><h1>Checkout</h1>
    <img src="http://tracker.localhost:${(await Site.start()).port}/" alt=""><a download="invoice.pdf" href="data:,1">Invoice</a>`);
  const steps = [
    { type: "navigate", url },
    { type: "wait", time_ms: 1500 },
    { type: "click", ref: "a" },
    { type: "wait", time_ms: 1500 },
  ];
  const metadata = { name: "Checkout", team: "billing", order: { id: 4711, items: ["a", "b"] } };
  const ended = await server.create({ record: true, metadata, settings: { locale: "de-DE" } });
  const asking = await server.create({ metadata: { name: "Payroll" } });
  const paused = await server.create({ metadata: { name: LONG_NAME } });
  await Promise.all([ended, asking].map((session) => post(session, "actions", steps)));
  await server.end(ended);
  await post(paused, "pause");
  const reason = "Please sign in to the payroll portal. It asks for a code from your phone.";
  await post(asking, "request_human", { reason, timeout_s: 0 });
  const detail = "by the guest's report, the browser was killed by signal 11\n[FATAL] Check failed";
  storeSessions(server, ended, "default", [
    { metadata: { name: "Crashed" }, time: Date.now(), reason: "browser_crashed", detail },
    { metadata: { note: LONG_NAME.repeat(3) }, time: Date.now(), reason: "idle_timeout" },
  ]);

  await operator.follow("Overview");
  await operator.sees("#inbox", reason);
  await page.locator("#live li", { hasText: "Payroll" }).scrollIntoViewIfNeeded();
  await page.locator("#live li", { hasText: "Payroll" }).locator("img").waitFor();
  await check("overview");
  await operator.press("New session");
  await check("new-session");
  await operator.press("Cancel");
  await operator.follow("Sessions");
  await operator.seesIn("Sessions", "Crashed");
  await check("sessions");

  const open = async ({ id }) => {
    await page.goto(`${server.url}/#/sessions/${id}`);
    await operator.sees("#session", id);
    await operator.seesIn("Audit records", /session_started|have expired/);
  };
  await open(asking);
  await check("session-running");
  await operator.press("End the session");
  await check("end-session");
  await operator.press("End session");
  await operator.seesIn("Why it ended", "deleted");
  await open(paused);
  await check("session-paused");
  await server.end(paused);
  await open((await server.get("/v1/sessions?q=Crashed")).items[0]);
  await check("session-failed");
  await open(ended);
  await page.locator("#timeline").getByRole("button", { name: "Click" }).click();
  await page.waitForFunction(() => document.querySelector("#player").readyState >= 2);
  await check("session-recorded");
  await operator.press("Delete recording");
  await check("delete-recording");
  await operator.press("Cancel");
  await page.route(/\/recording\?/, (route) => route.abort());
  await page.reload();
  await operator.sees("#recording", "cannot be shown");
  await check("recording-failed");
  await page.goto(`${server.url}/#/sessions/ses_0`);
  await page.getByRole("button", { name: "Try again" }).waitFor();
  await check("session-missing");
}

async function showProfilesAndKeys({ operator, page, site, check }) {
  const login = `<h1>Sign in</h1><input><script>document.cookie = "user=me"</script>`;
  await operator.follow("Profiles");
  await operator.press("Log in once");
  await operator.fill("Profile", "shop");
  await operator.fill("Login page", site.page(login));
  await check("login-form");
  await operator.press("Open a browser");
  await page.frameLocator("#login-viewer").getByRole("button", { name: "Take control" }).click();
  await check("login");
  await operator.press("Save and finish");
  await operator.sees("#view", "Saved as version 1");
  await check("login-saved");
  await operator.follow("Back to the profiles");
  await operator.seesIn("Profiles", "shop");
  await check("profiles");

  await operator.follow("Keys");
  for (const name of [LONG_NAME, "Nightly jobs"]) {
    await operator.press("New key");
    await operator.fill("Name", name);
    await check("new-key");
    await operator.press("Create key");
    await page.locator("#new-key").waitFor();
    await check("key-shown");
    await operator.press("Done");
  }
  await operator.press("Revoke Nightly jobs");
  await check("revoke-key");
  await operator.press("Revoke key");
  await operator.seesIn("Keys", "Revoked");
  await check("keys");
}

async function showApproval({ operator, server, site, check }) {
  const scope = { rules: [reads(site), posts(site, "/pay", "ask")] };
  const session = await server.create({ scope });
  const form = `<h1>Pay a bill</h1><form method="post" action="/pay?from=savings">
    <input name="to" value="${LONG_NAME}"><input name="amount" value="120.00"><button>Pay</button></form>`;
  await server.request("POST", `/v1/sessions/${session.id}/actions`, {
    body: [
      { type: "navigate", url: site.page(form) },
      { type: "click", ref: "button" },
    ],
  });
  await operator.press("Review");
  await operator.seesIn("Form", "120.00");
  const viewer = operator.page.frameLocator("#approval iframe");
  await viewer.locator("#status", { hasText: "Live" }).waitFor({ state: "attached" });
  await check("approval");
  await operator.press("Refuse");
  await operator.sees("#view", "You have refused");
  await check("approval-refused");
  await server.end(session);
}

async function showAudit({ operator, page, server, check }) {
  await operator.follow("Audit");
  await operator.sees("#verification", "The chain verifies");
  await check("audit");
  await operator.choose("Type", "network_denied");
  await operator.sees(".chips", "network_denied");
  await operator.choose("Type", "session_ended");
  await page.locator("summary", { hasText: "session_ended" }).last().click();
  await page.locator("#verification summary").click();
  await check("audit-filtered");
  runSql(server, "UPDATE audit SET record = replace(record, 'tracker', 'other')");
  await operator.press("Verify again");
  await operator.sees("#verification", "The chain is broken");
  await operator.follow("Show the record");
  await operator.seesAll(".records summary strong", ["network_denied"]);
  await check("audit-broken");
}

async function showRefusals({ operator, page, server, check }) {
  const auditor = await server.newKey({ name: "Auditor", scopes: ["audit"], expires_in_s: 3600 });
  await operator.press("Sign out");
  await operator.signIn(auditor.key);
  await operator.sees("#health", "Healthy");
  await check("overview-auditor");
  await page.goto(`${server.url}/#/keys`);
  await operator.sees("#view", "This page needs");
  await check("not-permitted");

  const slow = await server.newKey({ tenant: "slow", scopes: ["sessions"] });
  await operator.press("Sign out");
  await operator.signIn(slow.key);
  await operator.sees("#health", "Healthy");
  await check("overview-without-cdp");
  const refusal = await eventually(async () => {
    const { status, body } = await slow.request("GET", "/v1/status");
    return status === 429 && { status, json: body };
  });
  await page.route(/v1\/(keys|whoami|sessions\/ses_0)/, (route) => route.fulfill(refusal));
  await page.goto(`${server.url}/#/sessions/ses_0`);
  await operator.sees("#health", "Rate limited");
  await check("rate-limited");
  await page.reload();
  await operator.sees("#waiting", "keeps trying");
  await check("waiting");
  await page.unrouteAll();
  await operator.follow("Overview");
  await operator.sees("#health", "Healthy");
  await server.stop();
  await operator.sees("#health", "Out of reach");
  await check("out-of-reach");
}
