// Both SDKs as they are installed. Their cases are in `sdk/`, in their own languages.

import assert from "node:assert/strict";
import { cpSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";

import { Project, inCheckout } from "./support/sdk.js";
import { Server } from "./support/server.js";
import { Site } from "./support/site.js";

const site = await Site.start();
site.routes["/bearer"] = (request, _, response) =>
  response.end(request.headers.authorization === "Bearer open-sesame" ? "welcome" : "refused");
site.routes["/v1/status"] = (request, _, response) =>
  response.writeHead(503, { "retry-after": "7" }).end("<h1>A proxy's own page</h1>");
const server = await Server.start({ args: ["--allow", site.host] });
after(() => server.stop());

const project = new Project(server);
project.env.SITE = site.host;
cpSync(inCheckout("tests/sdk"), project.folder, { recursive: true });

async function nothingRuns() {
  assert.deepEqual((await server.get("/v1/sessions?state=running")).items, []);
  assert.equal((await server.get("/v1/status")).sessions_running, 0);
}

test("the generated files are current; `cargo xtask openapi` rewrites them", async () => {
  const copy = join(project.folder, "regenerated");
  cpSync(inCheckout("sdk"), copy, { recursive: true });
  await project.run(process.execPath, [inCheckout("sdk/generate/main.js"), copy]);
  const declarations = (sdk) => readdirSync(join(sdk, "typescript/types")).sort();
  assert.deepEqual(declarations(inCheckout("sdk")), declarations(copy));
  const files = declarations(copy).map((name) => `typescript/types/${name}`);
  for (const file of [...files, "python/glovebox_sdk/models.py"]) {
    const [kept, fresh] = [inCheckout("sdk"), copy].map((sdk) => readFileSync(join(sdk, file)));
    assert.ok(kept.equals(fresh), `sdk/${file} is stale`);
  }
});

test("the Python SDK", async (t) => {
  await project.installPython();
  await t.test("has types that accept its cases and refuse mistakes", async () => {
    const flags = ["--strict", "--cache-dir", inCheckout("target/mypy-sdk-tests")];
    assert.match(await project.python(["-m", "mypy", ...flags, "cases.py"]), /^Success/);
  });
  await t.test("passes its cases", async () => {
    await project.python(["cases.py"]);
    await nothingRuns();
  });
});

test("the TypeScript SDK", async (t) => {
  await project.installTypescript();
  await t.test("has types that accept its cases and refuse mistakes", async () => {
    assert.equal(await project.compile("cases.mts"), "");
  });
  await t.test("passes its cases", async () => {
    const report = await project.run(process.execPath, ["--test-reporter=tap", "cases.mjs"]);
    assert.match(report, /^# pass [1-9]/m);
    await nothingRuns();
  });
});
