// A list of sessions, as cards with thumbnails. A card stays while its session does, and so keeps
// the focus.

import { call, explain, send } from "./api.js";
import { byId, copyText, icon, make, toast } from "./dom.js";
import { whyEnded } from "./timeline.js";

const ORDERLY = [
  "deleted",
  "disconnected",
  "browser_closed",
  "timeout",
  "idle_timeout",
  "server_shutdown",
];

/** @param {number} milliseconds */
function span(milliseconds) {
  const seconds = Math.max(0, Math.round(milliseconds / 1000));
  if (seconds < 60) return `${seconds} s`;
  const minutes = Math.floor(seconds / 60);
  return minutes < 60 ? `${minutes} min` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

/** @param {Session} session */
export function nameOf({ id, metadata }) {
  return typeof metadata.name === "string" && metadata.name ? metadata.name : id;
}

/** @param {Session} session */
export function factsOf({ created_at, ended_at, isolation, browser }) {
  const started = new Date(created_at);
  const lasted = span((ended_at ? Date.parse(ended_at) : Date.now()) - started.getTime());
  const when = ended_at && started.toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  return [when, lasted, isolation, !ended_at && browser].filter(Boolean).join(" · ");
}

/** @param {Session} session */
function badges({ state, presence, record, recording_url, end_reason }) {
  /** @type {(tone: string, words: string) => HTMLElement} */
  const pill = (tone, words) => make("span", { className: `pill ${tone}` }, words);
  return [
    state === "paused" && pill("warn", "Paused"),
    presence?.human_requested && pill("person", "Help wanted"),
    presence?.human_in_control && pill("person", "Person in control"),
    presence && record && pill("bad", "Recording"),
    presence?.viewers && pill("", `${presence.viewers} watching`),
    !presence && recording_url && pill("good", "Recorded"),
    end_reason && !ORDERLY.includes(end_reason) && pill("bad", "Failed"),
  ].flatMap((badge) => badge || []);
}

/**
 * @typedef {object} Handlers
 * @property {(session: Session) => void} review
 * @property {(session: Session) => void} end
 * @property {() => void} changed
 */

class Card {
  #image = make("img", { alt: "", hidden: true });
  #badges = make("span", { className: "badges" });
  #facts = make("p", {});
  #news = make("p", { className: "news", dir: "auto" });
  #switch = make("button", { className: "plain" });
  #open;
  #session;
  #hasAsked = false;

  /**
   * @param {Session} session
   * @param {Handlers} handlers
   */
  constructor(session, { review, end, changed }) {
    this.#session = session;
    const [name, isLive] = [nameOf(session), session.state !== "ended"];
    const cover = { className: "cover", ariaLabel: `${isLive ? "Open" : "Review"} ${name}` };
    const content = [icon("window"), this.#image, this.#badges];
    this.#open = isLive
      ? make("a", { ...cover, target: "_blank", rel: "noopener" }, ...content)
      : make("button", { ...cover, onclick: () => review(this.#session) }, ...content);

    /** @type {(shape: import("./dom.js").Icon, title: string, onclick: () => unknown) => HTMLElement} */
    const tool = (shape, title, onclick) =>
      make("button", { className: "plain", title, ariaLabel: title, onclick }, icon(shape));
    this.#switch.onclick = () => this.#pauseOrResume().then(changed);
    const tools = [
      ...(session.isolation === "shared" ? [] : [this.#switch]),
      tool("eye", "Copy a view-only link", () => this.#share()),
      tool("link", "Copy the CDP URL", () => copy(this.#session.cdp_url ?? "", "The CDP URL")),
      tool("power", "End the session", () => end(this.#session)),
    ];
    const title = make(
      "h3",
      { title: session.id },
      make(name === session.id ? "code" : "bdi", {}, name),
    );
    const words = make("div", {}, title, this.#facts, this.#news);
    this.element = make(
      "li",
      { className: "card" },
      this.#open,
      make("div", { className: "about" }, words, ...(isLive ? tools : [])),
    );
  }

  /** @param {Session} session */
  update(session) {
    this.#session = session;
    if (this.#open instanceof HTMLAnchorElement) {
      this.#open.href = session.viewer_url ?? "#";
      this.#open.onclick = () => Boolean(session.viewer_url) || (this.#openAfresh(), false);
    }
    const isPaused = session.state === "paused";
    const title = `${isPaused ? "Resume" : "Pause"} the session`;
    if (this.#switch.title !== title) {
      Object.assign(this.#switch, { title, ariaLabel: title });
      this.#switch.replaceChildren(icon(isPaused ? "play" : "pause"));
    }
    this.#badges.replaceChildren(...badges(session));
    this.#facts.textContent = factsOf(session);
    this.#news.textContent = session.presence?.human_requested ?? whyEnded(session.end_reason);
    this.element.classList.toggle("asking", Boolean(session.presence?.human_requested));
  }

  /** Only a card that can be seen costs its session a screenshot. */
  async photograph() {
    const { top, bottom } = this.element.getBoundingClientRect();
    if (this.#hasAsked || bottom < 0 || top > innerHeight + 300) return;
    this.#hasAsked = true;
    try {
      const picture = await (await send("GET", `sessions/${this.#session.id}/thumbnail`)).blob();
      this.forget();
      Object.assign(this.#image, { src: URL.createObjectURL(picture), hidden: false });
    } catch {
      // It has none, and the placeholder stays.
    }
    this.#hasAsked = this.#session.state === "ended";
  }

  forget() {
    URL.revokeObjectURL(this.#image.src);
  }

  /**
   * @param {string} access
   * @returns {Promise<{ url: string } | void>}
   */
  #link(access) {
    return call("POST", `sessions/${this.#session.id}/links`, { access }).catch((error) =>
      toast(explain(error)),
    );
  }

  async #pauseOrResume() {
    const { id, state } = this.#session;
    const route = `sessions/${id}/${state === "paused" ? "resume" : "pause"}`;
    await call("POST", route).catch((error) => toast(explain(error)));
  }

  async #share() {
    const link = await this.#link("view");
    if (link) copy(link.url, "A view-only link, good for an hour,");
  }

  /** For a session whose own link has been revoked. */
  async #openAfresh() {
    const link = await this.#link("control");
    if (link) open(link.url, "_blank", "noopener");
  }
}

/**
 * @param {string} text
 * @param {string} what
 */
export async function copy(text, what) {
  toast(
    (await copyText(text)) ? `${what} is on the clipboard.` : "This browser did not allow copying.",
  );
}

export class Cards {
  /** @type {Map<string, Card>} */
  #cards = new Map();
  #list;
  #handlers;

  /**
   * @param {string} id
   * @param {Handlers} handlers
   */
  constructor(id, handlers) {
    this.#list = byId(id);
    this.#handlers = handlers;
  }

  /** @param {Session[]} sessions */
  show(sessions) {
    for (const [id, card] of this.#cards) {
      if (sessions.some((session) => session.id === id)) continue;
      card.forget();
      card.element.remove();
      this.#cards.delete(id);
    }
    sessions.forEach((session, index) => {
      const card = this.#cards.get(session.id) ?? new Card(session, this.#handlers);
      this.#cards.set(session.id, card);
      card.update(session);
      const there = this.#list.children[index];
      if (there !== card.element) this.#list.insertBefore(card.element, there);
    });
  }

  photograph() {
    this.#cards.forEach((card) => card.photograph());
  }
}
