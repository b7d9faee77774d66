//! The whole suite: the linters and then the tests, in the order that finds faults soonest.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use crate::run::{Run, cargo, node, root, together};
use crate::{build, conda, fuzz, lab, lint, machines, packages, python};

pub const DEADLINE: &str = "--test-timeout=1800000";
pub const PACKAGES: &str = "package.test.js";

pub fn run(full: bool) -> anyhow::Result<()> {
    // What needs sudo comes first, so that the compiler's output does not bury its prompt.
    install_packages(full)?;
    lint::run()?;
    if full {
        python::install("browser-use")?;
        // It checks the dependencies a second time.
        fuzz::clippy()?;
    }
    test(full)
}

pub fn install_packages(full: bool) -> anyhow::Result<()> {
    use packages::{BUILD, CODE, IMAGE, LINT, NODE, PAGES, QEMU, SERVE, TEST};
    packages::install_browsers()?;
    packages::install(&[BUILD, CODE, IMAGE, LINT, NODE, PAGES, QEMU, SERVE, TEST])?;
    packages::install_venv()?;
    packages::install_promtool()?;
    packages::install_services(full)?;
    conda::install(conda::ORDINARY)?;
    if full { conda::install(conda::FULL) } else { Ok(()) }
}

/// The names of the black-box test files, in order.
pub fn test_files() -> anyhow::Result<Vec<String>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(root().join("tests"))? {
        let name = entry?.file_name().into_string().ok();
        files.extend(name.filter(|name| name.ends_with(".test.js")));
    }
    files.sort();
    Ok(files)
}

/// What black-box tests run against.
pub struct Subject {
    pub server: PathBuf,
    /// Only the tests of images and microVMs need these.
    pub machines: Option<Machines>,
    pub full: bool,
}

pub struct Machines {
    pub images: PathBuf,
    pub vsock_daemon: PathBuf,
}

impl Subject {
    /// Node's test runner, which still needs its files.
    pub fn runner(&self, backend: &str) -> Command {
        let mut runner = node();
        runner.args(["--test", "--test-concurrency=1", "--test-reporter=spec"]);
        runner.env("TEST_BINARY", &self.server).env("TEST_BACKEND", backend);
        runner.envs(self.full.then_some(("TEST_FULL", "1")));
        if let Some(Machines { images, vsock_daemon }) = &self.machines {
            runner.env("GLOVEBOX_IMAGE_DIR", images).env("GLOVEBOX_QEMU_VSOCK_PATH", vsock_daemon);
        }
        if backend == "qemu" {
            runner.envs([("GLOVEBOX_QEMU_ACCEL", "tcg"), ("TEST_SLOWNESS", "10")]);
        }
        runner
    }
}

/// The flag that runs the Rust tests which need an S3 server, where there is one. No others are
/// ignored.
pub fn with_s3() -> Option<&'static str> {
    conda::find("weed").map(|_| "--include-ignored")
}

fn test(full: bool) -> anyhow::Result<()> {
    let server = build::server_with_tests()?;
    let meanwhile = || {
        cargo("test --locked --workspace --quiet --").args(with_s3()).run()?;
        machines::vsock_daemon()
    };
    // Making the image keeps only one processor busy.
    let (images, vsock_daemon) = together(|| machines::test_image(&server), meanwhile)?;
    let mut files = test_files()?;
    // It begins with a release build, and so has no deadline.
    files.retain(|name| name != PACKAGES);
    let machines = Some(Machines { images: images.clone(), vsock_daemon });
    let subject = Subject { server: server.clone(), machines, full };
    let suite = |backend: &str| subject.runner(backend);
    let mut on_qemu = suite("qemu");
    on_qemu.arg(DEADLINE);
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
