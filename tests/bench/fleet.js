// What a fleet costs: one more hop for a client, and work for the database.

import { Cdp } from "../support/cdp.js";
import { Fleet, Postgres, via } from "../support/fleet.js";
import { descendants, processorTime, read, reapedTime } from "../support/host.js";
import { Site } from "../support/site.js";
import { inTurns, median, quiet, time } from "./measure.js";

const SESSIONS = 40;
const PAST = 100_000;

export async function forward() {
  const postgres = await new Postgres().start();
  const fleet = new Fleet(postgres);
  const [owner, other] = [await fleet.start("owner"), await fleet.start("other")];
  const sampler = async (node) => {
    const tab = await (await Cdp.connect(via(node, (await owner.create()).cdp_url))).newTab();
    return async () => {
      const samples = [];
      for (let i = 0; i < 200; i++) samples.push(await time(() => tab.evaluate("1")));
      return median(samples) * 1000;
    };
  };
  const [ours, peer] = await inTurns(30, [await sampler(other), await sampler(owner)]);
  await fleet.stop();
  await postgres.stop();
  return [{ measure: "CDP round trip through another node", ours, peer, unit: "µs", target: 2 }];
}

/** PostgreSQL's own counts, for sessions that are created, load a page, are read and are deleted. */
export async function queries() {
  const [postgres, site] = [await new Postgres().start(), await Site.start()];
  // A long lease keeps renewals, which come with time and not with sessions, out of the count.
  const config = { fleet: { lease_s: 3600 } };
  const policy = { "tenants.default.limits": { sessions: 100 } };
  const fleet = new Fleet(postgres, undefined, { policy, args: ["--allow", site.host] });
  const nodes = [await fleet.start("n0", { config })];
  fleet.sql("CREATE EXTENSION pg_stat_statements");

  const size = () => Number(fleet.sql("SELECT pg_database_size(current_database())"));
  const cpu = () => {
    const pids = descendants(postgres.process.pid).map(({ pid }) => pid);
    return processorTime(pids) + reapedTime(pids);
  };
  async function perSession() {
    await quiet();
    fleet.sql("SELECT pg_stat_statements_reset()");
    const before = cpu();
    for (let i = 0; i < SESSIONS; i++) {
      const node = (step) => nodes[(i + step) % nodes.length];
      const session = await node(0).create();
      const body = { type: "navigate", url: site.url() };
      await node(1).request("POST", `/v1/sessions/${session.id}/actions`, { body });
      await node(2).get(`/v1/sessions/${session.id}/snapshot`);
      await node(3).end(session);
    }
    await quiet();
    const spent = cpu() - before;
    const totals = `SELECT sum(calls), sum(shared_blks_hit + shared_blks_read), sum(wal_bytes)
      FROM pg_stat_statements WHERE query NOT LIKE '%pg_stat_statements%'`;
    const all = [...fleet.sql(totals).split("|"), spent].map((total) => total / SESSIONS);
    return { calls: all[0], pages: all[1], wal: all[2], cpu: all[3] };
  }

  await perSession();
  const one = await perSession();
  for (const name of ["n1", "n2", "n3"]) nodes.push(await fleet.start(name, { config }));
  const four = await perSession();
  const empty = size();
  fleet.sql(read(new URL("past.sql", import.meta.url)).replaceAll(":count", PAST));
  const bytes = (size() - empty) / PAST;
  // PostgreSQL would do these in the background, on the next sessions' account.
  for (const chore of ["VACUUM", "CHECKPOINT"]) fleet.sql(chore);
  const old = await perSession();
  await fleet.stop();
  await postgres.stop();

  const unit = "statements";
  return [
    {
      measure: "a session, on 4 nodes beside 1",
      ours: four.calls,
      peer: one.calls,
      unit,
      target: 1.05,
    },
    {
      measure: `a session, after ${PAST} others beside 120`,
      ours: old.calls,
      peer: four.calls,
      unit,
      target: 1.05,
    },
    { measure: "the same, in pages touched", ours: old.pages, peer: four.pages, unit: "pages" },
    { measure: "PostgreSQL's processor time for a session", ours: old.cpu, unit: "ms" },
    { measure: "its write-ahead log for a session", ours: one.wal / 1024, unit: "KiB" },
    { measure: "its tables and indexes for a past session", ours: bytes / 1024, unit: "KiB" },
  ];
}
