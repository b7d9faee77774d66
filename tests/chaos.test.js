// Three nodes on hosts of their own, under load, while one thing after another goes wrong.

import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { isRoot } from "./support/backend.js";
import { Cdp } from "./support/cdp.js";
import { Fleet, NO_S3, Postgres, S3, hasS3 } from "./support/fleet.js";
import { NEAR, enterOwnNetwork, switchedHosts } from "./support/hosts.js";
import { Load } from "./support/load.js";
import { binary, cli } from "./support/server.js";
import { Site } from "./support/site.js";
import { eventually } from "./support/wait.js";

const skip =
  (!process.env.TEST_FULL && "it is slow; pass --full") ||
  (!isRoot && "making networks needs root") ||
  (!hasS3 && NO_S3);
if (!skip) enterOwnNetwork();

/** PostgreSQL and S3 are here, so a node can lose them and keep its clients. */
const SERVICES = "192.0.2.2";
const ADDRESSES = ["192.0.2.11", "192.0.2.12", "192.0.2.13"];
const LEASE_S = 18;

test("a fleet under load outlasts its faults", { skip }, async (t) => {
  const hosts = await switchedHosts([NEAR, SERVICES], ADDRESSES);
  const [postgres, s3] = [await new Postgres(SERVICES).start(), await new S3(SERVICES).start()];
  const site = await Site.start(undefined, NEAR);
  const fleet = new Fleet(postgres, s3, {
    policy: { "tenants.small.limits": { sessions: 2 }, "tenants.quota.limits": { sessions: 3 } },
    // The load can fill a node. A run, which needs its session's, then waits for a hoarded place.
    config: { sessions: { max: 4, queue_wait_s: 30, drain_s: 300 } },
  });
  const nodes = [];
  let load;
  t.after(async () => {
    await load?.stop();
    await Promise.allSettled([fleet.stop()]);
    await Promise.all([postgres.stop(), s3.stop(), ...hosts.map((host) => host.close())]);
  });
  for (const [index, host] of hosts.entries()) {
    nodes[index] = await fleet.start(`node${index}`, {
      as: { binary: host.wrapper(binary) },
      args: ["--listen", `${host.address}:7878`, "--allow", site.host],
      config: { fleet: { listen: "0.0.0.0:7879", lease_s: LEASE_S } },
    });
  }
  const [small, quota] = await Promise.all(
    ["small", "quota"].map(async (tenant) => (await nodes[0].newKey({ tenant })).key),
  );

  /** One session on each node, with a page whose state shows that it is the same page. */
  async function anchor(index) {
    const cdp = await Cdp.connect(nodes[index].as(quota).ws);
    assert.equal(fleet.nodeOf(cdp), `node${index}`);
    const tab = await cdp.firstTab();
    await tab.evaluate(`window.mark = ${index}`);
    return Object.assign(cdp, {
      check: async () => assert.equal(await tab.evaluate("mark"), index),
    });
  }
  const anchors = [await anchor(0), await anchor(1), await anchor(2)];
  load = new Load(() => nodes.filter((node) => node.exit === undefined), site, small);
  /** Has a fault, and then checks that work goes on and that the anchors have lasted. */
  async function phase(name, fault) {
    await t.test(name, async () => {
      load.phase = name;
      await fault();
      await load.completes(4);
      for (const cdp of anchors) await cdp.check();
    });
    load.phase = "calm";
  }
  const failures = (name) => load.failures.filter(({ phase }) => phase === name);
  const lostAnchor = async (index, witness) => {
    const { end_reason } = await witness.ended(anchors[index]);
    assert.equal(end_reason, "node_lost");
  };
  /** The fault may have had a node say that it could not write its audit log, and nothing else. */
  const excuse = (node) =>
    (node.log = node.log.replace(/^.*audit log cannot be written.*\n/gm, ""));
  async function replace(index) {
    nodes[index] = await nodes[index].again();
    anchors[index] = await anchor(index);
  }
  await load.completes(4);

  await phase("a node is killed", async () => {
    await nodes[0].crash({ launcherToo: false });
    await load.completes(2);
    await lostAnchor(0, nodes[1].as(quota));
    await replace(0);
  });

  await phase("a node is cut off from all but its clients", async () => {
    hosts[1].cutOffFrom([SERVICES, ADDRESSES[0], ADDRESSES[2]]);
    await eventually(async () => (await nodes[1].request("GET", "/healthz")).status === 503);
    assert.equal((await nodes[1].request("POST", "/v1/sessions")).status, 503);
    const secret = (node, host) =>
      node.request("PUT", "/v1/secrets/contested", { body: { value: "v", hosts: [host] } });
    const stale = secret(nodes[1], "stale.test").catch(() => ({ status: 503 }));
    // Its browser must be gone by the time that the tenant's third place is given to another.
    const successor = await eventually(async () => {
      const { status, body } = await nodes[0].as(quota).request("POST", "/v1/sessions");
      return status === 201 && body;
    }, 3 * LEASE_S);
    assert.deepEqual(
      nodes[1].processes().filter(({ name }) => /chrom/.test(name)),
      [],
    );
    await nodes[0].as(quota).end(successor);
    await lostAnchor(1, nodes[0].as(quota));
    assert.equal((await secret(nodes[0], "fresh.test")).status, 200);
    assert.match((await anchors[1].closed).reason, /^node_lost/);
    hosts[1].drop();
    assert.equal(await nodes[1].exited, 1);
    assert.equal((await stale).status, 503);
    await replace(1);
    assert.deepEqual((await nodes[1].get("/v1/secrets/contested")).hosts, ["fresh.test"]);
  });

  await phase("PostgreSQL restarts", async () => {
    await postgres.stop();
    await postgres.start();
  });

  await phase("PostgreSQL is down for longer than a lease", async () => {
    await postgres.stop();
    await sleep(1500 * LEASE_S);
    for (const cdp of anchors) await cdp.check();
    await postgres.start();
    await sleep(1500 * LEASE_S);
    nodes.forEach(excuse);
  });

  await phase("S3 stops", async () => {
    await s3.stop();
    await eventually(() => failures("S3 stops").length >= 3, 120);
    await s3.start();
  });
  await t.test("without S3 only checkpoints have failed", () => {
    const others = failures("S3 stops").filter(
      ({ message }) => !/checkpoints: storage_unavailable/.test(message),
    );
    assert.deepEqual(others, []);
  });

  await phase("the nodes are restarted in turn", async () => {
    for (const [index, node] of nodes.entries()) {
      node.process.kill("SIGTERM");
      await load.completes(2);
      await anchors[index].check();
      await anchors[index].close();
      assert.equal(await node.exited, 0);
      await replace(index);
    }
  });
  await load.stop();
  await Promise.all(anchors.map((cdp) => cdp.close()));
  const [node] = nodes;
  t.diagnostic(`${load.rounds} rounds of work`);
  for (const { phase, message } of load.failures)
    t.diagnostic(`${phase}: ${message.split("\n")[0]}`);

  await t.test("calm times and the restarts have dropped nothing", () => {
    assert.deepEqual([...failures("calm"), ...failures("the nodes are restarted in turn")], []);
    assert.equal(
      fleet.sql("SELECT count(*) FROM sessions WHERE end_reason = 'server_shutdown'"),
      "0",
    );
  });

  await t.test("no quota was overrun", () => assert.equal(load.mostHeld, 2));

  await t.test("nothing that was acknowledged is lost", async () => {
    await load.assertNothingIsLost(node);
    const { stdout, stderr } = await cli(["audit", "verify"], fleet.env);
    assert.match(stdout, /Every chain is whole/, stderr);
  });

  await t.test("nothing has leaked", async () => {
    await eventually(() => fleet.slotsTaken() === 0, 150);
    for (const { dataDir } of nodes) {
      await eventually(
        () => !readdirSync(join(dataDir, "state/files")).some((name) => /^ses_/.test(name)),
      );
    }
    await fleet.stop();
    assert.equal(fleet.sql("SELECT count(*) FROM nodes"), "0");
  });
});
