// Data that earlier versions have stored opens whole. tests/fixtures/write.js made that data.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { cpSync, readFileSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { fileURLToPath } from "node:url";

import { assertHas } from "./support/code.js";
import { FIXTURES, SECRET, config, fetchStored } from "./support/fixtures.js";
import { Fleet, Postgres, postgresTool } from "./support/fleet.js";
import { Server, scratch } from "./support/server.js";
import { Site } from "./support/site.js";

const site = await Site.start();
site.routes["/login"] = ({ headers }, _, response) => {
  response.end(`${headers.cookie} ${headers.authorization === SECRET}`);
};
const postgres = await new Postgres().start();
after(() => postgres.stop());

/** `actual` without the fields that `expected` lacks, since later versions may add some. */
function withoutNewFields(actual, expected) {
  if (!(actual instanceof Object && expected instanceof Object)) return actual;
  if (Array.isArray(actual)) return actual.map((item, at) => withoutNewFields(item, expected[at]));
  const known = Object.keys(expected).filter((name) => name in actual);
  const field = (name) => [name, withoutNewFields(actual[name], expected[name])];
  return Object.fromEntries(known.map(field));
}

/** What the site receives from a new session: its cookies, and whether it got the secret. */
async function loginOf(server, session) {
  const ask = "fetch('/login', { headers: { authorization: '{{secret:token}}' } })";
  const body = [
    { type: "navigate", url: site.url() },
    { type: "evaluate", expression: `${ask}.then((response) => response.text())` },
  ];
  const answer = await server.request("POST", `/v1/sessions/${session.id}/actions`, { body });
  return answer.body.results[1].result;
}

async function checkIsWhole(server, fixture) {
  const expected = JSON.parse(readFileSync(join(fixture, "expected.json")));
  for (const [path, answer] of Object.entries(expected.answers)) {
    const actual = withoutNewFields(await fetchStored(server, path), answer);
    assert.deepEqual({ [path]: actual }, { [path]: answer });
  }
  assert.ok((await server.get("/v1/audit/export")).startsWith(expected.auditLog));

  const { items } = await server.get("/v1/sessions");
  const idsOf = (sessions) => sessions.map(({ id }) => id);
  const withPurpose = idsOf(items.filter(({ metadata }) => metadata.purpose === "fixture"));
  assert.ok(withPurpose.length > 0);
  assert.deepEqual(idsOf((await server.get("/v1/sessions?q=purpose=Fixture")).items), withPurpose);
  assert.ok((await server.get(`/v1/sessions/${withPurpose[0]}/usage`)).t_ms.length > 0);
  assert.ok((await server.audit({ secret: "token" })).length > 0);
  assert.equal((await server.request("POST", "/v1/audit/verify")).body.ok, true);

  const post = (path, body) => server.as(expected.key).request("POST", path, { body });
  assert.equal((await post("/v1/tools/double/calls", { arguments: { n: 21 } })).body.result, 42);
  assert.equal((await server.as(expected.revokedKey).request("GET", "/v1/sessions")).status, 401);

  const loggedIn = await server.create({ profile: "shop", secrets: ["token"] });
  assert.equal(await loginOf(server, loggedIn), "login=1 true");
  const fork = await server.create({ from_checkpoint: expected.checkpoint });
  assert.equal(await loginOf(server, fork), "login=1 true");
  assert.equal(await server.get(`/v1/sessions/${fork.id}/files/b.txt`), "made\n");

  // A pause record that cannot be read ends its session. This one only lacks a Firecracker.
  const resumed = await post(`/v1/sessions/${expected.paused}/resume`);
  assertHas(resumed.body, { status: 503, code: "resume_failed" });
  assert.match(resumed.body.detail, /Firecracker/);
  assert.deepEqual(server.logged("a paused machine is lost"), []);

  const verified = await server.cli(["audit", "verify", "--head", expected.auditHead]);
  assert.match(verified.stdout, /Every chain is whole/, verified.stderr);
}

function optionsFor(fixture) {
  const dataDir = scratch();
  cpSync(join(fixture, "data"), dataDir, { recursive: true });
  return { dataDir, config, args: ["--allow", site.host] };
}

const versions = readdirSync(FIXTURES, { withFileTypes: true }).filter((one) => one.isDirectory());
assert.ok(versions.length > 0);

for (const { name } of versions) {
  test(`a data folder of ${name} opens whole`, async (t) => {
    const fixture = join(FIXTURES, name, "sqlite");
    await checkIsWhole(await Server.during(t, optionsFor(fixture)), fixture);
  });

  test(`a fleet's database and blobs of ${name} open whole`, async (t) => {
    const fixture = join(FIXTURES, name, "postgres");
    const fleet = new Fleet(postgres);
    t.after(() => fleet.stop());
    const restore = ["-qX", "--set", "ON_ERROR_STOP=1", "--file", join(fixture, "dump.sql")];
    postgresTool("psql", ...restore, fleet.env.GLOVEBOX_STORE_DATABASE_URL);
    const blobs = fileURLToPath(fleet.env.GLOVEBOX_STORE_BLOBS_URL);
    cpSync(join(fixture, "blobs"), blobs, { recursive: true });
    execFileSync("chmod", ["-R", "a+rwX", blobs]);
    cpSync(join(fixture, "data/master.key"), fleet.keyFile);
    await checkIsWhole(await fleet.start(config.fleet.node, optionsFor(fixture)), fixture);
  });
}
