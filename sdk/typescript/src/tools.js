// The tool registry, and functions as its tools.

/** @import { Called, Declaration, ToolOptions } from "../types/models.js" */
/** @import { Http } from "./http.js" */

import { route } from "./http.js";

/** A tool threw, or was stopped. */
export class ToolError extends Error {
  /**
   * @param {string} tool
   * @param {Called} run
   */
  constructor(tool, run) {
    const reason = run.error ? `${run.error.name}: ${run.error.value}` : run.detail;
    super(`the tool ${tool} failed: ${reason}`);
    this.name = "ToolError";
    this.run = run;
  }
}

export class Tools {
  #http;

  /** @param {Http} http */
  constructor(http) {
    this.#http = http;
  }

  /**
   * Registers a function as a tool, and returns a function that calls it in its sandbox. Only its
   * own text is sent, so it must import what it needs in its body.
   *
   * @template {object} Arguments
   * @template Result
   * @param {ToolOptions & { name: string, description: string }} options
   * @param {(given: Arguments) => Result} handler
   * @returns {Promise<(given: Arguments) => Promise<Awaited<Result>>>}
   */
  async register(options, handler) {
    try {
      // This only parses. The text of a method or of a bound function is not an expression.
      new Function(`(${handler})`);
    } catch (cause) {
      throw new TypeError("a tool must be an arrow function or a plain function", { cause });
    }
    // esbuild, and so tsx, wraps each inner function in a helper that only sets its name.
    const code = `const __name = (inner) => inner;\nexport const handler = ${handler};`;
    const json = {
      input_schema: { type: "object" },
      ...options,
      handler: { language: "javascript", code },
    };
    await this.#http.json("POST", "/v1/tools", { json });
    return (given) => /** @type {Promise<any>} */ (this.call(options.name, given));
  }

  /**
   * Calls any tool, and returns its result.
   *
   * @param {string} name
   * @param {object} [given]
   * @returns {Promise<unknown>}
   */
  async call(name, given = {}) {
    const json = { arguments: given };
    const run = await this.#http.json("POST", route`/v1/tools/${name}/calls`, { json });
    if (!run.success) throw new ToolError(name, run);
    return run.result;
  }

  /** @returns {Promise<Declaration[]>} */
  async list() {
    return (await this.#http.json("GET", "/v1/tools")).items;
  }

  /** @param {string} name */
  async remove(name) {
    await this.#http.json("DELETE", route`/v1/tools/${name}`);
  }
}
