// The operator's rules for code, the tool registry, and the calls that code makes to the host.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";

import { Agent } from "./support/agent.js";
import { assertHas, coder, printed } from "./support/code.js";
import { overHttp } from "./support/mcp.js";
import { Server, ordinaryUser, scratch } from "./support/server.js";
import { Site } from "./support/site.js";

const file = join(scratch(), "add.toml");
writeFileSync(
  file,
  `name = "add"
description = "Adds two numbers"
tier = "low"
audit = "arguments"
input_schema = { type = "object", required = ["a", "b"], additionalProperties = { type = "number" } }
handler = { language = "python", code = "def handler(given): return given['a'] + given['b']" }
`,
);
const site = await Site.start();
const server = await Server.start({
  args: ["--pool", "0", "--allow", site.host],
  config: { exec: { pool: 0, tool_files: [file] } },
});
after(() => server.stop());
const { python, javascript } = coder(server);

const post = (path, body, to = server) => to.request("POST", path, { body });
const call = (name, given, to) => post(`/v1/tools/${name}/calls`, { arguments: given }, to);
const tool = (name, language, code, more) => ({
  name,
  description: "A test",
  input_schema: { type: "object" },
  handler: { language, code },
  ...more,
});
const configured = (t, config, more) =>
  Server.during(t, {
    args: ["--pool", "0"],
    config: { ...config, exec: { pool: 0, ...config.exec } },
    ...more,
  });

test("a caller can tighten its tier and not loosen it, and a fallback shows", async (t) => {
  assertHas(await python("1"), { tier: "medium", isolation: "jail", fell_back_from: "microvm" });
  assertHas(await python("1", { tier: "high" }), { tier: "high", success: true });
  const refusal = async (more, to) =>
    (await post("/v1/exec", { language: "bash", code: "", ...more }, to)).body.code;
  assert.equal(await refusal({ tier: "low" }), "tier_refused");
  assert.equal(await refusal({ tier: "high", network: { allow: [site.host] } }), "tier_refused");
  assert.equal(await refusal({ min_isolation: "microvm" }), "isolation_unavailable");
  const strict = await configured(t, { "tiers.medium": { fallback: "microvm" } });
  assert.equal(await refusal({}, strict), "isolation_unavailable");
});

test("a review notes risky calls, or raises the tier, or refuses", async (t) => {
  const code = "# os.system('no')\nfrom os import system as go\ngo('echo ran')";
  const review = [{ rule: "review.process", call: "os.system", line: 3 }];
  assertHas(await python(code), { review, tier: "medium", stdout: "ran\n" });
  const raising = coder(await configured(t, { exec: { review: "raise" } }));
  assertHas(await raising.python(code), { review, tier: "high", stdout: "ran\n" });
  const refusing = coder(await configured(t, { exec: { review: "refuse" } }));
  assertHas(await refusing.python(code), {
    error_type: "SECURITY_VIOLATION",
    rule: "review.process",
    stdout: "",
  });
  assert.equal(printed(await refusing.python("print('os.system(1)')")), "os.system(1)\n");
});

test("system calls are counted where the tier asks", async (t) => {
  const counting = coder(await configured(t, { "tiers.medium": { count_syscalls: true } }));
  const { syscalls } = await counting.python("import os\nfor _ in range(25): os.getppid()");
  assert.equal(syscalls.getppid, 25);
});

test("a warm interpreter serves one run, with a random state of its own", async (t) => {
  const warmed = await configured(t, { exec: { pool: 2, warm: ["python"] } });
  await warmed.gauge("interpreters_ready", 2);
  const code = "import random, numpy\nprint(random.random(), numpy.random.rand())";
  const [one, two] = [await coder(warmed).python(code), await coder(warmed).python(code)];
  assert.deepEqual([one.start, two.start], ["warm", "warm"]);
  assert.equal(new Set([one, two].flatMap((run) => printed(run).split(" "))).size, 4);
});

test("without a cgroup, the host's breaker ends a hog of memory", async (t) => {
  const { python } = coder(await configured(t, {}, ordinaryUser()));
  const code = "import time\nheld = b'x' * (200 << 20)\ntime.sleep(600)";
  assertHas(await python(code, { memory_mb: 64 }), { rule: "tiers.medium.memory_mb" });
});

