// A TCP relay on loopback that stands for a person's network, and fails on request.

import { once } from "node:events";
import { connect, createServer } from "node:net";

export class UnreliableLink {
  #pairs = new Set();
  #isDown = false;

  /** Relays to `server` until the test `t` ends. */
  static async start(t, server) {
    const link = new UnreliableLink();
    const listener = createServer((near) => link.#accept(near, server.port));
    await once(listener.listen(0, "127.0.0.1"), "listening");
    t.after(() => {
      link.cut();
      listener.close();
    });
    link.url = (url) => url.replace(`:${server.port}/`, `:${listener.address().port}/`);
    return link;
  }

  #accept(near, port) {
    if (this.#isDown) return near.destroy();
    const pair = { near, far: connect(port, "127.0.0.1") };
    this.#pairs.add(pair);
    near.on("error", () => {}).pipe(pair.far);
    pair.far.on("error", () => {}).pipe(near);
  }

  /** Closes every connection at both ends, and refuses new ones until `restore`. */
  cut() {
    this.#isDown = true;
    for (const { near, far } of this.#pairs) {
      near.destroy();
      far.destroy();
    }
  }

  restore() {
    this.#isDown = false;
  }

  /** The open connections carry nothing more, and neither end is told. New ones work. */
  goSilent() {
    for (const { near, far } of this.#pairs) {
      near.unpipe(far);
      far.unpipe(near);
    }
  }

  /** The person's end of each connection is closed, and the server's is not told. */
  changeNetwork() {
    this.goSilent();
    for (const { near } of this.#pairs) near.destroy();
  }
}
