// What the host can see of a server's processes.

import { spawnSync } from "node:child_process";
import { closeSync, openSync, readSync, readFileSync, readdirSync } from "node:fs";

function unlessGone(look, nothing) {
  try {
    return look();
  } catch (error) {
    if (["ENOENT", "ESRCH", "ENODEV"].includes(error.code)) return nothing;
    throw error;
  }
}

const MAX_ATTEMPTS = 10;

/**
 * Calls `look` again if a file or a process that it listed was gone before it was read. Skipping
 * the entry instead would miss a file that was only renamed.
 */
export function retryIfGone(look) {
  const gone = Symbol("gone");
  for (let attempt = 1; attempt < MAX_ATTEMPTS; attempt++) {
    const result = unlessGone(look, gone);
    if (result !== gone) return result;
  }
  return look();
}

/** Kills a process that may have ended since it was listed, and returns whether it had not. */
export const killUnlessGone = (pid) => unlessGone(() => process.kill(pid, "SIGKILL"), false);

/** A file's text, or "" if it is gone. */
export const read = (path) => unlessGone(() => readFileSync(path, "utf8"), "");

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
  const [state, parent, started] = [fields[0], Number(fields[1]), fields[19]];
  const reapedTicks = Number(fields[13]) + Number(fields[14]);
  return { pid, name, command, state, parent, started, reapedTicks };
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
export function memory(pids, field = "Pss") {
  return pids.reduce((sum, pid) => sum + mib(`/proc/${pid}/smaps_rollup`, field), 0);
}

/** The same without what is part of `sharedMemory`. */
export const ownMemory = (pids) => memory(pids) - memory(pids, "Pss_Shmem");

/** The host's shared memory in MiB, with the files of every tmpfs, whether they are mapped or not. */
export const sharedMemory = () => mib("/proc/meminfo", "Shmem");

function mib(path, field) {
  return (read(path).match(new RegExp(`^${field}:\\s+(\\d+)`, "m"))?.[1] ?? 0) / 1024;
}

/** The processor time of `pids` and all of their threads, in milliseconds. */
export function processorTime(pids) {
  const threads = pids.flatMap((pid) =>
    unlessGone(() => readdirSync(`/proc/${pid}/task`), []).map((id) => `/proc/${pid}/task/${id}`),
  );
  return threads.reduce((sum, path) => sum + (parseInt(read(`${path}/schedstat`)) || 0), 0) / 1e6;
}

/** The same for the children of `pids` that have ended. */
export function reapedTime(pids) {
  return pids.reduce((sum, pid) => sum + (describe(pid)?.reapedTicks ?? 0) * 10, 0);
}

/** How many descriptors a process holds. */
export function descriptors(pid) {
  return readdirSync(`/proc/${pid}/fd`).length;
}

/** The writable tmpfs mounts of a process, as paths on the host. */
function temporaryFolders(pid) {
  try {
    const mounts = read(`/proc/${pid}/mounts`).matchAll(/^\S+ (\S+) tmpfs rw/gm);
    return [...mounts].map(([, path]) => `/proc/${pid}/root${path}`);
  } catch (error) {
    // A process that has ended has no mount namespace, which Linux reports as EINVAL until the
    // process is reaped.
    if (error.code === "EINVAL") return [];
    throw error;
  }
}

/** For each of `texts`, the `processes` whose writable memory or temporary files hold it. */
export function holders(processes, texts) {
  const found = texts.map(() => new Set());
  const spellings = texts.map((text) => [Buffer.from(text), Buffer.from(text, "utf16le")]);
  const look = (bytes, name) =>
    spellings.forEach((all, at) => all.some((one) => bytes.includes(one)) && found[at].add(name));
  const chunk = Buffer.alloc(16 << 20);
  for (const { pid, name } of processes) {
    const used = read(`/proc/${pid}/smaps`).matchAll(/^(\w+)-(\w+) rw[^]*?^Rss: +(\d+)/gm);
    for (const [, from, to] of [...used].filter((range) => range[3] > 0)) {
      for (
        let at = BigInt(`0x${from}`), end = BigInt(`0x${to}`);
        at < end;
        at += BigInt(chunk.length - 4096)
      ) {
        look(
          chunk.subarray(0, peek(pid, chunk, Math.min(chunk.length, Number(end - at)), at)),
          name,
        );
      }
    }
  }
  for (const { pid, name } of processes.filter(({ pid }) =>
    /^NSpid:.*\t1$/m.test(read(`/proc/${pid}/status`)),
  )) {
    const mounts = temporaryFolders(pid);
    for (const [at, text] of texts.entries()) {
      if (
        mounts.length > 0 &&
        spawnSync("grep", ["-rqsF", "-D", "skip", text, ...mounts]).status === 0
      )
        found[at].add(`the files of ${name}`);
    }
  }
  return found.map((names) => [...names]);
}

/** Memory may be unmapped, or its process gone, by the time that it is read. */
function peek(pid, buffer, length, position) {
  let memory;
  try {
    memory = openSync(`/proc/${pid}/mem`);
    return readSync(memory, buffer, 0, length, position);
  } catch {
    return 0;
  } finally {
    if (memory) closeSync(memory);
  }
}
