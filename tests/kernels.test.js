// Code that lasts: kernels, jobs, streams, and the files that go in and out.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";

import { Agent } from "./support/agent.js";
import { withLimits } from "./support/backend.js";
import { assertHas, coder, printed, tiers } from "./support/code.js";
import { Server, cli, scratch } from "./support/server.js";
import { Site } from "./support/site.js";
import { eventually } from "./support/wait.js";

const site = await Site.start();
const server = await Server.start({
  args: ["--pool", "0", "--allow", site.host],
  config: { ...tiers(), exec: { pool: 0 } },
  key: null,
});
after(() => server.stop());
const { run, python, bash } = coder(server);
const post = (path, body) => server.request("POST", path, { body });

async function kernel(t, language, more) {
  const { status, body } = await post("/v1/kernels", { language, ...more });
  assert.equal(status, 201, JSON.stringify(body));
  const route = `/v1/kernels/${body.id}`;
  t.after(() => server.request("DELETE", route));
  return {
    id: body.id,
    route,
    cell: (code, more) => run(undefined, code, { kernel_id: body.id, ...more }),
  };
}

/** Starts a job, and waits until it has printed something. */
async function job(request) {
  const { status, body } = await post("/v1/exec", { ...request, wait_s: 0 });
  assert.deepEqual([status, body.state], [202, "running"]);
  const route = `/v1/exec/${body.id}`;
  await eventually(async () => (await server.get(route)).stdout);
  return route;
}

for (const [language, set, spin, fail, show] of [
  ["python", "x = 41", "print('on')\nwhile True: pass", "1 / 0", "print(x + 1)"],
  [
    "javascript",
    "let x = await 41",
    "console.log('on'); for (;;);",
    "null.x",
    "console.log(x + 1)",
  ],
  ["bash", "x=41", "echo on; while :; do sleep 1; done", "false", "echo $((x + 1))"],
]) {
  test(`a ${language} kernel outlives an error and an interrupt`, async (t) => {
    const { id, route, cell } = await kernel(t, language);
    printed(await cell(set));
    assertHas(await cell(fail), { error_type: "EXECUTION_ERROR", kernel_ended: undefined });
    const spinning = await job({ kernel_id: id, code: spin });
    assert.equal((await post(`${route}/interrupt`)).status, 204);
    assertHas(await server.get(`${spinning}?wait_s=60`), { stdout: "on\n", success: false });
    assert.equal(printed(await cell(show)), "42\n");
  });
}

test("an interrupted cell does not go on, and no cell upsets the next", async (t) => {
  const shell = (await kernel(t, "bash")).cell;
  printed(await shell("IFS=$'\\n'; break"));
  const nested = await shell("f() { sleep 600; echo in; }; f; echo after", { timeout_s: 1 });
  assertHas(nested, { stdout: "", exit_code: 130 });
  assert.equal(printed(await shell("echo next")), "next\n");

  const { cell } = await kernel(t, "python");
  printed(await cell("import asyncio\ngo = asyncio.Event()"));
  await cell("await go.wait()\nprint('old')", { timeout_s: 1 });
  assert.equal(printed(await cell("go.set()\nawait asyncio.sleep(0.01)")), "");
});

test("a kernel that ignores an interrupt, or is idle, ends and says so", async (t) => {
  const { id, cell } = await kernel(t, "python");
  const deaf = "import signal\nsignal.signal(2, signal.SIG_IGN)\nwhile True: pass";
  assertHas(await cell(deaf, { timeout_s: 1 }), { error_type: "TIMEOUT", kernel_ended: true });
  assert.equal((await post("/v1/exec", { kernel_id: id, code: "1" })).body.code, "kernel_ended");

  const idle = await kernel(t, "bash", { idle_timeout_s: 1 });
  await eventually(async () => (await server.get(idle.route)).state === "ended");
  assert.deepEqual((await server.get("/v1/kernels")).items, []);
  await eventually(() => server.sandboxes().length === 0);
});

test("a kernel whose init is killed for memory names the limit", withLimits, async (t) => {
  // Files fill the memory, which leaves the init as the largest process. Its end races the result.
  for (let round = 0; round < 8; round++) {
    const { cell } = await kernel(t, "bash", { memory_mb: 32 });
    assertHas(await cell("head -c 64M /dev/zero >/tmp/big"), {
      error_type: "RESOURCE_LIMIT",
      rule: "tiers.medium.memory_mb",
      kernel_ended: true,
    });
  }
});

