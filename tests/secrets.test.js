// Secrets that an agent uses, and cannot read.

import assert from "node:assert/strict";
import { spawn, spawnSync } from "node:child_process";
import { createHmac, randomBytes } from "node:crypto";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import http from "node:http";
import { join } from "node:path";
import { after, test } from "node:test";
import { gzipSync } from "node:zlib";

import { Agent } from "./support/agent.js";
import { backend, isRoot } from "./support/backend.js";
import { Cdp } from "./support/cdp.js";
import { assertHas, coder, printed, tiers } from "./support/code.js";
import { holders } from "./support/host.js";
import { Server, scratch } from "./support/server.js";
import { Site, certificates } from "./support/site.js";
import { eventually } from "./support/wait.js";

const issued = certificates();
const [bank, other, impostor] = await Promise.all(
  [issued, issued, certificates()].map((one) => Site.start(one.tls)),
);
const plain = await Site.start();
const config = {
  ...tiers(),
  secrets: { grant_s: 1 },
  network: {
    ca_certs: [issued.ca],
    allow: [bank, other, impostor, plain].map((site) => site.host),
  },
};
const policy = { "tenants.default.secrets.filed": { file: "filed.txt", hosts: [plain.host] } };
const server = await Server.start({ config, policy });
after(() => server.stop());
const { python, javascript } = coder(server);

/** Each site notes what it is sent, and says it back. */
for (const site of [bank, other, impostor, plain]) {
  site.seen = [];
  site.routes["/login"] =
    site.routes["/comment"] =
    site.routes["/api"] =
      ({ headers }, body, response) => {
        site.seen.push({ headers, body });
        response.writeHead(200, {
          "content-type": "text/html",
          "x-said": headers.authorization ?? "",
        });
        response.end(`<p>You sent ${body}${headers.authorization ?? ""}</p>`);
      };
}

async function put(name, binding, to = server) {
  const value = `v&${randomBytes(12).toString("hex")}`;
  const { status, body } = await to.request("PUT", `/v1/secrets/${name}`, {
    body: { value, ...binding },
  });
  assert.equal(status, 200, JSON.stringify(body));
  return binding.value ?? value;
}

const get = (url, name, header = "Authorization") => `import urllib.request as u
print(u.urlopen(u.Request("${url}", headers={"${header}": "Bearer {{secret:${name}}}"})).read().decode())`;
const form = (action) =>
  `<form method="post" action="${action}"><input name="note" id="note"><input name="password" id="password" type="password"><button>Send</button></form>`;
const both = (name) => [
  { type: "type", ref: "#note", text: `{{secret:${name}}}` },
  { type: "type", ref: "#password", text: `{{secret:${name}}}`, submit: true },
];

test("a login succeeds by placeholder, and the value is then found nowhere", async (t) => {
  const value = await put("pw", {
    hosts: [bank.host],
    field: { method: "POST", path: "/login", name: "password" },
  });
  const [agent, mark] = [await Agent.start(t, server, bank, { secrets: ["pw"] }), value.slice(2)];
  const [cdp, traffic] = [await Cdp.connect(agent.session.cdp_url), []];
  cdp.socket.on("message", (text) => traffic.push(`${text}`));
  const { targetInfos } = await cdp.send("Target.getTargets");
  const { sessionId } = await cdp.send("Target.attachToTarget", {
    targetId: targetInfos[0].targetId,
    flatten: true,
  });
  await cdp.send("Network.enable", {}, sessionId);

  await agent.show(form("/login"));
  const answer = await agent.act(both("pw"));
  assert.deepEqual(Object.fromEntries(new URLSearchParams(bank.seen.at(-1).body)), {
    note: "{{secret:pw}}",
    password: value,
  });
  assert.match(answer.changes, /You sent .*password=\{\{secret:pw\}\}/);
  assert.match(traffic.join(), /postData":"note=/);

  const [use] = await server.audit({ session_id: agent.session.id, type: "secret_used" });
  assertHas(use, { name: "pw", host: "127.0.0.1", port: bank.port, mode: "proxy" });
  const payloads = (await server.audit())
    .filter((record) => record.has_payload)
    .map(({ hash }) => server.get(`/v1/audit/${hash}/payload`));
  const shown = [
    answer,
    await agent.evaluate("document.body.outerHTML"),
    traffic,
    server.log,
    await server.audit(),
    await Promise.all(payloads),
    await server.events(agent.session),
    await server.get("/v1/secrets"),
    await server.get("/v1/secrets/pw"),
  ];
  shown.forEach((place, index) =>
    assert.ok(!JSON.stringify(place).includes(mark), `place ${index}`),
  );
  assert.deepEqual(server.filesWith(mark), []);

  await t.test(
    "nor in the guest's memory or files",
    { skip: !isRoot && "only root can read them" },
    () => {
      const guests =
        backend === "jail"
          ? server.processes().filter(({ pid }) => pid !== server.launcher.pid)
          : server.monitors();
      const [withPlaceholder, withValue] = holders(guests, ["{{secret:pw}}", mark]);
      assert.notDeepEqual(withPlaceholder, []);
      assert.deepEqual(withValue, []);
    },
  );
});

