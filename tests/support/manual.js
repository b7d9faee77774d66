// The examples in the README and in docs/: every fenced block that names a language.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync, readdirSync } from "node:fs";
import { basename } from "node:path";

import { inCheckout } from "./sdk.js";

export class Manual {
  #examples = ["README.md", ...readdirSync(inCheckout("docs")).map((name) => `docs/${name}`)]
    .filter((path) => path.endsWith(".md"))
    .flatMap((path) =>
      [...readFileSync(inCheckout(path), "utf8").matchAll(/^```(\w*)\r?\n(.*?)^```/gms)]
        .filter(([, language]) => language)
        .map(([, , text]) => ({ page: basename(path, ".md"), text })),
    );

  /** The text of the one example on `page` that has `words`. It then counts as claimed. */
  example(page, words) {
    const found = this.#examples.filter((one) => one.page === page && one.text.includes(words));
    assert.equal(found.length, 1, `${found.length} examples in ${page}.md have ${words}`);
    found[0].isClaimed = true;
    return found[0].text;
  }

  unclaimed() {
    return this.#examples.filter(({ isClaimed }) => !isClaimed);
  }
}

/** The arguments and the variables that a script gives its one call of `glovebox`. */
export function invocation(script) {
  const show = "JSON.stringify({ args: process.argv.slice(1), env: process.env })";
  const standIn = `glovebox() { env -u PWD -u SHLVL -u _ "$0" --print '${show}' -- "$@"; }`;
  const flags = ["--norc", "-ec", `${standIn}\n${script}`, process.execPath];
  return JSON.parse(execFileSync("bash", flags, { env: {} }));
}
