//! The lab: an emulated Linux host with KVM and cgroup v2, in which the real Firecracker runs on a
//! machine that has no KVM of its own. It has no network device.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, ensure};

use crate::headroom::HeadroomLog;
use crate::run::{Run, root, tool};
use crate::{conda, packages};

const INIT: &str = include_str!("../lab/init");
const HOST: &str = include_str!("../lab/host.sh");

/// The test files that run on Firecracker. Each gets a lab of its own, so that no run is long.
const ON_FIRECRACKER: [&str; 7] =
    ["firecracker", "conformance", "microvm", "exec", "pause", "hibernation", "hibernation-fleet"];

/// The lab is also the only host with cgroup v2 that the tests can count on.
const ON_JAIL: &str =
    "TEST_BACKEND=jail GLOVEBOX_JAIL_IMAGE=true node --test --test-reporter=spec cgroups.test.js";

/// A compiled filter for a Firecracker that was built without one.
const FILTER_VARIABLE: &str = "GLOVEBOX_FIRECRACKER_SECCOMP_FILTER";

/// Why the lab cannot run here, if it cannot.
pub fn obstacle() -> Option<&'static str> {
    let is_missing = ["firecracker", "jailer"].iter().any(|name| packages::find(name).is_none());
    is_missing.then_some("firecracker and jailer are not both on the PATH")
}

/// Runs every test that needs the lab, one part after another.
pub fn run_suites(server: &Path, images: &Path) -> anyhow::Result<()> {
    let on_firecracker = ON_FIRECRACKER.map(|name| {
        format!(
            "TEST_FULL=1 TEST_BACKEND=firecracker TEST_SCREENSHOT=/tmp/out/firecracker.png \
             node --test --test-reporter=spec {name}.test.js"
        )
    });
    let parts = on_firecracker.iter().map(String::as_str).chain([ON_JAIL]);
    parts.map(|command| run(server, images, command)).fold(Ok(()), Result::and)
}

/// Runs `command` with bash in the lab's `tests` folder, and fails if it does. The lab's files are
/// in `target/lab`.
pub fn run(server: &Path, images: &Path, command: &str) -> anyhow::Result<()> {
    let _log = HeadroomLog::start(command)?;
    let work = root().join("target/lab");
    let image = images.join("current").canonicalize()?;
    let _ = fs::remove_dir_all(work.join("opt"));
    let disk = pack_disk(&work, server, &image, command)?;
    let initramfs = pack_initramfs(&work, &image)?;
    let outbox = work.join("out.tar");
    File::create(&outbox)?.set_len(64 << 20)?;

    // With emulated protection keys, Chromium's renderer dies of SIGSEGV. With two processors, one
    // can run stale code while the kernel patches itself, as it does for each first and last VM.
    let mut qemu = tool("qemu-system-x86_64 -M q35 -accel tcg -cpu max,-pku,-pks -m 8G -smp 1");
    qemu.args("-nodefaults -no-reboot -display none -serial stdio".split(' '));
    qemu.arg("-kernel").arg(image.join("vmlinuz")).arg("-initrd").arg(initramfs);
    // `nohz=off highres=off` makes the kernel's timer periodic. With a one-shot timer, an emulated
    // host that runs a VM can stand still until a device interrupts it, probably because it has
    // missed the timer's interrupt.
    qemu.arg("-append");
    qemu.arg("console=ttyS0 loglevel=2 panic=-1 mitigations=off nohz=off highres=off");
    for (file, read_only) in
        [(image.join("root.erofs"), "on"), (disk, "on"), (outbox.clone(), "off")]
    {
        let file = file.to_string_lossy().replace(',', ",,");
        qemu.args(["-drive", &format!("if=virtio,format=raw,readonly={read_only},file={file}")]);
    }
    eprintln!("+ in the lab: {command}");
    let mut qemu =
        qemu.stdin(Stdio::null()).stdout(Stdio::piped()).spawn().context("starting QEMU")?;
    let mut status = None;
    for line in BufReader::new(qemu.stdout.take().context("QEMU has no output")?).split(b'\n') {
        let line = String::from_utf8_lossy(&line?).trim_end().to_owned();
        match line.strip_prefix("lab: exit status ") {
            Some(number) => status = number.parse::<u8>().ok(),
            None => println!("lab │ {line}"),
        }
    }
    qemu.wait()?;
    tool("tar --extract --file").arg(outbox).current_dir(&work).read()?;
    ensure!(
        status.context("the lab stopped before its command ended")? == 0,
        "the lab's command failed"
    );
    Ok(())
}

