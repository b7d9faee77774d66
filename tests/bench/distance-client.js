// A user's Playwright script, which opens a form and makes twelve calls. It runs in one of several ways,
// and prints how many milliseconds that took.

import assert from "node:assert/strict";
import { fileURLToPath } from "node:url";

import { chromium } from "playwright-core";

import { coder, printed } from "../support/code.js";
import { Server } from "../support/server.js";
import { LocalBrowser } from "./local.js";
import { quiet, time } from "./measure.js";

async function script(page, url) {
  await page.goto(url);
  await page.locator("#exampleInputEmail1").fill("ada@example.com");
  await page.locator("#exampleInputPassword1").fill("secret");
  await page.getByLabel("Check me out").check();
  await page.locator("#inputEmail3").fill("grace@example.com");
  await page.locator("#inputPassword3").fill("another");
  await page.getByLabel("Remember me").check();
  await page.locator("textarea").first().fill("A few words");
  await page.locator("select").first().selectOption("option 3");
  await page.locator("#optionsRadios2").click();
  await page.title();
  await page.getByLabel("Remember me").isChecked();
  return page.locator("#exampleInputEmail1").inputValue();
}

async function callByCall(opening, form) {
  const browser = await opening;
  assert.equal(await script(await browser.newPage(), form), "ada@example.com");
  await browser.close();
}

const WAYS = {
  launch: ({ local, form }) => callByCall(Object.assign(new LocalBrowser(), local).launch(), form),
  connect: ({ url, form }) => callByCall(chromium.connect(url), form),
  connectOverCDP: ({ url, form }) => callByCall(chromium.connectOverCDP(url), form),

  /** The time includes creating the session and ending it. */
  async run({ url, key, form }) {
    const server = Object.assign(new Server(), { url, key });
    const session = await server.create();
    const code = `console.log(await (${script})(page, ${JSON.stringify(form)}))`;
    const granted = { session_id: session.id, tools: ["browser"] };
    assert.equal(printed(await coder(server).javascript(code, granted)), "ada@example.com\n");
    await server.end(session);
  },
};

export const timeScript = (job) => time(() => WAYS[job.way](job));

export const PROGRAM = fileURLToPath(import.meta.url);

if (process.argv[1] === PROGRAM) {
  // Playwright has been loaded by now, and Node loads its HTTP client at the first use of this class.
  new Headers();
  await quiet();
  console.log(await timeScript(JSON.parse(process.argv[2])));
}
