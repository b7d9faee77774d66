// What an action's answer says, and which control a ref means after the page has been rendered again.

import assert from "node:assert/strict";
import { after, test } from "node:test";

import { encode } from "gpt-tokenizer/encoding/o200k_base";

import { Agent, refOf } from "./support/agent.js";
import { mailList } from "./support/apps.js";
import { slowIfFull } from "./support/backend.js";
import { applyChanges } from "./support/changes.js";
import { Server } from "./support/server.js";
import { Site, certificates } from "./support/site.js";

const site = await Site.start();
const untrusted = await Site.start(certificates().tls);
const server = await Server.start({ args: ["--allow", site.host, "--allow", untrusted.host] });
after(() => server.stop());

const start = (t) => Agent.start(t, server, site);
const run = (agent, expression, more) => agent.act({ type: "evaluate", expression, ...more });
const refsOf = (text, words) =>
  text.match(new RegExp(`(?<=${words}.*\\[ref=)e\\d+`, "g")) ?? assert.fail(text);

test("a new row is reported whole, even if an old row had some of its text", async (t) => {
  const agent = await start(t);
  for (const row of [
    "<div><div>$1</div><div>$2</div></div>",
    "<li><p>$1<p>$2</p><button>Edit</button>",
  ]) {
    const rows = (...all) => all.map((one) => one.replace(/(.*) (.*)/, row)).join("");
    const before = await agent.show(`<div id="list">${rows("Ann Viewer", "Bob Admin")}</div>`);
    const { changes } = await run(agent, `list.innerHTML = "${rows("Carol Admin", "Dan Guest")}"`);
    assert.match(changes, /"Carol"\n *- text "Admin"/);
    assert.equal(applyChanges(before, changes), await agent.text());
  }
});

test("a small change beside a long text does not report the whole text again", async (t) => {
  const agent = await start(t);
  const post = (end) => `<div><p>${"Some terms apply. ".repeat(200)}${end}</p><p>Likes: 1</p>
    <button onclick="this.previousElementSibling.append(0)">Like</button></div>`;
  const [ref] = refsOf(await agent.show(["First", "Second"].map(post).join("")), '"Like"');
  const { changes } = await agent.act({ type: "click", ref });
  assert.match(changes, /Likes: 10/);
  assert.doesNotMatch(changes, /First/);
});

test("what a filtered snapshot did not show is still a change, and too many become a snapshot", async (t) => {
  const agent = await start(t);
  await agent.show(`<button>Go</button><script>
    onhashchange = () => document.body.append("Late news");
  </script>`);
  await run(agent, "void setTimeout(() => (location.hash = 1), 300)");
  while (!(await agent.text({ find: "news" })).includes("Late"));
  assert.match((await run(agent, "1")).changes, /added at line 2, after button "Go":\n.*Late news/);

  const many = "document.body.innerHTML += '<p>One more paragraph'.repeat(200)";
  const { changes } = await run(agent, `void (${many})`, { max_tokens: 200 });
  assert.match(changes, /too much has changed.*button "Go".*cursor/s);
});

test("controls keep their refs through a re-render, and only the change is reported", async (t) => {
  const agent = await start(t);
  await agent.act({ type: "navigate", url: mailList(site) });
  const before = await agent.text();
  const boxes = refsOf(before, "checkbox");
  const { changes } = await agent.act({ type: "click", ref: boxes[3] });
  assert.equal(applyChanges(before, changes), await agent.text());
  assert.ok(encode(changes).length < encode(before).length / 20, changes);
  assert.match(changes, new RegExp(`checkbox \\[checked].*ref=${boxes[3]}]`));

  // The page renders itself again between two calls, so no reading has seen the new elements.
  await run(agent, "void setTimeout(render, 200)");
  await new Promise((resolve) => setTimeout(resolve, 400));
  await agent.act({ type: "check", ref: boxes[7] });
  assert.deepEqual(await agent.evaluate("selected"), [3, 7]);
});

