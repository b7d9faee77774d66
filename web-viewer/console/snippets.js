// Lines to paste into a client. The key is hidden on the screen, and whole on the clipboard.

import { make } from "../dom.js";
import { button, copy } from "./widgets.js";

/**
 * The snippets by their client's name.
 *
 * @param {string} key
 * @param {boolean} mayUseCdp
 * @returns {Record<string, string>}
 */
function snippets(key, mayUseCdp) {
  const http = new URL(".", location.href).href;
  const url = JSON.stringify(`${http.replace("http", "ws")}?token=${encodeURIComponent(key)}`);
  const quoted = (/** @type {string} */ text) => `'${text.replaceAll("'", "'\\''")}'`;
  const glovebox = { type: "http", url: `${http}mcp`, headers: { Authorization: `Bearer ${key}` } };
  const overCdp = {
    Playwright: `const browser = await chromium.connectOverCDP(${url});`,
    Python: `browser = playwright.chromium.connect_over_cdp(${url})`,
    Puppeteer: `const browser = await puppeteer.connect({ browserWSEndpoint: ${url} });`,
  };
  return {
    ...(mayUseCdp ? overCdp : {}),
    MCP: JSON.stringify({ mcpServers: { glovebox } }, null, 2),
    curl: `curl -X POST -H ${quoted(`Authorization: Bearer ${key}`)} ${quoted(`${http}v1/sessions`)}`,
  };
}

/** @param {ViewContext} context */
export function snippetCard({ api, identity }) {
  const shown = snippets("YOUR_KEY", identity.may_use_cdp);
  const clients = Object.keys(shown);
  const text = make("pre", { id: "snippet", tabIndex: 0 });
  const buttons = clients.map((client) => button(client, () => choose(client)));
  let chosen = "";

  /** @param {string} client */
  function choose(client) {
    chosen = client;
    buttons.forEach((one, index) => (one.ariaPressed = `${clients[index] === client}`));
    text.textContent = shown[client];
  }
  choose(clients[0]);
  const copyChosen = () =>
    copy(snippets(api.key, identity.may_use_cdp)[chosen], "The snippet, with your key,");
  const bar = make(
    "div",
    { id: "snippet-bar" },
    make("div", { id: "clients" }, ...buttons),
    button("Copy", copyChosen, { icon: "copy" }),
  );
  const noCdp = "This key may not use CDP, so Playwright and Puppeteer cannot connect with it.";
  const note = !identity.may_use_cdp && make("p", { className: "footnote" }, noCdp);
  return make("div", { className: "card" }, bar, text, note);
}
