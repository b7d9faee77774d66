// The SDKs, installed from the checkout into a new folder as a user would, without a registry.

import { execFile } from "node:child_process";
import { cpSync, existsSync, mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

import { scratch } from "./server.js";

export const inCheckout = (path) => fileURLToPath(new URL(`../../${path}`, import.meta.url));

export class Project {
  folder = scratch();

  constructor(server) {
    this.env = {
      PATH: process.env.PATH,
      HOME: this.folder,
      PYTHONPATH: join(this.folder, "site-packages"),
      GLOVEBOX_URL: server.url,
      GLOVEBOX_API_KEY: server.key,
    };
    cpSync(inCheckout("examples"), join(this.folder, "examples"), { recursive: true });
  }

  /** Returns what the program printed, or throws that. */
  async run(program, args, env) {
    const options = { cwd: this.folder, env: { ...this.env, ...env } };
    try {
      return (await promisify(execFile)(program, args, options)).stdout;
    } catch (error) {
      error.message += error.stdout;
      throw error;
    }
  }

  /** `environment` is one of those that `cargo xtask test` makes in `target`. */
  python(args, { environment = "python", env } = {}) {
    const python = inCheckout(`target/${environment}/bin/python`);
    if (!existsSync(python)) throw new Error(`${python} is missing; \`cargo xtask test\` makes it`);
    return this.run(python, args, env);
  }

  async installPython() {
    const flags = ["--no-index", "--no-deps", "--no-build-isolation", "--target", "site-packages"];
    await this.python(["-m", "pip", "install", ...flags, inCheckout("sdk/python")]);
  }

  /** `linked` names what it borrows from the tests' own `node_modules`. */
  async installTypescript(...linked) {
    writeFileSync(join(this.folder, "package.json"), '{ "type": "module" }');
    // With a copy instead of a link, only what the package lists is there.
    const flags = ["--offline", "--install-links", "--no-audit", "--no-update-notifier"];
    await this.run("npm", ["install", ...flags, inCheckout("sdk/typescript")]);
    for (const name of [".bin", "@types", ...linked]) {
      const link = join(this.folder, "node_modules", name);
      mkdirSync(dirname(link), { recursive: true });
      symlinkSync(inCheckout(`tests/node_modules/${name}`), link);
    }
  }

  /** Checks a TypeScript file's types, and writes beside it what Node 20 can run. */
  compile(file) {
    const flags = ["--strict", "--target", "es2022", "--module", "nodenext", "--types", "node"];
    return this.run("node_modules/.bin/tsc", [...flags, file]);
  }
}
