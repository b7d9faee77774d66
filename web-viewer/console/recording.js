// A session's timeline, beside its recording or else its latest picture.

import { make, setText } from "../dom.js";
import { entry } from "../timeline.js";
import { saveAs } from "./api.js";
import { showDialog } from "./dialog.js";
import { clock, dateTime } from "./format.js";
import { Player } from "./player.js";
import { Thumbnail } from "./thumbnail.js";
import { button } from "./widgets.js";

/** Choosing an event plays from this many seconds before it. */
const LEAD_S = 0.3;

export class Recording {
  #screen = make("div", { className: "screen" });
  #caption = make("p", { className: "muted" });
  #tools = make("div", { className: "buttons" });
  #timeline = make("ol", {
    id: "timeline",
    className: "entries",
    ariaLabel: "Timeline",
    tabIndex: 0,
  });
  element = make(
    "section",
    { id: "recording", className: "card", ariaLabel: "Recording and timeline" },
    make(
      "div",
      {},
      this.#screen,
      make("div", { className: "caption" }, this.#caption, this.#tools),
    ),
    make("div", { className: "side" }, make("h2", {}, "Timeline"), this.#timeline),
  );
  #context;
  #onDeleted;
  #thumbnail;
  /** @type {{ player: Player, closed: AbortController } | undefined} */
  #playing;
  /** @type {{ seconds: number, row: HTMLElement }[]} */
  #moments = [];
  /** How many events the timeline has been given. */
  #eventCount = 0;
  /** The time that the timeline counts from. */
  #start = "";
  /** Whether the timeline has passed the point at which the recording stopped. */
  #isPastRecording = false;

  /**
   * @param {ViewContext} context
   * @param {() => unknown} onDeleted
   */
  constructor(context, onDeleted) {
    this.#context = context;
    this.#onDeleted = onDeleted;
    this.#thumbnail = new Thumbnail(context.api, context.id, context.signal);
    this.#screen.append(this.#thumbnail.element);
  }

  /** @param {Session} session */
  showSession(session) {
    const url = session.state === "ended" ? session.recording_url : null;
    if (url && !this.#playing) this.#openPlayer(url);
    if (!url && this.#playing) this.#closePlayer();
    if (!url) this.#thumbnail.refresh(session);
  }

  /**
   * @param {Session} session
   * @param {SessionEvent[]} events all of them so far
   */
  showEvents(session, events) {
    const started = events.find(({ type }) => type === "recording_started");
    const start = started?.time ?? session.created_at;
    if (start !== this.#start) this.#clearTimeline();
    this.#start = start;
    setText(this.#caption, this.#playing ? howToPlay(events) : whyNoRecording(session, started));
    const list = this.#timeline;
    const isAtEnd = list.scrollTop + list.clientHeight >= list.scrollHeight - 1;
    events.slice(this.#eventCount).forEach((event) => this.#addRow(event));
    this.#eventCount = events.length;
    if (isAtEnd && session.state !== "ended") list.scrollTop = list.scrollHeight;
  }

  /** @param {SessionEvent} event */
  #addRow(event) {
    const seconds = Math.max(0, (Date.parse(event.time) - Date.parse(this.#start)) / 1000);
    const content = entry(event, clock(seconds));
    if (!content) return;
    // The video has no frame for a later event, and its last frame must not pass for one.
    const player = this.#isPastRecording ? undefined : this.#playing?.player;
    this.#isPastRecording ||= event.type === "recording_stopped";
    const onclick = () => player?.seek(Math.max(0, seconds - LEAD_S));
    const row = make(
      "li",
      { title: dateTime(event.time) },
      player ? make("button", { onclick }, content) : content,
    );
    if (player) this.#moments.push({ seconds, row });
    this.#timeline.append(row);
  }

  #clearTimeline() {
    this.#moments = [];
    this.#eventCount = 0;
    this.#isPastRecording = false;
    this.#timeline.replaceChildren();
  }

  /** @param {string} url */
  #openPlayer(url) {
    const { updates, signal, id } = this.#context;
    const closed = new AbortController();
    const until = AbortSignal.any([signal, closed.signal]);
    const player = new Player(this.#onThisOrigin(url), () => this.#readUrl(), updates, until);
    player.video.addEventListener("timeupdate", () => this.#markMoment(player.video.currentTime));
    this.#playing = { player, closed };
    this.#screen.replaceChildren(player.element);
    const download = async () => saveAs(await this.#readUrl(), `${id}.mp4`);
    this.#tools.replaceChildren(
      button("Download MP4", download, { icon: "download" }),
      button("Delete recording", () => this.#confirmDelete(), { className: "danger" }),
    );
    this.#clearTimeline();
  }

  #closePlayer() {
    const { api, id, signal } = this.#context;
    this.#playing?.closed.abort();
    this.#playing = undefined;
    // The picture was deleted with the recording.
    this.#thumbnail = new Thumbnail(api, id, signal);
    this.#screen.replaceChildren(this.#thumbnail.element);
    this.#tools.replaceChildren();
    this.#clearTimeline();
  }

  async #readUrl() {
    /** @type {Session} */
    const { recording_url } = await this.#context.api.get(`sessions/${this.#context.id}`);
    if (!recording_url) throw new Error("It has been deleted.");
    return this.#onThisOrigin(recording_url);
  }

  /**
   * The server's public URL may have another origin than this page, which could not load from it.
   *
   * @param {string} url
   */
  #onThisOrigin(url) {
    return `v1/sessions/${this.#context.id}/recording${new URL(url).search}`;
  }

  /** @param {number} position */
  #markMoment(position) {
    const row = this.#moments.findLast(({ seconds }) => seconds <= position + LEAD_S + 0.01)?.row;
    if (!row || row.ariaCurrent) return;
    const list = this.#timeline;
    list.querySelector("[aria-current]")?.removeAttribute("aria-current");
    row.ariaCurrent = "true";
    // scrollIntoView would scroll the page too, away from what the person is reading.
    const least = row.offsetTop + row.offsetHeight - list.clientHeight;
    list.scrollTop = Math.min(Math.max(list.scrollTop, least), row.offsetTop);
  }

  #confirmDelete() {
    const { api, id } = this.#context;
    const effect =
      "The video and the session's picture are deleted for good. The session, its timeline, its files and its audit records stay.";
    showDialog({
      title: "Delete this session's recording?",
      content: [make("p", {}, effect)],
      submitLabel: "Delete recording",
      isDestructive: true,
      submit: () => api.delete(`sessions/${id}/recording`).then(this.#onDeleted),
    });
  }
}

/** @param {SessionEvent[]} events */
function howToPlay(events) {
  const hasStopped = events.some(({ type }) => type === "recording_stopped");
  if (!hasStopped) return "Choose an event to go to it.";
  return "The recording stopped early. Choose an event before that to go to it.";
}

/**
 * @param {Session} session
 * @param {SessionEvent | undefined} started the event of the recording's first frame
 */
function whyNoRecording({ state, record }, started) {
  if (!record) return "This session was not created with a recording.";
  if (state !== "ended") return "Its recording can be played here once the session has ended.";
  if (!started) return "The session ended before anything was recorded.";
  return "Its recording has been deleted, or has expired.";
}
