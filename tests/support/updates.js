// The WebSocket that pushes updates, without the console.

import { once } from "node:events";

import WebSocket from "ws";

import { eventually } from "./wait.js";

export class UpdateSocket {
  /** The open sessions by id, as the updates so far add up. */
  sessions = new Map();
  #unread = [];

  /** Connects with the client's key, until the test `t` ends. */
  static async open(t, client) {
    const updates = new UpdateSocket();
    const headers = { authorization: `Bearer ${client.key}` };
    const socket = new WebSocket(`${client.url.replace("http", "ws")}/v1/updates`, { headers });
    socket.on("message", (data) => updates.#receive(JSON.parse(data)));
    t.after(() => socket.terminate());
    await once(socket, "open");
    return Object.assign(updates, { socket });
  }

  /** Waits for the next update that `isWanted`, and passes over those before it. */
  next(isWanted = () => true) {
    return eventually(() => {
      const at = this.#unread.findIndex(isWanted);
      return at >= 0 && this.#unread.splice(0, at + 1).at(-1);
    });
  }

  #receive(update) {
    update.sessions?.changed.forEach((session) => this.sessions.set(session.id, session));
    update.sessions?.removed.forEach((id) => this.sessions.delete(id));
    this.#unread.push(update);
  }
}
