// The unit, the AppArmor profiles, the default settings and the Compose files, each against the
// program that reads it. deploy-host.test.js runs them.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { isRoot, onlyIf } from "./support/backend.js";
import { coder, printed, tiers } from "./support/code.js";
import {
  apparmorIncludes,
  assertAreSettings,
  deployed,
  fromRoot,
  needs,
  program,
  tool,
  unitSetting,
} from "./support/deploy.js";
import { status } from "./support/host.js";
import { Server, binary, scratch } from "./support/server.js";

const text = (name) => readFileSync(deployed(name), "utf8");
const capabilities = unitSetting("CapabilityBoundingSet").map((name) => name.slice("CAP_".length));

function copy(name, content) {
  const path = join(scratch(), name);
  writeFileSync(path, content);
  return path;
}

test("systemd has no complaint about the unit", needs("systemd-analyze"), () => {
  const source = text("systemd/glovebox.service").replace("/usr/bin/glovebox", binary);
  const unit = copy("glovebox.service", source);
  // An unknown setting is only a warning.
  const verdict = spawnSync(program("systemd-analyze"), ["verify", unit], { encoding: "utf8" });
  assert.equal(verdict.status, 0, verdict.stderr);
  assert.doesNotMatch(verdict.stderr, /glovebox/);
  tool("systemd-analyze", ["security", "--offline=true", "--threshold=55", unit]);
});

test("the AppArmor profiles compile", needs("apparmor_parser"), (t) => {
  let source = text("apparmor/glovebox");
  if (/version [23]\./.test(tool("apparmor_parser", ["--version"]))) {
    t.diagnostic("this parser is older than 4, so the userns rules are left out");
    source = source.replace("abi/4.0", "abi/3.0").replaceAll("userns,", "");
  }
  const flags = ["--skip-kernel-load", "--skip-cache", "--config-file=/dev/null"];
  flags.push("--base", apparmorIncludes(), copy("glovebox", source));
  tool("apparmor_parser", flags);
  const names = tool("apparmor_parser", ["--names", ...flags]).split("\n");
  assert.ok(names.includes(unitSetting("AppArmorProfile")[0].slice(1)), names.join());
});

test("the default settings are valid, and so is each line that they leave out", async () => {
  const defaults = text("glovebox.toml");
  for (const source of [defaults, defaults.replaceAll(/^#(?=\w)/gm, "")]) {
    await assertAreSettings({ GLOVEBOX_CONFIG: copy("glovebox.toml", source) });
  }
});

test(
  "a jail has every layer with the unit's capabilities",
  onlyIf(isRoot, "not root"),
  async (t) => {
    const dataDir = scratch();
    const CAPABILITIES = capabilities.map((name) => `,+${name.toLowerCase()}`).join("");
    const server = await Server.during(t, {
      as: { binary: fromRoot("tests/support/confined.sh") },
      env: { SERVER: binary, DATA: dataDir, CAPABILITIES },
      config: tiers(),
      dataDir,
    });
    const held = (pid) =>
      BigInt(`0x${status(pid).CapPrm}`)
        .toString(2)
        .replaceAll("0", "").length;
    assert.deepEqual([server.launcher.pid, server.process.pid].map(held), [capabilities.length, 0]);

    assert.deepEqual((await server.create()).missing_layers, []);
    const run = await coder(server).bash("echo $((6 * 7))");
    assert.deepEqual([printed(run), run.missing_layers], ["42\n", []]);
  },
);

function compose(file, variables) {
  const flags = ["--file", deployed(`container/${file}`), "--env-file", "/dev/null"];
  const options = { env: { PATH: process.env.PATH, ...variables } };
  return JSON.parse(tool("docker-compose", [...flags, "config", "--format", "json"], options));
}

const passwords = { GLOVEBOX_API_KEY: "key", DATABASE_PASSWORD: "one", S3_PASSWORD: "two" };

test(
  "Compose gives each server the unit's capabilities, on loopback",
  needs("docker-compose"),
  () => {
    const { services } = compose("compose.fleet.yaml", passwords);
    const servers = [
      compose("compose.yaml").services.glovebox,
      services["node-1"],
      services["node-2"],
    ];
    for (const server of servers) {
      assert.deepEqual([server.cap_drop, server.cap_add], [["ALL"], capabilities.toSorted()]);
      assert.ok(server.read_only && !server.privileged);
      const udp = server.ports.find(({ protocol }) => protocol === "udp");
      const [address, port = udp.target] = server.environment.GLOVEBOX_VIEWER_ADVERTISE.split(":");
      assert.equal(`${address}:${port}`, `${udp.host_ip}:${udp.published}`);
    }
    const published = Object.values(services).flatMap(({ ports = [] }) => ports);
    assert.ok(published.every(({ host_ip }) => host_ip === "127.0.0.1"));
    assert.equal(new Set(published.map((port) => port.published + port.protocol)).size, 4);
    assert.notEqual(servers[1].volumes[0].source, servers[2].volumes[0].source);
  },
);

test("Compose's fleet has no default password", needs("docker-compose"), () => {
  for (const name of Object.keys(passwords)) {
    assert.throws(() => compose("compose.fleet.yaml", { ...passwords, [name]: "" }), RegExp(name));
  }
});

test("the server takes the settings of Compose's fleet", needs("docker-compose"), async () => {
  const { environment } = compose("compose.fleet.yaml", passwords).services["node-2"];
  // The entry point adds this.
  await assertAreSettings({ ...environment, GLOVEBOX_FLEET_ADVERTISE: "127.0.0.1" });
});
