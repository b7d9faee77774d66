// The alerts and the dashboard in deploy/, against promtool and a real server's metrics.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";

import { coder, tiers } from "./support/code.js";
import { Server, scratch } from "./support/server.js";
import { Site } from "./support/site.js";

const path = (name) => fileURLToPath(new URL(`../deploy/${name}`, import.meta.url));
const [alerts, cases] = [path("prometheus/alerts.yml"), path("prometheus/alerts.test.yml")];
const dashboard = path("grafana/dashboard.json");

const text = (file) => readFileSync(file, "utf8");
const found = (text, pattern) => [...new Set([...text.matchAll(pattern)].map((hit) => hit[1]))];
const env = { PATH: `${process.env.PATH}:${path("../target/tools/promtool/usr/bin")}` };
const promtool = (...args) => execFileSync("promtool", args, { env, encoding: "utf8" });

test("every alert is valid, and has a case in which it fires and one in which it is quiet", () => {
  promtool("check", "rules", "--lint-fatal", alerts);
  promtool("test", "rules", cases);
  const names = found(text(alerts), /- alert: (\w+)/g);
  assert.deepEqual(found(text(cases), /alertname: (\w+)\s+exp_alerts:\n/g), names);
  assert.deepEqual(found(text(cases), /alertname: (\w+)\s+exp_alerts: \[\]/g), names);
});

test("every query of the dashboard parses", () => {
  const targets = JSON.parse(text(dashboard)).panels.flatMap((panel) => panel.targets);
  const rules = targets.map(({ expr }, index) => ({
    record: `query_${index}`,
    expr: expr.replaceAll(/\$__(rate_interval|range)/g, "5m"),
  }));
  const file = join(scratch(), "queries.yml");
  writeFileSync(file, JSON.stringify({ groups: [{ name: "dashboard", rules }] }));
  assert.match(promtool("check", "rules", file), new RegExp(` ${targets.length} rules found`));
});

test("a server declares every metric that they name", async (t) => {
  const [server, site] = [await Server.during(t, { config: tiers() }), await Site.start()];
  // A metric with labels is declared only once it has counted something.
  await server.end(await server.create());
  await server.request("POST", "/v1/sessions", { body: { min_isolation: "microvm" } });
  await coder(server).python(`from urllib.request import urlopen\nurlopen("${site.url()}")`);

  const endings = { counter: ["_total"], gauge: [""], histogram: ["_bucket", "_sum", "_count"] };
  const types = [...(await server.get("/metrics")).matchAll(/^# TYPE (\w+) (\w+)$/gm)];
  const declared = types.flatMap(([, name, type]) => endings[type].map((end) => name + end));
  const named = found(text(alerts) + text(dashboard), /\b(glovebox_\w+)/g);
  assert.deepEqual(
    named.filter((name) => !declared.includes(name)),
    [],
  );
});
