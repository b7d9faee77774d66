// The viewer beside Chromium's raw JPEG screencast, each shown in the same kind of page.

import { setTimeout as sleep } from "node:timers/promises";

import { folders } from "../support/apps.js";
import { Cdp } from "../support/cdp.js";
import { processorTime } from "../support/host.js";
import { Server } from "../support/server.js";
import { Site } from "../support/site.js";
import { Person, personsBrowser, rememberConnections } from "../support/viewer.js";
import { median } from "./measure.js";

const [ROUNDS, SECONDS, CLICKS] = [3, 5, 20];

/** Scrolls by time and not by frame, so both show the same motion. */
const scrolling = (next) => `{
  const start = performance.now();
  window.isScrolling = true;
  const step = () => isScrolling && (scrollTo(0, (performance.now() - start) * 0.4), ${next});
  step();
}`;

/** A corner that turns black or white with each press. */
const FLASH = `{
  const corner = document.body.appendChild(document.createElement("div"));
  corner.style = "position: fixed; inset: 0; width: 64px; height: 64px; background: white";
  onmousedown = () => (corner.style.background = corner.style.background === "white" ? "black" : "white");
}`;

/** In the peer's page: draws each frame of the screencast, as a simple viewer would. */
async function showScreencast({ url, targetId }) {
  const socket = new WebSocket(url);
  const canvas = Object.assign(document.createElement("canvas"), { width: 1280, height: 720 });
  const context = document.body.appendChild(canvas).getContext("2d", { alpha: false });
  let [id, sessionId, onFrame, frames, bytes] = [0, undefined, undefined, 0, 0];
  const send = (method, params) =>
    socket.send(JSON.stringify({ id: ++id, method, params, sessionId }));
  socket.onopen = () => send("Target.attachToTarget", { targetId, flatten: true });
  socket.onmessage = async ({ data }) => {
    const { result, method, params } = JSON.parse(data);
    if (result?.sessionId) {
      sessionId = result.sessionId;
      send("Page.startScreencast", { format: "jpeg" });
    } else if (method === "Page.screencastFrame") {
      send("Page.screencastFrameAck", { sessionId: params.sessionId });
      const jpeg = Uint8Array.fromBase64(params.data);
      const bitmap = await createImageBitmap(new Blob([jpeg]));
      context.drawImage(bitmap, 0, 0);
      [frames, bytes] = [frames + 1, bytes + jpeg.length];
      bitmap.close();
      // Like a video's, its pixels count once the page is about to be drawn.
      requestAnimationFrame(() => onFrame?.());
    }
  };
  const mouse = (type) =>
    send("Input.dispatchMouseEvent", { type, x: 30, y: 30, button: "left", clickCount: 1 });
  window.probe = {
    picture: canvas,
    counts: () => ({ frames, bytes }),
    nextFrame: () => new Promise((resolve) => (onFrame = resolve)),
    click: () => ["mousePressed", "mouseReleased"].forEach(mouse),
  };
}

/** In the viewer's page. */
function probeViewer() {
  const [video, picture] = ["video", "#picture"].map((name) => document.querySelector(name));
  const mouse = (type) => {
    const { left, top } = picture.getBoundingClientRect();
    picture.dispatchEvent(
      new MouseEvent(type, { clientX: left + 30, clientY: top + 30, bubbles: true }),
    );
  };
  window.probe = {
    picture: video,
    counts: async () => {
      const all = [...(await window.peers.at(-1).getStats()).values()];
      const of = (kind) => all.find(({ type }) => type === kind);
      return { frames: of("inbound-rtp").framesDecoded, bytes: of("transport").bytesReceived };
    },
    nextFrame: () => new Promise((resolve) => video.requestVideoFrameCallback(resolve)),
    click: () => ["mousedown", "mouseup"].forEach(mouse),
  };
}

