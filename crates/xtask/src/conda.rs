//! Installs the programs that Debian lacks from conda-forge, each in a folder of `target/tools`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::packages;
use crate::run::{Run, tool, tools};

/// A program, and its package.
type Program = (&'static str, &'static str);

pub const HELM: Program = ("helm", "kubernetes-helm");

pub const ACTIONLINT: Program = ("actionlint", "actionlint");

pub const ORDINARY: &[Program] =
    &[("weed", "seaweedfs"), HELM, ("docker-compose", "docker-compose")];

pub const FULL: &[Program] = &[
    ("kube-apiserver", "kubernetes-server"),
    ("kubectl", "kubernetes-client"),
    ("etcd", "etcd"),
    ("vault", "vault"),
];

/// Installs the missing `programs`. Without micromamba it only names them, and their tests are
/// skipped.
pub fn install(programs: &[Program]) -> anyhow::Result<()> {
    for &(name, package) in programs.iter().filter(|(name, _)| find(name).is_none()) {
        if !is_usable() {
            eprintln!("skipped: what needs {name}, as neither it nor micromamba is on the PATH");
            continue;
        }
        create(name, package)?;
    }
    Ok(())
}

pub fn is_usable() -> bool {
    packages::find("micromamba").is_some()
}

/// Installs `package` in the folder of the program `name`.
pub fn create(name: &str, package: &str) -> anyhow::Result<()> {
    install_command(&tools().join(name), package).run()
}

/// Returns the command that installs `package` in `folder`.
pub fn install_command(folder: &Path, package: &str) -> Command {
    // micromamba refuses what an interrupted run has left.
    let _ = fs::remove_dir_all(folder);
    let mut command =
        tool("micromamba create --yes --quiet --override-channels --channel conda-forge");
    command.arg(package).arg("--prefix").arg(folder);
    command
}

/// The program on the path, else the one that [`install`] has made.
pub fn find(name: &str) -> Option<PathBuf> {
    let own = tools().join(name).join("bin").join(name);
    packages::find(name).or(own.exists().then_some(own))
}
