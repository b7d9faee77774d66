// One-shot runs: results, limits and containment. This runs on every backend.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:net";
import { after, test } from "node:test";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

import { backend, inLab, withLimits } from "./support/backend.js";
import { assertHas, coder, printed, tiers } from "./support/code.js";
import { Server } from "./support/server.js";
import { Site } from "./support/site.js";
import { eventually, slowness } from "./support/wait.js";

const spare = createServer().listen(0, "127.0.0.1");
await once(spare, "listening");
const { port } = spare.address();
spare.close();

const [site, unlisted] = [await Site.start(), await Site.start()];
const server = await Server.start({
  args: ["--pool", "0", "--allow", site.host, "--allow", `127.0.0.1:${port}`],
  config: {
    ...tiers({ medium: { network_mb: 2, ...(inLab && { cpus: 1 }) } }),
    ...(inLab && { limits: { memory_mb: 768, cpus: 1 } }),
    exec: { pool: 0 },
  },
});
after(() => server.stop());
const { python, javascript, bash } = coder(server);

const nothingIsLeft = () => eventually(() => server.sandboxes().length === 0);

test("the example downloads a spreadsheet, charts it and uploads the chart", async () => {
  const example = fileURLToPath(new URL("../examples/spreadsheet.mjs", import.meta.url));
  const env = { GLOVEBOX_URL: server.url, GLOVEBOX_API_KEY: server.key };
  const { stdout } = await promisify(execFile)(process.execPath, [example, port], { env });
  assert.match(stdout, /south sold the most: 51\n.*1 figure.*\n.*a PNG of \d{4,} bytes/);
});

test("a result has the output, the exit code, the last value and what was used", async () => {
  const code =
    "import sys\nprint(input())\nprint('é', file=sys.stderr)\nb = b'x' * (80 << 20)\n6 * 7";
  const run = await python(code, { stdin: "hello\n" });
  assertHas(run, {
    success: true,
    stdout: "hello\n",
    stderr: "é\n",
    exit_code: 0,
    results: [{ "text/plain": "42" }],
    error: null,
    error_type: null,
    truncated: false,
    isolation: backend === "jail" ? "jail" : "microvm",
    denied_syscalls: {},
  });
  assert.ok(run.peak_memory_mb >= 80 && run.cpu_time_ms > 0, JSON.stringify(run));
  assertHas(await bash("\ufeffcat\r\necho no >&2\r\nexit 3\r\n", { stdin: "in" }), {
    stdout: "in",
    stderr: "no\n",
    exit_code: 3,
    error_type: "EXECUTION_ERROR",
  });
  assertHas(await javascript("setTimeout(() => console.log('late'), 50); await [1, 2]"), {
    stdout: "late\n",
    results: [{ "text/plain": "[ 1, 2 ]" }],
  });
});

test("a death by a real-time signal is told, and takes the children along", async () => {
  const code = `import os, signal, subprocess
subprocess.Popen(["sleep", "600"])
os.kill(os.getpid(), signal.SIGRTMIN)`;
  assertHas(await python(code), { exit_code: 128 + 34, error_type: "EXECUTION_ERROR" });
});

test("an exception comes with its traceback", async () => {
  const { error, exit_code } = await python("def f():\n    1 / 0\nf()");
  assert.deepEqual(
    [error.name, error.value, exit_code],
    ["ZeroDivisionError", "division by zero", 1],
  );
  assert.match(error.traceback, /line 3.*line 2, in f\n {4}1 \/ 0/s);
  assert.doesNotMatch(error.traceback, /runner/);
  const thrown = (await javascript("\nsetTimeout(() => null.x)")).error;
  assert.equal(thrown.name, "TypeError");
  assert.match(thrown.traceback, /\[main\]:2/);
});

test("an endless loop is stopped at its time, and keeps its output", async () => {
  const run = await bash("echo before; trap '' TERM INT; while :; do :; done", {
    timeout_s: slowness,
  });
  assertHas(run, { error_type: "TIMEOUT", rule: "timeout_s", stdout: "before\n", success: false });
  await nothingIsLeft();
});

