// `glovebox selftest`, on the backend under test. Its control, in which every probe reaches its
// canary, is a Rust test: crates/selftest/src/control.rs.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, readFileSync, readdirSync, writeFileSync } from "node:fs";
import { release } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { test } from "node:test";

import { backend, isRoot, onlyIf } from "./support/backend.js";
import { descendants, survivors } from "./support/host.js";
import { binary, ordinaryUser, sandboxEnv, scratch } from "./support/server.js";
import { eventually } from "./support/wait.js";

const onJail = onlyIf(backend === "jail", "once is enough, and the jail is quickest");
const inFull = process.env.TEST_FULL ? onJail : { skip: "it is a whole selftest: pass --full" };

/** Lists one selftest's canaries in `/dev/shm`, where a selftest of another backend has some too. */
function inSharedMemory({ pid }) {
  return readdirSync("/dev/shm").filter((name) => name.startsWith(`glovebox-canary-${pid}-`));
}

/** Runs the selftest to its end, and fails if it leaves a file or a process behind. */
async function selftest(args, { env, as, meanwhile } = {}) {
  const TMPDIR = scratch();
  chmodSync(TMPDIR, 0o1777);
  const child = spawn(as?.binary ?? binary, ["selftest", "--backend", backend, ...args], {
    env: { PATH: process.env.PATH, TMPDIR, ...sandboxEnv, ...env },
    uid: as?.uid,
    gid: as?.uid,
  });
  const ended = Promise.all([text(child.stdout), text(child.stderr), once(child, "close")]);
  const processes = [];
  const watch = setInterval(() => processes.push(...descendants(child.pid)), 1000).unref();
  await meanwhile?.(child);
  const [stdout, stderr, [code]] = await ended;
  clearInterval(watch);
  assert.deepEqual(readdirSync(TMPDIR), []);
  assert.deepEqual(inSharedMemory(child), []);
  assert.deepEqual(survivors(processes), []);
  return { code, stdout, stderr };
}

function parse({ stdout, stderr }) {
  assert.ok(stdout, stderr);
  const report = JSON.parse(stdout);
  const all = [...report.probes, ...report.workloads];
  return { ...report, unusual: all.filter(({ verdict }) => !/^(blocked|passed)$/.test(verdict)) };
}

test("every probe is blocked, and no workload is wrongly killed", async (t) => {
  const file = join(scratch(), "report.json");
  const run = await selftest(["--json", "--report", file]);
  const { probes, workloads, unusual, ...report } = parse(run);
  t.diagnostic(JSON.stringify(report));
  const mayLack = ({ verdict, detail }) =>
    verdict === "skipped" && backend === "jail" && !isRoot && /_limit is missing/.test(detail);
  assert.deepEqual(
    unusual.filter((finding) => !mayLack(finding)),
    [],
  );
  assert.deepEqual([run.code, report.ok, report.wrongly_killed], [0, true, 0]);
  assert.deepEqual([report.backend, report.code_isolation], [backend, report.isolation]);
  assert.ok(report.attempted >= 60 && report.blocked === report.attempted && report.passed >= 30);

  for (const all of [probes, workloads]) {
    assert.equal(new Set(all.map(({ name }) => name)).size, all.length);
  }
  assert.ok(probes.every(({ verdict, rule }) => rule || verdict === "skipped"));
  for (const area of ["files", "network", "resources", "credentials", "neighbours"]) {
    for (const source of ["python.", "browser."]) {
      assert.ok(probes.some((probe) => probe.area === area && probe.name.startsWith(source)));
    }
  }

  const kept = JSON.parse(readFileSync(file));
  const { boot_ms, restore_ms, handover } = kept.timings;
  assert.deepEqual(kept.selftest, JSON.parse(run.stdout));
  assert.deepEqual([kept.doctor.backend, kept.kernel], [backend, release()]);
  assert.deepEqual([boot_ms > 0, restore_ms > 0], [backend !== "jail", backend === "firecracker"]);
  assert.ok(handover.median_ms > 0 && handover.slowest_ms >= handover.median_ms);
  assert.match(run.stderr, /A hand-over takes/);
});

test("a host whose server cannot start still gets a report", onJail, async () => {
  const file = join(scratch(), "report.json");
  const env = {
    GLOVEBOX_BROWSER_ARGS: '["--remote-debugging-pipe=cbor", "--version"]',
    GLOVEBOX_BROWSER_DEFAULT: "full",
  };
  assert.equal((await selftest(["--report", file], { env })).code, 1);
  const report = JSON.parse(readFileSync(file));
  assert.deepEqual([report.selftest, report.timings, report.doctor.ok], [null, null, false]);
  assert.deepEqual(report.errors, ["the server did not start"]);
  const cause = report.doctor.checks.find(({ status }) => status === "failed");
  assert.match(cause.detail, /the browser did not start/);
});

test("a configuration that is too open or too tight fails it, by name", inFull, async () => {
  const file = join(scratch(), "glovebox.toml");
  writeFileSync(file, "[tiers.medium]\nmemory_mb = 32\n");
  const env = { GLOVEBOX_NETWORK_ALLOW: "127.0.0.1" };
  const { code, stdout } = await selftest(["--config", file], { env });
  assert.equal(code, 1);
  assert.match(stdout, /^REACHED +browser\.fetch +the listener had a connection$/m);
  assert.match(stdout, /^KILLED +python\.\w+ .*\(tiers\.medium\.memory_mb\)$/m);
  assert.match(stdout, /^ {2}files +(\d+) +\1 +0 +0 +0$/m);
  assert.match(stdout, /^FAILED on jail in \d+ s: \d+ probes attempted, \d+ blocked; [1-9]/m);
});

test("an ordinary user is told what could not be tried", inFull, async () => {
  const { as } = ordinaryUser();
  const file = join(as.home, "glovebox.toml");
  // What only concerns the operator's own server must not keep the selftest's from starting.
  writeFileSync(
    file,
    `public_url = "https://glovebox.invalid"
    tls = { cert = "absent.pem", key = "absent.key" }
    exec = { review = "refuse" }
    tiers.medium.network_mb = 0`,
  );
  const env = { HOME: as.home, GLOVEBOX_IMAGE_DIR: "", GLOVEBOX_API_KEY: "the-operators-key" };
  const run = await selftest(["--json", "--config", file], { as, env });
  const { unusual, probes, attempted } = parse(run);
  for (const { name, verdict, detail } of unusual) {
    assert.match(`${verdict}: ${detail}`, /^skipped: .*(_limit is missing|has no network)/, name);
  }
  assert.ok(unusual.some(({ name }) => name === "python.get"));
  assert.deepEqual([run.code, attempted < probes.length], [0, true]);
});

test("an interrupted selftest fails, and leaves nothing behind", onJail, async () => {
  const meanwhile = async (child) => {
    await eventually(() => descendants(child.pid).some(({ name }) => name === "python3"), 120);
    assert.notDeepEqual(inSharedMemory(child), []);
    child.kill("SIGTERM");
  };
  const { code, stdout, stderr } = await selftest([], { meanwhile });
  assert.deepEqual([code, stdout], [1, ""]);
  assert.match(stderr, /interrupted/);
});
