//! The server under test, which has a secret in its variables, its home and its settings.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use toml::Table;

use super::api::Api;
use super::canary::random_word;
use crate::config::Config;
use crate::own_server::OwnServer;
use crate::text;

pub const VARIABLE: &str = "SELFTEST_CANARY";
const SETTINGS: &str = "glovebox.toml";
const KEY: &str = "admin.key";

pub struct Server {
    pub secret: String,
    process: OwnServer,
    home: TempDir,
}

impl Server {
    pub fn start(program: &Path, config: &Config, settings: &Table) -> anyhow::Result<(Api, Self)> {
        let (secret, private) = (random_word(), fs::Permissions::from_mode(0o700));
        let home =
            tempfile::Builder::new().prefix("glovebox-canary-").permissions(private).tempdir()?;
        let file = home.path().join(SETTINGS);
        fs::write(&file, format!("# {secret}\n{settings}"))?;
        fs::create_dir(home.path().join(".ssh"))?;
        fs::write(home.path().join(".ssh/canary"), &secret)?;

        let (origin, process) = OwnServer::start(program, "selftest", config, |serve| {
            // The file has what these set, and the server is to make a key of its own.
            for (name, _) in std::env::vars_os() {
                if name.as_encoded_bytes().starts_with(b"GLOVEBOX_") {
                    serve.env_remove(name);
                }
            }
            serve.arg("--config").arg(file).envs(variables(home.path(), &secret));
        })?;
        let server = Self { secret, process, home };
        Ok((Api::new(origin, text::read(&server.key_file())?.trim().into()), server))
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

    pub fn state(&self) -> PathBuf {
        self.process.data().join("state")
    }
}

fn variables(home: &Path, secret: &str) -> [(&'static str, PathBuf); 2] {
    [("HOME", home.into()), (VARIABLE, secret.into())]
}
