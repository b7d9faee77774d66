//! Finds the installed versions of `playwright-core`, and gives one to an interpreter.
//!
//! Each version is stored as npm's archive. Only a sandbox ever unpacks or runs it.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::sync::Arc;

use glovebox_sandbox::{Sandbox, guest};
use semver::Version;
use serde::Serialize;

use crate::launch::FOLDER;

const ENDING: &str = ".tgz";

/// The folder of installed versions. It is read at each use, so a new version needs no restart.
#[derive(Clone, Debug, Default)]
pub struct Packages {
    /// The folder's path.
    pub folder: PathBuf,
    _handle: Option<Arc<File>>,
}

/// One installed version.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Package {
    /// The package's version.
    pub version: Version,
    /// The archive's path.
    pub path: PathBuf,
}

/// What the global `page` of a JavaScript run is.
#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
pub enum PageGrant {
    /// It is Playwright's page for the tab with this id.
    Tab(String),
    /// Reading it throws an error with this text.
    Refusal(String),
}

impl Packages {
    /// Names the folder, which need not exist.
    pub fn at(folder: PathBuf) -> Self {
        Self { folder, _handle: None }
    }

    /// Creates the folder and keeps it open, for a server that will lose the right to walk its path.
    pub fn open(self) -> io::Result<Self> {
        fs::create_dir_all(&self.folder)?;
        let handle = File::open(&self.folder)?;
        let folder = format!("/proc/self/fd/{}", handle.as_raw_fd()).into();
        Ok(Self { folder, _handle: Some(handle.into()) })
    }

    /// Returns where `version` is stored, whether or not it is installed.
    pub fn package(&self, version: Version) -> Package {
        Package { path: self.folder.join(format!("{version}{ENDING}")), version }
    }

    /// Lists the installed versions, newest first.
    pub fn list(&self) -> io::Result<Vec<Package>> {
        let entries = match self.folder.read_dir() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries?,
        };
        let mut packages = Vec::new();
        for entry in entries {
            let name = entry?.file_name();
            let version = name.to_str().and_then(|name| name.strip_suffix(ENDING)?.parse().ok());
            packages.extend(version.map(|version| self.package(version)));
        }
        packages.sort_by(|a, b| b.version.cmp(&a.version));
        Ok(packages)
    }
}

impl Package {
    /// Copies the archive to where `runners/playwright.cjs` looks for it.
    pub(crate) async fn copy_to(
        &self,
        sandbox: &dyn Sandbox,
    ) -> Result<(), glovebox_sandbox::Error> {
        let archive = tokio::fs::File::open(&self.path).await?;
        let size = archive.metadata().await?.len();
        guest::put_file(sandbox, format!("{FOLDER}/playwright-core.tgz"), size, None, archive).await
    }
}
