// Drivers of Playwright's own protocol, and a registry on loopback to install them from.

import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

import { scratch } from "./server.js";
import { Site } from "./site.js";

const FOLDER = fileURLToPath(new URL("../node_modules/playwright-core", import.meta.url));
const IMAGES = fileURLToPath(new URL("../../target/image", import.meta.url));

/** The version of the tests' own client. */
export const { version } = JSON.parse(readFileSync(join(FOLDER, "package.json")));

let packed;

/** The tests' own `playwright-core`, packed as npm does it. */
export function archive() {
  const flags = ["--create", "--gzip", "--transform=s,^[.],package,", "."];
  return (packed ??= execFileSync("tar", flags, { cwd: FOLDER, maxBuffer: 64 << 20 }));
}

/** Whether the Node that jails get from the host is too old for the driver, as Debian 12's is. */
function isHostNodeOutdated() {
  const output = execFileSync("/usr/bin/node", ["--print", "process.versions.node"]);
  return parseInt(output.toString()) < 20;
}

/** A new data folder on which drivers can run. It has the guest image if they need its Node. */
export function dataDirForDrivers() {
  const dataDir = scratch();
  if (isHostNodeOutdated()) symlinkSync(IMAGES, join(dataDir, "images"));
  return dataDir;
}

/** Such a folder that has the tests' own driver. */
export function dataDirWithDriver() {
  const dataDir = dataDirForDrivers();
  mkdirSync(join(dataDir, "playwright"), { recursive: true });
  writeFileSync(join(dataDir, "playwright", `${version}.tgz`), archive());
  return dataDir;
}

/** The URL for `chromium.connect()`. */
export const endpoint = (server, query = "", path = "/playwright") =>
  server.ws.replace("/?", `${path}?`) + query;

/** A registry that lists each archive of `releases` under its version. */
export async function registry(releases, latest) {
  const site = await Site.start();
  const versions = {};
  for (const [name, bytes] of Object.entries(releases)) {
    const integrity = `sha512-${createHash("sha512").update(bytes).digest("base64")}`;
    versions[name] = { dist: { tarball: site.url(`/${name}.tgz`), integrity } };
    site.routes[`/${name}.tgz`] = (_request, _body, response) => response.end(bytes);
  }
  site.routes["/playwright-core"] = (_request, _body, response) =>
    response.end(JSON.stringify({ "dist-tags": { latest }, versions }));
  return site;
}
