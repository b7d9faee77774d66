// Waiting for things, with deadlines that stretch on an emulated machine.

import { setTimeout as sleep } from "node:timers/promises";

/** How many times slower than a real machine the one under test is. */
export const slowness = Number(process.env.TEST_SLOWNESS ?? 1);

/** Asks `probe` until it answers something truthy, and returns that. */
export async function eventually(probe, seconds = 30) {
  const deadline = Date.now() + seconds * 1000 * slowness;
  for (;;) {
    const answer = await probe();
    if (answer) return answer;
    if (Date.now() > deadline) throw new Error(`gave up waiting for ${probe}`);
    await sleep(20 * slowness);
  }
}
