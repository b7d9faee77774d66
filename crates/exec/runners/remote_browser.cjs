// Stands in for the process of a Chromium that Playwright has launched. Its DevTools pipe leads to
// the session's browser, and the files that commands and events name are copied on the way.

"use strict";

const { EventEmitter, once } = require("node:events");
const path = require("node:path");
const { PassThrough } = require("node:stream");

const { download, openChannel, upload } = require("./remote_files.cjs");

/** Linux gives no process this id, so Playwright's attempt to kill the browser reaches nothing. */
const NO_PROCESS = 2 ** 22 + 1;

/** A message names its method within this many bytes. */
const HEAD_BYTES = 80;

/** The ids of our own commands count down from here, far above Playwright's. */
const LAST_ID = 2 ** 31 - 1;

const SERVER_ERROR = -32000;
const TERMINATOR = Buffer.of(0);

/**
 * Yields the messages of a DevTools pipe.
 *
 * @param {AsyncIterable<Buffer>} pipe
 */
async function* messagesOf(pipe) {
  /** @type {Buffer[]} */
  let parts = [];
  for await (let chunk of pipe) {
    for (let end = chunk.indexOf(0); end >= 0; end = chunk.indexOf(0)) {
      yield Buffer.concat([...parts, chunk.subarray(0, end)]);
      parts = [];
      chunk = chunk.subarray(end + 1);
    }
    parts.push(chunk);
  }
}

/** @type {(message: Buffer) => string | undefined} */
const methodOf = (message) =>
  /"method":"(.*?)"/.exec(message.toString("latin1", 0, HEAD_BYTES))?.[1];

class RemoteBrowser extends EventEmitter {
  #socket = openChannel("BROWSER");
  #commands = new PassThrough();
  #messages = new PassThrough();
  #downloadFolder = "";
  /** @type {Map<number, string>} The CDP session of each `Page.navigate` that has no answer yet. */
  #navigations = new Map();

  pid = NO_PROCESS;
  stdout = new PassThrough();
  stderr = new PassThrough();
  stdio = [null, this.stdout, this.stderr, this.#commands, this.#messages];

  constructor() {
    super();
    Promise.race([this.#sendCommands(), this.#receiveMessages()])
      .catch((error) => this.stderr.write(`${error}\n`))
      .then(() => this.#exit());
  }

  #exit() {
    this.#socket.destroy();
    this.#messages.end();
    this.stdout.end();
    this.stderr.end();
    this.emit("close", 0, null);
  }

  async #sendCommands() {
    for await (const message of messagesOf(this.#commands)) {
      switch (methodOf(message)) {
        // Playwright only lets go of the browser. Whoever created the session ends it.
        case "Browser.close":
          return this.#stopNavigations();
        case "Page.navigate": {
          const { id, sessionId } = JSON.parse(`${message}`);
          this.#navigations.set(id, sessionId);
          break;
        }
        case "DOM.setFileInputFiles":
          await this.#sendWithFiles(JSON.parse(`${message}`));
          continue;
        case "Browser.setDownloadBehavior":
          this.#downloadFolder =
            JSON.parse(`${message}`).params.downloadPath ?? this.#downloadFolder;
      }
      this.#send(message);
    }
  }

  /** A `goto` that has timed out would keep its tab from answering the next client. */
  async #stopNavigations() {
    for (const [id, sessionId] of this.#navigations)
      this.#send(JSON.stringify({ id: LAST_ID - id, method: "Page.stopLoading", sessionId }));
    while (this.#navigations.size > 0) await once(this, "navigated");
  }

  /**
   * Notes the answer to a navigation.
   *
   * @param {Buffer} message
   * @returns {boolean} Whether it answers a command that Playwright has not sent.
   */
  #takeAnswer(message) {
    const id = Number(/^\{"id":(\d+)/.exec(message.toString("latin1", 0, HEAD_BYTES))?.[1]);
    const isOwn = this.#navigations.has(LAST_ID - id);
    if (this.#navigations.delete(isOwn ? LAST_ID - id : id)) this.emit("navigated");
    return id > LAST_ID / 2;
  }

  /** @param {{ id: number, sessionId?: string, params: { files: string[] } }} command */
  async #sendWithFiles(command) {
    const { id, sessionId, params } = command;
    try {
      for (const [index, file] of params.files.entries()) params.files[index] = await upload(file);
      this.#send(JSON.stringify(command));
    } catch (cause) {
      const error = { code: SERVER_ERROR, message: `A file was not sent to the browser. ${cause}` };
      this.#deliver(JSON.stringify({ id, error, sessionId }));
    }
  }

  async #receiveMessages() {
    for await (const message of messagesOf(this.#socket)) {
      if (this.#takeAnswer(message)) continue;
      const event = methodOf(message) === "Browser.downloadProgress" && JSON.parse(`${message}`);
      // Other messages go on while a file is being fetched.
      if (event?.params?.state === "completed") this.#deliverWithFile(event);
      else this.#deliver(message);
    }
  }

  /** @param {{ params: { guid: string, state: string, filePath?: string } }} event */
  async #deliverWithFile(event) {
    const { params } = event;
    params.filePath = path.join(this.#downloadFolder, path.basename(params.guid));
    try {
      await download(params.guid, params.filePath);
    } catch (cause) {
      console.error(`A download was not fetched from the browser. ${cause}`);
      params.state = "canceled";
    }
    this.#deliver(JSON.stringify(event));
  }

  /** @param {Buffer | string} command */
  #send(command) {
    this.#socket.write(Buffer.concat([Buffer.from(command), TERMINATOR]));
  }

  /** @param {Buffer | string} message */
  #deliver(message) {
    if (this.#messages.writableEnded) return;
    this.#messages.write(Buffer.concat([Buffer.from(message), TERMINATOR]));
  }
}

module.exports = { RemoteBrowser };
