// Lets a computer-use model drive a session.

/** @import { ComputerResult } from "../types/models.js" */
/** @import { Http } from "./http.js" */

/**
 * Takes a model's actions as they come. Each method returns the screen afterwards. If an action
 * fails, its result has `failed_index` and `results`, which are for the model to read. Pass
 * `confirmed` only once the user has agreed to an action for which the provider asks for confirmation.
 */
export class Computer {
  #http;
  #path;

  /**
   * @param {Http} http
   * @param {string} sessionPath
   */
  constructor(http, sessionPath) {
    this.#http = http;
    this.#path = `${sessionPath}/computer`;
  }

  /** @returns {Promise<ComputerResult>} The screen, whose `width` and `height` the model must be told. */
  screenshot() {
    return this.#send({});
  }

  /**
   * @param {object} toolUse A `tool_use` block, or its `input`.
   * @returns {Promise<ComputerResult>}
   */
  anthropic(toolUse) {
    return this.#send({ anthropic: toolUse });
  }

  /**
   * @param {object} computerCall A `computer_call` item, or one of its actions.
   * @param {{confirmed?: boolean}} [options]
   * @returns {Promise<ComputerResult>}
   */
  openai(computerCall, { confirmed } = {}) {
    return this.#send({ openai: computerCall, confirmed });
  }

  /**
   * @param {object} functionCall
   * @param {{confirmed?: boolean}} [options]
   * @returns {Promise<ComputerResult>}
   */
  gemini(functionCall, { confirmed } = {}) {
    return this.#send({ gemini: functionCall, confirmed });
  }

  /** @param {object} json */
  #send(json) {
    return this.#http.json("POST", this.#path, { json });
  }
}