/// Packs the server, Firecracker, the tests and the image into the disk that the lab sees as
/// `/opt`.
fn pack_disk(work: &Path, server: &Path, image: &Path, command: &str) -> anyhow::Result<PathBuf> {
    let tree = work.join("opt");
    let id = image.file_name().unwrap_or_default();
    let bin = tree.join("bin");
    let inner_image = tree.join("image").join(id);
    fs::create_dir_all(&bin)?;
    fs::create_dir_all(&inner_image)?;
    fs::copy(server, bin.join("glovebox"))?;
    for name in ["firecracker", "jailer", "busybox", "certutil"] {
        fs::copy(
            packages::find(name).with_context(|| format!("{name} is not on the PATH"))?,
            bin.join(name),
        )?;
    }
    for name in ["manifest.json", "vmlinux", "initramfs.cpio", "root.erofs"] {
        let from = image.join(name);
        let to = inner_image.join(name);
        fs::hard_link(&from, &to).or_else(|_| fs::copy(from, to).map(drop))?;
    }
    std::os::unix::fs::symlink("/", inner_image.join("root"))?;
    std::os::unix::fs::symlink(id, tree.join("image/current"))?;
    for folder in [root().join("tests"), root().join("examples")].into_iter().chain(postgres(work)?)
    {
        tool("cp --recursive --link")
            .args([&folder, &tree])
            .read()
            .or_else(|_| tool("cp --recursive").args([&folder, &tree]).read())?;
    }

    let mut setting = "GLOVEBOX_FIRECRACKER_ALLOW_UNFILTERED=true".to_owned();
    if let Some(filter) = std::env::var_os(FILTER_VARIABLE) {
        fs::copy(filter, tree.join("seccomp.bpf")).context(FILTER_VARIABLE)?;
        setting = format!("{FILTER_VARIABLE}=/opt/seccomp.bpf");
    }
    let variables =
        "TEST_LAB=1 TEST_SLOWNESS=20 TEST_BINARY=/opt/bin/glovebox GLOVEBOX_IMAGE_DIR=/opt/image";
    fs::write(
        tree.join("command.sh"),
        format!("export {variables} {setting}\nmkdir /tmp/out\n{command}\n"),
    )?;
    fs::write(tree.join("host.sh"), HOST)?;
    tool("mkfs.erofs --quiet --all-root opt.erofs opt").current_dir(work).read()?;
    fs::remove_dir_all(tree)?;
    Ok(work.join("opt.erofs"))
}

/// Returns the folder of conda-forge's PostgreSQL, which brings its libraries and so runs in the lab.
fn postgres(work: &Path) -> anyhow::Result<Option<PathBuf>> {
    let folder = work.join("postgres");
    if !folder.join("bin/postgres").exists() && conda::is_usable() {
        conda::install_command(&folder, "postgresql")
            .args(["--relocate-prefix", "/opt/postgres"])
            .run()?;
    }
    Ok(folder.exists().then_some(folder))
}

/// The image's own initramfs, which has the modules, followed by BusyBox and the lab's `init`.
fn pack_initramfs(work: &Path, image: &Path) -> anyhow::Result<PathBuf> {
    let mut archive = fs::read(image.join("initramfs.cpio"))?;
    let busybox = packages::find("busybox").context("busybox is not on the PATH")?;
    let is_dynamic = Command::new("ldd").arg(&busybox).output()?.status.success();
    ensure!(!is_dynamic, "the lab needs a static busybox; Debian calls it busybox-static");
    let busybox = fs::read(busybox)?;
    let entries = [
        ("bin", 0o040_755, &[][..]),
        ("bin/busybox", 0o100_755, &busybox),
        ("init", 0o100_755, INIT.as_bytes()),
    ];
    for (name, mode, content) in entries {
        let mut entry =
            cpio::NewcBuilder::new(name).mode(mode).write(&mut archive, content.len().try_into()?);
        entry.write_all(content)?;
        entry.finish()?;
    }
    fs::write(work.join("initramfs"), cpio::newc::trailer(archive)?)?;
    Ok(work.join("initramfs"))
}
