// Every state of the viewer passes axe-core, on a desktop and a phone, in light and dark.
//
// With TEST_PICTURES set to a folder, a screenshot of each state is saved there.

import assert from "node:assert/strict";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";

import { assertAccessible } from "./support/accessibility.js";
import { Agent } from "./support/agent.js";
import { folders } from "./support/apps.js";
import { Server } from "./support/server.js";
import { Site } from "./support/site.js";
import { UnreliableLink } from "./support/unreliable-link.js";
import { PHONE, Person, personsBrowser } from "./support/viewer.js";

const skip = !process.env.TEST_FULL && "it is slow; pass --full";

const PROMPTS = `<title>Account</title><meta name="viewport" content="width=device-width"><style>
  body { margin: 0; font: 16px sans-serif } body > :not(datalist) { display: block; box-sizing: border-box; width: 300px; height: 40px; margin: 0 0 20px }
  </style><body>
  <button onclick="prompt('Name this device', 'Laptop')">Rename</button>
  <select><option>Personal<option>Work<option disabled>Closed</select>
  <input type="color"><input list="cities" placeholder="City"><input type="file">
  <a href="/codes">Recovery codes</a><a href="/private">Staff only</a>
  <datalist id="cities"><option>Oslo<option value="Lima">Peru</datalist>`;

describe("the viewer's appearance", { skip }, () => {
  let site, server, browser;
  before(async () => {
    site = Object.assign(await Site.start(), { folders });
    site.routes["/private"] = (_, __, response) =>
      response.writeHead(401, { "www-authenticate": 'Basic realm="Staff"' }).end();
    site.routes["/codes"] = (_, __, response) =>
      response.writeHead(200, { "content-disposition": "attachment; filename=codes.txt" }).end("1");
    server = await Server.start({ args: ["--allow", site.host] });
    browser = await personsBrowser();
  });
  after(() => Promise.all([browser.close(), server.stop()]));

  const devices = { desktop: { viewport: { width: 1280, height: 800 } }, phone: PHONE };
  for (const [device, options] of Object.entries(devices)) {
    test(`on a ${device}`, async (t) => {
      const agent = await Agent.start(t, server, site);
      await agent.act({ type: "navigate", url: site.url("/lte/pages/examples/login.html") });
      const link = await UnreliableLink.start(t, server);
      const person = await Person.watch(t, browser, link.url(agent.session.viewer_url), options);
      const { page } = person;
      const isPhone = device === "phone";
      const pressRow = (row) => person[isPhone ? "tap" : "click"](100, row * 60 + 20);
      let count = 0;
      const check = async (state, selector, words) => {
        if (selector) await person.sees(selector, words);
        count += 1;
        for (const colorScheme of ["light", "dark"]) {
          await page.emulateMedia({ colorScheme });
          await assertAccessible(page, `${state}, ${colorScheme}`);
          const name = `viewer-${device}-${colorScheme}-${String(count).padStart(2, "0")}-${state}.png`;
          const folder = process.env.TEST_PICTURES;
          if (folder) await page.screenshot({ path: join(folder, name), scale: "css" });
        }
        assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));
      };

      await check("watching");
      const body = { reason: "Please sign in with the work account, and then hand back." };
      const asked = server.request("POST", `${agent.route}/request_human`, { body });
      await check("request", "#request", "Please sign in");
      await person.take();
      await check("control");
      if (isPhone) {
        await person.press("Fit the page to this screen");
        await page.waitForFunction(() => document.querySelector("#picture").clientHeight > 600);
        person.remoteWidth = 390;
        await check("fitted");
        await person.tap(150, 190);
        await page.locator("#keys:focus").waitFor({ state: "attached" });
        await page.setViewportSize({ width: 390, height: 470 });
        await page.waitForFunction(() => document.querySelector("#picture").clientHeight < 480);
        await check("keyboard");
        await page.setViewportSize(PHONE.viewport);
        await page.click("#unfold");
        await check("unfolded");
      }
      const go = async (url) => {
        await page.fill("#address", url);
        await page.keyboard.press("Enter");
      };
      await go(site.page(PROMPTS));
      await person.sees("#tabs", "Account");
      await person.seesColour([255, 255, 255], 700, 400);
      await pressRow(0);
      await check("dialog", "#dialog", "Name this device");
      await person.press("Cancel");
      await person.seesNo("#dialog");
      await pressRow(1);
      await check("list", "#select", "Work");
      await page.keyboard.press("Escape");
      await pressRow(2);
      await check("picker", "#picker", "Choose a colour");
      await person.press("Cancel");
      await pressRow(3);
      await check("suggestions", "#suggestions", "Oslo");
      await page.getByRole("option", { name: "Oslo" }).click();
      await pressRow(4);
      await check("chooser", "#chooser", "asks for a file");
      await person.press("Cancel");
      await pressRow(5);
      await check("download", "#downloads", "Save");
      await pressRow(6);
      await check("login", "#login", "Sign in to");
      await person.press("Cancel");
      await go("https://denied.test/");
      await check("failed", "#curtain", "may not reach");
      link.cut();
      await check("unreachable", "#curtain", "cannot be reached");
      link.restore();
      await page.locator("#control:enabled").waitFor();
      if ((await page.textContent("#control")) === "Take control") await person.take();
      await person.handBack();
      await asked;
      await person.press("Leave a note");
      await check("note");
      await agent.turn("pause");
      await check("paused", "#curtain", "paused");
      await server.end(agent.session);
      await check("ended", "#curtain", "has ended");
    });
  }
});
