// Fast mode: a tenant's sessions as contexts of one browser.

import assert from "node:assert/strict";
import { after, test } from "node:test";

import { chromium } from "playwright-core";
import puppeteer from "puppeteer-core";

import { Agent } from "./support/agent.js";
import { Cdp } from "./support/cdp.js";
import { assertHas } from "./support/code.js";
import { descendants } from "./support/host.js";
import { Server } from "./support/server.js";
import { Site } from "./support/site.js";
import { eventually } from "./support/wait.js";

const site = await Site.start();
const server = await Server.start({
  args: ["--pool", "0"],
  config: { network: { allow: [site.host, `*.localhost:${site.port}`] } },
  policy:
    "[tenants.default.limits]\nsessions_per_browser = 3\n[tenants.other.limits]\nsessions_per_browser = 3\n[tenants.strict]",
});
after(() => server.stop());

const shared = { min_isolation: "shared" };
const start = (t, more) => Agent.start(t, server, site, { ...shared, ...more });
const scopes = ["sessions", "cdp"];

test("it takes the operator and the request, and a browser is one tenant's", async (t) => {
  const [other, strict] = await Promise.all(
    ["other", "strict"].map((tenant) => server.newKey({ tenant, scopes })),
  );
  const first = await Promise.all([start(t), start(t), start(t)]);
  assert.deepEqual(
    first.map(({ session }) => session.isolation),
    ["shared", "shared", "shared"],
  );
  assert.equal(server.sandboxes().length, 1);
  assertHas((await server.request("POST", `${first[0].route}/pause`)).body, { status: 400 });
  await server.end(first[0].session);

  for (const [client, request, isolation, sandboxes] of [
    [other, shared, "shared", 2],
    [server, shared, "shared", 2],
    [server, shared, "shared", 3],
    [server, {}, "jail", 4],
    [strict, shared, "jail", 5],
    [server, { ...shared, settings: { device_scale: 2 } }, "jail", 6],
  ]) {
    const { session } = await Agent.start(t, client, site, request);
    assert.deepEqual([session.isolation, server.sandboxes().length], [isolation, sandboxes]);
  }
});

test("Playwright and Puppeteer each see a browser of their own", async (t) => {
  const playwright = await chromium.connectOverCDP(
    `${server.ws}&min_isolation=shared&viewport=800x600`,
  );
  const other = await puppeteer.connect({ browserWSEndpoint: `${server.ws}&min_isolation=shared` });
  t.after(() => Promise.all([playwright.close(), other.disconnect()]));
  const [context] = playwright.contexts();
  const [one, two, apart] = [
    await context.newPage(),
    await other.newPage(),
    await playwright.newPage(),
  ];
  for (const [name, page] of Object.entries({ one, two, apart })) {
    await page.goto(site.url());
    assert.equal(await page.evaluate("document.cookie + localStorage.length"), "0");
    await page.evaluate(`document.cookie = localStorage.name = "name=${name}"`);
  }
  assert.equal(await one.evaluate("innerWidth"), 800);
  assert.deepEqual(
    [context.pages().length, (await other.pages()).length, other.browserContexts().length],
    [2, 2, 1],
  );
  const values = (cookies) => cookies.map(({ value }) => value);
  assert.deepEqual(
    [values(await context.cookies()), values(await other.cookies())],
    [["one"], ["two"]],
  );
  await context.clearCookies();
  assert.equal(await two.evaluate("document.cookie"), "name=two");
  await other.close();
  assert.equal(await apart.evaluate("document.cookie"), "name=apart");
});

