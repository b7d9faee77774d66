// A Firecracker machine that is paused on one node's disk, and is reached through another node.

import assert from "node:assert/strict";
import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";

import { Agent } from "./support/agent.js";
import { backend, onlyIf } from "./support/backend.js";
import { assertHas } from "./support/code.js";
import { Fleet, Postgres } from "./support/fleet.js";
import { Site } from "./support/site.js";
import { eventually } from "./support/wait.js";

/** An emulated host that is writing a snapshot renews no shorter lease in time. */
const LEASE_S = 90;

let options = onlyIf(existsSync("/opt/postgres"), "the lab gets PostgreSQL only with micromamba");
if (backend !== "firecracker") options = { skip: "it runs in `cargo xtask lab`" };

describe("a machine on a node's disk", options, () => {
  let postgres, fleet, owner, other, agent;
  const post = async (path, body) => (await other.request("POST", path, { body })).body;
  const files = () => readdirSync(join(owner.dataDir, "state/paused"));

  before(async () => {
    postgres = await new Postgres().start();
    fleet = new Fleet(postgres, undefined, { policy: { "tenants.small.limits": { sessions: 1 } } });
    const config = {
      fleet: { lease_s: LEASE_S },
      limits: { memory_mb: 768, cpus: 1 },
      exec: { pool: 0 },
    };
    const jails = { GLOVEBOX_BACKEND: "jail", GLOVEBOX_JAIL_IMAGE: "true" };
    owner = await fleet.start("owner", { config });
    other = await (await fleet.start("other", { config, env: jails })).newKey({ tenant: "small" });
    const wanted = { min_isolation: "microvm", timeout_s: 86_400 };
    agent = await Agent.start({ after() {} }, other, await Site.start(), wanted);
    await agent.evaluate('window.word = "kept"');
  });
  after(async () => {
    await fleet.stop();
    await postgres.stop();
  });

  async function assertWaitsAndResumes() {
    assertHas(await other.get(agent.route), { state: "paused" });
    assertHas(await post(`${agent.route}/resume`), { code: "node_unavailable" });
    assertHas(await post("/v1/sessions"), { status: 429 });
    owner = await owner.again();
    await agent.turn("resume");
    assert.equal(await agent.evaluate("word"), "kept");
  }

  test("waits for its node to restart, and keeps its place in the quota", async () => {
    assert.equal(fleet.nodeOf(agent.session), "owner");
    await agent.turn("pause");
    await owner.stop("SIGTERM");
    await assertWaitsAndResumes();
  });

  test("waits for a node that has died and lost its lease", async () => {
    await agent.turn("pause");
    await owner.crash({ launcherToo: false });
    await eventually(() => fleet.sql("SELECT count(*) FROM nodes") === "1", LEASE_S);
    await assertWaitsAndResumes();
  });

  test("is deleted while its node is away, which then removes its file", async () => {
    await agent.turn("pause");
    await owner.stop("SIGTERM");
    await other.end(agent.session);
    assertHas(await other.get(agent.route), { end_reason: "deleted" });
    assert.equal(fleet.slotsTaken(), 0);
    assert.equal(files().length, 1);
    owner = await owner.again();
    await eventually(() => files().length === 0);
  });
});
