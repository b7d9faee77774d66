// A connection to PostgreSQL is verified as its settings say, or the settings are refused.

import assert from "node:assert/strict";
import { chmodSync, chownSync, cpSync, mkdirSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";

import { Postgres, postgresTool } from "./support/fleet.js";
import { Server, cli, scratch } from "./support/server.js";
import { certificates } from "./support/site.js";
import { eventually } from "./support/wait.js";

const own = certificates();
const stranger = certificates();
const postgres = await new Postgres().start();
after(() => postgres.stop());
const database = postgres.create();

// PostgreSQL reads its certificate as its own user, and turns TLS on when it reloads its settings.
const data = join(postgres.folder, "data");
for (const [name, source] of Object.entries({ "server.crt": own.cert, "server.key": own.key })) {
  cpSync(source, join(data, name));
  chownSync(join(data, name), statSync(data).uid, statSync(data).gid);
  chmodSync(join(data, name), 0o600);
}
const psql = (sql) => postgresTool("psql", "-AtqX", "-c", sql, database);
psql("ALTER SYSTEM SET ssl = on");
psql("SELECT pg_reload_conf()");
await eventually(() => psql("SHOW ssl") === "on");

/** The database's URL under a name that its certificate has, or under another `host`. */
function url(query, host = "localhost") {
  return `${database.replace(postgres.address, host)}?hostaddr=${postgres.address}&${query}`;
}

/** Runs a command that connects, and returns its complaint, or "" if it could connect. */
async function complaint(databaseUrl, env = {}) {
  const settings = {
    GLOVEBOX_STORE_DATABASE_URL: databaseUrl,
    GLOVEBOX_STORE_BLOBS_URL: `file://${scratch()}`,
    HOME: scratch(),
  };
  const { code, stderr } = await cli(["audit", "verify"], { ...settings, ...env });
  return code === 0 || stderr.includes("there are no records") ? "" : stderr;
}

test("verify-full checks the authority and the host's name", async () => {
  const trusting = (root) => `sslmode=verify-full&sslrootcert=${root}`;
  assert.equal(await complaint(url(trusting(own.ca))), "");
  assert.match(await complaint(url(trusting(stranger.ca))), /invalid peer certificate/);
  assert.match(await complaint(url("sslmode=verify-full")), /invalid peer certificate/);
  assert.match(await complaint(url(trusting(own.ca), "other.localhost")), /not valid for name/);
  const variables = { PGSSLMODE: "verify-full", PGSSLROOTCERT: stranger.ca };
  assert.match(await complaint(url(""), variables), /invalid peer certificate/);
});

test("require still encrypts without verifying, as in libpq", async () => {
  assert.equal(await complaint(url("sslmode=require")), "");
});

test("a demand for channel binding is met by verifying the certificate", async () => {
  const managed = url("sslmode=require&channel_binding=require");
  assert.equal(await complaint(managed, { SSL_CERT_FILE: own.ca }), "");
  assert.match(await complaint(managed), /invalid peer certificate/);
  const variables = { PGCHANNELBINDING: "require" };
  assert.match(await complaint(url(""), variables), /invalid peer certificate/);
  assert.equal(await complaint(url("channel_binding=prefer")), "");
  assert.match(await complaint(url("channel_binding=yes")), /disable, prefer or require/);
});

test("settings that would verify less than in libpq are refused", async () => {
  const home = scratch();
  mkdirSync(join(home, ".postgresql"));
  cpSync(stranger.ca, join(home, ".postgresql/root.crt"));
  const cases = [
    [`sslmode=require&sslrootcert=${stranger.ca}`],
    [`sslrootcert=${stranger.ca}`],
    // This variable makes the server's authority one of the system's, as a public one would be.
    [`sslmode=verify-ca&sslrootcert=${stranger.ca}`, { SSL_CERT_FILE: own.ca }],
    ["", { PGSSLMODE: "verify-ca", SSL_CERT_FILE: own.ca }],
    ["sslmode=require", { PGSSLROOTCERT: stranger.ca }],
    ["sslmode=require", { HOME: home }],
    ["", { PGSSLMODE: "verify_full" }],
    ["sslmode=disable", { PGCHANNELBINDING: "require" }],
  ];
  for (const [query, env] of cases) {
    const said = await complaint(url(query), env);
    assert.match(said, /verify-full/, JSON.stringify({ query, env }));
    assert.doesNotMatch(said, /test-password/);
  }
});

test("a node says that it trusts the system's authorities besides sslrootcert", async (t) => {
  // The server reads these files after it has given up root.
  const folder = scratch();
  chmodSync(folder, 0o777);
  cpSync(own.ca, join(folder, "system.pem"));
  cpSync(stranger.ca, join(folder, "root.pem"));
  const server = await Server.during(t, {
    config: { sessions: { pool: 0 }, fleet: { listen: "127.0.0.1:0" } },
    env: {
      GLOVEBOX_STORE_DATABASE_URL: url(`sslmode=verify-full&sslrootcert=${folder}/root.pem`),
      GLOVEBOX_STORE_BLOBS_URL: `file://${folder}`,
      SSL_CERT_FILE: join(folder, "system.pem"),
    },
  });
  const warning = "the system's authorities are trusted for PostgreSQL besides sslrootcert";
  assert.equal(server.logged(warning).length, 1);
  const nodeConnections = "pg_stat_activity WHERE application_name LIKE 'glovebox-node-%'";
  const encrypted = `SELECT bool_and(ssl) FROM pg_stat_ssl NATURAL JOIN ${nodeConnections}`;
  assert.equal(psql(encrypted), "t");
});

test("doctor tries the database and the blobs, and creates no table", async () => {
  const folder = scratch();
  chmodSync(folder, 0o777);
  const empty = postgres.create();
  const doctor = async (env) => {
    const { code, stdout } = await cli(["doctor", "--data-dir", scratch()], {
      GLOVEBOX_STORE_DATABASE_URL: empty,
      GLOVEBOX_STORE_BLOBS_URL: `file://${folder}`,
      ...env,
    });
    return `${code}\n${stdout}`;
  };
  assert.match(await doctor(), /^0\n.*ok +database +\S+ is PostgreSQL \d.*ok +blobs/s);
  const entries = readdirSync(folder, { recursive: true, withFileTypes: true });
  const files = entries.filter((entry) => entry.isFile());
  const tables = "SELECT count(*) FROM pg_tables WHERE schemaname = 'public'";
  assert.deepEqual([postgresTool("psql", "-AtqX", "-c", tables, empty), files], ["0", []]);
  const broken = await doctor({
    GLOVEBOX_STORE_DATABASE_URL: empty.replace("test-password", "wrong"),
    GLOVEBOX_STORE_BLOBS_URL: `file://${folder}/missing`,
  });
  assert.match(broken, /^1\n.*FAILED +database .*password.*FAILED +blobs/s);
});