test("a storm of processes and a hog of memory name their limits", withLimits, async () => {
  const storm = await bash("echo before; for i in $(seq 200); do sleep 600 & done; wait");
  assertHas(storm, {
    error_type: "RESOURCE_LIMIT",
    rule: "tiers.medium.processes",
    stdout: "before\n",
  });
  const code = "print('before')\nheld = [b'x' * (8 << 20) for _ in range(64)]";
  assertHas(await python(code, { memory_mb: 96 }), {
    error_type: "RESOURCE_LIMIT",
    rule: "tiers.medium.memory_mb",
    stdout: "before\n",
  });
  await nothingIsLeft();
});

test("a full disk names its limit", async () => {
  const run = await bash("head -c 200M /dev/zero >/tmp/big");
  assertHas(run, { error_type: "RESOURCE_LIMIT", rule: "tiers.medium.disk_mb" });
});

test("output is cut, says by how much, and cannot be endless", async () => {
  const long = await bash("head -c 3M /dev/zero | tr '\\0' x");
  assert.deepEqual([long.success, long.stdout.length], [true, 1 << 20]);
  assert.deepEqual([long.truncated, long.cut.stdout_bytes], [true, 2 << 20]);
  const { error_type, rule, truncated } = await bash("yes | head -c 1G");
  assert.deepEqual([error_type, rule, truncated], ["RESOURCE_LIMIT", "limits.output", true]);
  await nothingIsLeft();
});

test("binary output arrives whole", async () => {
  const run = await bash("printf 'a\\xff\\0b'");
  assertHas(run, {
    stdout: "a\ufffd\0b",
    stdout_base64: Buffer.from([97, 255, 0, 98]).toString("base64"),
  });
});

test("a detached child neither holds the run up nor outlives it", async () => {
  assert.equal(printed(await bash("setsid nohup sleep 600 & disown; echo done")), "done\n");
  await nothingIsLeft();
});

test("ordinary programs are left alone", async () => {
  const run = await python(`
import asyncio, multiprocessing, sqlite3, subprocess, tempfile, threading
import numpy, pandas

def square(n):
    return n * n

if __name__ == "__main__":
    thread = threading.Thread(target=print, args=["thread"])
    thread.start()
    thread.join()
    with multiprocessing.Pool(2) as pool:
        print(pool.map(square, [1, 2]))
    print(subprocess.check_output("echo b a | tr ' ' '\\\\n' | sort | head -1", shell=True))
    print(asyncio.run(asyncio.sleep(0.01, "slept")))
    with tempfile.TemporaryDirectory() as folder:
        print(sqlite3.connect(folder + "/db").execute("select 1 + 1").fetchone())
    print(numpy.linalg.inv(numpy.eye(2) * 2).sum())
    display(pandas.DataFrame({"a": [1, 2]}))
`);
  assert.equal(printed(run), "thread\n[1, 4]\nb'a\\n'\nslept\n(2,)\n1.0\n");
  assert.deepEqual(run.results[0]["application/json"].data, [[1], [2]]);
  assert.match(run.results[0]["text/html"], /<table/);
  assert.deepEqual(run.denied_syscalls, {});

  const workers = await javascript(`
    const { Worker, isMainThread, parentPort } = require("node:worker_threads");
    if (isMainThread) new Worker(__filename).on("message", console.log);
    else parentPort.postMessage(String(require("node:child_process").execSync("echo -n worker")));`);
  assert.equal(printed(workers), "worker\n");
});

