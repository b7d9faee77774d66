// The peer: the same Chromium, with the same switches but no proxy, on the host.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, readlinkSync } from "node:fs";
import { basename, join } from "node:path";

import { chromium } from "playwright-core";

import { isRoot } from "../support/backend.js";
import { Cdp } from "../support/cdp.js";
import { read } from "../support/host.js";
import { Server, scratch } from "../support/server.js";
import { eventually } from "../support/wait.js";
import { time } from "./measure.js";

const NOBODY = 65534;
const PIPE = "--remote-debugging-pipe";

export class LocalBrowser {
  /** Copies the command line of a browser in a jail. */
  static async find() {
    const server = await Server.start();
    const { pid } = server.processes().find(({ parent }) => parent === server.sandboxes()[0].pid);
    const [, ...ours] = read(`/proc/${pid}/cmdline`).split("\0");
    const switches = ours.filter((word) =>
      /^--(?!proxy|user-data-dir|remote-debug|no-startup)/.test(word),
    );
    const mount = read(`/proc/${pid}/mountinfo`).match(/ (\S+) \/opt\/headless-shell /)[1];
    const program = join(mount, basename(readlinkSync(`/proc/${pid}/exe`)));
    await server.stop();
    return Object.assign(new LocalBrowser(), { program, switches });
  }

  /** As Playwright launches it. */
  launch() {
    return chromium.launch(this.launchOptions());
  }

  launchOptions() {
    const { program, args, env } = this.#command(PIPE);
    return { executablePath: program, args, env, ignoreDefaultArgs: true };
  }

  /** The same with a tab in its default context, as a session has, for `inFirstTab`. */
  async launchWithTab() {
    const { program, args, env } = this.#command(PIPE, "about:blank");
    const options = { executablePath: program, args, env, ignoreDefaultArgs: true, viewport: null };
    return (await chromium.launchPersistentContext(env.HOME, options)).browser();
  }

  /** With a bare client on Chromium's own WebSocket. `downloads` is a folder that it can write. */
  async connect() {
    const { program, args, env } = this.#command("--remote-debugging-port=0");
    const child = spawn(program, args, { env, stdio: "ignore" });
    const address = await eventually(() => read(join(env.HOME, "DevToolsActivePort")));
    const cdp = await Cdp.connect(`ws://127.0.0.1:${address.replace("\n", "")}`);
    const stop = () => Promise.all([once(child, "exit"), child.kill()]);
    return { cdp, stop, downloads: env.HOME };
  }

  /** The milliseconds from starting it to its first answer. */
  async firstAnswer() {
    const { program, args, env } = this.#command(PIPE);
    let child;
    const took = await time(async () => {
      child = spawn(program, args, { env, stdio: ["ignore", "ignore", "ignore", "pipe", "pipe"] });
      child.stdio[3].write('{"id":1,"method":"Browser.getVersion"}\0');
      await once(child.stdio[4], "data");
    });
    await Promise.all([once(child, "exit"), child.kill()]);
    return took;
  }

  /** Like Playwright's own command line, it opens no first tab by default. */
  #command(debugging, firstTab = "--no-startup-window") {
    // In memory, as a sandbox's folders are.
    const home = scratch("/dev/shm");
    chmodSync(home, 0o777);
    const own = [debugging, `--user-data-dir=${home}`, firstTab];
    // Chromium's own sandbox refuses to run as root.
    const user = ["/usr/bin/setpriv", `--reuid=${NOBODY}`, `--regid=${NOBODY}`, "--clear-groups"];
    const [program, ...args] = [...(isRoot ? user : []), this.program, ...this.switches, ...own];
    return { program, args, env: { HOME: home } };
  }
}

/** Loads `url` in a new page, as a script that was written for `launch()` does. */
export async function inNewPage(opening, url) {
  const browser = await opening;
  await (await browser.newPage()).goto(url);
  return browser;
}

/** Loads it in the tab that a session starts with. */
export async function inFirstTab(opening, url) {
  const browser = await opening;
  await browser.contexts()[0].pages()[0].goto(url);
  return browser;
}
