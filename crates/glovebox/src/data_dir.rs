//! The data folder's layout, the administrator's key and the master key.
//!
//! Started as root, the server can write only to `state/`. The rest is written before it drops
//! its privileges, or by the launcher.

use std::env;
use std::fs::{DirBuilder, File, TryLockError};
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail, ensure};
use glovebox_exec::playwright::Packages;
use glovebox_platform::access::KeyHash;
use glovebox_store::MasterKeys;

use crate::config::Config;
use crate::text;

const KEY_VARIABLE: &str = "GLOVEBOX_API_KEY";
const KEY_HASH: &str = "admin.key.sha256";

/// The folder of templates, inside `state/`.
pub const TEMPLATES: &str = "templates";

/// The folder of paused machines, inside `state/`.
pub const PAUSED: &str = "paused";

/// The folders of files, and of recordings and thumbnails, inside `state/`.
pub const FILES: &str = "files";
pub const MEDIA: &str = "media";

/// The file whose time of change says when the server was last alive.
pub const HEARTBEAT: &str = "heartbeat";

pub const DATABASE: &str = "glovebox.db";

pub struct DataDir(PathBuf);

/// The administrator's key, as far as it is known.
pub struct AdminKey {
    pub hash: KeyHash,
    pub source: KeySource,
}

pub enum KeySource {
    Environment,
    /// The key was made just now.
    New(String),
    File(String),
    /// The operator has taken the key away, and only its hash is left.
    HashOnly,
}

impl DataDir {
    pub fn locate(config: &Config) -> anyhow::Result<Self> {
        let in_home = || {
            let data = env::var_os("XDG_DATA_HOME").map(PathBuf::from).filter(|p| p.is_absolute());
            Some(data.or(env::home_dir().map(|home| home.join(".local/share")))?.join("glovebox"))
        };
        let path = match &config.data_dir {
            Some(path) => std::path::absolute(path).context("data_dir")?,
            None if nix::unistd::geteuid().is_root() => "/var/lib/glovebox".into(),
            None => in_home().context("there is no home folder; pass --data-dir")?,
        };
        Ok(Self(path))
    }

