// A session's files: downloads from any client, uploads, the quota and odd paths.

import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";

import { chromium } from "playwright-core";
import puppeteer from "puppeteer-core";

import { Agent, refOf } from "./support/agent.js";
import { Cdp } from "./support/cdp.js";
import { Server } from "./support/server.js";
import { Site } from "./support/site.js";
import { eventually } from "./support/wait.js";

const site = await Site.start();
const server = await Server.start({
  args: ["--allow", site.host],
  config: { files: { quota_mb: 8 }, limits: { sessions_per_browser: 2 } },
});
after(() => server.stop());

const start = (t) => Agent.start(t, server, site);
const list = async (agent) => (await server.get(`${agent.route}/files`)).items;
const put = (agent, path, body) => agent.raw(`files/${path}`, { method: "PUT", body });
const link = (name, megabytes) =>
  `<a id="save" download="${name}">Save</a><script>
  save.href = URL.createObjectURL(new Blob([new Uint8Array(${megabytes} << 20).fill(7)]))</script>`;

test("a download lands whole, under a free name, and outlasts its session", async (t) => {
  const agent = await start(t);
  await agent.show(link("report.bin", 3));
  assert.equal((await agent.click("Save")).downloads[0].path, "downloads/report.bin");
  assert.equal((await agent.click("Save")).downloads[0].path, "downloads/report (1).bin");
  const { downloads } = await agent.click("Save");
  assert.match(downloads[0].detail, /files\.quota_mb/);
  await server.end(agent.session);
  const bytes = await (await agent.raw("files/downloads/report.bin")).arrayBuffer();
  assert.ok(Buffer.from(bytes).equals(Buffer.alloc(3 << 20, 7)));
  assert.equal((await list(agent)).length, 2);
});

test("Playwright's and Puppeteer's downloads land there too", async (t) => {
  const agent = await start(t);
  const page = await (await chromium.connectOverCDP(agent.session.cdp_url)).newPage();
  await page.goto(site.page(link("one.bin", 1)));
  const [download] = await Promise.all([page.waitForEvent("download"), page.click("a")]);
  assert.equal(await download.failure(), null);
  assert.deepEqual(await list(agent), [{ path: "downloads/one.bin", size: 1 << 20 }]);

  const other = await (
    await puppeteer.connect({ browserWSEndpoint: agent.session.cdp_url })
  ).newPage();
  await other.goto(site.page(link("two.bin", 2)));
  await other.click("a");
  await eventually(async () => (await list(agent))[1]?.size === 2 << 20);
});

/** Waits until `count` clients have left, and the browser has heard of that. */
async function departed(agent, count) {
  await eventually(
    async () => (await server.events(agent.session, "client_disconnected")).length === count,
  );
  await agent.evaluate("1");
}

for (const options of [{}, { browser: "full" }, { min_isolation: "shared" }]) {
  test(`downloads go on after clients have left, with ${JSON.stringify(options)}`, async (t) => {
    const agent = await Agent.start(t, server, site, options);
    const { cdp_url } = agent.session;
    await agent.show(link("kept.bin", 1));
    const save = async () => (await agent.click("Save")).downloads?.[0]?.state;
    await (await chromium.connectOverCDP(cdp_url)).close();
    await departed(agent, 1);
    assert.equal(await save(), "saved");

    const cdp = await Cdp.connect(cdp_url);
    const tab = await cdp.newTab();
    await tab.send("Browser.setDownloadBehavior", { behavior: "default" });
    await cdp.send("Target.detachFromTarget", { sessionId: tab.sessionId });
    await cdp.send("Target.closeTarget", { targetId: tab.targetId });
    await agent.act({ type: "tabs", action: "select", index: 0 });
    assert.equal(await save(), "saved", "one of a client's CDP sessions has ended");
  });

  test(`a context that sets no download behaviour downloads, with ${JSON.stringify(options)}`, async (t) => {
    const agent = await Agent.start(t, server, site, options);
    const browser = await puppeteer.connect({ browserWSEndpoint: agent.session.cdp_url });
    const page = await (await browser.createBrowserContext()).newPage();
    await page.goto(site.page(link("own.bin", 1)));
    await page.click("a");
    await eventually(async () => (await list(agent))[0]?.size === 1 << 20, 10);
  });
}

test("a client that leaves takes its own permissions and position with it, and no others", async (t) => {
  const settings = { geolocation: { latitude: 35.5, longitude: 139.5 } };
  const agent = await Agent.start(t, server, site, { settings });
  await agent.show("<p>Here");
  const grant = async (name) => {
    const cdp = await Cdp.connect(agent.session.cdp_url);
    await cdp.send("Browser.setPermission", { permission: { name }, setting: "granted" });
    return cdp;
  };
  await grant("midi");
  const leaver = await grant("clipboard-read");
  const position = { latitude: 1, longitude: 2, accuracy: 0 };
  await (await leaver.firstTab()).send("Emulation.setGeolocationOverride", position);
  await leaver.close();
  await departed(agent, 1);
  const isGranted = async (name) =>
    (await agent.evaluate(
      `navigator.permissions.query({ name: "${name}" }).then((p) => p.state)`,
    )) === "granted";
  assert.deepEqual([await isGranted("midi"), await isGranted("clipboard-read")], [true, false]);
  const latitude = await agent.evaluate(`new Promise((found) => navigator.geolocation
    .getCurrentPosition((at) => found(at.coords.latitude), (error) => found(error.message)))`);
  assert.equal(latitude, 35.5);
});

