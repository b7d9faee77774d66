// The peer: Playwright launching the same Chromium, with the same switches, on the host.

import { chmodSync, readlinkSync } from "node:fs";
import { basename, join } from "node:path";

import { chromium } from "playwright-core";

import { isRoot } from "../support/backend.js";
import { read } from "../support/host.js";
import { scratch } from "../support/server.js";

const NOBODY = 65534;

/** Copies the command line of a browser in one of `server`'s jails. */
export function localBrowser(server) {
  const { pid } = server.processes().find(({ parent }) => parent === server.sandboxes()[0].pid);
  const [, ...ours] = read(`/proc/${pid}/cmdline`).split("\0");
  const shared = ours.filter(
    (word) => word.startsWith("--") && !/^--(proxy|user-data-dir)/.test(word),
  );
  const mount = read(`/proc/${pid}/mountinfo`).match(/ (\S+) \/opt\/headless-shell /)[1];
  const program = join(mount, basename(readlinkSync(`/proc/${pid}/exe`)));

  return async (...more) => {
    const home = scratch();
    chmodSync(home, 0o777);
    // Like Playwright's own command line, it opens no first tab.
    const line = [program, ...shared, `--user-data-dir=${home}`, "--no-startup-window", ...more];
    // Chromium's own sandbox refuses to run as root.
    if (isRoot)
      line.unshift("/usr/bin/setpriv", `--reuid=${NOBODY}`, `--regid=${NOBODY}`, "--clear-groups");
    const [executablePath, ...args] = line;
    const browser = await chromium.launch({
      executablePath,
      args,
      ignoreDefaultArgs: true,
      env: { HOME: home },
    });
    return Object.assign(browser, { home });
  };
}
