// One Playwright script from far away, in each way of connecting, beside a local launch.

import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { promisify } from "node:util";

import { folders } from "../support/apps.js";
import { dataDirWithDriver, endpoint } from "../support/playwright.js";
import { Server } from "../support/server.js";
import { Site } from "../support/site.js";
import { fromAfar } from "./delay-line.js";
import { PROGRAM, timeScript } from "./distance-client.js";
import { LocalBrowser } from "./local.js";
import { inTurns } from "./measure.js";

const ROUND_TRIP_MS = 40;

const site = Object.assign(await Site.start(), { folders });
const form = site.url("/lte/pages/forms/general.html");

async function inOwnProcess(job) {
  const { stdout } = await promisify(execFile)(process.execPath, [PROGRAM, JSON.stringify(job)]);
  return Number(stdout);
}

/** Playwright's own server, whose browser and driver keep running between clients. */
async function playwrightServer(local) {
  const code = `const { chromium } = require("playwright-core");
    chromium.launchServer(JSON.parse(process.argv[1])).then((it) => console.log(it.wsEndpoint()));`;
  const options = JSON.stringify({ ...local.launchOptions(), host: "127.0.0.1" });
  const child = spawn(process.execPath, ["--eval", code, options]);
  const ws = `${await once(child.stdout, "data")}`.trim();
  const stop = () => Promise.all([once(child, "exit"), child.kill("SIGINT")]);
  return { ws, url: ws, port: new URL(ws).port, stop };
}

export async function distance() {
  const local = await LocalBrowser.find();
  const serve = (dataDir) => Server.start({ dataDir, args: ["--allow", site.host, "--pool", "2"] });
  // A pool prepares what its latest session has used, so each way of connecting has its own server.
  const ours = [await serve(dataDirWithDriver()), await serve(dataDirWithDriver()), await serve()];
  const servers = [...ours, await playwrightServer(local)];
  const far = await Promise.all(servers.map((server) => fromAfar(server, ROUND_TRIP_MS)));
  const jobs = {
    launch: { way: "launch", local },
    connect: { way: "connect", url: endpoint(far[0]) },
    run: { way: "run", url: far[1].url, key: far[1].key },
    overCdp: { way: "connectOverCDP", url: far[2].ws },
    playwrights: { way: "connect", url: far[3].ws },
  };
  // The pools wait a while before they refill, which would fall into the next sample.
  const sampler = (perform, job) => async () => {
    const took = await perform({ ...job, form });
    await Promise.all(ours.map((server) => server.warm(2)));
    await ours[0].gauge("drivers_ready", 2);
    if (job === jobs.run) await ours[1].gauge("interpreters_ready", 2);
    return took;
  };
  const [peer, driven, asRun, overCdp, playwrights, busyPeer, busyDriven] = await inTurns(11, [
    ...Object.values(jobs).map((job) => sampler(inOwnProcess, job)),
    sampler(timeScript, jobs.launch),
    sampler(timeScript, jobs.connect),
  ]);
  far.forEach(({ disconnect }) => disconnect());
  await Promise.all(servers.map((server) => server.stop()));
  const unit = "ms";
  const measure = `a form and twelve calls from ${ROUND_TRIP_MS} ms away, with \`connect()\``;
  return [
    { measure, ours: driven, peer, unit, target: 1.5 },
    { measure: "the same, sent as one run", ours: asRun, peer, unit, target: 0.8 },
    { measure: "the same, with `connectOverCDP()`", ours: overCdp, peer, unit },
    {
      measure: "`connect()`, beside Playwright's own server",
      ours: driven,
      peer: playwrights,
      unit,
    },
    {
      measure: "`connect()`, in a client that keeps running",
      ours: busyDriven,
      peer: busyPeer,
      unit,
    },
  ];
}
