//! The server under test, which has a secret in its variables, its home and its settings.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use glovebox_client::{Client, LocalServer};
use tempfile::TempDir;
use toml::Table;

use crate::Subject;
use crate::canary::random_name;

pub const VARIABLE: &str = "SELFTEST_CANARY";
const SETTINGS: &str = "glovebox.toml";
const KEY: &str = "admin.key";

/// This is above the longest that an emulated sandbox may take to start.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(900);

pub struct Server {
    pub secret: String,
    process: LocalServer,
    home: TempDir,
}

impl Server {
    pub fn start(subject: &Subject, settings: &Table) -> anyhow::Result<(Client, Self)> {
        let secret = random_name();
        let private = fs::Permissions::from_mode(0o700);
        let home =
            tempfile::Builder::new().prefix("glovebox-canary-").permissions(private).tempdir()?;
        let file = home.path().join(SETTINGS);
        fs::write(&file, format!("# {secret}\n{settings}"))?;
        fs::create_dir(home.path().join(".ssh"))?;
        fs::write(home.path().join(".ssh/canary"), &secret)?;

        let (origin, process) =
            LocalServer::start(subject.program, "selftest", subject.images, |serve| {
                // The settings file already has what these variables set, and the server must make its
                // own key.
                for (name, _) in std::env::vars_os() {
                    if name.as_encoded_bytes().starts_with(b"GLOVEBOX_") {
                        serve.env_remove(name);
                    }
                }
                serve.arg("--config").arg(file).envs(variables(home.path(), &secret));
            })?;
        let server = Self { secret, process, home };
        let key = fs::read_to_string(server.key_file())?.trim().into();
        Ok((Client::new(origin, key).with_timeout(REQUEST_TIMEOUT), server))
    }

    /// What a child of the server would inherit.
    #[cfg(test)]
    pub fn variables(&self) -> [(&'static str, PathBuf); 2] {
        variables(self.home.path(), &self.secret)
    }

    pub fn settings_file(&self) -> PathBuf {
        self.home.path().join(SETTINGS)
    }

    pub fn key_file(&self) -> PathBuf {
        self.process.data().join(KEY)
    }

    pub fn database_file(&self) -> PathBuf {
        self.process.data().join("state/glovebox.db")
    }

    pub fn session_files(&self, id: &str) -> PathBuf {
        self.process.data().join("state/files").join(id)
    }
}

fn variables(home: &Path, secret: &str) -> [(&'static str, PathBuf); 2] {
    [("HOME", home.into()), (VARIABLE, secret.into())]
}
