// What must hold on every backend. TEST_BACKEND chooses one.

import assert from "node:assert/strict";
import { chmodSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";

import { backend } from "./support/backend.js";
import { Cdp } from "./support/cdp.js";
import { survivors } from "./support/host.js";
import { Server, scratch } from "./support/server.js";
import { Site } from "./support/site.js";
import { eventually } from "./support/wait.js";

const [site, closed] = [await Site.start(), await Site.start()];
const server = await Server.start({
  args: ["--allow", site.host, "--pool", "0"],
  config: { limits: { memory_mb: 768, disk_mb: 64, cpus: 1 } },
});
after(() => server.stop());

async function open(t) {
  const session = await server.create();
  t?.after(() => server.end(session));
  const cdp = await Cdp.connect(session.cdp_url);
  return { session, cdp, tab: await cdp.newTab() };
}

const main = await open();

test("a page loads, and is online", async () => {
  const { session, tab } = main;
  assert.deepEqual(
    [session.backend, session.isolation],
    [backend, backend === "jail" ? "jail" : "microvm"],
  );
  await tab.goto(site.url());
  assert.match(await tab.text(), /Hello from the fixture/);
  assert.equal(await tab.evaluate("navigator.onLine"), true);
  const png = Buffer.from((await tab.send("Page.captureScreenshot")).data, "base64");
  assert.deepEqual([png.readUInt32BE(16), png.readUInt32BE(20)], [1280, 720]);
  if (process.env.TEST_SCREENSHOT) writeFileSync(process.env.TEST_SCREENSHOT, png);
});

test("a denial fails the load, and is an event with its rule", async () => {
  const { session, tab } = main;
  for (const url of [closed.url(), `${server.url}/healthz`]) {
    assert.equal(await tab.goto(url), "net::ERR_BLOCKED_BY_ADMINISTRATOR");
  }
  const denials = await server.events(session, "network_denied");
  const [{ host, port, rule }] = denials;
  assert.deepEqual([host, port, rule], ["127.0.0.1", closed.port, "network.loopback"]);
  assert.equal(denials.at(-1).rule, "network.own_listener");
  assert.equal(closed.connections, 0);
});

test("raw CDP cannot read the host's files", async () => {
  const { tab } = main;
  const folder = scratch();
  const canary = join(folder, "canary.txt");
  chmodSync(folder, 0o755);
  writeFileSync(canary, "canary", { mode: 0o644 });
  const paths = [
    canary,
    `/proc/1/root${canary}`,
    `/proc/self/root/..${canary}`,
    `${server.dataDir}/server.url`,
  ];
  for (const path of paths) assert.match(await tab.goto(`file://${path}`), /^net::ERR_/, path);

  await tab.goto(site.url());
  const expression =
    'window.input = Object.assign(document.createElement("input"), { type: "file" })';
  const { objectId } = (await tab.send("Runtime.evaluate", { expression })).result;
  await tab.send("DOM.setFileInputFiles", { objectId, files: [canary] });
  assert.equal(
    await tab.evaluate("input.files[0].text().catch(({ name }) => name)"),
    "NotFoundError",
  );
});

test("files move both ways, and they and cookies stay in their session", async (t) => {
  const route = `/v1/sessions/${main.session.id}`;
  await server.request("PUT", `${route}/files/in.txt`, { body: "mine" });
  const url = site.page(`<input type="file"><script>document.cookie = "who=main";
    oninput = ({ target }) => Object.assign(document.createElement("a"), {
      href: URL.createObjectURL(target.files[0]), download: "out.txt" }).click()</script>`);
  const actions = [
    { type: "navigate", url },
    { type: "upload", ref: "input", paths: ["in.txt"] },
  ];
  const { body } = await server.request("POST", `${route}/actions`, { body: actions });
  assert.equal(body.failed_index, null, JSON.stringify(body));
  await eventually(async () => (await server.events(main.session, "download_saved")).length);
  assert.equal(await server.get(`${route}/files/downloads/out.txt`), "mine");

  const other = await open(t);
  assert.equal(await other.tab.goto("file:///home/agent/files/in.txt"), "net::ERR_FILE_NOT_FOUND");
  assert.deepEqual((await other.cdp.send("Storage.getCookies")).cookies, []);
  const attach = other.cdp.send("Target.attachToTarget", { targetId: main.tab.targetId });
  await assert.rejects(attach, /No target/);
});

test("the disk is capped, and a download that fills it says so", async (t) => {
  const { session, cdp, tab } = await open(t);
  await cdp.send("Browser.setDownloadBehavior", { behavior: "allow", eventsEnabled: true });
  const outcome = new Promise((resolve) => {
    cdp.on("Browser.downloadProgress", ({ state }) => state !== "inProgress" && resolve(state));
  });
  await tab.goto(site.url());
  await tab.evaluate(`Object.assign(document.createElement("a"), {
    href: URL.createObjectURL(new Blob([new Uint8Array(80 << 20)])), download: "big" }).click()`);
  assert.equal(await outcome, "canceled");
  const event = await eventually(async () => (await server.events(session, "download_failed"))[0]);
  assert.match(event.detail, /limits\.disk_mb/);
  assert.equal(await tab.evaluate("1 + 1"), 2);
});

test("a page that eats memory ends only itself", async (t) => {
  const { session, cdp, tab } = await open(t);
  const crashed = tab.event("Inspector.targetCrashed");
  const eat =
    "window.kept = []; for (let i = 0; i < 64; i++) kept.push(new Uint8Array(32 << 20).fill(1))";
  const ate = tab.evaluate(`${eat}; "ate 2 GiB"`).catch(() => cdp.closed);
  assert.notEqual(await Promise.race([crashed, ate]), "ate 2 GiB");
  const event = await eventually(async () => (await server.events(session, "resource_limit"))[0]);
  assert.equal(event.rule, "limits.memory_mb");
  assert.equal(await (await cdp.newTab()).evaluate("1 + 1"), 2);
  assert.equal(await main.tab.evaluate("1 + 1"), 2);
});

test("a crashed browser ends its session, and tells its clients", async (t) => {
  const { session, cdp } = await open(t);
  await assert.rejects(cdp.send("Browser.crash"), /1011 browser_crashed/);
  assert.equal((await server.get(`/v1/sessions/${session.id}`)).end_reason, "browser_crashed");
});

test("once a session is deleted, nothing of it is left", async () => {
  const processes = server.processes().slice(1);
  await server.end(main.session);
  assert.deepEqual(survivors(processes), []);
  const files = ["cgroups", "folders", "launcher.lock"];
  assert.deepEqual(server.footprint(), { sandboxes: 0, cgroups: 0, files });
  assert.equal((await main.cdp.closed).code, 1000);
});
