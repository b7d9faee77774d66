// Doing a recorded run or session again.

import assert from "node:assert/strict";
import { after, test } from "node:test";

import { Agent, refOf } from "./support/agent.js";
import { assertHas, coder, printed, tiers } from "./support/code.js";
import { Server } from "./support/server.js";
import { Site } from "./support/site.js";
import { eventually } from "./support/wait.js";

const site = await Site.start();
const server = await Server.start({
  config: tiers(),
  args: ["--allow", site.host],
  policy: "# None.",
});
after(() => server.stop());
const { python, bash } = coder(server);
const replay = async (id, more) =>
  (await server.request("POST", "/v1/replays", { body: { id, ...more } })).body;

let page = "";
site.routes["/shop"] = (_, __, response) =>
  response.writeHead(200, { "content-type": "text/html" }).end(page);
const shop = (
  goods,
  { banner = "", button = "Pay" } = {},
) => `<title>Shop</title><link rel="icon" href="data:,">${banner}
<ul>${goods.map((name) => `<li>${name} <button onclick="cart.textContent = 'Cart: ${name}'">Add</button></li>`).join("")}</ul>
<p id="cart"></p><label>Name <input id="who"></label>
<button onclick="fetch('/paid/' + cart.textContent.slice(6) + '/' + who.value); document.title = 'Paid'">${button}</button>`;
const payments = () => site.requests.splice(0).filter((path) => path.startsWith("/paid"));

test("a session's actions find their elements on a page that has changed, or say which is gone", async (t) => {
  page = shop(["Apples", "Pears", "Plums"]);
  const agent = await Agent.start(t, server, site);
  const { changes } = await agent.act({ type: "navigate", url: site.url("/shop") });
  await agent.act({ type: "click", ref: changes.match(/Pears[^]*?ref=(e\d+)/)[1] });
  await agent.act([
    { type: "type", ref: refOf(changes, "Name"), text: "Ada" },
    { type: "click", ref: refOf(changes, "Pay") },
  ]);
  await agent.evaluate("document.title");
  assert.deepEqual(payments(), ["/paid/Pears/Ada"]);

  const same = await server.cli(["replay", agent.session.id]);
  assert.match(same.stdout, /^Replayed as ses_\w+: 4 steps, 0 differences/);
  assert.deepEqual([same.code, payments()], [0, ["/paid/Pears/Ada"]]);

  page = shop(["Figs", "Plums", "Apples", "Pears"], { banner: "<button>Sale</button>" });
  const moved = await replay(agent.session.id);
  assert.deepEqual(payments(), ["/paid/Pears/Ada"]);
  assert.deepEqual(
    moved.differences.map(({ step, what }) => [step, what]),
    [[1, "page"]],
  );
  assert.match(moved.differences[0].diff, /^\+- button "Sale"$/m);
  assert.equal((await server.get(`/v1/sessions/${moved.id}`)).state, "ended");

  page = shop(["Apples", "Pears", "Plums"], { button: "Subscribe" });
  const gone = await server.cli(["replay", agent.session.id]);
  assert.match(
    gone.stdout,
    /Step 3, type textbox "Name", click button "Pay": error\n[^]*\+stale_ref: button "Pay" is not on the page/,
  );
  assert.match(gone.stdout, /it stopped at step 3 of 4/);
  assert.deepEqual([gone.code, payments()], [1, []]);
});

test("a long page, late content and another tab differ only where they have changed", async (t) => {
  const long = (
    total,
    balance,
  ) => `<p id="late"></p>${"<p>A line of some words.</p>".repeat(1500)}<p>Total ${total}</p>
    <button onclick="fetch('/paid/' + location.search.slice(1))">Pay</button>
    <script>setTimeout(() => (late.textContent = "Balance ${balance}"), 600)</script>`;
  page = long(10, 100);
  const agent = await Agent.start(t, server, site);
  await agent.act({ type: "navigate", url: site.url("/shop?first") });
  await eventually(() => agent.evaluate("late.textContent"));
  const pay = refOf(await agent.text({ find: "Pay" }), "Pay");
  await agent.act({ type: "tabs", action: "new", url: site.url("/shop?second") });
  await agent.act({ type: "click", ref: pay });
  payments();

  const changes = async () =>
    (await replay(agent.session.id)).differences.flatMap(
      ({ what, diff }) => (what === "page" ? diff.match(/^\+.*(Total|Balance 0).*/gm) : null) ?? [],
    );
  assert.deepEqual([await changes(), payments()], [[], ["/paid/first"]]);
  page = long(99, 0);
  assert.match((await changes()).join(), /Total 99.*Balance 0/);
});

