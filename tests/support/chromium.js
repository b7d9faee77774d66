// Runs `glovebox-chromium` as a launcher does.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { dirname, join } from "node:path";

import { Cdp } from "./cdp.js";
import { binary } from "./server.js";
import { eventually } from "./wait.js";

export const standIn = join(dirname(binary), "glovebox-chromium");

/** The environment in which a program's browser runs on `server`. */
export const environment = (server, more) => ({
  PATH: process.env.PATH,
  GLOVEBOX_URL: server.url,
  GLOVEBOX_API_KEY: server.key,
  ...more,
});

export class StandIn {
  stdout = "";
  stderr = "";

  constructor(args, env) {
    this.process = spawn(standIn, args, { env });
    this.process.stdout.on("data", (text) => (this.stdout += text));
    this.process.stderr.on("data", (text) => (this.stderr += text));
    this.exited = once(this.process, "close").then(
      ([code, signal]) => (this.exit = code ?? signal),
    );
  }

  /** Starts one with a debugging port, which is killed when the test `t` ends. */
  static async during(t, args, env) {
    const browser = new StandIn(["--headless", "--remote-debugging-port=0", ...args], env);
    t.after(() => browser.process.kill("SIGKILL"));
    const listening = () => browser.stderr.match(/^DevTools listening on (\S+)\n/m);
    await eventually(() => browser.exit !== undefined || listening(), 60);
    assert.equal(browser.exit, undefined, browser.stderr);
    browser.ws = listening()[1];
    browser.host = new URL(browser.ws).host;
    browser.id = browser.stderr.match(/ses_\w+/)[0];
    return browser;
  }

  connect() {
    return Cdp.connect(this.ws);
  }
}
