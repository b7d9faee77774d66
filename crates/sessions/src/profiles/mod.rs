//! Profiles: the cookies and storage that outlast sessions.

mod autosave;
mod content;
pub(crate) mod import;
mod merge;
mod session_profile;
mod versions;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use glovebox_api::saved::Profile;
use glovebox_api::security::KeyScope;
use glovebox_api::{Error, RequestId};
use glovebox_browser::storage_state::Storage;
use glovebox_platform::access::KeyHolder;
use glovebox_platform::audit::Record;
use glovebox_platform::clock;
use glovebox_platform::cluster::{Cluster, PeerRequest};
use glovebox_platform::shutdown::Shutdown;
use glovebox_policy::network::Pattern;
use glovebox_policy::secrets::check_name;
use glovebox_store::saved::ProfileRow;
use glovebox_store::{Keyring, Store};
use tokio::task::spawn_blocking;
use tokio::time::timeout;

pub(crate) use self::autosave::ProfileSaver;
use self::content::ProfileContent;
pub(crate) use self::session_profile::{ProfileProgress, SessionProfile};
use self::versions::Versions;
use crate::context::SessionContext;
use crate::registry::Registry;
use crate::saved_quota::SavedQuota;

/// How long a reader of a profile waits for the contexts that clients have just left.
const CLOSING_CONTEXTS_TIMEOUT: Duration = Duration::from_secs(60);

/// Every tenant's profiles.
#[derive(Clone)]
pub struct Profiles {
    store: Store,
    keyring: Keyring,
    versions: Versions,
    registry: Registry,
    cluster: Cluster,
}

/// One version of a profile, as a session loads it.
pub(crate) struct LoadedProfile {
    pub version: u32,
    /// When the version was last written. A running session replaces its own version's content.
    pub saved_at: Option<i64>,
    pub storage: Storage,
    /// The hosts that a session must seal to open the profile.
    pub sealed: Vec<Pattern>,
}

impl Profiles {
    /// Keeps profiles in the store of `quota`, encrypted with `keyring`.
    pub fn new(
        quota: SavedQuota,
        keyring: Keyring,
        registry: Registry,
        shutdown: Shutdown,
    ) -> Self {
        let store = quota.store.clone();
        let cluster = quota.cluster.clone();
        let versions = Versions::new(quota, keyring.clone(), shutdown);
        Self { store, keyring, versions, registry, cluster }
    }

    /// Lists the latest version of each of the caller's profiles, by name.
    pub async fn list(&self, caller: &KeyHolder) -> Result<Vec<Profile>, Error> {
        self.store.profiles(readers_tenant(caller)?).await?.into_iter().map(describe).collect()
    }

    /// Lists the versions of a profile that are kept, newest first.
    pub async fn versions(&self, caller: &KeyHolder, name: &str) -> Result<Vec<Profile>, Error> {
        let tenant = readers_tenant(caller)?;
        self.wait_for_saves(tenant, name).await?;
        let rows = self.store.profile_versions(tenant, name).await?;
        if rows.is_empty() {
            return Err(Error::Unknown("profile"));
        }
        rows.into_iter().map(describe).collect()
    }

    /// Returns one version, as Playwright's `storageState`.
    pub async fn export(
        &self,
        caller: &KeyHolder,
        name: &str,
        version: Option<u32>,
        request_id: RequestId,
    ) -> Result<Vec<u8>, Error> {
        let tenant = caller.tenant_for(KeyScope::Profiles)?;
        self.wait_for_saves(tenant, name).await?;
        let found = self.store.profile(&self.keyring, tenant, name, version).await?;
        let (version, content) = found.ok_or(Error::Unknown("profile, or version of it"))?;
        if !self.versions.sealed_hosts(tenant, name).await?.is_empty() {
            let detail = "the profile is sealed, so its logins cannot be taken out".into();
            return Err(Error::Refused { rule: "profile.sealed", detail });
        }
        let record = Record::ProfileExported { name, version };
        caller.audit().record(&request_id, record).write_or_refuse().await?;
        Ok(content)
    }

    /// Stores a file of cookies as a profile's next version.
    pub async fn import(
        &self,
        caller: &KeyHolder,
        name: &str,
        file: bytes::Bytes,
        request_id: RequestId,
    ) -> Result<Profile, Error> {
        let tenant = caller.tenant_for(KeyScope::Profiles)?;
        check_name(name).map_err(|problem| Error::Invalid(problem.into()))?;
        let storage = spawn_blocking(move || import::read(&file)).await.map_err(Error::internal)?;
        let storage = storage.map_err(Error::Invalid)?;
        caller
            .audit()
            .record(&request_id, Record::ProfileImported { name })
            .write_or_refuse()
            .await?;
        describe(self.versions.add_import(tenant, name, &storage).await?)
    }

