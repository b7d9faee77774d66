// A new, minimal system of the host's own release, in a folder. It shares the host's kernel and
// network, and none of its files.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { chmodSync, cpSync, mkdirSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

import { read } from "./host.js";
import { scratch } from "./server.js";

const ENTER = fileURLToPath(new URL("enter.sh", import.meta.url));

/** Runs a program to its end, and returns what it printed. It must succeed. */
export function run(program, args, options) {
  return new Promise((resolve, reject) => {
    execFile(program, args, { maxBuffer: 1 << 28, ...options }, (error, stdout, stderr) => {
      if (!error) return resolve(stdout);
      const output = `${stdout.slice(-3000)}${stderr.slice(-3000)}`;
      reject(new Error(`${program} ${args.join(" ")} failed (${error.code}):\n${output}`));
    }).stdin.end();
  });
}

export class System {
  /** One that is removed when the test `t` ends. */
  static async during(t) {
    const folder = scratch();
    t.after(() => rmSync(folder, { recursive: true, force: true }));
    const system = Object.assign(new System(), { folder, root: join(folder, "root") });
    const release = read("/etc/os-release");
    const [, suite] =
      release.match(/^UBUNTU_CODENAME=(\w+)/m) ?? release.match(/^VERSION_CODENAME=(\w+)/m) ?? [];
    assert.ok(suite, "/etc/os-release names no release");
    const parts = release.includes("UBUNTU_CODENAME") ? "main,universe" : "main";
    const options = ["--variant=apt", `--components=${parts}`, "--dpkgopt=force-unsafe-io"];
    await run("mmdebstrap", [...options, "--include=passwd,mount", suite, system.root]);
    // The root's path on the host then names the same files inside.
    mkdirSync(system.path(dirname(system.root)), { recursive: true });
    symlinkSync("/", system.path(system.root));
    await system.sh("apt-get update");
    return system;
  }

  /** Where the host sees one of its files. */
  path(inside) {
    return join(this.root, inside);
  }

  copy(source, inside) {
    cpSync(source, this.path(inside));
  }

  /** Runs a shell command in it. */
  sh(command, user = "root") {
    const env = { PATH: process.env.PATH, LC_ALL: "C.UTF-8", DEBIAN_FRONTEND: "noninteractive" };
    return run("unshare", ["--mount", ENTER, this.root, user, "bash", "-ec", command], { env });
  }

  /** The options with which `Server.start` runs the `glovebox` on that user's path. */
  server(user, dataDir) {
    const binary = join(this.folder, "glovebox");
    const line = `exec unshare --mount '${ENTER}' '${this.root}' ${user} glovebox "$@"`;
    writeFileSync(binary, `#!/bin/sh\n${line}\n`);
    chmodSync(binary, 0o755);
    const env = { GLOVEBOX_BACKEND: "jail", GLOVEBOX_IMAGE_DIR: "", GLOVEBOX_JAIL_IMAGE: "" };
    return { as: { binary, home: this.path("/tmp") }, dataDir: this.path(dataDir), env, key: null };
  }
}