test("a ref follows its item, and never passes to another item's control", async (t) => {
  const agent = await start(t);
  const layouts = ["<li>$ <button>Remove</button></li>", "<div>$ <button>Remove</button></div>"];
  const renderers = [
    "list.innerHTML = names.map(row).join('')",
    // This one keeps its elements and changes their text, as React does without keys.
    `names.forEach((name, i) => list.children[i] ? (list.children[i].firstChild.data = name + " ")
      : list.insertAdjacentHTML("beforeend", row(name)));
    while (list.children[names.length]) list.lastChild.remove()`,
  ];
  for (const layout of layouts) {
    for (const renderer of renderers) {
      const text = await agent.show(`<div id="list"></div><script>
        names = ["Ann", "Bob", "Cy", "Di"];
        row = (name) => "${layout}".replace("$", name);
        (render = () => { ${renderer} })();
        list.onclick = ({ target }) => {
          names.splice([...list.children].indexOf(target.parentNode), 1);
          render();
        };
      </script>`);
      const [ann, bob, cy] = refsOf(text, 'button "Remove"');
      await agent.act({ type: "click", ref: ann });
      await agent.act({ type: "click", ref: bob });
      assert.deepEqual(await agent.evaluate("names"), ["Cy", "Di"], layout + renderer);
      assert.doesNotMatch(
        await agent.refused({ type: "click", ref: ann }, "stale_ref"),
        /ref=.*ref=/,
      );
      await run(agent, "names = ['Ed', 'Flo']; render()");
      await agent.refused({ type: "click", ref: cy }, "stale_ref");
    }
  }
});

test("where there is doubt, the ref is stale", async (t) => {
  const agent = await start(t);
  const cases = [
    ["<div>Invoice 12</div><button>Delete</button>", (html) => html.replace("12", "13")],
    [
      "<button>Delete</button><table><tr><td>Name<td>Ann</table>",
      (html) => html.replace("Ann", "Bob"),
    ],
    ["<h1>12 Oak Street</h1><button>Delete</button>", (html) => html.replace("12 Oak", "48 Elm")],
    ["<p>1001</p><button>Delete</button>", (html) => html.replace("1001", "1002")],
    ["<p>Order 1001</p><li>Tea <button>Delete</button>", (html) => html.replace("1001", "1002")],
    ["<h2>Ann</h2><ul><li>Read <button>Delete</button></ul>", (html) => html.replace("Ann", "Bob")],
    ["<li>Milk <button>Delete</button></li>".repeat(2), (html) => html.slice(html.length / 2)],
  ];
  for (const [html, change] of cases) {
    const [ref] = refsOf(await agent.show(`<div id="app">${html}</div>`), "Delete");
    assert.equal((await run(agent, "app.innerHTML += ''")).changes, "", html);
    await run(agent, `app.innerHTML = "${change(html)}"`);
    await agent.refused({ type: "click", ref }, "stale_ref");
  }
});

test("a row that is reused for another number has a new ref", async (t) => {
  const agent = await start(t);
  for (const numbers of [[1001, 1002], [7, 8], [1001]]) {
    const rows = numbers.map((number) => `<li><b>Order ${number}</b> <button>Remove</button>`);
    const [ref] = refsOf(await agent.show(rows.join("")), "Remove");
    await run(agent, "document.querySelectorAll('b').forEach((b) => (b.textContent += 5))");
    await agent.refused({ type: "click", ref }, "stale_ref");
  }
});

const SCROLLED_OR_UNKNOWN = /Scrolled down 200 px|did not say in time how far it has scrolled/;

for (const [reaction, script] of Object.entries({
  "keeps the page busy": "for (const end = Date.now() + 5000; Date.now() < end; );",
  "loads another page": "location.search = '?page=2';",
})) {
  test(`a scroll that ${reaction} is not said to have done nothing`, async (t) => {
    const agent = await start(t);
    await agent.show(`<p style="height: 5000px">Long</p>
      <script>addEventListener("scroll", () => { ${script} }, { once: true })</script>`);
    const { notes } = await agent.act({ type: "scroll", dy: 200, timeout_ms: 60_000 });
    assert.match(notes.join(), SCROLLED_OR_UNKNOWN);
  });
}

