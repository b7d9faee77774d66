//! Installs the programs that Debian lacks from conda-forge, each in a folder of `target/tools`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::{env, fs};

use crate::packages;
use crate::run::{Run, root, tool};

/// A program, and its package.
type Program = (&'static str, &'static str);

const ORDINARY: &[Program] =
    &[("weed", "seaweedfs"), ("helm", "kubernetes-helm"), ("docker-compose", "docker-compose")];

const FULL: &[Program] = &[("kube-apiserver", "kubernetes-server"), ("etcd", "etcd")];

/// Without micromamba it only says what is missing, and the tests that need that are skipped.
pub fn install(full: bool) -> anyhow::Result<()> {
    let wanted = ORDINARY.iter().chain(if full { FULL } else { &[] });
    for &(name, package) in wanted.filter(|(name, _)| find(name).is_none()) {
        if packages::find("micromamba").is_none() {
            eprintln!("skipped: what needs {name}, as neither it nor micromamba is on the PATH");
            continue;
        }
        // micromamba refuses what an interrupted run has left.
        let _ = fs::remove_dir_all(prefix(name));
        tool("micromamba create --yes --quiet --override-channels --channel conda-forge --prefix")
            .arg(prefix(name))
            .arg(package)
            .run()?;
    }
    Ok(())
}

/// The program on the path, else the one that [`install`] has made.
pub fn find(name: &str) -> Option<PathBuf> {
    let own = prefix(name).join("bin").join(name);
    packages::find(name).or(own.exists().then_some(own))
}

/// The path, with the folders of these programs at its end.
pub fn path() -> anyhow::Result<OsString> {
    let path = env::var_os("PATH").unwrap_or_default();
    let own = ORDINARY.iter().chain(FULL).map(|(name, _)| prefix(name).join("bin"));
    Ok(env::join_paths(env::split_paths(&path).chain(own))?)
}

fn prefix(name: &str) -> PathBuf {
    root().join("target/tools").join(name)
}
