// Watching a session, from a real Chromium.

import assert from "node:assert/strict";
import { createHmac } from "node:crypto";
import { createSocket } from "node:dgram";
import { readdirSync } from "node:fs";
import { after, test } from "node:test";

import { chromium } from "playwright-core";

import { Agent } from "./support/agent.js";
import { folders } from "./support/apps.js";
import { slowIfFull } from "./support/backend.js";
import { coder } from "./support/code.js";
import { read } from "./support/host.js";
import { Manual } from "./support/manual.js";
import { Server } from "./support/server.js";
import { Site } from "./support/site.js";
import { Person, personsBrowser } from "./support/viewer.js";
import { eventually } from "./support/wait.js";

const [site, embedder] = [Object.assign(await Site.start(), { folders }), await Site.start()];
const args = ["--allow", site.host, "--allow", `*.localhost:${site.port}`];
const viewer = { embed_origins: [embedder.url("")], max_viewers: 3 };
const server = await Server.start({ args, config: { viewer } });
const browser = await personsBrowser();
after(() => Promise.all([browser.close(), server.stop()]));

const [RED, GREEN, BLUE] = [
  [200, 30, 40],
  [20, 160, 70],
  [30, 60, 220],
];
const painted = (colour, title = "") =>
  `<title>${title}</title><body style="background: rgb(${colour})">`;

function encoders() {
  const threads = `/proc/${server.process.pid}/task`;
  return readdirSync(threads).filter((id) => read(`${threads}/${id}/comm`) === "encoder\n").length;
}

test("a still page comes as H.264 over WebRTC, and its text is sharp", async (t) => {
  const agent = await Agent.start(t, server, site);
  await agent.act({ type: "navigate", url: site.url("/python/tutorial/introduction.html") });
  const png = Buffer.from(await (await agent.raw("screenshot")).arrayBuffer()).toString("base64");
  const person = await Person.watch(t, browser, agent.session.viewer_url);

  const signalToNoise = async (png) => {
    const pixels = (source) => {
      const context = new OffscreenCanvas(1280, 720).getContext("2d");
      context.drawImage(source, 0, 0);
      return context.getImageData(0, 0, 1280, 720).data;
    };
    const truth = pixels(await createImageBitmap(new Blob([Uint8Array.fromBase64(png)])));
    const shown = pixels(document.querySelector("video"));
    const green = truth.reduce(
      (sum, value, at) => (at % 4 === 1 ? sum + (value - shown[at]) ** 2 : sum),
      0,
    );
    return 10 * Math.log10(255 ** 2 / (green / (1280 * 720)));
  };
  await eventually(async () => (await person.page.evaluate(signalToNoise, png)) > 36);
  const { codec, framesDecoded, frameWidth, frameHeight, server: far } = await person.stats();
  assert.ok(framesDecoded > 0);
  assert.deepEqual([codec, frameWidth, frameHeight], ["video/H264", 1280, 720]);
  assert.deepEqual([far.protocol, `${far.port}`], ["udp", server.port]);
});

test("viewers share one port and one encoder, which exists only while they watch", async (t) => {
  const agent = await Agent.start(t, server, site);
  await agent.show(painted(RED));
  await eventually(() => encoders() === 0);
  const people = [];
  for (let count = 0; count < 3; count++) {
    people.push(await Person.watch(t, browser, agent.session.viewer_url));
    await people.at(-1).seesColour(RED);
  }
  assert.equal(encoders(), 1);
  await people[0].sees("#viewers", "3 watching");
  await (await Person.open(t, browser, agent.session.viewer_url)).sees("#curtain", "3 viewers");

  const stranger = createSocket("udp4").unref();
  for (const junk of ["", "\0\x01\0\0!\x12\xa4B", "\x16".repeat(3000)]) {
    await new Promise((sent) => stranger.send(junk, server.port, "127.0.0.1", sent));
  }
  await agent.show(painted(BLUE));
  for (const person of people) await person.seesColour(BLUE);
  for (const person of people) await person.page.close();
  await eventually(() => encoders() === 0);
});

test("the last frame of a burst, and a new size, both arrive", async (t) => {
  const agent = await Agent.start(t, server, site);
  await agent.show(painted(RED));
  const person = await Person.watch(t, browser, agent.session.viewer_url);
  await agent.evaluate(`(async () => {
    for (let step = 0; step <= 40; step++) {
      document.body.style.background = step < 40 ? "hsl(" + step * 37 + " 50% 50%)" : "rgb(${GREEN})";
      await new Promise(requestAnimationFrame);
    }
  })()`);
  await person.seesColour(GREEN);
  await agent.act({ type: "resize", width: 4001, height: 1001 });
  await eventually(async () => (await person.stats()).frameWidth === 2048);
  await person.seesColour(GREEN, 2000, 400);
});

