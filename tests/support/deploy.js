// The files in deploy/, and the programs that read them.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

import yaml from "js-yaml";

import { cli, scratch } from "./server.js";

export const fromRoot = (path) => fileURLToPath(new URL(`../../${path}`, import.meta.url));
export const deployed = (path) => fromRoot(`deploy/${path}`);

const unpacked = fromRoot("target/tools/apparmor");
const folders = [
  ...process.env.PATH.split(":"),
  "/usr/sbin",
  ...["helm", "docker-compose", "kube-apiserver", "kubectl", "etcd"].map((name) =>
    fromRoot(`target/tools/${name}/bin`),
  ),
  join(unpacked, "sbin"),
  join(unpacked, "usr/sbin"),
];

/** Where a program is: on the PATH, or where `cargo xtask test` puts it. */
export const program = (name) => folders.map((folder) => join(folder, name)).find(existsSync);

/** Options for a test that is skipped unless every one of these programs is installed. */
export function needs(...names) {
  const missing = names.filter((name) => !program(name));
  return { skip: missing.length > 0 && `${missing.join(", ")} is not installed` };
}

/** Runs a program, which must succeed, and returns what it printed. */
export function tool(name, args, options) {
  return execFileSync(program(name), args, { encoding: "utf8", stdio: "pipe", ...options });
}

/** The folder of the files that an AppArmor profile includes. */
export const apparmorIncludes = () =>
  join(program("apparmor_parser").startsWith(unpacked) ? unpacked : "/", "etc/apparmor.d");

/** The words of every line of the systemd unit that sets `key`. */
export function unitSetting(key) {
  const unit = readFileSync(deployed("systemd/glovebox.service"), "utf8");
  return [...unit.matchAll(new RegExp(`^${key}=(.*)`, "gm"))].flatMap((line) => line[1].split(" "));
}

/** Checks that the server knows each of these variables, and takes the files that they name. */
export async function assertAreSettings(variables) {
  const policy = variables.GLOVEBOX_POLICY ?? join(scratch(), "policy.toml");
  if (!existsSync(policy)) writeFileSync(policy, "# No rules.");
  const { code, stderr } = await cli(["policy", "check", policy], variables);
  assert.deepEqual({ code, stderr }, { code: 0, stderr: "" });
}

export const chart = deployed("helm/glovebox");

/** Helm's flags for the values that have no default, and for `values` over them. */
export function valuesFlags(values = {}) {
  const file = join(scratch(), "values.json");
  writeFileSync(file, JSON.stringify(values));
  return ["--values", join(chart, "ci/least-values.yaml"), "--values", file];
}

/** The objects that the chart makes. */
export function render(values) {
  const text = tool("helm", ["template", "glovebox", chart, ...valuesFlags(values)]);
  return yaml.loadAll(text).filter(Boolean);
}