test("a script behaves as it does under its own interpreter", async () => {
  const files = { "in.txt": "beside", "lib.mjs": "export const word = 'imported'" };
  const code = `
import math, multiprocessing, os
class Log:
    file = open("log", "w") if __name__ == "__main__" else None
def greet():
    print("spawned")
if __name__ == "__main__":
    Log.file.write(open(os.path.dirname(__file__) + "/in.txt").read())
    multiprocessing.get_context("spawn").Process(target=greet).start()
math.factorial(2000)`;
  const left = { success: true, stdout: "spawned\n", files: [{ path: "log", size: 6 }] };
  assertHas(await python(code, { files }), left);
  const script = `process.on("uncaughtException", ({ message }) => console.log(message));
    if (require.main === module) setTimeout(() => { throw new Error("handled") });`;
  assert.equal(printed(await javascript(script)), "handled\n");
  const module = "import { word } from './lib.mjs'; console.log(word)";
  assertHas(await javascript(module, { files }), { stdout: "imported\n", files: [] });
});

test("two runs share no random state and no file", async () => {
  const code =
    "import os, random\nprint(os.listdir(), random.random(), hash('a'))\nopen('left', 'w')";
  const [one, two] = [printed(await python(code)), printed(await python(code))].map((s) =>
    s.split(" "),
  );
  assert.deepEqual([one[0], two[0]], ["[]", "[]"]);
  assert.ok(one[1] !== two[1] && one[2] !== two[2], `${one} ${two}`);
});

test("a denied system call is named, and the root cannot be written", async () => {
  const run = await bash("grep ^Seccomp: /proc/self/status; touch /usr/x; unshare --user true");
  assertHas(run, {
    stdout: "Seccomp:\t2\n",
    error_type: "SECURITY_VIOLATION",
    rule: "seccomp.unshare",
    denied_syscalls: { unshare: 1 },
  });
  assert.match(run.stderr, /cannot touch/);
});

test("there is no network unless it is granted, and then within a budget", async () => {
  const get = (url, body = "None") =>
    `from urllib.request import urlopen\nprint(len(urlopen("${url}", ${body}).read()))`;
  assertHas(await python(get(site.url())), {
    error_type: "SECURITY_VIOLATION",
    rule: "exec.network",
  });
  assert.equal(site.connections, 0);
  const network = { allow: [site.host] };
  assert.match(printed(await python(get(site.url()), { network })), /^\d+\n$/);
  const outside = await python(get(unlisted.url()), { network: { allow: [unlisted.host] } });
  assert.deepEqual([outside.error_type, unlisted.connections], ["SECURITY_VIOLATION", 0]);
  const greedy = await python(get(site.url("/echo"), "b'x' * (3 << 20)"), { network });
  assertHas(greedy, { error_type: "RESOURCE_LIMIT", rule: "tiers.medium.network_mb" });
});

test("a forged or replayed message to the host ends the run", async () => {
  const prelude = `
import hmac, os, socket, struct, time
host = socket.socket(socket.AF_UNIX)
host.connect(os.environ["GLOVEBOX_HOST_SOCKET"])
challenge, call = host.recv(16), b'{"tool": "none", "arguments": {}}'
def send(key):
    tag = hmac.digest(key, challenge + bytes(8) + call, "sha256")
    host.sendall(struct.pack("<I", len(call)) + tag + call)
    print(b"not_granted" in host.recv(4096))
key = bytes.fromhex(os.environ["GLOVEBOX_HOST_KEY"])
`;
  const violation = { error_type: "SECURITY_VIOLATION", rule: "host_api.authentication" };
  assertHas(await python(`${prelude}send(bytes(32))\ntime.sleep(600)`), violation);
  const replayed = await python(`${prelude}send(key)\nsend(key)\ntime.sleep(600)`);
  assertHas(replayed, violation);
  assert.match(replayed.stdout, /^True\n/);
  await nothingIsLeft();
});

test("a kernel keeps its variables through an interrupt", async (t) => {
  const { body } = await server.request("POST", "/v1/kernels", { body: { language: "python" } });
  t.after(() => server.request("DELETE", `/v1/kernels/${body.id}`));
  const kernel_id = body.id;
  const stopped = await python("x = 41\nwhile True: pass", { kernel_id, timeout_s: slowness });
  assert.deepEqual([stopped.error_type, stopped.error.name], ["TIMEOUT", "KeyboardInterrupt"]);
  assert.equal(printed(await python("print(x + 1)", { kernel_id })), "42\n");
});
