// The agents' requests for a person, with a desktop notification for each.
//
// It is updated as each message arrives, without a timer or an animation frame, because a browser
// slows or stops those in a background tab.

import { make, setText } from "../dom.js";
import { dateTime } from "./format.js";
import { Notifier } from "./notifier.js";
import { addressOf } from "./router.js";
import { openViewer } from "./session-actions.js";
import { KeyedList, button } from "./widgets.js";

export class Inbox {
  count = 0;
  #heading = make("h2", {});
  #empty = make("p", { className: "muted" });
  #isShownWhenEmpty = false;
  #list;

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
    this.element = make(
      "section",
      { id: "inbox", className: "card", ariaLabel: "Inbox" },
      make("div", { className: "heading" }, this.#heading, this.#empty, notifier.element),
      this.#list.element,
    );
    signal.addEventListener("abort", () => this.#list.show([]));
  }

  /** @param {import("./updates.js").Updates} updates */
  update({ sessions, status, trouble, silentNodes }) {
    const isCurrent = status && !trouble && silentNodes.length === 0;
    setText(this.#empty, isCurrent ? "No agent is waiting for a person." : "Waiting for updates…");
    const asking = [...sessions.values()].filter(({ presence }) => presence?.human_requested);
    /** @param {LiveSession} session */
    const askedAt = (session) => Date.parse(session.human_requested_at ?? session.created_at);
    this.#list.show(asking.sort((a, b) => askedAt(a) - askedAt(b)));
    this.count = asking.length;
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
      notification = notifier.notify(id, `${name || id} needs a person`, reason.textContent ?? "");
    },
    dispose: () => notification?.close(),
  };
}