    /// Deletes every version of a profile, if it has any.
    pub async fn remove(
        &self,
        caller: &KeyHolder,
        name: &str,
        request_id: RequestId,
    ) -> Result<(), Error> {
        let tenant = caller.tenant_for(KeyScope::Profiles)?;
        // Held until the delete commits, so that a session which ends now cannot save the profile again.
        let mut deferred_saves = self.versions.lock(tenant, name).await;
        deferred_saves.clear();
        self.forbid_saves(tenant, name);
        if let Some(fleet) = self.cluster.fleet() {
            let request = PeerRequest::ProfileDeleted { tenant: tenant.into(), name: name.into() };
            fleet.tell_profile_writers(tenant, name, &request).await?;
        }
        if self.store.remove_profile(tenant, name).await? {
            caller.audit().record(&request_id, Record::ProfileDeleted { name }).write().await?;
        }
        Ok(())
    }

    /// Keeps this server's sessions from saving a profile that is being deleted.
    pub fn forbid_saves(&self, tenant: &str, name: &str) {
        for session in self.registry.with_profile(tenant, name) {
            session.context.is_profile_deleted.store(true, Relaxed);
        }
    }

    /// Returns whether the profile of the session `id` has been deleted since that session started.
    pub(crate) async fn is_deleted_for_session(&self, id: &str) -> Result<bool, Error> {
        Ok(self.store.is_profile_deleted(id).await?)
    }

    /// Waits for this server's sessions and contexts that are closing to save a profile.
    pub async fn wait_for_local_saves(&self, tenant: &str, name: &str) {
        for session in self.registry.with_profile(tenant, name) {
            let lifecycle = &session.lifecycle;
            let browser = lifecycle.state().instance();
            if let Some(browser) = &browser
                && session.context.spec.save_profile
                && !browser.relay.is_paused()
            {
                tokio::select! {
                    _ = timeout(CLOSING_CONTEXTS_TIMEOUT, browser.relay.contexts_disposed()) => {}
                    _ = lifecycle.end_requested() => {}
                    _ = browser.closed.wait() => {}
                }
            }
            let is_closing = browser.is_some_and(|browser| browser.relay.is_close_requested());
            if is_closing || lifecycle.requested_end().is_some() {
                lifecycle.finished().await;
            }
        }
        self.versions.retry_deferred(tenant, name).await;
    }

    /// A client that closes its browser is not told when the session has ended, and may start the next
    /// session at once. That one must find the last one's login.
    pub(crate) async fn wait_for_saves(&self, tenant: &str, name: &str) -> Result<(), Error> {
        self.wait_for_local_saves(tenant, name).await;
        let Some(fleet) = self.cluster.fleet() else { return Ok(()) };
        let request = PeerRequest::AwaitSaves { tenant: tenant.into(), name: name.into() };
        fleet.tell_profile_writers(tenant, name, &request).await
    }

    /// Reads one version of a profile, or the latest.
    pub(crate) async fn load(
        &self,
        tenant: &str,
        name: &str,
        version: Option<u32>,
    ) -> Result<Option<LoadedProfile>, Error> {
        let rows = self.store.profile_versions(tenant, name).await?;
        let found = self.store.profile(&self.keyring, tenant, name, version).await?;
        let is_latest = version.is_none();
        let Some((version, content)) = found else { return Ok(None) };
        let ProfileContent { mut sealed, storage } = ProfileContent::parse(&content)?;
        if !is_latest {
            sealed = self.versions.sealed_hosts(tenant, name).await?;
        }
        let saved_at = rows.iter().find(|row| row.version == version).map(|row| row.saved_at);
        Ok(Some(LoadedProfile { version, saved_at, storage, sealed }))
    }

    /// The profile of a session that an earlier server has paused on disk.
    pub(crate) async fn restore(
        &self,
        session: &SessionContext,
        progress: Option<ProfileProgress>,
        baseline: Option<Storage>,
    ) -> Option<SessionProfile> {
        let name = session.spec.profile.as_ref()?;
        // Format 1 has stored only the baseline, and none for a profile that is only read.
        let progress = match progress.or_else(|| baseline.clone().map(ProfileProgress::new)) {
            Some(progress) => progress,
            None => {
                let loaded =
                    self.load(&session.tenant.name, name, session.spec.profile_version).await;
                let storage = loaded.ok().flatten().map(|loaded| loaded.storage);
                if storage.is_none() {
                    let detail = "new contexts start empty, as the profile cannot be loaded again";
                    session.events.record_left_out(vec![detail.into()]);
                }
                ProfileProgress::new(storage.unwrap_or_default())
            }
        };
        Some(SessionProfile::new(progress, baseline))
    }

    /// What saves one session's profile.
    pub(crate) fn saver(
        &self,
        session: &Arc<SessionContext>,
        profile: SessionProfile,
    ) -> ProfileSaver {
        ProfileSaver::new(Arc::clone(session), profile, self.versions.clone())
    }
}

/// Whoever may use profiles, or manage them, may list them.
fn readers_tenant(caller: &KeyHolder) -> Result<&str, Error> {
    caller.tenant_for(KeyScope::Profiles).or(caller.tenant_for(KeyScope::Sessions))
}

fn describe(row: ProfileRow) -> Result<Profile, Error> {
    let ProfileRow { name, version, saved_at, session_id, size } = row;
    let saved_at = clock::from_milliseconds(saved_at)?;
    Ok(Profile { name, version, saved_at, session_id, size: size as u64 })
}
