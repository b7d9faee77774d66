// Timing two things fairly on a small, noisy machine.

import { cpus } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";

export const MB_IN_MIB = 2 ** 20 / 1e6;

export function percentile(samples, share) {
  return samples.toSorted((a, b) => a - b)[Math.ceil(samples.length * share) - 1];
}

export const median = (samples) => percentile(samples, 0.5);

/** How long `work` takes, in milliseconds. */
export async function time(work) {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

/** Waits until the processors are nearly idle, so that no sample pays for the one before. */
export async function quiet() {
  const idle = () => cpus().reduce((sum, { times }) => sum + times.idle, 0) / cpus().length;
  for (let tries = 0; tries < 50; tries++) {
    const before = idle();
    await sleep(100);
    if (idle() - before >= 90) return;
  }
}

/** The samples of each sampler. They take turns, and their first round is thrown away. */
export async function inTurns(rounds, samplers) {
  const samples = samplers.map(() => []);
  for (let round = 0; round <= rounds; round++) {
    for (const [index, sample] of samplers.entries()) {
      await quiet();
      samples[index].push(await sample());
    }
  }
  return samples.map((series) => series.slice(1));
}

/** Makes a benchmark whose rows have samples from one whose rows have single figures. */
export const thrice = (benchmark) => async () => {
  const runs = [await benchmark(), await benchmark(), await benchmark()];
  return runs[0].map((row, index) => {
    const samples = (side) =>
      row[side] === undefined ? undefined : runs.map((rows) => rows[index][side]);
    return { ...row, ours: samples("ours"), peer: samples("peer") };
  });
};
