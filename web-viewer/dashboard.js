// The dashboard: signing in, the server's status, and creating and ending sessions.

import { Refused, call, explain, key, send, setKey } from "./api.js";
import { forgetAudit, openAudit } from "./audit.js";
import { Cards, nameOf } from "./cards.js";
import { byId, drawIcons, make, onSubmit, toast } from "./dom.js";
import { review } from "./review.js";
import { showSnippets } from "./snippets.js";

const POLL_MS = 3000;
const PAGE = 24;
const MAX_PAGE = 1000;

/** @type {Record<string, string>} */
const ISOLATIONS = { microvm: "MicroVM", jail: "Jail", process: "Process", shared: "Shared" };

const handlers = {
  end,
  changed: refresh,
  review: (/** @type {Session} */ session) => review(session, refresh),
};
const [live, past] = [new Cards("live", handlers), new Cards("past", handlers)];
let [pastLimit, timer, round] = [PAGE, 0, 0];

/** @param {string} [problem] */
function signOut(problem = "") {
  setKey(null);
  round += 1;
  [live, past].forEach((cards) => cards.show([]));
  forgetAudit();
  byId("sign-in-problem").textContent = problem;
  [byId("sign-in").hidden, byId("home").hidden] = [false, true];
  byId("key").focus();
}

/**
 * `null` for a key without the scope, such as an auditor's.
 * @param {string} query
 * @returns {Promise<Listing<Session> | null>}
 */
function sessions(query) {
  return call("GET", `sessions?${query}`).catch((error) => {
    if (error instanceof Refused && error.status === 403) return null;
    throw error;
  });
}

async function refresh() {
  clearTimeout(timer);
  if (!key() || document.hidden) return;
  const mine = ++round;
  try {
    /** @type {[Status, ...(Listing<Session> | null)[]]} */
    const [status, running, paused, ended] = await Promise.all([
      call("GET", "status"),
      sessions(`state=running&limit=${MAX_PAGE}`),
      sessions(`state=paused&limit=${MAX_PAGE}`),
      sessions(`state=ended&limit=${pastLimit}`),
    ]);
    if (mine !== round) return;
    [byId("sign-in").hidden, byId("home").hidden] = [true, false];
    showStatus(status);
    ["present", "connect", "history"].forEach((id) => (byId(id).hidden = !running));
    if (running && paused && ended) {
      // One that changes its state between the two answers is in both.
      const open = new Map([...running.items, ...paused.items].map((one) => [one.id, one]));
      const items = [...open.values()].sort(
        (a, b) => Date.parse(b.created_at) - Date.parse(a.created_at),
      );
      showSessions({ ...running, items }, ended);
    }
  } catch (error) {
    if (mine !== round) return;
    const isRefused = error instanceof Refused && [401, 403].includes(error.status);
    if (isRefused) return signOut("That is not this server's API key.");
    if (byId("home").hidden) return signOut(explain(error));
    setHealth("bad", "Out of reach");
  }
  timer = setTimeout(refresh, POLL_MS);
}

/**
 * @param {string} tone
 * @param {string} words
 */
function setHealth(tone, words) {
  Object.assign(byId("health"), { className: `pill ${tone}`, textContent: words });
}

/** @param {Status} status */
function showStatus(status) {
  setHealth(status.draining ? "warn" : "good", status.draining ? "Shutting down" : "Healthy");
  const [product, version = ""] = status.browser_version.split("/");
  const where = status.node ? ` on node ${status.node}` : "";
  const texts = {
    version: `v${status.version}`,
    running: `${status.sessions_running}`,
    "running-of": `of ${status.sessions_max} at most${where}${status.sessions_paused ? `, and ${status.sessions_paused} paused` : ""}`,
    warm: `${status.pool_ready}`,
    "warm-of": `of ${status.pool_size} kept ready${where}`,
    isolation: ISOLATIONS[status.isolation] ?? status.isolation,
    backend: `${status.backend} backend${status.emulated ? ", emulated" : ""}`,
    browser: `Chromium ${version.split(".")[0]}`,
    "browser-build": `${product} ${version}`,
  };
  Object.entries(texts).forEach(([id, text]) => (byId(id).textContent = text));
  byId("missing").replaceChildren(
    ...status.missing_layers.map(({ layer, reason }) =>
      make(
        "li",
        {},
        make("strong", {}, `Sessions run without ${layer.replaceAll("_", " ")}: `),
        reason,
      ),
    ),
  );
}

/**
 * @param {Listing<Session>} running
 * @param {Listing<Session>} ended
 */
function showSessions(running, ended) {
  live.show(running.items);
  past.show(ended.items);
  byId("none-live").hidden = running.items.length > 0;
  byId("history").hidden = ended.items.length === 0;
  byId("more").hidden = !ended.next_cursor || pastLimit === MAX_PAGE;
  [live, past].forEach((cards) => cards.photograph());
  const isWanted = running.items.some(({ presence }) => presence?.human_requested);
  document.title = isWanted ? "Help wanted · Glovebox" : "Glovebox";
}

/** @param {Session} session */
function end(session) {
  const box = byId("ending", HTMLDialogElement);
  byId("ending-name").textContent = nameOf(session);
  byId("ending-confirm").onclick = async () => {
    box.close();
    await send("DELETE", `sessions/${session.id}`).catch((error) => toast(explain(error)));
    refresh();
  };
  box.showModal();
}

async function create() {
  const form = new FormData(byId("creating-form", HTMLFormElement));
  const [name, url, size] = ["name", "url", "size"].map((field) => `${form.get(field)}`.trim());
  const [width, height] = size.split("x").map(Number);
  const button = byId("creating-confirm", HTMLButtonElement);
  button.disabled = true;
  try {
    /** @type {Session} */
    const { id } = await call("POST", "sessions", {
      browser: form.get("browser") || null,
      viewport: { width, height },
      record: form.has("record"),
      metadata: name ? { name } : {},
    });
    byId("creating", HTMLDialogElement).close();
    refresh();
    const opening = url && send("POST", `sessions/${id}/actions`, { type: "navigate", url });
    if (opening) opening.catch((error) => toast(explain(error)));
  } catch (error) {
    byId("creating-problem").textContent = explain(error);
  }
  button.disabled = false;
}

drawIcons();
showSnippets();
onSubmit("sign-in-form", () => {
  const field = byId("key", HTMLInputElement);
  if (!/^[!-~]+$/.test(field.value.trim())) return signOut("That is not this server's API key.");
  setKey(field.value.trim());
  field.value = "";
  refresh();
});
onSubmit("creating-form", create);
byId("sign-out").onclick = () => signOut();
byId("open-audit").onclick = openAudit;
byId("create").onclick = () => {
  byId("creating-problem").textContent = "";
  byId("creating", HTMLDialogElement).showModal();
};
byId("more").onclick = () => {
  pastLimit = Math.min(pastLimit + PAGE, MAX_PAGE);
  refresh();
};
for (const button of document.querySelectorAll("[data-closes]")) {
  button.addEventListener("click", () => button.closest("dialog")?.close());
}
document.addEventListener("visibilitychange", refresh);
addEventListener("scrollend", () => past.photograph());

// The URL that the server prints for CDP clients signs in too, and must not stay in the history.
const given = location.search.match(/[?&]token=([^&]+)/)?.[1];
if (given) {
  history.replaceState(null, "", location.pathname);
  setKey(decodeURIComponent(given));
}
if (key()) refresh();
else signOut();
