//! What outlasts a browser: profiles and checkpoints.

mod autosave;
mod checkpoints;
mod client_contexts;
mod import;
mod merge;
mod profiles;
mod session_profile;
mod versions;

use std::time::Duration;

use glovebox_browser::jar::{DEFAULT_CONTEXT, Jar, Storage};

pub use self::checkpoints::{Content, is_checkpoint};
pub use self::session_profile::{Progress, SessionProfile};
use crate::model::NewSession;
use crate::model::security::KeyScope;
use crate::service::Inner;
use crate::{Error, KeyHolder};

/// The most versions of profiles and checkpoints that a tenant has, together.
const MAX_SAVED: i64 = 100_000;

/// What the operator decides about them.
#[derive(Clone, Debug)]
pub struct SavedSettings {
    /// The most bytes of each tenant's.
    pub total_bytes: u64,
    /// How long a checkpoint is kept.
    pub checkpoint_retention: Duration,
}

/// What a new session starts with.
pub enum Heritage {
    Nothing,
    /// `version` is `None` for a profile that is new.
    Profile {
        version: Option<u32>,
        storage: Storage,
        is_saved: bool,
    },
    Checkpoint(Box<Content>),
}

impl Inner {
    /// Loads what `request` names. A checkpoint fills in what that leaves open.
    pub async fn heritage(
        &self,
        who: &KeyHolder,
        request: &mut NewSession,
    ) -> Result<Heritage, Error> {
        let tenant = who.tenant_for(KeyScope::Sessions)?;
        match (&request.profile, &request.from_checkpoint) {
            (Some(name), None) => {
                self.await_saves(tenant, name).await?;
                let (found, is_saved) = (
                    self.profile(tenant, name, request.profile_version).await?,
                    request.save_profile != Some(false),
                );
                if found.is_none() && (request.profile_version.is_some() || !is_saved) {
                    return Err(Error::Unknown("profile, or version of it"));
                }
                let (version, storage) = found.unzip();
                Ok(Heritage::Profile { version, storage: storage.unwrap_or_default(), is_saved })
            }
            (None, Some(id)) => {
                let content = self.checkpoint(tenant, id).await?.1;
                request.viewport.get_or_insert(content.facts.viewport);
                request.browser.get_or_insert(content.facts.browser);
                request.settings.get_or_insert_with(|| content.facts.settings.clone());
                request.network.get_or_insert_with(|| content.facts.network.clone());
                request.secrets.get_or_insert_with(|| content.facts.secrets.clone());
                Ok(Heritage::Checkpoint(content.into()))
            }
            _ => Ok(Heritage::Nothing),
        }
    }

    /// Whether `more` bytes fit in the first so many `quarters` of the tenant's room.
    async fn check_has_room(&self, tenant: &str, more: u64, quarters: u8) -> Result<(), Error> {
        // A fleet keeps them in PostgreSQL, and not on this node's disk.
        match quarters {
            _ if self.fleet.is_some() => {}
            4 => self.files.check_disk_for_profile(more)?,
            _ => self.files.check_disk(more)?,
        }
        let ((count, bytes), most) =
            (self.records.store.saved(tenant).await?, self.settings.saved.total_bytes);
        let has_bytes = bytes as u64 + more <= most / 4 * u64::from(quarters);
        match has_bytes && count < MAX_SAVED / 4 * i64::from(quarters) {
            true => Ok(()),
            false => Err(Error::OverSaved(format!(
                "{} MiB, in {MAX_SAVED} versions and checkpoints, the last quarter for profiles alone",
                most >> 20
            ))),
        }
    }
}

impl Heritage {
    /// Puts it into a browser that nobody has used. Answers what that did not take.
    pub async fn pour(&mut self, jar: &Jar) -> Result<Vec<String>, Error> {
        Ok(match self {
            Self::Nothing => Vec::new(),
            Self::Checkpoint(content) => {
                jar.fill(std::mem::take(&mut content.storage), &content.tabs).await?
            }
            Self::Profile { storage, .. } => {
                let left_out = jar.fill(std::mem::take(storage), &[]).await?;
                // The browser tidies what it is given, which must not count as the session's doing.
                *storage = jar.storage(DEFAULT_CONTEXT).unwrap_or_default();
                left_out
            }
        })
    }

    pub fn profile_version(&self) -> Option<u32> {
        if let Self::Profile { version, .. } = self { *version } else { None }
    }

    /// The session's state of its profile, and what is still to do of a checkpoint.
    pub fn split(self) -> (Option<SessionProfile>, Option<Box<Content>>) {
        match self {
            Self::Profile { storage, is_saved, .. } => {
                let baseline = is_saved.then(|| storage.clone());
                (Some(SessionProfile::new(Progress::new(storage), baseline)), None)
            }
            Self::Checkpoint(content) => (None, Some(content)),
            Self::Nothing => (None, None),
        }
    }
}