test("a tool from a file is listed, checks its arguments and runs in its tier", async () => {
  assert.equal((await server.get("/v1/tools")).items[0].name, "add");
  assertHas((await call("add", { a: 1, b: 2 })).body, { result: 3, tier: "low", success: true });
  const [record] = await server.audit({ type: "run_started" });
  assertHas(record, { tool: "add", tier: "low" });
  assert.equal((await server.get(`/v1/audit/${record.hash}/payload`)).stdin, '{"a":1,"b":2}');
  assert.match((await call("add", { a: "one" })).body.detail, /missing.*'b'.*\/a.*want number/);
  assert.equal((await call("none", {})).status, 404);
  assert.match((await server.request("DELETE", "/v1/tools/add")).body.detail, /exec\.tool_files/);
});

test("a declared tool is strict by default, and outlasts its server", async (t) => {
  const first = await configured(t, {});
  for (const declared of [
    tool("js", "javascript", "async function handler({ word }) { return [word] }"),
    tool("sh", "bash", "cat"),
    tool("bad", "python", "def handler(given): raise KeyError('why')"),
  ]) {
    assert.equal((await post("/v1/tools", declared, first)).status, 201);
  }
  await first.stop();
  const second = await configured(t, {}, { dataDir: first.dataDir });
  const word = '"$(echo x)\n';
  assertHas((await call("js", { word }, second)).body, { result: [word], tier: "high" });
  const given = { word, exact: 0.21291890726713458 };
  assertHas((await call("sh", given, second)).body, { result: given });
  assert.equal((await call("bad", {}, second)).body.error.name, "KeyError");
  assertHas((await second.audit({ type: "run_started" }))[0], { tool: "bad", has_payload: false });
});

test("a declaration that could not work, or would loosen the rules, is refused", async () => {
  for (const [more, words] of [
    [{ name: "a b" }, /name/],
    [{ name: "run_code" }, /kept/],
    [{ tier: "low" }, /exec\.tier/],
    [{ input_schema: { type: "object", required: 1 } }, /input_schema/],
    [{ input_schema: { type: "object", pattern: "\\p[a-z]" } }, /input_schema/],
    [{ input_schema: { type: "object", $ref: `file://${file}` } }, /input_schema/],
  ]) {
    assert.match((await post("/v1/tools", tool("t", "bash", "cat", more))).body.detail, words);
  }
});

test("code calls the tools that it was granted, and no other", async (t) => {
  const add = "import glovebox\nprint(glovebox.call('add', a=2, b=3))";
  assert.equal(printed(await python(add, { tools: ["add"] })), "5\n");
  assert.match((await python(add)).error.value, /not_granted/);
  const wrong = "await glovebox.call('add', { a: 1 }).catch(({ code }) => code)";
  assert.match((await javascript(wrong, { tools: ["add"] })).results[0]["text/plain"], /invalid/);

  await post("/v1/tools", tool("echo", "python", "def handler(given): return given"));
  t.after(() => server.request("DELETE", "/v1/tools/echo"));
  const large = `for (const size of [1e6, 3e6]) console.log(await glovebox.call("echo", { x: "x".repeat(size) })
    .then(({ x }) => x.length, ({ code }) => code))`;
  assert.equal(printed(await javascript(large, { tools: ["echo"] })), "1000000\ntoo_large\n");
});

test("code drives its own session's browser, if it may", async (t) => {
  const agent = await Agent.start(t, server, site);
  await agent.show("<input type=file aria-label=File>");
  const code = `import glovebox
open("made.txt", "w").write("hi"); open("made.txt", "a").close()
glovebox.act("upload", ref="${await agent.ref("File")}", paths=["made.txt"])
print(glovebox.snapshot()["text"])`;
  const session_id = agent.session.id;
  assert.match((await python(code, { session_id })).error.value, /not_granted/);
  assert.match(printed(await python(code, { session_id, tools: ["browser"] })), /made\.txt/);
});

test("MCP has run_code and the registry's tools", async (t) => {
  const { client, transport } = await overHttp(server);
  t.after(() => transport.terminateSession().then(() => client.close()));
  const use = (name, given) => client.callTool({ name, arguments: given });
  const listed = (await client.listTools()).tools.find(({ name }) => name === "add");
  assert.deepEqual(listed.inputSchema.required, ["a", "b"]);
  assert.equal((await use("add", { a: 4, b: 5 })).content[0].text, "9");
  assert.ok((await use("add", {})).isError);
  const code = "import matplotlib.pyplot as plt\nplt.plot([1, 2])\nprint('drawn')";
  const [text, picture] = (await use("run_code", { language: "python", code })).content;
  assert.deepEqual([text.text, picture.mimeType], ["stdout:\ndrawn", "image/png"]);
});
