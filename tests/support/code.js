// Code as a client runs it over REST.

import assert from "node:assert/strict";

import { slowness } from "./wait.js";

/** Time enough for any ordinary run here. */
export const tiers = (more = {}) =>
  Object.fromEntries(
    ["low", "medium", "high"].map((level) => [
      `tiers.${level}`,
      { timeout_s: 60 * slowness, max_timeout_s: 3600, ...more[level] },
    ]),
  );

/** Functions that run code on `server` to its end. */
export function coder(server) {
  const run = async (language, code, more) => {
    const request = { body: { language, code, ...more } };
    let { status, body } = await server.request("POST", "/v1/exec", request);
    assert.ok(status < 300, JSON.stringify(body));
    while (body.state === "running") body = await server.get(`/v1/exec/${body.id}?wait_s=60`);
    return body;
  };
  const of = (language) => (code, more) => run(language, code, more);
  return { run, python: of("python"), javascript: of("javascript"), bash: of("bash") };
}

/** The output of a run that must have succeeded. */
export function printed(run) {
  assert.ok(run.success, JSON.stringify(run, null, 1).slice(0, 3000));
  return run.stdout;
}

/** Checks the fields of `run` that `expected` has. */
export function assertHas(run, expected) {
  const found = Object.fromEntries(Object.keys(expected).map((name) => [name, run[name]]));
  assert.deepEqual(found, expected, JSON.stringify({ expected, run }, null, 1).slice(0, 3000));
}
