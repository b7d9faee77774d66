// Runs the benchmarks that are named on the command line, or all of them, and prints a table.

import { cpus, totalmem } from "node:os";

import { backend } from "../support/backend.js";
import * as sandbox from "./sandbox.js";

// The local peer is the host's own Chromium, which only a jail also runs.
const all = {
  ...(backend === "jail" && (await import("./browser.js"))),
  ...(backend === "jail" && (await import("./agent.js"))),
  ...(backend === "jail" && (await import("./stream.js"))),
  ...(backend === "jail" && (await import("./code.js"))),
  ...(backend === "jail" && (await import("./audit.js"))),
  ...(backend === "jail" && (await import("./saved.js"))),
  ...(backend === "jail" && (await import("./shared.js"))),
  ...(backend === "jail" && (await import("./fleet.js"))),
  ...sandbox,
};
const names = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(all);
const unknown = names.find((name) => !Object.hasOwn(all, name));
if (unknown) {
  console.error(`There is no benchmark "${unknown}". There are: ${Object.keys(all).join(", ")}.`);
  process.exit(2);
}

const print = (...cells) => console.log(`| ${cells.join(" | ")} |`);
const figure = (value, unit) =>
  value === undefined ? "" : `${Number(value.toPrecision(3))} ${unit}`;

console.log(`${cpus().length} × ${cpus()[0].model}, ${Math.round(totalmem() / 2 ** 30)} GiB\n`);
print("measure", "Glovebox", "peer", "ratio", "target");
print("---", "---", "---", "---", "---");
for (const name of names) {
  for (const { measure, ours, peer, unit, target, least, under } of await all[name]()) {
    const goal = target ?? (least ? `at least ${least}` : under && `under ${under} ${unit}`);
    const isMet = ours / peer <= target || ours / peer >= least || ours < under;
    const verdict = goal ? `${goal}: ${isMet ? "met" : "MISSED"}` : "";
    print(
      measure,
      figure(ours, unit),
      figure(peer, unit),
      peer ? (ours / peer).toFixed(2) : "",
      verdict,
    );
  }
}
