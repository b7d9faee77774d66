// Actions: real input, waiting, and saying what happened.

import assert from "node:assert/strict";
import { after, test } from "node:test";

import { Agent, refOf } from "./support/agent.js";
import { Server } from "./support/server.js";
import { Site } from "./support/site.js";

const [site, closed] = [await Site.start(), await Site.start()];
const server = await Server.start({ args: ["--allow", site.host] });
after(() => server.stop());

const start = (t) => Agent.start(t, server, site);

test("clicks are trusted events, with buttons, modifiers and coordinates", async (t) => {
  const agent = await start(t);
  await agent.show(`<button style="position: absolute; inset: 0; width: 99px; height: 99px">Hit</button><script>seen = [];
    for (const type of ["click", "dblclick", "contextmenu"]) addEventListener(type, (e) => seen.push([type, e.isTrusted, e.shiftKey].join()))</script>`);
  await agent.click("Hit", { modifiers: ["Shift"] });
  await agent.click("Hit", { button: "right" });
  await agent.act({ type: "click", x: 5, y: 5, double: true });
  const plain = (type) => `${type},true,false`;
  assert.deepEqual(await agent.evaluate("seen"), [
    "click,true,true",
    ...["contextmenu", "click", "click", "dblclick"].map(plain),
  ]);
});

test("a click waits for an icon that shrinks under the pointer for a while", async (t) => {
  const agent = await start(t);
  const names = ["Reply", "Share", "Like", "Save"];
  const icon = (name) => `<div id="${name}" class="loading" role="button" aria-label="${name}"
    onmouseover="setTimeout(() => classList.remove('loading'), 400)" onclick="clicked.push(id)"></div>`;
  // A change of layout in each frame makes Chromium look again at what is hovered.
  await agent.show(`<style>div { width: 20px; height: 20px } .loading:hover { width: 0 }
    hr { animation: 1s infinite grow } @keyframes grow { from { width: 0 } to { width: 99px } }</style>
    ${names.map(icon).join("")}<hr><script>clicked = []</script>`);
  for (const name of names) await agent.click(name);
  assert.deepEqual(await agent.evaluate("clicked"), names);
});

test("on a page that is slow to draw, a click does not go to the frame that was there before", async (t) => {
  const agent = await start(t);
  const advert = site.page(
    `<button style="position: fixed; inset: 0" onclick="this.append(' clicked')">Advert</button>`,
    "ads.localhost",
  );
  await agent.show(`<style>
      iframe, main { position: relative; width: 100%; height: 100vh }
      main { margin-top: 20000px }
      button { margin-top: 90vh }
      .blur { position: absolute; inset: 0; z-index: -1; filter: blur(40px); background: linear-gradient(red, #00f8) }
    </style>
    <iframe src="${advert}"></iframe>
    <main>${'<div class="blur"></div>'.repeat(100)}<button onclick="this.append('ed')">Confirm</button></main>`);
  await agent.click("Confirm", { timeout_ms: 60_000 });
  const text = await agent.text();
  assert.match(text, /"Confirmed"/);
  assert.match(text, /"Advert"/);
});

test("beside another site's frame, the pointer reaches every kind of target", async (t) => {
  const agent = await start(t);
  const box = (name) =>
    site.page(`<label><input type="checkbox">${name}</label>`, "shop.localhost");
  await agent.show(`<button disabled>Disabled</button>
    <label onpointermove="event.stopPropagation()"><input type="checkbox">Guarded</label>
    <iframe sandbox src="${box("Scriptless")}"></iframe>
    <iframe style="scale: 0.4" src="${box("Scaled")}"></iframe>
    <iframe style="zoom: 1.5" src="${box("Zoomed")}"></iframe>
    <iframe title="Whole" src="${site.page("<p>Text</p>", "shop.localhost")}"></iframe>`);
  await agent.act({ type: "hover", ref: await agent.ref("Disabled") });
  await agent.click("Whole");
  for (const name of ["Guarded", "Scriptless", "Scaled", "Zoomed"]) {
    await agent.click(name);
    assert.match(await agent.text(), new RegExp(`checkbox "${name}" \\[checked]`));
  }
});

