// The viewer on another host, across a network that blocks, loses and delays.

import assert from "node:assert/strict";
import { after, before, describe, test } from "node:test";

import { Agent } from "./support/agent.js";
import { isRoot } from "./support/backend.js";
import { NEAR, enterOwnNetwork, farHost } from "./support/hosts.js";
import { Server } from "./support/server.js";
import { Site } from "./support/site.js";
import { Person, personsBrowser } from "./support/viewer.js";
import { eventually } from "./support/wait.js";

const skip =
  (!process.env.TEST_FULL && "it is slow; pass --full") ||
  (!isRoot && "making networks needs root");
if (!skip) enterOwnNetwork();

const [RED, BLUE] = [
  [200, 30, 40],
  [30, 60, 220],
];

describe("from another host", { skip }, () => {
  let far, site, server, browser;
  before(async () => {
    far = await farHost();
    site = await Site.start();
    server = await Server.start({ args: ["--listen", "0.0.0.0:0", "--allow", site.host] });
    browser = await personsBrowser({ wrapper: far.wrapper });
  });
  after(() => Promise.all([browser.close(), server.stop(), far.close()]));

  /** A session whose page never stops changing, until it is painted one colour. */
  async function noisy(t) {
    const agent = await Agent.start(t, server, site);
    await agent.act({ type: "navigate", url: site.url("/noise.html") });
    t.after(() => far.drop());
    const paint = (colour) => agent.evaluate(`document.body.style.background = "rgb(${colour})"`);
    return { agent, paint, url: agent.session.viewer_url.replace("127.0.0.1", NEAR) };
  }

  test("with UDP blocked it falls back by itself, and says so", async (t) => {
    const { paint, url } = await noisy(t);
    far.drop("meta l4proto udp");
    const person = await Person.open(t, browser, url);
    await person.sees("#status", "Live · WebSocket");
    await person.sees("#fallback", "because UDP is not getting through");
    await paint(RED);
    await person.seesColour(RED);
    assert.equal((await person.stats()).packetsReceived ?? 0, 0);
  });

  test("UDP that stops in mid-stream is fallen back from, and returned to", async (t) => {
    const { paint, url } = await noisy(t);
    const person = await Person.watch(t, browser, url);
    assert.equal((await person.stats()).server.address, NEAR);
    far.drop("meta l4proto udp");
    await paint(BLUE);
    await person.sees("#status", "Live · WebSocket");
    await person.seesColour(BLUE);
    await person.page.waitForFunction(() => window.peers.length > 1);
    far.drop();
    await person.sees("#status", "Live · WebRTC");
    await paint(RED);
    await person.seesColour(RED);
  });

  test("a person whose network goes silent loses control, and is told", async (t) => {
    const { agent, url } = await noisy(t);
    await agent.evaluate("clearInterval(noise)");
    const person = await Person.watch(t, browser, url);
    await person.take();
    far.drop("meta l4proto { tcp, udp }");
    await person.sees("#status", "Reconnecting");
    await eventually(async () => !(await server.get(agent.route)).presence.human_in_control);
    far.drop();
    await person.sees("#toast", "lost control");
    await person.take();
  });

  test("5% loss is mended by retransmission, and the picture goes on", async (t) => {
    const { agent, paint, url } = await noisy(t);
    const person = await Person.watch(t, browser, url);
    const start = await person.stats();
    far.drop("meta l4proto udp numgen random mod 100 lt 5");
    await eventually(async () => {
      const { framesDecoded, retransmittedPacketsReceived } = await person.stats();
      return framesDecoded > start.framesDecoded + 60 && retransmittedPacketsReceived > 20;
    });
    await agent.evaluate("clearInterval(noise)");
    for (const colour of [RED, BLUE, RED]) {
      await paint(colour);
      await person.seesColour(colour);
    }
    assert.equal(await person.page.textContent("#status"), "Live · WebRTC");
  });

  test("a viewer that has lost too much asks for a keyframe, and gets one", async (t) => {
    const { paint, url } = await noisy(t);
    const person = await Person.watch(t, browser, url);
    const start = await person.stats();
    // The small packets that pass keep the connection alive.
    far.drop("udp length gt 700");
    await paint(BLUE);
    await eventually(async () => (await person.stats()).pliCount > start.pliCount);
    far.drop();
    await eventually(async () => (await person.stats()).keyFramesDecoded > start.keyFramesDecoded);
    await person.seesColour(BLUE);
  });

  test("on a slow link the rate comes down until frames arrive without delay", async (t) => {
    const { url } = await noisy(t);
    const person = await Person.watch(t, browser, url);
    /** The mean quantizer and the round trip, over the next ten frames. */
    const sample = async () => {
      const start = await person.stats();
      const end = await eventually(async () => {
        const now = await person.stats();
        return now.framesDecoded >= start.framesDecoded + 10 && now;
      });
      return {
        ...end,
        quantizer: (end.qpSum - start.qpSum) / (end.framesDecoded - start.framesDecoded),
      };
    };
    const quick = await sample();
    far.slow("700kbit");
    t.after(() => far.slow());
    const roundTrip = () =>
      person.page.evaluate(async () => {
        const start = performance.now();
        await fetch("healthz");
        return performance.now() - start;
      });
    // A stream that ignored the link would keep its queue full, which is a second long.
    await eventually(
      async () => (await sample()).quantizer > quick.quantizer + 4 && (await roundTrip()) < 400,
      60,
    );
    assert.equal(await person.page.textContent("#status"), "Live · WebRTC");
  });
});