test("the only row of a list is not taken for another", async (t) => {
  page = shop(["Apples"]);
  const agent = await Agent.start(t, server, site);
  await agent.act({ type: "navigate", url: site.url("/shop") });
  await agent.click("Add");
  page = shop(["Pears"]);
  assert.match(
    (await replay(agent.session.id)).differences.at(-1).diff,
    /button "Add" is not on the page/,
  );
});

test("a run that was stopped is not run to its end", async () => {
  const { body } = await server.request("POST", "/v1/exec", {
    body: { language: "bash", code: "sleep 50", wait_s: 0 },
  });
  await server.request("DELETE", `/v1/exec/${body.id}`);
  assert.match((await replay(body.id)).detail, /stopped before its end/);
});

test("a run gets the same input and files, even after its session's have changed", async (t) => {
  const agent = await Agent.start(t, server, site);
  await agent.raw("files/in.bin", { method: "PUT", body: Buffer.from([0, 255, 7]) });
  const run = await python(
    "data = open('in.bin', 'rb').read(); print(input(), list(data)); open('out', 'wb').write(data)",
    { stdin: "given", session_id: agent.session.id, memory_mb: 200 },
  );
  await agent.raw("files/in.bin", { method: "PUT", body: "other" });
  const again = await replay(run.id);
  assertHas(again, { steps: 1, differences: [] });
  assert.equal(printed(await server.get(`/v1/exec/${again.id}`)), "given [0, 255, 7]\n");
  assert.equal(
    (await server.audit({ run_id: again.id, type: "run_started" }))[0].replay_of,
    run.id,
  );
});

test("what a run does differently is shown", async () => {
  const run = await bash(
    "echo same; cat /proc/sys/kernel/random/uuid 2>/dev/null || echo $RANDOM$RANDOM; echo $RANDOM$RANDOM > out",
  );
  const { differences } = await replay(run.id);
  assert.deepEqual(
    differences.map(({ what }) => what),
    ["files", "stdout"],
  );
  assert.match(differences[1].diff, /^ same\n-.+\n\+.+\n/m);
});

test("a kernel's cell is replayed after the cells before it, and no later one", async () => {
  const { id } = (await server.request("POST", "/v1/kernels", { body: { language: "python" } }))
    .body;
  const runs = [];
  for (const code of ["x = 20", "x + 22", "x = 0"])
    runs.push(await python(code, { kernel_id: id }));
  await server.request("DELETE", `/v1/kernels/${id}`);
  const again = await replay(runs[1].id);
  assertHas(again, { steps: 2, differences: [] });
  assert.equal((await server.get(`/v1/exec/${again.id}`)).results[0]["text/plain"], "42");
  assert.deepEqual((await server.get("/v1/kernels")).items, []);
});

test("other limits, an erased payload and an unknown id are refused in words", async () => {
  const run = await bash("echo 1");
  await server.reload({ "tiers.medium": { processes: 50 } });
  assert.match(
    (await replay(run.id)).detail,
    /limits was .*"processes":64.* now .*"processes":50.*; force it/,
  );
  const forced = await replay(run.id, { force: true });
  assert.match(forced.notes.join(), /limits was/);
  await server.request("DELETE", `/v1/audit/payloads?run_id=${run.id}`);
  assertHas(await replay(run.id), { status: 409, code: "not_replayable" });
  assertHas(await server.cli(["replay", "run_0"]), { code: 2, stdout: "" });
});
