//! The linters and type checkers of every language.

use std::fs;
use std::process::Command;

use crate::run::{self, Run, cargo, node_tool, root, together, tool};
use crate::{conda, edges, node, packages, python};

const WORKFLOW: &str = ".github/workflows/firecracker.yml";

const TYPESCRIPT_PROJECTS: &[&str] = &[
    "crates/browser/scripts",
    "crates/exec/runners",
    "crates/selftest/probes",
    "examples",
    "sdk/generate",
    "sdk/typescript",
    "web-viewer",
];

/// Each entry has the folders that mypy checks together, because they import each other.
const PYTHON_PROGRAMS: &[&[&str]] = &[
    &["crates/exec/runners"],
    &["crates/runs/documents"],
    &["crates/selftest/probes"],
    &["sdk/python/glovebox_sdk", "examples"],
];

const SHELL_SCRIPTS: &[&str] = &[
    ".ci/run",
    "browser-image/finish.sh",
    "crates/exec/runners/runner.sh",
    "crates/selftest/probes/probes.sh",
    "crates/selftest/probes/workloads.sh",
    "crates/xtask/lab/host.sh",
    "crates/xtask/lab/init",
    "deploy/container/entrypoint.sh",
    "deploy/debian/postinst",
    "deploy/debian/postrm",
    "deploy/debian/prerm",
    "tests/support/confined.sh",
    "tests/support/enter.sh",
    "tests/support/inside.sh",
    "tests/support/postgres.sh",
    "tests/support/s3.sh",
];

/// Installs what the linters need, and runs them. It builds no server and installs no browser.
pub fn run() -> anyhow::Result<()> {
    packages::install(&[packages::BUILD, packages::LINT, packages::NODE])?;
    let clippy = || cargo("clippy --locked --workspace --all-targets -- -D warnings").run();
    together(clippy, run_without_clippy).map(drop)
}

/// Installs and runs the other linters, which keep only one processor busy.
pub fn run_without_clippy() -> anyhow::Result<()> {
    packages::install(&[packages::LINT, packages::NODE])?;
    packages::install_venv()?;
    conda::install(&[conda::HELM, conda::ACTIONLINT])?;
    node::install()?;
    python::install("python")?;
    lint_all_but_rust()
}

fn lint_all_but_rust() -> anyhow::Result<()> {
    edges::check()?;
    cargo("fmt --all --check").run()?;
    cargo("fmt --manifest-path fuzz/Cargo.toml --check").run()?;
    run::prettier("--check").run()?;
    node_tool(
        "eslint --max-warnings 0 --config tests/eslint.config.js tests crates examples sdk web-viewer",
    )
    .run()?;
    for project in TYPESCRIPT_PROJECTS {
        node_tool("tsc --project").arg(project).run()?;
    }
    lint_python()?;
    tool("shellcheck").args(SHELL_SCRIPTS).run()?;
    lint_deploy()?;
    node_tool("stylelint --config tests/stylelint.config.js web-viewer/**/*.css").run()?;
    node_tool("html-validate --config tests/.htmlvalidate.json tests/site crates web-viewer")
        .run()?;
    python::module("sqlfluff lint --disable-progress-bar crates/store").run()
}

fn lint_python() -> anyhow::Result<()> {
    python::module("flake8 --max-line-length 100 crates sdk/python examples")
        .args(["tests/bench", "tests/sdk", "tests/support"])
        .run()?;
    for folders in PYTHON_PROGRAMS {
        // The linters' environment has neither the guest's libraries nor browser-use.
        python::module("mypy --strict --ignore-missing-imports --cache-dir target/mypy")
            .args(*folders)
            .run()?;
    }
    Ok(())
}

fn lint_deploy() -> anyhow::Result<()> {
    python::module("yamllint --strict --config-file deploy/.yamllint deploy").run()?;
    match packages::find("hadolint") {
        Some(_) => tool("hadolint deploy/container/Containerfile").run()?,
        None => eprintln!("skipped: hadolint, which is not on the PATH"),
    }
    match conda::find("actionlint") {
        Some(program) => Command::new(program).arg(WORKFLOW).current_dir(root()).run()?,
        None => eprintln!("skipped: actionlint, which is not on the PATH"),
    }
    let Some(helm) = conda::find("helm") else {
        eprintln!("skipped: helm lint, as helm is not on the PATH");
        return Ok(());
    };
    let chart = root().join("deploy/helm/glovebox");
    for values in fs::read_dir(chart.join("ci"))? {
        let mut lint = Command::new(&helm);
        lint.args(["lint", "--strict", "--quiet", "--values"]).arg(values?.path());
        lint.arg(&chart).run()?;
    }
    Ok(())
}

/// Lints `glovebox-chromium` as it is built by itself, which has other features than the workspace's.
pub fn standalone_chromium() -> anyhow::Result<()> {
    cargo("clippy --locked -p glovebox-chromium --features standalone -- -D warnings").run()
}
