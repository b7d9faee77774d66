// The first page: the server's status, the open sessions, and what the key may do.

import { make, setText } from "../dom.js";
import { sessionCard } from "./cards.js";
import { dateTime, isolationName } from "./format.js";
import { newSessionButton } from "./new-session.js";
import { SCOPES } from "./scopes.js";
import { snippetCard } from "./snippets.js";
import { KeyedList, emptyNote, factList, pageHeading, section } from "./widgets.js";

/**
 * @param {ViewContext} context
 * @returns {View}
 */
export function overviewView(context) {
  const hasSessions = context.identity.scopes.includes("sessions");
  const element = make(
    "div",
    { className: "stack" },
    pageHeading("Overview", hasSessions && newSessionButton(context)),
    statusTiles(context),
    hasSessions && section("Live", liveSessions(context)),
    hasSessions && section("Connect", snippetCard(context)),
    section("Your key", keyFacts(context.identity)),
  );
  return { element };
}

/** @param {ViewContext} context */
function statusTiles({ updates, signal }) {
  const element = make("div", { className: "stack" });
  let shown = "";
  updates.follow(signal, () => {
    const { status } = updates;
    if (!status || JSON.stringify(status) === shown) return;
    shown = JSON.stringify(status);
    const missing = status.missing_layers.map(({ layer, reason }) => {
      const what = make("strong", {}, `Sessions run without ${layer.replaceAll("_", " ")}: `);
      return make("p", { className: "notice warn" }, what, reason);
    });
    element.replaceChildren(make("dl", { id: "tiles" }, ...tilesOf(status)), ...missing);
  });
  return element;
}

/** @param {Status} status */
function tilesOf(status) {
  /** @type {(name: string, value: string, detail: string) => HTMLElement} */
  const tile = (name, value, detail) =>
    make(
      "div",
      { className: "card" },
      make("dt", {}, name),
      make("dd", {}, value),
      make("dd", {}, detail),
    );
  const [product, version = ""] = status.browser_version.split("/");
  const where = status.node ? ` on node ${status.node}` : "";
  const paused = status.sessions_paused ? `, and ${status.sessions_paused} paused` : "";
  const backend = `${status.backend} backend${status.emulated ? ", emulated" : ""}`;
  return [
    tile(
      "Running sessions",
      `${status.sessions_running}`,
      `of ${status.sessions_max} at most${where}${paused}`,
    ),
    tile("Warm browsers", `${status.pool_ready}`, `of ${status.pool_size} kept ready${where}`),
    tile("Isolation", isolationName(status.isolation), `${backend}, Glovebox ${status.version}`),
    tile("Browser", `Chromium ${version.split(".")[0]}`, `${product} ${version}`),
  ];
}

/** @param {ViewContext} context */
function liveSessions(context) {
  const { updates, signal } = context;
  const none = emptyNote("");
  /** @type {KeyedList<LiveSession>} */
  const cards = new KeyedList(make("ul", { id: "live" }), (session) =>
    sessionCard(context, session),
  );
  updates.follow(signal, () => {
    const sessions = [...updates.sessions.values()];
    cards.show(sessions.sort((a, b) => Date.parse(b.created_at) - Date.parse(a.created_at)));
    none.hidden = sessions.length > 0;
    const nothing = "Nothing is running. Create a session, or connect an agent.";
    setText(none, updates.status ? nothing : "Waiting for the server…");
  });
  signal.addEventListener("abort", () => cards.show([]));
  return make("div", {}, cards.element, none);
}

/** @param {Identity} identity */
function keyFacts({ id, name, tenant, scopes, expires_at, is_admin, may_use_cdp }) {
  /** @param {string} scope */
  const describe = (scope) => {
    const isOff = scope === "cdp" && !may_use_cdp;
    const meaning = isOff ? "Turned off by the policy" : (SCOPES[scope] ?? "");
    return make(
      "li",
      {},
      make("code", {}, scope),
      " ",
      make("span", { className: "muted" }, meaning),
    );
  };
  const permissions = scopes.length > 0 ? make("ul", {}, ...scopes.map(describe)) : "None";
  return factList([
    ["Name", name || null],
    ["Id", make("code", {}, id)],
    ["Tenant", tenant],
    ["Expires", expires_at ? dateTime(expires_at) : "Never"],
    [
      "Scopes",
      is_admin ? "All. It also manages keys, and reads every tenant's audit log." : permissions,
    ],
  ]);
}
