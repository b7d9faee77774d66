//! Runs the other tools.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, ensure};

/// The workspace's folder.
pub fn root() -> &'static Path {
    let here = Path::new(env!("CARGO_MANIFEST_DIR"));
    here.ancestors().nth(2).unwrap_or(here)
}

/// Holds a folder for each program that the host lacks.
pub fn tools() -> PathBuf {
    root().join("target/tools")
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

/// The path with what is in [`tools`]. A Node there replaces the host's, which is too old.
fn path() -> Option<OsString> {
    let hosts = env::var_os("PATH").unwrap_or_default();
    let node = Some(tools().join("node/bin")).filter(|folder| folder.exists());
    let others = fs::read_dir(tools()).into_iter().flatten().flatten();
    let others = others.map(|tool| tool.path().join("bin")).filter(|folder| folder.exists());
    env::join_paths(node.into_iter().chain(env::split_paths(&hosts)).chain(others)).ok()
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
        "prettier --log-level warn --print-width 100 {mode} {{tests,crates,examples,sdk}}/**/*.{{js,cjs,mjs,mts}} web-viewer/**/*.{{js,css,html}}"
    ))
}

/// Runs two jobs at once, and waits for both.
pub fn together<A: Send, B>(
    first: impl FnOnce() -> anyhow::Result<A> + Send,
    second: impl FnOnce() -> anyhow::Result<B>,
) -> anyhow::Result<(A, B)> {
    std::thread::scope(|scope| {
        let first = scope.spawn(first);
        let second = second();
        let first = first.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        second.and_then(|second| Ok((first?, second)))
    })
}
