// One Playwright script from far away, in each way of connecting, beside a local launch.

import assert from "node:assert/strict";

import { chromium } from "playwright-core";

import { folders } from "../support/apps.js";
import { coder, printed } from "../support/code.js";
import { dataDirWithDriver, endpoint } from "../support/playwright.js";
import { Server } from "../support/server.js";
import { Site } from "../support/site.js";
import { fromAfar } from "./delay-line.js";
import { LocalBrowser } from "./local.js";
import { inTurns, time } from "./measure.js";

const ROUND_TRIP_MS = 40;

const site = Object.assign(await Site.start(), { folders });
const FORM = site.url("/lte/pages/forms/general.html");

/** Opens a form, and makes twelve calls. */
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

async function callByCall(opening) {
  const browser = await opening;
  assert.equal(await script(await browser.newPage(), FORM), "ada@example.com");
  await browser.close();
}

/** The time includes creating the session and ending it. */
async function asOneRun(server) {
  const session = await server.create();
  const code = `console.log(await (${script})(page, ${JSON.stringify(FORM)}))`;
  const run = await coder(server).javascript(code, { session_id: session.id, tools: ["browser"] });
  assert.equal(printed(run), "ada@example.com\n");
  await server.end(session);
}

export async function distance() {
  const local = await LocalBrowser.find();
  const serve = (dataDir) => Server.start({ dataDir, args: ["--allow", site.host, "--pool", "2"] });
  // A pool prepares what its latest session has used, so each way of connecting has its own server.
  const servers = [
    await serve(dataDirWithDriver()),
    await serve(dataDirWithDriver()),
    await serve(),
  ];
  const far = await Promise.all(servers.map((server) => fromAfar(server, ROUND_TRIP_MS)));
  const [forDriver, forRuns, forCdp] = far;
  const sample = async (work) => {
    const took = await time(work);
    // The pools wait a while before they refill, which would fall into the next sample.
    await Promise.all(servers.map((server) => server.warm(2)));
    await servers[0].gauge("drivers_ready", 2);
    return took;
  };
  const runSample = async () => {
    const took = await sample(() => asOneRun(forRuns));
    await servers[1].gauge("interpreters_ready", 2);
    return took;
  };
  await sample(() => {});
  const [driven, asRun, overCdp, peer] = await inTurns(15, [
    () => sample(() => callByCall(chromium.connect(endpoint(forDriver)))),
    runSample,
    () => sample(() => callByCall(chromium.connectOverCDP(forCdp.ws))),
    () => time(() => callByCall(local.launch())),
  ]);
  far.forEach(({ disconnect }) => disconnect());
  await Promise.all(servers.map((server) => server.stop()));
  const measure = `a form and twelve calls from ${ROUND_TRIP_MS} ms away, with \`connect()\``;
  return [
    { measure, ours: driven, peer, unit: "ms", target: 1.5 },
    { measure: "the same, sent as one run", ours: asRun, peer, unit: "ms", target: 0.8 },
    { measure: "the same, with `connectOverCDP()`", ours: overCdp, peer, unit: "ms" },
  ];
}
