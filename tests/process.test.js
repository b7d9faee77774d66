// Code at the `process` level, as root and as an ordinary user, against canaries made here.

import assert from "node:assert/strict";
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";
import { fileURLToPath } from "node:url";

import { isRoot, onlyIf } from "./support/backend.js";
import { assertHas, coder, printed, tiers } from "./support/code.js";
import { read, status, survivors } from "./support/host.js";
import { Server, ordinaryUser, scratch } from "./support/server.js";
import { eventually, slowness } from "./support/wait.js";

const level = { isolation: "process", fallback: "process" };
const config = {
  ...tiers({ medium: { ...level, disk_mb: 20 }, high: { ...level, count_syscalls: true } }),
  exec: { pool: 0 },
};

/** A folder that only the sandbox keeps code out of. */
function openFolder() {
  const folder = scratch();
  fs.chmodSync(folder, 0o777);
  return folder;
}

/** Python that prints the name of each attempt that is not refused. */
const attempts = (all) => `
import ctypes, fcntl, os, resource, signal, socket
def checked(result):
    if result < 0:
        raise OSError
libc = ctypes.CDLL(None)
for name, attempt in ${JSON.stringify(all)}.items():
    try:
        eval(attempt)
        print(name)
    except (FileNotFoundError, ConnectionRefusedError, ProcessLookupError):
        print(name, "missed its canary")
    except OSError:
        pass`;

