// A small picture of a session.

import { icon, make } from "../dom.js";
import { throttled } from "./throttle.js";

/** The server takes a new picture of a session at most every 2 s. */
const INTERVAL_MS = 2200;

export class Thumbnail {
  #image = make("img", { alt: "", hidden: true });
  element = make("span", { className: "thumbnail" }, icon("window"), this.#image);
  /** How many more pictures to fetch. */
  #wanted = 0;
  #isInView = false;
  #fetchSoon;

  /**
   * @param {import("./api.js").Api} api
   * @param {string} id
   * @param {AbortSignal} signal
   */
  constructor(api, id, signal) {
    this.#fetchSoon = throttled(INTERVAL_MS, signal, async () => {
      if (this.#wanted === 0 || !this.#isInView) return;
      this.#wanted -= 1;
      // A session may have no picture, and the placeholder then stays.
      const picture = await api.blob(`sessions/${id}/thumbnail`).catch(() => undefined);
      if (picture && !signal.aborted) this.#show(picture);
      this.#fetchSoon();
    });
    // Only a picture that can be seen costs its session a screenshot.
    const observer = new IntersectionObserver((entries) => {
      this.#isInView = Boolean(entries.at(-1)?.isIntersecting);
      if (this.#wanted > 0) this.#fetchSoon();
    });
    observer.observe(this.element);
    signal.addEventListener("abort", () => {
      observer.disconnect();
      URL.revokeObjectURL(this.#image.src);
    });
  }

  /** @param {SessionSummary} session */
  refresh({ state }) {
    // An action's event comes before its effect, so a running session gets a second picture.
    this.#wanted = state === "running" ? 2 : 1;
    if (this.#isInView) this.#fetchSoon();
  }

  /** @param {Blob} picture */
  #show(picture) {
    URL.revokeObjectURL(this.#image.src);
    this.#image.src = URL.createObjectURL(picture);
    this.#image.hidden = false;
  }
}
