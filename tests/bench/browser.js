// A session in a jail, beside a browser that Playwright launches itself.

import { join } from "node:path";

import { chromium } from "playwright-core";

import { Cdp } from "../support/cdp.js";
import { descendants, memory as pss, read } from "../support/host.js";
import { Server } from "../support/server.js";
import { Site } from "../support/site.js";
import { eventually } from "../support/wait.js";
import { localBrowser } from "./local.js";
import { inTurns, median, quiet, time } from "./measure.js";

const site = await Site.start();
const serve = (pool) =>
  Server.start({ args: ["--backend", "jail", "--allow", site.host, "--pool", `${pool}`] });

async function withPage(opening) {
  const browser = await opening;
  await (await browser.newPage()).goto(site.url());
  return browser;
}

export async function start() {
  const [warm, empty] = [await serve(2), await serve(0)];
  const launch = localBrowser(warm);
  const visit = (open) => time(async () => (await withPage(open())).close());
  const [fromWarm, fromEmpty, peer] = await inTurns(30, [
    () => warm.warm(2).then(() => visit(() => chromium.connectOverCDP(warm.ws))),
    () => visit(() => chromium.connectOverCDP(empty.ws)),
    () => visit(launch),
  ]);
  await Promise.all([warm.stop(), empty.stop()]);
  return [
    { measure: "connect, load, close: warm pool", ours: fromWarm, peer, unit: "ms", target: 0.7 },
    { measure: "connect, load, close: empty pool", ours: fromEmpty, peer, unit: "ms", target: 1.3 },
  ];
}

export async function roundtrip() {
  const server = await serve(1);
  const local = await localBrowser(server)("--remote-debugging-port=0");
  const address = await eventually(() => read(join(local.home, "DevToolsActivePort")));
  const sampler = async (url) => {
    const tab = await (await Cdp.connect(url)).newTab();
    return async () => {
      const samples = [];
      for (let i = 0; i < 200; i++) samples.push(await time(() => tab.evaluate("1")));
      return median(samples) * 1000;
    };
  };
  const direct = `ws://127.0.0.1:${address.replace("\n", "")}`;
  const [ours, peer] = await inTurns(30, [await sampler(server.ws), await sampler(direct)]);
  await Promise.all([server.stop(), local.close()]);
  return [{ measure: "CDP round trip", ours, peer, unit: "µs", target: 1.25 }];
}

export async function memory() {
  const count = 10;
  const perSession = async (open) => {
    const browsers = [];
    for (let i = 0; i < count; i++) browsers.push(await open());
    await quiet();
    const total = pss(descendants(process.pid).map(({ pid }) => pid));
    await Promise.all(browsers.map((browser) => browser.close()));
    return total / count;
  };
  const model = await serve(1);
  const launch = localBrowser(model);
  await model.stop();
  const server = await serve(0);
  const oneTab = await perSession(async () => {
    const browser = await chromium.connectOverCDP(server.ws);
    await browser.contexts()[0].pages()[0].goto(site.url());
    return browser;
  });
  const twoTabs = await perSession(() => withPage(chromium.connectOverCDP(server.ws)));
  await server.stop();
  const peer = await perSession(() => withPage(launch()));
  return [
    {
      measure: "memory per idle session, one tab each",
      ours: oneTab,
      peer,
      unit: "MiB",
      target: 1.1,
    },
    {
      measure: "the same script on both, which leaves us a blank tab too",
      ours: twoTabs,
      peer,
      unit: "MiB",
      target: 1.1,
    },
  ];
}