test("each has its own network rules, events and settings", async (t) => {
  const narrow = await start(t, {
    network: { deny: ["*.localhost"] },
    settings: { user_agent: "Errand/1.0" },
  });
  const wide = await start(t);
  const url = site.page("<p>Open</p>", "a.localhost");
  await wide.act({ type: "navigate", url });
  assert.equal((await narrow.attempt({ type: "navigate", url })).body.rule, "session.deny");
  const denials = async ({ session }) => (await server.events(session, "network_denied")).length;
  assert.ok((await denials(narrow)) > 0 && (await denials(wide)) === 0);

  const own = await (await chromium.connectOverCDP(narrow.session.cdp_url)).newPage();
  await assert.rejects(own.goto(url), /ERR_BLOCKED_BY_ADMINISTRATOR/);
  await own.waitForURL(/^chrome-error:/);
  await wide.act({ type: "tabs", action: "new", url });
  const agents = [
    await own.evaluate("navigator.userAgent"),
    await wide.evaluate("navigator.userAgent"),
  ];
  assert.deepEqual(
    agents.map((agent) => agent === "Errand/1.0"),
    [true, false],
  );
});

test("files of the same name go to and from the right session, from frames too", async (t) => {
  const agents = [await start(t), await start(t)];
  const link = (text) => `<a download="same.txt" href="data:,${text}">Save ${text}</a>`;
  for (const [number, agent] of agents.entries()) {
    await agent.show(
      `<input type="file" aria-label="Pick">${link(`top${number}`)}<iframe srcdoc='${link(`low${number}`)}'></iframe>`,
    );
    await agent.raw("files/same.txt", { method: "PUT", body: `up${number}` });
    await agent.act({ type: "upload", ref: await agent.ref("Pick"), paths: ["same.txt"] });
    await agent.click("Save top");
    await agent.click("Save low");
  }
  for (const [number, agent] of agents.entries()) {
    assert.equal(
      await agent.evaluate("document.querySelector('input').files[0].text()"),
      `up${number}`,
    );
    await eventually(
      async () => (await server.events(agent.session, "download_saved")).length === 2,
    );
    const { items } = await server.get(`${agent.route}/files`);
    const texts = await Promise.all(
      items.map(async ({ path }) => (await agent.raw(`files/${encodeURI(path)}`)).text()),
    );
    assert.deepEqual(
      texts.sort(),
      ["low", "top", "up"].map((word) => word + number),
    );
    assert.deepEqual(await server.events(agent.session, "download_failed"), []);
  }
});

test("profiles, checkpoints and rollback hold only the session's own", async (t) => {
  const [agent, neighbour] = [await start(t, { profile: "quick" }), await start(t)];
  await neighbour.show("<script>document.cookie = localStorage.neighbour = 'neighbour=1'</script>");
  await agent.show("<script>document.cookie ||= localStorage.own = 'own=1'</script>");
  const { body } = await server.request("POST", `${agent.route}/checkpoints`);
  await agent.evaluate("localStorage.clear()");
  await server.request("POST", `${agent.route}/rollback`, { body: { checkpoint_id: body.id } });
  assert.deepEqual(await agent.evaluate("[document.cookie, { ...localStorage }]"), [
    "own=1",
    { own: "own=1" },
  ]);
  await server.end(agent.session);
  const { cookies, origins } = await server.get("/v1/profiles/quick");
  assert.deepEqual(
    [...cookies, ...origins[0].localStorage].map(({ name }) => name),
    ["own", "own"],
  );
});

test("an ended session leaves no renderer, and a crash ends all of its browser's with the reason", async (t) => {
  const own = await Server.start({
    args: ["--pool", "0"],
    config: { limits: { sessions_per_browser: 3 } },
  });
  t.after(() => own.stop("SIGTERM"));
  const renderers = () =>
    descendants(own.launcher.pid).filter(({ command }) => command.includes("type=renderer"));
  const open = async () => {
    const session = await own.create(shared);
    const tab = await (await Cdp.connect(session.cdp_url)).firstTab();
    await tab.evaluate("1");
    return { ...session, tab };
  };
  const sessions = [await open(), await open()];
  const before = renderers().length;
  await own.end(await open());
  await eventually(() => renderers().length <= before);

  sessions[0].tab.cdp.send("Browser.crash").catch(() => {});
  for (const session of sessions)
    assertHas(await own.ended(session), { end_reason: "browser_crashed" });
  await own.end(await open());
  await eventually(() => own.sandboxes().length === 1);
});
