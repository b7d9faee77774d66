// The operator's unpacked extensions, in the sessions that ask for them.

import assert from "node:assert/strict";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";

import { Agent } from "./support/agent.js";
import { assertHas } from "./support/code.js";
import { Server, scratch } from "./support/server.js";
import { Site } from "./support/site.js";
import { eventually } from "./support/wait.js";

const [site, other, folder] = [await Site.start(), await Site.start(), scratch()];
for (const name of ["one", "two", "worn"]) {
  const manifest = {
    manifest_version: name === "worn" ? 2 : 3,
    name,
    version: "1",
    background: { service_worker: "worker.js" },
    host_permissions: ["<all_urls>"],
    content_scripts: [{ matches: ["<all_urls>"], js: ["scripts/mark.js"] }],
  };
  mkdirSync(join(folder, name, "scripts"), { recursive: true });
  writeFileSync(join(folder, name, "manifest.json"), JSON.stringify(manifest));
  writeFileSync(join(folder, name, "scripts/mark.js"), `document.body.append("[${name}]")`);
  writeFileSync(join(folder, name, "worker.js"), `fetch("${other.url()}")`);
}
const server = await Server.start({
  args: ["--allow", site.host],
  config: { browser: { extensions_dir: folder } },
});
after(() => server.stop());

test("those that are named run from the first page on, under the session's network rules", async (t) => {
  const agent = await Agent.start(t, server, site, { settings: { extensions: ["two"] } });
  assertHas(agent.session, { browser: "full", start: "cold" });
  await agent.show("<p>Page</p>");
  assert.equal(await agent.evaluate("document.body.textContent"), "Page[two]");
  const denial = await eventually(
    async () => (await server.events(agent.session, "network_denied"))[0],
  );
  assert.deepEqual([denial.port, other.connections], [other.port, 0]);

  const plain = await Agent.start(t, server, site, { browser: "full" });
  await plain.show("<p>Page</p>");
  assert.equal(await plain.evaluate("document.body.textContent"), "Page");
});

test("an unknown one, one that does not load, and the headless shell are refused by name", async () => {
  for (const [body, detail] of [
    [{ settings: { extensions: ["../one"] } }, /no "..\/one".*"one", "two"/],
    [{ settings: { extensions: ["one", "worn"] } }, /"worn" does not load: \w/],
    [{ settings: { extensions: ["one"] }, browser: "headless" }, /need the full browser/],
  ]) {
    assert.match((await server.request("POST", "/v1/sessions", { body })).body.detail, detail);
  }
});

test("a folder that is no extension stops the server, and is named", async () => {
  const config = { browser: { extensions_dir: join(folder, "one") } };
  await assert.rejects(
    Server.start({ config }),
    /extensions_dir: .*scripts: it has no manifest.json/,
  );
});
