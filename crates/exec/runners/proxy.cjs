// Sends `fetch`, `http` and `https` through the proxy, on a Node that is too old to do that itself.

"use strict";

/** @import { Socket } from "node:net" */
/** @typedef {(error: Error | null, socket?: Socket) => void} Done */

const DISPATCHER = Symbol.for("undici.globalDispatcher.1");

/** @type {(host: string, port: number | string, isTls: boolean, done: Done, options?: object) => void} */
function tunnel(host, port, isTls, done, options) {
  const net = require("node:net");
  const proxy = new URL(`${process.env.http_proxy}`);
  const bare = host.replace(/^\[|\]$/g, "");
  const authority = `${net.isIPv6(host) ? `[${host}]` : host}:${port}`;
  const socket = net.connect(Number(proxy.port), proxy.hostname).once("error", done);
  socket.write(`CONNECT ${authority} HTTP/1.1\r\nHost: ${authority}\r\n\r\n`);
  socket.once("data", (answer) => {
    socket.off("error", done);
    const status = `${answer}`.split("\r\n")[0];
    if (!/^HTTP\/1\.\d 200/.test(status)) {
      socket.destroy();
      return done(new Error(`the proxy refused ${authority}: ${status}`));
    }
    if (!isTls) return done(null, socket);
    const servername = net.isIP(bare) ? undefined : bare;
    const secure = require("node:tls").connect({ ...options, socket, host: bare, servername });
    secure.once("error", done).once("secureConnect", () => done(null, secure.off("error", done)));
  });
}

/**
 * A server that the code itself runs on loopback comes before the proxy.
 * @type {typeof tunnel}
 */
function reach(host, port, isTls, done, options) {
  if (isTls || !["localhost", "127.0.0.1"].includes(host))
    return tunnel(host, port, isTls, done, options);
  const own = require("node:net").connect(Number(port), host);
  const otherwise = () => tunnel(host, port, isTls, done);
  own.once("error", otherwise).once("connect", () => done(null, own.off("error", otherwise)));
}

/** @type {(name: string) => void} */
function patchAgent(name) {
  const agent = require(`node:${name}`).globalAgent;
  const direct = agent.createConnection.bind(agent);
  /** @type {(options: {host: string, port: number, socketPath?: string}, done: Done) => void} */
  agent.createConnection = (options, done) =>
    options.socketPath
      ? direct(options, done)
      : reach(options.host, options.port, name === "https", done, options);
}

if (!process.allowedNodeEnvironmentFlags.has("--use-env-proxy")) {
  ["http", "https"].forEach(patchAgent);
  const direct = globalThis.fetch;
  // Loading its library takes longer than most runs do, so that waits for the first call.
  globalThis.fetch = (...given) => {
    new Headers();
    /** @type {(to: URL, done: Done) => void} */
    const connect = ({ hostname, port, protocol }, done) =>
      reach(hostname, port || (protocol === "https:" ? 443 : 80), protocol === "https:", done);
    const Agent = Reflect.get(globalThis, DISPATCHER).constructor;
    if (Agent.name === "Agent") Reflect.set(globalThis, DISPATCHER, new Agent({ connect }));
    return (globalThis.fetch = direct)(...given);
  };
}
