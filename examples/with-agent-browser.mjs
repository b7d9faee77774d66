// agent-browser drives a session, instead of a browser on this machine.
//
//   npm install ./sdk/typescript agent-browser
//   GLOVEBOX_API_KEY=... node examples/with-agent-browser.mjs https://example.com

import { execFile } from "node:child_process";
import { promisify } from "node:util";

import { Glovebox } from "glovebox-sdk";

const session = await new Glovebox().session();

/** @param {...string} words */
async function agentBrowser(...words) {
  const all = ["--cdp", session.cdp_url, "--session", session.id, ...words];
  return (await promisify(execFile)("node_modules/.bin/agent-browser", all)).stdout;
}

try {
  await agentBrowser("open", process.argv[2]);
  console.log("agent-browser sees:", await agentBrowser("snapshot", "-i"));
  console.log("Glovebox sees:", (await session.snapshot()).title);
} finally {
  // Its daemon would stay otherwise.
  await agentBrowser("close").finally(() => session.end());
}
