// What holds for virtual machines on either monitor. TEST_BACKEND chooses one.

import assert from "node:assert/strict";
import { readdirSync, readlinkSync } from "node:fs";
import { after, before, describe, test } from "node:test";

import { backend, isGnuFirecracker, isRoot, onlyIf } from "./support/backend.js";
import { Cdp } from "./support/cdp.js";
import { descendants, read, status, survivors } from "./support/host.js";
import { shell, withShell } from "./support/inside.js";
import { Server } from "./support/server.js";
import { Site } from "./support/site.js";
import { slowness } from "./support/wait.js";

const limits = { memory_mb: 768, cpus: 1 };

describe(
  "a microVM",
  onlyIf(backend !== "jail", "`--full` runs it on a backend that boots"),
  () => {
    let site, server, session, tab, monitor;
    before(async () => {
      site = await Site.start();
      server = await Server.start({
        args: ["--allow", site.host, "--pool", "0"],
        config: { limits, browser: withShell },
      });
      session = await server.create({ min_isolation: "microvm" });
      monitor = server.monitors()[0];
      tab = await (await Cdp.connect(session.cdp_url)).newTab();
    });
    after(() => server.stop());

    test("boots Chromium, which loads a page with CJK text and emoji", async () => {
      assert.deepEqual([session.backend, session.isolation], [backend, "microvm"]);
      assert.match(session.image, /^[0-9a-f]{64}$/);
      await tab.goto(site.url());
      assert.match(await tab.text(), /Hello from the fixture/);
      await tab.evaluate('document.querySelector("h1").append(" 漢字 😀")');
      assert.ok((await tab.send("Page.captureScreenshot")).data.length > 1000);
      await Promise.all([tab.send("DOM.enable"), tab.send("CSS.enable")]);
      const { root } = await tab.send("DOM.getDocument");
      const { nodeId } = await tab.send("DOM.querySelector", {
        nodeId: root.nodeId,
        selector: "h1",
      });
      const { fonts } = await tab.send("CSS.getPlatformFontsForNode", { nodeId });
      const families = fonts.map(({ familyName }) => familyName).join();
      assert.ok(/CJK/.test(families) && /Emoji/.test(families), families);
    });

    test("has a font cache that holds, so that no browser reads every font", async () => {
      const newCaches = "find /home /tmp -name '*.cache-*' | wc --lines";
      assert.equal(await shell(tab, `[[ $(fc-list) == *CJK* ]] && ${newCaches}`), "0");
    });

    test("has no network device but loopback, and no disk or console to open", async () => {
      assert.deepEqual(
        await shell(tab, "echo $(ls /sys/class/net) / $(ls /dev)"),
        "lo / fd full null random shm stderr stdin stdout urandom zero",
      );
    });

    test("runs Chromium unprivileged, under seccomp and Landlock, with its own sandbox on", async () => {
      const all = await shell(
        tab,
        'for p in /proc/[0-9]*; do grep -qa "^/usr/lib/chromium" $p/cmdline && cat $p/cmdline $p/status | tr "\\0" " "; echo ===; done 2>&-',
      );
      const statusOf = (command) => all.split("===").find((text) => command.test(text));
      const browser = statusOf(/^(?!.*--type=).*--remote-debugging-pipe/s);
      const renderer = statusOf(/--type=renderer/);
      assert.match(
        browser,
        /^Uid:\t1000\t1000\t1000\t1000$.*^CapEff:\t0+$.*^Seccomp_filters:\t1$/ms,
      );
      assert.match(renderer, /^NSpid:(\t\d+){2,}$.*^Seccomp_filters:\t2$/ms);
    });

    test(
      "lets code in it run, but not write to the root, run its own files or open a vsock",
      onlyIf(process.env.TEST_FULL, "it is slow; pass --full"),
      async () => {
        const attempts = [
          ["node -p '6 * 7'", /^42$/m],
          ["touch /usr/canary", /Read-only/],
          ["cat /sys/class/net/lo/address", /address: Permission denied/],
          ["cp /usr/bin/true /tmp/own; /tmp/own", /own: Permission denied/],
          ["python3 -c 'import socket; socket.socket(socket.AF_VSOCK)'", /not implemented/],
        ];
        const output = await shell(tab, attempts.map(([command]) => command).join("\n"));
        attempts.forEach(([, outcome]) => assert.match(output, outcome));
      },
    );

    test(
      "has a monitor with no network, no host files and no privileges",
      onlyIf(isRoot, "it needs root"),
      () => {
        const { pid } = monitor;
        assert.notEqual(readlinkSync(`/proc/${pid}/ns/net`), readlinkSync("/proc/self/ns/net"));
        assert.deepEqual(read(`/proc/${pid}/net/dev`).match(/\w+(?=:)/g), ["lo"]);
        assert.equal(read(`/proc/${pid}/net/tcp`).trim().split("\n").length, 1);
        assert.ok(
          !readdirSync(`/proc/${pid}/root`).some((name) => ["home", "proc", "var"].includes(name)),
        );
        assert.match(read(`/proc/${pid}/cgroup`), /glovebox-\w+\/sandbox-/);
        for (const process of [{ pid: monitor.parent }, ...descendants(monitor.parent)]) {
          const { Uid, CapEff } = status(process.pid);
          const isDaemon = process.name?.startsWith("vhost");
          assert.ok(
            !isDaemon ||
              Number(status(process.pid).Seccomp_filters) > Number(status("self").Seccomp_filters),
          );
          assert.ok(
            parseInt(Uid) > 0 && Uid !== status(server.process.pid).Uid && Number(CapEff) === 0,
          );
        }
        assert.ok(Number(status(pid).Seccomp_filters) > Number(status("self").Seccomp_filters));
        const allowsEverything =
          backend === "firecracker" &&
          isGnuFirecracker() &&
          !process.env.GLOVEBOX_FIRECRACKER_SECCOMP_FILTER;
        assert.equal(
          session.missing_layers.some(({ layer }) => layer === "vmm_seccomp"),
          allowsEverything,
        );
      },
    );

    test("ends its session when its monitor is killed, and leaves nothing", async () => {
      const processes = descendants(monitor.parent);
      process.kill(monitor.pid, "SIGKILL");
      assert.equal((await tab.cdp.closed).code, 1011);
      const { end_reason, end_detail } = await server.ended(session);
      assert.equal(end_reason, "sandbox_failed");
      assert.match(end_detail, /virtual machine stopped.*SIGKILL/s);
      assert.deepEqual(survivors(processes), []);
    });
  },
);

