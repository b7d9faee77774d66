// The command line and the configuration file.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, mkdirSync, readFileSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";

import { descendants } from "./support/host.js";
import { Server, binary, cli, scratch } from "./support/server.js";
import { Site } from "./support/site.js";
import { eventually } from "./support/wait.js";

const server = await Server.start({ key: null });
after(() => server.stop());

const sessions = (...args) => cli(["sessions", ...args, "--data-dir", server.dataDir]);

function file(content) {
  const path = join(scratch(), "glovebox.toml");
  writeFileSync(path, content);
  return path;
}

test("sessions are created, listed, shown and ended", async () => {
  const flags = ["--viewport", "800x600", "--deny", "*.a.test", "--metadata", "job=a=\x1b[2J"];
  const { id, viewport, metadata } = JSON.parse(
    (await sessions("create", "--json", ...flags)).stdout,
  );
  assert.deepEqual([viewport.width, metadata.job], [800, "a=\x1b[2J"]);
  assert.match((await sessions("list")).stdout, new RegExp(`^ID .*\n${id} +running`));
  const shown = (await sessions("show", id)).stdout;
  assert.match(shown, /^cdp_url +ws:\/\//m);
  assert.ok(!shown.includes("\x1b"));
  assert.equal((await sessions("end", id)).stdout, `${id} has ended (deleted)\n`);
  assert.deepEqual(
    JSON.parse((await sessions("list", "--state", "running", "--json")).stdout).items,
    [],
  );
});

test("failures say what to do, and exit non-zero", async () => {
  const cases = [
    [sessions("show", "ses_none"), /no such session.*req_/],
    [sessions("end", "../metrics"), /expected an id/],
    [cli(["sessions", "list", "--data-dir", scratch()]), /start `glovebox serve`/],
    [cli(["serve", "--data-dir", server.dataDir]), /another server uses it/],
    [
      cli(["serve", "--data-dir", scratch(), "--listen", `127.0.0.1:${server.port}`]),
      /another --listen/,
    ],
    [cli(["serve", "--allow", "http://a.test/"]), /not a network pattern/],
    [cli(["serve", "--max-sessions", "0"]), /from 1 to/],
  ];
  for (const [run, message] of cases) {
    const { code, stderr } = await run;
    assert.notEqual(code, 0);
    assert.match(stderr, message);
  }
});

test("another server is reached by URL, and never gets the local key", async () => {
  const env = { GLOVEBOX_URL: server.url, GLOVEBOX_API_KEY: server.key, HOME: scratch() };
  assert.equal((await cli(["sessions", "list", "--data-dir", scratch()], env)).code, 0);
  const stranger = await Site.start();
  assert.match((await sessions("list", "--url", stranger.url(""))).stderr, /set GLOVEBOX_API_KEY/);
  assert.equal(stranger.connections, 0);
});

test("a fault in the file names its line and key, however the file was saved", async () => {
  const text = '# Mine\n[sessions]\npool = "two"\n';
  const windows = `\ufeff${text.replaceAll("\n", "\r\n")}`;
  for (const content of [text, windows, Buffer.from(windows, "utf16le")]) {
    const { stderr } = await cli(["serve", "--config", file(content)]);
    assert.match(stderr, /glovebox\.toml:3: sessions\.pool: .*expected a whole number/);
  }
  const { stderr } = await cli(["serve"], { GLOVEBOX_SESSIONS_MAX: "many" });
  assert.match(stderr, /GLOVEBOX_SESSIONS_MAX: .*whole number/);
});

test("flags beat the environment, which beats the file", async (t) => {
  const layered = await Server.during(t, {
    config: { sessions: { timeout_s: 100, idle_timeout_s: 100, max: 5, queue: 0 } },
    env: { GLOVEBOX_SESSIONS_TIMEOUT_S: "200", GLOVEBOX_SESSIONS_MAX: "4" },
    args: ["--max-sessions", "1"],
  });
  const session = await layered.create();
  assert.deepEqual([session.timeout_s, session.idle_timeout_s], [200, 100]);
  assert.equal((await layered.request("POST", "/v1/sessions")).status, 429);
});

test("doctor starts both browsers, and agrees with sessions on what is missing", async () => {
  const { code, stdout } = await cli(["doctor", "--json", "--data-dir", scratch()]);
  const checks = Object.fromEntries(JSON.parse(stdout).checks.map((check) => [check.name, check]));
  assert.deepEqual(
    [code, checks.headless_browser.status, checks.full_browser.status],
    [0, "ok", "ok"],
  );
  const { missing_layers } = await server.create();
  for (const name of ["own_uid", "landlock", "memory_limit", "cpu_limit", "process_limit"]) {
    assert.equal(
      checks[name].status === "missing",
      missing_layers.some(({ layer }) => layer === name),
    );
  }
});

test("an interrupted doctor leaves nothing in the temporary folder", async () => {
  const folder = scratch();
  chmodSync(folder, 0o1777);
  const env = { PATH: process.env.PATH, TMPDIR: folder };
  const doctor = spawn(binary, ["doctor", "--data-dir", scratch()], { env });
  await eventually(() => descendants(doctor.pid).some(({ name }) => /chrom/.test(name)));
  doctor.kill("SIGINT");
  assert.deepEqual(await once(doctor, "close"), [1, null]);
  assert.deepEqual(readdirSync(folder), []);
});

test("a Firecracker before 1.16.1 is refused, and so is a library that is not Cisco's", async () => {
  const old = join(scratch(), "firecracker");
  writeFileSync(old, "#!/bin/sh\necho Firecracker v1.16.0\n", { mode: 0o755 });
  const paths = { GLOVEBOX_FIRECRACKER_PATH: old, GLOVEBOX_FIRECRACKER_JAILER_PATH: old };
  const place = ["--data-dir", scratch()];
  assert.match((await cli(["doctor", ...place], paths)).stdout, /v1.16.0 is older than 1.16.1/);
  const serve = ["serve", "--listen", "127.0.0.1:0", "--backend", "jail", ...place];
  const { stderr } = await cli(serve, { GLOVEBOX_VIEWER_OPENH264_PATH: old });
  assert.match(stderr, /must be Cisco's OpenH264 2.6.0/);
});

test("doctor announces a Firecracker that cannot resume the paused microVMs", async () => {
  const dataDir = scratch();
  mkdirSync(join(dataDir, "state/paused"), { recursive: true });
  for (const name of ["a.1-v9_0", "a.2-v10_0"])
    writeFileSync(join(dataDir, "state/paused", name), "");
  const newer = join(scratch(), "firecracker");
  const script = '#!/bin/sh\n[ "$1" = --version ] && echo Firecracker v1.20.0 || echo v10.1.0\n';
  writeFileSync(newer, script, { mode: 0o755 });
  const paths = { GLOVEBOX_FIRECRACKER_PATH: newer, GLOVEBOX_FIRECRACKER_JAILER_PATH: newer };
  const { stdout } = await cli(["doctor", "--data-dir", dataDir], {
    ...paths,
    GLOVEBOX_IMAGE_DIR: scratch(),
  });
  assert.match(stdout, /missing +paused +this Firecracker cannot resume 1 of 2 paused microVMs/);
});

test("a browser that cannot start fails doctor and serve, with the reason", async () => {
  const config = file(
    '[browser]\nargs = ["--remote-debugging-pipe=cbor", "--version"]\ndefault = "full"',
  );
  const place = ["--config", config, "--data-dir", scratch()];
  const doctor = await cli(["doctor", ...place]);
  assert.equal(doctor.code, 1);
  assert.match(doctor.stdout, /FAILED +full_browser +the browser did not start: it exited/);
  const serve = await cli(["serve", "--listen", "127.0.0.1:0", "--backend", "jail", ...place]);
  assert.match(serve.stderr, /the browser did not start: it exited/);
});

test("bash completes commands, flags and values, and other shells get scripts", async () => {
  const script = file((await cli(["completions", "bash"])).stdout);
  const complete = (...words) => {
    const ask = `source "$0"; COMP_WORDS=(glovebox "$@"); COMP_CWORD=$#
      _glovebox glovebox "\${COMP_WORDS[-1]}" "\${COMP_WORDS[-2]}"; echo -n "\${COMPREPLY[*]}"`;
    return execFileSync("bash", ["-c", ask, script, ...words], { encoding: "utf8" });
  };
  assert.equal(complete("doc"), "doctor");
  assert.equal(complete("image", "build", "--fo"), "--force");
  assert.equal(complete("serve", "--backend", "fi"), "firecracker");
  assert.match((await cli(["completions", "zsh"])).stdout, /^#compdef glovebox\n/);
  assert.match((await cli(["completions", "fish"])).stdout, /^complete -c glovebox .* -l listen/m);
  assert.match((await cli(["completions", "csh"])).stderr, /possible values: bash/);
});

test("the manual has a page for each command, and needs no valid settings", async () => {
  const [folder, env] = [join(scratch(), "man/man1"), { GLOVEBOX_CONFIG: file("not TOML") }];
  assert.equal((await cli(["man", "--out", folder], env)).code, 0);
  const page = (name) => readFileSync(join(folder, `${name}.1`), "utf8").replaceAll("\\-", "-");
  const main = (await cli(["man"], env)).stdout.replaceAll("\\-", "-");
  assert.equal(main, page("glovebox"));
  assert.match(main, /^\.TH GLOVEBOX 1 "" "Glovebox \d.*^\.SH FILES$/ms);
  const commands = (await cli(["--help"])).stdout.match(/(?<=^ {2})(?!help )[a-z][\w-]*/gm);
  assert.ok(commands.includes("serve"));
  for (const name of commands) {
    assert.ok(main.includes(`glovebox-${name}(1)`), name);
    assert.match(page(`glovebox-${name}`), /--data-dir/);
  }
  assert.match(page("glovebox-image-build"), /glovebox image build.*--force/);
  assert.match((await cli(["man", "--out", file("")])).stderr, /cannot write the manual pages/);
});
