// Keys, tenants, and every route of the OpenAPI file with the wrong credentials.

import assert from "node:assert/strict";
import { after, test } from "node:test";

import { Cdp } from "./support/cdp.js";
import { assertHas, coder, tiers } from "./support/code.js";
import { waitingApprovals } from "./support/scopes.js";
import { Server } from "./support/server.js";
import { Site } from "./support/site.js";
import { UpdateSocket } from "./support/updates.js";
import { eventually } from "./support/wait.js";

const site = await Site.start();
const policy = {
  "tenants.acme.network": { allow: [site.host] },
  "tenants.rival": {},
  "tenants.small.limits": { sessions: 1, memory_mb: 700, max_timeout_s: 100 },
  "tenants.slow.limits": { requests_per_s: 2 },
};
const server = await Server.start({ policy, config: tiers() });
after(() => server.stop());

const SCOPES = [
  "sessions",
  "cdp",
  "exec",
  "approve",
  "tools",
  "secrets",
  "profiles",
  "audit",
  "audit_payloads",
  "audit_erase",
];
const [acme, rival] = await Promise.all(
  ["acme", "rival"].map((tenant) => server.newKey({ tenant, scopes: SCOPES })),
);
const post = async (client, path, body) => (await client.request("POST", path, { body })).body;
const tool = {
  name: "acme-only",
  description: "A tool.",
  input_schema: { type: "object" },
  handler: { language: "bash", code: "echo 1" },
};

/** One of everything that a tenant can have. */
async function belongings(t) {
  const session = await acme.create({ record: true, metadata: { name: "acme-only" } });
  t.after(() => acme.end(session));
  const [kernel, link] = [
    await post(acme, "/v1/kernels", { language: "bash" }),
    await post(acme, `/v1/sessions/${session.id}/links`, {}),
  ];
  t.after(() => acme.request("DELETE", `/v1/kernels/${kernel.id}`));
  for (const owner of [`sessions/${session.id}`, `kernels/${kernel.id}`]) {
    assert.equal(
      (await acme.request("PUT", `/v1/${owner}/files/acme-only`, { body: "acme-only" })).status,
      201,
    );
  }
  await post(acme, "/v1/tools", tool);
  await acme.request("PUT", "/v1/secrets/acme-only", { body: { value: "v", hosts: ["a.test"] } });
  await acme.request("PUT", "/v1/profiles/acme-only", { body: [] });
  const checkpoint = await post(acme, `/v1/sessions/${session.id}/checkpoints`, {
    name: "acme-only",
  });
  const run = await coder(acme).bash("echo acme-only | tee acme-only");
  const [record] = await acme.audit({ run_id: run.id });
  const [target] = await acme.get(`/json/list?session_id=${session.id}`);
  const url = site.url("/acme-only");
  await post(acme, `/v1/sessions/${session.id}/scope`, { rules: [{ host: "*", then: "ask" }] });
  await post(acme, `/v1/sessions/${session.id}/actions`, { type: "tabs", action: "new", url });
  const [approval] = await waitingApprovals(acme, session);
  return { session, kernel, link, run, record, target, checkpoint, approval };
}

