//! Writes the versions of profiles. Each profile has a lock of its own, which keeps its writes in order.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Duration;

use glovebox_api::{Error, EventKind, RequestId};
use glovebox_browser::storage_state::Storage;
use glovebox_platform::shutdown::Shutdown;
use glovebox_policy::network::Pattern;
use glovebox_store::Keyring;
use glovebox_store::saved::{NewProfileVersion, ProfileRow, SavingSession};
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::{OwnedMutexGuard, OwnedSemaphorePermit, Semaphore};
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use super::content::{ProfileContent, encode, sealed_hosts};
use super::merge::{changed_sites, replace_sites};
use super::session_profile::Changes;
use crate::context::SessionContext;
use crate::saved_quota::SavedQuota;

/// How often a write begins again because another node has written first.
const MAX_ATTEMPTS: usize = 100;

/// How many ended sessions' saves may wait in memory for room on the disk, and how often they try.
const MAX_DEFERRED: usize = 64;
const DEFERRED_RETRY: Duration = Duration::from_secs(1);

/// The lock of one profile. It guards the saves that wait for room on the disk, which go before any
/// later write.
type ProfileLock = tokio::sync::Mutex<VecDeque<DeferredSave>>;

/// The lock of each profile that is in use, by tenant and name.
type ProfileLocks = HashMap<(String, String), Weak<ProfileLock>>;

/// The last save of a session that ended while the disk was full.
pub struct DeferredSave {
    session: Arc<SessionContext>,
    changes: Arc<Changes>,
    _permit: OwnedSemaphorePermit,
}

#[derive(Clone)]
pub struct Versions {
    quota: SavedQuota,
    keyring: Keyring,
    pub shutdown: Shutdown,
    locks: Arc<Mutex<ProfileLocks>>,
    deferred_permits: Arc<Semaphore>,
}

enum Attempt {
    /// The changes are in this new version, or in none because the latest had them already.
    Saved(Option<u32>),
    /// Another node has written first.
    Overtaken,
}

impl Versions {
    pub fn new(quota: SavedQuota, keyring: Keyring, shutdown: Shutdown) -> Self {
        let deferred_permits = Arc::new(Semaphore::new(MAX_DEFERRED));
        Self { quota, keyring, shutdown, locks: Arc::default(), deferred_permits }
    }

    pub fn check_lease(&self) -> Result<(), Error> {
        self.quota.cluster.check_lease()
    }

    /// Takes the lock of one profile.
    pub async fn lock(&self, tenant: &str, name: &str) -> OwnedMutexGuard<VecDeque<DeferredSave>> {
        let lock = {
            let mut locks = self.locks.lock();
            locks.retain(|_, lock| lock.strong_count() > 0);
            let entry = locks.entry((tenant.into(), name.into())).or_default();
            let lock = entry.upgrade().unwrap_or_default();
            *entry = Arc::downgrade(&lock);
            lock
        };
        lock.lock_owned().await
    }

    /// Returns the hosts that a profile is sealed for. Those of its latest version hold for all of
    /// them, because an earlier one may have the same login.
    pub async fn sealed_hosts(&self, tenant: &str, name: &str) -> Result<Vec<Pattern>, Error> {
        let latest = self.quota.store.profile(&self.keyring, tenant, name, None).await?;
        latest.map_or(Ok(Vec::new()), |(_, content)| sealed_hosts(&content))
    }

    /// Stores `storage` whole, as a profile's next version.
    pub async fn add_import(
        &self,
        tenant: &str,
        name: &str,
        storage: &Storage,
    ) -> Result<ProfileRow, Error> {
        let mut deferred = self.lock(tenant, name).await;
        self.write_deferred(&mut deferred).await?;
        for _ in 0..MAX_ATTEMPTS {
            let versions = self.quota.store.profile_versions(tenant, name).await?;
            let content = &encode(storage, self.sealed_hosts(tenant, name).await?)?;
            self.quota.check_profile(tenant, content.len() as u64).await?;
            let saved_at = Timestamp::now().as_millisecond();
            let follows = versions.first();
            let new = NewProfileVersion { tenant, name, follows, session: None, saved_at, content };
            if let Some(row) = self.quota.store.add_profile_version(&self.keyring, new).await? {
                return Ok(row);
            }
        }
        Err(always_overtaken())
    }

    /// Merges a session's changes into the latest version. Returns the version that it has written, or
    /// `None` if the latest had the changes already.
    pub async fn save(
        &self,
        session: &SessionContext,
        changes: &Arc<Changes>,
    ) -> Result<Option<u32>, Error> {
        let mut deferred = self.lock(&session.tenant.name, profile_name(session)).await;
        self.write_deferred(&mut deferred).await?;
        self.write(session, changes).await
    }

    /// Keeps a session's last changes in memory until the disk has room. Returns `false` if too many
    /// wait already.
    pub async fn defer(&self, session: &Arc<SessionContext>, changes: Arc<Changes>) -> bool {
        let Ok(permit) = Arc::clone(&self.deferred_permits).try_acquire_owned() else {
            return false;
        };
        let mut deferred = self.lock(&session.tenant.name, profile_name(session)).await;
        deferred.push_back(DeferredSave { session: Arc::clone(session), changes, _permit: permit });
        // This task keeps the lock, and so the queue, alive.
        let lock = Arc::clone(OwnedMutexGuard::mutex(&deferred));
        let versions = self.clone();
        tokio::spawn(async move {
            while versions.write_deferred(&mut *lock.lock().await).await.is_err() {
                sleep(DEFERRED_RETRY).await;
            }
        });
        true
    }

