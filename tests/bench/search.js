// How long the console's lists take among many sessions.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";

import { Server } from "../support/server.js";
import { inTurns, time } from "./measure.js";

const SESSIONS = 100_000;
const ROUNDS = 10;

/** The last two have to look at every session. */
const SEARCHES = [
  { what: "a word that many have", query: "q=team%3Dteam-7", found: 50 },
  { what: "the name of the oldest", query: "q=checkout+000001", found: 1 },
  { what: "an end reason that none has", query: "end_reason=out_of_memory", found: 0 },
];

export async function search() {
  const server = await filled();
  const list = (query, found) => () =>
    time(async () => assert.equal((await server.get(`/v1/sessions?${query}`)).items.length, found));
  // Without a search, finding a session means reading pages, and this is the first of a hundred.
  const largestPage = list("limit=1000", 1000);
  const searches = SEARCHES.map(({ query, found }) => list(`${query}&limit=50`, found));
  const [peer, ...samples] = await inTurns(ROUNDS, [largestPage, ...searches]);
  await server.stop();
  return SEARCHES.map(({ what }, index) => ({
    measure: `${what} among 100,000 sessions, beside listing 1,000`,
    ours: samples[index],
    peer,
    unit: "ms",
    target: 2,
  }));
}

async function filled() {
  const args = ["--pool", "0"];
  const first = await Server.start({ args });
  await first.end(await first.create());
  await first.stop();
  const script = readFileSync(new URL("sessions.sql", import.meta.url));
  const input = `.parameter set @count ${SESSIONS}\n${script}`;
  execFileSync("sqlite3", [join(first.dataDir, "state/glovebox.db")], { input });
  return Server.start({ args, dataDir: first.dataDir });
}
