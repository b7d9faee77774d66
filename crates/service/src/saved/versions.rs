//! Reads a profile's versions, and merges a session's changes into the latest.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use glovebox_browser::jar::{self, Storage};
use glovebox_store::saved::{NewProfileVersion, SavingSession};
use jiff::Timestamp;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::merge::{changed_sites, replace_sites};
use super::session_profile::Changes;
use crate::Error;
use crate::service::Inner;
use crate::session::{Lasting, Live};

/// How often a save begins again because another node has saved first.
pub(super) const MAX_ATTEMPTS: usize = 100;

/// How long a reader of a profile waits for the contexts that clients have just left.
const CLOSING_CONTEXTS_TIMEOUT: Duration = Duration::from_secs(60);

enum Merged {
    /// As this version, or as none because the latest already has the changes.
    Saved(Option<u32>),
    Overtaken,
}

/// A profile's content as it is stored.
pub(super) fn encode(storage: &Storage) -> Result<Vec<u8>, Error> {
    let content = serde_json::to_vec(storage).map_err(Error::internal)?;
    if content.len() > jar::MAX_BYTES { Err(jar::Error::TooLarge.into()) } else { Ok(content) }
}

pub(super) fn crowded() -> Error {
    Error::Invalid(format!("other nodes have saved it first, {MAX_ATTEMPTS} times over"))
}

impl Inner {
    pub(super) async fn profile(
        &self,
        tenant: &str,
        name: &str,
        version: Option<u32>,
    ) -> Result<Option<(u32, Storage)>, Error> {
        let Some((version, content)) =
            self.records.store.profile(&self.keyring, tenant, name, version).await?
        else {
            return Ok(None);
        };
        Ok(Some((version, serde_json::from_slice(&content).map_err(Error::internal)?)))
    }

    /// A client that closes its browser is not told when the session has ended, and may start the
    /// next at once.
    pub(super) async fn await_saves(&self, tenant: &str, name: &str) -> Result<(), Error> {
        self.await_own_saves(tenant, name).await;
        match &self.fleet {
            Some(fleet) => fleet.tell_writers(tenant, name, false).await,
            None => Ok(()),
        }
    }

    /// The profile is being deleted.
    pub fn forbid_saves(&self, tenant: &str, name: &str) {
        let uses_it = |live: &&Arc<Lasting>| {
            live.tenant.name == tenant && live.facts.profile.as_deref() == Some(name)
        };
        self.lastings()
            .values()
            .filter(uses_it)
            .for_each(|live| live.is_profile_deleted.store(true, Relaxed));
    }

    pub async fn await_own_saves(&self, tenant: &str, name: &str) {
        let uses_it = |live: &&Arc<Live>| {
            live.tenant.name == tenant && live.facts.profile.as_deref() == Some(name)
        };
        let users: Vec<_> = self.live().values().filter(uses_it).cloned().collect();
        for live in users {
            if live.facts.save_profile && !live.relay.is_paused() {
                tokio::select! {
                    _ = timeout(CLOSING_CONTEXTS_TIMEOUT, live.relay.contexts_disposed()) => {}
                    _ = live.stop.wait() => {}
                    _ = live.ended.wait() => {}
                }
            }
            if live.stop.initialized() || live.relay.is_close_requested() {
                live.ended.wait().await;
            }
        }
    }

    /// Merges a session's changes into the latest version. Returns the version that it has written,
    /// or `None` if the latest already had them.
    pub(super) async fn write_changes(
        &self,
        live: &Live,
        changes: &Arc<Changes>,
    ) -> Result<Option<u32>, Error> {
        for _ in 0..MAX_ATTEMPTS {
            if let Merged::Saved(version) = self.merge_in(live, changes).await? {
                return Ok(version);
            }
        }
        Err(crowded())
    }

    async fn merge_in(&self, live: &Live, changes: &Arc<Changes>) -> Result<Merged, Error> {
        let tenant = &live.tenant.name;
        let name = live.facts.profile.as_deref().unwrap_or_default();
        let store = &self.records.store;
        let _alone = self.saving.acquire().await;
        let deleted = || Error::Invalid("it was deleted meanwhile".into());
        if live.is_profile_deleted.load(Relaxed) {
            return Err(deleted());
        }
        // The list is read first, so that a save between the two reads makes this one begin again.
        let versions = store.profile_versions(tenant, name).await?;
        let latest = store.profile(&self.keyring, tenant, name, None).await?;
        if latest.is_none() && (live.facts.profile_version.is_some() || changes.has_saved_before) {
            return Err(deleted());
        }
        let session = SavingSession { id: &live.id, is_ending: changes.is_last };
        let owned = Arc::clone(changes);
        let merged = spawn_blocking(move || merge(latest.map(|(_, content)| content), &owned));
        let Some(content) = merged.await.map_err(Error::internal)?? else {
            if changes.is_last && changes.has_saved_before {
                store.prune_profile(tenant, name, &live.id).await?;
            }
            return Ok(Merged::Saved(None));
        };
        let own = versions.iter().find(|row| row.session_id.as_ref() == Some(&live.id));
        let freed = own.map_or(0, |row| row.size as u64);
        self.check_has_room(tenant, (content.len() as u64).saturating_sub(freed), 4).await?;
        let new = NewProfileVersion {
            tenant,
            name,
            follows: versions.first(),
            session: Some(session),
            saved_at: Timestamp::now().as_millisecond(),
            content: &content,
        };
        let added = store.add_profile_version(&self.keyring, new).await?;
        Ok(added.map_or(Merged::Overtaken, |row| Merged::Saved(Some(row.version))))
    }
}

/// The `latest` content with `changes` in it, or `None` if there is nothing to write.
fn merge(latest: Option<Vec<u8>>, changes: &Changes) -> Result<Option<Vec<u8>>, Error> {
    let Some(latest) = latest else { return encode(&changes.storage).map(Some) };
    if changes.sites.is_empty() {
        return Ok(None);
    }
    let latest: Storage = serde_json::from_slice(&latest).map_err(Error::internal)?;
    let merged = replace_sites(&latest, &changes.storage, &changes.sites);
    let time_s = Timestamp::now().as_second() as f64;
    if changes.has_saved_before && changed_sites(&latest, &merged, time_s).is_empty() {
        return Ok(None);
    }
    encode(&merged).map(Some)
}