    /// Tries a profile's deferred saves now, so that its next reader finds them.
    pub async fn retry_deferred(&self, tenant: &str, name: &str) {
        if self.deferred_permits.available_permits() < MAX_DEFERRED {
            let _ = self.write_deferred(&mut *self.lock(tenant, name).await).await;
        }
    }

    /// Fails only while the disk is still full.
    async fn write_deferred(&self, deferred: &mut VecDeque<DeferredSave>) -> Result<(), Error> {
        while let Some(DeferredSave { session, changes, .. }) = deferred.front() {
            match self.write(session, changes).await {
                Err(Error::DiskFull) => return Err(Error::DiskFull),
                Err(error) => record_failure(session, &error, &RequestId::random()),
                Ok(Some(version)) => record_saved(session, version, &RequestId::random()),
                Ok(None) => {}
            }
            deferred.pop_front();
        }
        Ok(())
    }

    async fn write(
        &self,
        session: &SessionContext,
        changes: &Arc<Changes>,
    ) -> Result<Option<u32>, Error> {
        for _ in 0..MAX_ATTEMPTS {
            if let Attempt::Saved(version) = self.try_to_write(session, changes).await? {
                return Ok(version);
            }
        }
        Err(always_overtaken())
    }

    async fn try_to_write(
        &self,
        session: &SessionContext,
        changes: &Arc<Changes>,
    ) -> Result<Attempt, Error> {
        let tenant = &session.tenant.name;
        let name = profile_name(session);
        let store = &self.quota.store;
        let deleted = || Error::Invalid("it was deleted meanwhile".into());
        if session.is_profile_deleted.load(Relaxed) {
            return Err(deleted());
        }
        // The list is read first, so that a save between the two reads makes this one begin again.
        let versions = store.profile_versions(tenant, name).await?;
        let latest = store.profile(&self.keyring, tenant, name, None).await?;
        if latest.is_none() && (session.spec.profile_version.is_some() || changes.has_saved_before)
        {
            return Err(deleted());
        }
        let is_own = |row: &&ProfileRow| row.session_id.as_ref() == Some(&session.id);
        let mut since_own = versions.iter().take_while(|row| !is_own(row));
        // Writing a saved site again would undo an import that has come since.
        let follows_import =
            changes.has_saved_before && since_own.any(|row| row.session_id.is_none());
        let shared = Arc::clone(changes);
        let sealed = session.spec.scopes.sealed();
        let merging = spawn_blocking(move || {
            let sites = if follows_import { &shared.unsaved_sites } else { &shared.sites };
            merge(latest.map(|(_, content)| content), &shared, sites, sealed)
        });
        let Some(content) = merging.await.map_err(Error::internal)?? else {
            if changes.is_last && changes.has_saved_before {
                store.prune_profile(tenant, name, &session.id).await?;
            }
            return Ok(Attempt::Saved(None));
        };
        let freed = versions.iter().find(is_own).map_or(0, |row| row.size as u64);
        self.quota.check_profile(tenant, (content.len() as u64).saturating_sub(freed)).await?;
        let new = NewProfileVersion {
            tenant,
            name,
            follows: versions.first(),
            session: Some(SavingSession { id: &session.id, is_ending: changes.is_last }),
            saved_at: Timestamp::now().as_millisecond(),
            content: &content,
        };
        let added = store.add_profile_version(&self.keyring, new).await?;
        Ok(added.map_or(Attempt::Overtaken, |row| Attempt::Saved(Some(row.version))))
    }
}

/// The `latest` content with `sites` taken from `changes` and with `sealed` added, or `None` if there
/// is nothing to write.
fn merge(
    latest: Option<Vec<u8>>,
    changes: &Changes,
    sites: &BTreeSet<String>,
    mut sealed: Vec<Pattern>,
) -> Result<Option<Vec<u8>>, Error> {
    let Some(latest) = latest else { return encode(&changes.storage, sealed).map(Some) };
    if sites.is_empty() && sealed.is_empty() {
        return Ok(None);
    }
    let latest = ProfileContent::parse(&latest)?;
    sealed.retain(|host| !latest.sealed.contains(host));
    let merged = replace_sites(&latest.storage, &changes.storage, sites);
    let time_s = Timestamp::now().as_second() as f64;
    let is_unchanged = sites.is_empty()
        || (changes.has_saved_before && changed_sites(&latest.storage, &merged, time_s).is_empty());
    if is_unchanged && sealed.is_empty() {
        return Ok(None);
    }
    encode(&merged, [latest.sealed, sealed].concat()).map(Some)
}

fn always_overtaken() -> Error {
    Error::Invalid(format!("other nodes have saved it first, {MAX_ATTEMPTS} times over"))
}

fn profile_name(session: &SessionContext) -> &str {
    session.spec.profile.as_deref().unwrap_or_default()
}

pub fn record_saved(session: &SessionContext, version: u32, request_id: &RequestId) {
    let name = profile_name(session).into();
    session.events.record(&EventKind::ProfileSaved {
        name,
        version,
        request_id: request_id.to_string(),
    });
}

pub fn record_failure(session: &SessionContext, error: &Error, request_id: &RequestId) {
    let name = profile_name(session);
    tracing::warn!(%request_id, profile = name, ?error, "a profile was not saved");
    session.events.record(&EventKind::ProfileNotSaved {
        name: name.into(),
        rule: error.rule().map(Into::into),
        detail: error.to_string(),
        request_id: request_id.to_string(),
    });
}
