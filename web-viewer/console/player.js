// Plays a recording, and keeps its place when the recording's URL stops working.
//
// The URL's token lasts a day, and not past a restart of the server. A browser that is refused part
// of a video goes on showing its last frame, as if that were the one asked for.

import { make } from "../dom.js";
import { Unreachable, explain } from "./api.js";
import { button } from "./widgets.js";

/** A URL that is older than this is replaced before it is used again. */
const URL_LIFETIME_MS = 12 * 3_600_000;

export class Player {
  video = make("video", {
    id: "player",
    ariaLabel: "The recording",
    controls: true,
    muted: true,
    playsInline: true,
  });
  #why = make("p", { role: "alert" });
  #failure = make(
    "div",
    { className: "failure", hidden: true },
    this.#why,
    button("Try again", () => this.#renew()),
  );
  element = make("div", { className: "player" }, this.video, this.#failure);
  #readUrl;
  /** The position that the person has asked for or has played to, in seconds. */
  #position = 0;
  /** Whether the present URL is a second try, which has not shown a frame yet. */
  #isRetry = false;
  #urlReadAt = Date.now();

  /**
   * @param {string} url
   * @param {() => Promise<string>} readUrl asks the server for a new one
   * @param {import("./updates.js").Updates} updates
   * @param {AbortSignal} signal
   */
  constructor(url, readUrl, updates, signal) {
    const { video } = this;
    this.#readUrl = readUrl;
    video.src = url;
    /** @type {(type: string, listener: () => void) => void} */
    const on = (type, listener) => video.addEventListener(type, listener, { signal });
    const rememberPosition = () => {
      if (video.readyState > 0 && !video.error) this.#position = video.currentTime;
    };
    on("timeupdate", () => video.seeking || rememberPosition());
    on("seeking", () => {
      rememberPosition();
      this.element.classList.add("seeking");
    });
    const renewIfOld = () => Date.now() - this.#urlReadAt > URL_LIFETIME_MS && this.#renew();
    on("seeking", renewIfOld);
    on("play", renewIfOld);
    on("seeked", () => this.#showFrame());
    on("loadeddata", () => video.seeking || this.#showFrame());
    on("loadedmetadata", () => this.#position > 0 && (video.currentTime = this.#position));
    on("error", () => {
      if (!this.#isRetry) return this.#renew();
      const isOffline = Boolean(updates.trouble);
      this.#fail(isOffline ? new Unreachable() : "This browser could not load or play it");
    });
    updates.addEventListener("reconnect", () => this.#renew(), { signal });
    signal.addEventListener("abort", () => {
      video.removeAttribute("src");
      video.load();
    });
  }

  /** @param {number} seconds */
  seek(seconds) {
    this.#position = seconds;
    this.video.currentTime = seconds;
  }

  async #renew() {
    const wasPlaying = !this.video.paused;
    this.#isRetry = true;
    this.#urlReadAt = Date.now();
    this.element.classList.add("seeking");
    try {
      this.video.src = await this.#readUrl();
      this.video.autoplay = wasPlaying;
    } catch (error) {
      this.#fail(error);
    }
  }

  #showFrame() {
    this.#isRetry = false;
    this.element.classList.remove("seeking");
    this.#failure.hidden = true;
    this.video.hidden = false;
  }

  /** @param {unknown} error */
  #fail(error) {
    this.#why.textContent = `The recording cannot be shown. ${explain(error)}`;
    this.#failure.hidden = false;
    this.video.hidden = true;
  }
}
