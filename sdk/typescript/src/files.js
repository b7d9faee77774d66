// The folder of a session, a kernel or a run.

/** @import { FileEntry } from "../types/models.js" */
/** @import { Http } from "./http.js" */

import { segment } from "./http.js";

export class Files {
  #http;
  #folder;

  /**
   * @param {Http} http
   * @param {string} owner The route of what has the files.
   */
  constructor(http, owner) {
    this.#http = http;
    this.#folder = `${owner}/files`;
  }

  /** @returns {Promise<FileEntry[]>} */
  async list() {
    return (await this.#http.json("GET", this.#folder)).items;
  }

  /**
   * @param {string} path
   * @returns {Promise<Uint8Array>}
   */
  async read(path) {
    return this.#http.bytes(this.#route(path));
  }

  /**
   * Reads a file without holding all of it in memory.
   *
   * @param {string} path
   * @returns {AsyncGenerator<Uint8Array, void>}
   */
  async *stream(path) {
    yield* (await this.#http.send("GET", this.#route(path))).body ?? [];
  }

  /**
   * @param {string} path
   * @param {string | Uint8Array | Blob | AsyncIterable<Uint8Array>} content
   * @returns {Promise<FileEntry>}
   */
  async write(path, content) {
    return this.#http.json("PUT", this.#route(path), { body: content });
  }

  /**
   * @param {string} path
   * @returns {Promise<void>}
   */
  async remove(path) {
    await this.#http.json("DELETE", this.#route(path));
  }

  /** @param {string} path */
  #route(path) {
    return [this.#folder, ...path.split("/").map(segment)].join("/");
  }
}
