//! Runs mmdebstrap on the recipe in `browser-image/`.

use std::collections::{BTreeSet, VecDeque};
use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, ensure};
use glovebox_sandbox::image::FORMAT;
use sha2::{Digest, Sha256};

use super::progress::Progress;
use crate::config::{self, DebianName};

const PACKAGES: &str = include_str!("../../../../browser-image/packages.txt");
const FINISH: &str = include_str!("../../../../browser-image/finish.sh");
const DPKG_OPTIONS: &str = include_str!("../../../../browser-image/dpkg.cfg");

/// How many of the tool's last lines an error shows.
const QUOTED_LINES: usize = 12;

/// What the log says of each package, once.
const PROGRESS_MARKERS: [&str; 3] = ["Get:", "Unpacking ", "Setting up "];

pub struct Recipe {
    pub suite: String,
    pub extra_packages: Vec<String>,
    mirrors: Vec<String>,
}

/// The packages that a recipe resolves to today.
pub struct ResolvedPackages {
    pub digest: String,
    pub packages: usize,
}

impl Recipe {
    pub fn new(settings: &config::Image, more: Vec<DebianName>) -> Self {
        let extra: BTreeSet<_> =
            settings.packages.iter().cloned().chain(more).map(String::from).collect();
        Self {
            suite: settings.suite.clone().into(),
            extra_packages: extra.into_iter().collect(),
            mirrors: settings.mirrors.clone(),
        }
    }

    /// Asks the mirror which versions a build would get, so that a security update counts as a change.
    pub fn resolve(&self) -> anyhow::Result<ResolvedPackages> {
        let mut versions = BTreeSet::new();
        let mut simulate = self.command(&["--simulate"], "/dev/null");
        follow(simulate.stdout(Stdio::null()).spawn().context("running mmdebstrap")?, |line| {
            let words =
                line.strip_prefix("Inst ").map(|rest| rest.split(' ').take(2).collect::<String>());
            versions.extend(words);
        })?;
        ensure!(!versions.is_empty(), "mmdebstrap listed no packages");
        let inputs =
            format!("{:?}", (FORMAT, FINISH, DPKG_OPTIONS, &self.extra_packages, &versions));
        Ok(ResolvedPackages {
            digest: hex::encode(Sha256::digest(inputs)),
            packages: versions.len(),
        })
    }

    /// Fills `tree`. The files go through tar, so that they are the caller's and none is
    /// set-user-id.
    pub fn install(
        &self,
        resolved: &ResolvedPackages,
        tree: &Path,
        progress: &Progress,
    ) -> anyhow::Result<()> {
        // Without root, mmdebstrap reads these files as another user.
        let files =
            tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o755)).tempdir()?;
        let finish = files.path().join("finish.sh");
        let options = files.path().join("dpkg.cfg");
        fs::write(&finish, FINISH)?;
        fs::write(&options, DPKG_OPTIONS)?;
        let options = format!("--dpkgopt={}", options.display());
        let hook = r#"--customize-hook=chroot "$1" bash < "$FINISH""#;

        let mut bootstrap = self.command(&["--format=tar", &options, hook], "-");
        let mut bootstrap = bootstrap.env("FINISH", finish).stdout(Stdio::piped()).spawn()?;
        let mut unpack = Command::new("tar");
        unpack.args(["--extract", "--no-same-owner", "--no-same-permissions", "--exclude=./dev/*"]);
        // tar would otherwise exit at the end marker, while mmdebstrap may still be writing the
        // padding that follows it.
        unpack.arg("--ignore-zeros");
        let archive = bootstrap.stdout.take().context("mmdebstrap has no output")?;
        let mut tar = unpack.current_dir(tree).stdin(archive).spawn().context("running tar")?;
        drop(unpack);

        progress.expect(resolved.packages * PROGRESS_MARKERS.len());
        let installed = follow(bootstrap, |line| {
            if PROGRESS_MARKERS.iter().any(|start| line.starts_with(start)) {
                progress.advance();
            }
        });
        let unpacked = tar.wait()?;
        installed?;
        ensure!(unpacked.success(), "the root could not be written to {}", tree.display());
        Ok(())
    }

    fn command(&self, options: &[&str], target: &str) -> Command {
        let listed = PACKAGES.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
        let packages: Vec<_> =
            listed.chain(self.extra_packages.iter().map(String::as_str)).collect();
        let mut command = Command::new("mmdebstrap");
        command.args([
            "--verbose",
            "--variant=essential",
            &format!("--include={}", packages.join(",")),
        ]);
        command.args(options).args(["--", &self.suite, target]).args(&self.mirrors);
        command
            .env("LC_ALL", "C.UTF-8")
            // These keep tiny-initramfs from reading /proc, which a container's build cannot mount.
            .envs([("AUTO_MODULES", "no"), ("MICROCODE", "no")])
            .current_dir("/")
            // When a write fails, mmdebstrap sends SIGHUP to its whole process group. If the build is
            // interrupted, mmdebstrap finds its pipes closed, and cleans up.
            .process_group(0)
            .stdin(Stdio::null())
            .stderr(Stdio::piped());
        command
    }
}

/// Calls `each` with every line of the tool's log, and fails with the last ones if the tool does.
fn follow(mut tool: Child, mut each: impl FnMut(&str)) -> anyhow::Result<()> {
    let mut last = VecDeque::new();
    for line in BufReader::new(tool.stderr.take().context("mmdebstrap has no log")?).split(b'\n') {
        let line = String::from_utf8_lossy(&line?).trim().to_owned();
        each(&line);
        last.push_back(line);
        last.drain(..last.len().saturating_sub(QUOTED_LINES));
    }
    ensure!(tool.wait()?.success(), "mmdebstrap failed:\n{}", last.make_contiguous().join("\n"));
    Ok(())
}
