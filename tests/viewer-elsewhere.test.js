// The viewer in Firefox, in another site's frame, and through a TURN server between two networks.

import assert from "node:assert/strict";
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";

import puppeteer from "puppeteer-core";

import { Agent } from "./support/agent.js";
import { isRoot } from "./support/backend.js";
import { Cdp } from "./support/cdp.js";
import { NEAR, enterOwnNetwork, switchedHosts } from "./support/hosts.js";
import { Server, scratch } from "./support/server.js";
import { Site } from "./support/site.js";
import { Person, becomes, personsBrowser } from "./support/viewer.js";

const skip =
  (!process.env.TEST_FULL && "it is slow; pass --full") ||
  (!isRoot && "making networks needs root");
if (!skip) enterOwnNetwork();

const PERSON = "192.0.2.2";
const TURN = "192.0.2.3";
const TURN_SECRET = "shared-with-coturn";

const pathOf = (program) => String(spawnSync("sh", ["-c", `command -v ${program}`]).stdout).trim();
const FIREFOX = pathOf("firefox-esr") || pathOf("firefox");
const COTURN = pathOf("turnserver");

const LOGIN = `<title>Login</title><meta name="viewport" content="width=device-width">
  <style>body { margin: 0; background: rgb(30, 60, 220) } body > * { display: block; width: 300px; height: 40px; margin-bottom: 60px; box-sizing: border-box }</style>
  <input id="user" onpaste="window.wasPasted = event.isTrusted">
  <button onclick="window.answer = confirm('Stay signed in?')">Sign in</button>
  <button onclick="navigator.clipboard.writeText(' and key')">Copy</button>`;

describe("elsewhere", { skip }, () => {
  let personsHost, turnHost, site, embedder, server;
  before(async () => {
    [personsHost, turnHost] = await switchedHosts([NEAR], [PERSON, TURN]);
    site = await Site.start();
    embedder = await Site.start();
    const viewer = {
      embed_origins: [embedder.url("", "localhost")],
      ice_servers: [`turn:${TURN}:3478?transport=tcp`],
      turn_secret: TURN_SECRET,
    };
    const args = ["--listen", "0.0.0.0:0", "--allow", site.host];
    server = await Server.start({ args, config: { viewer } });
  });
  after(() => Promise.all([server.stop(), personsHost.close(), turnHost.close()]));

  async function onLogin(t) {
    const agent = await Agent.start(t, server, site);
    const tab = await (await Cdp.connect(agent.session.cdp_url)).newTab();
    await tab.goto(site.page(LOGIN));
    const holds = (expression, expected) => becomes(() => tab.evaluate(expression), expected);
    return { agent, holds };
  }

  for (const isFramed of [false, true]) {
    test(`a person logs in with Firefox${isFramed ? ", in another site's frame" : ""}`, async (t) => {
      if (!FIREFOX) return t.skip("Firefox is not installed");
      const { agent, holds } = await onLogin(t);
      const firefox = await puppeteer.launch({ browser: "firefox", executablePath: FIREFOX });
      t.after(() => firefox.close());
      const page = await firefox.newPage();
      await page.setViewport({ width: 1400, height: 900 });
      const faults = [];
      page.on("pageerror", (error) => faults.push(error.message));
      const { viewer_url } = agent.session;
      const frame = `<body style="margin: 0"><iframe src="${viewer_url}" allow="autoplay; clipboard-write" style="border: 0" width="1400" height="890"></iframe>`;
      await page.goto(isFramed ? embedder.page(frame, "localhost") : viewer_url);

      const viewer = () => page.frames().at(-1);
      const text = (selector) =>
        viewer()
          .$eval(selector, (element) => element.checkVisibility() && element.textContent.trim())
          .catch(() => undefined);
      const click = async (selector, point) => {
        const { x, y, width, height } = await viewer().$eval(selector, (element) =>
          element.getBoundingClientRect().toJSON(),
        );
        const [across, down] = point?.map((at) => (at * width) / 1280) ?? [width / 2, height / 2];
        await page.mouse.click(Math.round(x + across), Math.round(y + down));
      };
      await becomes(async () => /^Live/.test(await text("#status")), true);
      t.diagnostic(`${await text("#status")} ${await text("#fallback")}`);
      await click("#control");
      await becomes(() => text("#driver"), "You have control");
      await click("#picture", [100, 20]);
      await page.keyboard.type("Ada é");
      await holds("user.value", "Ada é");

      await click("#picture", [100, 220]);
      await becomes(() => text("#toast"), "The page has copied text to your clipboard.");
      await click("#picture", [280, 20]);
      await page.keyboard.down("Control");
      await page.keyboard.press("v");
      await page.keyboard.up("Control");
      await holds("[user.value, window.wasPasted]", ["Ada é and key", true]);

      await click("#picture", [100, 120]);
      await becomes(() => text("#dialog-message"), "Stay signed in?");
      await page.reload();
      await becomes(() => text("#dialog-ok"), "OK");
      await becomes(() => text("#curtain"), false);
      const folder = process.env.TEST_PICTURES;
      if (folder) await page.screenshot({ path: join(folder, `viewer-firefox-${isFramed}.png`) });
      await click("#dialog-ok");
      await holds("window.answer", true);
      await click("#control");
      await becomes(() => text("#driver"), "The agent is driving");
      assert.deepEqual(faults, []);
    });
  }

  test("with all UDP blocked, WebRTC comes through coturn", async (t) => {
    if (!COTURN) return t.skip("coturn is not installed");
    const folder = scratch();
    const coturn = spawn(turnHost.wrapper(COTURN), [
      ...["-n", "--no-cli", "--no-tls", "--no-dtls", "--realm=test", "--log-file=stdout"],
      ...[`--listening-ip=${TURN}`, `--relay-ip=${TURN}`],
      ...["--use-auth-secret", `--static-auth-secret=${TURN_SECRET}`],
      ...[`--pidfile=${folder}/pid`, `--userdb=${folder}/users`],
    ]);
    t.after(() => coturn.kill());
    await once(coturn.stdout.resume(), "data");
    personsHost.drop("meta l4proto udp");
    const browser = await personsBrowser({ wrapper: personsHost.wrapper });
    const { agent, holds } = await onLogin(t);
    const url = agent.session.viewer_url.replace("127.0.0.1", NEAR);
    const person = await Person.inControl(t, browser, url);
    t.after(() => browser.close());
    await person.seesColour([30, 60, 220]);
    await person.click(100, 20);
    await person.page.keyboard.type("Ada");
    await holds("user.value", "Ada");
    const own = await person.page.evaluate(async () => {
      const all = await window.peers.at(-1).getStats();
      const { selectedCandidatePairId } = all.values().find(({ type }) => type === "transport");
      return all.get(all.get(selectedCandidatePairId).localCandidateId);
    });
    assert.deepEqual([own.address, own.relayProtocol], [TURN, "tcp"]);
    assert.ok((await person.stats()).framesDecoded > 0);
  });
});
