// The agents' requests for a person or for approval, with a desktop notification for each.
//
// The inbox is updated as each message arrives, without a timer or an animation frame, because a
// browser slows or stops those in a background tab.

import { make, setText } from "../dom.js";
import { dateTime, revealHidden } from "./format.js";
import { Notifier } from "./notifier.js";
import { addressOf, go } from "./router.js";
import { openViewer } from "./session-actions.js";
import { KeyedList, button } from "./widgets.js";

export class Inbox {
  count = 0;
  #heading = make("h2", {});
  #empty = make("p", { className: "muted" });
  #isShownWhenEmpty = false;
  #list;
  #approvals;

  /**
   * @param {import("./api.js").Api} api
   * @param {AbortSignal} signal
   */
  constructor(api, signal) {
    const notifier = new Notifier();
    /** @type {KeyedList<LiveSession>} */
    this.#list = new KeyedList(make("ul", { ariaLive: "polite" }), (one) =>
      requestRow(api, notifier, one),
    );
    /** @type {KeyedList<{ id: string }>} */
    this.#approvals = new KeyedList(make("ul", { ariaLive: "polite" }), ({ id }) =>
      approvalRow(api, notifier, id),
    );
    this.element = make(
      "section",
      { id: "inbox", className: "card", ariaLabel: "Inbox" },
      make("div", { className: "heading" }, this.#heading, this.#empty, notifier.element),
      make("div", { className: "lists" }, this.#approvals.element, this.#list.element),
    );
    signal.addEventListener("abort", () => {
      this.#approvals.show([]);
      this.#list.show([]);
    });
  }

  /** @param {import("./updates.js").Updates} updates */
  update({ sessions, approvalIds, status, trouble, silentNodes }) {
    const isCurrent = status && !trouble && silentNodes.length === 0;
    setText(this.#empty, isCurrent ? "No agent is waiting for a person." : "Waiting for updates…");
    const asking = [...sessions.values()].filter(({ presence }) => presence?.human_requested);
    /** @param {LiveSession} session */
    const askedAt = (session) => Date.parse(session.human_requested_at ?? session.created_at);
    this.#list.show(asking.sort((a, b) => askedAt(a) - askedAt(b)));
    this.#approvals.show(approvalIds.map((id) => ({ id })));
    this.count = asking.length + approvalIds.length;
    this.#showCount();
  }

  /** @param {boolean} isShown */
  showWhenEmpty(isShown) {
    this.#isShownWhenEmpty = isShown;
    this.#showCount();
  }

  #showCount() {
    setText(this.#heading, this.count > 0 ? `Inbox (${this.count})` : "Inbox");
    this.#empty.hidden = this.count > 0;
    this.element.hidden = this.count === 0 && !this.#isShownWhenEmpty;
    this.element.classList.toggle("asking", this.count > 0);
  }
}

/**
 * @param {import("./api.js").Api} api
 * @param {Notifier} notifier
 * @param {LiveSession} first
 * @returns {import("./widgets.js").Row<LiveSession>}
 */
function requestRow(api, notifier, { id, name }) {
  const reason = make("p", { className: "reason", dir: "auto" });
  const facts = make("span", {});
  const link = make("a", { href: addressOf(`sessions/${id}`) }, make("bdi", {}, name || id));
  const open = button("Open viewer", () => openViewer(api, id), { className: "primary" });
  const words = make("div", {}, reason, make("p", { className: "muted" }, link, facts));
  /** @type {Notification | undefined} */
  let notification;
  /** @type {string | null | undefined} */
  let notifiedAt;
  return {
    element: make("li", {}, words, open),
    update({ presence, human_requested_at }) {
      const asked = human_requested_at ? ` · asked ${dateTime(human_requested_at)}` : "";
      setText(reason, presence?.human_requested ?? "");
      setText(facts, asked + (presence?.human_in_control ? " · a person has control" : ""));
      if (notifiedAt === human_requested_at) return;
      notifiedAt = human_requested_at;
      const title = `${name || id} needs a person`;
      notification = notifier.notify(`sessions/${id}`, title, reason.textContent ?? "");
    },
    dispose: () => notification?.close(),
  };
}

/**
 * The row has no button that approves, because a person must see the whole request first.
 *
 * @param {import("./api.js").Api} api
 * @param {Notifier} notifier
 * @param {string} id
 * @returns {import("./widgets.js").Row<{ id: string }>}
 */
function approvalRow(api, notifier, id) {
  const path = `approvals/${id}`;
  const title = "A request needs approval";
  const summary = make("p", { className: "muted" });
  const review = button("Review", () => go(addressOf(path)), { className: "primary" });
  const words = make("div", {}, make("p", { className: "reason" }, title), summary);
  const element = make("li", {}, words, review);
  const notification = notifier.notify(path, title, "Open the console to see it.");
  /** @param {Approval} approval */
  const describe = ({ method, url }) =>
    setText(summary, `${method} ${revealHidden(url.split("?")[0]).slice(0, 200)}`);
  // A request that has already ended is about to leave the list.
  api.get(path).then(describe, () => {});
  return { element, update() {}, dispose: () => notification?.close() };
}
