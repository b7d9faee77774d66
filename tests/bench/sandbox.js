// How quickly the backend in TEST_BACKEND makes sandboxes and hands sessions over.

import { backend, inLab } from "../support/backend.js";
import { Server } from "../support/server.js";
import { median, percentile, quiet, time } from "./measure.js";

/** An emulated machine gets through few starts, and small ones. */
const isSlow = inLab || (backend === "qemu" && (await isEmulated()));
const [samples, handovers, burst] = isSlow ? [3, 3, 3] : [20, 200, 50];
const limits = isSlow ? { memory_mb: 768, cpus: 1 } : {};
const label = `${backend}${isSlow ? ", emulated" : ""}`;

async function isEmulated() {
  const server = await Server.start({ args: ["--pool", "0"] });
  await server.stop();
  return server.logged("chose a backend")[0].emulated;
}

/** The median time from asking for a sandbox until its agent is ready, by the server's own log. */
async function sandboxTime(snapshots) {
  const server = await Server.start({
    args: ["--pool", "0"],
    config: { limits, vm: { snapshots } },
  });
  for (let i = 0; i < samples; i++) {
    await quiet();
    await server.end(await server.create());
  }
  await server.stop();
  return median(
    server
      .logged("sandbox started")
      .slice(1)
      .map(({ took_us }) => took_us / 1000),
  );
}

export async function boot() {
  const cold = await sandboxTime(false);
  const rows = [{ measure: `boot (${label})`, ours: cold, unit: "ms" }];
  if (backend !== "firecracker") return rows;
  const ours = await sandboxTime(true);
  return [
    ...rows,
    {
      measure: `restore, beside boot (${label})`,
      ours,
      peer: cold,
      unit: "ms",
      under: inLab ? undefined : 15,
    },
  ];
}

export async function handover() {
  const server = await Server.start({ args: ["--pool", "2"], config: { limits } });
  const times = [];
  for (let i = 0; i < handovers; i++) {
    await server.warm(2);
    let session;
    times.push(await time(async () => (session = await server.create())));
    await server.end(session);
  }
  await server.stop();
  return [
    { measure: `hand-over, median (${label})`, ours: median(times), unit: "ms" },
    {
      measure: `hand-over, p99 (${label})`,
      ours: percentile(times, 0.99),
      unit: "ms",
      under: isSlow ? undefined : 30,
    },
  ];
}

export async function rush() {
  const server = await Server.start({
    args: ["--pool", "0", "--max-sessions", `${burst}`],
    config: { limits },
  });
  await quiet();
  const times = await Promise.all(Array.from({ length: burst }, () => time(() => server.create())));
  await server.stop();
  return [
    { measure: `${burst} starts at once, median (${label})`, ours: median(times), unit: "ms" },
    { measure: `${burst} starts at once, last (${label})`, ours: Math.max(...times), unit: "ms" },
  ];
}
