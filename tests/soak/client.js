// A client that browses until it is killed. It prints its session's id or why it has none, and then
// a line for each page.

import assert from "node:assert/strict";

import { Cdp } from "../support/cdp.js";

const [url, page, word] = process.argv.slice(2);
const cdp = await Cdp.connect(url).catch(({ message, said }) => {
  console.log(said ?? message);
  process.exit(1);
});
cdp.closed.then(() => process.exit(1));
console.log(cdp.id);
const tab = await cdp.firstTab();
for (let loads = 0; loads < 1000; loads++) {
  await tab.goto(page);
  assert.equal(await tab.text(), word);
  console.log("read");
}
await cdp.close();
