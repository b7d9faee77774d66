// Requests, their paths, and the server's refusals.

/** @import { Problem } from "../types/models.js" */

/**
 * @typedef {object} RequestOptions
 * @property {object} [query] Values that are null or undefined are left out.
 * @property {unknown} [json] A body to send as JSON.
 * @property {BodyInit | Uint8Array | AsyncIterable<Uint8Array>} [body] A body to send as it is.
 * @property {AbortSignal} [signal]
 */

/** The server refused a request. */
export class GloveboxError extends Error {
  /**
   * @param {Response} response
   * @param {Partial<Problem>} problem Empty if something in between answered, such as a proxy.
   */
  constructor(response, { code = "http_error", detail = `HTTP ${response.status}`, ...rest }) {
    super(`${code}: ${detail}`);
    this.name = "GloveboxError";
    this.status = response.status;
    /** The stable name of the reason, such as `stale_ref`. */
    this.code = code;
    this.detail = detail;
    /** The rule that decided, if a policy did. */
    this.rule = rest.rule ?? null;
    /** Finds the request in the server's log. */
    this.request_id = rest.request_id ?? null;
    this.retry_after_s = Number(response.headers.get("retry-after")) || null;
  }
}

/**
 * A template tag that makes each value one segment of a path.
 *
 * @param {TemplateStringsArray} parts
 * @param {...string} values
 * @returns {string}
 */
export function route(parts, ...values) {
  return String.raw(parts, ...values.map(segment));
}

/**
 * @param {string} name
 * @returns {string}
 */
export function segment(name) {
  // A URL resolves dots even when they are escaped, and the request would go to another route.
  if (!name || name === "." || name === "..") {
    throw new TypeError(`${JSON.stringify(name)} cannot be an id, a name or a part of a path`);
  }
  return encodeURIComponent(name);
}

export class Http {
  #url;
  #key;

  /**
   * @param {string} url
   * @param {string} key
   */
  constructor(url, key) {
    this.#url = url.replace(/\/+$/, "");
    this.#key = key;
  }

  /**
   * @param {string} method
   * @param {string} path
   * @param {RequestOptions} [options]
   * @returns {Promise<Response>}
   */
  async send(method, path, { query = {}, json, body, signal } = {}) {
    // Anything else would continue the host's name, and take the key elsewhere.
    if (!path.startsWith("/")) throw new TypeError(`a path starts with "/", unlike ${path}`);
    const url = new URL(this.#url + path);
    for (const [name, value] of Object.entries(query)) {
      if (value !== undefined && value !== null) url.searchParams.set(name, String(value));
    }
    const headers = new Headers({ authorization: `Bearer ${this.#key}` });
    if (json !== undefined) headers.set("content-type", "application/json");
    const content = /** @type {BodyInit} */ (json === undefined ? body : JSON.stringify(json));
    // To be able to follow a redirect, fetch would keep a copy of all of a streamed body.
    const streaming = { duplex: "half", redirect: /** @type {const} */ ("error"), window: null };
    const response = await fetch(url, { method, headers, body: content, signal, ...streaming });
    if (response.ok) return response;
    throw new GloveboxError(response, (await response.json().catch(() => null)) ?? {});
  }

  /**
   * @param {string} method
   * @param {string} path
   * @param {RequestOptions} [options]
   * @returns {Promise<any>}
   */
  async json(method, path, options) {
    const text = await (await this.send(method, path, options)).text();
    return text ? JSON.parse(text) : undefined;
  }

  /**
   * @param {string} path
   * @param {object} [query]
   * @returns {Promise<Uint8Array>}
   */
  async bytes(path, query) {
    return new Uint8Array(await (await this.send("GET", path, { query })).arrayBuffer());
  }

  /**
   * The items of a list, through all its pages.
   *
   * @param {string} path
   * @param {object} [query]
   * @returns {AsyncGenerator<any, void>}
   */
  async *items(path, query) {
    for (;;) {
      const page = await this.json("GET", path, { query });
      yield* page.items;
      if (!page.next_cursor) return;
      query = { ...query, cursor: page.next_cursor };
    }
  }
}
