// Fast mode, beside sessions that each have a browser.

import { Cdp } from "../support/cdp.js";
import { ownMemory, sharedMemory } from "../support/host.js";
import { Server } from "../support/server.js";
import { Site } from "../support/site.js";
import { MB_IN_MIB, quiet, thrice, time } from "./measure.js";

const SESSIONS = 20;

/** The time and the memory that each takes, when all are opened in a row and load a page. */
async function open(site, request) {
  const config = { limits: { sessions_per_browser: 10 } };
  const before = sharedMemory();
  const server = await Server.start({ args: ["--pool", "0", "--allow", site.host], config });
  await quiet();
  const took = await time(async () => {
    for (let i = 0; i < SESSIONS; i++) {
      const cdp = await Cdp.connect((await server.create(request)).cdp_url);
      await (await cdp.firstTab()).goto(site.url());
    }
  });
  await quiet();
  const pids = [server.process, ...server.processes()].map(({ pid }) => pid);
  const held = (ownMemory(pids) + sharedMemory() - before) * MB_IN_MIB;
  await server.stop();
  return [took / SESSIONS, held / SESSIONS];
}

export const shared = thrice(async () => {
  const site = await Site.start();
  const [ours, peer] = [await open(site, { min_isolation: "shared" }), await open(site, {})];
  return [
    {
      measure: "fast mode: start and load a page, with no pool",
      ours: ours[0],
      peer: peer[0],
      unit: "ms",
    },
    { measure: "fast mode: memory of a session", ours: ours[1], peer: peer[1], unit: "MB" },
  ];
});