describe(
  "faults",
  onlyIf(backend !== "jail" && process.env.TEST_FULL, "`--full` runs them on a backend that boots"),
  () => {
    test("a guest that panics ends its session alone, and its console is kept", async (t) => {
      const vm = { kernel_args: "sysctl.vm.panic_on_oom=2" };
      const server = await Server.during(t, { args: ["--pool", "0"], config: { limits, vm } });
      const [victim, neighbour] = [await Cdp.connect(server.ws), await Cdp.connect(server.ws)];
      const eat =
        "window.kept = []; for (let i = 0; i < 64; i++) kept.push(new Uint8Array(32 << 20).fill(1))";
      await assert.rejects((await victim.newTab()).evaluate(eat), /1011 sandbox_failed/);
      assert.match((await server.ended(victim)).end_detail, /Kernel panic/);
      assert.ok(await neighbour.send("Browser.getVersion"));
    });

    test("a monitor that hangs is killed", async (t) => {
      const server = await Server.during(t, {
        config: { limits, sessions: { unresponsive_s: 3 * slowness } },
      });
      const [hung] = server.monitors();
      const cdp = await Cdp.connect(server.ws);
      process.kill(hung.pid, "SIGSTOP");
      await assert.rejects(cdp.send("Browser.getVersion"), /1011 browser_unresponsive/);
      assert.deepEqual(survivors([hung]), []);
    });

    test("a guest that never answers is given up at the deadline", async () => {
      const vm = {
        kernel_args: "rdinit=/none root=/dev/none rootwait",
        boot_timeout_s: 3 * slowness,
      };
      await assert.rejects(
        Server.start({ config: { limits, vm } }),
        /did not answer in \d+s \(vm\.boot_timeout_s\)/,
      );
    });

    test("after kill -9 of the server and its launcher, no machine survives", async (t) => {
      const server = await Server.start({ config: { limits } });
      await server.crash({ launcherToo: true });
      await Server.during(t, {
        dataDir: server.dataDir,
        args: ["--backend", "jail"],
        config: { jail: { image: true } },
      });
    });
  },
);