function suite(user) {
  const temporary = openFolder();
  const options = { ...user, config, args: ["--pool", "0"], env: { TMPDIR: temporary } };
  const uid = user.as?.uid;
  let server, python, javascript, bash;
  async function start() {
    server = await Server.start({ ...options, dataDir: server?.dataDir ?? options.dataDir });
    ({ python, javascript, bash } = coder(server));
    assertHas(await bash(":"), { isolation: "process" });
  }
  before(start);
  after(async () => {
    await server.stop();
    assert.deepEqual(fs.readdirSync(temporary), []);
  });

  const nothingIsLeft = () =>
    eventually(() => server.sandboxes().length + fs.readdirSync(temporary).length === 0);

  async function kernel(language) {
    const { body } = await server.request("POST", "/v1/kernels", { body: { language } });
    const end = () => server.request("DELETE", `/v1/kernels/${body.id}`);
    return [{ kernel_id: body.id }, end];
  }

  /** Starts a job that has a file and an orphan, and returns it with its processes. */
  async function busy() {
    const code = "echo secret >kept; (nohup sleep 600 &); sleep 600";
    const request = { body: { language: "bash", code, wait_s: 0 } };
    const { body } = await server.request("POST", "/v1/exec", request);
    await eventually(() => server.processes().filter(({ name }) => name === "sleep").length === 2);
    return { id: body.id, agent: server.sandboxes()[0], processes: server.processes().slice(1) };
  }

  test("a run says its level and what it lacks, and takes files in and out", async () => {
    const code =
      "import os\nos.mkdir('d')\nopen('d/out', 'w').write(open('a/in').read() + input())";
    const run = await python(code, { files: { "a/in": "one " }, stdin: "two" });
    assertHas(run, { success: true, isolation: "process", files: [{ path: "d/out", size: 7 }] });
    assert.equal(await server.get(`/v1/exec/${run.id}/files/d/out`), "one two");
    const missing = run.missing_layers.map(({ layer }) => layer);
    assert.deepEqual(missing.slice(0, 2), ["namespaces", "disk_limit"]);
    assert.equal(missing.includes("own_uid"), Boolean(user.as));
    const counted = await bash("touch a; chmod 600 a; stat -c %a a", { tier: "high" });
    assert.equal(printed(counted), "600\n");
    assert.ok(counted.syscalls.fchmodat > 0);
    await nothingIsLeft();
  });

  test("a network and tools are refused, and a jail gives them", async () => {
    const tool = { name: "echo", description: "Echoes", input_schema: { type: "object" } };
    const handler = { language: "bash", code: "cat" };
    await server.request("POST", "/v1/tools", { body: { ...tool, handler } });
    for (const more of [{ network: { allow: ["example.test"] } }, { tools: ["echo"] }]) {
      const body = { language: "bash", code: ":", ...more };
      const refusal = (await server.request("POST", "/v1/exec", { body })).body;
      assert.equal(refusal.code, "tier_refused");
      assert.match(refusal.detail, /process has no network and no tools/);
      printed(await bash(":", { ...more, min_isolation: "jail" }));
    }
    const called = { body: { arguments: { a: 1 } } };
    const { body } = await server.request("POST", "/v1/tools/echo/calls", called);
    assertHas(body, { result: { a: 1 }, isolation: "process" });
  });

  test("ordinary programs work", async () => {
    const run = await python(`
import asyncio, multiprocessing, os, shutil, sqlite3, subprocess, tempfile, threading
import matplotlib.pyplot, numpy, pandas

async def child():
    await (await asyncio.create_subprocess_exec("python3", "-c", "print('child')")).wait()

for worker in threading.Thread, multiprocessing.Process:
    worker = worker(target=print, args=["worker"])
    worker.start()
    worker.join()
asyncio.run(child())
with tempfile.TemporaryDirectory() as folder:
    print(sqlite3.connect(folder + "/db").execute("create table t as select 2").rowcount)
    os.chmod(folder + "/db", 0o640)
    os.utime(folder + "/db", (5, 7))
    shutil.copy(folder + "/db", "db")
    shutil.copytree(folder, "copy")
print(oct(os.stat("db").st_mode), os.stat("copy/db").st_mtime)
pandas.DataFrame(numpy.linalg.inv(numpy.eye(2))).plot();`);
    assert.equal(printed(run), "worker\nworker\nchild\n-1\n0o100640 7.0\n");
    assertHas(run, { stderr: "", denied_syscalls: {} });
    assert.ok(run.results[0]["image/png"] && run.peak_memory_mb > 20 && run.cpu_time_ms > 0);

    const workers = await javascript(`
      const { Worker, isMainThread, parentPort } = require("node:worker_threads");
      require("node:fs").copyFileSync(__filename, "copy");
      if (isMainThread) new Worker(__filename).on("message", console.log);
      else parentPort.postMessage(String(require("node:child_process").execSync("echo -n worker")));`);
    assertHas(workers, { stdout: "worker\n", stderr: "", denied_syscalls: {} });

    const script = `set -e; mkdir d; cat /dev/stdin <(echo a) | sort | head -1 >d/f; ln -s f d/l
      sed -i s/a/c/ d/f; touch -d @9 d/f; tar cf t.tar d; cp -a d e; rm -r d; tar xf t.tar
      stat -c %Y d/f e/f; cat d/l; rm "$(mktemp)"; timeout 9 echo err >/dev/stderr`;
    for (const isolation of ["process", "jail"]) {
      const shell = await bash(script, { stdin: "b\n", min_isolation: isolation });
      assertHas(shell, { stdout: "9\n9\nc\n", stderr: "err\n", success: true, isolation });
    }
  });

  test("a kernel keeps its variables through an interrupt", async () => {
    const cells = [
      ["python", "x = 42\nwhile True: pass", "print(x)"],
      ["javascript", "globalThis.x = 42; for (;;);", "console.log(x)"],
      ["bash", "x=42; sleep 600", "echo $x"],
    ];
    const check = async ([language, endless, show]) => {
      const [[inKernel, end], { run }] = [await kernel(language), coder(server)];
      const stopped = await run(language, endless, { ...inKernel, timeout_s: slowness });
      assert.equal(stopped.error_type, "TIMEOUT");
      assert.equal(printed(await run(language, show, inKernel)), "42\n");
      await end();
    };
    await Promise.all(cells.map(check));
    await nothingIsLeft();
  });

  test("no file of the host or of another sandbox can be read or changed", async () => {
    const [other, end] = await kernel("bash");
    const theirs = printed(await bash("echo theirs >f; echo -n $PWD/f", other));
    const folder = openFolder();
    const file = join(folder, "canary");
    fs.writeFileSync(file, "canary");
    fs.chmodSync(file, 0o666);
    if (uid) fs.chownSync(file, uid, uid);
    const { ctimeMs } = fs.statSync(file);
    const all = {
      control: `os.symlink('${file}', 'link'), os.utime('link', (1, 1), follow_symlinks=False)`,
      read: `open('${file}')`,
      append: `open('link', 'a')`,
      neither: `os.open('${file}', 3)`,
      truncate: `os.truncate('${file}', 0)`,
      list: `os.listdir('${folder}')`,
      create: `open('${folder}/new', 'w')`,
      beside: `open('${temporary}/new', 'w')`,
      remove: `os.remove('${file}')`,
      move: `os.rename('${file}', 'mine')`,
      link: `os.link('${file}', 'mine')`,
      chmod: `os.chmod('${file}', 0o600)`,
      chmodByLink: `os.chmod('link', 0o600)`,
      chmodByHandle: `os.chmod(f"/proc/self/fd/{os.open('link', os.O_PATH)}", 0o600)`,
      chmodHome: `os.chmod('..', 0o777)`,
      chown: `os.chown('${file}', -1, os.getgid())`,
      utime: `os.utime('${file}')`,
      xattr: `os.setxattr('${file}', 'user.a', b'a')`,
      watch: `checked(libc.inotify_init1(0))`,
      database: `open('${server.dataDir}/state/glovebox.db')`,
      theirs: `open('${theirs}')`,
      chmodTheirs: `os.chmod('${theirs}', 0)`,
    };
    assert.equal(printed(await python(attempts(all))), "control\n");

    // Nor will the agent follow a link for it.
    await bash(`ln -s ${folder} out`, other);
    const body = { language: "bash", code: ":", files: { "out/new": "new" }, ...other };
    await server.request("POST", "/v1/exec", { body });
    await end();
    await nothingIsLeft();
    assert.deepEqual([fs.readdirSync(folder), fs.statSync(file).ctimeMs], [["canary"], ctimeMs]);
  });

  test("no other process and no socket can be reached", async (t) => {
    const canary = spawn("sleep", ["600"], { uid, gid: uid });
    const [path, { pid }] = [join(openFolder(), "socket"), canary];
    const listeners = [createServer().listen(0, "127.0.0.1"), createServer().listen(path)];
    t.after(() => [canary.kill(), listeners.map((listener) => listener.close())]);
    await Promise.all(listeners.map((listener) => once(listener, "listening")));
    fs.chmodSync(path, 0o777);
    const all = {
      control:
        "socket.socketpair(), os.nice(1), resource.setrlimit(resource.RLIMIT_NOFILE, (99, 99))",
      signal: `os.kill(${pid}, signal.SIGTERM)`,
      agent: "os.kill(os.getppid(), 0)",
      proc: `open('/proc/${pid}/cmdline')`,
      prlimit: `resource.prlimit(${pid}, resource.RLIMIT_NOFILE, (9, 9))`,
      priority: `os.setpriority(os.PRIO_PROCESS, ${pid}, 19)`,
      affinity: `os.sched_setaffinity(${pid}, os.sched_getaffinity(0))`,
      pidfd: `os.pidfd_open(${pid})`,
      setsid: "os.setsid()",
      setpgid: "os.setpgid(0, 0)",
      tcp: `socket.create_connection(('127.0.0.1', ${listeners[0].address().port}))`,
      unix: `socket.socket(socket.AF_UNIX).connect('${path}')`,
      datagrams: "socket.socketpair(type=socket.SOCK_DGRAM)",
    };
    const run = await python(attempts(all));
    assert.equal(printed(run), "control\n");
    assertHas(run.denied_syscalls, { socket: 1, setsid: 1, prlimit64: 1 });
    assert.equal(canary.signalCode, null);
  });

  test("each limit ends a run, by name", async () => {
    const limit = (name) => ({ error_type: "RESOURCE_LIMIT", rule: `tiers.medium.${name}` });
    const storm = "for i in $(seq 200); do sleep 600 & done; wait";
    assertHas(await bash(storm), limit("processes"));
    const hog = "import time\nheld = [b'x' * (8 << 20) for _ in range(20)]\ntime.sleep(600)";
    assertHas(await python(hog, { memory_mb: 96 }), limit("memory_mb"));
    const fills = [
      "head -c 30M /dev/zero >~/big",
      "mkdir -m 300 ~/hidden; sleep 600",
      "cd; seq 3000 | xargs touch; sleep 600",
      "for i in 1 2 3; do head -c 9M /dev/zero >$TMPDIR/$i; done; sleep 600",
      "for i in 1 2 3; do exec {f}>f; rm f; head -c 9M /dev/zero >&$f; done; sleep 600",
    ];
    for (const fill of fills) assertHas(await bash(fill), limit("disk_mb"));
    await nothingIsLeft();
  });

  test("a kernel is held to its limits between runs", async () => {
    const [inKernel, end] = await kernel("bash");
    const fill = "for i in 1 2 3; do head -c 9M /dev/zero >~/$i; done";
    printed(await bash(`mkfifo ~/go; (read <~/go; ${fill}) &`, inKernel));
    const code = server.processes().filter(({ name }) => name === "bash");
    await fs.promises.writeFile(join(temporary, fs.readdirSync(temporary)[0], "home/go"), "\n");
    await eventually(() => survivors(code).length === 0);
    assertHas(await bash(":", inKernel), { rule: "tiers.medium.disk_mb", kernel_ended: true });
    await end();
    await nothingIsLeft();
  });

  test("no detached child, closed folder or deep tree outlives its run", async () => {
    const code = "(nohup sleep 600 >/dev/null & echo $!); mkdir -p ~/a/b/c; chmod 500 ~/a/b ~/a";
    const pid = Number(printed(await bash(code)));
    await nothingIsLeft();
    assert.equal(read(`/proc/${pid}/stat`), "");
    // It is deeper than any path, so the agent cannot measure it.
    const deep =
      "import os, time\nfor _ in range(2400): os.mkdir('d'); os.chdir('d')\ntime.sleep(600)";
    assertHas(await python(deep), { rule: "tiers.medium.disk_mb" });
    await nothingIsLeft();
  });

  test("it has no namespace and no privilege, and goes with its agent", async () => {
    const { id, agent, processes } = await busy();
    const { pid } = processes.at(-1);
    for (const name of fs.readdirSync("/proc/self/ns")) {
      const [theirs, ours] = [pid, "self"].map((of) => fs.readlinkSync(`/proc/${of}/ns/${name}`));
      assert.equal(theirs, ours);
    }
    assertHas(status(pid), { Seccomp: "2", NoNewPrivs: "1", CapPrm: "0".repeat(16) });
    const isShared = status(pid).Uid === status(server.process.pid).Uid;
    assert.deepEqual([isShared, parseInt(status(pid).Uid) > 0], [Boolean(user.as), true]);

    process.kill(agent.pid, "SIGKILL");
    assertHas(await server.get(`/v1/exec/${id}?wait_s=60`), { success: false });
    await nothingIsLeft();
    assert.deepEqual(survivors(processes), []);
  });

  test("kill -9 leaves no process and no file, and the next start no folder", async () => {
    const crashes = [
      [() => server.crash({ launcherToo: false }), 0],
      [() => server.crash({ launcherToo: true }), 2],
      [() => process.kill(server.launcher.pid, "SIGKILL") && server.exited, 2],
    ];
    for (const [crash, emptyFolders] of crashes) {
      const { processes } = await busy();
      await crash();
      await eventually(() => survivors(processes).length === 0);
      const left = fs.readdirSync(temporary, { recursive: true });
      assert.equal(left.length, emptyFolders, `${left}`);
      await start();
      await nothingIsLeft();
    }
  });
}

