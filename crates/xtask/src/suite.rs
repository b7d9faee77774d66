//! The linters and the tests, in the order that finds faults soonest.

use std::fs;
use std::process::Command;

use crate::run::{self, Run, cargo, node, node_tool, root, tool};
use crate::{build, conda, edges, fuzz, lab, machines, packages, python};

const DEADLINE: &str = "--test-timeout=1800000";
const PACKAGES: &str = "package.test.js";

pub fn run(full: bool) -> anyhow::Result<()> {
    // What needs sudo comes first, so that the compiler's output does not bury its prompt.
    install_packages(full)?;
    // The clients and the other linters keep only one processor busy.
    together(
        || cargo("clippy --locked --workspace --all-targets -- -D warnings").run(),
        || install_clients(full).and_then(|()| lint()),
    )?;
    // It checks the dependencies a second time.
    full.then(fuzz::clippy).transpose()?;
    test(full)
}

fn install_packages(full: bool) -> anyhow::Result<()> {
    use packages::{BUILD, CODE, IMAGE, NODE, PAGES, QEMU, SERVE, TEST};
    packages::install_browsers()?;
    packages::install(&[BUILD, CODE, IMAGE, NODE, PAGES, QEMU, SERVE, TEST])?;
    packages::install_venv()?;
    packages::install_promtool()?;
    packages::install_services(full)?;
    conda::install(full)
}

fn install_clients(full: bool) -> anyhow::Result<()> {
    crate::node::install()?;
    python::install("python")?;
    full.then(|| python::install("browser-use")).transpose().map(drop)
}

fn lint() -> anyhow::Result<()> {
    edges::check()?;
    cargo("fmt --all --check").run()?;
    cargo("fmt --manifest-path fuzz/Cargo.toml --check").run()?;
    run::prettier("--check").run()?;
    node_tool(
        "eslint --max-warnings 0 --config tests/eslint.config.js tests crates examples sdk web-viewer",
    )
    .run()?;
    node_tool("tsc --project crates/exec/runners").run()?;
    tool("flake8 --max-line-length 100 crates/exec/runners").run()?;
    tool("mypy --strict --ignore-missing-imports --cache-dir target/mypy crates/exec/runners")
        .run()?;
    node_tool("tsc --project crates/glovebox/probes").run()?;
    tool("flake8 --max-line-length 100 crates/glovebox/probes").run()?;
    tool("mypy --strict --ignore-missing-imports --cache-dir target/mypy crates/glovebox/probes")
        .run()?;
    tool("shellcheck crates/glovebox/probes/probes.sh crates/glovebox/probes/workloads.sh")
        .run()?;
    lint_sdks()?;
    lint_deploy()?;
    node_tool("stylelint --config tests/stylelint.config.js web-viewer/*.css").run()?;
    node_tool("tsc --project web-viewer").run()?;
    node_tool("tsc --project crates/browser/scripts").run()?;
    node_tool("html-validate --config tests/.htmlvalidate.json tests/site crates web-viewer")
        .run()?;
    tool("shellcheck .ci/run browser-image/finish.sh crates/xtask/lab/init crates/xtask/lab/host.sh crates/exec/runners/runner.sh tests/support/inside.sh").run()?;
    tool("sqlfluff lint --disable-progress-bar crates/store").run()
}

fn lint_sdks() -> anyhow::Result<()> {
    for project in ["sdk/generate", "sdk/typescript", "examples"] {
        node_tool("tsc --project").arg(project).run()?;
    }
    tool("flake8 --max-line-length 100 sdk/python examples tests/sdk tests/support").run()?;
    // Debian's mypy is too old for `Unpack`, and only `--full` installs browser-use.
    python::module("mypy --strict --ignore-missing-imports --cache-dir target/mypy-sdk")
        .args(["sdk/python/glovebox_sdk", "examples"])
        .run()
}

fn lint_deploy() -> anyhow::Result<()> {
    tool("shellcheck deploy/container/entrypoint.sh tests/support/confined.sh").run()?;
    tool("shellcheck deploy/debian/postinst deploy/debian/prerm deploy/debian/postrm").run()?;
    tool("shellcheck tests/support/enter.sh tests/support/postgres.sh tests/support/s3.sh")
        .run()?;
    tool("yamllint --strict --config-file deploy/.yamllint deploy").run()?;
    match packages::find("hadolint") {
        Some(_) => tool("hadolint deploy/container/Containerfile").run()?,
        None => eprintln!("skipped: hadolint, which is not on the PATH"),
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

fn test(full: bool) -> anyhow::Result<()> {
    let server = build::server_with_tests()?;
    // The tests that need an S3 server are the only ones that are ignored.
    let with_s3 = conda::find("weed").map(|_| "--include-ignored");
    let meanwhile = || {
        cargo("test --locked --workspace --quiet --").args(with_s3).run()?;
        machines::vsock_daemon()
    };
    // Making the image keeps only one processor busy.
    let (images, vsock_daemon) = together(|| machines::test_image(&server), meanwhile)?;
    let mut files = Vec::new();
    for entry in fs::read_dir(root().join("tests"))? {
        files.extend(
            entry?.file_name().into_string().ok().filter(|name| name.ends_with(".test.js")),
        );
    }
    // It begins with a release build, and so has no deadline.
    files.retain(|name| name != PACKAGES);
    files.sort();
    let suite = |backend: &str| {
        let mut suite = node();
        suite.args(["--test", "--test-concurrency=1", "--test-reporter=spec"]);

        suite
            .env("TEST_BINARY", &server)
            .env("TEST_BACKEND", backend)
            .envs(full.then_some(("TEST_FULL", "1")));
        suite.env("GLOVEBOX_IMAGE_DIR", &images).env("GLOVEBOX_QEMU_VSOCK_PATH", &vsock_daemon);
        suite
    };
    let mut on_qemu = suite("qemu");
    on_qemu.arg(DEADLINE);
    on_qemu.envs([("GLOVEBOX_QEMU_ACCEL", "tcg"), ("TEST_SLOWNESS", "10")]);
    on_qemu.arg("microvm.test.js").args(
        full.then_some([
            "conformance.test.js",
            "exec.test.js",
            "pause.test.js",
            "selftest.test.js",
        ])
        .into_iter()
        .flatten(),
    );
    let obstacle = if full { lab::obstacle() } else { Some("it is slow; pass --full") };
    match obstacle {
        Some(obstacle) => eprintln!("skipped: Firecracker in the lab, as {obstacle}"),
        None => packages::install(&[packages::LAB])?,
    }
    let in_lab = |name, command| match obstacle {
        Some(_) => Ok(()),
        None => lab::run(name, &server, &images, command),
    };
    // A lab keeps one processor busy, and the first takes longer than all that is not in a lab.
    let rest = || {
        let rest = suite("jail").arg(DEADLINE).args(files).run().and(on_qemu.run());
        rest.and(suite("jail").arg(PACKAGES).run()).and(in_lab("lab2", lab::SUITES[1]))
    };
    together(|| in_lab("lab", lab::SUITES[0]), rest).map(drop)
}

/// Runs both to their ends at once.
fn together<A: Send, B>(
    first: impl FnOnce() -> anyhow::Result<A> + Send,
    second: impl FnOnce() -> anyhow::Result<B>,
) -> anyhow::Result<(A, B)> {
    std::thread::scope(|scope| {
        let (first, second) = (scope.spawn(first), second());
        let first = first.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        second.and_then(|second| Ok((first?, second)))
    })
}
