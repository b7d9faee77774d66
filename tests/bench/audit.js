// What the audit log costs an action, and how a look-up grows with the log.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";

import { Agent, refOf } from "../support/agent.js";
import { Server } from "../support/server.js";
import { Site } from "../support/site.js";
import { collector } from "../support/traces.js";
import { inTurns, median, quiet, time } from "./measure.js";

const ROUNDS = 100;
const LOOKUPS = 500;

export async function audit() {
  return [...(await overhead()), await lookUp()];
}

/** Nothing turns the log off, so all of a request's span outside its `act` is counted as audit. */
async function overhead() {
  const [site, { env, spans }] = [await Site.start(), await collector()];
  const server = await Server.start({ env, args: ["--pool", "0", "--allow", site.host] });
  const agent = await Agent.start({ after() {} }, server, site);
  const page = await agent.show(
    `<label>Name <input></label><button onclick="count.textContent++">Add</button><p id="count">0</p>`,
  );
  const kinds = {
    "a click": () => ({ type: "click", ref: refOf(page, "Add") }),
    typing: (round) => ({ type: "type", ref: refOf(page, "Name"), text: `Name ${round}` }),
  };
  const took = [];
  await quiet();
  for (const action of Object.values(kinds)) {
    for (let round = 0; round < ROUNDS; round++)
      took.push(await time(() => agent.act(action(round))));
  }
  await server.stop();

  const ms = (span) => Number(BigInt(span.endTimeUnixNano) - BigInt(span.startTimeUnixNano)) / 1e6;
  const acts = spans.filter(({ name }) => name === "act").slice(1);
  assert.equal(acts.length, took.length);
  const around = acts.map(
    (act) => ms(spans.find(({ spanId }) => spanId === act.parentSpanId)) - ms(act),
  );
  return Object.keys(kinds).map((kind, index) => {
    const part = (all) => all.slice(index * ROUNDS, (index + 1) * ROUNDS);
    return {
      measure: `${kind}, beside the same without its audit`,
      ours: part(took),
      peer: part(took.map((ms, round) => ms - around[round])),
      unit: "ms",
      target: 1.05,
    };
  });
}

async function lookUp() {
  const logs = [await filled(1_000_000), await filled(10_000)];
  const sample =
    ({ server, hashes }) =>
    async () => {
      const took = [];
      for (const payload_sha256 of hashes.splice(0, LOOKUPS)) {
        took.push(
          await time(async () => assert.equal((await server.audit({ payload_sha256 })).length, 1)),
        );
      }
      return median(took);
    };
  const [ours, peer] = await inTurns(5, logs.map(sample));
  for (const { server } of logs) await server.stop();
  return {
    measure: "a hash among a million records, beside ten thousand",
    ours,
    peer,
    unit: "ms",
    target: 2,
  };
}

/** A server with `count` made-up records, and the hashes of some that are picked at random. */
async function filled(count) {
  const args = ["--pool", "0"];
  const first = await Server.start({ args });
  await first.stop();
  const input = `.parameter set @count ${count}\n${readFileSync(new URL("records.sql", import.meta.url))}`;
  const hashes = execFileSync("sqlite3", [join(first.dataDir, "state/glovebox.db")], {
    input,
    encoding: "utf8",
  });
  return {
    server: await Server.start({ args, dataDir: first.dataDir }),
    hashes: hashes.trim().split("\n"),
  };
}
