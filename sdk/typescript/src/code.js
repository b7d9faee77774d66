// Runs and kernels.

/** @import * as models from "../types/models.js" */
/** @import { Http } from "./http.js" */

import { Files } from "./files.js";
import { route } from "./http.js";

/** @typedef {models.RunOptions & { signal?: AbortSignal }} RunOptions */

/**
 * @param {Http} http
 * @param {string} code
 * @param {RunOptions} options
 * @returns {Promise<models.Run>}
 */
export async function runToEnd(http, code, { signal, ...options }) {
  let run = await http.json("POST", "/v1/exec", { json: { ...options, code }, signal });
  const job = route`/v1/exec/${run.id}`;
  try {
    while (run.state === "running") {
      run = await http.json("GET", job, { query: { wait_s: 60 }, signal });
    }
    return run;
  } catch (error) {
    // Nobody else has the job's id. If this fails too, its own timeout ends it.
    await http.json("DELETE", job).catch(() => {});
    throw error;
  }
}

/** An interpreter that keeps its variables. `await using` ends it. */
export class Kernel {
  #http;
  #path;

  /**
   * @param {Http} http
   * @param {models.Kernel} info
   */
  constructor(http, info) {
    this.#http = http;
    this.#path = route`/v1/kernels/${info.id}`;
    this.id = info.id;
    this.info = info;
    this.files = new Files(http, this.#path);
  }

  /**
   * @param {string} code
   * @param {RunOptions} [options]
   * @returns {Promise<models.Run>}
   */
  run(code, options) {
    return runToEnd(this.#http, code, { ...options, kernel_id: this.id });
  }

  /** Stops the code that is running, and keeps the variables. */
  async interrupt() {
    await this.#http.json("POST", `${this.#path}/interrupt`);
  }

  async end() {
    await this.#http.json("DELETE", this.#path);
  }

  [Symbol.asyncDispose]() {
    return this.end();
  }
}
