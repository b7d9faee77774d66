// The way in.

/** @import * as models from "../types/models.js" */
/** @import { RunOptions } from "./code.js" */
/** @import { RequestOptions } from "./http.js" */

import { Kernel, runToEnd } from "./code.js";
import { Files } from "./files.js";
import { Http, route } from "./http.js";
import { Secrets } from "./secrets.js";
import { Session } from "./session.js";
import { Tools } from "./tools.js";

export class Glovebox {
  #http;

  /** @param {{ url?: string, api_key?: string }} [options] GLOVEBOX_URL and GLOVEBOX_API_KEY by default. */
  constructor({ url, api_key } = {}) {
    const env = Reflect.get(globalThis, "process")?.env ?? {};
    const key = api_key ?? env.GLOVEBOX_API_KEY;
    if (!key) throw new TypeError("set GLOVEBOX_API_KEY, or pass api_key");
    this.#http = new Http(url ?? (env.GLOVEBOX_URL || "http://127.0.0.1:7878"), key);
    this.secrets = new Secrets(this.#http);
    this.tools = new Tools(this.#http);
  }

  /**
   * Starts a browser.
   *
   * @param {models.NewSession} [options]
   * @returns {Promise<Session>}
   */
  async session(options = {}) {
    return new Session(this.#http, await this.request("POST", "/v1/sessions", { json: options }));
  }

  /**
   * A session that exists already.
   *
   * @param {string} id
   * @returns {Promise<Session>}
   */
  async attach(id) {
    return new Session(this.#http, await this.request("GET", route`/v1/sessions/${id}`));
  }

  /**
   * @param {models.ListSessionsQuery} [query]
   * @returns {AsyncGenerator<models.Session, void>} All that match, newest first.
   */
  sessions(query) {
    return this.#http.items("/v1/sessions", query);
  }

  /**
   * Runs code in a fresh sandbox, to its end. Code that fails is a result, not an exception.
   *
   * @param {string} code
   * @param {RunOptions} options
   * @returns {Promise<models.Run>}
   */
  run(code, options) {
    return runToEnd(this.#http, code, options);
  }

  /**
   * What a run without a session or a kernel has left. It can only be read.
   *
   * @param {models.Run} run
   * @returns {Pick<Files, "list" | "read" | "stream">}
   */
  files(run) {
    return new Files(this.#http, route`/v1/exec/${run.id}`);
  }

  /**
   * Starts an interpreter that keeps its variables.
   *
   * @param {models.NewKernel} options
   * @returns {Promise<Kernel>}
   */
  async kernel(options) {
    return new Kernel(this.#http, await this.request("POST", "/v1/kernels", { json: options }));
  }

  /**
   * Calls any route that answers JSON, or nothing.
   *
   * @template [Answer=unknown]
   * @param {string} method
   * @param {string} path Make it with `route` if it holds ids or names.
   * @param {RequestOptions} [options]
   * @returns {Promise<Answer>}
   */
  request(method, path, options) {
    return this.#http.json(method, path, options);
  }

  /**
   * Calls any route, and leaves its body unread.
   *
   * @param {string} method
   * @param {string} path
   * @param {RequestOptions} [options]
   * @returns {Promise<Response>}
   */
  send(method, path, options) {
    return this.#http.send(method, path, options);
  }
}
