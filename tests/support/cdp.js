// A bare CDP client, for saying what no library would.

import { EventEmitter, once } from "node:events";
import { text } from "node:stream/consumers";

import WebSocket from "ws";

export class Cdp extends EventEmitter {
  #next = 0;
  #pending = new Map();

  /** The error of a refusal has the answer's body as `said`. */
  static async connect(url, options = {}) {
    const cdp = new Cdp().setMaxListeners(0);
    cdp.socket = new WebSocket(url, { maxPayload: 0, perMessageDeflate: false, ...options });
    cdp.socket.on("upgrade", ({ headers }) => (cdp.id = headers["glovebox-session-id"]));
    cdp.socket.on("message", (message) => cdp.#receive(JSON.parse(message)));
    cdp.closed = new Promise((resolve) => {
      cdp.socket.on("close", (code, reason) => {
        cdp.#pending.forEach(({ reject }) => reject(new Error(`closed: ${code} ${reason}`)));
        resolve({ code, reason: String(reason) });
      });
    });
    cdp.socket.on("error", () => {});
    cdp.socket.on("unexpected-response", async (_, response) => {
      const error = new Error(`Unexpected server response: ${response.statusCode}`);
      cdp.socket.emit("error", Object.assign(error, { said: await text(response).catch(String) }));
      cdp.socket.terminate();
    });
    await once(cdp.socket, "open");
    return cdp;
  }

  send(method, params = {}, sessionId = undefined) {
    const id = ++this.#next;
    return new Promise((resolve, reject) => {
      this.#pending.set(id, { resolve, reject });
      this.socket.send(JSON.stringify({ id, method, params, sessionId }), (e) => e && reject(e));
    });
  }

  /** Opens a tab and attaches to it. */
  async newTab() {
    return this.#attach(await this.send("Target.createTarget", { url: "about:blank" }));
  }

  /** Attaches to the tab that a session starts with. */
  async firstTab() {
    const { targetInfos } = await this.send("Target.getTargets");
    return this.#attach(targetInfos.find(({ type }) => type === "page"));
  }

  async #attach({ targetId }) {
    const { sessionId } = await this.send("Target.attachToTarget", { targetId, flatten: true });
    await this.send("Page.enable", {}, sessionId);
    return new Tab(this, sessionId, targetId);
  }

  close() {
    this.socket.close();
    return this.closed;
  }

  #receive(message) {
    const call = this.#pending.get(message.id);
    this.#pending.delete(message.id);
    if (!call) this.emit(message.method ?? "stray", message.params ?? message, message.sessionId);
    else if (message.error) call.reject(Object.assign(new Error(), message.error));
    else call.resolve(message.result);
  }
}

class Tab {
  constructor(cdp, sessionId, targetId) {
    Object.assign(this, { cdp, sessionId, targetId });
  }

  send(method, params) {
    return this.cdp.send(method, params, this.sessionId);
  }

  /** Waits for one of this tab's events. */
  event(name) {
    return new Promise((resolve) => {
      const listener = (params, sessionId) => {
        if (sessionId !== this.sessionId) return;
        this.cdp.off(name, listener);
        resolve(params);
      };
      this.cdp.on(name, listener);
    });
  }

  /** Loads `url`, and answers Chromium's error if it could not. */
  async goto(url) {
    const loaded = this.event("Page.loadEventFired");
    const { errorText } = await this.send("Page.navigate", { url });
    if (!errorText) await loaded;
    return errorText;
  }

  async evaluate(expression) {
    const params = { expression, awaitPromise: true, returnByValue: true };
    const { result, exceptionDetails } = await this.send("Runtime.evaluate", params);
    if (exceptionDetails) throw new Error(result.description);
    return result.value;
  }

  text() {
    return this.evaluate("document.documentElement.innerText");
  }
}