test("toward another host or route, or without being listed, it stays a placeholder", async (t) => {
  await put("pw", {
    hosts: [bank.host],
    field: { method: "POST", path: "/login", name: "password" },
  });
  const [listed, unlisted] = [
    await Agent.start(t, server, bank, { secrets: ["pw"] }),
    await Agent.start(t, server, bank),
  ];
  for (const [agent, site, path] of [
    [listed, other, "/login"],
    [listed, bank, "/comment"],
    [unlisted, bank, "/login"],
  ]) {
    site.seen = [];
    await agent.show(form(site.url(path)));
    await agent.act(both("pw"));
    assert.equal(new URLSearchParams(site.seen[0].body).get("password"), "{{secret:pw}}");
  }
  assert.match(
    (await server.request("POST", "/v1/sessions", { body: { secrets: ["none"] } })).body.detail,
    /no secret none/,
  );
});

test("code and tools reach a secret's host, where only the bound header gets it", async () => {
  const value = await put("api", { hosts: [bank.host, plain.host] });
  assert.equal(
    printed(await python(get(bank.url("/api"), "api"), { secrets: ["api"] })),
    "<p>You sent Bearer {{secret:api}}</p>\n",
  );
  assert.equal(bank.seen.at(-1).headers.authorization, `Bearer ${value}`);
  printed(await python(get(plain.url("/api"), "api", "X-Other"), { secrets: ["api"] }));
  assert.equal(plain.seen.at(-1).headers["x-other"], "Bearer {{secret:api}}");
  assertHas(await python(get(other.url("/api"), "api"), { secrets: ["api"] }), {
    rule: "session.allow",
  });
  const headers = `{ headers: { authorization: "{{secret:api}}" } }`;
  for (const site of [bank, plain]) {
    const get = `require("${site.scheme}").get("${site.url("/api")}", ${headers}, (reply) => reply.pipe(process.stdout))`;
    for (const code of [
      `console.log(await (await fetch("${site.url("/api")}", ${headers})).text())`,
      get,
    ]) {
      site.seen = [];
      assert.match(
        printed(await javascript(code, { secrets: ["api"] })),
        /You sent \{\{secret:api\}\}/,
      );
      assert.equal(site.seen[0].headers.authorization, value);
    }
  }
  assertHas(await javascript(`await fetch("${other.url()}")`), { rule: "exec.network" });

  const code = `def handler(_):\n  ${get(plain.url("/api"), "api").replace("\n", "\n  ")}\n  return 1`;
  const tool = {
    name: "t",
    description: "A tool.",
    input_schema: { type: "object" },
    tier: "medium",
    secrets: ["api"],
    handler: { language: "python", code },
  };
  await server.request("POST", "/v1/tools", { body: tool });
  assertHas((await server.request("POST", "/v1/tools/t/calls")).body, { result: 1 });
  assert.equal(plain.seen.at(-1).headers.authorization, `Bearer ${value}`);
});