test("an action says what it has done where no snapshot shows it, or that it did nothing", async (t) => {
  const agent = await start(t);
  const text = await agent.show(`<body style="margin: 0; overflow: hidden">
    <nav id="pane" style="width: 200px; height: 300px; overflow: auto"><div style="height: 800px">Menu</div></nav>
    <input aria-label="Fixed" value="old" oninput="this.value = 'old'">
    <select aria-label="Stuck" onchange="this.selectedIndex = 0"><option>A<option>B</select>
    <button onclick="this.classList.toggle('picked')">Red</button>`);
  const notes = async (action) => (await agent.act(action)).notes?.join();
  assert.match(await notes({ type: "type", text: "x" }), /No element had the focus/);
  assert.equal(
    await notes({ type: "scroll", dy: 200 }),
    "Scrolled down 200 px, with 300 px to go.",
  );
  await agent.act({ type: "scroll" });
  assert.match(await notes({ type: "scroll" }), /^Nothing scrolled/);
  assert.match(await notes({ type: "scroll", x: 50, y: 50, dy: -100 }), /^Scrolled up 100 px/);
  assert.match(
    await notes({ type: "type", ref: refOf(text, "Fixed"), text: "new" }),
    /still holds/,
  );
  assert.match(
    await notes({ type: "select", ref: refOf(text, "Stuck"), values: ["B"] }),
    /still holds/,
  );
  await agent.click("Red");
  assert.match(await notes({ type: "click", ref: refOf(text, "Red") }), /lost the class "picked"/);
});

test("check ticks a clipped box whose label has a link, and does not follow the link", async (t) => {
  const agent = await start(t);
  const clipped = "position: absolute; width: 1px; height: 1px; clip: rect(0 0 0 0)";
  const link = '<a href="/hello.html">the terms of service and the privacy policy</a>';
  const { url } = await agent.act({
    type: "navigate",
    url: site.page(`<p><label><input id="a" type="checkbox" style="${clipped}">I take ${link}</label>
      <p><input id="b" type="checkbox" style="${clipped}"><label for="b">${link}</label>`),
  });
  for (const ref of refsOf(await agent.text(), "checkbox")) {
    assert.equal((await agent.act({ type: "check", ref })).url, url);
  }
  assert.deepEqual(await agent.evaluate("[a.checked, b.checked]"), [true, true]);
});

site.routes["/broken"] = (_request, _body, response) =>
  response.writeHead(500, { "content-type": "text/html" }).end("<h1>Welcome</h1>");
site.routes["/never"] = () => {};

for (const browser of ["headless", "full"]) {
  test(
    `an HTTP error and a bad certificate are told, in the ${browser} browser`,
    slowIfFull(browser),
    async (t) => {
      const agent = await Agent.start(t, server, site, { browser });
      const broken = await agent.act({ type: "navigate", url: site.url("/broken") });
      assert.equal(broken.status, 500);
      assert.match(await agent.text({ filter: "interactive" }), /\[the server .* status 500]/);
      assert.equal((await agent.act({ type: "navigate", url: site.url("/missing") })).status, 404);

      const text =
        await agent.show(`<iframe src="/broken"></iframe><a href="${untrusted.url()}">Bank</a>
      <button onclick="fetch('/broken', { method: 'POST' })">Save</button>`);
      assert.match(text, /- iframe.*\n {2}- \[the server answered with HTTP status 500]/);
      assert.match((await agent.click("Save")).notes[0], /"POST .*broken", was .* status 500/);
      const { changes, url } = await agent.click("Bank");
      assert.match(changes, /could not be loaded: .*certificate cannot be trusted/);
      assert.equal(url, untrusted.url());
    },
  );
}

test("a server that does not answer is told from a busy script, and nobody is told to reload", async (t) => {
  const agent = await start(t);
  const text = await agent.show(`<form method="post" action="/never"><button>Pay</button></form>
    <button onclick="fetch('/never', { method: 'POST' })">Send</button>`);
  const sent = await agent.act({ type: "click", ref: refOf(text, "Send") });
  assert.match(sent.notes[0], /has no answer yet, and may still take effect/);
  const { changes } = await agent.act({ type: "click", ref: refOf(text, "Pay"), timeout_ms: 500 });
  assert.match(changes, /has not answered "POST .*never" yet.*do not repeat it or reload/);
});

