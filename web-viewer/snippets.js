// Lines to paste into a client. The key is hidden on the screen, and whole on the clipboard.

import { key } from "./api.js";
import { copy } from "./cards.js";
import { byId, make } from "./dom.js";

const http = new URL(".", location.href).href;

/** @param {string} secret */
function snippets(secret) {
  const url = JSON.stringify(`${http.replace("http", "ws")}?token=${encodeURIComponent(secret)}`);
  const quoted = (/** @type {string} */ text) => `'${text.replaceAll("'", "'\\''")}'`;
  const glovebox = {
    type: "http",
    url: `${http}mcp`,
    headers: { Authorization: `Bearer ${secret}` },
  };
  return Object.entries({
    Playwright: `const browser = await chromium.connectOverCDP(${url});`,
    Python: `browser = playwright.chromium.connect_over_cdp(${url})`,
    Puppeteer: `const browser = await puppeteer.connect({ browserWSEndpoint: ${url} });`,
    MCP: JSON.stringify({ mcpServers: { glovebox } }, null, 2),
    curl: `curl -X POST -H ${quoted(`Authorization: Bearer ${secret}`)} ${quoted(`${http}v1/sessions`)}`,
  });
}

export function showSnippets() {
  const shown = snippets("YOUR_KEY");
  const buttons = shown.map(([name], index) =>
    make("button", { onclick: () => choose(index) }, name),
  );

  /** @param {number} chosen */
  function choose(chosen) {
    buttons.forEach((button, index) => (button.ariaPressed = `${index === chosen}`));
    byId("snippet").textContent = shown[chosen][1];
    byId("copy").onclick = () =>
      copy(snippets(key() ?? "")[chosen][1], "The snippet, with your key,");
  }
  byId("clients").replaceChildren(...buttons);
  choose(0);
}
