//! Keeps a browser's cookies and storage in its `--user-data-dir`, from one launch to the next.

use std::fs;
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use glovebox_api::NewSession;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;
use tempfile::NamedTempFile;

use crate::preferences::Preferences;
use crate::report;
use crate::session::Session;
use crate::switches::Switches;

const STATE_FILE: &str = "glovebox-storage-state.json";

/// The state must fit into the request that creates a session, beside its other options.
const MAX_STATE_BYTES: usize = 15 << 20;

/// The folder of one of Chromium's profiles.
#[derive(Clone)]
pub struct ProfileFolder(PathBuf);

#[derive(Serialize, Deserialize)]
struct State {
    cookies: Vec<Value>,
    origins: Box<RawValue>,
}

impl ProfileFolder {
    pub fn of(switches: &Switches) -> Option<Self> {
        let folder = switches.value("--user-data-dir").filter(|folder| !folder.is_empty())?;
        Some(Self(
            Path::new(folder).join(switches.value("--profile-directory").unwrap_or("Default")),
        ))
    }

    pub fn preferences(&self) -> Preferences {
        Preferences::read(&self.0)
    }

    /// Has a session start with the saved state. Returns whether the session's state belongs here
    /// afterwards, which it does not if that comes from elsewhere.
    pub fn load_into(&self, options: &mut NewSession) -> anyhow::Result<bool> {
        let has_other_source = options.profile.is_some()
            || options.from_checkpoint.is_some()
            || options.storage_state.is_some();
        if has_other_source {
            return Ok(false);
        }
        if ["Cookies", "Network/Cookies"].iter().any(|name| self.0.join(name).exists()) {
            report(format_args!(
                "Chromium's own logins in {} are not used; `glovebox profiles import` copies them",
                self.0.display()
            ));
        }
        // A folder that cannot be made fails the launch, and not only the saving at its end.
        fs::create_dir_all(&self.0).with_context(|| self.0.display().to_string())?;
        let path = self.0.join(STATE_FILE);
        let read = || match fs::read_to_string(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            text => anyhow::Ok(Some(RawValue::from_string(text?)?)),
        };
        options.storage_state = read().with_context(|| path.display().to_string())?;
        Ok(true)
    }

    /// Replaces the saved state whole, or not at all. Only its owner can read the file.
    pub fn save(&self, Session { client, id }: &Session) -> anyhow::Result<()> {
        let text = io::read_to_string(client.session_storage(id)?.take(MAX_STATE_BYTES as u64))?;
        ensure!(text.len() < MAX_STATE_BYTES, "it is over 15 MiB; use a profile instead");
        let mut state: State = serde_json::from_str(&text)?;
        // Cookies without a date end with their browser.
        state.cookies.retain(|cookie| cookie["expires"].as_f64().is_some_and(|time| time > 0.0));
        let mut file = NamedTempFile::new_in(&self.0)?;
        file.write_all(&serde_json::to_vec(&state)?)?;
        file.persist(self.0.join(STATE_FILE))?;
        Ok(())
    }
}