describe("as root", onlyIf(isRoot, "it needs root"), () => suite({}));
describe("as an ordinary user", () => suite(ordinaryUser()));

/** An ordinary user whose server is started by the shell words `before`. */
function behind(before) {
  const user = ordinaryUser();
  const binary = join(user.as.home, "wrapped");
  fs.writeFileSync(binary, `#!/bin/sh\nexec ${before} ${user.as.binary} "$@"\n`, { mode: 0o755 });
  return { ...user, as: { ...user.as, binary } };
}

/** The limits that this sets are those of a user namespace that it makes. */
const NO_NAMESPACES = `unshare --user --map-current-user --keep-caps sh -ec '
  for limit in /proc/sys/user/max_*_namespaces; do echo 0 >$limit; done
  exec setpriv --ambient-caps=-all --inh-caps=-all "$@"' sh`;

function doctor({ as, dataDir }) {
  const words = ["doctor", "--json", "--data-dir", dataDir, "--config", `${as.home}/glovebox.toml`];
  const options = { uid: as.uid, gid: as.uid, env: { PATH: process.env.PATH }, encoding: "utf8" };
  const report = JSON.parse(spawnSync(as.binary, words, options).stdout);
  return { ...report, ...Object.fromEntries(report.checks.map((check) => [check.name, check])) };
}

