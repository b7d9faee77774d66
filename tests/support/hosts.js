// Hosts on a cable or a switch, as network namespaces that go when the test does.

import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";

import { scratch } from "./server.js";

export const [NEAR, FAR] = ["192.0.2.1", "192.0.2.2"];

/** Runs this test file again in a network namespace of its own, and ends as that does. */
export function enterOwnNetwork() {
  if (process.env.TEST_OWN_NETWORK) return;
  const command = ["--net", process.execPath, ...process.execArgv, process.argv[1]];
  const env = { ...process.env, TEST_OWN_NETWORK: "1" };
  process.exit(spawnSync("unshare", command, { env, stdio: "inherit" }).status ?? 1);
}

const run = (script, input) => execFileSync("sh", ["-ec", script], { input });

/** Makes the far host, and connects this one to it. */
export async function farHost() {
  const host = await newHost(FAR, "near");
  run(`ip address add ${NEAR}/24 dev near`);
  return host;
}

/** Makes a host for each address, all on one switch with this one, which has the addresses `own`. */
export async function switchedHosts(own, addresses) {
  run("ip link add name switch type bridge; ip link set dev switch up");
  for (const address of own) run(`ip address add ${address}/24 dev switch`);
  const hosts = [];
  for (const [index, address] of addresses.entries()) {
    hosts.push(await newHost(address, `port${index}`));
    run(`ip link set dev port${index} master switch`);
  }
  return hosts;
}

/** `cable` is this host's end of the new one's cable. */
async function newHost(address, cable) {
  const holder = spawn("unshare", ["--net", "sh", "-c", "echo; exec cat"]);
  await once(holder.stdout, "data");
  const there = `nsenter --target ${holder.pid} --net`;
  run(`ip link set lo up
    ip link add name ${cable} type veth peer name far netns ${holder.pid}
    ip link set dev ${cable} up
    ${there} ip link set lo up
    ${there} ip address add ${address}/24 dev far
    ${there} ip link set dev far up
    ${there} ip route add default via ${NEAR}`);
  return {
    address,
    /** A program that runs `program` there. */
    wrapper(program) {
      const path = join(scratch(), "run");
      writeFileSync(path, `#!/bin/sh\nexec ${there} '${program}' "$@"\n`, { mode: 0o755 });
      return path;
    },
    /** Drops the arriving packets that match an nftables expression, or with none, no packets. */
    drop(match) {
      const chain = `chain arriving { type filter hook input priority 0; ${match ? `${match} drop;` : ""} }`;
      run(`${there} nft --file -`, `flush ruleset\ntable inet test {\n${chain}\n}\n`);
    },
    /** Drops all packets to and from these addresses. `drop()` ends that. */
    cutOffFrom(addresses) {
      const chain = (hook, side) =>
        `chain ${hook}_cut { type filter hook ${hook} priority 0; ip ${side} { ${addresses} } drop; }`;
      const chains = `${chain("input", "saddr")}\n${chain("output", "daddr")}`;
      run(`${there} nft --file -`, `table inet cut {\n${chains}\n}\n`);
    },
    /** Slows the cable towards it, or with no rate, stops doing so. */
    slow(rate) {
      if (rate) run(`tc qdisc replace dev ${cable} root tbf rate ${rate} burst 16k latency 1s`);
      else run(`tc qdisc delete dev ${cable} root`);
    },
    close: () => holder.stdin.end(),
  };
}
