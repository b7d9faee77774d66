// Calls the tools that this run was granted.

"use strict";

const { createHmac } = require("node:crypto");
const { connect } = require("node:net");

const { stringify } = require("./json.cjs");

const CHALLENGE = 16;
const HEADER = 36;

/** A call failed. `code` is the stable name of the reason. */
class HostError extends Error {
  name = "HostError";

  /** @param {{ code: string, detail: string }} refusal */
  constructor({ code, detail }) {
    super(`${code}: ${detail}`);
    this.code = code;
  }
}

/**
 * Calls a tool, and resolves to its result.
 *
 * @param {string} tool
 * @param {object} args
 */
async function call(tool, args = {}) {
  const { GLOVEBOX_HOST_KEY: key = "", GLOVEBOX_HOST_SOCKET: path = "" } = process.env;
  const request = Buffer.from(stringify({ tool, arguments: args }));
  const host = connect(path);
  let received = Buffer.alloc(0);
  let hasAsked = false;

  /** @type {(sequence: bigint, message: Buffer) => Buffer} */
  const sign = (sequence, message) => {
    const signer = createHmac("sha256", Buffer.from(key, "hex")).update(
      received.subarray(0, CHALLENGE),
    );
    return signer
      .update(Buffer.from(BigUint64Array.of(sequence).buffer))
      .update(message)
      .digest();
  };
  for await (const chunk of host) {
    received = Buffer.concat([received, chunk]);
    if (!hasAsked && received.length >= CHALLENGE) {
      hasAsked = true;
      host.write(
        Buffer.concat([
          Buffer.from(Uint32Array.of(request.length).buffer),
          sign(0n, request),
          request,
        ]),
      );
    }
    const message = received.subarray(CHALLENGE + HEADER);
    if (!message.length || message.length < received.readUInt32LE(CHALLENGE)) continue;
    if (!sign(1n, message).equals(received.subarray(CHALLENGE + 4, CHALLENGE + HEADER))) {
      throw new HostError({ code: "forged", detail: "the answer is not the host's" });
    }
    const { result, error } = JSON.parse(`${message}`);
    if (error) throw new HostError(error);
    return result;
  }
  throw new HostError({ code: "disconnected", detail: "the host's answer did not arrive whole" });
}

/**
 * Carries out an action in the session's browser.
 *
 * @param {string} type
 * @param {object} [fields]
 */
const act = (type, fields) => call("browser_action", { type, ...fields });

/**
 * Describes the session's current tab.
 *
 * @param {object} [query]
 */
const snapshot = (query) => call("browser_snapshot", query);

module.exports = { HostError, act, call, snapshot };
