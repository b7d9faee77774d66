// A browser and its files.

/** @import * as models from "../types/models.js" */
/** @import { RunOptions } from "./code.js" */
/** @import { Http } from "./http.js" */

import { runToEnd } from "./code.js";
import { Computer } from "./computer.js";
import { Files } from "./files.js";
import { route } from "./http.js";

/** One of a list of actions failed. Those before it were carried out. */
export class ActionError extends Error {
  /**
   * @param {models.Acted} acted
   * @param {number} index
   */
  constructor(acted, index) {
    const { code, detail, rule } = acted.results?.[index] ?? {};
    super(`action ${index} failed with ${code}: ${detail}`);
    this.name = "ActionError";
    this.code = code ?? null;
    this.rule = rule ?? null;
    this.index = index;
    this.acted = acted;
  }
}

/** A browser in a sandbox. `await using` ends it. */
export class Session {
  #http;
  #path;

  /**
   * @param {Http} http
   * @param {models.Session} info
   */
  constructor(http, info) {
    this.#http = http;
    this.#path = route`/v1/sessions/${info.id}`;
    this.id = info.id;
    /** Its record, as of its creation or the last `refresh()`. */
    this.info = info;
    this.files = new Files(http, this.#path);
    this.computer = new Computer(http, this.#path);
  }

  /** @returns {string} Where Playwright, Puppeteer or any other CDP client connects. */
  get cdp_url() {
    if (this.info.cdp_url) return this.info.cdp_url;
    throw new Error(`the session ${this.id} has ended, or this key lacks the scope cdp`);
  }

  /** @returns {Promise<models.Session>} */
  async refresh() {
    return (this.info = await this.#http.json("GET", this.#path));
  }

  /**
   * Carries out an action, or a list of them up to the first failure.
   *
   * @param {models.Actions} actions
   * @returns {Promise<models.Acted>}
   */
  async act(actions) {
    const acted = await this.#http.json("POST", `${this.#path}/actions`, { json: actions });
    if (typeof acted.failed_index === "number") throw new ActionError(acted, acted.failed_index);
    return acted;
  }

  /**
   * @param {models.SnapshotQuery} [query]
   * @returns {Promise<models.Snapshot>}
   */
  snapshot(query) {
    return this.#http.json("GET", `${this.#path}/snapshot`, { query });
  }

  /**
   * @param {models.ScreenshotQuery} [query]
   * @returns {Promise<Uint8Array>}
   */
  screenshot(query) {
    return this.#http.bytes(`${this.#path}/screenshot`, query);
  }

  /**
   * Reads the text of a PDF, xlsx or docx file: a download, or one that the tab shows.
   *
   * @param {models.DocumentQuery} [query]
   * @returns {Promise<models.Document>}
   */
  document(query) {
    return this.#http.json("GET", `${this.#path}/document`, { query });
  }

  /**
   * Draws one page of such a file as a PNG.
   *
   * @param {models.DocumentPictureQuery} [query]
   * @returns {Promise<Uint8Array>}
   */
  documentPicture(query) {
    return this.#http.bytes(`${this.#path}/document/picture`, query);
  }

  /** @returns {Promise<Uint8Array>} The session's requests, as the content of a HAR file. */
  har() {
    return this.#http.bytes(`${this.#path}/har`);
  }

  /** @returns {AsyncGenerator<models.Event, void>} Its events so far, oldest first. */
  events() {
    return this.#http.items(`${this.#path}/events`);
  }

  /**
   * Runs code in a sandbox of its own, with this session's files as its working folder.
   *
   * @param {string} code
   * @param {RunOptions} options
   * @returns {Promise<models.Run>}
   */
  run(code, options) {
    return runToEnd(this.#http, code, { ...options, session_id: this.id });
  }

  /** Has it use no processor until `resume()`. */
  async pause() {
    this.info = await this.#http.json("POST", `${this.#path}/pause`);
  }

  async resume() {
    this.info = await this.#http.json("POST", `${this.#path}/resume`);
  }

  /**
   * Keeps its storage, tabs and files, for `rollBack()` and for `from_checkpoint`.
   *
   * @param {string} [name]
   * @returns {Promise<models.Checkpoint>}
   */
  checkpoint(name) {
    return this.#http.json("POST", `${this.#path}/checkpoints`, { json: { name } });
  }

  /**
   * Adds a scope, or the policy's scope of that name, for the rest of the session.
   *
   * @param {models.ScopeChoice} scope
   */
  async narrow(scope) {
    await this.#http.json("POST", `${this.#path}/scope`, { json: { scope } });
  }

  /** @param {string} checkpoint_id */
  async rollBack(checkpoint_id) {
    await this.#http.json("POST", `${this.#path}/rollback`, { json: { checkpoint_id } });
  }

  /** Resolves once everything of it is reclaimed. It is safe to repeat. */
  async end() {
    await this.#http.json("DELETE", this.#path);
  }

  [Symbol.asyncDispose]() {
    return this.end();
  }
}
