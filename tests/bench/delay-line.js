// A TCP relay on loopback that delays every byte, as a long network path does. It is a process of its
// own, so that a busy client cannot make it late.

import { fork } from "node:child_process";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";

const PROGRAM = fileURLToPath(import.meta.url);

/** Returns `server` as a client sees it from `roundTripMs` away, with a `disconnect` method. */
export async function fromAfar(server, roundTripMs) {
  const child = fork(PROGRAM, [server.port, roundTripMs]);
  const [port] = await once(child, "message");
  const moved = (url) => url.replace(`:${server.port}`, `:${port}`);
  const disconnect = () => child.disconnect();
  return Object.assign(Object.create(server), {
    url: moved(server.url),
    ws: moved(server.ws),
    disconnect,
  });
}

/** Copies in order. Nothing leaves before `opensAt`, and everything takes `oneWayMs`. */
function carry(from, to, { oneWayMs, opensAt }) {
  let last = Promise.resolve();
  const later = (step) => {
    const due = Math.max(performance.now(), opensAt) + oneWayMs;
    last = last.then(async () => {
      // A timer can be early by up to a millisecond.
      while (performance.now() < due) await sleep(due - performance.now());
      step();
    });
  };
  from.on("data", (bytes) => later(() => to.write(bytes)));
  from.on("end", () => later(() => to.end()));
  from.on("error", () => to.destroy());
}

if (process.argv[1] === PROGRAM) {
  const [port, roundTripMs] = process.argv.slice(2).map(Number);
  const options = { noDelay: true, allowHalfOpen: true };
  const listener = createServer(options, (near) => {
    const far = connect({ ...options, port, host: "127.0.0.1" });
    // TCP's own handshake takes a round trip.
    const path = { oneWayMs: roundTripMs / 2, opensAt: performance.now() + roundTripMs };
    carry(near, far, path);
    carry(far, near, path);
  });
  listener.listen(0, "127.0.0.1", () => process.send(listener.address().port));
  process.on("disconnect", () => process.exit());
}
