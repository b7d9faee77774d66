// The policy file: what it permits, how it is reloaded, and its commands.

import assert from "node:assert/strict";
import { chmodSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";

import { Agent } from "./support/agent.js";
import { isRoot } from "./support/backend.js";
import { Cdp } from "./support/cdp.js";
import { assertHas, coder, tiers } from "./support/code.js";
import { Server, cli, scratch } from "./support/server.js";
import { Site } from "./support/site.js";
import { Person, personsBrowser } from "./support/viewer.js";
import { eventually } from "./support/wait.js";

const [site, other] = [await Site.start(), await Site.start()];
const base = {
  network: { allow: [site.host] },
  "tenants.acme.network": { allow: [other.host] },
  "tenants.strict.permit": { uploads: false, downloads: false, clipboard: false, cdp: false },
  "tenants.strict.exec": { tier: "high", review: "refuse" },
};
const server = await Server.start({ policy: base, config: tiers() });
after(() => server.stop());
const [acme, strict] = [
  await server.newKey({ tenant: "acme" }),
  await server.newKey({ tenant: "strict" }),
];
const REFUSED = "the policy was refused, and the last one stays";

const reaches = (agent, to) =>
  agent.evaluate(`fetch("${to.url("/echo")}").then((r) => r.ok, () => false)`);

test("each tenant has its own network, which no request widens", async (t) => {
  const agent = await Agent.start(t, acme, other, {
    network: { allow: ["*", site.host, other.host] },
  });
  await agent.show("");
  assert.deepEqual([await reaches(agent, other), await reaches(agent, site)], [true, false]);
  const run = await coder(acme).python(`import urllib.request as u; u.urlopen("${site.url()}")`, {
    network: { allow: [site.host] },
  });
  assertHas(run, { success: false, rule: "network.loopback" });
});

test("a reload binds running sessions and open connections, and drops no session", async (t) => {
  t.after(() => server.reload(base));
  const agent = await Agent.start(t, server, site);
  await agent.show(`<script>window.socket = new WebSocket("ws://${site.host}")</script>`);
  await eventually(() => agent.evaluate("socket.readyState === WebSocket.OPEN"));
  const cdp = await Cdp.connect(agent.session.cdp_url);

  await server.reload({ ...base, network: { allow: [other.host] } });
  await eventually(() => agent.evaluate("socket.readyState === WebSocket.CLOSED"));
  assert.deepEqual([await reaches(agent, other), await reaches(agent, site)], [true, false]);
  await cdp.send("Browser.getVersion");

  await server.reload({ permit: { cdp: false }, "tiers.medium": { memory_mb: 100 } });
  assert.match((await cdp.closed).reason, /^forbidden: the policy does not permit CDP/);
  assert.equal(await agent.evaluate("1 + 1"), 2);
  assert.equal((await acme.request("GET", "/v1/status")).status, 401);
  const run = await coder(server).bash("true");
  assert.equal(
    (await server.audit({ run_id: run.id, type: "run_started" }))[0].basis.limits.memory_mb,
    100,
  );
});

test("a bad or empty file keeps the last policy, and says why", async (t) => {
  t.after(() => server.reload(base));
  assert.match(
    (await server.reload("[permit]\ncpd = true", REFUSED)).cause,
    /policy\.toml:2: permit\.cpd: unknown field/,
  );
  assert.match((await server.reload("", REFUSED)).cause, /is empty/);
  await assert.rejects(Cdp.connect(strict.ws), /403/);
  assert.match((await server.audit({ type: "policy_refused" }))[1].detail, /cpd/);
  assert.match(await server.get("/metrics"), /policy_reloads_total\{outcome="refused"\} 2/);
});

test("files cross only where the policy permits", async (t) => {
  const agent = await Agent.start(t, strict, site);
  assert.equal(agent.session.cdp_url, null);
  await agent.show(`<input type="file" id="f"><a id="d" download="a.txt" href="data:,x">Get</a>`);
  await strict.request("PUT", `${agent.route}/files/in.txt`, { body: "x" });
  assertHas((await agent.attempt({ type: "upload", ref: "#f", paths: ["in.txt"] })).body, {
    status: 403,
    rule: "permit.uploads",
  });
  assert.equal((await agent.act({ type: "click", ref: "#d" })).downloads[0].state, "failed");
  assert.deepEqual((await strict.get(`${agent.route}/files`)).items, [{ path: "in.txt", size: 1 }]);
  assert.equal(
    (await server.audit({ session_id: agent.session.id, type: "download_failed" }))[0].rule,
    "permit.downloads",
  );
});

test("a person can type, but neither copy nor paste, where the clipboard is not permitted", async (t) => {
  const browser = await personsBrowser();
  const agent = await Agent.start(t, strict, site);
  await agent.show(`<input id="f" value="kept" autofocus>`);
  const person = await Person.open(t, browser, agent.session.viewer_url, {
    permissions: ["clipboard-read", "clipboard-write"],
  });
  t.after(() => browser.close());
  const { page } = person;
  const refusals = async (count) =>
    eventually(
      async () =>
        (await server.audit({ session_id: agent.session.id, type: "request_denied" })).length ===
        count,
    );
  await page.evaluate(() => navigator.clipboard.writeText("outside"));
  await person.take();
  await page.keyboard.press("Control+v");
  await refusals(1);
  await person.sees("#toast", "does not permit copying and pasting");
  await page.keyboard.press("Home");
  await page.keyboard.type("I ");
  await page.keyboard.press("Control+a");
  await page.keyboard.press("Control+c");
  await refusals(2);
  assert.equal(await page.evaluate(() => navigator.clipboard.readText()), "outside");
  assert.match(await agent.text(), /I kept/);
  assertHas((await server.audit({ session_id: agent.session.id, type: "control_taken" }))[0], {
    link: "main",
    actor: strict.keyId,
  });
});

test("a tenant's tier and review cannot be loosened", async () => {
  const asked = await strict.request("POST", "/v1/exec", {
    body: { language: "bash", code: "", tier: "medium" },
  });
  assertHas(asked.body, { status: 403, rule: "exec.tier" });
  assertHas(await coder(strict).python("eval('1')"), {
    tier: "high",
    error_type: "SECURITY_VIOLATION",
  });
  assertHas(await coder(acme).python("eval('1')"), { tier: "medium", success: true });
  const handler = { language: "python", code: "def handler(_): return eval('1')" };
  const tool = { name: "t", description: "A tool.", input_schema: { type: "object" }, handler };
  const maker = await server.newKey({ tenant: "strict", scopes: ["tools"] });
  assert.equal((await maker.request("POST", "/v1/tools", { body: tool })).body.rule, "exec.review");
});

test("a kernel's runs follow a policy that has been tightened", async (t) => {
  t.after(() => server.reload(base));
  const kernel_id = (await server.request("POST", "/v1/kernels", { body: { language: "bash" } }))
    .body.id;
  const run = async (more) =>
    (await server.request("POST", "/v1/exec", { body: { kernel_id, code: "", ...more } })).body;
  await server.reload({ ...base, "tiers.medium": { network_mb: 0 } });
  assert.ok((await run()).success);
  assert.match((await run({ network: { allow: [site.host] } })).detail, /has no network/);
  await server.reload({ ...base, exec: { tier: "high" } });
  assert.equal((await run()).rule, "exec.tier");
});

test("policy check and policy explain say what the server would do", async () => {
  const file = join(scratch(), "p.toml");
  writeFileSync(
    file,
    `\ufeff[network]\r\ndeny = ["*.denied.test"]\r\n[tenants.a.network]\r\nallow = ["127.0.0.1:3000"]\r\n`,
  );
  assert.match(
    (await cli(["policy", "check", file])).stdout,
    /is valid[^]*\na +open +1 +1 +medium/,
  );
  for (const [url, tenant, code, words] of [
    ["http://127.0.0.1:3000/x", "a", 0, /^allowed: .* network\.allow \(127\.0\.0\.1:3000\)/],
    ["localhost:3000", "default", 1, /denied: .* network\.loopback/],
    ["https://x.denied.test/", "a", 1, /denied: .* network\.deny/],
    ["http://127.0.0.1:7878", "a", 1, /network\.own_listener/],
    ["file:///etc/passwd", "a", 2, /is about http/],
    ["localhost", "b", 2, /no tenant b/],
  ]) {
    const said = await cli(["policy", "explain", url, "--policy", file, "--tenant", tenant]);
    assert.match(said.stdout + said.stderr, words);
    assert.equal(said.code, code);
  }
  writeFileSync(file, "\n");
  assert.match((await cli(["policy", "check", file])).stderr, /is empty/);
  writeFileSync(file, "\n[limits]\nsessions = 0");
  assert.match(
    (await cli(["policy", "check", file])).stderr,
    /p\.toml:3: limits\.sessions: expected a whole number/,
  );
  await assert.rejects(Server.start({ args: ["--policy", file] }), /limits\.sessions/);
});

test(
  "a policy that could never be reloaded is refused at the start",
  { skip: !isRoot && "only root drops privileges" },
  async () => {
    const file = join(scratch(), "p.toml");
    writeFileSync(file, "# Nothing yet.");
    chmodSync(file, 0o600);
    await assert.rejects(
      Server.start({ args: ["--policy", file] }),
      /must be able to read the policy/,
    );
  },
);
