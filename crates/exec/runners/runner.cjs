// Runs the code that arrives on descriptor 3, and reports on it on descriptor 4.

"use strict";

const fs = require("node:fs");
const { createRequire } = require("node:module");
const { Socket } = require("node:net");
const { inspect, promisify, types } = require("node:util");
const vm = require("node:vm");

const { stringify } = require("./json.cjs");
require("./proxy.cjs");

/** @type {((reason: unknown) => void) | undefined} Ends the cell that is running. */
let fail;
let count = 0;

/** @typedef {{ tab?: string, refusal?: string }} PageGrant */

/** @type {(() => Promise<void>) | undefined} Ends the connection of the running code's `page`. */
let disconnectPage;

/** Where a worker reads the script again. */
const COPY = `${process.env.TMPDIR ?? "/tmp"}/main.js`;
const cwd = process.cwd();
const main = { exports: {} };

/** @param {object} event */
function emit(event) {
  fs.writeFileSync(4, `${stringify(event)}\n`);
}

/**
 * The value as text, or a note that says why it has none. The code did not ask to have it shown,
 * so it must not fail for that.
 *
 * @param {unknown} value
 */
function describe(value) {
  try {
    return inspect(value, { depth: 4 });
  } catch (error) {
    const why = types.isNativeError(error) ? `${error.name}: ${error.message}` : typeof error;
    return `<${typeof value} whose inspection threw ${why}>`;
  }
}

/** @param {unknown} thrown */
function report(thrown) {
  const isError = types.isNativeError(thrown);
  const lines = ((isError && thrown.stack) || `Uncaught ${describe(thrown)}`).split("\n");
  const isOurs = (/** @type {string} */ line) => /^\s+at .*(runner\.cjs|node:)/.test(line);
  const traceback = `${lines.filter((line) => !isOurs(line)).join("\n")}\n`;
  const [name, value] = isError ? [thrown.name, thrown.message] : ["Error", describe(thrown)];
  emit({ error: { name: `${name}`, value: `${value}`, traceback } });
  process.stderr.write(traceback);
}

/**
 * Runs code that has a bare `await` as a debugger's console does, which keeps its variables.
 *
 * @param {string} code
 * @param {string} path
 */
async function withAwait(code, path) {
  const session = new (require("node:inspector").Session)();
  session.connect();
  /** @type {(method: any, params: object) => Promise<any>} */
  const post = promisify(session.post).bind(session);
  const expression = `${code}\n//# sourceURL=${path}`;
  const { result, exceptionDetails } = await post("Runtime.evaluate", {
    expression,
    replMode: true,
  });
  // The value is held by the inspector, and is fetched as an argument.
  const global = (await post("Runtime.evaluate", { expression: "globalThis" })).result.objectId;
  const functionDeclaration = "function (value) { this[Symbol.for('value')] = value }";
  await post("Runtime.callFunctionOn", {
    objectId: global,
    functionDeclaration,
    arguments: [result],
  });
  session.disconnect();
  const value = Reflect.get(globalThis, Symbol.for("value"));
  if (exceptionDetails) throw value;
  return value;
}

/**
 * Runs the code as a script if it is one, and otherwise as a module.
 *
 * @param {string} code
 * @param {string} path
 * @returns {Promise<{ value?: unknown, handler?: unknown }>}
 */
