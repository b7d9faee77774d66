// A fleet behind PgBouncer, as managed databases have it.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { chmodSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { isRoot } from "./support/backend.js";
import { needs, program } from "./support/deploy.js";
import { Fleet, Postgres, postgresTool } from "./support/fleet.js";
import { cli, scratch } from "./support/server.js";
import { eventually } from "./support/wait.js";

/** Starts PgBouncer in front of `postgres`, on its port 6432. */
async function startPooler(t, postgres, mode) {
  const folder = scratch();
  chmodSync(folder, 0o755);
  writeFileSync(join(folder, "users"), '"glovebox" "test-password"\n');
  const settings = `[databases]
* = host=${postgres.address}
[pgbouncer]
listen_addr = ${postgres.address}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = ${folder}/users
pool_mode = ${mode}
default_pool_size = 40
`;
  writeFileSync(join(folder, "pgbouncer.ini"), settings);
  const flags = [...(isRoot ? ["--user", "nobody"] : []), join(folder, "pgbouncer.ini")];
  const pooler = spawn(program("pgbouncer"), flags, { stdio: "ignore" });
  t.after(() => pooler.kill("SIGKILL"));
  await eventually(() => {
    try {
      return postgresTool("pg_isready", "--host", postgres.address, "--port", "6432");
    } catch {
      return false;
    }
  });
}

test("nodes share sessions through PgBouncer in session mode", needs("pgbouncer"), async (t) => {
  const postgres = await new Postgres().start();
  const fleet = new Fleet(postgres);
  t.after(() => fleet.stop().finally(() => postgres.stop()));
  await startPooler(t, postgres, "session");
  const pooled = fleet.env.GLOVEBOX_STORE_DATABASE_URL.replace(":5432", ":6432");
  const env = { GLOVEBOX_STORE_DATABASE_URL: pooled };
  const first = await fleet.start("first", { env });
  const second = await fleet.start("second", { env });
  const session = await first.create();
  await second.end(session);
  assert.equal((await first.ended(session)).end_reason, "deleted");
  assert.equal((await cli(["audit", "verify"], { ...fleet.env, ...env })).code, 0);
});
