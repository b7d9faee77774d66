//! Has Cargo build programs, and finds them.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Context;
use serde_json::Value;

use crate::packages;
use crate::run::{Run, cargo, root, tool};

/// Builds the server with the features that the Rust tests give its dependencies, so that those are built
/// only once. Cargo uses these features as soon as any test is built, and `heap` is the smallest.
const BUILD_SERVER: &str = "build --locked --workspace --bins --test heap";

/// The commit of the last release, from which a fleet must be able to upgrade.
const LAST_RELEASE: &str = "2a42bda";

/// Builds the server, with `glovebox-chromium` beside it, and returns its path.
pub fn server(profile: &str) -> anyhow::Result<PathBuf> {
    packages::install(&[packages::BUILD])?;
    find_server(executables(cargo("build --locked --profile").arg(profile))?)
}

/// A Cargo command that compiles the workspace's own crates with Clippy, and fails on any warning.
///
/// Clippy is a whole compiler. Linting during the build saves checking every dependency a second time.
pub fn with_clippy(line: &str) -> Command {
    let mut command = cargo(line);
    command.env("RUSTC_WORKSPACE_WRAPPER", "clippy-driver").env("CLIPPY_ARGS", "-Dwarnings");
    command
}

/// Builds and lints the server and the Rust tests, and returns the server's path. The tests keep the
/// other processors busy while the last crates compile one after another.
pub fn linted_server() -> anyhow::Result<PathBuf> {
    find_server(executables(&mut with_clippy("build --locked --workspace --all-targets"))?)
}

/// Builds the server alone, with the dependencies of [`linted_server`], and lets warnings pass.
pub fn server_for_tests() -> anyhow::Result<PathBuf> {
    find_server(executables(&mut cargo(BUILD_SERVER))?)
}

/// Builds the server of the last release. Returns `None` if this clone lacks that commit.
pub fn released_server() -> anyhow::Result<Option<PathBuf>> {
    if !tool("git cat-file -e").arg(LAST_RELEASE).output()?.status.success() {
        return Ok(None);
    }
    let source = root().join("target/releases").join(LAST_RELEASE);
    std::fs::create_dir_all(&source)?;
    let archive = source.with_extension("tar");
    tool("git archive --output").arg(&archive).arg(LAST_RELEASE).read()?;
    tool("tar --extract --file").arg(&archive).current_dir(&source).read()?;
    let mut build = cargo("build --locked --package glovebox --target-dir target");
    find_server(executables(build.current_dir(source))?).map(Some)
}

fn find_server(built: Vec<PathBuf>) -> anyhow::Result<PathBuf> {
    built.into_iter().find(|path| path.ends_with("glovebox")).context("cargo built no server")
}

/// Runs a `cargo build`, and returns the programs that it has made.
pub fn executables(build: &mut Command) -> anyhow::Result<Vec<PathBuf>> {
    let report = build.args(["--message-format", "json-render-diagnostics"]).read()?;
    let executable =
        |line| Some(serde_json::from_str::<Value>(line).ok()?["executable"].as_str()?.into());
    Ok(report.lines().filter_map(executable).collect())
}