test("no route gives anything without a key, to another tenant, or to another session's token", async (t) => {
  const { session, kernel, link, run, record, target, checkpoint, approval } = await belongings(t);
  const sibling = await acme.create();
  t.after(() => acme.end(sibling));
  const ids = {
    sessions: session.id,
    kernels: kernel.id,
    exec: run.id,
    keys: acme.keyId,
    checkpoints: checkpoint.id,
    approvals: approval.id,
  };
  const values = { link: link.id, hash: record.hash, target: target.id, index: 1 };
  const bodies = {
    "/v1/sessions/{id}/actions": { type: "reload" },
    "/v1/sessions/{id}/request_human": { reason: "x", timeout_s: 0 },
    "/v1/sessions/{id}/rollback": { checkpoint_id: checkpoint.id },
    "/v1/sessions/{id}/scope": { scope: { cdp: false } },
    "/v1/approvals/{id}": { approve: true },
    "/v1/sessions": { secrets: ["acme-only"] },
    "/v1/exec": { language: "bash", code: "cat *", session_id: session.id },
    "/v1/replays": { id: run.id },
  };
  // These are about the caller's own tenant, or about nobody's.
  const own =
    /^GET \/(v1\/(sessions|approvals|kernels|tools|secrets|profiles|checkpoints|audit|audit\/export|status|whoami)|openapi.json|json\/protocol)$|^POST \/v1\/audit\/verify$|^DELETE \/v1\/(tools|secrets|profiles|checkpoints|audit)\//;

  const { paths } = await server.get("/openapi.json");
  const operations = Object.entries(paths).flatMap(([route, methods]) =>
    Object.entries(methods).map(([method, about]) => [method.toUpperCase(), route, about]),
  );
  assert.ok(operations.length > 65, `${operations.length}`);
  for (const [method, route, about] of operations.filter(([, route]) => route !== "/healthz")) {
    const name = `${method} ${route}`;
    const filled = route.replace(/\{(\w+)\}/g, (_, part) =>
      part === "id" ? ids[route.split("/")[2]] : (values[part] ?? "acme-only"),
    );
    const takesSession = about.parameters?.some((one) => one.name === "session_id");
    const path = filled + (takesSession ? `?session_id=${session.id}` : "");
    const body = about.requestBody && (bodies[route] ?? {});
    const attempt = (token) => server.request(method, path, { token, body });

    assert.equal((await attempt(null)).status, 401, name);
    const byToken = await attempt(sibling.token);
    assert.equal(byToken.status, route === "/json/protocol" ? 200 : 403, name);
    const { status, body: answer } = await attempt(rival.key);
    if (own.test(name)) {
      assert.ok(status < 300, name);
      // The rival's own refusals name the session that it asked for.
      const others = route.includes("audit") ? [] : [session.id];
      for (const mark of ["acme", run.id, kernel.id, ...others])
        assert.ok(!JSON.stringify(answer).includes(mark), `${name} shows ${mark}`);
    } else if (route === "/v1/updates") {
      const updates = await UpdateSocket.open(t, rival);
      assert.deepEqual((await updates.next()).sessions.changed, []);
    } else if (status === 426) {
      // These two create a session of the caller's own.
      if (!["/", "/playwright"].includes(route))
        await assert.rejects(
          Cdp.connect(server.url.replace("http", "ws") + path, {
            headers: { authorization: `Bearer ${rival.key}` },
          }),
          /404/,
          name,
        );
    } else {
      const needsBody =
        about.requestBody &&
        (route === "/v1/sessions" || !bodies[route]) &&
        !route.includes("{id}");
      assert.ok(
        [403, 404, ...(needsBody ? [400] : [])].includes(status),
        `${name}: ${status} ${JSON.stringify(answer)}`,
      );
    }
  }
  assert.equal((await acme.get(`/v1/sessions/${session.id}`)).state, "running");
  for (const path of [
    `sessions/${session.id}/files/acme-only`,
    "tools/acme-only",
    "secrets/acme-only",
    "profiles/acme-only",
    `audit/${record.hash}/payload`,
  ])
    await acme.get(`/v1/${path}`);
  assert.equal((await acme.get("/v1/checkpoints")).items.length, 1);
  for (const body of [
    { from_checkpoint: checkpoint.id },
    { profile: "acme-only", profile_version: 1 },
  ])
    assert.equal((await post(rival, "/v1/sessions", body)).status, 404);
  assert.equal((await rival.get("/v1/status")).sessions_running, 0);
  assert.equal((await rival.request("GET", "/v1/audit?tenant=acme")).body.rule, "access.admin");
});

test("a key does only what its scopes say, and each refusal is on record", async () => {
  const nothing = await server.newKey({ tenant: "acme", scopes: [] });
  for (const [method, path, body] of [
    ["POST", "/v1/sessions"],
    ["GET", "/v1/sessions"],
    ["POST", "/v1/exec", { language: "bash", code: "" }],
    ["POST", "/v1/kernels", { language: "bash" }],
    ["POST", "/v1/tools", tool],
    ["PUT", "/v1/secrets/a", { value: "v", hosts: ["a.test"] }],
    ["GET", "/v1/profiles/a"],
    ["PUT", "/v1/profiles/a", []],
    ["GET", "/v1/checkpoints"],
    ["GET", "/v1/audit"],
    ["GET", "/v1/audit/0/payload"],
    ["DELETE", "/v1/audit/payloads?run_id=x"],
    ["POST", "/v1/replays", { id: "x" }],
    ["GET", "/metrics"],
  ]) {
    const { body: problem } = await nothing.request(method, path, { body });
    assertHas(problem, { status: 403, rule: "access.scope" });
    const [record] = await acme.audit({ request_id: problem.request_id });
    assertHas(record, { type: "request_denied", actor: nothing.keyId, rule: "access.scope" });
  }
  assert.equal((await post(acme, "/v1/keys", {})).rule, "access.admin");
  assert.match((await post(server, "/v1/keys", { tenant: "none" })).detail, /\[tenants\.none\]/);
});