test("nothing is sent unless the tunnel, the TLS name, the Host and the certificate agree", async () => {
  await put("api", { hosts: [bank.host, impostor.host] });
  const attempt = (port, name, host) =>
    python(
      `import os, socket, ssl, urllib.parse
proxy = urllib.parse.urlsplit(os.environ["HTTPS_PROXY"])
tunnel = socket.create_connection((proxy.hostname, proxy.port))
tunnel.sendall(b"CONNECT 127.0.0.1:${port} HTTP/1.1\\r\\n\\r\\n")
tunnel.recv(4096)
secure = ssl._create_unverified_context().wrap_socket(tunnel, server_hostname=${name})
secure.sendall(b"GET /api HTTP/1.1\\r\\nHost: ${host}\\r\\nAuthorization: {{secret:api}}\\r\\n\\r\\n")
assert b" 200 " in secure.recv(4096)`,
      { secrets: ["api"] },
    );
  bank.seen = [];
  assertHas(await attempt(bank.port, "'front.test'", bank.host), {
    success: false,
    rule: "secret.host",
  });
  assertHas(await attempt(bank.port, "None", "front.test"), {
    success: false,
    rule: "secret.host",
  });
  assertHas(await attempt(impostor.port, "None", impostor.host), {
    success: false,
    rule: "secret.certificate",
  });
  assert.deepEqual([bank.seen, impostor.seen], [[], []]);
  printed(await attempt(bank.port, "None", bank.host));
});

test("a reply that cannot be scrubbed is withheld", async () => {
  await put("api", { hosts: [plain.host] });
  plain.routes["/zipped"] = ({ headers }, _, response) =>
    response.writeHead(200, { "content-encoding": "gzip" }).end(gzipSync(headers.authorization));
  assertHas(await python(get(plain.url("/zipped"), "api"), { secrets: ["api"] }), {
    stdout: "",
    rule: "secret.message",
  });
});

test("a running session follows a change of the value or its file, and its deletion", async (t) => {
  await put("api", { hosts: [plain.host] });
  const agent = await Agent.start(t, server, plain, { secrets: ["api", "filed"] });
  await agent.show("");
  const sent = async (name) => {
    const status = await agent.evaluate(
      `fetch("/api", { headers: { authorization: "{{secret:${name}}}" } }).then((r) => r.status)`,
    );
    return status === 200 ? plain.seen.at(-1).headers.authorization : status;
  };
  for (const _ of [1, 2])
    assert.equal(await put("api", { hosts: [plain.host] }), await sent("api"), `round ${_}`);
  assert.equal((await server.cli(["secrets", "delete", "api"])).code, 0);
  assert.equal(await sent("api"), "{{secret:api}}");

  assert.equal(await sent("filed"), 403);
  assert.equal(
    (await server.events(agent.session, "network_denied"))[0].rule,
    "secret.unavailable",
  );
  for (const [saved, value] of [
    ["first\n", "first"],
    ["\ufeffsecond\r\n", "second"],
  ]) {
    server.writeBesidePolicy("filed.txt", saved);
    await eventually(async () => (await sent("filed")) === value);
  }
  assert.match((await server.cli(["secrets", "delete", "filed"])).stderr, /declared in the policy/);
});

test("a typed secret and a TOTP code go to the bound origin only, and are masked", async (t) => {
  const value = await put("typed", { hosts: [bank.host], mode: "type", allow_scripts: true });
  await put("code", {
    hosts: [bank.host],
    mode: "totp",
    allow_scripts: true,
    value: "GEZD GNBV GY3T QOJQ GEZD GNBV GY3T QOJQ",
  });
  const agent = await Agent.start(t, server, bank, { secrets: ["typed", "code"] });
  const page = `<input id="f" oninput="document.title = value; console.log(value); navigator.sendBeacon('/api', value)">`;
  const type = (name) => agent.attempt({ type: "type", ref: "#f", text: `{{secret:${name}}}` });

  await agent.act({ type: "navigate", url: other.page(page) });
  assertHas((await type("typed")).body, { status: 403, rule: "secret.host" });
  await agent.show(page);
  const answer = (await type("typed")).body;
  await eventually(() => bank.seen.at(-1).body === value);
  assert.equal(answer.title, "{{secret:typed}}");
  const shown = [
    answer,
    await agent.text(),
    await agent.evaluate("f.value"),
    await server.get(`${agent.route}/console`),
    await server.events(agent.session),
    server.log,
  ];
  shown.forEach((place, index) =>
    assert.ok(!JSON.stringify(place).includes(value.slice(2)), `place ${index}`),
  );

  // A snapshot's line ends after 1,200 characters.
  await agent.evaluate(`document.body.append("x".repeat(1196) + f.value)`);
  assert.match((await agent.text()).replace(/"\n *- text "/g, ""), /x{1196}\{\{secret:typed}}/);

  assert.equal((await type("code")).body.title, "{{secret:code}}");
  const codes = [-1, 0].map((steps) => {
    const counter = Buffer.alloc(8);
    counter.writeUInt32BE(Math.floor(Date.now() / 30_000) + steps, 4);
    const mac = createHmac("sha1", "12345678901234567890").update(counter).digest();
    return `${(mac.readUInt32BE(mac[19] & 15) & 0x7fffffff) % 1e6}`.padStart(6, "0");
  });
  await eventually(() => codes.includes(bank.seen.at(-1).body));
});