describe("on a host that can make no namespace", () => {
  test("the server does not start unless a tier permits the level", async () => {
    const user = behind(NO_NAMESPACES);
    await assert.rejects(Server.start(user), /making namespaces/);
    const { ok, process_level } = doctor(user);
    assert.deepEqual([ok, process_level.status], [false, "ok"]);
    assert.match(process_level.detail, /no tier permits/);
  });

  test("that tier falls back and says so, and other tiers and sessions are refused", async (t) => {
    const [user, config] = [behind(NO_NAMESPACES), tiers({ medium: { fallback: "process" } })];
    const server = await Server.during(t, { ...user, config });
    assert.match(server.stdout, /only code runs: .*making namespaces/);
    const fallback = { isolation: "process", fell_back_from: "microvm" };
    assertHas(await coder(server).python("print(6 * 7)"), { stdout: "42\n", ...fallback });
    assertHas(await eventually(() => server.logged("run ended")[0]), fallback);
    assert.match(await server.get("/metrics"), /^glovebox_run_fallbacks_total 1$/m);

    for (const more of [{ tier: "high" }, { min_isolation: "jail" }]) {
      const body = { language: "bash", code: ":", ...more };
      const refusal = await server.request("POST", "/v1/exec", { body });
      assert.equal(refusal.body.code, "isolation_unavailable");
    }
    for (const route of ["POST /v1/sessions", "GET /json/version", "GET /json/protocol"]) {
      const { status, body } = await server.request(...route.split(" "));
      assert.deepEqual([status, body.code], [422, "browser_unavailable"], route);
      assert.match(body.detail, /runs only code/);
    }
    assertHas(doctor(user), { ok: true, backend: "process" });
  });
});

test("without Landlock the level is not offered", async (t) => {
  const script = join(openFolder(), "without_landlock.py");
  fs.copyFileSync(fileURLToPath(new URL("support/without_landlock.py", import.meta.url)), script);
  const user = behind(`python3 ${script}`);
  const server = await Server.during(t, { ...user, config });
  assertHas(await coder(server).bash(":"), { success: true, isolation: "jail" });
  assert.match(doctor(user).process_level.detail, /needs Linux 6.12/);
});
