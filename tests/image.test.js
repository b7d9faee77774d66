// The guest image: building it, replacing it under a server, and choosing a backend without one.

import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import {
  chmodSync,
  existsSync,
  mkdirSync,
  readFileSync,
  readlinkSync,
  renameSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";

import { hasImage, imageDir, onlyIf } from "./support/backend.js";
import { Cdp } from "./support/cdp.js";
import { shell, withShell } from "./support/inside.js";
import { Server, binary, cli, scratch } from "./support/server.js";
import { eventually } from "./support/wait.js";

test("without an image, auto falls back to the jail and says why, and microVMs are refused", async (t) => {
  const env = { GLOVEBOX_IMAGE_DIR: join(scratch(), "none"), GLOVEBOX_QEMU_ACCEL: "auto" };
  const server = await Server.during(t, { args: ["--backend", "auto"], env });
  assert.match(server.stdout, /jail backend: not Firecracker, as .*; not QEMU on KVM, as /);
  const { status, body } = await server.request("POST", "/v1/sessions", {
    body: { min_isolation: "microvm" },
  });
  assert.deepEqual([status, body.code], [422, "isolation_unavailable"]);
  await assert.rejects(Server.start({ args: ["--backend", "firecracker"], env }), /To fix it/);
  assert.match((await cli(["image", "show"], env)).stderr, /glovebox image build/);
});

test("a package name cannot be an option or a pattern", async () => {
  for (const name of ["--help", "a,b", "?essential", "a b"]) {
    assert.match(
      (await cli(["image", "build", `--package=${name}`])).stderr,
      /expected a Debian name/,
    );
  }
});

/** Builds an image, in a process group of its own, with a stand-in for mmdebstrap that runs `script`. */
function buildWith(script) {
  const folder = scratch();
  const resolve = '[[ $* == *--simulate* ]] && echo "Inst a (1)" >&2 && exit';
  writeFileSync(join(folder, "mmdebstrap"), `#!/bin/bash\n${resolve}\n${script}`, { mode: 0o755 });
  const env = { PATH: `${folder}:${process.env.PATH}`, GLOVEBOX_IMAGE_DIR: join(folder, "images") };
  return spawnSync(binary, ["image", "build"], { env, detached: true, encoding: "utf8" });
}

describe("a build", onlyIf(hasImage, "`--full` builds an image"), () => {
  test("reads all that mmdebstrap writes, even after the archive's end", () => {
    const { stderr } = buildWith("head -c 10240 /dev/zero; sleep 0.5; head -c 512 /dev/zero");
    assert.match(stderr, /Making the initramfs/);
  });

  test("outlives an mmdebstrap that hangs up its process group, and says why it failed", () => {
    const { status, stderr } = buildWith("echo no space left >&2; kill -HUP 0");
    assert.equal(status, 1);
    assert.match(stderr, /mmdebstrap failed:\nno space left/);
  });
});

describe("the image", onlyIf(hasImage, "`--full` builds it"), () => {
  const inImage = (name) => join(imageDir, "current", name);
  const manifest = () => JSON.parse(readFileSync(inImage("manifest.json")));

  /** A folder of images, and a way to make another current. All share the real one's files. */
  function images() {
    const folder = scratch();
    chmodSync(folder, 0o755);
    const install = (id) => {
      mkdirSync(join(folder, id));
      symlinkSync(inImage("root"), join(folder, id, "root"));
      writeFileSync(
        join(folder, id, "manifest.json"),
        JSON.stringify({ ...manifest(), digest: id }),
      );
      symlinkSync(id, join(folder, "next"));
      renameSync(join(folder, "next"), join(folder, "current"));
      return id;
    };
    return { folder, install };
  }

  test("has a manifest of its versions and digests", async () => {
    const { stdout } = await cli(["image", "show", "--json"], { GLOVEBOX_IMAGE_DIR: imageDir });
    const { digest, files, packages } = JSON.parse(stdout);
    assert.ok(digest.startsWith(readlinkSync(join(imageDir, "current"))));
    assert.equal(
      files.vmlinux,
      createHash("sha256")
        .update(readFileSync(inImage("vmlinux")))
        .digest("hex"),
    );
    for (const name of [
      "chromium",
      "python3-numpy",
      "python3-pandas",
      "python3-matplotlib",
      "nodejs",
      "bash",
    ]) {
      assert.match(packages[name], /^\d/);
    }
    assert.equal(
      execFileSync("find", [inImage("root/"), "-type", "f", "-perm", "/6000"], {
        encoding: "utf8",
      }),
      "",
    );
  });

  test("runs in a jail, and is replaced while old sessions finish", async (t) => {
    const { folder, install } = images();
    const first = install("1".repeat(16));
    const env = { GLOVEBOX_IMAGE_DIR: folder };
    const server = await Server.during(t, {
      env,
      config: { jail: { image: true }, browser: withShell },
    });
    const old = await server.create({ browser: "full" });
    const tab = await (await Cdp.connect(old.cdp_url)).newTab();
    assert.equal(
      await shell(tab, "python3 -c 'import matplotlib.pyplot, numpy, pandas; print(42)' 2>&-"),
      "42",
    );

    const second = install("2".repeat(16));
    await eventually(() => server.log.includes("there is a new image"));
    const fresh = await server.create();
    assert.deepEqual([old.image, fresh.image], [first, second]);

    await t.test(
      "a build then finds nothing to do, and removes the old image once it is unused",
      onlyIf(process.env.TEST_FULL, "it asks Debian's mirror: pass --full"),
      async () => {
        assert.match((await cli(["image", "build"], env)).stdout, /up to date/);
        assert.ok(existsSync(join(folder, first)));
        await server.end(old);
        await cli(["image", "build"], env);
        assert.ok(!existsSync(join(folder, first)));
      },
    );
  });
});
