// Applies an action's `changes` to the snapshot before it, as docs/agents.md describes.

import assert from "node:assert/strict";

const EDIT = /^(changed|removed|added) at line (\d+)/;

/** Returns the snapshot that `changes` makes of `before`. */
export function applyChanges(before, changes) {
  if (changes === "") return before;
  const [notice, ...edits] = changes.split("\n");
  if (!EDIT.test(edits[0] ?? "")) return changes.replace(/\n- \[too much has changed.*/, "");

  const old = before.split("\n").slice(1);
  const result = [notice];
  let taken = 0;
  let verb;
  for (const line of edits) {
    const heading = EDIT.exec(line);
    if (heading) {
      verb = heading[1];
      result.push(...old.slice(taken, heading[2] - 1));
      taken = heading[2] - 1;
    } else if (verb === "removed") {
      const count = /^- \[(\d+) more lines]$/.exec(line)?.[1];
      if (!count) assert.equal(line, old[taken], "a removed line is not where it is said to be");
      taken += Number(count ?? 1);
    } else {
      result.push(line);
      if (verb === "changed") taken += 1;
    }
  }
  return [...result, ...old.slice(taken)].join("\n");
}
