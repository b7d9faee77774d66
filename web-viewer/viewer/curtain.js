// Covers the picture with an explanation whenever it does not show a working page.

import { byId, icon, make } from "../dom.js";
import { whyEnded } from "../timeline.js";

/**
 * @typedef {object} Explanation
 * @property {import("../dom.js").Icon} [shape] Without an icon, a spinner is shown.
 * @property {string} title
 * @property {string} [detail]
 * @property {"retry" | "reload-page"} [button]
 */

/** @type {Explanation} */
const PAUSED = {
  shape: "pause",
  title: "This session is paused",
  detail: "It shows here again once it is resumed.",
};

/** @type {Record<Messages["dropped"]["cause"], Explanation>} */
const INTERRUPTIONS = {
  connection: { title: "Reconnecting…", detail: "The connection to the server dropped." },
  server: {
    title: "The server cannot be reached",
    detail: "Either it or your network is down, so the session may have ended. Still trying…",
  },
  rollback: {
    title: "Rolling back…",
    detail: "The session is returning to a checkpoint, in a new browser.",
  },
};

/** @type {(connection: import("./connection.js").Connection) => (state: ViewerState) => void} */
export function showCurtain(connection) {
  /** @type {SessionEvent[]} The latest connections that were denied or failed. */
  let failures = [];
  /** @type {ViewerState | undefined} */
  let latest;
  let shown = "";

  /** @param {ViewerState} state */
  function show(state) {
    latest = state;
    const explanation = explain(state, failures);
    if (JSON.stringify(explanation ?? null) === shown) return;
    shown = JSON.stringify(explanation ?? null);
    const { shape, title = "", detail = "", button } = explanation ?? {};
    byId("curtain").hidden = !explanation;
    const mark = shape ? icon(shape) : make("span", { className: "spinner" });
    byId("curtain-mark").replaceChildren(mark);
    byId("curtain-title").textContent = title;
    byId("curtain-detail").textContent = detail;
    for (const id of ["retry", "reload-page"]) byId(id).hidden = button !== id;
  }

  connection.on("events", ({ items }) => {
    const added = items.filter(({ type }) => /^network_(denied|failed)$/.test(type));
    failures = [...failures, ...added].slice(-100);
    if (latest) show(latest);
  });
  byId("reload-page").onclick = () => connection.perform("reload");
  return show;
}

/** @type {(state: ViewerState, failures: SessionEvent[]) => Explanation | undefined} */
function explain({ phase, closed, view, dropCause, isPaused, hasControl }, failures) {
  if (phase === "connecting") return { title: "Connecting…" };
  if (phase === "reconnecting") return INTERRUPTIONS[dropCause ?? "connection"];
  if (isPaused) return PAUSED;
  if (phase === "closed") return explainClosing(closed);
  const button = hasControl ? "reload-page" : undefined;
  if (view?.has_crashed) {
    const detail = "Reloading it brings it back.";
    return { shape: "warning", title: "This page has crashed", detail, button };
  }
  if (!view?.has_failed_to_load || view.login || view.dialog) return undefined;
  const detail = whyNotLoaded(view, failures);
  return { shape: "warning", title: "This page could not be loaded", detail, button };
}

/** @type {(view: PageView, failures: SessionEvent[]) => string} */
function whyNotLoaded({ tabs, current }, failures) {
  const url = URL.parse(tabs.find(({ id }) => id === current)?.url ?? "");
  const port = Number(url?.port || (url?.protocol === "https:" ? 443 : 80));
  const failure = failures.findLast((event) => event.host === url?.hostname && event.port === port);
  if (failure?.type === "network_denied")
    return `This session may not reach ${url?.host} (${failure.rule}).`;
  if (failure) return `${url?.host} could not be reached: ${failure.detail}.`;
  return "The site sent no page, has a bad certificate, or wants a password. If it wants a password, reloading while you have control asks you for it.";
}

/** @type {(closed: Refusal | undefined) => Explanation} */
function explainClosing(closed) {
  switch (closed?.code) {
    case "session_ended":
      return {
        shape: "power",
        title: "This session has ended",
        detail: whyEnded(closed.end_reason),
      };
    case "link_expired":
      return {
        shape: "link",
        title: "This link has expired or been revoked",
        detail: "Ask whoever sent it for a new one.",
      };
    case "unauthorized":
    case "no_control":
    case "not_found":
      return {
        shape: "link",
        title: "This link does not work",
        detail: "It is incomplete, or the server has restarted since it was made.",
      };
    default:
      return {
        shape: "warning",
        title: "The viewer has closed",
        detail: closed?.detail,
        button: "retry",
      };
  }
}