test("a key without CDP gets no way to it, even through a sibling's session", async (t) => {
  const [plain, session] = [
    await server.newKey({ tenant: "acme", scopes: ["sessions"] }),
    await acme.create(),
  ];
  t.after(() => acme.end(session));
  assert.equal((await plain.get(`/v1/sessions/${session.id}`)).cdp_url, null);
  await assert.rejects(Cdp.connect(plain.ws), /403/);
  await assert.rejects(Cdp.connect(session.cdp_url.replace(session.token, plain.key)), /403/);
  assert.equal((await plain.request("GET", `/json/list?session_id=${session.id}`)).status, 403);
});

test("revoking a key ends its tokens and its connections, and expiry does too", async (t) => {
  const [doomed, brief] = [
    await server.newKey({ tenant: "acme" }),
    await server.newKey({ expires_in_s: 1 }),
  ];
  const session = await doomed.create();
  t.after(() => acme.end(session));
  const cdp = await Cdp.connect(session.cdp_url);
  assert.equal((await server.cli(["keys", "revoke", doomed.keyId])).code, 0);
  assert.match((await cdp.closed).reason, /^unauthorized: this key has been revoked/);
  for (const token of [doomed.key, session.token]) {
    assertHas((await server.request("GET", `/v1/sessions/${session.id}`, { token })).body, {
      status: 401,
      rule: "access.key",
    });
  }
  assert.equal((await acme.audit({ actor: doomed.keyId, type: "request_denied" })).length, 1);
  await eventually(async () =>
    /has expired/.test((await brief.request("GET", "/v1/status")).body.detail),
  );
});

test("a tenant has its own limits, which take nothing from another", async () => {
  const [small, slow] = [
    await server.newKey({ tenant: "small" }),
    await server.newKey({ tenant: "slow" }),
  ];
  assert.match((await post(small, "/v1/sessions", { timeout_s: 101 })).detail, /from 1 to 100/);
  const session = await small.create();
  assertHas(session, { start: "cold", timeout_s: 100 });
  assert.equal((await server.audit({ session_id: session.id }))[0].basis.limits.memory_mb, 700);
  assertHas(await post(small, "/v1/exec", { language: "bash", code: "" }), {
    status: 429,
    rule: "limits.sessions",
  });
  await small.end(session);
  assert.ok((await coder(small).bash("true")).success);

  const answers = await Promise.all(
    Array.from({ length: 30 }, () => slow.request("GET", "/v1/status")),
  );
  const refused = answers.find(({ status }) => status === 429);
  assert.deepEqual(
    [refused.body.rule, refused.headers.has("retry-after")],
    ["limits.requests_per_s", true],
  );
  await rival.get("/v1/status");
});

test("one key cannot continue another's MCP session", async () => {
  const headers = {
    "content-type": "application/json",
    accept: "application/json, text/event-stream",
  };
  const params = {
    protocolVersion: "2025-06-18",
    capabilities: {},
    clientInfo: { name: "t", version: "1" },
  };
  const begun = await acme.request("POST", "/mcp", {
    headers,
    body: { jsonrpc: "2.0", id: 1, method: "initialize", params },
  });
  headers["mcp-session-id"] = begun.headers.get("mcp-session-id");
  assert.equal((await rival.request("DELETE", "/mcp", { headers })).status, 404);
  assert.ok((await acme.request("DELETE", "/mcp", { headers })).status < 300);
});

test("keys and revocations outlast the server, which keeps only their hashes", async (t) => {
  const first = await Server.during(t, { config: { sessions: { pool: 0 } } });
  const kept = (
    await first.cli(["keys", "create", "--name", "kept", "--scopes", "audit,metrics"])
  ).stdout.trim();
  const revoked = await first.newKey();
  await first.request("DELETE", `/v1/keys/${revoked.keyId}`);
  await first.stop();
  const second = await Server.during(t, {
    dataDir: first.dataDir,
    config: { sessions: { pool: 0 } },
  });
  await second.as(kept).get("/metrics");
  assert.equal((await second.as(revoked.key).request("GET", "/v1/status")).status, 401);
  assert.match((await second.cli(["keys", "list"])).stdout, /default +audit,metrics +- +- +kept/);
  assert.deepEqual(second.filesWith(kept), []);
});
