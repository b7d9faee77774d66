//! The use cases of profiles, and their saving at a session's end.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use glovebox_browser::jar::{self, Storage};
use glovebox_policy::secrets::check_name;
use glovebox_store::saved::ProfileRow;
use jiff::Timestamp;
use serde_json::json;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep};

use super::{import, merge};
use crate::model::saved::Profile;
use crate::model::security::KeyScope;
use crate::model::{EndReason, Happening};
use crate::service::Inner;
use crate::session::{End, Lasting, Live};
use crate::{Error, KeyHolder, RequestId, Service, records};

/// How often a save begins again because another node has saved first.
const MAX_ATTEMPTS: usize = 100;

/// How long a session's save waits for a database that is out of reach.
const PATIENCE: Duration = Duration::from_secs(60);
const RETRY: Duration = Duration::from_millis(500);

enum Merged {
    /// As this version, or as none because nothing has changed.
    Saved(Option<u32>),
    Overtaken,
}

fn crowded() -> Error {
    Error::Invalid(format!("other nodes have saved it first, {MAX_ATTEMPTS} times over"))
}

impl Service {
    /// The latest version of each of the tenant's profiles, by name.
    pub async fn profiles(&self, who: &KeyHolder) -> Result<Vec<Profile>, Error> {
        self.0
            .records
            .store
            .profiles(readers_tenant(who)?)
            .await?
            .into_iter()
            .map(describe)
            .collect()
    }

    /// The versions of one that are kept, newest first.
    pub async fn profile_versions(
        &self,
        who: &KeyHolder,
        name: &str,
    ) -> Result<Vec<Profile>, Error> {
        let tenant = readers_tenant(who)?;
        self.0.await_saves(tenant, name).await?;
        let rows = self.0.records.store.profile_versions(tenant, name).await?;
        Some(rows)
            .filter(|rows| !rows.is_empty())
            .ok_or(Error::Unknown("profile"))?
            .into_iter()
            .map(describe)
            .collect()
    }

    /// One version, as Playwright's `storageState`.
    pub async fn export_profile(
        &self,
        who: &KeyHolder,
        name: &str,
        version: Option<u32>,
        request_id: RequestId,
    ) -> Result<Vec<u8>, Error> {
        let tenant = who.tenant_for(KeyScope::Profiles)?;
        self.0.await_saves(tenant, name).await?;
        let found = self.0.records.store.profile(&self.0.keyring, tenant, name, version).await?;
        let (version, content) = found.ok_or(Error::Unknown("profile, or version of it"))?;
        let scribe = self.0.audit.scribe(&who.key, json!({"name": name}));
        scribe
            .draft("profile_exported", &request_id, json!({"version": version}))
            .require()
            .await?;
        Ok(content)
    }

    /// Stores a file of cookies as a profile's next version.
    pub async fn import_profile(
        &self,
        who: &KeyHolder,
        name: &str,
        file: bytes::Bytes,
        request_id: RequestId,
    ) -> Result<Profile, Error> {
        let tenant = who.tenant_for(KeyScope::Profiles)?;
        check_name(name).map_err(|problem| Error::Invalid(problem.into()))?;
        let storage = spawn_blocking(move || import::read(&file)).await.map_err(Error::internal)?;
        let (storage, _alone) = (storage.map_err(Error::Invalid)?, self.0.saving.acquire().await);
        let scribe = self.0.audit.scribe(&who.key, json!({"name": name}));
        scribe.draft("profile_imported", &request_id, json!({})).require().await?;
        for _ in 0..MAX_ATTEMPTS {
            let latest = self.0.records.store.profile_versions(tenant, name).await?;
            let follows = latest.first().map(|row| row.version);
            if let Some(row) = self.0.add_version(tenant, (name, follows), None, &storage).await? {
                return describe(row);
            }
        }
        Err(crowded())
    }

    /// Deletes every version of a profile, if it has any.
    pub async fn remove_profile(
        &self,
        who: &KeyHolder,
        name: &str,
        request_id: RequestId,
    ) -> Result<(), Error> {
        let (tenant, _alone) = (who.tenant_for(KeyScope::Profiles)?, self.0.saving.acquire().await);
        self.0.forbid_saves(tenant, name);
        if let Some(fleet) = &self.0.fleet {
            fleet.tell_writers(tenant, name, true).await?;
        }
        if self.0.records.store.remove_profile(tenant, name).await? {
            let scribe = self.0.audit.scribe(&who.key, json!({"name": name}));
            scribe.draft("profile_deleted", &request_id, json!({})).keep().await?;
        }
        Ok(())
    }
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

    async fn add_version(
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

/// Whoever may use profiles, or manage them, may list them.
fn readers_tenant(who: &KeyHolder) -> Result<&str, Error> {
    who.tenant_for(KeyScope::Profiles).or(who.tenant_for(KeyScope::Sessions))
}

fn describe(
    ProfileRow { name, version, saved_at, session_id, size }: ProfileRow,
) -> Result<Profile, Error> {
    Ok(Profile { name, version, saved_at: records::time(saved_at)?, session_id, size: size as u64 })
}
