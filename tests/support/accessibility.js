// Checks a page with axe-core.

import assert from "node:assert/strict";

import axe from "axe-core";

/**
 * Fails if the page, as it is now, breaks any of axe-core's default rules. `state` names that state
 * in the failure. Frames are not entered, so check a frame's page by itself.
 */
export async function assertAccessible(page, state) {
  // The pages' Content Security Policy would refuse a script element, but does not apply to CDP.
  if (!(await page.evaluate(() => "axe" in window))) await page.evaluate(axe.source);
  const { violations } = await page.evaluate(() => window.axe.run({ iframes: false }));
  const found = violations.flatMap(({ id, nodes }) =>
    nodes.map(({ target, failureSummary }) => `${id} at ${target}: ${failureSummary}`),
  );
  assert.ok(found.length === 0, `${state}:\n${found.join("\n")}`);
}
