// An operator at the console, in a real Chromium.

import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";

import { Person, becomes } from "./viewer.js";

export class Operator {
  /** The method, the path and the status of each request to the API that has been answered. */
  answers = [];

  /** Opens the console without a key, until the test `t` ends. */
  static async open(t, browser, url, { before, ...options } = {}) {
    const operator = new Operator();
    const listen = async (page) => {
      page.on("response", (response) => {
        const { pathname } = new URL(response.url());
        const method = response.request().method();
        if (pathname.startsWith("/v1/")) {
          operator.answers.push({ method, path: pathname, status: response.status() });
        }
      });
      await before?.(page);
    };
    const { page, context } = await Person.open(t, browser, url, { before: listen, ...options });
    return Object.assign(operator, { page, context });
  }

  /** Opens an address of the console with the client's key, and waits until updates arrive. */
  static async signedIn(t, browser, client, { address = "", ...options } = {}) {
    const url = `${client.url}/?token=${encodeURIComponent(client.key)}${address}`;
    const operator = await Operator.open(t, browser, url, options);
    await operator.sees("#health", "Healthy");
    return operator;
  }

  async signIn(key) {
    await this.page.getByLabel("API key").fill(key);
    await this.page.keyboard.press("Enter");
  }

  /** Waits until the element is shown with these words. */
  sees(selector, words) {
    return this.page.locator(selector).filter({ hasText: words }).first().waitFor();
  }

  /** Waits until the section or the table with this name is shown with these words. */
  seesIn(name, words) {
    return this.sees(`[aria-label="${name}"]`, words);
  }

  /** Waits until the elements have exactly these texts. */
  seesAll(selector, expected) {
    return becomes(() => this.page.locator(selector).allTextContents(), expected);
  }

  /** Presses a button: the dialog's, if one is open. */
  async press(name) {
    const dialog = this.page.locator("dialog[open]");
    const within = (await dialog.count()) > 0 ? dialog : this.page;
    await within.getByRole("button", { name, exact: true }).click();
  }

  follow(name) {
    return this.page.getByRole("link", { name, exact: true }).click();
  }

  fill(label, text) {
    return this.page.getByRole("textbox", { name: label, exact: true }).fill(text);
  }

  choose(label, option) {
    return this.page.getByRole("combobox", { name: label, exact: true }).selectOption(option);
  }

  /** Presses a button, and returns the name and the bytes of the file that it saves. */
  async download(name) {
    const [download] = await Promise.all([this.page.waitForEvent("download"), this.press(name)]);
    return { name: download.suggestedFilename(), bytes: readFileSync(await download.path()) };
  }

  clipboard() {
    return this.page.evaluate(() => navigator.clipboard.readText());
  }

  /** Waits until the middle of a picture or a video has this colour. */
  async seesColour(selector, expected) {
    await this.page.waitForFunction(
      ([selector, expected]) => {
        const picture = document.querySelector(selector);
        if (!(picture?.naturalWidth || (picture?.readyState >= 2 && !picture.seeking)))
          return false;
        const context = new OffscreenCanvas(1, 1).getContext("2d");
        context.drawImage(picture, -300, -200);
        const seen = context.getImageData(0, 0, 1, 1).data;
        return expected.every((value, index) => Math.abs(value - seen[index]) < 20);
      },
      [selector, expected],
    );
  }
}

/** Runs a statement on a server's own database, as someone with access to its disk could. */
export function runSql(server, statement) {
  const database = join(server.dataDir, "state/glovebox.db");
  return execFileSync("sqlite3", ["-cmd", ".timeout 5000", database, statement], {
    encoding: "utf8",
  });
}

/** Stores copies of an ended session in a tenant. Each has a `metadata`, a `time` and a `reason`. */
export function storeSessions(server, original, tenant, copies) {
  const rows = JSON.stringify(copies).replaceAll("'", "''");
  runSql(
    server,
    `INSERT INTO sessions (id, tenant, node, created_at, facts, ended_at, end_reason, end_detail)
    SELECT 'ses_' || lower(hex(randomblob(10))), '${tenant}', node, copy.value ->> 'time',
      json_set(facts, '$.metadata', copy.value -> 'metadata'), (copy.value ->> 'time') + 65000,
      copy.value ->> 'reason', coalesce(copy.value ->> 'detail', end_detail)
    FROM sessions, json_each('${rows}') AS copy WHERE sessions.id = '${original.id}'`,
  );
}