test("an element that cannot be clicked says why, and is not clicked", async (t) => {
  const agent = await start(t);
  const text = await agent.show(`<style>@keyframes go { to { margin-left: 300px } }</style>
    <p><button disabled>Off</button><p><button id="gone">Vanishing</button>
    <p><button style="animation: go 3s infinite linear">Moving</button>
    <p style="position: relative"><button>Under</button><span style="position: absolute; inset: -5px">Cookie notice</span>
    <p><button id="away" style="position: fixed; left: 500px">Away</button>
    <script>clicks = 0; addEventListener("click", () => clicks++)</script>`);
  await agent.evaluate("gone.hidden = true; away.style.left = '-500px'");
  const reasons = {
    Off: /is disabled/,
    Vanishing: /not visible/,
    Moving: /still moving/,
    Under: /covered by span "Cookie notice"/,
    Away: /outside the viewport/,
  };
  for (const [name, reason] of Object.entries(reasons)) {
    assert.match(
      await agent.refused({ type: "click", ref: refOf(text, name) }, "not_actionable"),
      reason,
    );
  }
  assert.equal(await agent.evaluate("clicks"), 0);
});

test("a click waits for its element, avoids a sticky header, and reports what follows", async (t) => {
  const agent = await start(t);
  const text =
    await agent.show(`<div style="position: fixed; top: 0; width: 100%; height: 100px">Header</div>
    <div style="height: 900px"></div><button id="b" disabled>Load</button><div style="height: 3000px"></div>
    <script>scrollTo(0, 2000); b.onclick = async () => b.after(await (await fetch("/slow")).text())</script>`);
  await agent.evaluate("void setTimeout(() => (b.disabled = false), 400)");
  const { changes } = await agent.act({ type: "click", ref: refOf(text, "Load") });
  assert.match(changes, /added at .*:\n- text "slow answer"/);
  assert.doesNotMatch(changes, /Header/);
});

test("typing replaces the content of fields and editors, in any script", async (t) => {
  const agent = await start(t);
  const text =
    await agent.show(`<input id="a" aria-label="Plain" value="old" onkeydown="keys += event.key">
    <div id="b" contenteditable aria-label="Rich"><p><b>old</b></p><p>lines</p></div>
    <input id="c" type="date" aria-label="Day"><script>keys = ""</script>`);
  const type = (name, words, more) =>
    agent.act({ type: "type", ref: refOf(text, name), text: words, ...more });
  await type("Plain", "Hi! 日本", { slowly: true });
  await type("Rich", "مرحبا 😀");
  await type("Day", "2031-02-03");
  assert.deepEqual(await agent.evaluate("[a.value, keys, b.innerText.trim(), c.value]"), [
    "Hi! 日本",
    "Hi! ",
    "مرحبا 😀",
    "2031-02-03",
  ]);
  await agent.act([
    { type: "press", key: "Control+a", ref: refOf(text, "Plain") },
    { type: "press", key: "Backspace" },
  ]);
  assert.equal(await agent.evaluate("a.value"), "");
  assert.match(
    await agent.refused({ type: "type", ref: refOf(text, "Day"), text: "soon" }, "invalid_request"),
    /date/,
  );
});

test("a form is filled in one call, and a list stops at its first failure", async (t) => {
  const agent = await start(t);
  const text = await agent.show(`<form action="/hello.html"><input name="n" aria-label="Name">
    <label><input type="checkbox" name="c" style="display: none">Agree</label>
    <select name="s" aria-label="Size"><option value="1">S<option value="2">M</select><button>Send</button></form>`);
  const fields = Object.entries({ Name: "Ada", Agree: true, Size: "M" }).map(([name, value]) => ({
    ref: refOf(text, name),
    value,
  }));
  const send = { type: "click", ref: refOf(text, "Send") };
  const failed = await agent.act([
    { type: "fill", fields },
    { type: "select", ref: fields[2].ref, values: ["XL"] },
    send,
  ]);
  assert.deepEqual([failed.failed_index, failed.results.map(({ ok }) => ok)], [1, [true, false]]);

  const sent = await agent.act(send);
  assert.equal(sent.url, site.url("/hello.html?n=Ada&c=on&s=2"));
  assert.match(sent.changes, /Hello from the fixture/);
  assert.match((await agent.act({ type: "back" })).changes, /"Send"/);
  assert.equal((await agent.act({ type: "forward" })).title, "Hello");
  assert.equal((await agent.act({ type: "reload" })).title, "Hello");
});

