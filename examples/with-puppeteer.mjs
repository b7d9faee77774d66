// Puppeteer drives a session. It needs no browser on this machine.
//
//   npm install ./sdk/typescript puppeteer-core
//   GLOVEBOX_API_KEY=... node examples/with-puppeteer.mjs https://example.com

import { Glovebox } from "glovebox-sdk";
import puppeteer from "puppeteer-core";

const session = await new Glovebox().session();
try {
  const browser = await puppeteer.connect({ browserWSEndpoint: session.cdp_url });
  const page = await browser.newPage();
  await page.goto(process.argv[2]);
  console.log("Puppeteer sees:", await page.$eval("h1", (heading) => heading.innerText));
  console.log("Glovebox sees:", (await session.snapshot()).title);
} finally {
  await session.end();
}
