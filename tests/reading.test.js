// What a person reads from a page's styles and layout, and can operate without a stated role.

import assert from "node:assert/strict";
import { after, test } from "node:test";

import { Agent, refOf } from "./support/agent.js";
import { Server } from "./support/server.js";
import { Site } from "./support/site.js";

const site = await Site.start();
const server = await Server.start({ args: ["--allow", site.host] });
after(() => server.stop());

const start = (t) => Agent.start(t, server, site);

test("a cell that spans rows or columns leaves every value under its heading", async (t) => {
  const agent = await start(t);
  const text = await agent.show(`<table>
    <thead><tr><th rowspan="2">Region<th colspan="2">Sales<tr><th aria-sort="descending">Q1<th>Q2
    <tbody><tr><td rowspan="0">North<td>1<td rowspan="2">2<tr><td>3<tr><td colspan="2">none
    <tbody><tr><td colspan="99">Totals<tr><td><a href="/">South</a><td><td><input type="checkbox">
  </table>`);
  assert.deepEqual(text.match(/(?<=row ").*(?=")/g), [
    "Region | Sales | Sales",
    "Region | Q1 (descending) | Q2",
    "North | 1 | 2",
    "North | 3 | 2",
    "North | none | none",
    "Totals",
  ]);
  assert.match(text, /"South".*\n *- cell\n *- checkbox .*under Q2/);
});

test("meaning that only CSS carries is kept", async (t) => {
  const agent = await start(t);
  site.routes["/other.css"] = (_request, _body, response) =>
    response.setHeader("content-type", "text/css").end('.due::before { content: "Overdue: " }');
  const text =
    await agent.show(`<link rel="stylesheet" href="${site.url("/other.css", "cdn.localhost")}">
    <style>
      .stock { &::after { content: " (" attr(data-left) " left)" } }
      .arrow::after { content: "›" }
      .old { text-decoration: line-through }
      .badge { padding: 0 4px }
    </style>
    <p class="stock" data-left="3">Tea</p><p class="due">Rent</p><p class="arrow">Next</p>
    <p><span class="old">$20</span> $15</p><table><tr><td class="old">9<td><s>8</s> 7</table>
    <a href="/">Inbox 2024<span class="badge">3</span></a><p>un<b>believ</b>able 1<b>2</b>3</p>
    <ul><li class="is-active"><a href="/a">First</a><li class="not-active"><a href="/b">Second</a></ul>
    <img src="/charts/revenue.png" style="display: block; width: 400px; height: 300px">
    <div style="white-space: pre"><div>if a:</div><div>\tb()</div></div>
    <table><tr><td>1<td style="white-space: pre">    return</table>
    <div class="mail unread" onclick="1">Hello</div><span title="Has a file"><svg width="9" height="9"></svg></span>
    <form><input type="email" aria-label="Mail" value="ada"><button>Send</button></form>`);
  for (const expected of [
    'text "Tea (3 left)"',
    'text "Overdue: Rent"',
    'text "Next"',
    'deletion "$20"',
    'row "~~9~~ | ~~8~~ 7"',
    'link "Inbox 2024 3"',
    'text "unbelievable 123"',
    'link "First" [active]',
    'link "Second" [ref',
    'clickable "Hello" [unread]',
    'img [hint="Has a file"]',
    'img [hint="revenue"] [ref',
    'text "\\tb()"',
    'row "1 |     return"',
  ]) {
    assert.ok(text.includes(expected), `${expected} is not in:\n${text}`);
  }
  assert.match((await agent.click("Send")).changes, /"Mail" \[invalid].*- alert ".*'@'/s);
});

test("targets inside a clickable element, and the triggers of hover menus, have refs", async (t) => {
  const agent = await start(t);
  const week = Array.from({ length: 7 }, (_, day) => `<td>${day + 11}`).join("");
  const text = await agent.show(`<style>
      .bar, .item { cursor: pointer }
      .drop ul { display: none }
      .drop:hover > ul { display: block }
    </style>
    <div class="bar" onclick="1">File <div class="item">Open</div><div class="item">Save</div></div>
    <table><tr onclick="1" style="cursor: pointer"><td>Order 7<td><a>Cancel</a></table>
    <div onclick="1"><table><tr>${week}</table></div>
    <div role="grid"><div role="row"><div role="gridcell">Alpha</div><div role="gridcell">Beta</div></div></div>
    <div class="drop">Products<ul><li><a href="/hello.html">Boats</a></ul></div>
    <script>hits = []; addEventListener("click", ({ target }) => hits.push(target.textContent))</script>`);
  const names = ["Open", "Save", "Cancel", "14", "Beta"];
  await agent.act(names.map((name) => ({ type: "click", ref: refOf(text, `"${name}"`) })));
  assert.deepEqual(await agent.evaluate("hits"), names);
  const { changes } = await agent.act({ type: "hover", ref: refOf(text, 'hoverable "Products"') });
  assert.equal((await agent.act({ type: "click", ref: refOf(changes, "Boats") })).title, "Hello");
});

test("a sign or an arrow from CSS is read, and a menu that fades or grows has a trigger", async (t) => {
  const agent = await start(t);
  const text = await agent.show(`<style>
      .debit::before { content: "-" }
      th::after { content: "▼" }
      .fades div { opacity: 0; pointer-events: none }
      .fades:hover div { opacity: 1; pointer-events: auto }
      .grows ul { height: 0; overflow: hidden }
      .grows:hover ul { height: auto }
    </style>
    <p>Balance <span class="debit">50</span><table><tr><th>Age<tr><td>7</table>
    <div class="fades">Boats<div><a href="#1">Canoes</a></div></div>
    <div class="grows">Cars<ul><li><a href="#2">Vans</a></ul></div>
    <input type="datetime-local" aria-label="Start">`);
  assert.match(text, /Balance -50.*Age ?▼.*hoverable.*Boats.*hoverable.*Cars.*\[datetime]/s);
  assert.equal(await agent.evaluate("// Adds.\nfunction () { return 1 + 1 }"), 2);
});

test("a rare style is found wherever it comes from", async (t) => {
  const agent = await start(t);
  const text = await agent.show(`<style>
      :root { --line: line-through }
      .old { text-decoration: var(--line) }
      .flat { transform: scaleY(0) }
      .sprite { font: 0/0 a }
      .sprite b { font-size: 12px }
      @keyframes fold { to { transform: scaleY(0) } }
      .folded { animation: fold 1ms forwards }
    </style>
    <p class="old">Was</p><p class="flat">Gone</p><p class="folded">Gone</p>
    <p class="sprite">Gone<i>Gone</i><b>Shown</b></p><p style="content-visibility: hidden">Gone</p>`);
  assert.match(text, /deletion "Was".*Shown/s);
  assert.doesNotMatch(text, /Gone/);
});
