// Runs the manual's examples as they are written, with local addresses in place of theirs.

import assert from "node:assert/strict";
import { readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { after, describe, test } from "node:test";

import Browserbase from "@browserbasehq/sdk";
import CDP from "chrome-remote-interface";
import yaml from "js-yaml";
import { chromium } from "playwright-core";
import puppeteer from "puppeteer-core";
import Steel from "steel-sdk";

import { Agent } from "./support/agent.js";
import { coder, printed } from "./support/code.js";
import { Manual, invocation } from "./support/manual.js";
import { overStdio } from "./support/mcp.js";
import { dataDirWithDriver, registry, version } from "./support/playwright.js";
import { Project, inCheckout } from "./support/sdk.js";
import { Server, binary, scratch } from "./support/server.js";
import { Site } from "./support/site.js";
import { eventually } from "./support/wait.js";

const [manual, site, toolFile] = [new Manual(), await Site.start(), join(scratch(), "add.toml")];
site.routes["/"] = (_, __, response) =>
  response.setHeader("content-type", "text/html")
    .end(`<a href="/">1</a><a href="/">2</a><input aria-label="Word">
      <button>4</button><button>5</button><button>6</button><a href="/hello.html">Next</a>
      <a id="export" href="/hello.html" download>Export</a>`);

writeFileSync(toolFile, manual.example("code", "[handler]"));
const server = await Server.start({
  dataDir: dataDirWithDriver(),
  args: ["--allow", site.host],
  config: { exec: { tool_files: [toolFile], pool: 0 } },
  policy: "[tenants.billing]",
});
after(() => server.stop());

const project = new Project(server);
const promtool = inCheckout("target/tools/promtool/usr/bin");
Object.assign(project.env, {
  PATH: `${dirname(binary)}:${process.env.PATH}:${promtool}`,
  GLOVEBOX_DATA_DIR: server.dataDir,
  KEY: server.key,
});
const write = (name, text) => writeFileSync(join(project.folder, name), text);
const written = (name) => readFileSync(join(project.folder, name), "latin1");

function example(page, words) {
  return manual
    .example(page, words)
    .replaceAll("127.0.0.1:7878", `127.0.0.1:${server.port}`)
    .replaceAll("token=KEY", `token=${server.key}`)
    .replaceAll(/(https:\/\/|(?<=open ))example\.com/g, site.url("/"));
}

/** Returns what the script prints. Every command of it has to succeed. */
function sh(script, env) {
  const strict = 'curl() { command curl --fail --silent --show-error "$@"; }';
  return project.run("bash", ["-ec", `${strict}\n${script}`], env);
}

/** Runs `code` with the names in `scope`. */
function js(code, scope) {
  const AsyncFunction = (async () => {}).constructor;
  return new AsyncFunction(...Object.keys(scope), code)(...Object.values(scope));
}

/** The code, changed to return the value of each of its lines. */
const eachLine = (code) => `return [${code.replaceAll(/;( \/\/.*)?$/gm, ",")}]`;

const newest = async () => (await server.get("/v1/sessions")).items[0];

describe("clients", () => {
  test("the one line", async () => {
    await js(example("README", "launch()").replaceAll(/^(-.*|\+)/gm, ""), { chromium });
    assert.ok(site.requests.includes("/"));
    assert.equal((await server.ended(await newest())).end_reason, "disconnected");
  });

  test("the comparison's script", async () => {
    await js(example("comparison", "connectOverCDP"), { chromium });
    assert.equal((await server.ended(await newest())).end_reason, "disconnected");
  });

  test("Playwright's own protocol, and its code in a run", async (t) => {
    await js(example("playwright", "chromium.connect("), { chromium });
    assert.equal((await server.ended(await newest())).end_reason, "disconnected");

    const { id } = (await Agent.start(t, server)).session;
    const run = JSON.parse(await sh(example("playwright", "/v1/exec"), { SESSION: id }));
    assert.equal(printed(run), "\n");
    assert.equal((await server.get(`/v1/sessions/${id}/snapshot`)).url, site.url("/"));
  });

  test("Playwright Test connects", async () => {
    const folder = scratch();
    symlinkSync(inCheckout("tests/node_modules"), join(folder, "node_modules"));
    writeFileSync(
      join(folder, "home.spec.mjs"),
      `import { test } from "@playwright/test";
      test("home", ({ page }) => page.goto(${JSON.stringify(site.url())}));`,
    );
    const script = `cd ${folder}\n${example("playwright", "npx playwright test")}`;
    assert.match(await sh(script), /1 passed/);
  });

  test("drivers are added and listed", async () => {
    const npm = await registry({ "1.58.2": "old", [version]: "new" }, version);
    const env = { GLOVEBOX_DATA_DIR: scratch(), NPM_CONFIG_REGISTRY: npm.url("/") };
    const lines = (await sh(example("playwright", "playwright add"), env)).trim().split("\n");
    assert.deepEqual(lines.slice(-2), [version, "1.58.2"]);
  });

  test("a URL asks for fast mode", async (t) => {
    const fast = await Server.during(t, { config: { limits: { sessions_per_browser: 10 } } });
    await js(example("fast-mode", "min_isolation"), { chromium, url: fast.ws });
    assert.equal((await fast.get("/v1/sessions")).items[0].isolation, "shared");
  });

  test("three libraries connect", async () => {
    const scope = { chromium, puppeteer, CDP, url: server.ws };
    const clients = await js(eachLine(example("api", "puppeteer.connect")), scope);
    assert.equal((await server.get("/v1/status")).sessions_running, 3);
    await Promise.all(clients.map((client) => client.close()));
  });

  test("other services' clients connect", async () => {
    const scope = { Steel, Browserbase, puppeteer, key: server.key };
    const [steel, base, browser] = await js(eachLine(example("compat", "new Steel")), scope);
    assert.ok(Array.isArray((await steel.sessions.list()).sessions));
    assert.ok(Array.isArray(await base.sessions.list()));
    await (await browser).close();
  });

  test("an MCP client starts the server that the README names", async (t) => {
    const { command, args } = JSON.parse(example("README", "mcpServers")).mcpServers.glovebox;
    const { client, call } = await overStdio(command, args, project.env);
    t.after(() => client.close());
    assert.match(await call("navigate", { url: site.url() }), /Hello from the fixture/);
  });

  test("glovebox mcp takes session options", async (t) => {
    const flags = example("mcp", "--allow-only");
    const { client, call } = await overStdio("bash", ["-c", `exec ${flags}`], project.env);
    t.after(() => client.close());
    await assert.rejects(call("navigate", { url: site.url() }), /the rule session\.allow/);
    assert.match(await call("evaluate", { function: "() => navigator.language" }), /de-DE/);
  });

  test("glovebox mcp shares a folder", async (t) => {
    const command = `exec ${example("mcp", "--files")}`;
    const { client, call } = await overStdio("bash", ["-c", command], project.env);
    t.after(() => client.close());
    await call("navigate", { url: site.url("/") });
    await call("click", { target: "#export" });
    assert.match(written("Downloads/agent/hello.html"), /Hello from the fixture/);
  });

  test("a download is fetched", async (t) => {
    const { id, cdp_url } = (await Agent.start(t, server)).session;
    const page = (await chromium.connectOverCDP(cdp_url)).contexts()[0].pages()[0];
    await page.goto(site.url("/"));
    const scope = { page, id, api: server.url, headers: { authorization: `Bearer ${server.key}` } };
    const text = await js(`${example("agents", "waitForEvent")} return file.text()`, scope);
    assert.match(text, /Hello from the fixture/);
  });

  for (const [page, option, field, value] of [
    ["pausing", "pause_after_s", "pause_after_s", 30],
    ["profiles", "profile=", "profile", "shop"],
  ]) {
    test(`a URL asks for ${field}`, async () => {
      await js(example(page, option), { chromium, url: server.ws });
      assert.equal((await newest())[field], value);
      await server.end(await newest());
    });
  }
});

describe("requests", () => {
  test("a session with a network of its own", async () => {
    const session = JSON.parse(await sh(example("api", "curl")));
    assert.deepEqual([session.timeout_s, session.network.allow.length], [600, 2]);
    await server.end(session);
  });

  test("settings, and an action", async (t) => {
    const agent = await Agent.start(t, server, site, JSON.parse(example("api", "locale")));
    await agent.show(`<form action="/hello.html"><input name="item" aria-label="Item"></form>`);
    await agent.act(JSON.parse(example("agents", "Buy milk")));
    const seen = await agent.evaluate("[navigator.language, location.search]");
    assert.deepEqual(seen, ["de-DE", "?item=Buy+milk"]);
  });

  test("code", async () => {
    write("report.py", "print('a report')");
    assert.match(await sh(example("code", "curl")), /"stdout":"42\\n".*a report\n$/s);
  });

  test("code that calls a tool and the browser", async (t) => {
    const { id } = (await Agent.start(t, server)).session;
    const more = { session_id: id, tools: ["add", "browser"] };
    const run = await coder(server).python(example("code", "import glovebox"), more);
    assert.match(printed(run), /textbox "Word"/);
  });

  test("health and status", async () => {
    assert.match(await sh(example("operations", "healthz")), /^ok\n.*"sessions_running"/);
  });

  test("a session's audit records", async () => {
    const session = await server.create();
    const { items } = JSON.parse(await sh(example("audit", "curl"), { session: session.id }));
    assert.deepEqual([...new Set(items.map(({ session_id }) => session_id))], [session.id]);
    await server.end(session);
  });

  test("a PDF", async () => {
    await sh(example("compat", "curl"));
    assert.match(written("invoice.pdf"), /^%PDF/);
  });

  test("asking for a person", async () => {
    const session = await server.create();
    const asking = sh(example("viewer", "curl").replace("/ID/", `/${session.id}/`)).catch(String);
    const [asked] = await eventually(async () => {
      const events = await server.events(session, "human_requested");
      return events.length > 0 && events;
    });
    assert.equal(asked.reason, "Please log in");
    await server.end(session);
    await asking;
  });
});

describe("the command line", () => {
  test("browses, and a session is replayed", async () => {
    assert.match(await sh(example("agents", "glovebox open")), /Hello from the fixture/);
    assert.match(written("page.png"), /^.PNG/);
    const [, command] = example("audit", "$ glovebox").match(/^\$ (.*) ses_/);
    assert.match(await sh(`${command} ${(await newest()).id}`), /^Replayed as ses_\w+: \d steps/m);
  });

  test("prints what the README shows", async () => {
    for (const step of example("README", "$ glovebox").split(/^\$ /m).slice(1)) {
      const [command, ...shown] = step.split("\n");
      const output = await sh(command);
      assert.ok(output.endsWith(shown.filter((line) => line !== "...").join("\n")), output);
    }
  });

  test("lets sessions reach a local app", async (t) => {
    const command = example("network", "glovebox serve").replace("127.0.0.1:3000", site.host);
    const allowing = await Server.during(t, { args: invocation(command).args.slice(1) });
    const output = await sh(`glovebox open ${site.url()}`, { GLOVEBOX_URL: allowing.url });
    assert.match(output, /Hello from the fixture/);
  });

  test("restricts a session to one site", async () => {
    await sh(example("network", "sessions create"));
    const session = await newest();
    assert.deepEqual(session.network.allow, ["example.com", "*.example.com"]);
    await server.end(session);
  });

  test("prints a viewer's URL", async () => {
    assert.match(await sh(example("viewer", "sessions create")), /^viewer_url +http/m);
    await server.end(await newest());
  });

  test("pauses and resumes", async (t) => {
    const { session } = await Agent.start(t, server);
    const output = await sh(example("pausing", "sessions pause"), { session: session.id });
    assert.match(output, /^state +paused$.*^state +running$/ms);
  });

  test("manages sessions", async () => {
    const [create, ...rest] = example("api", "sessions end").split("\n");
    await sh(create);
    const session = await newest();
    assert.match(await sh(rest.join("\n").replaceAll("ID", session.id)), new RegExp(session.id));
    assert.equal((await server.ended(session)).end_reason, "deleted");
  });

  test("forks and rolls back", async (t) => {
    const { session } = await Agent.start(t, server);
    await sh(example("profiles", "rollback"), { session: session.id });
    assert.equal((await server.events(session, "rolled_back")).length, 1);
    assert.ok((await newest()).from_checkpoint);
    await server.end(await newest());
  });

  test("stores secrets", async () => {
    for (const name of ["password.txt", "token.txt"]) write(name, `the value in ${name}`);
    await sh(example("secrets", "secrets put shop"));
    const { items } = await server.get("/v1/secrets");
    assert.deepEqual(items.map(({ name }) => name).sort(), ["github", "shop"]);
  });

  test("verifies the audit log", async () => {
    const [{ hash }] = await server.audit();
    const output = await sh(example("audit", "audit export").replace("HASH", hash));
    assert.equal(output.match(/Every chain is whole/g).length, 2);
  });

  test("checks and explains a policy, and makes a key", async () => {
    // A name would be looked up. The server runs already.
    const local = (text) =>
      text.replace(/[\w*]+\.bank\.example/, site.host).replace(/^glovebox serve.*/m, "");
    write("policy.toml", local(example("policy", "[permit]")));
    assert.match(await sh(local(example("policy", "policy check"))), /^allowed: /m);
  });

  test("gives a session a scope, and writes one", async () => {
    const local = (words) => manual.example("scopes", words).replaceAll("bank.example", site.host);
    const { scope } = JSON.parse(local('"rules"'));
    const session = await server.create({ scope });
    assert.deepEqual(session.scopes[0].scope, scope);
    await server.end(session);

    const ids = [(await sh(local("--read-only"))).match(/ses_\w+/)[0]];
    const [create, ...rest] = local("scope suggest").split("\n");
    ids.push((await sh(create)).match(/ses_\w+/)[0]);
    const paying = `fetch("/pay/1", {method: "POST"}).then((response) => response.text())`;
    await server.request("POST", `/v1/sessions/${ids[1]}/actions`, {
      body: [
        { type: "navigate", url: site.url("/") },
        { type: "evaluate", expression: paying },
      ],
    });
    const network = { GLOVEBOX_NETWORK_ALLOW: site.host };
    const explained = await sh(rest.join("\n").replace("SESSION", ids[1]), network);
    assert.match(explained, /every scope allows POST \/pay\/1/);
    for (const id of ids) await server.end({ id });

    const policy = local("webhook");
    write("policy.toml", policy);
    const checked = await sh(`${policy.split("# ")[1]}glovebox policy check policy.toml 2>&1`);
    assert.match(checked, /^policy.toml is valid/);
  });

  test("backs up a folder", async () => {
    await sh(example("operations", "sqlite3").replaceAll("/var/lib/glovebox", server.dataDir));
    assert.match(written("backup/state/glovebox.db"), /^SQLite format 3/);
  });
});

describe("files", () => {
  for (const [page, words] of [
    ["code", "fallback"],
    ["configuration", "listen"],
    ["fast-mode", "[limits]"],
    ["network", "upstream"],
    ["viewer", "udp_listen"],
  ]) {
    test(`the settings in ${page}.md are read`, async () => {
      write("glovebox.toml", manual.example(page, words));
      const list = "glovebox sessions list --json --config glovebox.toml";
      assert.match(await sh(list), /ses_/);
    });
  }

  test("secrets in a policy are read", async () => {
    write("github.txt", "a token for the tests");
    write("policy.toml", example("secrets", "vault"));
    const vault = { GLOVEBOX_VAULT_URL: site.url(""), VAULT_TOKEN: "a-token" };
    assert.match(await sh("glovebox policy check policy.toml", vault), /policy\.toml/);
  });

  test("Prometheus takes its settings, and the alerts pass their tests", async () => {
    write("prometheus.yml", example("operations", "scrape_configs"));
    assert.match(await sh("promtool check config --syntax-only prometheus.yml"), /SUCCESS/);
    const alerts = example("operations", "promtool").replace("deploy", inCheckout("deploy"));
    assert.match(await sh(alerts), /SUCCESS/);
  });

  test("the autoscaler's rule finds the server's metric, and gives one value for each pod", async () => {
    const [{ seriesQuery, metricsQuery }] = yaml.load(example("deployment", "seriesQuery"));
    const [Series] = seriesQuery.split("{");
    assert.match(await server.get("/metrics"), RegExp(`^${Series} \\d+$`, "m"));
    // As prometheus-adapter fills them in.
    const fields = { Series, LabelMatchers: 'namespace="a",pod=~"0|1"', GroupBy: "pod" };
    const input_series = [
      { series: `${Series}{namespace="a",pod="0",instance="old"}`, values: "2" },
      { series: `${Series}{namespace="a",pod="0",instance="new"}`, values: "3" },
      { series: `${Series}{namespace="a",pod="1"}`, values: "5" },
      { series: `${Series}{instance="outside"}`, values: "7" },
    ];
    const promql_expr_test = [
      { expr: `count(${seriesQuery})`, exp_samples: [{ labels: "{}", value: 3 }] },
      {
        expr: metricsQuery.replaceAll(/<<\.(\w+)>>/g, (_, name) => fields[name]),
        exp_samples: [3, 5].map((value, pod) => ({ labels: `{pod="${pod}"}`, value })),
      },
    ];
    write("rule.yml", yaml.dump({ tests: [{ interval: "1m", input_series, promql_expr_test }] }));
    assert.match(await sh("promtool test rules rule.yml"), /SUCCESS/);
  });
});

describe("the SDKs", () => {
  test("in Python", async () => {
    await project.installPython();
    const [first, tool, routes] = ["Glovebox()\n", "def median", "import models"].map((words) =>
      example("sdks", words),
    );
    const inSession = routes.replaceAll(/^/gm, "    ");
    const last = 'print(median([1, 5, 9]), pdf[:4], link["access"])';
    write("manual.py", [first, inSession, tool, last].join("\n"));
    assert.match(await project.python(["manual.py"]), /textbox "Word".*\n5 b'%PDF' view\n$/s);
  });

  test("in Python, for a document and a computer-use model", async () => {
    const pdf = join(scratch(), "a.pdf");
    site.routes["/a.pdf"] = (_, __, response) => response.end(readFileSync(pdf));
    const page = site.page(
      `${"<button>1</button>".repeat(11)}<a href="/a.pdf" download>Price list</a>`,
    );
    const session = `from glovebox_sdk import Glovebox
box = Glovebox()
session = box.session()
session.act({"type": "navigate", "url": "${page}"})
with box.send("GET", f"/v1/sessions/{session.id}/pdf") as printed, open("${pdf}", "wb") as file:
    file.write(printed.read())`;
    const parts = [example("documents", "session.document"), example("computer-use", "computer")];
    write("agent.py", [session, ...parts, 'print(screen["cursor"])', "session.end()"].join("\n"));
    assert.match(await project.python(["agent.py"]), /Price list.*\[640, 216]/s);
  });

  test("in TypeScript", async () => {
    await project.installTypescript();
    const parts = ["await using", "ending", "type { Link }"].map((words) => example("sdks", words));
    const last = 'console.log(await ending({ path: "a.csv" }), pdf.type, link.access);';
    write("manual.mts", [...parts, last].join("\n"));
    await project.compile("manual.mts");
    const output = await project.run(process.execPath, ["manual.mjs"]);
    assert.match(output, /textbox "Word".*\n\.csv application\/pdf view\n$/s);
  });
});

/** Examples that are not run here, under the reason. */
const ELSEWHERE = {
  "package.test.js runs one, and the other runs these tests": [["README", "cargo xtask serve"]],
  "these start the tests themselves": [
    ["development", "node tests/gateway.test.js"],
    ["development", "the linters and the tests"],
    ["development", "cargo xtask test service"],
    ["selftest", "cargo build"],
  ],
  "package.test.js installs from a Git URL and from the .deb, into a system of its own": [
    ["README", "cargo install"],
    ["install", "the repository's URL"],
    ["install", "--features standalone"],
    ["install", "xtask package"],
    ["install", "with sudo, for the system service"],
    ["microvms", "image build"],
  ],
  "they change the host; deploy-host.test.js and deploy-files.test.js check what they install": [
    ["install", "systemctl"],
    ["deployment", "systemctl"],
    ["deployment", "apparmor_parser"],
  ],
  "they download a base image; deploy-host.test.js runs Compose with a stand-in": [
    ["deployment", "docker compose"],
    ["deployment", "docker push"],
  ],
  "launchers.test.js runs them": [
    ["chromium", "lighthouse"],
    ["chromium", "playwright test"],
  ],
  "certificates.test.js runs it": [["secrets", "client_certificate"]],
  "profile-imports.test.js runs it": [["profiles", "--from-browser"]],
  "proxies.test.js sends it": [["network", '"bypass"']],
  "deploy-cluster.test.js runs it": [["deployment", "helm install"]],
  "backup.test.js runs them": [
    ["fleet", "export"],
    ["fleet", "migrate"],
    ["operations", "pg_dump"],
  ],
  "cli.test.js runs it": [["pausing", "doctor"]],
  "viewer.test.js runs it": [["viewer", "<iframe"]],
  "audit.test.js runs it": [["operations", "OTEL"]],
  "selftest.test.js runs it on each backend": [
    ["selftest", "--backend"],
    ["selftest", "--report"],
    ["security", "selftest"],
  ],
  "it needs a release build and idle processors": [["performance", "xtask bench"]],
  "the tests of the SDKs above install them, without a registry": [["sdks", "pip install"]],
  "it needs a finding": [["development", "findings"]],
};

describe("the rest", () => {
  for (const [skip, examples] of Object.entries(ELSEWHERE)) {
    for (const [page, words] of examples) manual.example(page, words);
    test(examples.map(([page, words]) => `${page}.md's "${words}"`).join(", "), { skip });
  }

  test("no example is forgotten", () => assert.deepEqual(manual.unclaimed(), []));
});