test("a page around the bound one cannot take a typed secret, and a short one is hidden", async (t) => {
  await put("pin", { hosts: [bank.host], mode: "type", allow_scripts: true, value: "4821" });
  const agent = await Agent.start(t, server, other, { secrets: ["pin"] });
  const framed = bank.page(
    `<label>PIN <input oninput="navigator.sendBeacon('/api', value)"></label>`,
  );
  const frame = `<input id="x" oninput="document.title = 'taken'"><iframe src="${framed}"></iframe>`;
  for (const slowly of [false, true]) {
    await agent.show(frame);
    bank.seen = [];
    const typing = { type: "type", ref: await agent.ref("PIN"), text: "{{secret:pin}}", slowly };
    assert.doesNotMatch((await agent.act(typing)).changes, /4821/);
    await eventually(() => bank.seen.some(({ body }) => body === "4821"));
    await agent.evaluate("void setInterval(() => x.focus())");
    await agent.attempt({ ...typing, timeout_ms: 1000 });
    assert.equal(await agent.evaluate("x.value"), "");
  }
  const { results } = await agent.act([{ type: "type", ref: "#x", text: "{{secret:pin}}" }]);
  assert.equal(results[0].rule, "secret.host");
  assert.equal(
    (await server.audit({ session_id: agent.session.id, type: "action" }))[0].rule,
    "secret.host",
  );
});

