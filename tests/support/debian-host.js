// An emulated Debian 13 with systemd, AppArmor, cgroup v2 and Docker. Unless it is given one, it has
// no network device. It forgets every change when it stops.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { copyFileSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";

import { deployed, fromRoot } from "./deploy.js";
import { read } from "./host.js";
import { scratch } from "./server.js";
import { eventually } from "./wait.js";

const PACKAGES = [
  "apparmor,dbus,kmod,linux-image-cloud-amd64,mount,systemd-sysv,tiny-initramfs,udev",
  "docker-cli,docker-compose,docker.io,iproute2,iptables",
  "debian-archive-keyring,erofs-utils,mmdebstrap",
  "ca-certificates,chromium-headless-shell,curl,fonts-liberation,libnss3-tools,nodejs,python3",
].join();

const folder = fromRoot("target/debian-host");
const shell = fromRoot("tests/support/debian-host.service");
const run = (program, ...args) => execFileSync(program, args, { stdio: "pipe" });

/** Makes the disk and the kernel, unless they match the recipe already. */
function build() {
  const [root, stamp] = [join(folder, "root"), join(folder, "recipe")];
  const recipe = PACKAGES + readFileSync(shell);
  if (read(stamp) === recipe) return;
  rmSync(folder, { recursive: true, force: true });
  mkdirSync(folder, { recursive: true });
  run("mmdebstrap", "--variant=essential", `--include=${PACKAGES}`, "trixie", root);
  copyFileSync(shell, join(root, "etc/systemd/system/shell.service"));
  run("chroot", root, "systemctl", "enable", "shell");
  run("chroot", root, "systemctl", "disable", "docker.service", "containerd.service");
  copyFileSync(join(root, "vmlinuz"), join(folder, "kernel"));
  run("mkfs.ext4", "-q", "-d", root, join(folder, "disk"), "8G");
  rmSync(root, { recursive: true });
  writeFileSync(stamp, recipe);
}

/** Returns the path of a new file that holds `text`. */
export function file(text) {
  const path = join(scratch(), "file");
  writeFileSync(path, text);
  return path;
}

export class DebianHost {
  #output = "";

  /** Nothing can be downloaded there, so the image is the host's own /usr and the real entry point. */
  static containerFiles(environment) {
    const volumes = ["/usr:/usr:ro", "/etc/fonts:/etc/fonts:ro", "/etc/ssl:/etc/ssl:ro"];
    const standIn = { services: { glovebox: { environment, volumes } } };
    return {
      "/usr/local/bin/entrypoint": deployed("container/entrypoint.sh"),
      "/opt/compose.yaml": deployed("container/compose.yaml"),
      "/opt/compose.override.yaml": file(JSON.stringify(standIn)),
      "/opt/seccomp.json": deployed("container/seccomp.json"),
    };
  }

  /** `files` names this machine's file or folder for each path there. */
  static async start(files, moreArguments = []) {
    build();
    const [host, work] = [new DebianHost(), scratch()];
    for (const [place, source] of Object.entries(files)) {
      mkdirSync(join(work, "files", place, ".."), { recursive: true });
      run("cp", "--recursive", source, join(work, "files", place));
    }
    run("tar", "--create", "--file", join(work, "tar"), "--directory", join(work, "files"), ".");

    // The processor is the lab's, and crates/xtask/src/lab.rs says why there is only one.
    const machine = "-M q35 -accel tcg -cpu max,-pku,-pks -m 4G -nodefaults -display none";
    // The root disk is NVMe because the kernel has that driver built in. The timer is periodic, as the lab's is.
    const kernelArguments =
      "root=/dev/nvme0n1 rw console=ttyS0 panic=-1 mitigations=off nohz=off highres=off";
    // The shell's port is /dev/vport0p1 only if its device is the first virtio one.
    const devices = [
      "nvme,drive=root,serial=root",
      "virtio-serial-pci",
      "virtserialport,chardev=shell",
      "virtio-blk-pci,drive=files",
    ];
    host.qemu = spawn(
      "qemu-system-x86_64",
      [
        ...machine.split(" "),
        ...devices.flatMap((device) => ["-device", device]),
        ...["-kernel", join(folder, "kernel"), "-no-reboot"],
        ...["-append", kernelArguments],
        ...["-drive", `id=root,if=none,format=raw,snapshot=on,file=${join(folder, "disk")}`],
        ...["-drive", `id=files,if=none,format=raw,readonly=on,file=${join(work, "tar")}`],
        ...["-chardev", "stdio,id=shell,signal=off", "-serial", `file:${join(work, "console")}`],
        ...moreArguments,
      ],
      { stdio: ["pipe", "pipe", "inherit"] },
    );
    process.on("exit", () => host.qemu.kill("SIGKILL"));
    host.qemu.stdout.on("data", (text) => (host.#output += text));
    host.console = () => read(join(work, "console"));
    await host.sh("tar --extract --no-same-owner --keep-directory-symlink --file /dev/vda -C /");
    return host;
  }

  /** Runs a script as root, which must succeed, and returns what it printed. */
  async sh(script) {
    this.#output = "";
    const quoted = `'${script.replaceAll("'", `'\\''`)}'`;
    this.qemu.stdin.write(`bash -ec ${quoted} </dev/null 2>&1 | cat; echo "@@$PIPESTATUS@@"\n`);
    const [, text, status] = await eventually(() => {
      assert.equal(this.qemu.exitCode, null, this.console().slice(-2000));
      return this.#output.match(/^(.*)@@(\d+)@@\n$/s);
    }, 900);
    assert.equal(status, "0", `${script}\n${text}`);
    return text.trim();
  }

  /** Makes the image that `containerFiles` expects, with the settings of the real one. */
  importImage() {
    const stages = readFileSync(deployed("container/Containerfile"), "utf8").split("FROM");
    const lines = stages.at(-1).match(/^(ENV|ENTRYPOINT|CMD) .*/gm);
    const changes = lines.map((line) => `-c '${line}'`).join(" ");
    return this.sh(`mkdir -p /usr/share/glovebox/images
      tar -cC / bin lib lib64 sbin etc/ld.so.cache | docker import ${changes} - glovebox`);
  }

  /** Waits for a server to answer. If it does not, the error has the output of the command `log`. */
  awaitHealth(log, address = "127.0.0.1") {
    return this.sh(`timeout 600 sh -c 'until curl -sf ${address}:7878/healthz; do sleep 2; done' \
      || { ${log}; exit 1; }`);
  }

  async stop() {
    if (this.qemu.kill()) await once(this.qemu, "close");
  }
}
