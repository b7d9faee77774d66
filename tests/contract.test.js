// Schemathesis makes requests from the OpenAPI file, and checks the answers against it.

import assert from "node:assert/strict";
import { execFile, spawnSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";

import { coder } from "./support/code.js";
import { Server, scratch } from "./support/server.js";

const skip =
  (!process.env.TEST_FULL && "it is slow; pass --full") ||
  (spawnSync("schemathesis", ["--version"]).status !== 0 && "schemathesis is not on the PATH");

const CHECKS = [
  "not_a_server_error",
  "status_code_conformance",
  "content_type_conformance",
  "response_schema_conformance",
  "negative_data_rejection",
  "ignored_auth",
];

/** These wait for a person, or would end what the other requests are about. */
const LEFT_OUT = "request_human|end_session|end_kernel";

test(
  "every answer is as the OpenAPI file says, and no request breaks the server",
  { skip },
  async (t) => {
    const sessions = { pool: 0, max: 6, queue_wait_s: 0, idle_timeout_s: 3600 };
    const [server, folder] = [await Server.during(t, { config: { sessions } }), scratch()];
    const ids = {
      sessions: (await server.create()).id,
      kernels: (await server.request("POST", "/v1/kernels", { body: { language: "bash" } })).body
        .id,
      exec: (await coder(server).bash("echo 1 > a")).id,
    };
    const about = ([kind, id]) =>
      `[[operations]]\ninclude-path-regex = "^/v1/${kind}/"\nparameters = { id = "${id}" }\n`;
    // A page that cannot be loaded is a 502.
    const statuses = `[checks]\nnot_a_server_error.expected-statuses = ["2xx", "4xx", "502"]\nnegative_data_rejection.expected-statuses = ["4xx", "502"]\n`;
    writeFileSync(
      join(folder, "schemathesis.toml"),
      statuses + Object.entries(ids).map(about).join(""),
    );

    const flags = {
      url: server.url,
      header: `Authorization: Bearer ${server.key}`,
      checks: CHECKS,
      "exclude-operation-id-regex": LEFT_OUT,
      phases: "coverage,fuzzing",
      "max-examples": 30,
      "request-timeout": 150,
      seed: 1,
    };
    const document = fileURLToPath(new URL("../docs/openapi.json", import.meta.url));
    const words = [
      "run",
      document,
      ...Object.entries(flags).map(([name, value]) => `--${name}=${value}`),
    ];
    const { error, report } = await new Promise((resolve) => {
      execFile("schemathesis", words, { cwd: folder }, (error, report) =>
        resolve({ error, report }),
      );
    });
    assert.ok(!error, report);
    t.diagnostic(report.match(/\d+ generated.*/)[0]);
  },
);