test("hover, scroll, both kinds of drag, resize and wait", async (t) => {
  const agent = await start(t);
  const text = await agent.show(`<style>#menu:not(:hover) p { display: none }</style>
    <div id="menu"><button>Menu</button><p>Revealed</p></div>
    <div draggable="true" ondragstart="event.dataTransfer.setData('text', 'card')">Card</div>
    <button ondragover="event.preventDefault()" ondrop="this.textContent = 'Got ' + event.dataTransfer.getData('text')">Bin</button>
    <input id="range" type="range" aria-label="Level"><div style="height: 3000px"></div>`);
  assert.match(
    (await agent.act({ type: "drag", ref: refOf(text, "Card"), to_ref: refOf(text, "Bin") }))
      .changes,
    /Got card/,
  );
  assert.match(
    (await agent.act({ type: "drag", ref: refOf(text, "Level"), dx: 200 })).changes,
    /value="100"/,
  );
  assert.match((await agent.act({ type: "hover", ref: refOf(text, "Menu") })).changes, /Revealed/);
  await agent.act([
    { type: "hover", x: 400, y: 300 },
    { type: "resize", width: 500, height: 400 },
    { type: "scroll", dy: 700 },
  ]);
  assert.deepEqual(await agent.evaluate("[innerWidth, scrollY]"), [500, 700]);
  await agent.evaluate('void setTimeout(() => menu.append("Ready now"), 500)');
  assert.match((await agent.act({ type: "wait", text: "ready NOW" })).changes, /Ready now/);
  assert.match(await agent.refused({ type: "wait", text_gone: "Ready" }, "timeout"), /did not go/);
});

test("an open dialog never hangs a call", async (t) => {
  const agent = await start(t);
  const ref = refOf(
    await agent.show("<button onclick=\"this.textContent = confirm('Sure?')\">Ask</button>"),
    "Ask",
  );
  assert.deepEqual((await agent.act({ type: "click", ref })).dialog, {
    type: "confirm",
    message: "Sure?",
  });
  assert.equal((await agent.snapshot()).dialog.type, "confirm");
  await agent.refused({ type: "click", ref }, "dialog_open");
  assert.equal((await (await agent.raw("screenshot")).json()).code, "dialog_open");
  assert.match((await agent.act({ type: "dialog", accept: true })).changes, /button "true"/);
  await agent.refused({ type: "dialog", accept: true }, "nothing_to_answer");
  const loading = await agent.act({
    type: "navigate",
    url: site.page("<script>alert('early')</script>"),
  });
  assert.equal(loading.dialog.message, "early");
});

test("input never lands elsewhere, and an action that is cut short says so", async (t) => {
  const agent = await start(t);
  await agent.show(`<input id="leaky" onfocus="setTimeout(() => other.focus())"><input id="other">
    <input id="masked" value="old" onfocus="setTimeout(() => this.setSelectionRange(3, 3))">
    <select id="count"><option value="1">0<option value="2">1<option value="3">2</select>
    <input type="checkbox" id="mixed"><input type="checkbox" id="loud" onclick="alert(1)">
    <div id="card" style="cursor: pointer; position: relative">Card <button style="position: absolute; inset: 0">Delete</button></div>
    <script>mixed.indeterminate = true</script>`);
  await agent.text();
  await agent.refused({ type: "type", ref: "#leaky", text: "secret" }, "not_actionable");
  assert.match(
    await agent.refused({ type: "click", ref: "#card" }, "not_actionable"),
    /covered by button "Delete"/,
  );
  const fields = (values) =>
    Object.entries(values).map(([id, value]) => ({ ref: `#${id}`, value }));
  await agent.act({ type: "fill", fields: fields({ masked: "new", count: "2", mixed: false }) });
  const state = "[other.value, masked.value, count.value, mixed.checked, mixed.indeterminate]";
  assert.deepEqual(await agent.evaluate(state), ["", "new", "3", false, false]);
  await agent.refused(
    { type: "fill", fields: fields({ loud: true, other: "late" }) },
    "dialog_open",
  );
});