test("files go in and out of a kernel and a run, and a link does not", async (t) => {
  const { route, cell } = await kernel(t, "bash");
  await server.request("PUT", `${route}/files/in/é a.txt`, { body: "abc" });
  const first = await cell("tr a-z A-Z <'in/é a.txt' >out.txt; ln -s /etc/passwd link");
  assert.deepEqual(first.files, [{ path: "out.txt", size: 3 }]);
  assert.match(first.files_lost.join(), /^link: it is a link/);
  assert.equal(await server.get(`${route}/files/out.txt`), "ABC");
  await server.request("DELETE", `${route}/files/out.txt`);
  assert.equal(printed(await cell("rm -r in link; ls")), "");
  assert.deepEqual((await server.get(`${route}/files`)).items, []);

  const once = await bash("rev <a >b; truncate -s 1T sparse", { files: { a: "xyz" } });
  assert.equal(await server.get(`/v1/exec/${once.id}/files/b`), "zyx");
  assert.match(once.files_lost.join(), /sparse/);
});

test("a folder that code makes unreadable is named, and keeps its files on the host", async () => {
  const run = await bash("chmod 0 in", { files: { "in/a": "kept" } });
  assert.equal(await server.get(`/v1/exec/${run.id}/files/in/a`), "kept");
  assert.match(run.files_lost.join(), /^in: .*cannot be read/);
  const many = await bash("for i in $(seq 30); do ln -s nowhere $i; done");
  assert.match(many.files_lost.at(-1), /^more files/);
});

test("a session shares its files with code, and nothing else", async (t) => {
  const agent = await Agent.start(t, server, site);
  await agent.show("<script>document.cookie = 'canary=1'</script>");
  await agent.raw("files/note.txt", { method: "PUT", body: "hello" });
  const code = "cat note.txt; echo -n bye >reply.txt; ls -A ~; cat /proc/*/comm | grep -ci chrom";
  const { id, stdout } = await bash(code, { session_id: agent.session.id });
  assert.doesNotMatch(stdout, /profile/);
  assert.match(stdout, /^hello.*\n0\n$/s);
  assert.equal(await server.get(`${agent.route}/files/reply.txt`), "bye");
  const [event] = await server.events(agent.session, "code_ran");
  assertHas(event, { run_id: id, isolation: "jail", fell_back_from: "microvm" });
});

test("a job can be polled and cancelled", async () => {
  const route = await job({ language: "bash", code: "echo on; sleep 600" });
  const { body } = await server.request("DELETE", route);
  assertHas(body, { state: "ended", success: false, stdout: "on\n", detail: "it was interrupted" });
  assert.deepEqual(await server.get(route), body);
  assert.equal((await server.request("GET", "/v1/exec/run_none")).status, 404);
});

test("output is streamed as it comes, and a client that leaves cancels its run", async () => {
  const response = await fetch(`${server.url}/v1/exec`, {
    method: "POST",
    headers: { authorization: `Bearer ${server.key}` },
    body: JSON.stringify({ language: "bash", code: "echo early; sleep 600", stream: true }),
  });
  let heard = "";
  for await (const text of response.body.pipeThrough(new TextDecoderStream())) {
    if ((heard += text).includes('event: stdout\ndata: {"text":"early\\n"}')) break;
  }
  const [id] = heard.match(/run_\w+/);
  assertHas(await server.get(`/v1/exec/${id}?wait_s=30`), { detail: "it was interrupted" });
});

test("many runs at once each get their own answer", async () => {
  const numbers = [...Array(40).keys()];
  const runs = await Promise.all(numbers.map((n) => python(`print(${n} * 2)`)));
  assert.deepEqual(
    runs.map(printed),
    numbers.map((n) => `${n * 2}\n`),
  );
});

test("`glovebox run` passes on a file's output and exit code", async () => {
  const file = join(scratch(), "job.py");
  writeFileSync(
    file,
    "\ufeffimport sys\r\nprint('out')\r\nprint('err', file=sys.stderr)\r\nsys.exit(4)\r\n",
  );
  const command = (...args) => cli(["run", ...args, "--data-dir", server.dataDir]);
  assert.deepEqual(await command(file), { code: 4, stdout: "out\n", stderr: "err\n" });
  writeFileSync(file, "while True: pass");
  assert.match((await command(file, "--timeout-s", "1")).stderr, /timeout_s/);
  assert.match((await command("job.txt")).stderr, /--language/);
});

test("a bad request is refused, with the field at fault", async () => {
  for (const [body, words] of [
    [{ code: "1" }, /language/],
    [{ language: "ruby", code: "1" }, /ruby/],
    [{ language: "bash", code: "\0" }, /NUL/],
    [{ language: "bash", code: "", timeout_s: 0 }, /timeout_s/],
    [{ language: "bash", code: "", memory_mb: 513 }, /memory_mb/],
    [{ language: "bash", code: "", files: { "../x": "" } }, /path/],
    [{ language: "bash", code: "", tools: ["browser"] }, /session_id/],
  ]) {
    const answer = await post("/v1/exec", body);
    assert.ok([400, 422].includes(answer.status), JSON.stringify(answer.body));
    assert.match(answer.body.detail, words);
  }
});
