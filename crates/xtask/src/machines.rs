//! Gets together what microVMs need: the image, and QEMU's vsock daemon.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::run::{Run, cargo, root, tools};
use crate::{node, packages};

/// Builds the image for tests and benchmarks, unless it is up to date, and returns its folder.
pub fn test_image(server: &Path) -> anyhow::Result<PathBuf> {
    packages::install(&[packages::IMAGE, packages::QEMU])?;
    let folder = root().join("target/image");
    Command::new(server).args(["image", "build"]).env("GLOVEBOX_IMAGE_DIR", &folder).run()?;
    Ok(folder)
}

/// Builds the test image if the host's Node is too old, as the tests of Playwright's driver then need it.
pub fn prepare_drivers(server: &Path) -> anyhow::Result<()> {
    if has_recent_node() { Ok(()) } else { test_image(server).map(drop) }
}

/// Jails without the image have this Node, whichever one is on the path.
fn has_recent_node() -> bool {
    node::is_recent("/usr/bin/node").unwrap_or(false)
}

/// The daemon on the path, else one that is installed under `target/`. No distribution has it yet.
pub fn vsock_daemon() -> anyhow::Result<PathBuf> {
    let own = tools().join("bin/vhost-device-vsock");
    let daemon = packages::find("vhost-device-vsock").unwrap_or(own);
    if !daemon.exists() {
        // The daemon's own release profile takes much longer to build.
        let mut install = cargo("install --locked vhost-device-vsock@0.3.0 --root");
        install.arg(tools()).env("CARGO_PROFILE_RELEASE_OPT_LEVEL", "1").run()?;
    }
    Ok(daemon)
}

/// Readies `serve` for the strongest backend that this host can have, by asking `doctor`.
pub fn prepare(serve: &mut Command, flags: &[OsString]) -> anyhow::Result<()> {
    look(serve, flags, false)
}

fn look(serve: &mut Command, flags: &[OsString], is_second_look: bool) -> anyhow::Result<()> {
    let server = serve.get_program().to_owned();
    let backend = value_of("--backend", flags);
    let glovebox = |words: &[&str]| subcommand(&server, words, flags);
    let report = glovebox(&["doctor", "--json"]).stderr(Stdio::null()).output()?.stdout;
    // A fault in the settings is for the server to report.
    let Ok(report) = serde_json::from_slice::<Value>(&report) else { return Ok(()) };
    let backend = backend.unwrap_or(report["configured_backend"].as_str().unwrap_or("auto").into());
    let check =
        |name: &str| report["checks"].as_array()?.iter().find(|check| check["name"] == name);
    let is_ok = |name| check(name).is_some_and(|check| check["status"] == "ok");

    let wants_machines = backend != "jail" && (is_ok("kvm") || backend == "qemu");
    let suits_jails = packages::has_chromium() && has_recent_node();
    if (wants_machines || !suits_jails) && !is_ok("image") {
        eprintln!("Building the guest image, which takes a few minutes the first time.");
        packages::install(&[packages::IMAGE])?;
        glovebox(&["image", "build"]).run()?;
        // Only now can a monitor be tried.
        if !is_second_look {
            return look(serve, flags, true);
        }
    }
    let has_firecracker = is_ok("firecracker");
    if wants_machines && (backend == "qemu" || (backend == "auto" && !has_firecracker)) {
        packages::install(&[packages::QEMU])?;
        serve.env("GLOVEBOX_QEMU_VSOCK_PATH", vsock_daemon()?);
        if let Some(remedy) = check("firecracker").and_then(|check| check["remedy"].as_str()) {
            eprintln!("Sessions start sooner on Firecracker. To use it, {remedy}");
        }
    }
    Ok(())
}

/// Returns a command of `server` that has the same settings and data folder as `serve` with `flags`.
pub fn subcommand(server: &OsStr, words: &[&str], flags: &[OsString]) -> Command {
    let place = |name| Some([OsString::from(name), value_of(name, flags)?]);
    let mut command = Command::new(server);
    command.args(words).args(["--config", "--data-dir"].into_iter().filter_map(place).flatten());
    command
}

fn value_of(name: &str, flags: &[OsString]) -> Option<OsString> {
    let joined =
        |flag: &OsString| Some(flag.to_str()?.strip_prefix(name)?.strip_prefix('=')?.into());
    let apart = flags.windows(2).find(|pair| pair[0] == name).map(|pair| pair[1].clone());
    apart.or_else(|| flags.iter().find_map(joined))
}
