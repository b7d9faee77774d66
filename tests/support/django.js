// Django's admin: a real application to log in to.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { createInterface } from "node:readline";

import { inCheckout } from "./sdk.js";
import { scratch } from "./server.js";

export class Django {
  /** It runs until the process ends. */
  static async start() {
    const database = join(scratch(), "admin.db");
    const args = [inCheckout("tests/support/admin.py"), database];
    const child = spawn(inCheckout("target/python/bin/python"), args, {
      stdio: ["ignore", "pipe", "ignore"],
    });
    process.on("exit", () => child.kill());
    // Unbuffered, Python writes the line's end apart, and would die if the pipe were closed by then.
    const lines = createInterface(child.stdout);
    const [port] = await Promise.race([once(lines, "line"), once(lines, "close")]);
    if (!port) throw new Error("Django did not start; `cargo xtask test` installs it");
    child.stdout.destroy();
    child.unref();
    const host = `127.0.0.1:${port}`;
    return Object.assign(new Django(), { host, database, url: `http://${host}/admin/` });
  }

  /** The whole database, as SQL. */
  dump() {
    return this.#withDatabase("print(*database.iterdump())");
  }

  execute(sql) {
    this.#withDatabase("database.executescript(sys.argv[2])", sql);
  }

  #withDatabase(code, ...words) {
    const script = `import sqlite3, sys\ndatabase = sqlite3.connect(sys.argv[1])\n${code}`;
    const python = inCheckout("target/python/bin/python");
    return execFileSync(python, ["-c", script, this.database, ...words], { encoding: "utf8" });
  }

  async logIn(agent) {
    await agent.act({ type: "navigate", url: this.url });
    await agent.act({ type: "type", ref: "#id_username", text: "admin" });
    await agent.act({ type: "type", ref: "#id_password", text: "admin", submit: true });
  }
}
