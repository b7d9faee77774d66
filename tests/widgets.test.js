// Editors, grids and pickers from npm, and other things that need more than a click or a keystroke.

import assert from "node:assert/strict";
import { after, test } from "node:test";

import { Agent, refOf } from "./support/agent.js";
import { folders } from "./support/apps.js";
import { slow, slowIfFull } from "./support/backend.js";
import { Server } from "./support/server.js";
import { Site } from "./support/site.js";

const site = Object.assign(await Site.start(), { folders });
const server = await Server.start({ args: ["--allow", site.host] });
after(() => server.stop());

const start = (t, options) => Agent.start(t, server, site, options);
const load = (...paths) =>
  paths
    .map((path) =>
      path.endsWith(".css")
        ? `<link rel="stylesheet" href="${path}">`
        : `<script src="${path}"></script>`,
    )
    .join("");
const BOWER = "/lte/bower_components";
const JQUERY = `${BOWER}/jquery/dist/jquery.min.js`;
const CODE = "function f(a) {\n    return [a, (1)];\n}";

const monaco = (
  editContext,
) => `<div id="box" style="height: 200px"></div>${load("/monaco/vs/loader.js")}
  <script>
    require.config({ paths: { vs: "/monaco/vs" } });
    require(["vs/editor/editor.main"], () => {
      window.editor = monaco.editor.create(box, { value: "old\\ntext", editContext: ${editContext} });
    });
  </script>`;
const CODE_EDITORS = {
  Monaco: monaco(true),
  "Monaco without EditContext": monaco(false),
  CodeMirror: `${load("/codemirror/lib/codemirror.css", "/codemirror/lib/codemirror.js")}<body>
    <script>editor = CodeMirror(document.body, { value: "old\\ntext", lineNumbers: true })</script>`,
};

test("code editors are read and typed into by their refs", slow, async (t) => {
  const agent = await start(t);
  for (const [name, html] of Object.entries(CODE_EDITORS)) {
    await agent.show(html);
    await agent.act({ type: "wait", text: "old" });
    const text = await agent.text();
    assert.match(text, /- textbox.*\n {2}- code "old\\ntext"/, name);
    const { changes, notes } = await agent.act({
      type: "type",
      ref: refOf(text, "textbox"),
      text: CODE,
    });
    assert.equal(await agent.evaluate("editor.getValue()"), CODE, name);
    assert.ok(changes.includes(`code ${JSON.stringify(CODE)}`) && !notes, `${name}: ${changes}`);
  }
});

test("CKEditor and an EditContext editor are typed into", async (t) => {
  const agent = await start(t);
  await agent.show(`<textarea id="story">old</textarea>${load(`${BOWER}/ckeditor/ckeditor.js`)}
    <script>CKEDITOR.replace("story", { versionCheck: false })</script>`);
  await agent.act({ type: "wait", text: "old" });
  await agent.act({ type: "type", ref: await agent.ref("textbox"), text: "New story" });
  assert.equal(
    (await agent.evaluate("CKEDITOR.instances.story.getData()")).trim(),
    "<p>New story</p>",
  );

  const text = await agent.show(`<canvas id="pad"></canvas><script>
    pad.editContext = new EditContext({ text: "old" });
    pad.onkeydown = (event) => event.ctrlKey && pad.editContext.updateSelection(0, 3);
  </script>`);
  const { changes } = await agent.act({ type: "type", ref: refOf(text, "textbox"), text: "drawn" });
  assert.match(changes, /value="drawn"/);
});

