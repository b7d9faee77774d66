// An MCP server through the official SDK.

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

export const overStdio = (command, args, env, options) =>
  connect(new StdioClientTransport({ command, args, env, ...options }));

export function overHttp({ url, key }, query = "", capabilities = {}) {
  const requestInit = { headers: { authorization: `Bearer ${key}` } };
  const address = new URL(`${url}/mcp${query}`);
  return connect(new StreamableHTTPClientTransport(address, { requestInit }), capabilities);
}

async function connect(transport, capabilities = {}) {
  const client = new Client({ name: "test", version: "1" }, { capabilities });
  await client.connect(transport);
  /** Calls a tool and returns its text, or throws its error. */
  const call = async (verb, args = {}) => {
    const { content, isError } = await client.callTool({
      name: `browser_${verb}`,
      arguments: args,
    });
    const text = content.map((part) => part.text ?? `[${part.mimeType}]`).join("\n");
    if (isError) throw new Error(text);
    return text;
  };
  return { client, transport, call };
}
