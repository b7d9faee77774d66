// Runs over HTTP, beside bubblewrap starting the same interpreter.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { promisify } from "node:util";

import { coder, printed } from "../support/code.js";
import { Server } from "../support/server.js";
import { inTurns, percentile, quiet, time } from "./measure.js";

const JAIL = "--unshare-all --die-with-parent --ro-bind / / --proc /proc --dev /dev --tmpfs /tmp";
const PANDAS = "import pandas; print(pandas.Series([1, 2, 3]).sum())";
const BUSY = "print(sum(n * n for n in range(30_000_000)))";

const output = async (...words) => (await promisify(execFile)(words[0], words.slice(1))).stdout;
const bare = (code) => output("/usr/bin/python3", "-c", code);
const wrapped = (code) => output("bwrap", ...JAIL.split(" "), "/usr/bin/python3", "-c", code);

export async function code() {
  const server = await Server.start({
    args: ["--pool", "0"],
    config: { exec: { warm: ["python"] } },
  });
  const exec = async (text) => printed(await coder(server).python(text));
  const warm = () => server.gauge("interpreters_ready", 2);

  const rows = [];
  for (const [measure, text, local, rounds, target] of [
    ["`print(1)`, beside bubblewrap", "print(1)", wrapped, 20, 0.7],
    ["a pandas one-liner, beside bubblewrap", PANDAS, wrapped, 7, 0.3],
    ["CPU-bound work, beside a bare interpreter", BUSY, bare, 15, 1.05],
  ]) {
    const expected = await bare(text);
    const timed = (run) => async () => {
      await warm();
      return time(async () => assert.equal(await run(text), expected));
    };
    const [ours, peer] = await inTurns(rounds, [timed(exec), timed(local)]);
    rows.push({ measure, ours, peer, unit: "ms", target });
  }

  const rush = (run) => async () => {
    await warm();
    await quiet();
    const one = (_, n) => time(async () => assert.equal(await run(`print(${n})`), `${n}\n`));
    return Promise.all(Array.from({ length: 100 }, one));
  };
  const [ours, peer] = await inTurns(3, [rush(exec), rush(wrapped)]);
  await server.stop();
  const spread = [50, 95, 99].map((share) => ({
    measure: `100 runs at once, p${share}, beside bubblewrap`,
    ours: ours.map((times) => percentile(times, share / 100)),
    peer: peer.map((times) => percentile(times, share / 100)),
    unit: "ms",
  }));
  return [...rows, ...spread];
}