    /// Creates the folder, and keeps other servers out of it for as long as the result lives.
    pub fn lock_folder(&self) -> anyhow::Result<File> {
        let lock_folder = || {
            DirBuilder::new().recursive(true).mode(0o755).create(&self.0)?;
            for name in [TEMPLATES, PAUSED] {
                DirBuilder::new().recursive(true).mode(0o700).create(self.state().join(name))?;
            }
            let lock = File::create(self.0.join("server.lock"))?;
            match lock.try_lock() {
                Err(TryLockError::WouldBlock) => {
                    bail!("another server uses it; pass another --data-dir")
                }
                outcome => Ok(outcome.map(|()| lock)?),
            }
        };
        lock_folder().with_context(|| format!("the data folder {}", self.0.display()))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn state(&self) -> PathBuf {
        self.0.join("state")
    }

    pub fn run(&self) -> PathBuf {
        self.0.join("run")
    }

    pub fn images(&self, config: &Config) -> std::io::Result<PathBuf> {
        config.image.dir.as_deref().map_or(Ok(self.0.join("images")), std::path::absolute)
    }

    pub fn playwright(&self, config: &Config) -> Packages {
        Packages::at(config.playwright.dir.clone().unwrap_or_else(|| self.0.join("playwright")))
    }

    pub fn key_file(&self) -> PathBuf {
        self.0.join("admin.key")
    }

    /// The key from the environment, else the folder's own, which the first start makes.
    pub fn admin_key(&self) -> anyhow::Result<AdminKey> {
        if let Some(key) = key_from_environment()? {
            return Ok(AdminKey { hash: KeyHash::of(&key), source: KeySource::Environment });
        }
        let hash_file = self.0.join(KEY_HASH);
        let (hash, source) = match self.stored_key()? {
            Some(key) => (KeyHash::of(&key), KeySource::File(key)),
            None if hash_file.exists() => {
                let hash = text::read(&hash_file)?.trim().parse();
                let advice =
                    || format!("{} is damaged; delete it for a new key", hash_file.display());
                return Ok(AdminKey {
                    hash: hash.with_context(advice)?,
                    source: KeySource::HashOnly,
                });
            }
            None => {
                let key = glovebox_api::ids::new_key();
                self.write(&self.key_file(), &key)?;
                (KeyHash::of(&key), KeySource::New(key))
            }
        };
        self.write(&hash_file, &hash.to_string())?;
        Ok(AdminKey { hash, source })
    }

    fn stored_key(&self) -> anyhow::Result<Option<String>> {
        let path = self.key_file();
        let read = || checked(&text::read(&path)?).with_context(|| path.display().to_string());
        path.exists().then(read).transpose()
    }

    pub fn master_key_file(&self, config: &Config) -> PathBuf {
        config.secrets.key_file.clone().unwrap_or(self.0.join("master.key"))
    }

    /// Reads the master keys. The first start makes the folder's own, but a file that the operator
    /// names must exist.
    pub fn master_keys(&self, config: &Config) -> anyhow::Result<MasterKeys> {
        let path = self.master_key_file(config);
        if config.secrets.key_file.is_none() && !path.exists() {
            self.write(&path, &MasterKeys::generate())?;
        }
        text::read(&path)?.parse().map_err(|problem| anyhow!("{}: {problem}", path.display()))
    }

    /// Only the data folder of a fleet's node has this file.
    pub fn id_file(&self) -> PathBuf {
        self.0.join("folder.id")
    }

    /// Whether [`admin_key`](Self::admin_key) would find one, and not make one.
    pub fn has_admin_key(&self) -> anyhow::Result<bool> {
        let is_stored = self.key_file().exists() || self.0.join(KEY_HASH).exists();
        Ok(key_from_environment()?.is_some() || is_stored)
    }

    /// Returns the id that tells this folder from every other. The first call makes it.
    pub fn id(&self) -> anyhow::Result<String> {
        let path = self.id_file();
        if !path.exists() {
            self.write(&path, &MasterKeys::generate()[..32])?;
        }
        Ok(text::read(&path)?.trim().into())
    }

    pub fn check_has_database(&self) -> anyhow::Result<()> {
        // The server could write there, so no link that it left is followed.
        let is_there =
            self.state().join(DATABASE).symlink_metadata().is_ok_and(|found| found.is_file());
        ensure!(is_there, "{} has no database; pass the server's --data-dir", self.0.display());
        Ok(())
    }

    /// Notes where the server listens, for the command line.
    pub fn set_url(&self, url: &str) -> anyhow::Result<()> {
        self.write(&self.0.join("server.url"), url)
    }

    /// Where this folder's server listens, if it is running.
    pub fn url(&self) -> Option<String> {
        let lock = File::open(self.0.join("server.lock")).ok()?;
        let is_running = matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock));
        Some(text::read(&self.0.join("server.url")).ok().filter(|_| is_running)?.trim().into())
    }

    /// Replaces a file whole or not at all. Only its owner can read it.
    pub fn write(&self, path: &Path, line: &str) -> anyhow::Result<()> {
        let write = || {
            let path = std::path::absolute(path)?;
            let folder = path.parent().unwrap_or(&self.0);
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            writeln!(file, "{line}")?;
            file.as_file().sync_all()?;
            file.persist(&path)?;
            anyhow::Ok(File::open(folder)?.sync_all()?)
        };
        write().with_context(|| path.display().to_string())
    }
}

/// The key for the server at `url`. The folder's own goes to the folder's server, and to no other.
pub fn key_for(url: &str, config: &Config) -> anyhow::Result<String> {
    let key = match key_from_environment()? {
        Some(key) => Some(key),
        None => {
            let data = DataDir::locate(config)?;
            let is_local = data.url() == Some(url.replace("//localhost:", "//127.0.0.1:"));
            if is_local { data.stored_key()? } else { None }
        }
    };
    key.context("set GLOVEBOX_API_KEY to the server's key")
}

fn key_from_environment() -> anyhow::Result<Option<String>> {
    let key = env::var_os(KEY_VARIABLE).map(|key| checked(&key.to_string_lossy()));
    key.transpose().context(KEY_VARIABLE)
}

fn checked(key: &str) -> anyhow::Result<String> {
    let key = key.trim();
    ensure!(
        (1..=1024).contains(&key.len()) && key.bytes().all(|byte| byte.is_ascii_graphic()),
        "a key is 1 to 1,024 visible ASCII characters"
    );
    Ok(key.into())
}