async function execute(code, path) {
  const importModuleDynamically = vm.constants?.USE_MAIN_CONTEXT_DEFAULT_LOADER;
  let script;
  try {
    script = new vm.Script(code, { filename: path, importModuleDynamically });
    // In a script `await (x)` is a call. In a static block, a bare `await` is always an error.
    if (/\bawait\b/.test(code)) new vm.Script(`(class { static {\n${code}\n} })`);
  } catch (error) {
    if (!/\b(await|import|export)\b/.test(code)) throw error;
    if (!/^\s*(import|export)\b|\bimport\s*[.(]/m.test(code))
      return { value: await withAwait(code, path) };
    process.argv[1] = `${cwd}/.glovebox-main${count}.mjs`;
    fs.writeFileSync(process.argv[1], code);
    return { handler: (await import(process.argv[1])).handler };
  }
  return { value: await script.runInThisContext({ breakOnSigint: true }) };
}

/**
 * @param {string} mode
 * @param {string} code
 */
async function perform(mode, code) {
  const path = mode === "cell" ? `${cwd}/[cell${++count}]` : `${cwd}/[main]`;
  if (mode !== "cell") fs.writeFileSync(COPY, code);
  if (mode === "once") Object.assign(globalThis.require, { main });
  const { value, handler: exported } = await execute(code, path);
  if (mode === "tool") {
    const handler =
      exported ??
      Reflect.get(main.exports, "handler") ??
      vm.runInThisContext("typeof handler === 'function' && handler");
    if (!handler) throw new ReferenceError("a tool must define the function handler(args)");
    const result = await handler(JSON.parse(fs.readFileSync(0, "utf8")));
    emit({ result: { "application/json": result ?? null } });
  } else if (value !== undefined) {
    emit({ result: { "text/plain": describe(value) } });
  }
}

/**
 * Defines the global `page`. A name that only looks like it must not fail the run, so an error
 * waits until the code reads it.
 *
 * @param {PageGrant} grant
 */
async function providePage({ tab, refusal }) {
  /** @type {() => unknown} */
  let get;
  try {
    if (!tab) throw new Error(refusal);
    const page = await require("./playwright.cjs").connectToTab(tab);
    disconnectPage = () => page.context().close();
    get = () => page;
  } catch (cause) {
    get = () => {
      throw new Error(`page is not available: ${/** @type {Error} */ (cause).message}`);
    };
  }
  /** @type {(value: unknown) => void} */
  const set = (value) =>
    void Object.defineProperty(globalThis, "page", { value, writable: true, configurable: true });
  Object.defineProperty(globalThis, "page", { get, set, configurable: true });
}

/** A kernel's earlier cell may have a variable of its own by that name. */
const hasOwnPage = () => Object.getOwnPropertyDescriptor(globalThis, "page")?.writable;

/**
 * @param {string} mode
 * @param {string} code
 * @param {PageGrant} [grant]
 */
async function run(mode, code, grant) {
  let status = 0;
  try {
    await new Promise((resolve, reject) => {
      fail = reject;
      const provided = grant && !hasOwnPage() ? providePage(grant) : undefined;
      const done = provided ? provided.then(() => perform(mode, code)) : perform(mode, code);
      done.then(resolve, reject);
    });
  } catch (thrown) {
    report(thrown);
    status = 1;
  }
  fail = undefined;
  await disconnectPage?.();
  disconnectPage = undefined;
  // What Node has not written yet must come before the event that says that the run is done.
  await Promise.all(
    [process.stdout, process.stderr].map((stream) => new Promise((sent) => stream.write("", sent))),
  );
  if (mode === "cell") emit({ done: status });
  else if (status || mode === "tool") process.exit(status);
}

const orders = new Socket({ fd: 3, writable: false });
let pending = Buffer.alloc(0);
let isKernel = false;
orders.on("data", (chunk) => {
  pending = Buffer.concat([pending, Buffer.from(chunk)]);
  const start = pending.indexOf("\n") + 1;
  const [mode, length, ...grant] = `${pending.subarray(0, start)}`.split(" ");
  if (!start || pending.length < start + Number(length)) return;
  const code = `${pending.subarray(start)}`;
  pending = Buffer.alloc(0);
  isKernel = mode === "cell";
  // A script ends by itself, once nothing is left for it to wait for.
  if (!isKernel) orders.destroy();
  run(mode, code, grant.length ? JSON.parse(grant.join(" ")) : undefined);
});

process.on("uncaughtException", (thrown) => {
  if (process.listenerCount("uncaughtException") > 1) return;
  if (fail) return fail(thrown);
  report(thrown);
  if (!isKernel) process.exit(1);
});
process.on("SIGINT", () => fail?.(new Error("The code was interrupted")));
process.on("beforeExit", () =>
  fail?.(new Error("The code waits for a promise that nothing will settle")),
);

// A pipe that is not blocking would queue output in memory, and lose it at an exit or a kill.
for (const stream of [process.stdout, process.stderr])
  Reflect.get(stream, "_handle")?.setBlocking(true);
if (process.argv[2] === "preload") require("./playwright.cjs").preload();
process.argv[1] = COPY;
Object.assign(globalThis, {
  require: createRequire(`${cwd}/`),
  __dirname: cwd,
  __filename: COPY,
  module: main,
  exports: main.exports,
});
Object.defineProperty(globalThis, "glovebox", {
  get: () => require("./glovebox.js"),
  configurable: true,
});
emit({ ready: true });