test("Select2, a date picker and a grid are operated by ref", async (t) => {
  const agent = await start(t);
  const select2 = `${BOWER}/select2/dist`;
  const picker = `${BOWER}/bootstrap-datepicker/dist`;
  const text = await agent.show(`
    ${load(JQUERY, `${select2}/css/select2.css`, `${select2}/js/select2.js`)}
    ${load(`${picker}/css/bootstrap-datepicker.css`, `${picker}/js/bootstrap-datepicker.js`)}
    ${load("/aggrid/ag-grid-community.min.js")}
    <select id="state" style="width: 200px"><option>Alaska<option>Ohio<option>Texas</select>
    <div id="day" data-date="03/10/2031"></div><div id="grid" style="height: 200px"></div>
    <script>
      $(state).select2();
      $(day).datepicker();
      rowData = [{ make: "Ford" }, { make: "Audi" }];
      agGrid.createGrid(grid, { rowData, columnDefs: [{ field: "make", editable: true }] });
    </script>`);
  const lists = text.match(/(?<=combobox.*\[ref=)e\d+/g);
  for (const [index, ref] of lists.entries()) {
    const state = ["Ohio", "Texas"][index];
    await agent.act({ type: "select", ref, values: [state] });
    assert.equal(await agent.evaluate("$('.select2-selection').text()"), state);
  }
  await agent.click('"17"');
  assert.equal(await agent.evaluate("$(day).datepicker('getFormattedDate')"), "03/17/2031");

  assert.match((await agent.click('"Make"')).changes, /"Make".*\n.*\[ascending]/);
  await agent.click('"Ford"');
  await agent.act({ type: "type", text: "Fiat", submit: true });
  assert.equal(await agent.evaluate("rowData[0].make"), "Fiat");
});

test("a checkbox that iCheck has covered is checked", async (t) => {
  const agent = await start(t);
  const text =
    await agent.show(`${load(JQUERY, "/lte/plugins/iCheck/all.css", "/lte/plugins/iCheck/icheck.js")}
    <input type="checkbox" id="box"> Agree<script>$(box).iCheck({ checkboxClass: "icheckbox_flat" })</script>`);
  assert.match(
    (await agent.act({ type: "check", ref: refOf(text, "Agree") })).changes,
    /\[checked]/,
  );
});

test("a drag holds before it moves, and can be made of its parts", async (t) => {
  const agent = await start(t);
  const text =
    await agent.show(`<p id="card" style="cursor: grab">Card</p><p id="bin" onclick="1">Bin</p>
    <p draggable="true" ondragstart="event.dataTransfer.setData('text', 'note')">Note</p>
    <script>
      let timer, isLifted;
      card.onpointerdown = () => (timer = setTimeout(() => (isLifted = true), 400));
      onpointermove = () => clearTimeout(timer);
      bin.onpointerup = () => isLifted && bin.append(" has card");
      bin.ondragover = (event) => event.preventDefault();
      bin.ondrop = (event) => bin.append(" and " + event.dataTransfer.getData("text"));
    </script>`);
  const bin = refOf(text, "Bin");
  await agent.act({ type: "drag", ref: refOf(text, "Card"), to_ref: bin });
  await agent.evaluate("isLifted = false");
  await agent.act({ type: "mouse_down", ref: refOf(text, "Note") });
  assert.match((await agent.act({ type: "mouse_up", ref: bin })).changes, /Bin has card and note/);
});

test("line breaks, times and functions are taken in each ordinary form", async (t) => {
  const agent = await start(t);
  await agent.show('<textarea id="area"></textarea><input id="time" type="datetime-local">');
  await agent.act({ type: "type", ref: "#area", text: "a\r\nb\rc", slowly: true });
  const { notes } = await agent.act({ type: "type", ref: "#time", text: "2031-11-23T09:05:00" });
  assert.equal(notes, undefined);
  const read = "function () { return [area.value, time.value] }";
  assert.deepEqual(await agent.evaluate(read), ["a\nb\nc", "2031-11-23T09:05"]);
  assert.equal(await agent.evaluate("async function() { return 1 };"), 1);
  assert.equal(await agent.evaluate("function two() { return 2 }; two() + 1"), 3);
});

site.routes["/report.csv"] = (_request, _body, response) =>
  response.setHeader("content-disposition", "attachment").end("a,b");

for (const browser of ["headless", "full"]) {
  test(
    `a copy button works, and a download leaves no tab, in the ${browser} browser`,
    slowIfFull(browser),
    async (t) => {
      const agent = await start(t, { browser });
      const text =
        await agent.show(`<input aria-label="Target"><a href="/report.csv" target="_blank">Get</a>
      <button onclick="navigator.clipboard.writeText('copied')">Copy</button>`);
      await agent.click("Copy");
      const pasted = await agent.act({
        type: "press",
        key: "Control+v",
        ref: refOf(text, "Target"),
      });
      assert.match(pasted.changes, /value="copied"/);
      const { downloads, tabs } = await agent.click("Get");
      assert.deepEqual([downloads[0].path, tabs], ["downloads/report.csv", undefined]);
    },
  );
}
