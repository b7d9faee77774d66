// Loads `playwright-core`, and has it use the session's browser. Only its public API is called, so
// that every version works.

"use strict";

const childProcess = require("node:child_process");
const { once } = require("node:events");
const fs = require("node:fs");
const net = require("node:net");
const tls = require("node:tls");
const { inspect } = require("node:util");

const { RemoteBrowser } = require("./remote_browser.cjs");
const { openChannel } = require("./remote_files.cjs");

/** @import { BrowserType, Page } from "../../../tests/node_modules/playwright-core" */

const ARCHIVE = `${__dirname}/playwright-core.tgz`;
const PACKAGE = `${__dirname}/playwright-core`;
const TOOLS = `${__dirname}/playwright-tools`;

/** Playwright checks that a browser's executable exists. Launching this one starts no process. */
const EXECUTABLE = `${TOOLS}/chromium`;

/** The type declarations and the web interfaces are half of the package, and are never used here. */
const LEFT_OUT = ["package/types", "package/lib/vite"];

/** @type {BrowserType | undefined} */
let chromium;

function unpack() {
  fs.mkdirSync(PACKAGE, { recursive: true });
  const exclusions = LEFT_OUT.map((folder) => `--exclude=${folder}`);
  const flags = ["--extract", "--gzip", "--strip-components=1", "--no-same-owner", ...exclusions];
  childProcess.execFileSync("/bin/tar", [...flags, "--file", ARCHIVE], { cwd: PACKAGE });
  fs.rmSync(ARCHIVE);
}

/** Playwright would end the process, with advice that is meant for another machine. */
function checkNode() {
  const { version, engines } = require(`${PACKAGE}/package.json`);
  const needed = Number(/\d+/.exec(engines.node));
  if (parseInt(process.versions.node) >= needed) return;
  throw new Error(
    `Playwright ${version} needs Node ${needed}, and the server's sandboxes have ${process.version}. ` +
      "Its operator can upgrade /usr/bin/node, or run `glovebox image build` and set jail.image.",
  );
}

/** Playwright looks for ffmpeg among its own downloads. */
function provideTools() {
  /** @type {{ browsers: { name: string, revision: string }[] }} */
  const { browsers } = require(`${PACKAGE}/browsers.json`);
  const folder = `${TOOLS}/ffmpeg-${browsers.find(({ name }) => name === "ffmpeg")?.revision}`;
  fs.mkdirSync(folder, { recursive: true });
  fs.symlinkSync("/usr/bin/ffmpeg", `${folder}/ffmpeg-linux`);
  fs.writeFileSync(EXECUTABLE, "");
  process.env.PLAYWRIGHT_BROWSERS_PATH = TOOLS;

  const { spawn } = childProcess;
  /** @type {(...given: Parameters<typeof spawn>) => unknown} */
  const spawnOrConnect = (...given) =>
    given[0] === EXECUTABLE ? new RemoteBrowser() : spawn(...given);
  Object.assign(childProcess, { spawn: spawnOrConnect });
}

/**
 * Through a proxy, Playwright names no host to Node for an IP address. Node would then expect a
 * certificate for `localhost`.
 */
function verifyIpAddresses() {
  const { connect } = tls;
  /** @type {(target: tls.ConnectionOptions & { hostname?: string }, ...rest: unknown[]) => unknown} */
  const connectWithHost = (target, ...rest) => {
    const named = target?.socket ? { host: target.hostname, ...target } : target;
    return Reflect.apply(connect, tls, [named, ...rest]);
  };
  Object.assign(tls, { connect: connectWithHost });
}

/** @returns {BrowserType} */
function load() {
  if (chromium) return chromium;
  if (fs.existsSync(ARCHIVE)) unpack();
  checkNode();
  provideTools();
  verifyIpAddresses();
  return (chromium = require(PACKAGE).chromium);
}

/** Loads Playwright ahead of its use, if this interpreter has been given it. */
function preload() {
  try {
    if (fs.existsSync(ARCHIVE)) load();
  } catch {
    // The run that needs Playwright loads it again, and reports the error.
  }
}

/** With a proxy among these options, `page.request` uses it. The browser has its own. */
const launchOptions = () => ({
  executablePath: EXECUTABLE,
  proxy: { server: `http://${process.env.GLOVEBOX_PROXY_CHANNEL}` },
  handleSIGINT: false,
  handleSIGTERM: false,
  handleSIGHUP: false,
  // A paused session answers only once it is resumed, and the host has its own deadlines.
  timeout: 0,
});

/**
 * Serves one client of Playwright's protocol, until it or the browser has gone.
 *
 * @param {{ slowMo?: number }} options
 */
async function serveClient(options) {
  const browserType = load();
  const client = openChannel("CLIENT");
  const listener = { host: "127.0.0.1", wsPath: "/" };
  const server = await browserType.launchServer({ ...launchOptions(), ...listener, ...options });
  const port = Number(new URL(server.wsEndpoint()).port);
  const driver = net.connect({ host: listener.host, port, noDelay: true });
  client.pipe(driver).pipe(client);
  await once(client, "close");
}

/**
 * Returns the page of the tab with this id. Closing its context only disconnects.
 *
 * @param {string} tab
 * @returns {Promise<Page>}
 */
async function connectToTab(tab) {
  // The page keeps the session's own size and settings.
  const unchanged = { colorScheme: null, contrast: null, forcedColors: null, reducedMotion: null };
  const options = { ...launchOptions(), ...unchanged, viewport: null, ignoreDefaultArgs: true };
  const context = await load().launchPersistentContext("", options);
  const pages = context.pages();
  if (pages.length === 1) return pages[0];
  for (const page of pages) {
    const cdp = await context.newCDPSession(page);
    const { targetInfo } = await cdp.send("Target.getTargetInfo");
    await cdp.detach();
    if (targetInfo.targetId === tab) return page;
  }
  await context.close();
  throw new Error("the session's current tab has closed");
}

/**
 * Calls a function with `page`. The value that is returned shows as the function's result in JSON.
 *
 * @param {(page: Page) => unknown} script
 * @param {Page} page
 */
async function callWithPage(script, page) {
  if (typeof script !== "function")
    throw new TypeError("the code must be a function, such as: async (page) => page.title()");
  const json = JSON.stringify(await script(page));
  return json && { [inspect.custom]: () => json };
}

module.exports = { callWithPage, connectToTab, preload, serveClient };