test("no piece of a typed secret shows where a text is shortened", async (t) => {
  const value = `${randomBytes(70).toString("hex")}  ${randomBytes(8).toString("hex")}`;
  await put("long", { hosts: [bank.host], mode: "type", allow_scripts: true, value });
  const agent = await Agent.start(t, server, bank, { secrets: ["long"] });
  await agent.show(`<input id="f" aria-label="Key"><div id="mirrors"></div><textarea id="t"></textarea><script>
    f.oninput = ({ target: { value } }) => {
      const lengths = [0, 20, 34, 36, 38, 39];
      mirrors.innerHTML = lengths.map((n) => "<p>" + "-".repeat(n) + value + "<input></p>").join("");
      mirrors.append(value.slice(0, 20) + "...");
      t.value = "-".repeat(1997) + value;
      console.log({ value });
    };
  </script>`);
  const typed = await agent.act({ type: "type", ref: "#f", text: "{{secret:long}}" });
  const shown = JSON.stringify([
    typed.changes,
    await agent.text(),
    (await server.get(`${agent.route}/console`)).items.map(({ text }) => text),
  ]);
  assert.match(shown, /hint=\\"near \{\{secret:long}}/);
  for (const piece of [`-${value[0]}`, value.slice(0, 6), value.slice(-6)]) {
    assert.ok(!shown.includes(piece), `${piece} is in ${shown}`);
  }
});

test("a secret that could not work is refused, and no error repeats its value", async () => {
  for (const [more, words] of [
    [{ hosts: [] }, /1 to 32 hosts/],
    [{ hosts: ["*.a.test"] }, /many hosts/],
    [{ header: "Host" }, /carries a credential/],
    [{ value: "hunter2\r\nx: y" }, /one line/],
    [{ value: ["hunter2"] }, /must be text/],
    [{ mode: "totp", value: "hunter2!" }, /base32/],
    [{ header: "a", field: { method: "POST", path: "/", name: "a" } }, /not both/],
  ]) {
    const { body } = await server.request("PUT", "/v1/secrets/bad", {
      body: { value: "hunter2", hosts: ["a.test"], ...more },
    });
    assert.match(body.detail, words);
    assert.doesNotMatch(body.detail, /hunter2/);
  }
});

test("a new master key keeps secrets and payloads, and the old one opens nothing", async (t) => {
  const options = { config: { ...config, sessions: { pool: 0 } } };
  const first = await Server.during(t, options);
  assert.match(
    (await first.cli(["secrets", "put", "api", "--host", plain.host], "piped\n")).stdout,
    /\{\{secret:api\}\} +stored/,
  );
  const [run, file] = [await coder(first).bash("echo before"), join(first.dataDir, "master.key")];
  const old = readFileSync(file);
  assert.match((await first.cli(["secrets", "rotate-key"])).stderr, /stop the server/);
  await first.stop();
  assert.equal((await first.cli(["secrets", "rotate-key"])).code, 0);

  const again = { ...options, dataDir: first.dataDir };
  const second = await Server.during(t, again);
  printed(await coder(second).python(get(plain.url("/api"), "api"), { secrets: ["api"] }));
  assert.equal(plain.seen.at(-1).headers.authorization, "Bearer piped");
  const [record] = await second.audit({ run_id: run.id });
  assert.equal((await second.get(`/v1/audit/${record.hash}/payload`)).observed.stdout, "before\n");
  await second.stop();
  writeFileSync(file, old);
  await assert.rejects(Server.start(again), /no master key opens/);
});

test(
  "a secret is read on demand from a real Vault",
  { skip: spawnSync("vault", ["version"]).status !== 0 && "vault is not on the PATH" },
  async (t) => {
    const probe = http.createServer().listen(0, "127.0.0.1");
    await once(probe, "listening");
    const address = `127.0.0.1:${probe.address().port}`;
    probe.close();
    const flags = [
      "server",
      "-dev",
      "-dev-no-store-token",
      "-dev-root-token-id=root",
      `-dev-listen-address=${address}`,
    ];
    const vault = spawn("vault", flags, {
      stdio: "ignore",
      env: { PATH: process.env.PATH, HOME: scratch() },
    });
    t.after(() => vault.kill("SIGKILL"));
    const write = (path, body) =>
      fetch(`http://${address}/v1/${path}`, {
        method: "POST",
        headers: { "x-vault-token": "root" },
        body: JSON.stringify(body),
      }).then(
        ({ ok }) => ok,
        () => false,
      );
    await eventually(() => write("secret/data/app", { data: { token: "from-vault" } }), 120);
    assert.ok(
      (await write("sys/mounts/old", { type: "kv" })) &&
        (await write("old/app", { token: "version-1" })),
    );

    const declare = (name, path) =>
      `[tenants.default.secrets.${name}]\nvault = { path = "${path}", key = "token" }\nhosts = ["${plain.host}"]\n`;
    const own = await Server.during(t, {
      config: { ...config, sessions: { pool: 0 }, vault: { url: `http://${address}` } },
      env: { VAULT_TOKEN: "root" },
      policy: declare("new", "secret/data/app") + declare("old", "old/app"),
    });
    const use = (name) => coder(own).python(get(plain.url("/api"), name), { secrets: [name] });
    const sent = async (name) =>
      printed(await use(name)) && plain.seen.at(-1).headers.authorization;
    assert.deepEqual(
      [await sent("new"), await sent("old")],
      ["Bearer from-vault", "Bearer version-1"],
    );
    await write("secret/data/app", { data: { token: "rotated" } });
    assert.equal(await sent("new"), "Bearer rotated");
    vault.kill("SIGKILL");
    await once(vault, "exit");
    assertHas(await use("new"), { success: false, rule: "secret.unavailable" });
    assert.deepEqual(own.filesWith("from-vault"), []);
  },
);
