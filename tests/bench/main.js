// Runs the benchmarks that are named on the command line, or all of them, and prints a table.

import { cpus, totalmem } from "node:os";

import * as browser from "./browser.js";

const all = { ...browser };
const names = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(all);
const unknown = names.find((name) => !Object.hasOwn(all, name));
if (unknown) {
  console.error(`There is no benchmark "${unknown}". There are: ${Object.keys(all).join(", ")}.`);
  process.exit(2);
}

const print = (...cells) => console.log(`| ${cells.join(" | ")} |`);
const figure = (value, unit) => (value === undefined ? "" : `${Number(value.toPrecision(3))} ${unit}`);

console.log(`${cpus().length} × ${cpus()[0].model}, ${Math.round(totalmem() / 2 ** 30)} GiB\n`);
print("measure", "Glovebox", "peer", "ratio", "target");
print("---", "---", "---", "---", "---");
for (const name of names) {
  for (const { measure, ours, peer, unit, target } of await all[name]()) {
    const verdict = target ? `${target}: ${ours / peer <= target ? "met" : "MISSED"}` : "";
    print(measure, figure(ours, unit), figure(peer, unit), peer ? (ours / peer).toFixed(2) : "", verdict);
  }
}
