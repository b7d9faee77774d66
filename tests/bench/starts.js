// Starting sessions in jails, beside starting the same browser on the host.

import { setTimeout as sleep } from "node:timers/promises";

import { chromium } from "playwright-core";

import { Server } from "../support/server.js";
import { Site } from "../support/site.js";
import { eventually } from "../support/wait.js";
import { LocalBrowser, inFirstTab, inNewPage } from "./local.js";
import { inTurns, percentile, quiet, time } from "./measure.js";

const BURST = 50;
const LOOP = 25;

/**
 * A virtual machine can hand free memory back to its host, and is then slow to use it again. Without
 * a rest, a burst is spared that if it follows closely on another.
 */
const REST_MS = 20_000;

const site = await Site.start();
const serve = (pool) =>
  Server.start({ args: ["--allow", site.host, "--pool", `${pool}`, "--max-sessions", `${BURST}`] });
const connect = (server) => chromium.connectOverCDP(server.ws, { timeout: 120_000 });
const visit = async (opening, load = inNewPage) => (await load(opening, site.url())).close();

const STEPS = ["connecting, or launching", "`newPage()`", "`goto()`", "`close()`"];

/** Visits in a new page, and returns how long each of the steps took. */
async function stepByStep(open) {
  let browser, page;
  return [
    await time(async () => (browser = await open())),
    await time(async () => (page = await browser.newPage())),
    await time(() => page.goto(site.url())),
    await time(() => browser.close()),
  ];
}

export async function start() {
  const [local, warm, empty] = [await LocalBrowser.find(), await serve(2), await serve(0)];
  // A pool prepares what its latest session has used, so each variant has its own server.
  const withTabs = await serve(2);
  // The pool waits a while before it refills, which would fall into the next sample.
  const refilled = (sampling) =>
    sampling.finally(() => Promise.all([warm.warm(2), withTabs.warm(2)]));
  await refilled(Promise.resolve());
  const [warmTab, peersTab, ourSteps, fromEmpty, peersSteps] = await inTurns(30, [
    () => refilled(time(() => visit(connect(withTabs), inFirstTab))),
    () => time(() => visit(local.launchWithTab(), inFirstTab)),
    () => refilled(stepByStep(() => connect(warm))),
    () => time(() => visit(connect(empty))),
    () => stepByStep(() => local.launch()),
  ]);
  await Promise.all([warm.stop(), withTabs.stop(), empty.stop()]);
  const totals = (samples) => samples.map((steps) => steps.reduce((sum, ms) => sum + ms));
  const [fromWarm, peer] = [totals(ourSteps), totals(peersSteps)];
  const [measure, unit] = ["connect, load, close: warm pool, one tab each", "ms"];
  return [
    { measure, ours: warmTab, peer: peersTab, unit, target: 0.5 },
    { measure: "the same, when both call `newPage()`", ours: fromWarm, peer, unit, target: 0.3 },
    { measure: "that, from an empty pool", ours: fromEmpty, peer, unit, target: 1.3 },
    ...STEPS.map((step, index) => {
      const [ours, peer] = [ourSteps, peersSteps].map((all) => all.map((steps) => steps[index]));
      return { measure: `of that warm start: ${step}`, ours, peer, unit };
    }),
  ];
}

export async function create() {
  const [local, server] = [await LocalBrowser.find(), await serve(2)];
  await server.warm(2);
  const handOver = async () => {
    await quiet();
    let session;
    const took = await time(async () => (session = await server.create()));
    await server.end(session);
    await server.warm(2);
    return took;
  };
  const [ours, peer] = await inTurns(30, [handOver, () => local.firstAnswer()]);
  await server.stop();
  const measure = "create a session, beside Chromium's start to its first answer";
  return [{ measure, ours, peer, unit: "ms", target: 0.05 }];
}

/** Each start is timed until it has loaded a page. A failure ends the benchmark. */
export async function burst() {
  const [local, server] = [await LocalBrowser.find(), await serve(0)];
  const atOnce = (open) => async () => {
    await sleep(REST_MS);
    const browsers = [];
    const one = () => time(async () => browsers.push(await open()));
    const times = await Promise.all(Array.from({ length: BURST }, one));
    await Promise.all(browsers.map((browser) => browser.close()));
    await eventually(() => server.sandboxes().length === 0);
    return percentile(times, 0.99) / 1000;
  };
  const [oneTab, peersTab, twoTabs, peer] = await inTurns(3, [
    atOnce(() => inFirstTab(connect(server), site.url())),
    atOnce(() => inFirstTab(local.launchWithTab(), site.url())),
    atOnce(() => inNewPage(connect(server), site.url())),
    atOnce(() => inNewPage(local.launch(), site.url())),
  ]);
  await server.stop();
  const measure = `${BURST} starts at once from an empty pool, p99, one tab each`;
  const goal = { unit: "s", target: 1.1 };
  return [
    { measure, ours: oneTab, peer: peersTab, ...goal },
    { measure: "the same, when both call `newPage()`", ours: twoTabs, peer, ...goal },
  ];
}

/** Our clock stops once the last session is gone and the pool is full again. */
export async function sustained() {
  const [local, server] = [await LocalBrowser.find(), await serve(2)];
  const settle = async () => {
    await server.warm(2);
    await eventually(async () => (await server.get("/v1/status")).sessions_running === 0);
  };
  const rate = (one, finish) => async () => {
    const took = await time(async () => {
      for (let i = 0; i < LOOP; i++) await one();
      await finish?.();
    });
    return (LOOP * 60_000) / took;
  };
  await settle();
  const [oneTab, peersTab, twoTabs, peer] = await inTurns(5, [
    rate(() => visit(connect(server), inFirstTab), settle),
    rate(() => visit(local.launchWithTab(), inFirstTab)),
    rate(() => visit(connect(server)), settle),
    rate(() => visit(local.launch())),
  ]);
  await server.stop();
  const unit = "a minute";
  return [
    { measure: "sessions in a loop, one tab each", ours: oneTab, peer: peersTab, unit, least: 1 },
    { measure: "the same, when both call `newPage()`", ours: twoTabs, peer, unit, least: 1 },
  ];
}