test("typing in a search field reports the suggestions that come after a pause", async (t) => {
  const agent = await start(t);
  const text = await agent.show(`<input placeholder="Search drugs"
    oninput="setTimeout(() => this.after('Buspirone 10mg'), 250)">`);
  const { changes } = await agent.act({ type: "type", ref: refOf(text, "textbox"), text: "Bus" });
  assert.match(changes, /Buspirone 10mg/);
});

test("new text in a dialog leaves the refs of the page behind it", async (t) => {
  const agent = await start(t);
  const text = await agent.show(`<div id="app"></div><script>
    render = (words) => app.innerHTML = \`<h1>Chart</h1><button>Refill</button>
      <table><tr><th>Drug<tr><td>A</table><table><tr><th>Note<tr><td>B</table>
      <div class="modal-overlay" style="position: fixed; inset: 0; background: #0008">
        <div class="modal" style="margin: 90px; background: white"><p>\${words}</p>
        <button>\${words} now</button></div></div>\`;
    render("Search");
  </script>`);
  const { changes } = await run(agent, 'void render("Prescribe")');
  assert.match(changes, /Prescribe now/);
  assert.doesNotMatch(changes, /Refill|table/);
  assert.equal(applyChanges(text, changes), await agent.text());
});

test("scrolling to an element that cannot come into view says so", async (t) => {
  const agent = await start(t);
  const text = await agent.show(`<div style="position: fixed; bottom: 0">Pharmacy
    <button style="position: absolute; top: 110%">Below</button></div>`);
  const body = { type: "scroll", ref: refOf(text, "button") };
  const answer = await server.request("POST", `${agent.route}/actions`, { body });
  assert.equal(answer.status, 409);
  assert.match(answer.body.detail, /outside the viewport/);
});

test("an action waits for what a snapshot shows, and not for a focus ring or a turning icon", async (t) => {
  const agent = await start(t);
  const page = (script) => `<style>
      input { border-color: gray; transition: border-color 900ms } input:focus { border-color: red }
      i { display: block; width: 16px; height: 16px; transition: transform 900ms }
      input:focus + i { transform: rotate(90deg) }
      p { opacity: 0; transition: opacity 50ms 150ms } textarea:focus + p { opacity: 1 }
    </style>
    <input aria-label="Name"><i></i><textarea aria-label="Note"></textarea><p>At most 80 words</p>
    <output></output><script>${script}</script>`;
  const type = async (name) => {
    const ref = refsOf((await agent.snapshot()).text, `"${name}"`)[0];
    return (await agent.act({ type: "type", ref, text: "Ada" })).changes;
  };
  // Each timer counts from the typing, so the page itself says whether the action outlasted it.
  const late = (ms) =>
    `oninput = () => setTimeout(() => (document.querySelector("output").value = "after ${ms}"), ${ms})`;

  await agent.act({ type: "navigate", url: site.page(page(late(30))) });
  assert.match(await type("Name"), /after 30/);
  assert.match(await type("Note"), /- (text|paragraph) "At most 80 words"(?!.*unseen)/);

  for (const target of ["document.body", "window"]) {
    const quick = page(
      `${target}.ontransitionend = () => (document.querySelector("output").value = "ended")`,
    );
    await agent.act({ type: "navigate", url: site.page(quick.replaceAll("900ms", "300ms")) });
    assert.match(await type("Name"), /ended/, target);
  }

  // A wait for decorations would poll the page's animations until its limit of 500 ms.
  await agent.act({ type: "navigate", url: site.page(page(late(480))) });
  const attempts = [await type("Name")];
  while (attempts.at(-1).includes("after 480") && attempts.length < 5) {
    await agent.act({ type: "reload" });
    attempts.push(await type("Name"));
  }
  assert.doesNotMatch(attempts.at(-1), /after 480/);
});
