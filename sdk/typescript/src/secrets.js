// Values that sandboxes can use and cannot read.

/** @import { NewSecret, SecretSummary } from "../types/models.js" */
/** @import { Http } from "./http.js" */

import { route } from "./http.js";

export class Secrets {
  #http;

  /** @param {Http} http */
  constructor(http) {
    this.#http = http;
  }

  /**
   * Stores a secret. The answer has the `placeholder` that stands for it.
   *
   * @param {string} name
   * @param {NewSecret} secret
   * @returns {Promise<SecretSummary>}
   */
  async put(name, secret) {
    return this.#http.json("PUT", route`/v1/secrets/${name}`, { json: secret });
  }

  /** @returns {Promise<SecretSummary[]>} */
  async list() {
    return (await this.#http.json("GET", "/v1/secrets")).items;
  }

  /** @param {string} name */
  async remove(name) {
    await this.#http.json("DELETE", route`/v1/secrets/${name}`);
  }
}
