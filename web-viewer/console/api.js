// The console's requests to the server.

/** An answer of the server's that is not a success. */
export class Refused extends Error {
  /**
   * @param {number} status
   * @param {{ code: string, detail: string, rule?: string }} problem
   */
  constructor(status, { code, detail, rule }) {
    super(detail);
    this.status = status;
    this.code = code;
    this.rule = rule;
  }
}

/** No answer has come, or only a proxy's. */
export class Unreachable extends Error {
  constructor() {
    super("The server is out of reach.");
  }
}

/**
 * An error as a sentence.
 *
 * @param {unknown} error
 */
export function explain(error) {
  const text = error instanceof Error ? error.message : String(error);
  // A detail that begins with the name of a field keeps that name's spelling.
  const start = /^[a-z]+ /.test(text) ? text[0].toUpperCase() + text.slice(1) : text;
  return /[.!?]$/.test(start) ? start : `${start}.`;
}

/**
 * @typedef {object} Hooks
 * @property {(refusal: Refused) => void} onUnauthorized
 * @property {(refusal: Refused, until: Promise<unknown>) => void} onRateLimited
 */

const DEFAULT_RETRY_S = 2;

/**
 * Requests with one key. Once `signal` is aborted, none of them settles, so that nothing of a
 * view that has gone, or of a tenant that has signed out, is shown later.
 */
export class Api {
  #hooks;
  #signal;
  #readSignal;

  /**
   * @param {string} key
   * @param {Hooks} hooks
   * @param {AbortSignal} signal
   * @param {AbortSignal} [readSignal] Ends only the reads, since a change must not stop half-way.
   */
  constructor(key, hooks, signal, readSignal = signal) {
    this.key = key;
    this.#hooks = hooks;
    this.#signal = signal;
    this.#readSignal = readSignal;
  }

  /**
   * Returns a copy of this client for a view, whose reads end with `signal`.
   *
   * @param {AbortSignal} signal
   */
  forView(signal) {
    return new Api(this.key, this.#hooks, this.#signal, AbortSignal.any([this.#signal, signal]));
  }

  /**
   * @template Answer
   * @param {string} path below `v1/`
   * @returns {Promise<Answer>}
   */
  get(path) {
    return unlessAborted(this.#readSignal, this.#read(path).then(json));
  }

  /** @param {string} path below `v1/` */
  blob(path) {
    const reading = this.#read(path).then((response) => response.blob().catch(unreachable));
    return unlessAborted(this.#readSignal, reading);
  }

  /**
   * @template Answer
   * @param {string} path below `v1/`
   * @param {object} [body]
   * @returns {Promise<Answer>}
   */
  post(path, body) {
    const sending = this.#send(path, { method: "POST", body: JSON.stringify(body) }, this.#signal);
    return unlessAborted(this.#signal, sending.then(json));
  }

  /** @param {string} path below `v1/` */
  async delete(path) {
    await unlessAborted(this.#signal, this.#send(path, { method: "DELETE" }, this.#signal));
  }

  /**
   * Saves an answer to the person's disk. It goes on if they leave the view. A plain link would
   * need the key in its URL, where the browser's list of downloads would keep it.
   *
   * @param {string} path below `v1/`
   * @param {string} fileName
   */
  async download(path, fileName) {
    const url = URL.createObjectURL(await new Api(this.key, this.#hooks, this.#signal).blob(path));
    saveAs(url, fileName);
    setTimeout(() => URL.revokeObjectURL(url), 60_000);
  }

  /** @param {string} path */
  #read(path) {
    return this.#send(path, {}, this.#readSignal);
  }

  /**
   * A request over the tenant's rate has had no effect, so it is sent again when the server says.
   *
   * @param {string} path
   * @param {RequestInit} options
   * @param {AbortSignal} signal
   * @returns {Promise<Response>}
   */
  async #send(path, options, signal) {
    const headers = { authorization: `Bearer ${this.key}` };
    const response = await fetch(`v1/${path}`, { ...options, headers, signal }).catch(unreachable);
    if (response.ok) return response;
    const problem = await json(response);
    if (typeof problem?.detail !== "string") throw new Unreachable();
    const refusal = new Refused(response.status, problem);
    if (refusal.status === 401) this.#hooks.onUnauthorized(refusal);
    if (refusal.code !== "rate_limited") throw refusal;

    const seconds = Number(response.headers.get("retry-after")) || DEFAULT_RETRY_S;
    // The random part keeps the requests of one view from being refused together again.
    const wait = new Promise((resolve) => setTimeout(resolve, (seconds + Math.random()) * 1000));
    const retry = wait.then(() => this.#send(path, options, signal));
    this.#hooks.onRateLimited(refusal, retry);
    return retry;
  }
}

/**
 * @param {string} url
 * @param {string} fileName
 */
export function saveAs(url, fileName) {
  Object.assign(document.createElement("a"), { href: url, download: fileName }).click();
}

/** @param {Response} response */
const json = async (response) =>
  response.status === 204 ? undefined : response.json().catch(unreachable);

/** @returns {never} */
function unreachable() {
  throw new Unreachable();
}

/**
 * @template Value
 * @param {AbortSignal} signal
 * @param {Promise<Value>} work
 * @returns {Promise<Value>}
 */
function unlessAborted(signal, work) {
  return new Promise((resolve, reject) => {
    work.then(
      (value) => signal.aborted || resolve(value),
      (error) => signal.aborted || reject(error),
    );
  });
}
