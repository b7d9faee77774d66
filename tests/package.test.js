// Both ways to install, each into a new system that has no checkout. Cargo installs the last
// commit, and the .deb is made from the working tree. Last, serving from the checkout itself.

import assert from "node:assert/strict";
import { existsSync, mkdirSync, readFileSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { describe, test } from "node:test";
import { fileURLToPath, pathToFileURL } from "node:url";

import { chromium } from "playwright-core";

import { isRoot, onlyIf } from "./support/backend.js";
import { coder, printed, tiers } from "./support/code.js";
import { read } from "./support/host.js";
import { Server, scratch } from "./support/server.js";
import { Site } from "./support/site.js";
import { System, run } from "./support/system.js";
import { Person, personsBrowser } from "./support/viewer.js";

const checkout = fileURLToPath(new URL("..", import.meta.url));
const target = resolve(checkout, process.env.CARGO_TARGET_DIR ?? "target");
const cargoHome = process.env.CARGO_HOME ?? join(homedir(), ".cargo");

const obstacle = [
  [process.env.TEST_FULL, "it makes release builds and asks Debian's mirror: pass --full"],
  [isRoot, "making a system to install into needs root"],
  [existsSync("/etc/debian_version"), "the systems are made on Debian or Ubuntu"],
].find(([holds]) => !holds)?.[1];

/** Build scripts watch the others, which `cargo xtask` hands down. */
const inherited = Object.entries(process.env).filter(
  ([name]) => !/^CARGO_(PKG|MANIFEST)_/.test(name),
);

/** All builds use one target folder, so the dependencies are compiled once. */
const cargoEnv = { ...Object.fromEntries(inherited), CARGO_TARGET_DIR: target };
const cargo = (...args) => run("cargo", args, { cwd: checkout, env: cargoEnv });

/** Installs from a clone's URL, and then deletes the clone and Cargo's copies of it. */
async function cargoInstall() {
  const [name, root] = ["glovebox-package-test", scratch()];
  const clone = join(target, name);
  rmSync(clone, { recursive: true, force: true });
  await run("git", ["clone", "--bare", checkout, clone]);
  // Cargo takes a Git source for unchanged, and would install the checkout's last release build.
  await cargo("clean", "--release", "--workspace");
  try {
    const url = pathToFileURL(clone).href;
    await cargo("install", "--locked", "--git", url, "--root", root, "glovebox");
  } finally {
    const copies = ["git/db", "git/checkouts"]
      .map((folder) => join(cargoHome, folder))
      .filter(existsSync)
      .flatMap((folder) => readdirSync(folder).map((entry) => join(folder, entry)))
      .filter((path) => path.includes(`/${name}-`));
    [clone, ...copies].forEach((path) => rmSync(path, { recursive: true }));
  }
  assert.deepEqual(readdirSync(join(root, "bin")), ["glovebox", "glovebox-chromium"]);
  return join(root, "bin/glovebox");
}

/** Returns the new image's digest. */
async function buildImage(system, user) {
  assert.match(await system.sh("glovebox image build", user), /^The image \w+ is in place/);
  const { digest, packages } = JSON.parse(await system.sh("glovebox image show --json", user));
  assert.match(packages.chromium, /^\d/);
  return digest;
}

/** Drives a session with Playwright, watches it in the viewer, runs code, and returns the session. */
async function assertServes(t, system, user, dataDir) {
  await system.sh(`test ! -e '${checkout}'; test ! -e '${cargoHome}/git'`);
  const [site, person] = [await Site.start(), await personsBrowser()];
  const options = { args: ["--allow", site.host], config: tiers() };
  const server = await Server.start({ ...system.server(user, dataDir), ...options });
  try {
    const session = await server.create();
    const page = await (await chromium.connectOverCDP(session.cdp_url)).contexts()[0].newPage();
    const paint = "document.body.style.background = 'rgb(20, 160, 70)'";
    await page.goto(site.page(`<button onclick="${paint}">Paint</button>`));

    await t.test("the viewer shows what Playwright does", async (t) => {
      const viewer = await Person.watch(t, person, session.viewer_url);
      await viewer.seesColour([255, 255, 255]);
      await page.getByRole("button", { name: "Paint" }).click();
      await viewer.seesColour([20, 160, 70]);
    });

    await t.test("code runs in each language, and from the command line", async () => {
      const { python, javascript, bash } = coder(server);
      assert.equal(printed(await python("print(6 * 7)")), "42\n");
      assert.equal(printed(await javascript("console.log(6 * 8)")), "48\n");
      assert.equal(printed(await bash("echo $((6 * 9))")), "54\n");
      writeFileSync(system.path("/tmp/script.py"), "print(2 ** 10)");
      assert.equal(await system.sh("glovebox run /tmp/script.py", user), "1024\n");
    });
    return session;
  } finally {
    await person.close();
    await server.stop();
  }
}

describe("installing", onlyIf(!obstacle, obstacle), () => {
  test("by Cargo from a Git URL, as an ordinary user on a host without Chromium", async (t) => {
    const program = await cargoInstall();
    const system = await System.during(t);
    const tools = "mmdebstrap erofs-utils debian-archive-keyring uidmap libnss3-tools";
    await system.sh(`apt-get install -y --no-install-recommends ${tools}`);
    await system.sh("useradd --create-home --user-group --uid 54321 person");
    await system.sh("mkdir -p ~/.cargo/bin", "person");
    system.copy(program, "/home/person/.cargo/bin/glovebox");

    const digest = await buildImage(system, "person");
    const session = await assertServes(t, system, "person", "/home/person/.local/share/glovebox");
    assert.equal(session.image, digest);
  });

  test("by apt from the .deb", async (t) => {
    const deb = (await cargo("xtask", "package")).trim();
    const system = await System.during(t);
    const has = (path) => existsSync(system.path(path));
    const [SETTINGS, DATA] = ["/etc/glovebox/glovebox.toml", "/var/lib/glovebox"];
    const ENABLED = "/etc/systemd/system/multi-user.target.wants/glovebox.service";
    const keys = () =>
      ["admin.key", "master.key"].map((name) => read(system.path(`${DATA}/${name}`)));

    /** Runs a command as if systemd were running, and returns what was asked of the service. */
    const askedOfSystemd = async (command) => {
      mkdirSync(system.path("/run/systemd/system"), { recursive: true });
      const standIn = '#!/bin/sh\necho "$*" >>/tmp/asked\n';
      writeFileSync(system.path("/usr/sbin/systemctl"), standIn, { mode: 0o755 });
      writeFileSync(system.path("/tmp/asked"), "");
      await system.sh(command);
      const asked = read(system.path("/tmp/asked"));
      return asked.match(/\b(enable|(try-)?restart|start|stop)(?= glovebox)/g) ?? [];
    };

    system.copy(deb, "/tmp/glovebox.deb");
    // No daemon that comes with the dependencies may start.
    writeFileSync(system.path("/usr/sbin/policy-rc.d"), "#!/bin/sh\nexit 101\n", { mode: 0o755 });
    assert.match(await system.sh("apt-get install -y /tmp/glovebox.deb"), /glovebox doctor/);
    assert.match(await system.sh("glovebox-chromium --help"), /^Stands in for Chromium/);

    await t.test("it has completions, a manual and a unit, and starts nothing", async () => {
      assert.equal(await system.sh("dpkg --verify glovebox"), "");
      const completion = "source /usr/share/bash-completion/completions/glovebox; complete -p";
      assert.match(await system.sh(completion), / glovebox$/m);
      assert.ok(has("/usr/share/zsh/vendor-completions/_glovebox"));
      assert.ok(has("/usr/share/fish/vendor_completions.d/glovebox.fish"));
      assert.match(await system.sh("zcat /usr/share/man/man1/glovebox-serve.1.gz"), /listen/);
      assert.match(await system.sh("zcat /usr/share/doc/glovebox/third-*"), /^openh264-sys2 v/m);
      assert.ok(has("/usr/lib/systemd/system/glovebox.service"));
      assert.equal(await system.sh("find /etc/systemd -name 'glovebox*'"), "");
    });

    await t.test("AppArmor of any version can read its folder of profiles", async () => {
      await system.sh("apt-get install -y --no-install-recommends apparmor");
      await system.sh("apparmor_parser --skip-kernel-load --skip-cache /etc/apparmor.d/glovebox");
      assert.equal(has("/etc/apparmor.d/disable/glovebox"), !has("/etc/apparmor.d/abi/4.0"));
    });

    await buildImage(system, "root");
    await assertServes(t, system, "root", DATA);
    const kept = keys();
    assert.ok(kept.every(Boolean));
    rmSync(system.path("/usr/sbin/policy-rc.d"));

    await t.test("an upgrade keeps edited settings, and restarts a running service", async () => {
      await system.sh(`echo '# Mine' >>${SETTINGS}
        dpkg-deb --raw-extract /tmp/glovebox.deb /tmp/newer
        sed -i '/^Version:/s/$/+1/' /tmp/newer/DEBIAN/control
        dpkg-deb -Znone --build /tmp/newer /tmp/newer.deb`);
      assert.deepEqual(await askedOfSystemd("dpkg --install /tmp/newer.deb"), ["try-restart"]);
      assert.match(await system.sh("dpkg-query --show glovebox"), /\+1$/m);
      assert.match(readFileSync(system.path(SETTINGS), "utf8"), /# Mine\n$/);
    });

    await t.test("removing stops the service, and keeps the settings and the data", async () => {
      await system.sh(`mkdir -p $(dirname ${ENABLED})
        ln -s /usr/lib/systemd/system/glovebox.service ${ENABLED}`);
      assert.deepEqual(await askedOfSystemd("dpkg --remove glovebox"), ["stop"]);
      assert.deepEqual([has("/usr/bin/glovebox"), has(SETTINGS), keys()], [false, true, kept]);
    });

    await t.test("purging leaves only the data, and says so", async () => {
      assert.match(await system.sh("dpkg --purge glovebox"), /\/var\/lib\/glovebox has your own/);
      const left = await system.sh(`find /etc /usr /var -name '*glovebox*' -print -prune`);
      assert.deepEqual([left, keys()], [`${DATA}\n`, kept]);
    });

    await t.test("installing again starts nothing, and finds the same image", async () => {
      assert.deepEqual(await askedOfSystemd("dpkg --install /tmp/glovebox.deb"), []);
      assert.match(await system.sh(`glovebox image show --config ${SETTINGS}`), /^chromium +\d/m);
    });
  });
});

test(
  "the README's first command prints a URL that Playwright drives",
  onlyIf(process.env.TEST_FULL, "it makes a release build: pass --full"),
  async (t) => {
    // A server is given less time to start than this can take.
    await cargo("build", "--locked", "--release");
    const [home, site] = [scratch(), await Site.start()];
    const as = { home, binary: join(home, "xtask") };
    writeFileSync(as.binary, '#!/bin/sh\ncd "$CHECKOUT" && exec cargo xtask "$@"\n', {
      mode: 0o755,
    });
    const env = { ...cargoEnv, CHECKOUT: checkout };
    const server = await Server.during(t, { as, env, key: null, args: ["--allow", site.host] });

    const browser = await chromium.connectOverCDP(server.stdout.match(/ws:[^\s"]+/)[0]);
    const page = await browser.newPage();
    await page.goto(site.page("<h1>Served</h1>"));
    assert.equal(await page.textContent("h1"), "Served");
    await browser.close();
  },
);
