// What the relay and the proxy cost, beside a browser that has neither.

import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { rmSync } from "node:fs";
import { join } from "node:path";

import { Cdp } from "../support/cdp.js";
import { processorTime } from "../support/host.js";
import { Server } from "../support/server.js";
import { Site, certificates } from "../support/site.js";
import { LocalBrowser } from "./local.js";
import { inTurns, median, time } from "./measure.js";
import { REQUESTS, addBusyPage } from "./pages.js";

const MB = 1e6;

/** Gives `compare` a function that samples a tab of ours and the peer's in turns. */
async function withBoth(sites, compare) {
  const allowed = sites.flatMap(({ host }) => ["--allow", host]);
  const peer = await (await LocalBrowser.find()).connect();
  const server = await Server.start({ args: ["--pool", "0", ...allowed] });
  const sides = [{ cdp: await Cdp.connect(server.ws), server }, peer];
  for (const side of sides) {
    await side.cdp.send("Security.setIgnoreCertificateErrors", { ignore: true });
    side.tab = await side.cdp.newTab();
  }
  const rows = await compare(async (rounds, sample) => {
    const [ours, peer] = await inTurns(
      rounds,
      sides.map((side) => () => sample(side)),
    );
    return { ours, peer, target: 1.1 };
  });
  await Promise.all([server.stop(), peer.stop()]);
  return rows;
}

export function roundtrip() {
  const relaying = [];
  const small = async ({ tab, server }) => {
    const spent = () => processorTime(server ? [server.process.pid] : []);
    const [samples, atFirst] = [[], spent()];
    for (let i = 0; i < 200; i++) samples.push(await time(() => tab.evaluate("1")));
    if (server) relaying.push(((spent() - atFirst) / samples.length) * 1000);
    return median(samples) * 1000;
  };
  const large = ({ tab }) =>
    time(async () => assert.equal((await tab.evaluate(`"x".repeat(${50 * MB})`)).length, 50 * MB));
  return withBoth([], async (both) => [
    { measure: "CDP round trip", ...(await both(40, small)), unit: "µs", target: 1.15 },
    { measure: "the server's processor time in a round trip", ours: relaying, unit: "µs" },
    { measure: "a CDP reply of 50 MB", ...(await both(9, large)), unit: "ms" },
  ]);
}

/** The time until Chromium says that the download is complete. */
async function download({ cdp, tab, server, downloads = "/tmp" }, url) {
  const behavior = { behavior: "allowAndName", downloadPath: downloads, eventsEnabled: true };
  await cdp.send("Browser.setDownloadBehavior", behavior);
  const ended = new Promise((resolve) =>
    cdp.on("Browser.downloadProgress", (news) => news.state !== "inProgress" && resolve(news)),
  );
  const took = await time(() => Promise.all([tab.goto(url), ended]));
  const { state, receivedBytes, guid } = await ended;
  assert.deepEqual([state, receivedBytes], ["completed", 200 * MB]);
  cdp.removeAllListeners("Browser.downloadProgress");
  if (server) {
    const { status } = await server.request(
      "DELETE",
      `/v1/sessions/${cdp.id}/files/downloads/large`,
    );
    assert.equal(status, 204);
  } else rmSync(join(downloads, guid));
  return took;
}

export async function network() {
  const [sites, bytes] = [
    [await Site.start(), await Site.start(certificates().tls)],
    randomBytes(200 * MB),
  ];
  return withBoth(sites, async (both) => {
    const rows = [];
    for (const site of sites) {
      const [page, over] = [addBusyPage(site), `over ${site.scheme.toUpperCase()}`];
      site.routes["/large"] = (_, __, response) =>
        response
          .writeHead(200, { "content-disposition": "attachment", "content-length": bytes.length })
          .end(bytes);
      const load = async ({ tab }) => {
        const took = await time(() => tab.goto(page));
        assert.equal(await tab.evaluate("count"), REQUESTS - 1);
        return took;
      };
      const [loads, downloads] = [
        await both(25, load),
        await both(9, (side) => download(side, site.url("/large"))),
      ];
      rows.push({ measure: `a page of ${REQUESTS} requests, ${over}`, ...loads, unit: "ms" });
      rows.push({ measure: `a download of 200 MB, ${over}`, ...downloads, unit: "ms" });
    }
    return rows;
  });
}
