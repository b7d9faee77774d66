// Files, recordings and checkpoints leave room on the disk for the audit log.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { rmSync, statfsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { Agent } from "./support/agent.js";
import { isRoot, onlyIf } from "./support/backend.js";
import { Cdp } from "./support/cdp.js";
import { assertHas, coder } from "./support/code.js";
import { savedCookies } from "./support/profiles.js";
import { Server, scratch } from "./support/server.js";
import { Site } from "./support/site.js";
import { eventually } from "./support/wait.js";

const RULE = "store.reserve_mb";

const asRoot = onlyIf(isRoot, "mounting a disk needs root");
const site = await Site.start();

/** A server whose data folder is a disk of 80 MiB. */
function serverOnSmallDisk(t) {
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
  return starting;
}

test("a session cannot fill the disk", asRoot, async (t) => {
  const server = await serverOnSmallDisk(t);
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
  const { bavail, bsize } = statfsSync(server.dataDir);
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

test(
  "on a disk that something else has filled, every answer is true and nothing is lost",
  asRoot,
  async (t) => {
    const server = await serverOnSmallDisk(t);
    const session = await server.create({ profile: "kept" });
    const agent = Object.assign(new Agent(), {
      server,
      site,
      session,
      route: `/v1/sessions/${session.id}`,
    });
    const tab = await (await Cdp.connect(session.cdp_url)).newTab();
    await tab.goto(site.url());
    const filler = join(server.dataDir, "filler");
    assert.throws(() => writeFileSync(filler, Buffer.alloc(80 << 20)), { code: "ENOSPC" });

    // The database has some room of its own left. The action that uses that up has had its effect.
    const navigate = (name) =>
      agent.attempt({ type: "navigate", url: site.url(`/hello.html?${name}`) });
    const loads = () => site.requests.filter((path) => path === "/hello.html").length;
    let before, answer;
    do {
      before = loads();
      answer = await navigate(before);
    } while (answer.status === 200);
    assertHas(answer.body, { code: loads() > before ? "audit_pending" : "audit_unavailable" });
    before = loads();
    assertHas((await navigate("refused")).body, { code: "audit_unavailable" });
    assert.equal(loads(), before);

    await tab.evaluate("document.cookie = 'login=1'");
    await server.end(session);
    assertHas(await server.get(`/v1/sessions/${session.id}`), {
      state: "ended",
      end_reason: "deleted",
    });
    assert.deepEqual((await server.get("/v1/sessions?state=running")).items, []);

    rmSync(filler);
    await eventually(async () => (await server.events(session, "session_ended")).length === 1);
    await eventually(async () => (await server.events(session, "profile_saved")).length > 0);
    assert.ok((await server.events(session, "profile_not_saved")).length > 0);
    assert.deepEqual(await savedCookies(server, "kept"), ["127.0.0.1 login=1"]);
    await eventually(
      async () =>
        (await server.audit({ session_id: session.id, type: "session_ended" })).length === 1,
    );
    assert.equal((await server.get("/v1/sessions?state=ended")).items.length, 1);

    // The server has rightly logged that its audit log failed, and must have logged nothing else.
    server.log = server.log.replace(/^.*the audit log cannot be written.*$/gm, "");
  },
);