for (const kind of ["headless", "full"]) {
  test(
    `the ${kind} browser's tabs follow Playwright, whose actions are listed`,
    slowIfFull(kind),
    async (t) => {
      const session = await server.create({ browser: kind });
      t.after(() => server.end(session));
      const person = await Person.watch(t, browser, session.viewer_url);
      const remote = await chromium.connectOverCDP(session.cdp_url);
      const context = await remote.newContext();
      const [first, second] = [await context.newPage(), await context.newPage()];
      await first.goto(`${site.page(`${painted(RED, "First")}<input>`)}?token=private`);
      await second.goto(site.page(painted(BLUE, "Second")));
      await person.sees("#tabs .current", "Second");
      await person.seesColour(BLUE);

      await first.click("input");
      await first.keyboard.type("hunter2");
      await person.sees("#tabs .current", "First");
      await person.seesColour(RED);
      assert.equal(await person.page.inputValue("#address"), first.url());
      await first.evaluate(() => fetch("https://denied.test/").catch(() => {}));
      await person.sees("#entries", "denied.test:443");
      const listed = await person.page.locator("#entries .what").allTextContents();
      assert.deepEqual(listed.slice(0, 5), ["Denied", "Type", "Click", "Open", "Open"]);
      assert.doesNotMatch(JSON.stringify(await server.events(session, "action")), /private|hunter/);
    },
  );
}

test("a thumbnail, and a viewer that comes and goes, leave a client's emulation alone", async (t) => {
  const agent = await Agent.start(t, server, site);
  const remote = await chromium.connectOverCDP(agent.session.cdp_url);
  const page = await remote.newPage({
    colorScheme: "dark",
    hasTouch: true,
    viewport: { width: 500, height: 400 },
  });
  await page.goto(site.url());
  await page.emulateMedia({ media: "print" });
  const traits = () =>
    page.evaluate(() => [
      ...["print", "(prefers-color-scheme: dark)"].map((query) => matchMedia(query).matches),
      ...[navigator.maxTouchPoints, innerWidth, document.hasFocus()],
    ]);
  const before = await traits();
  assert.equal((await agent.raw("thumbnail")).status, 200);
  assert.deepEqual(await traits(), before);
  const person = await Person.watch(t, browser, agent.session.viewer_url);
  await person.take();
  await person.press("Fit the page to this screen");
  await page.waitForFunction(() => innerWidth > 1000);
  await person.handBack();
  await person.page.close();
  await eventually(() => encoders() === 0);
  assert.deepEqual(await traits(), before);
});

test("the activity tells of code and of checkpoints", async (t) => {
  const { session } = await Agent.start(t, server, site);
  const person = await Person.watch(t, browser, session.viewer_url);
  for (const [code, words] of [
    ["true", "Ran code"],
    ["false", "Code failed"],
  ]) {
    await coder(server).run("bash", code, { session_id: session.id });
    await person.sees("#entries", words);
  }
  const { body } = await server.request("POST", `/v1/sessions/${session.id}/checkpoints`);
  await person.sees("#entries", body.id);
  const back = { body: { checkpoint_id: body.id } };
  await person.page.evaluate(() => {
    const title = document.querySelector("#curtain-title");
    const titles = (window.titles = new Set());
    new MutationObserver(() => titles.add(title.textContent)).observe(title, { childList: true });
  });
  await server.request("POST", `/v1/sessions/${session.id}/rollback`, back);
  await person.sees("#entries", "Rolled back");
  await person.seesNo("#curtain");
  assert.deepEqual(await person.page.evaluate(() => [...window.titles]), ["Rolling back…", ""]);
});

test("a page's title, address and controls stay text, under a strict policy", async (t) => {
  const agent = await Agent.start(t, server, site);
  const markup = "<img src=x onerror=alert(1)>";
  const text = markup.replace("<", "&lt;");
  await agent.show(`<title>${text}</title><button>${text}</button>`);
  await agent.click("button");
  await agent.refused({ type: "click", ref: "e999" }, "stale_ref");
  const person = await Person.watch(t, browser, agent.session.viewer_url);
  await person.sees("#tabs", markup);
  await person.sees("#entries", `button “${markup}”`);
  await person.sees("#entries", "Click failed");
  assert.equal(await person.page.locator("main img").count(), 0);

  const { headers } = await server.request("GET", "/view", { token: null });
  assert.match(headers.get("content-security-policy"), /default-src 'none'.*trusted-types 'none'/);
  assert.doesNotMatch(headers.get("content-security-policy"), /unsafe|\*/);
});

