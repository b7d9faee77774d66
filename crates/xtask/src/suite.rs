//! The linters and the tests, in the order that finds faults soonest.

use std::fs;

use anyhow::ensure;

use crate::edges;
use crate::run::{self, Run, cargo, node, node_tool, root, tool};

/// The oldest Node that the test clients run on.
const NODE_MAJOR: u32 = 20;

pub fn lint() -> anyhow::Result<()> {
    let version = node().arg("--version").read()?;
    let major = version.trim_start_matches('v').split('.').next().and_then(|n| n.parse().ok());
    ensure!(major >= Some(NODE_MAJOR), "the tests need Node {NODE_MAJOR} or later, not {version}");

    edges::check()?;
    cargo("fmt --all --check").run()?;
    node_tool("prettier --log-level warn --check .").run()?;
    node_tool("eslint --max-warnings 0 .").run()?;
    node_tool("html-validate --config .htmlvalidate.json site ../crates").run()?;
    tool("shellcheck .ci/run").run()?;
    tool("sqlfluff lint --disable-progress-bar crates/store").run()?;
    cargo("clippy --locked --workspace --all-targets -- -D warnings").run()
}

pub fn test(full: bool) -> anyhow::Result<()> {
    cargo("test --locked --workspace --quiet").run()?;
    let mut files = Vec::new();
    for entry in fs::read_dir(root().join("tests"))? {
        files.extend(
            entry?.file_name().into_string().ok().filter(|name| name.ends_with(".test.js")),
        );
    }
    files.sort();
    let mut suite = node();
    suite.args(["--test", "--test-concurrency=1", "--test-reporter=spec"]).args(files);
    suite.arg("--test-timeout=900000").env("TEST_BINARY", run::build("dev")?);
    suite.envs(full.then_some(("TEST_FULL", "1"))).run()
}
