// Files, recordings and checkpoints leave room on the disk for the audit log.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { statfsSync } from "node:fs";
import { test } from "node:test";

import { isRoot, onlyIf } from "./support/backend.js";
import { Cdp } from "./support/cdp.js";
import { assertHas, coder } from "./support/code.js";
import { Server, scratch } from "./support/server.js";
import { Site } from "./support/site.js";
import { eventually } from "./support/wait.js";

const RULE = "store.reserve_mb";

test("a session cannot fill the disk", onlyIf(isRoot, "mounting a disk needs root"), async (t) => {
  const site = await Site.start();
  const dataDir = scratch();
  execFileSync("mount", ["-t", "tmpfs", "-o", "size=80m,mode=755", "tmpfs", dataDir]);
  const starting = Server.start({ dataDir, args: ["--pool", "0", "--allow", site.host] });
  t.after(async () => {
    // Stopping the server fails the test if its folder is still a mount.
    execFileSync("umount", ["--lazy", dataDir]);
    const server = await starting;
    server.process.kill("SIGINT");
    assert.equal(await server.exited, 0);
    server.assertNoErrorLogged();
  });
  const server = await starting;
  const session = await server.create({ profile: "kept" });
  const tab = await (await Cdp.connect(session.cdp_url)).newTab();
  await tab.goto(site.url());
  await tab.evaluate("document.cookie = 'login=1'");

  // Ever smaller files take all the space that the server will give them.
  let count = 0;
  for (const size of [8 << 20, 1 << 20, 64 << 10, 4 << 10]) {
    const path = () => `/v1/sessions/${session.id}/files/${count++}`;
    const put = () => server.request("PUT", path(), { body: "x".repeat(size) }).catch(() => ({}));
    let answer = await put();
    while (answer.status < 300) answer = await put();
    // The server may close the connection before a large body has been sent.
    if (size < 1 << 20) assertHas(answer.body, { status: 507, code: "disk_full", rule: RULE });
  }
  const { bavail, bsize } = statfsSync(dataDir);
  assert.ok(bavail * bsize > 7 << 20, `${bavail * bsize} bytes are free`);

  await tab.evaluate(`Object.assign(document.createElement("a"), {
    href: URL.createObjectURL(new Blob([new Uint8Array(1 << 20)])), download: "big" }).click()`);
  const firstEvent = (of, type) => eventually(async () => (await server.events(of, type))[0]);
  assert.equal((await firstEvent(session, "download_failed")).rule, RULE);

  const run = await coder(server).bash("head -c 1M /dev/zero >made");
  assert.match(run.files_lost[0], /made: the server's disk is full/);
  const checkpoint = await server.request("POST", `/v1/sessions/${session.id}/checkpoints`);
  assertHas(checkpoint.body, { status: 507, rule: RULE });
  const recorded = await server.create({ record: true });
  assert.equal((await firstEvent(recorded, "recording_stopped")).rule, RULE);

  await server.end(session);
  assert.equal((await server.get("/v1/profiles/kept")).cookies[0].name, "login");
  assert.equal((await server.audit({ session_id: session.id, type: "session_ended" })).length, 1);
});
