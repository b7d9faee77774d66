// A person at the viewer, in a real Chromium.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";

import { chromium } from "playwright-core";
import WebSocket from "ws";

import { eventually } from "./wait.js";

// Without mDNS, WebRTC sends nothing but its checks of the server under test.
const QUIET = ["--disable-background-networking", "--disable-features=WebRtcHideLocalIpsWithMdns"];

/** The path of this host's headless shell. */
export const localShell = () =>
  String(execFileSync("sh", ["-c", "command -v chromium-headless-shell"])).trim();

/** The person's own browser. `wrapper` is a command that it is started under. */
export function personsBrowser({ wrapper, args = [] } = {}) {
  const program = localShell();
  const options = { executablePath: wrapper?.(program) ?? program, args: [...QUIET, ...args] };
  return chromium.launch(options);
}

/** A viewer's socket, without the viewer. */
export async function viewerSocket(t, server, { id }, token) {
  const socket = new WebSocket(
    `${server.url.replace("http", "ws")}/v1/sessions/${id}/viewer?token=${token}`,
  );
  const heard = [];
  socket.on("message", (data, isBinary) => isBinary || heard.push(JSON.parse(data)));
  t.after(() => socket.terminate());
  await once(socket, "open");
  const send = (message) => socket.send(JSON.stringify(message));
  const next = (type, matches = () => true) =>
    eventually(() => {
      const at = heard.findIndex((message) => message.type === type && matches(message));
      return at >= 0 && heard.splice(0, at + 1).at(-1);
    });
  return { socket, send, next };
}

/** The token in a link to the viewer. */
export const tokenOf = (url) => url.split("token=")[1];

/** Playwright's options for a phone that is held upright. */
export const PHONE = {
  viewport: { width: 390, height: 844 },
  deviceScaleFactor: 3,
  isMobile: true,
  hasTouch: true,
};

/** Waits until `read` gives `expected`. */
export function becomes(read, expected) {
  let seen;
  const matches = async () => JSON.stringify((seen = await read())) === JSON.stringify(expected);
  return eventually(matches, 15).catch(() => assert.deepEqual(seen, expected));
}

/** This page script lists WebRTC connections in `window.peers`, and sockets in `window.sockets`. */
export function rememberConnections() {
  const remembering = (Original, list) =>
    Original &&
    class extends Original {
      constructor(...all) {
        super(...all);
        list.push(this);
      }
    };
  window.RTCPeerConnection = remembering(window.RTCPeerConnection, (window.peers = []));
  window.WebSocket = remembering(window.WebSocket, (window.sockets = []));
}

export class Person {
  /** The width of the remote page, in CSS pixels. */
  remoteWidth = 1280;

  constructor(page) {
    this.page = page;
    this.context = page.context();
  }

  /** Opens `url`, until the test `t` ends. A script error or a breach of CSP fails the test. */
  static async open(t, browser, url, { before, ...options } = {}) {
    const context = await browser.newContext({
      viewport: { width: 1640, height: 920 },
      ...options,
    });
    const [page, faults] = [await context.newPage(), []];
    page.on("pageerror", (error) => faults.push(error.message));
    page.on(
      "console",
      (line) => /Content Security|Trusted/.test(line.text()) && faults.push(line.text()),
    );
    t.after(async () => {
      await context.close();
      assert.deepEqual(faults, []);
    });
    await page.addInitScript(rememberConnections);
    await before?.(page);
    await page.goto(url);
    return new Person(page);
  }

  /** Opens a viewer, and waits until it shows the page over WebRTC. */
  static async watch(t, browser, url, options) {
    const person = await Person.open(t, browser, url, options);
    await person.sees("#status", "Live · WebRTC");
    return person;
  }

  /** Opens a viewer, and takes control. */
  static async inControl(t, browser, url, options) {
    const person = await Person.watch(t, browser, url, options);
    await person.take();
    return person;
  }

  /** Presses the viewer's button of this name. */
  press(name) {
    return this.page.getByRole("button", { name, exact: true }).click();
  }

  /** Waits until the element is no longer shown. */
  seesNo(selector) {
    return this.page.locator(selector).waitFor({ state: "hidden" });
  }

  /** Waits until the element is shown with these words. */
  sees(selector, words) {
    return this.page.locator(selector).filter({ hasText: words }).first().waitFor();
  }

  async take() {
    await this.page.getByRole("button", { name: "Take control" }).click();
    await this.sees("#driver", "You have control");
  }

  async handBack() {
    await this.page.getByRole("button", { name: "Hand back" }).click();
    await this.sees("#driver", "The agent is driving");
  }

  /** Where a point of the remote page is on this screen. */
  async point(x, y) {
    const box = await this.page.locator("#picture").boundingBox();
    const scale = box.width / this.remoteWidth;
    return [box.x + x * scale, box.y + y * scale];
  }

  async tap(x, y) {
    await this.page.touchscreen.tap(...(await this.point(x, y)));
  }

  async click(x, y, options) {
    await this.page.mouse.click(...(await this.point(x, y)), options);
  }

  /** The red, green and blue of a point of the picture. */
  colour(x, y) {
    return this.page.evaluate(
      ([x, y]) => {
        const context = new OffscreenCanvas(1, 1).getContext("2d");
        context.drawImage(
          document.querySelector("#picture :is(video, canvas):not([hidden])"),
          -x,
          -y,
        );
        return [...context.getImageData(0, 0, 1, 1).data].slice(0, 3);
      },
      [x, y],
    );
  }

  /** Waits until a point of the picture has this colour. */
  async seesColour(expected, x = 640, y = 600) {
    let seen;
    const matches = async () => {
      seen = await this.colour(x, y);
      return seen.every((value, index) => Math.abs(value - expected[index]) <= 6);
    };
    await eventually(matches).catch(() => assert.deepEqual(seen, expected));
  }

  /** What `getStats()` says of the video. */
  stats() {
    return this.page.evaluate(async () => {
      const all = [...(await window.peers.at(-1).getStats()).values()];
      const video = all.find(({ type }) => type === "inbound-rtp");
      const pair = all.find(({ type, nominated }) => type === "candidate-pair" && nominated);
      const find = (wanted) => all.find(({ id }) => id === wanted);
      return {
        ...video,
        codec: find(video?.codecId)?.mimeType,
        server: find(pair?.remoteCandidateId),
      };
    });
  }
}
