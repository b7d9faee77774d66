// The memory of sessions in jails, beside the same browser on the host, and the server's own.

import { chromium } from "playwright-core";

import { folders, realPages } from "../support/apps.js";
import { descendants, ownMemory, sharedMemory, status } from "../support/host.js";
import { Server } from "../support/server.js";
import { Site } from "../support/site.js";
import { eventually } from "../support/wait.js";
import { LocalBrowser, inFirstTab, inNewPage } from "./local.js";
import { MB_IN_MIB, quiet, thrice } from "./measure.js";

const CROWD = 50;

const site = Object.assign(await Site.start(), { folders });
const serve = (pool) =>
  Server.start({ args: ["--allow", site.host, "--pool", `${pool}`, "--max-sessions", `${CROWD}`] });

/** Opens a browser on each URL, and shares among them all that this process's children hold. */
async function perBrowser(urls, open) {
  await quiet();
  const [browsers, before] = [[], sharedMemory()];
  for (const url of urls) browsers.push(await open(url));
  await quiet();
  const total = ownMemory(descendants(process.pid).map(({ pid }) => pid)) + sharedMemory() - before;
  await Promise.all(browsers.map((browser) => browser.close()));
  return (total * MB_IN_MIB) / urls.length;
}

/** `pages` makes the URLs, given a server. */
async function compare(measure, pages, target) {
  const [local, server] = [await LocalBrowser.find(), await serve(0)];
  const [urls, connect] = [await pages(server), () => chromium.connectOverCDP(server.ws)];
  const oneTab = await perBrowser(urls, (url) => inFirstTab(connect(), url));
  await eventually(() => server.sandboxes().length === 0);
  const twoTabs = await perBrowser(urls, (url) => inNewPage(connect(), url));
  await server.stop();
  const peersTab = await perBrowser(urls, (url) => inFirstTab(local.launchWithTab(), url));
  const peer = await perBrowser(urls, (url) => inNewPage(local.launch(), url));
  return [
    { measure: `${measure}, one tab each`, ours: oneTab, peer: peersTab, unit: "MB", target },
    { measure: "the same, when both call `newPage()`", ours: twoTabs, peer, unit: "MB", target },
  ];
}

export const memory = thrice(() =>
  compare("memory of an idle session", () => Array(10).fill(site.url()), 1.05),
);

export const density = thrice(async () => {
  const pages = async (server) => {
    const urls = Object.values(realPages(site, await server.get("/openapi.json")));
    return Array.from({ length: CROWD }, (_, n) => urls[n % urls.length]);
  };
  const rows = await compare(`memory of one of ${CROWD} sessions on real pages`, pages, 1.05);
  return [...rows, { measure: "the same", ours: rows[1].ours, unit: "MB", under: 350 }];
});

/** The server's resident memory, and its launcher's apart from the executable that they share. */
export const footprint = thrice(async () => {
  const server = await serve(2);
  const resident = async () => {
    await server.warm(2);
    await quiet();
    const kib = [status(server.process.pid).VmRSS, status(server.launcher.pid).RssAnon];
    return ((parseInt(kib[0]) + parseInt(kib[1])) / 1024) * MB_IN_MIB;
  };
  const [idle, browsers] = [await resident(), []];
  for (let i = 0; i < CROWD; i++)
    browsers.push(await inFirstTab(chromium.connectOverCDP(server.ws), site.url()));
  const each = ((await resident()) - idle) / CROWD;
  await Promise.all(browsers.map((browser) => browser.close()));
  await server.stop();
  return [
    { measure: "the server's memory, idle", ours: idle, unit: "MB", under: 60 },
    { measure: `more for each of ${CROWD} idle sessions`, ours: each, unit: "MB", under: 1 },
  ];
});
