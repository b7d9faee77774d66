//! Reads the policy file, and again whenever it changes.

use std::convert::Infallible;
use std::fs::File;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use glovebox_policy::tenant::TenantPolicies;
use glovebox_service::Service;
use nix::fcntl::{OFlag, open, openat};
use nix::sys::stat::Mode;
use sha2::{Digest, Sha256};

use crate::config::Config;
use crate::text;

const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// A folder that stays in reach after the server has become a user who cannot get to it by its path.
#[derive(Clone)]
pub struct Folder(Arc<OwnedFd>);

impl Folder {
    /// Opens the folder that holds `file`.
    pub fn of(file: &Path) -> anyhow::Result<Self> {
        let folder =
            file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let opened =
            open(folder, OFlag::O_PATH | OFlag::O_DIRECTORY | OFlag::O_CLOEXEC, Mode::empty());
        Ok(Self(Arc::new(
            opened.map_err(std::io::Error::from).with_context(|| file.display().to_string())?,
        )))
    }

    /// Reads a text file. A relative path starts here.
    pub fn read(&self, path: &Path) -> anyhow::Result<String> {
        let opened = openat(&self.0, path, OFlag::O_NONBLOCK | OFlag::O_CLOEXEC, Mode::empty());
        let file = File::from(opened.map_err(std::io::Error::from)?);
        ensure!(file.metadata()?.is_file(), "it is not a file");
        text::read_from(file)
    }
}

pub struct PolicyFile {
    path: PathBuf,
    pub folder: Folder,
    /// What the file held at the start.
    first: String,
}

impl PolicyFile {
    /// Without a file, there is one tenant, whose rules are the settings.
    pub fn open(
        path: Option<&Path>,
        config: &Config,
    ) -> anyhow::Result<(Option<Self>, TenantPolicies)> {
        let Some(path) = path else { return Ok((None, config.tenants("", Path::new(""))?)) };
        let mut file = Self { path: path.into(), folder: Folder::of(path)?, first: String::new() };
        file.first = file.read()?;
        let policy = config.tenants(&file.first, path)?;
        Ok((Some(file), policy))
    }

    /// A file that could be read only as root would never be reloaded.
    pub fn check_is_in_reach(&self) -> anyhow::Result<()> {
        self.read().map(drop).context(
            "the server does not run as root, and must be able to read the policy; \
             give it and its folder the modes 644 and 755, or set `user` to their owner",
        )
    }

    fn read(&self) -> anyhow::Result<String> {
        let name = Path::new(self.path.file_name().unwrap_or_default());
        let text = self.folder.read(name).with_context(|| self.path.display().to_string())?;
        // A full disk or a failed copy leaves an empty file, which would drop every rule.
        ensure!(
            !text.trim().is_empty(),
            "{} is empty; for no rules, leave a comment in it",
            self.path.display()
        );
        Ok(text)
    }

    /// Applies each new version once it has read the same twice, so that none is caught half written.
    pub async fn follow(&self, config: &Config, service: &Service) -> Infallible {
        let digest = |text: &String| hex::encode(Sha256::digest(text));
        let mut settled = Ok(self.first.clone());
        let mut latest = Ok(self.first.clone());
        service.policy.record_initial(&digest(&self.first));
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            let now =
                tokio::task::block_in_place(|| self.read()).map_err(|error| format!("{error:#}"));
            if std::mem::replace(&mut latest, now) != latest || latest == settled {
                continue;
            }
            settled = latest.clone();
            let policy = latest.clone().and_then(|text| {
                config.tenants(&text, &self.path).map_err(|error| format!("{error:#}"))
            });
            let cause = policy.as_ref().err().cloned();
            service.policy.reload(policy, latest.as_ref().ok().map(digest).as_deref());
            match cause {
                None => tracing::info!("the policy was reloaded"),
                Some(cause) => {
                    tracing::warn!(cause, "the policy was refused, and the last one stays")
                }
            }
        }
    }
}
