// Writes the SDKs' generated files from docs/openapi.json, into the checkout or into another copy
// of `sdk`.
//
//   node sdk/generate/main.js [FOLDER]

import { execFileSync } from "node:child_process";
import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

import { schemasOf } from "./schemas.js";

const NOTICE = "Generated from docs/openapi.json by `cargo xtask openapi`. Do not edit.";

const root = fileURLToPath(new URL("../..", import.meta.url));
const sdk = process.argv[2] ?? join(root, "sdk");
const schemas = schemasOf(JSON.parse(readFileSync(join(root, "docs/openapi.json"), "utf8")));

function python() {
  const flags = [
    "--input-file-type=openapi",
    "--output-model-type=typing.TypedDict",
    "--target-python-version=3.11",
    "--enum-field-as-literal=all",
    "--no-use-closed-typed-dict",
    "--use-double-quotes",
    "--formatters=builtin",
    `--custom-file-header="""${NOTICE}"""`,
    `--output=${join(sdk, "python/glovebox_sdk/models.py")}`,
  ];
  const input = JSON.stringify({ openapi: "3.1.0", paths: {}, components: { schemas } });
  execFileSync(join(root, "target/python/bin/datamodel-codegen"), flags, { input });
}

async function typescript() {
  const { compile } = createRequire(join(root, "tests/"))("json-schema-to-typescript");
  const $defs = JSON.parse(JSON.stringify(schemas).replaceAll("#/components/schemas/", "#/$defs/"));
  const properties = Object.fromEntries(
    Object.keys($defs).map((name) => [name, { $ref: `#/$defs/${name}` }]),
  );
  const models = await compile({ type: "object", properties, $defs }, "Models", {
    additionalProperties: false,
    bannerComment: `// ${NOTICE}`,
    ignoreMinAndMaxItems: true,
    style: { printWidth: 100, bracketSpacing: true },
  });
  const types = join(sdk, "typescript/types");
  rmSync(types, { recursive: true, force: true });
  mkdirSync(types);
  // A comment of one sentence needs one line, not three.
  writeFileSync(
    join(types, "models.d.ts"),
    models.replace(/\/\*\*\n *\* (.*)\n *\*\//g, "/** $1 */"),
  );

  // npm builds nothing when it installs a folder, so the declarations of the JSDoc are kept too.
  const tsc = [join(root, "tests/node_modules/.bin/tsc"), "--project", join(sdk, "typescript")];
  const emit = ["--noEmit", "false", "--declaration", "--emitDeclarationOnly"];
  execFileSync(process.execPath, [...tsc, ...emit, "--outDir", types], { stdio: "inherit" });
}

python();
await typescript();
