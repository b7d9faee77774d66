// Playwright drives a session. It needs no browser on this machine.
//
//   npm install ./sdk/typescript playwright-core
//   GLOVEBOX_API_KEY=... node examples/with-playwright.mjs https://example.com

import { Glovebox } from "glovebox-sdk";
import { chromium } from "playwright-core";

const session = await new Glovebox().session();
try {
  const browser = await chromium.connectOverCDP(session.cdp_url);
  const page = await browser.contexts()[0].newPage();
  await page.goto(process.argv[2]);
  console.log("Playwright sees:", await page.getByRole("heading").first().innerText());
  console.log("Glovebox sees:", (await session.snapshot()).title);
} finally {
  await session.end();
}
