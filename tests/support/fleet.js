// Real PostgreSQL and S3 servers, and nodes that share them.

import assert from "node:assert/strict";
import { execFileSync, spawn, spawnSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { chmodSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";

import { Server, scratch } from "./server.js";

export const hasS3 = spawnSync("sh", ["-c", "command -v weed"]).status === 0;
export const NO_S3 = "SeaweedFS's weed is not on the PATH";

/** A loopback address of this process's own, so that the usual ports are free. */
const LOOPBACK = `127.${128 + (process.pid >> 16)}.${(process.pid >> 8) & 255}.${process.pid & 255}`;

/** A server that one of the scripts here runs. It keeps its data from one start to the next. */
class Scripted {
  constructor(name, address) {
    this.script = fileURLToPath(new URL(`${name}.sh`, import.meta.url));
    this.address = address;
    this.folder = scratch();
  }

  async start() {
    const stdio = ["pipe", "pipe", "inherit"];
    this.process = spawn(this.script, [this.folder, this.address], { stdio });
    this.exited = once(this.process, "exit");
    const [said] = await Promise.race([once(this.process.stdout, "data"), this.exited]);
    assert.equal(String(said), "ready\n", `${this.script} did not start`);
    return this;
  }

  stop() {
    this.process.stdin.end();
    return this.exited;
  }
}

export class Postgres extends Scripted {
  #count = 0;

  constructor(address = LOOPBACK) {
    super("postgres", address);
  }

  url(name) {
    return `postgres://glovebox:test-password@${this.address}:5432/${name}`;
  }

  /** The URL of a new database. */
  create() {
    const name = `test${this.#count++}`;
    psql(this.url("postgres"), `CREATE DATABASE ${name}`);
    return this.url(name);
  }
}

export class S3 extends Scripted {
  constructor(address = LOOPBACK) {
    super("s3", address);
  }

  get env() {
    return {
      AWS_ACCESS_KEY_ID: "test-access",
      AWS_SECRET_ACCESS_KEY: "test-secret",
      AWS_ENDPOINT: `http://${this.address}:8333`,
      AWS_ALLOW_HTTP: "true",
    };
  }
}

/** Runs one of PostgreSQL's own programs, and returns its output. */
export function postgresTool(name, ...args) {
  const versions = spawnSync("ls", ["/usr/lib/postgresql"]).status
    ? []
    : readdirSync("/usr/lib/postgresql");
  const folders = versions.map((version) => `/usr/lib/postgresql/${version}/bin`).reverse();
  const env = { PATH: [...folders, process.env.PATH].join(":") };
  return execFileSync(name, args, { env, encoding: "utf8" }).trim();
}

const psql = (url, sql) => postgresTool("psql", "-AtqX", "-c", sql, url);

export class Fleet {
  nodes = [];

  /** Without `s3`, blobs go to a folder. `options` are those of every node. */
  constructor(postgres, s3, options = {}) {
    this.options = options;
    this.keyFile = join(scratch(), "master.key");
    writeFileSync(this.keyFile, randomBytes(32).toString("hex"));
    const folder = scratch();
    chmodSync(folder, 0o777);
    this.env = {
      ...s3?.env,
      GLOVEBOX_STORE_DATABASE_URL: postgres.create(),
      GLOVEBOX_STORE_BLOBS_URL: s3 ? `s3://glovebox${folder}` : pathToFileURL(folder).href,
      GLOVEBOX_SECRETS_KEY_FILE: this.keyFile,
    };
  }

  /** Starts a node. Its `again` starts the same one on the same folder. */
  async start(name, { config = {}, env, ...rest } = {}) {
    const fleet = { node: name, listen: "127.0.0.1:0", lease_s: 12, ...config.fleet };
    const sessions = { pool: 0, ...this.options.config?.sessions, ...config.sessions };
    const node = await Server.start({
      ...this.options,
      ...rest,
      config: { ...this.options.config, ...config, fleet, sessions },
      env: { ...this.env, ...env },
    });
    this.nodes.push(node);
    const again = () => this.start(name, { config, env, ...rest, dataDir: node.dataDir });
    return Object.assign(node, { name, again });
  }

  sql(statement) {
    return psql(this.env.GLOVEBOX_STORE_DATABASE_URL, statement);
  }

  /** The name of a session's node. */
  nodeOf({ id }) {
    return this.sql(`SELECT node FROM sessions WHERE id = '${id}'`);
  }

  /** Returns how many sessions are open, plus the slots that count toward quotas. */
  slotsTaken() {
    const open = "SELECT count(*) FROM sessions WHERE ended_at IS NULL";
    return Number(this.sql(`SELECT (${open}) + sum(taken) FROM shares`));
  }

  stop() {
    return Promise.all(this.nodes.map((node) => node.stop()));
  }
}

/** `url`, as another node serves it. */
export function via(node, url) {
  return Object.assign(new URL(url), { host: new URL(node.url).host }).href;
}
