// A fleet of the last release, under load, whose nodes are replaced one at a time by this code.

import assert from "node:assert/strict";
import { test } from "node:test";

import { Cdp } from "./support/cdp.js";
import { Fleet, Postgres, S3, hasS3, via } from "./support/fleet.js";
import { Load } from "./support/load.js";
import { cli } from "./support/server.js";
import { Site } from "./support/site.js";
import { eventually } from "./support/wait.js";

const released = process.env.TEST_RELEASED_BINARY;
const skip = !released && "it builds the last release; pass --full in a clone with its history";

const NAMES = ["a", "b", "c"];

test("a fleet of the last release is upgraded under load", { skip }, async (t) => {
  const postgres = await new Postgres().start();
  const s3 = hasS3 ? await new S3().start() : undefined;
  const site = await Site.start();
  const fleet = new Fleet(postgres, s3, {
    args: ["--allow", site.host],
    policy: { "tenants.small.limits": { sessions: 2 } },
    config: { sessions: { max: 6, queue_wait_s: 30, drain_s: 300 } },
  });
  const nodes = [];
  let load;
  t.after(async () => {
    await load?.stop();
    await Promise.allSettled([fleet.stop()]);
    await Promise.all([postgres.stop(), s3?.stop()]);
  });
  for (const name of NAMES) nodes.push(await fleet.start(name, { as: { binary: released } }));
  const { key } = await nodes[0].newKey({ tenant: "small" });
  load = new Load(() => nodes.filter((node) => node.exit === undefined), site, key);

  /** Checks that every node serves a session of every other, over REST and CDP. */
  async function assertEachServesAll() {
    for (const owner of nodes) {
      const session = await owner.create();
      for (const other of nodes) {
        const body = { type: "navigate", url: site.page(`<h1>${other.name}</h1>`) };
        const answer = await other.request("POST", `/v1/sessions/${session.id}/actions`, { body });
        assert.equal(answer.status, 200, JSON.stringify(answer.body));
        const cdp = await Cdp.connect(via(other, session.cdp_url));
        assert.equal(await (await cdp.firstTab()).text(), other.name);
        await cdp.close();
      }
      await owner.end(session);
    }
  }

  await load.completes(4);
  for (const [index, name] of NAMES.entries()) {
    await t.test(`node ${name} drains, and comes back upgraded`, async () => {
      load.phase = `the upgrade of ${name}`;
      const old = nodes[index];
      const held = await Cdp.connect(old.ws);
      const tab = await held.firstTab();
      old.process.kill("SIGTERM");
      await load.completes(2);
      assert.equal(await tab.evaluate("6 * 7"), 42);
      await held.close();
      assert.equal(await old.exited, 0);
      old.assertNoErrorLogged();

      nodes[index] = await fleet.start(name, { dataDir: old.dataDir });
      await assertEachServesAll();
      await load.completes(4);
    });
  }
  await load.stop();
  t.diagnostic(`${load.rounds} rounds of work`);

  await t.test("no request has failed, and no quota was overrun", () => {
    assert.deepEqual(load.failures, []);
    assert.equal(load.mostHeld, 2);
    const dropped = "end_reason IN ('server_shutdown', 'node_lost')";
    assert.equal(fleet.sql(`SELECT count(*) FROM sessions WHERE ${dropped}`), "0");
  });

  await t.test("nothing that either version acknowledged is lost", async () => {
    await load.assertNothingIsLost(nodes[0]);
    const { stdout, stderr } = await cli(["audit", "verify"], fleet.env);
    assert.match(stdout, /Every chain is whole/, stderr);
  });

  await t.test("every slot is free again", async () => {
    await eventually(() => fleet.slotsTaken() === 0, 150);
    await fleet.stop();
  });
});
