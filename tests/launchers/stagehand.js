// Opens the page argv[3] with Stagehand, clicks its button, and prints its title. argv[2] is the
// options of a launch on Browserbase or, with `executablePath`, on this machine.

import { Stagehand, browserbase, localBrowser } from "@browserbasehq/stagehand";

const options = JSON.parse(process.argv[2]);
const browser = await (options.executablePath ? localBrowser : browserbase).launch(options);
try {
  const stagehand = await Stagehand.create({ browser });
  const [page] = await browser.context.pages();
  await page.goto(process.argv[3]);
  await page.locator("button").click();
  console.log(await page.title());
  await stagehand.close();
} finally {
  await browser.close();
}
