// A jail's limits, in whichever version of cgroups the host has. The lab has version 2.

import assert from "node:assert/strict";
import { chownSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { inLab, isRoot, onlyIf } from "./support/backend.js";
import { Cdp } from "./support/cdp.js";
import { read } from "./support/host.js";
import { Server, ordinaryUser } from "./support/server.js";
import { eventually } from "./support/wait.js";

const config = { limits: { memory_mb: 300, cpus: 1, processes: 500 } };

async function checkLimits(server) {
  const [init] = server.sandboxes();
  const cdp = await Cdp.connect(server.ws);
  const name = read(`/proc/${init.pid}/cgroup`).match(/sandbox-\d+/)[0];
  const value = (...files) =>
    server
      .cgroups()
      .flatMap((path) => files.map((file) => parseInt(read(join(path, name, file)))))
      .find(Boolean);
  assert.equal(value("memory.max", "memory.limit_in_bytes"), 300 << 20);
  assert.equal(value("cpu.max", "cpu.cfs_quota_us"), 100_000);
  assert.equal(value("pids.max"), 500);

  const frozen = () =>
    server
      .cgroups()
      .map(
        (path) => read(join(path, name, "cgroup.events")) + read(join(path, name, "freezer.state")),
      );
  for (const [verb, state] of [
    ["pause", /frozen 1|FROZEN/],
    ["resume", /frozen 0|THAWED/],
  ]) {
    await server.request("POST", `/v1/sessions/${cdp.id}/${verb}`);
    await eventually(() => state.test(frozen().join()));
  }

  (await cdp.newTab()).evaluate("new Uint8Array(600 << 20).fill(1).length").catch(() => {});
  const event = await eventually(async () => (await server.events(cdp, "resource_limit"))[0]);
  assert.equal(event.rule, "limits.memory_mb");
}

test("the process limit is enforced, and named", onlyIf(isRoot, "it needs root"), async (t) => {
  const server = await Server.during(t, { config: { limits: { processes: 150 } } });
  const cdp = await Cdp.connect(server.ws);
  for (let i = 0; i < 20; i++) cdp.newTab().catch(() => {});
  const event = await eventually(async () => (await server.events(cdp, "resource_limit"))[0]);
  assert.equal(event.rule, "limits.processes");
});

test("root gets limits", onlyIf(isRoot, "it needs root"), async (t) => {
  await checkLimits(await Server.during(t, { config }));
});

test(
  "so does an ordinary user, in a delegated cgroup",
  onlyIf(inLab, "it runs in `cargo xtask lab`"),
  async (t) => {
    const [scope, user] = ["/sys/fs/cgroup/delegated", ordinaryUser()];
    writeFileSync("/sys/fs/cgroup/cgroup.subtree_control", "+cpu +memory +pids");
    mkdirSync(scope);
    for (const name of [".", "cgroup.procs", "cgroup.subtree_control"])
      chownSync(join(scope, name), user.as.uid, 0);
    const started = (pid) => writeFileSync(join(scope, "cgroup.procs"), `${pid}`);
    await checkLimits(await Server.during(t, { ...user, config, started }));
  },
);
