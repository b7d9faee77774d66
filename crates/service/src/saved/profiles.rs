//! The use cases of profiles.

use glovebox_policy::secrets::check_name;
use glovebox_store::saved::{NewProfileVersion, ProfileRow};
use jiff::Timestamp;
use serde_json::json;
use tokio::task::spawn_blocking;

use super::import;
use super::versions::{MAX_ATTEMPTS, crowded, encode};
use crate::model::saved::Profile;
use crate::model::security::KeyScope;
use crate::{Error, KeyHolder, RequestId, Service, records};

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
        let scribe = who.key.scribe(&self.0.audit, json!({"name": name}));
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
        let content = encode(&storage.map_err(Error::Invalid)?)?;
        let _alone = self.0.saving.acquire().await;
        let scribe = who.key.scribe(&self.0.audit, json!({"name": name}));
        scribe.draft("profile_imported", &request_id, json!({})).require().await?;
        for _ in 0..MAX_ATTEMPTS {
            self.0.check_has_room(tenant, content.len() as u64, 4).await?;
            let store = &self.0.records.store;
            let versions = store.profile_versions(tenant, name).await?;
            let new = NewProfileVersion {
                tenant,
                name,
                follows: versions.first(),
                session: None,
                saved_at: Timestamp::now().as_millisecond(),
                content: &content,
            };
            if let Some(row) = store.add_profile_version(&self.0.keyring, new).await? {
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
            let scribe = who.key.scribe(&self.0.audit, json!({"name": name}));
            scribe.draft("profile_deleted", &request_id, json!({})).keep().await?;
        }
        Ok(())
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
