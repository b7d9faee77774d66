//! The use cases of API keys.

use std::time::Duration;

use glovebox_policy::tenant::DEFAULT;
use jiff::Timestamp;
use serde_json::json;

use super::Service;
use crate::access::{Key, new_key};
use crate::ids::new_id;
use crate::model::security::{ApiKey, IssuedKey, KeyScope, NewKey};
use crate::plan::within;
use crate::{Error, KeyHash, KeyHolder, RequestId};

/// The most keys that stand at once.
const MAX_KEYS: usize = 10_000;
const MAX_KEY_NAME: usize = 200;
const MAX_KEY_LIFETIME_S: u32 = 3660 * 86_400;

impl Service {
    /// Makes a key.
    pub async fn create_key(
        &self,
        who: &KeyHolder,
        request: NewKey,
        request_id: RequestId,
    ) -> Result<IssuedKey, Error> {
        who.key.need_admin()?;
        let (owner, name) =
            (request.tenant.unwrap_or(DEFAULT.into()), request.name.unwrap_or_default());
        let unknown = || {
            Error::Invalid(format!("tenant: add [tenants.{owner:.64}] to the policy file first"))
        };
        let tenant = self.0.tenants.declared(&owner).ok_or_else(unknown)?;
        if name.chars().count() > MAX_KEY_NAME {
            return Err(Error::Invalid(format!("name must be at most {MAX_KEY_NAME} characters")));
        } else if self
            .0
            .access
            .keys
            .issued()
            .iter()
            .filter(|key| key.check_stands().is_ok())
            .count()
            >= MAX_KEYS
        {
            return Err(Error::Invalid(format!(
                "there may be at most {MAX_KEYS} keys; revoke one first"
            )));
        }
        let lifetime = request
            .expires_in_s
            .map(|s| within("expires_in_s", s, 1..=MAX_KEY_LIFETIME_S))
            .transpose()?;
        let (key, created_at) =
            (new_key(), crate::records::time(Timestamp::now().as_millisecond())?);
        let description = ApiKey {
            id: new_id("key_"),
            tenant: owner,
            name,
            scopes: request
                .scopes
                .unwrap_or([KeyScope::Sessions, KeyScope::Cdp, KeyScope::Exec].into()),
            created_at,
            expires_at: lifetime.map(|seconds| created_at + Duration::from_secs(seconds.into())),
            revoked_at: None,
        };
        let new = Key::new(description.clone(), KeyHash::of(&key), tenant);
        self.key_record(who, "key_created", &new, &request_id).require().await?;
        self.store_key(&new).await?;
        self.0.access.keys.add(new);
        self.0.spread_change().await;
        Ok(IssuedKey { key, description })
    }

    /// Every key but the administrator's, oldest first.
    pub fn keys(&self, who: &KeyHolder) -> Result<Vec<ApiKey>, Error> {
        who.key.need_admin()?;
        let mut keys: Vec<_> =
            self.0.access.keys.issued().iter().map(|key| key.describe()).collect();
        keys.sort_by_key(|key| key.created_at);
        Ok(keys)
    }

    /// Revokes a key, with its tokens and its open connections.
    pub async fn revoke_key(
        &self,
        who: &KeyHolder,
        id: &str,
        request_id: RequestId,
    ) -> Result<(), Error> {
        who.key.need_admin()?;
        let key = self
            .0
            .access
            .keys
            .by_id(id)
            .filter(|key| !key.is_admins())
            .ok_or(Error::Unknown("key"))?;
        // It stops working even if the store then fails.
        key.revoke(crate::records::time(Timestamp::now().as_millisecond())?);
        let (stored, recorded) = tokio::join!(
            self.store_key(&key),
            self.key_record(who, "key_revoked", &key, &request_id).keep()
        );
        self.0.spread_change().await;
        stored.and(recorded)
    }

    fn key_record(
        &self,
        who: &KeyHolder,
        kind: &str,
        key: &Key,
        request_id: &RequestId,
    ) -> crate::audit::Draft {
        let ApiKey { id, tenant, name, scopes, expires_at, .. } = key.describe();
        let fields =
            json!({"key_id": id, "name": name, "scopes": scopes, "expires_at": expires_at});
        who.key.scribe(&self.0.audit, json!({})).of(&tenant).draft(kind, request_id, fields)
    }

    async fn store_key(&self, key: &Key) -> Result<(), Error> {
        let (hash, description) = (key.hash.to_string(), json!(key.describe()).to_string());
        Ok(self
            .0
            .records
            .store
            .put_api_key(&key.tenant.name, key.id(), &hash, &description)
            .await?)
    }
}
