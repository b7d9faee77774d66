// The WebSocket on which the server pushes updates, and the state that they add up to.

import { Refused, explain } from "./api.js";

const FIRST_RETRY_MS = 500;
const LONGEST_RETRY_MS = 5000;

/** The server sends a message at least every 10 s. */
const SILENCE_MS = 25_000;

/** The close code of a socket whose key is no longer valid. */
const POLICY_VIOLATION = 1008;

/**
 * @typedef {object} Trouble Why updates are not arriving, or requests are held up.
 * @property {string} label
 * @property {string} detail
 */

/**
 * Has these events:
 * - `change`: any of its fields has changed.
 * - `listchange`: a session has started, ended or changed its state, or updates have been missed.
 * - `reconnect`: updates arrive again, perhaps from a server that has restarted.
 */
export class Updates extends EventTarget {
  /** @type {Status | undefined} */
  status;
  /** @type {Map<string, LiveSession>} */
  sessions = new Map();
  /** @type {string[]} The ids of the requests that wait for approval. */
  approvalIds = [];
  /** @type {string[]} */
  silentNodes = [];
  /** @type {Trouble | undefined} */
  trouble;
  #api;
  #signal;
  #onInvalidKey;
  #retryMs = FIRST_RETRY_MS;
  /** @type {string | undefined} The sessions' ids and states at the last update. */
  #listSummary;

  /**
   * @param {import("./api.js").Api} api
   * @param {Identity} identity
   * @param {AbortSignal} signal
   * @param {(why: string) => void} onInvalidKey
   */
  constructor(api, identity, signal, onInvalidKey) {
    super();
    this.identity = identity;
    this.#api = api;
    this.#signal = signal;
    this.#onInvalidKey = onInvalidKey;
    this.#connect();
  }

  /**
   * Calls `listener` now, and after each change until `signal` is aborted.
   *
   * @param {AbortSignal} signal
   * @param {() => void} listener
   */
  follow(signal, listener) {
    this.addEventListener("change", listener, { signal });
    listener();
  }

  #connect() {
    if (this.#signal.aborted) return;
    const url = new URL("v1/updates", location.href).href.replace("http", "ws");
    const key = btoa(this.#api.key).replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
    const socket = new WebSocket(url, ["glovebox.updates", `glovebox.key.${key}`]);
    let isFirst = true;
    let silence = 0;

    // A dead connection can take minutes to close, so the socket's own event is not waited for.
    const abandon = () => {
      clearTimeout(silence);
      this.#signal.removeEventListener("abort", abandon);
      socket.onmessage = null;
      socket.onclose = null;
      socket.close();
    };
    const expectMessage = () => {
      clearTimeout(silence);
      silence = setTimeout(() => {
        abandon();
        this.#recover();
      }, SILENCE_MS);
    };
    socket.onmessage = ({ data }) => {
      expectMessage();
      this.#receive(JSON.parse(data), isFirst);
      isFirst = false;
    };
    socket.onclose = ({ code, reason }) => {
      abandon();
      if (code === POLICY_VIOLATION) this.#onInvalidKey(explain(reason));
      else this.#recover();
    };
    this.#signal.addEventListener("abort", abandon);
    expectMessage();
  }

  /**
   * @param {Update} update
   * @param {boolean} isFirst A socket's first update lists every session.
   */
  #receive({ identity, status, sessions, approval_ids }, isFirst) {
    const hasReconnected = Boolean(this.trouble);
    if (isFirst) this.sessions.clear();
    sessions?.changed.forEach((session) => this.sessions.set(session.id, session));
    sessions?.removed.forEach((id) => this.sessions.delete(id));
    this.identity = identity;
    this.status = status;
    this.approvalIds = approval_ids ?? [];
    this.silentNodes = sessions?.silent_nodes ?? [];
    this.trouble = undefined;
    this.#retryMs = FIRST_RETRY_MS;

    const states = [...this.sessions.values()].map(({ id, state, presence }) => [
      id,
      state,
      presence,
    ]);
    const summary = JSON.stringify([states, sessions?.ended_count]);
    const hasListChanged = hasReconnected || summary !== this.#listSummary;
    this.#listSummary = summary;
    this.dispatchEvent(new Event("change"));
    if (hasReconnected) this.dispatchEvent(new Event("reconnect"));
    if (hasListChanged) this.dispatchEvent(new Event("listchange"));
  }

  /** A page cannot read why its WebSocket has failed, so it asks the same route without one. */
  async #recover() {
    if (!this.trouble) this.#report("Reconnecting", "The connection for updates has closed.");
    const error = await this.#api.get("updates").catch((error) => error);
    if (!(error instanceof Refused)) {
      this.#report("Out of reach", explain(error));
    } else if (error.code !== "websocket_required") {
      this.#report("No updates", explain(error));
    } else if (this.#retryMs === LONGEST_RETRY_MS) {
      const detail = "The server answers, but its WebSocket does not open. A proxy may block it.";
      this.#report("No updates", detail);
    }
    // Each refusal by a rule is written to the audit log, so such a request is seldom repeated.
    const isRecorded = error instanceof Refused && Boolean(error.rule);
    setTimeout(() => this.#connect(), isRecorded ? 60_000 : this.#retryMs);
    this.#retryMs = Math.min(this.#retryMs * 2, LONGEST_RETRY_MS);
  }

  /**
   * @param {string} label
   * @param {string} cause
   */
  #report(label, cause) {
    this.trouble = { label, detail: `${cause} What you see may be out of date.` };
    this.dispatchEvent(new Event("change"));
  }
}
