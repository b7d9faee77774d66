//! The use cases of keys, the policy and secrets.

use std::time::Duration;

use glovebox_policy::tenant::{DEFAULT, Policy};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::Service;
use crate::access::{Key, is_session_id, new_id, new_key};
use crate::model::security::{ApiKey, IssuedKey, KeyScope, NewKey, NewSecret, SecretSummary};
use crate::plan::within;
use crate::{Caller, Error, KeyHash, KeyHolder, RequestId, lock};

/// The most keys that stand at once.
const MAX_KEYS: usize = 10_000;
const MAX_KEY_NAME: usize = 200;
const MAX_KEY_LIFETIME_S: u32 = 3660 * 86_400;

impl Service {
    /// Says whose a key or a token is. [`admit`](Self::admit) says whether it may be used.
    pub fn identify(&self, credential: &str) -> Result<Caller, Error> {
        self.0.access.identify(credential)
    }

    /// Checks that a caller's key still stands, and counts a request against its tenant's rate.
    pub fn admit(&self, caller: &Caller) -> Result<(), Error> {
        caller.key.admit()
    }

    /// The same for a request that has been counted.
    pub fn readmit(&self, caller: &Caller) -> Result<(), Error> {
        caller.key.check_stands()
    }

    /// Records that `rule` has refused a request.
    pub fn refused(
        &self,
        caller: &Caller,
        rule: &str,
        route: &str,
        session_id: Option<&str>,
        request_id: &RequestId,
    ) {
        // A client may have put a token in the id's place.
        let session_id = session_id.filter(|id| is_session_id(id));
        let fields = json!({"rule": rule, "route": route, "session_id": session_id});
        let scribe = self.0.audit.scribe(&caller.key, json!({}));
        let (draft, mut refusals) =
            (|| scribe.draft("request_denied", request_id, fields), lock(&caller.key.refusals));
        match rule {
            "access.key" | "limits.requests_per_s" => refusals.note_rarely(draft),
            _ => refusals.note(draft),
        }
    }

    /// Records which policy file the server has started with.
    pub fn note_policy(&self, sha256: &str) {
        self.0
            .audit
            .own(DEFAULT)
            .draft("policy_applied", &RequestId::random(), json!({"sha256": sha256}))
            .note();
    }

    /// Puts a policy in force, or records why there is none to. `sha256` is that of its file.
    pub fn reload(&self, policy: Result<Policy, String>, sha256: Option<String>) {
        let detail = policy.map(|policy| self.0.tenants.apply(policy)).err();
        let outcome = if detail.is_none() { "applied" } else { "refused" };
        self.0.metrics.reloaded(outcome);
        let fields = json!({"sha256": sha256, "detail": detail});
        self.0
            .audit
            .own(DEFAULT)
            .draft(&format!("policy_{outcome}"), &RequestId::random(), fields)
            .note();
    }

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
        self.0.audit.scribe(&who.key, json!({})).of(&tenant).draft(kind, request_id, fields)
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

    /// The tenant's secrets, by name. Any key that can use one may see where it goes.
    pub fn secrets(&self, who: &KeyHolder) -> Result<Vec<SecretSummary>, Error> {
        let uses = who.key.need(KeyScope::Sessions).or(who.key.need(KeyScope::Exec));
        uses.or(who.key.need(KeyScope::Secrets)).map(|()| self.0.safe.list(&who.key.tenant))
    }

    /// One of them.
    pub fn secret(&self, who: &KeyHolder, name: &str) -> Result<SecretSummary, Error> {
        self.secrets(who)?
            .into_iter()
            .find(|secret| secret.name == name)
            .ok_or(Error::Unknown("secret"))
    }

    /// Those of `names` that code can use. A typed secret is for a browser alone.
    pub fn for_code(&self, who: &KeyHolder, names: &[String]) -> Vec<String> {
        let fits = |name: &&String| {
            self.0.safe.check(&who.key.tenant, std::slice::from_ref(name), false).is_ok()
        };
        names.iter().filter(fits).cloned().collect()
    }

    /// Stores a secret, instead of any of that name.
    pub async fn put_secret(
        &self,
        who: &KeyHolder,
        name: &str,
        secret: NewSecret,
        request_id: RequestId,
    ) -> Result<SecretSummary, Error> {
        who.key.need(KeyScope::Secrets)?;
        let scribe = self.0.audit.scribe(&who.key, json!({"name": name}));
        let announce = |binding: Value| scribe.draft("secret_stored", &request_id, binding);
        self.0.safe.put(&who.key.tenant, name, secret, announce).await?;
        self.0.spread_change().await;
        self.0.safe.describe(&who.key.tenant, name).ok_or(Error::Unknown("secret"))
    }

    /// Deletes a secret, if there is one.
    pub async fn remove_secret(
        &self,
        who: &KeyHolder,
        name: &str,
        request_id: RequestId,
    ) -> Result<(), Error> {
        who.key.need(KeyScope::Secrets)?;
        if self.0.safe.remove(&who.key.tenant, name).await? {
            self.0.spread_change().await;
            let scribe = self.0.audit.scribe(&who.key, json!({"name": name}));
            scribe.draft("secret_deleted", &request_id, json!({})).keep().await?;
        }
        Ok(())
    }
}