test("permissions granted to two origins both outlast another client's leaving", async (t) => {
  const agent = await start(t);
  await agent.show("<p>Here");
  const stayer = await Cdp.connect(agent.session.cdp_url);
  for (const origin of [`http://${site.host}`, "https://second.test"]) {
    await stayer.send("Browser.grantPermissions", { origin, permissions: ["geolocation"] });
  }
  const leaver = await Cdp.connect(agent.session.cdp_url);
  const own = { origin: "https://third.test", permissions: ["midi"] };
  await leaver.send("Browser.grantPermissions", own);
  await leaver.close();
  await departed(agent, 1);
  const query = `navigator.permissions.query({ name: "geolocation" }).then((p) => p.state)`;
  assert.equal(await agent.evaluate(query), "granted");
});

test("a page keeps its focus, size and media when a client that set others leaves", async (t) => {
  const agent = await Agent.start(t, server, site, { browser: "full" });
  await agent.show("<p>Here");
  await agent.act({ type: "resize", width: 700, height: 500 });
  const emulate = async (value) => {
    const tab = await (await Cdp.connect(agent.session.cdp_url)).firstTab();
    const features = [{ name: "prefers-color-scheme", value }];
    await tab.send("Emulation.setEmulatedMedia", { features });
    return tab;
  };
  await emulate("dark");
  const leaver = await emulate("light");
  await leaver.send("Emulation.setFocusEmulationEnabled", { enabled: true });
  const metrics = { width: 300, height: 200, deviceScaleFactor: 1, mobile: false };
  await leaver.send("Emulation.setDeviceMetricsOverride", metrics);
  await leaver.cdp.close();
  await departed(agent, 1);
  const state = `[document.hasFocus(), innerWidth, matchMedia("(prefers-color-scheme: dark)").matches]`;
  await eventually(async () => `${await agent.evaluate(state)}` === "true,700,true", 5);
});

test("an upload arrives with its bytes, by input, by button and by Puppeteer", async (t) => {
  const agent = await start(t);
  const text = await agent.show(`<input type="file" id="a" aria-label="Plain" multiple>
    <input type="file" id="b" hidden><button onclick="b.click()">Attach</button>`);
  await Promise.all([put(agent, "in/é one.txt", "first"), put(agent, "two.txt", "second")]);
  const held = (id) =>
    agent.evaluate(`Promise.all([...${id}.files].map(async (f) => f.name + (await f.text())))`);
  await agent.act({
    type: "upload",
    ref: refOf(text, "Plain"),
    paths: ["in/é one.txt", "two.txt"],
  });
  assert.equal((await agent.click("Attach")).file_chooser, true);
  await agent.act({ type: "upload", paths: ["two.txt"] });
  assert.deepEqual(
    [await held("a"), await held("b")],
    [["é one.txtfirst", "two.txtsecond"], ["two.txtsecond"]],
  );
  assert.match(
    await agent.refused({ type: "upload", ref: "#a", paths: ["/etc/passwd"] }, "invalid_request"),
    /paths/,
  );

  const [page] = await (
    await puppeteer.connect({ browserWSEndpoint: agent.session.cdp_url })
  ).pages();
  await (await page.$("#b")).uploadFile("/home/agent/files/in/é one.txt");
  assert.deepEqual(await held("b"), ["é one.txtfirst"]);
});

test("the quota holds for streams and for writers side by side, and a refusal loses nothing", async (t) => {
  const agent = await start(t);
  const bytes = randomBytes(5 << 20);
  const outcome = (sent) =>
    sent.then(
      ({ status }) => status,
      () => 413,
    );
  const both = await Promise.all(["a", "b"].map((name) => outcome(put(agent, name, bytes))));
  assert.deepEqual(both.toSorted(), [201, 413]);
  const [{ path }] = await list(agent);
  assert.equal(await outcome(put(agent, path, new Blob([bytes, bytes]).stream())), 413);
  assert.ok(bytes.equals(Buffer.from(await (await agent.raw(`files/${path}`)).arrayBuffer())));
  assert.equal(await outcome(put(agent, path, bytes)), 201);
  assert.equal((await agent.raw(`files/${path}`, { method: "DELETE" })).status, 204);
  assert.deepEqual(await list(agent), []);
});

test("no path leads out of the folder, or into another session's", async (t) => {
  const [agent, other] = [await start(t), await start(t)];
  await put(other, "theirs", "secret");
  await put(agent, "file", "mine");
  for (const path of [`..%2F${other.session.id}%2Ftheirs`, "%2Fetc%2Fpasswd", "a%00b", "a%5Cb"]) {
    assert.deepEqual(
      [(await agent.raw(`files/${path}`)).status, (await put(agent, path, "x")).status],
      [400, 400],
    );
  }
  assert.equal((await put(agent, "file/below", "x")).status, 400);
  const { status } = await server.request("GET", `/v1/sessions/${other.session.id}%2F../files`);
  assert.equal(status, 404);
});

test("files go once their time is over", async (t) => {
  const config = { files: { retention_s: 0 } };
  const first = await Server.start({ config });
  const { id } = await first.create();
  await first.request("PUT", `/v1/sessions/${id}/files/a`, { body: "text" });
  await first.stop();
  const folder = join(first.dataDir, "state/files", id);
  assert.ok(existsSync(folder));
  await Server.during(t, { dataDir: first.dataDir, config });
  await eventually(() => !existsSync(folder));
});
