// The examples in the README and in docs/: every fenced block that names a language.

import assert from "node:assert/strict";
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
