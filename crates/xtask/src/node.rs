//! Provides a Node that the test clients run on, and the clients.

use std::fs;

use anyhow::ensure;

use crate::run::{Run, root, tool, tools};
use crate::{conda, packages};

/// The oldest Node that the test clients run on. Debian 12 has 18.
const MAJOR: u32 = 20;

/// The version that npm is asked for where the host's Node is older.
const OWN_VERSION: &str = "20.20.2";

/// Installs what is missing of Node, npm and the clients of `tests/package-lock.json`.
pub fn install() -> anyhow::Result<()> {
    packages::install(&[packages::NODE])?;
    if !is_recent("node")? {
        eprintln!("The tests need Node {MAJOR} or later. Installing one in target/tools.");
        install_own()?;
        ensure!(is_recent("node")?, "install Node {MAJOR} or later, and run this again");
    }
    install_clients("tests")
}

/// Installs what is missing of the `package-lock.json` in a folder of the repository.
pub fn install_clients(folder: &str) -> anyhow::Result<()> {
    let folder = root().join(folder);
    let lock = fs::read(folder.join("package-lock.json"))?;
    let stamp = folder.join("node_modules/.lock");
    if fs::read(&stamp).is_ok_and(|installed| installed == lock) {
        return Ok(());
    }
    tool("npm ci --ignore-scripts --no-audit --no-fund --loglevel=error")
        .current_dir(folder)
        .run()?;
    Ok(fs::write(stamp, lock)?)
}

/// Returns whether the Node at `program` can run Playwright.
pub fn is_recent(program: &str) -> anyhow::Result<bool> {
    let version = tool(program).arg("--version").read()?;
    let major = version.trim_start_matches('v').split('.').next().and_then(|n| n.parse().ok());
    Ok(major >= Some(MAJOR))
}

/// Installs conda-forge's build, or without micromamba the one of npm's `node` package.
fn install_own() -> anyhow::Result<()> {
    if conda::is_usable() {
        return conda::create("node", &format!("nodejs={MAJOR}"));
    }
    let processor = if cfg!(target_arch = "aarch64") { "arm64" } else { "x64" };
    tool("npm install --global --ignore-scripts --no-audit --no-fund --loglevel=error --prefix")
        .arg(tools().join("node"))
        .arg(format!("node-linux-{processor}@{OWN_VERSION}"))
        .run()
}
