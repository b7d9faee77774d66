// Playwright MCP drives a session, instead of a browser on this machine.
//
//   npm install ./sdk/typescript @playwright/mcp @modelcontextprotocol/sdk
//   GLOVEBOX_API_KEY=... node examples/with-playwright-mcp.mjs https://example.com

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { Glovebox } from "glovebox-sdk";

const client = new Client({ name: "example", version: "1" });
const session = await new Glovebox().session();
try {
  // The same as --cdp-endpoint, but other users cannot read the token in the list of processes.
  const env = { PLAYWRIGHT_MCP_CDP_ENDPOINT: session.cdp_url };
  const command = "node_modules/.bin/playwright-mcp";
  await client.connect(new StdioClientTransport({ command, env }));
  await client.callTool({ name: "browser_navigate", arguments: { url: process.argv[2] } });
  const { content } = await client.callTool({ name: "browser_snapshot", arguments: {} });
  console.log("Playwright MCP sees:", /** @type {{ text: string }[]} */ (content)[0].text);
  console.log("Glovebox sees:", (await session.snapshot()).title);
} finally {
  await Promise.all([client.close(), session.end()]);
}
