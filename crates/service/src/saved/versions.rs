//! Reads a profile's versions, and adds one when a session ends.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use glovebox_browser::jar::{self, Storage};
use glovebox_store::saved::ProfileRow;
use jiff::Timestamp;
use tokio::time::{Instant, sleep};

use super::merge;
use crate::Error;
use crate::model::{EndReason, Happening};
use crate::service::Inner;
use crate::session::{End, Lasting, Live};

/// How often a save begins again because another node has saved first.
pub(super) const MAX_ATTEMPTS: usize = 100;

/// How long a session's save waits for a database that is out of reach.
const PATIENCE: Duration = Duration::from_secs(60);
const RETRY: Duration = Duration::from_millis(500);

enum Merged {
    /// As this version, or as none because nothing has changed.
    Saved(Option<u32>),
    Overtaken,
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
        let is_saving = |live: &Live| {
            let is_ending = live.stop.initialized() || live.relay.is_close_requested();
            is_ending && live.tenant.name == tenant && live.facts.profile.as_deref() == Some(name)
        };
        let saving: Vec<_> = self.live().values().filter(|live| is_saving(live)).cloned().collect();
        for live in saving {
            live.ended.wait().await;
        }
    }

    /// Whatever goes wrong, the profile keeps its last version and the session has an event.
    pub async fn save_profile(&self, live: &Live, baseline: &Storage, end: &End) {
        let (name, request_id) =
            (live.facts.profile.clone().unwrap_or_default(), end.request_id.to_string());
        let happening = match self.try_to_save(live, &name, baseline, end.reason).await {
            Ok(None) => return,
            Ok(Some(version)) => Happening::ProfileSaved { name, version, request_id },
            Err(error) => {
                tracing::warn!(request_id, profile = name, ?error, "a profile was not saved");
                Happening::ProfileNotSaved {
                    name,
                    rule: error.rule().map(Into::into),
                    detail: error.to_string(),
                    request_id,
                }
            }
        };
        live.journal.record(&happening);
    }

    async fn try_to_save(
        &self,
        live: &Live,
        name: &str,
        baseline: &Storage,
        reason: EndReason,
    ) -> Result<Option<u32>, Error> {
        use EndReason::*;
        if matches!(
            reason,
            BrowserCrashed | BrowserUnresponsive | OutOfMemory | ProtocolViolation | SandboxFailed
        ) {
            return Err(Error::Invalid("the browser had failed".into()));
        }
        if reason == NodeLost {
            return Err(Error::DatabaseUnavailable);
        }
        if live.relay.is_paused() {
            return Err(Error::NotResumed("its browser cannot be read".into()));
        }
        tracing::debug!(profile = name, "a profile is being saved");
        let jar::Reading { storage, left_out, .. } = live.jar.read().await?;
        live.journal.left_behind(left_out);
        let (asked, mut attempts) = (Instant::now(), 0);
        loop {
            match self.merge_in(live, name, baseline, storage.clone()).await {
                Ok(Merged::Saved(version)) => return Ok(version),
                Ok(Merged::Overtaken) if attempts == MAX_ATTEMPTS => return Err(crowded()),
                Ok(Merged::Overtaken) => attempts += 1,
                Err(Error::DatabaseUnavailable)
                    if asked.elapsed() < PATIENCE && !self.stopping.is_cancelled() =>
                {
                    sleep(RETRY).await
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// Adds what a session has changed to the latest version.
    async fn merge_in(
        &self,
        live: &Live,
        name: &str,
        baseline: &Storage,
        storage: Storage,
    ) -> Result<Merged, Error> {
        let (tenant, _alone) = (&live.tenant.name, self.saving.acquire().await);
        let deleted = || Error::Invalid("it was deleted meanwhile".into());
        if live.is_profile_deleted.load(Relaxed) {
            return Err(deleted());
        }
        let (follows, latest) = self.profile(tenant, name, None).await?.unzip();
        let merged = match latest {
            Some(latest) => {
                merge::merge(baseline, storage, latest, Timestamp::now().as_second() as f64)
            }
            None if live.facts.profile_version.is_some() => return Err(deleted()),
            None => Some(storage),
        };
        let Some(merged) = merged else { return Ok(Merged::Saved(None)) };
        let added = self.add_version(tenant, (name, follows), Some(&live.id), &merged).await?;
        Ok(added.map_or(Merged::Overtaken, |row| Merged::Saved(Some(row.version))))
    }

    pub(super) async fn add_version(
        &self,
        tenant: &str,
        after: (&str, Option<u32>),
        session: Option<&str>,
        storage: &Storage,
    ) -> Result<Option<ProfileRow>, Error> {
        let content = serde_json::to_vec(storage).map_err(Error::internal)?;
        if content.len() > jar::MAX_BYTES {
            return Err(jar::Error::TooLarge.into());
        }
        self.check_has_room(tenant, content.len() as u64, 4).await?;
        let now = Timestamp::now().as_millisecond();
        Ok(self
            .records
            .store
            .add_profile_version(&self.keyring, tenant, after, (session, now), &content)
            .await?)
    }
}
