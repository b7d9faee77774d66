//! Builds and runs the fuzz targets, which are a package of their own in `fuzz/`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, ensure};

use crate::run::{self, Run, root};
use crate::{build, packages};

/// An input that takes longer is a finding.
const INPUT_TIMEOUT_S: u32 = 20;

/// Runs each target in turn, or the one that is named, and stops at the first finding.
pub fn run(seconds: u32, target: Option<&str>) -> anyhow::Result<()> {
    packages::install(&[packages::BUILD])?;
    let only = target.map_or("--bins".into(), |name| format!("--bin {name}"));
    let programs = build::executables(&mut cargo(&format!("build {only}"))?)?;
    ensure!(!programs.is_empty(), "cargo built no fuzz target");
    programs.iter().try_for_each(|program| run_target(program, seconds))
}

pub fn clippy() -> anyhow::Result<()> {
    cargo("clippy -- -D warnings")?.run()
}

/// The workspace's lock file is the starting point, so that what is fuzzed is what ships.
fn cargo(line: &str) -> anyhow::Result<Command> {
    fs::copy(root().join("Cargo.lock"), root().join("fuzz/Cargo.lock"))?;
    let mut command = run::cargo(line);
    // `RUSTFLAGS` would replace the flags that count coverage.
    command.current_dir(root().join("fuzz")).env_remove("RUSTFLAGS");
    Ok(command)
}

fn run_target(program: &Path, seconds: u32) -> anyhow::Result<()> {
    let name = program.file_name().context("a fuzz target has no name")?;
    let [corpus, findings, seeds]: [PathBuf; 3] =
        ["target/fuzz/corpus", "target/fuzz/findings", "fuzz/seeds"]
            .map(|folder| root().join(folder).join(name));
    [&corpus, &findings].into_iter().try_for_each(fs::create_dir_all)?;
    let flags = [
        format!("-max_total_time={seconds}"),
        format!("-timeout={INPUT_TIMEOUT_S}"),
        format!("-artifact_prefix={}/", findings.display()),
        "-verbosity=0".into(),
        "-print_final_stats=1".into(),
    ];
    Command::new(program).args(flags).args([corpus, seeds]).run()
}
