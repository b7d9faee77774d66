//! Provides the Python environments of the tests and the linters.

use std::fs;
use std::process::Command;

use crate::packages;
use crate::run::{Run, root, tool};

/// Makes the Python environment `target/NAME` from `tests/requirements/NAME.txt`, unless it matches
/// that already. Each file lists all that is needed.
pub fn install(name: &str) -> anyhow::Result<()> {
    let requirements = root().join(format!("tests/requirements/{name}.txt"));
    let folder = root().join("target").join(name);
    let pins = fs::read(&requirements)?;
    let stamp = folder.join(".pins");
    if fs::read(&stamp).is_ok_and(|installed| installed == pins) {
        return Ok(());
    }
    packages::install_venv()?;
    tool("python3 -m venv --clear").arg(&folder).run()?;
    Command::new(folder.join("bin/pip"))
        .args([
            "install",
            "--quiet",
            "--no-compile",
            "--no-deps",
            "--disable-pip-version-check",
            "-r",
        ])
        .arg(requirements)
        .run()?;
    Ok(fs::write(stamp, pins)?)
}

/// One of the modules that `tests/requirements/python.txt` pins.
pub fn module(line: &str) -> Command {
    let mut command = Command::new(root().join("target/python/bin/python"));
    command.arg("-m").args(line.split(' ')).current_dir(root());
    command
}
