//! Has Cargo build programs, and finds them.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Context;
use serde_json::Value;

use crate::packages;
use crate::run::{Run, cargo};

/// Builds the server, and returns its path.
pub fn server(profile: &str) -> anyhow::Result<PathBuf> {
    packages::install(&[packages::BUILD])?;
    let mut built = executables(cargo("build --locked --profile").arg(profile))?;
    built.pop().context("cargo built no executable")
}

/// Builds the Rust tests, and the server with the same dependencies, and returns the server's path.
/// By itself it would have Tokio without `test-util`, and all that uses Tokio would be built twice.
pub fn server_with_tests() -> anyhow::Result<PathBuf> {
    find_server(executables(&mut cargo("build --locked --workspace --bins --tests"))?)
}

/// Builds only the server, with the same dependencies as [`server_with_tests`], so that the two share
/// their work. Cargo uses those as soon as any test is built, and `heap` is the smallest.
pub fn server_for_tests() -> anyhow::Result<PathBuf> {
    find_server(executables(&mut cargo("build --locked --workspace --bin glovebox --test heap"))?)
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
