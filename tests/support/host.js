// What the host can see of a server's processes.

import { readFileSync, readdirSync } from "node:fs";

/** A file's text, or "" if it is gone. */
export function read(path) {
  try {
    return readFileSync(path, "utf8");
  } catch (error) {
    if (["ENOENT", "ESRCH", "ENODEV"].includes(error.code)) return "";
    throw error;
  }
}

/** The fields of /proc/PID/status. */
export function status(pid) {
  const lines = read(`/proc/${pid}/status`).split("\n");
  return Object.fromEntries(lines.map((line) => line.split(/:\s*/, 2)));
}

/** A process. `started` tells it from a later one with the same id. */
function describe(pid) {
  const [, name, rest] = read(`/proc/${pid}/stat`).match(/\((.*)\) (.*)/s) ?? [];
  if (!rest) return undefined;
  const fields = rest.split(" ");
  const command = read(`/proc/${pid}/cmdline`).replaceAll("\0", " ");
  return { pid, name, command, state: fields[0], parent: Number(fields[1]), started: fields[19] };
}

/** Every process below `root`, parents first. */
export function descendants(root) {
  const pids = readdirSync("/proc").map(Number).filter(Boolean);
  const all = pids.map(describe).filter(Boolean);
  const below = (pid) => all.filter((p) => p.parent === pid).flatMap((p) => [p, ...below(p.pid)]);
  return below(root);
}

/** Those of `processes` that still run. */
export function survivors(processes) {
  return processes.filter(({ pid, started }) => {
    const now = describe(pid);
    return now?.started === started && now.state !== "Z";
  });
}

/** The proportional share of memory of `pids`, in MiB. */
export function memory(pids) {
  const kib = (pid) => Number(read(`/proc/${pid}/smaps_rollup`).match(/^Pss:\s+(\d+)/m)?.[1] ?? 0);
  return pids.reduce((sum, pid) => sum + kib(pid), 0) / 1024;
}

/** How many descriptors a process holds. */
export function descriptors(pid) {
  return readdirSync(`/proc/${pid}/fd`).length;
}