test("only an allowed origin can embed the viewer", async (t) => {
  const agent = await Agent.start(t, server, site);
  const frame = new Manual()
    .example("viewer", "<iframe")
    .replace('src="LINK', `width="900" height="600" src="${agent.session.viewer_url}`);
  const { page } = await Person.open(t, browser, embedder.page(frame));
  await page.frameLocator("iframe").getByText("Live · WebRTC").waitFor();
  assert.equal(await page.frameLocator("iframe").locator("#activity").isVisible(), false);

  const other = await browser.newPage();
  t.after(() => other.close());
  const refused = other.waitForEvent("console", (line) => line.text().includes("frame-ancestors"));
  await other.goto(site.page(frame));
  await refused;
});

test("a dropped connection comes back, and an ended session says why", async (t) => {
  const agent = await Agent.start(t, server, site);
  const person = await Person.watch(t, browser, agent.session.viewer_url);
  await person.take();
  await person.page.evaluate(() => window.sockets.at(-1).close());
  await person.page.waitForFunction(() => window.sockets.length === 2);
  await person.sees("#driver", "You have control");
  await person.handBack();
  await agent.show(painted(GREEN));
  await person.seesColour(GREEN);

  await server.end(agent.session);
  await person.sees("#curtain", /This session has ended\s+It was ended on request/);
  await person.page.reload();
  await person.sees("#curtain", /This session has ended\s+It was ended on request/);
  const cut = await Person.open(t, browser, agent.session.viewer_url.slice(0, -3));
  await cut.sees("#curtain", "This link does not work");
});

test("being watched does not keep an unused session alive", async (t) => {
  const session = await server.create({ idle_timeout_s: 4, record: true });
  const person = await Person.open(t, browser, session.viewer_url);
  await person.sees("#curtain", "It went unused for too long");
});

test("a browser without H.264 gets JPEG over the WebSocket, and is told", async (t) => {
  const agent = await Agent.start(t, server, site);
  await agent.show(painted(RED));
  const withoutH264 = () => {
    RTCRtpReceiver.getCapabilities = () => ({ codecs: [{ mimeType: "video/VP8" }] });
    VideoDecoder.isConfigSupported = async () => ({ supported: false });
  };
  const before = (page) => page.addInitScript(withoutH264);
  const person = await Person.open(t, browser, agent.session.viewer_url, { before });
  await person.sees("#fallback", "JPEG over WebSocket, because this browser has no H.264");
  await person.seesColour(RED);
  await agent.show(painted(BLUE));
  await person.seesColour(BLUE);
});

test("with WebRTC turned off, H.264 comes over the WebSocket", async (t) => {
  const plain = await Server.during(t, { args, config: { viewer: { webrtc: false } } });
  const agent = Object.assign(new Agent(), { server: plain, site, session: await plain.create() });
  agent.route = `/v1/sessions/${agent.session.id}`;
  await agent.show(painted(RED));
  const person = await Person.open(t, browser, agent.session.viewer_url);
  await person.sees("#fallback", "H.264 over WebSocket, because WebRTC is turned off");
  await person.seesColour(RED);
  await agent.show(painted(BLUE));
  await person.seesColour(BLUE);
});

test("viewers are told the advertised address, and a TURN password that expires", async (t) => {
  const silent = createSocket("udp4").unref();
  await new Promise((bound) => silent.bind(0, "127.0.0.1", bound));
  const address = `127.0.0.1:${silent.address().port}`;
  const settings = {
    advertise: [address],
    ice_servers: [`turn:${address}`],
    turn_secret: "shared",
  };
  const relayed = await Server.during(t, { config: { viewer: settings } });
  const person = await Person.open(t, browser, (await relayed.create()).viewer_url);
  await person.sees("#fallback", "UDP is not getting through");
  const [sdp, [{ urls, username, credential }]] = await person.page.evaluate(() => [
    window.peers[0].remoteDescription.sdp,
    window.peers[0].getConfiguration().iceServers,
  ]);
  assert.ok(sdp.includes(`${address.replace(":", " ")} typ host`), sdp);
  assert.deepEqual(urls, settings.ice_servers);
  assert.ok(parseInt(username) * 1000 > Date.now());
  assert.equal(credential, createHmac("sha1", "shared").update(username).digest("base64"));
});