test("a new tab is reported, and a ref leads back to its own", async (t) => {
  const agent = await start(t);
  const { changes } = await agent.act({ type: "navigate", url: site.url() });
  const { tabs } = await agent.act({ type: "click", ref: refOf(changes, "Open") });
  assert.deepEqual(
    tabs.map(({ current }) => current),
    [true, false],
  );
  assert.equal(
    (await agent.act({ type: "tabs", action: "select", index: 1 })).url,
    site.url("/hello.html?popup"),
  );
  assert.equal((await agent.act({ type: "hover", ref: refOf(changes, "Send") })).url, site.url());
  await agent.act([
    { type: "tabs", action: "close" },
    { type: "tabs", action: "close" },
  ]);
  const opened = await agent.act({ type: "tabs", action: "new", url: site.url() });
  assert.deepEqual([opened.title, opened.tabs.at(-1).title], ["Hello", "Hello"]);
});

test("evaluate takes expressions and functions, and survives what goes wrong", async (t) => {
  const agent = await start(t);
  const ref = refOf(await agent.show("<button id='own'>Hi</button>"), "Hi");
  assert.deepEqual(await agent.evaluate("async () => ({ half: '\\ud83d', big: 1n })"), {
    half: "\ufffd",
    big: "1",
  });
  assert.equal(await agent.evaluate("await Promise.resolve(6 * 7)"), 42);
  assert.equal(
    (await agent.act({ type: "evaluate", expression: "(element) => element.id", ref })).result,
    "own",
  );
  assert.match(
    await agent.refused({ type: "evaluate", expression: "nothing.here" }, "script_error"),
    /ReferenceError/,
  );
  await agent.refused({ type: "evaluate", expression: "for (;;);" }, "timeout");
  assert.equal(await agent.evaluate("1 + 1"), 2);
});

test("a denied or malformed request says which rule or field", async (t) => {
  const agent = await start(t);
  for (const url of [closed.url(), `https://${closed.host}/`]) {
    const { body } = await agent.attempt({ type: "navigate", url });
    assert.deepEqual([body.code, body.rule], ["network_denied", "network.loopback"]);
    assert.ok(body.detail.endsWith(`--allow ${closed.host}`), body.detail);
  }
  const cases = [
    [{ type: "clack" }, /clack/],
    [{ type: "click", reff: "e1" }, /reff/],
    [{ type: "click", double: "yes" }, /^double: /],
    [{ type: "click" }, /either ref/],
    [{ type: "click", ref: "the button" }, /not a ref/],
    [{ type: "press", key: "Entr" }, /Entr/],
  ];
  for (const [action, detail] of cases)
    assert.match(await agent.refused(action, "invalid_request"), detail);
});

test("screenshots, PDFs and logs", async (t) => {
  const agent = await start(t);
  const text = await agent.show(`<body style="margin: 0"><div style="height: 2000px"></div>
    <button style="display: block; width: 120px; height: 50px">Far</button>
    <script>console.warn("careful", { a: 1 }); fetch("/missing"); throw new Error("oops")</script>`);
  const picture = async (query) =>
    Buffer.from(await (await agent.raw(`screenshot?${query}`)).arrayBuffer());
  const size = async (query) => [16, 20].map(Buffer.prototype.readUInt32BE, await picture(query));
  assert.deepEqual(await size("scale=0.5"), [640, 360]);
  assert.deepEqual(await size("full_page=true"), [1280, 2050]);
  assert.deepEqual(await size(`ref=${refOf(text, "Far")}`), [120, 50]);
  const bare = await picture("");
  assert.ok(!bare.equals(await picture("refs=true")) && bare.equals(await picture("")));
  assert.match(await (await agent.raw("pdf")).text(), /^%PDF-/);

  const logged = (await server.get(`${agent.route}/console`)).items.map(
    ({ level, text }) => `${level} ${text}`,
  );
  assert.match(logged.join("\n"), /warning careful \{a: 1\}.*error Uncaught Error: oops/s);
  const { items } = await server.get(`${agent.route}/network`);
  assert.equal(items.find(({ url }) => url.endsWith("/missing")).status, 404);
});
