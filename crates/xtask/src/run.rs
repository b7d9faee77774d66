//! Runs the other tools.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, ensure};
use serde_json::Value;

use crate::{conda, node};

/// The workspace's folder.
pub fn root() -> &'static Path {
    let here = Path::new(env!("CARGO_MANIFEST_DIR"));
    here.ancestors().nth(2).unwrap_or(here)
}

pub trait Run {
    /// Shows the command, runs it, and fails if it does.
    fn run(&mut self) -> anyhow::Result<()>;

    /// Runs the command, and returns what it printed.
    fn read(&mut self) -> anyhow::Result<String>;
}

impl Run for Command {
    fn run(&mut self) -> anyhow::Result<()> {
        let line = describe(self);
        eprintln!("+ {line}");
        let status = self.status().with_context(|| format!("cannot run `{line}`"))?;
        ensure!(status.success(), "`{line}` failed ({status})");
        Ok(())
    }

    fn read(&mut self) -> anyhow::Result<String> {
        let line = describe(self);
        let output = self
            .stderr(Stdio::inherit())
            .output()
            .with_context(|| format!("cannot run `{line}`"))?;
        ensure!(output.status.success(), "`{line}` failed ({})", output.status);
        Ok(String::from_utf8(output.stdout)?)
    }
}

fn describe(command: &Command) -> String {
    let program = Path::new(command.get_program()).file_name().unwrap_or_default();
    let words: Vec<_> =
        [program].into_iter().chain(command.get_args()).map(|w| w.to_string_lossy()).collect();
    words.join(" ")
}

/// A command from a fixed line of words, to be run in the workspace's folder.
pub fn tool(line: &str) -> Command {
    let mut words = line.split(' ');
    let mut command = Command::new(words.next().unwrap_or_default());
    command.args(words).current_dir(root()).envs(path().map(|path| ("PATH", path)));
    command
}

/// The path with what is in `target/tools`. A Node there replaces the host's, which is too old.
fn path() -> Option<OsString> {
    let hosts = env::var_os("PATH").unwrap_or_default();
    let first = Some(node::own_folder()).filter(|folder| folder.exists());
    env::join_paths(first.into_iter().chain(env::split_paths(&hosts)).chain(conda::folders())).ok()
}

pub fn cargo(line: &str) -> Command {
    let mut command = tool(&format!("cargo {line}"));
    // Build scripts watch these, so passing xtask's own on would rebuild them at every turn.
    for (name, _) in env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"]
            .iter()
            .any(|start| name.to_string_lossy().starts_with(start))
        {
            command.env_remove(name);
        }
    }
    command
}

pub fn node() -> Command {
    let mut command = tool("node");
    command.current_dir(root().join("tests"));
    command
}

/// One of the tools that `tests/package.json` pins.
pub fn node_tool(line: &str) -> Command {
    tool(&format!("node tests/node_modules/.bin/{line}"))
}

pub fn prettier(mode: &str) -> Command {
    node_tool(&format!(
        "prettier --log-level warn --print-width 100 {mode} {{tests,crates,examples,sdk}}/**/*.{{js,cjs,mjs,mts}} web-viewer/*.{{js,css,html}}"
    ))
}

/// Makes the Python environment `target/NAME` from `tests/requirements/NAME.txt`, unless it matches
/// that already.
pub fn install_python(name: &str) -> anyhow::Result<()> {
    let requirements = root().join(format!("tests/requirements/{name}.txt"));
    let folder = root().join("target").join(name);
    let (pins, stamp) = (fs::read(&requirements)?, folder.join(".pins"));
    if fs::read(&stamp).is_ok_and(|installed| installed == pins) {
        return Ok(());
    }
    crate::packages::install_venv()?;
    tool("python3 -m venv --clear").arg(&folder).run()?;
    Command::new(folder.join("bin/pip"))
        .args(["install", "--quiet", "--no-compile", "--disable-pip-version-check", "-r"])
        .arg(requirements)
        .run()?;
    Ok(fs::write(stamp, pins)?)
}

/// One of the modules that `tests/requirements/python.txt` pins.
pub fn python_tool(line: &str) -> Command {
    let mut command = Command::new(root().join("target/python/bin/python"));
    command.arg("-m").args(line.split(' ')).current_dir(root());
    command
}

/// Builds the server, and returns its path.
pub fn build(profile: &str) -> anyhow::Result<PathBuf> {
    crate::packages::install(&[crate::packages::BUILD])?;
    let mut built = executables(cargo("build --locked --profile").arg(profile))?;
    built.pop().context("cargo built no executable")
}

/// Builds the Rust tests, and the server with the same dependencies, and returns the server's path.
/// By itself it would have Tokio without `test-util`, and all that uses Tokio would be built twice.
pub fn build_with_tests() -> anyhow::Result<PathBuf> {
    let built = executables(&mut cargo("build --locked --workspace --bins --tests"))?;
    built.into_iter().find(|path| path.ends_with("glovebox")).context("cargo built no server")
}

/// Runs a `cargo build`, and returns the programs that it has made.
pub fn executables(build: &mut Command) -> anyhow::Result<Vec<PathBuf>> {
    let report = build.args(["--message-format", "json-render-diagnostics"]).read()?;
    let executable =
        |line| Some(serde_json::from_str::<Value>(line).ok()?["executable"].as_str()?.into());
    Ok(report.lines().filter_map(executable).collect())
}
