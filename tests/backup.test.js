// Data that is backed up and restored, or moved into a fleet, is the same data.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { chmodSync, cpSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { fileURLToPath, pathToFileURL } from "node:url";

import { slow } from "./support/backend.js";
import { Fleet, Postgres, S3, hasS3, postgresTool } from "./support/fleet.js";
import { Manual, invocation } from "./support/manual.js";
import { Server, cli, scratch } from "./support/server.js";
import { Site } from "./support/site.js";

const [manual, site] = [new Manual(), await Site.start()];
const postgres = await new Postgres().start();
after(() => postgres.stop());

const options = { args: ["--allow", site.host], config: { sessions: { pool: 0 } } };

async function evaluate(server, { id }, expression) {
  const actions = [
    { type: "navigate", url: site.url() },
    { type: "evaluate", expression },
  ];
  const { body } = await server.request("POST", `/v1/sessions/${id}/actions`, { body: actions });
  return body.results[1].result;
}

/** Stores one of everything, and returns a check that another server has it all. */
async function fill(server) {
  const { key } = await server.newKey({});
  await server.request("PUT", "/v1/secrets/s", {
    body: { value: "the-value", hosts: [site.host] },
  });
  site.routes["/who"] = (request, _, response) => {
    response.end(String(request.headers.authorization === "the-value"));
  };
  const session = await server.create({ profile: "p" });
  await evaluate(server, session, "document.cookie = 'login=1'");
  await server.request("PUT", `/v1/sessions/${session.id}/files/a b/c.txt`, { body: "kept" });
  const { body: checkpoint } = await server.request(
    "POST",
    `/v1/sessions/${session.id}/checkpoints`,
  );
  await server.end(session);
  const [profile, log] = [await server.get("/v1/profiles/p"), await server.get("/v1/audit/export")];
  const records = await server.audit();
  const { hash } = records.find(({ has_payload }) => has_payload);
  const payload = await server.get(`/v1/audit/${hash}/payload`);

  return async (other) => {
    assert.deepEqual(await other.get("/v1/profiles/p"), profile);
    assert.equal(profile.cookies[0].name, "login");
    assert.ok((await other.get("/v1/audit/export")).startsWith(log));
    assert.deepEqual(await other.get(`/v1/audit/${hash}/payload`), payload);
    assert.equal((await other.as(key).get(`/v1/sessions/${session.id}`)).end_reason, "deleted");
    const fork = await other.create({ from_checkpoint: checkpoint.id, secrets: ["s"] });
    assert.equal(await other.get(`/v1/sessions/${fork.id}/files/a b/c.txt`), "kept");
    const ask =
      "fetch('/who', { headers: { authorization: '{{secret:s}}' } }).then((r) => r.text())";
    assert.equal(await evaluate(other, fork, ask), "true");
    await other.end(fork);
    const { code, stdout, stderr } = await other.cli([
      "audit",
      "verify",
      "--head",
      records[0].hash,
    ]);
    assert.equal(code, 0, stderr);
    assert.match(stdout, /Every chain is whole/);
    return session;
  };
}

test("one server's backup, taken while it runs, restores", async (t) => {
  const server = await Server.during(t, options);
  const [check, copy] = [await fill(server), scratch()];
  mkdirSync(join(copy, "state"));
  const backup = `.backup ${join(copy, "state/glovebox.db")}`;
  execFileSync("sqlite3", [join(server.dataDir, "state/glovebox.db"), backup]);
  for (const path of ["master.key", "state/files", "state/media"]) {
    cpSync(join(server.dataDir, path), join(copy, path), { recursive: true });
  }
  await server.stop();
  await check(await Server.during(t, { ...options, dataDir: copy }));
});

test("a fleet's backup, taken while it runs, restores", slow, async (t) => {
  const [fleet, restored] = [1, 2].map(() => new Fleet(postgres, undefined, options));
  t.after(() => Promise.all([fleet.stop(), restored.stop()]));
  const check = await fill(await fleet.start("old"));
  const [folder, blobs] = [scratch(), join(scratch(), "blobs")];
  const [dumping, restoring] = manual.example("operations", "pg_dump").split("\n\n");
  const urls = [fleet, restored].map(({ env }) => env.GLOVEBOX_STORE_DATABASE_URL);
  const setting = 'cd "$0"; DATABASE_URL=$1; NEW_DATABASE_URL=$2';
  const sh = (script) =>
    postgresTool("bash", "--norc", "-ec", `${setting}\n${script}`, folder, ...urls);
  sh(dumping);
  execFileSync("cp", ["--archive", fileURLToPath(fleet.env.GLOVEBOX_STORE_BLOBS_URL), blobs]);
  chmodSync(join(blobs, ".."), 0o755);
  await fleet.stop();

  sh(restoring);
  restored.env.GLOVEBOX_STORE_BLOBS_URL = pathToFileURL(blobs).href;
  restored.env.GLOVEBOX_SECRETS_KEY_FILE = fleet.keyFile;
  await check(await restored.start("new"));
});

test("a data folder moves into a fleet, once", slow, async (t) => {
  const s3 = hasS3 ? await new S3().start() : undefined;
  const [server, fleet] = [await Server.start(options), new Fleet(postgres, s3, options)];
  t.after(async () => {
    await Promise.all([server.stop(), fleet.stop()]);
    await s3?.stop();
  });
  const check = await fill(server);
  fleet.env.GLOVEBOX_SECRETS_KEY_FILE = join(server.dataDir, "master.key");
  const command = manual.example("fleet", "migrate").replace("/var/lib/glovebox", server.dataDir);
  const migrate = (env) => cli(invocation(command).args, { ...fleet.env, ...env });
  assert.match((await migrate()).stderr, /stop the server first/);
  await server.stop();
  const asNode = fleet.start("early", { dataDir: server.dataDir });
  await assert.rejects(asNode, /run `glovebox migrate`/);
  const wrong = fleet.env.GLOVEBOX_STORE_DATABASE_URL.replace("test-password", "hunter2");
  const { stderr } = await migrate({ GLOVEBOX_STORE_DATABASE_URL: wrong });
  assert.ok(/authentication failed/.test(stderr) && !stderr.includes("hunter2"), stderr);
  assert.match((await migrate({ GLOVEBOX_STORE_BLOBS_URL: "file:///nowhere" })).stderr, /nowhere/);

  const moved = await migrate();
  assert.match(moved.stdout, /^files +2$/m, moved.stderr);
  assert.match((await migrate()).stderr, /has no database/);
  await assert.rejects(Server.start({ dataDir: server.dataDir }), /set store.database_url/);

  const serving = manual
    .example("fleet", "export")
    .replace(/postgres:[^']+/, fleet.env.GLOVEBOX_STORE_DATABASE_URL)
    .replace(/s3:.*/, fleet.env.GLOVEBOX_STORE_BLOBS_URL)
    .replace("/etc/glovebox", server.dataDir)
    .replace("...", server.key)
    .replace("0.0.0.0:7878", "127.0.0.1:0");
  const { args, env } = invocation(serving);
  fleet.env = { ...s3?.env, ...env };
  const node = await fleet.start("elsewhere", { args: [...args.slice(1), ...options.args] });
  const session = await check(node);
  assert.equal(await node.get(`/v1/sessions/${session.id}/files/a b/c.txt`), "kept");
});
