// Snapshots, refs and `changes`, checked against Chromium's own account of generated and real pages.

import assert from "node:assert/strict";
import { after, test } from "node:test";

import { chromium } from "playwright-core";

import { Agent, refOf } from "./support/agent.js";
import { folders } from "./support/apps.js";
import { slow } from "./support/backend.js";
import { applyChanges } from "./support/changes.js";
import { PageGenerator } from "./support/generated.js";
import { layoutOf } from "./support/oracle.js";
import { Server } from "./support/server.js";
import { Site } from "./support/site.js";
import { eventually } from "./support/wait.js";

const site = Object.assign(await Site.start(), { folders });
const server = await Server.start({ args: ["--allow", site.host] });
after(() => server.stop());

const PAGES = process.env.TEST_FULL ? 60 : 5;
const CLICKS_PER_PAGE = process.env.TEST_FULL ? 20 : 5;
const WHOLE = { max_tokens: 1e6 };

/** Acts, checks that the answer turns `before` into a new snapshot, and returns that. */
async function replayed(agent, before, action) {
  const { changes } = await agent.act({ ...action, ...WHOLE });
  const now = await agent.text(WHOLE);
  assert.equal(applyChanges(before, changes), now, changes);
  return now;
}

/** Checks that each cell is written in the column of the heading that it is drawn under. */
function checkColumns(snapshot, texts) {
  const leftOf = (word) => texts.find(({ text }) => text === word).left;
  let headings;
  for (const [, row] of snapshot.matchAll(/- row "(.*)"/g)) {
    const cells = row.split(" | ");
    if (row.startsWith("heading")) headings = cells;
    assert.equal(cells.length, headings.length, row);
    for (const cell of cells) {
      assert.equal(leftOf(cell), leftOf(headings[cells.indexOf(cell)]), `${cell} in ${row}`);
    }
  }
}

test("on generated pages nothing is lost, refs reach their elements, and changes replay", async (t) => {
  const agent = await Agent.start(t, server, site);
  await agent.text();
  const browser = await chromium.connectOverCDP(agent.session.cdp_url);
  const [page] = browser.contexts()[0].pages();
  const hits = [];
  page.on("console", (message) => hits.push(message.text()));

  for (let seed = 1; seed <= PAGES; seed++) {
    await agent.act({ type: "navigate", url: new PageGenerator(site, seed * 7919).page() });
    let snapshot = await agent.text(WHOLE);
    const { texts, controls } = await layoutOf(page);
    const words = (text) => [...new Set(text.match(/[a-z]+\d+z/g))].sort();
    assert.deepEqual(words(snapshot), words(texts.map(({ text }) => text).join()), `seed ${seed}`);
    checkColumns(snapshot, texts);

    const targets = controls.map((word) => ({ word, ref: refOf(snapshot, `"${word}"`) }));
    const step = Math.ceil(targets.length / CLICKS_PER_PAGE);
    for (const { word, ref: first } of targets.filter((_, index) => index % step === 0)) {
      // Earlier clicks may have rendered it again. If that gave it a new ref, the old one is dead.
      const ref = refOf(snapshot, `"${word}"`);
      if (ref !== first) await agent.refused({ type: "click", ref: first }, "stale_ref");
      hits.length = 0;
      snapshot = await replayed(agent, snapshot, { type: "click", ref });
      await eventually(() => hits.length > 0);
      assert.deepEqual(hits, [`hit ${word}`], `seed ${seed}`);
    }
  }
  await browser.close();
});

test("on real applications, changes replay", slow, async (t) => {
  const agent = await Agent.start(t, server, site);
  const follow = async (path, steps) => {
    await agent.act({ type: "navigate", url: site.url(path) });
    let snapshot = await agent.text(WHOLE);
    for (const [words, action] of steps) {
      const ref = snapshot
        .split("\n")
        .find((line) => line.includes(words))
        .match(/e\d+(?=]$)/)[0];
      snapshot = await replayed(agent, snapshot, { type: "click", ref, ...action });
    }
    return snapshot;
  };
  const add = (text) => ["textbox", { type: "type", text, submit: true }];
  for (const framework of ["vanillajs", "react", "backbone"]) {
    const steps = [add("Milk"), add("Eggs"), ["near Milk"], ['link "Active"']];
    assert.doesNotMatch(await follow(`/todomvc/${framework}/index.html`, steps), /Milk/, framework);
  }
  const table = await follow("/lte/pages/tables/data.html", [['link "Next"'], ['cell "Browser']]);
  assert.match(table, /cell "Browser[^\n]*\[ascending]/);
});
