// The actions of computer-use models, and the pictures that models get.

import assert from "node:assert/strict";
import { after, test } from "node:test";

import { Agent } from "./support/agent.js";
import { overHttp } from "./support/mcp.js";
import { colourAt, sizeOf } from "./support/pictures.js";
import { Server } from "./support/server.js";
import { Site } from "./support/site.js";

const site = await Site.start();
const server = await Server.start({ args: ["--allow", site.host] });
after(() => server.stop());

/** A session whose viewport is too large for a model, with a page that notes its events. */
async function start(t) {
  const agent = await Agent.start(t, server, site, { viewport: { width: 2000, height: 1000 } });
  await agent.show(`<body style="margin: 0; height: 5000px; user-select: none">
    <input id="field" value="old" style="position: absolute; left: 1000px; top: 500px; height: 60px; background: #f00">
    <script>
      seen = [];
      for (const type of ["mousedown", "mouseup", "dblclick", "keydown", "keyup"])
        addEventListener(type, (e) => seen.push([type, e.key ?? e.detail, e.shiftKey || ""].join(" ").trim()));
    </script>`);
  const use = async (body) => {
    const { status, body: result } = await server.request("POST", `${agent.route}/computer`, {
      body,
    });
    assert.equal(status, 200, JSON.stringify(result));
    assert.equal(result.failed_index ?? null, null, JSON.stringify(result.results));
    return result;
  };
  const { width, height, screenshot } = await use({});
  const png = Buffer.from(screenshot, "base64");
  assert.deepEqual(sizeOf(png), { width, height });
  assert.ok(width < 1568 && width * height < 1_160_000);
  const x = Math.round(width * 0.56);
  const y = Math.round(height * 0.53);
  assert.equal(colourAt(png, x, y), "ff0000");
  return { agent, use, x, y, seen: () => agent.evaluate("seen.splice(0)") };
}

test("Anthropic's actions are taken as they come, in the screenshot's coordinates", async (t) => {
  const { agent, use, x, y, seen } = await start(t);
  const act = (action, more) => use({ anthropic: { action, ...more } });
  assert.deepEqual((await act("triple_click", { coordinate: [x, y] })).cursor, [x, y]);
  await use({ anthropic: { type: "tool_use", name: "type", input: { text: "new!!" } } });
  await act("key", { text: "BackSpace", repeat: 2 });
  assert.equal(await agent.evaluate("field.value"), "new");

  await seen();
  await act("left_click", { text: "shift" });
  await act("left_mouse_down");
  await act("left_mouse_up");
  await act("hold_key", { text: "Left", duration: 0.1 });
  assert.deepEqual(await seen(), [
    ...["keydown Shift true", "mousedown 1 true", "mouseup 1 true", "keyup Shift"],
    ...["mousedown 1", "mouseup 1", "keydown ArrowLeft", "keyup ArrowLeft"],
  ]);
  const zoomed = await act("zoom", { region: [x - 10, y - 5, x + 10, y + 5] });
  assert.equal(colourAt(Buffer.from(zoomed.screenshot, "base64"), 2, 2), "ff0000");
  await act("scroll", { coordinate: [9, 9], scroll_direction: "down", scroll_amount: 3 });
  assert.equal(await agent.evaluate("scrollY"), 300);

  await agent.evaluate("void (onclick = () => (document.title = confirm('Sure?')))");
  const asked = await act("left_click");
  assert.deepEqual([asked.dialog.message, asked.screenshot], ["Sure?", null]);
  assert.equal((await act("key", { text: "Return" })).title, "true");
});

test("so are OpenAI's and Gemini's, and a safety check needs confirmation", async (t) => {
  const { agent, use, x, y, seen } = await start(t);
  const actions = [
    { type: "click", button: "left", x, y },
    { type: "keypress", keys: ["CTRL", "A"] },
    { type: "type", text: "first" },
  ];
  const openai = { type: "computer_call", actions, pending_safety_checks: [{ id: "1" }] };
  const gemini = {
    name: "click_at",
    args: { x: 1, y: 1, safety_decision: { decision: "require_confirmation" } },
  };
  for (const body of [{ openai }, { gemini }, { openai: { type: "click", x, y } }]) {
    assert.equal((await server.request("POST", `${agent.route}/computer`, { body })).status, 400);
  }
  assert.deepEqual(await seen(), []);
  await use({ openai, confirmed: true });
  assert.equal(await agent.evaluate("field.value"), "first");
  await use({ gemini: { name: "type_text_at", args: { x: 560, y: 530, text: "second" } } });
  assert.equal(await agent.evaluate("field.value"), "second");

  await seen();
  const path = [10, 50, 90].map((both) => ({ x: both, y: both }));
  await use({ openai: { type: "drag", path } });
  assert.deepEqual(await seen(), ["mousedown 1", "mouseup 1"]);
  await use({ gemini: { name: "scroll_document", args: { direction: "down" } } });
  assert.equal(await agent.evaluate("scrollY"), 800);
});

test("MCP's pictures fit a model, and an element in a scrolling pane is pictured whole", async (t) => {
  const { client, transport, call } = await overHttp(server);
  t.after(() => transport.terminateSession().then(() => client.close()));
  const pictures = async (args) => {
    const { content } = await client.callTool({ name: "browser_take_screenshot", arguments: args });
    return content.filter(({ data }) => data).map(({ data }) => Buffer.from(data, "base64"));
  };
  const stripes = ["#f00", "#0f0", "#00f"].map(
    (colour) => `<div style="height: 300px; background: ${colour}"></div>`,
  );
  await call("navigate", {
    url: site.page(`<body style="margin: 0">
      <div id="pane" style="width: 150px; height: 200px; overflow: auto"><div id="tall" style="width: 400px">${stripes.join("")}</div></div>
      <div style="height: 11700px"></div><div style="height: 100px; background: #ff0"></div>`),
  });
  const tiles = await pictures({ fullPage: true });
  for (const { width, height } of tiles.map(sizeOf)) {
    assert.ok(Math.max(width, height) <= 1568 && width * height < 1_160_000 && width > 700);
  }
  assert.equal(colourAt(tiles.at(-1), 5, sizeOf(tiles.at(-1)).height - 5), "ffff00");

  const [whole] = await pictures({ target: "#tall" });
  assert.deepEqual(sizeOf(whole), { width: 400, height: 900 });
  const corners = [5, 450, 895].map((y) => colourAt(whole, 395, y));
  assert.deepEqual(corners, ["ff0000", "00ff00", "0000ff"]);
  assert.match(await call("evaluate", { function: "() => pane.scrollTop" }), /: 0/);
});

test("a key of the number pad types its digit", async (t) => {
  const agent = await Agent.start(t, server, site);
  await agent.show(
    `<input id="field" onkeydown="code = event.code"><script>field.focus()</script>`,
  );
  const body = { anthropic: { action: "key", text: "KP_7" } };
  await server.request("POST", `${agent.route}/computer`, { body });
  assert.deepEqual(await agent.evaluate("[field.value, code]"), ["7", "Numpad7"]);
});