/** In either: the milliseconds from a click until the corner has changed. */
async function clickToPixel() {
  const { picture, nextFrame, click } = window.probe;
  const context = new OffscreenCanvas(1, 1).getContext("2d");
  const isWhite = () => (
    context.drawImage(picture, -30, -30),
    context.getImageData(0, 0, 1, 1).data[0] > 128
  );
  const [before, start] = [isWhite(), performance.now()];
  const deadline = new Promise((_, reject) =>
    setTimeout(reject, 5000, new Error("the click changed nothing in the picture")),
  );
  click();
  for (;;) {
    await Promise.race([nextFrame(), deadline]);
    const took = performance.now() - start;
    if (isWhite() !== before) return took;
  }
}

export async function stream() {
  const site = Object.assign(await Site.start(), { folders });
  const server = await Server.start({ args: ["--allow", site.host, "--pool", "0"] });
  const [browser, session] = [await personsBrowser(), await server.create()];
  const tab = await (await Cdp.connect(session.cdp_url)).newTab();
  await tab.goto(site.url("/python/library/stdtypes.html"));
  await tab.evaluate(FLASH);
  const viewport = { width: 1320, height: 920 };

  async function ours(options = { viewport }) {
    const page = await browser.newPage(options);
    await page.addInitScript(rememberConnections);
    await page.goto(`${session.viewer_url}&activity=0`);
    await page.locator("#status", { hasText: "WebRTC" }).waitFor();
    await page.evaluate(probeViewer);
    return page;
  }
  async function peer() {
    const page = await browser.newPage({ viewport });
    await page.goto(site.page(""));
    await page.evaluate(showScreencast, { url: session.cdp_url, targetId: tab.targetId });
    return page;
  }

  /** What `page` is shown each second while the remote page scrolls, and what the server spends. */
  async function watch(page, next = "requestAnimationFrame(step)") {
    await tab.evaluate(scrolling(next));
    await sleep(1500);
    const counts = async () => ({
      ...(await page.evaluate(() => window.probe.counts())),
      cpu: processorTime([server.process.pid]),
      at: performance.now(),
    });
    const before = await counts();
    await sleep(SECONDS * 1000);
    const after = await counts();
    await tab.evaluate("isScrolling = false");
    const rate = (name) => ((after[name] - before[name]) * 1000) / (after.at - before.at);
    return { fps: rate("frames"), bytes: rate("bytes"), cpu: rate("cpu") };
  }

  async function sample(open) {
    const page = await open();
    const [motion, delays] = [await watch(page), []];
    const person = open === ours ? new Person(page) : undefined;
    await person?.take();
    for (let click = 0; click < CLICKS; click++) {
      await sleep(300 + 7 * click);
      delays.push(await page.evaluate(clickToPixel));
    }
    // Control outlasts the viewer's page, and would hold back the clicks of the next sample.
    await person?.handBack();
    await page.context().close();
    return { ...motion, delay: median(delays) };
  }

  // Two cores cannot decode five full-rate streams, so here the page moves 15 times a second.
  async function crowd(count) {
    const pages = [];
    while (pages.length < count) pages.push(await ours({ viewport: { width: 400, height: 400 } }));
    const { cpu, fps } = await watch(pages.at(-1), "setTimeout(step, 66)");
    for (const page of pages) await page.context().close();
    return cpu / fps;
  }

  const [mine, theirs, one, five] = [[], [], [], []];
  for (let round = 0; round < ROUNDS; round++) {
    mine.push(await sample(ours));
    theirs.push(await sample(peer));
    one.push(await crowd(1));
    five.push(await crowd(5));
  }
  await Promise.all([browser.close(), server.stop()]);

  const row = (measure, unit, of) => ({
    measure,
    unit,
    ours: mine.map(of),
    peer: theirs.map(of),
  });
  return [
    { ...row("a scrolling page: frames a second", "", ({ fps }) => fps), least: 0.8 },
    { ...row("the same: bytes", "MB/s", ({ bytes }) => bytes / 1e6), target: 0.2 },
    { ...row("click to pixel", "ms", ({ delay }) => delay), target: 1.5 },
    {
      measure: "the server's processor time a frame: five viewers beside one",
      unit: "ms",
      ours: five,
      peer: one,
      target: 1.3,
    },
  ];
}
