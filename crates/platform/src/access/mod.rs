//! Who a request comes from, and the proofs of permission that only this module can make.

mod key;
mod keys;
mod proofs;
mod tenants;
mod tokens;

use std::sync::Arc;

use glovebox_api::ids::{is_session_id, new_id, new_key};
use glovebox_api::security::{ApiKey, Identity, IssuedKey, KeyScope, NewKey};
use glovebox_api::{Error, RequestId, check_range};
use glovebox_policy::tenant::DEFAULT;

pub use self::key::{Key, KeyHash};
pub use self::keys::Keys;
pub use self::proofs::{
    AdmissionMode, AuthorizedRecording, AuthorizedSession, Caller, KeyHolder, LinkHolder,
    SessionCaller,
};
pub use self::tenants::{Permission, Tenant, Tenants};
pub use self::tokens::{Tokens, session_of_token};
use crate::audit::{KeyDetails, Record};
use crate::clock;
use crate::cluster::Cluster;

/// The most keys that are valid at once.
const MAX_KEYS: usize = 10_000;
const MAX_KEY_NAME: usize = 200;
const MAX_KEY_LIFETIME_S: u32 = 3660 * 86_400;

/// Identifies callers, and manages their keys.
#[derive(Clone)]
pub struct Access {
    keys: Arc<Keys>,
    tokens: Tokens,
    cluster: Cluster,
}

impl Access {
    /// Checks credentials against `keys`, and tokens against `tokens`.
    pub fn new(keys: Keys, tokens: Tokens, cluster: Cluster) -> Self {
        Self { keys: Arc::new(keys), tokens, cluster }
    }

    /// Says whose a key or a token is, even if it is no longer valid. [`Caller::admit`] says whether
    /// it may be used.
    pub fn identify(&self, credential: &str) -> Result<Caller, Error> {
        // The time that looking up a hash takes says nothing about the key.
        let by_key = self.keys.by_hash(&KeyHash::of(credential)).map(Caller::with_key);
        let by_token = || self.tokens.verify(credential, |id| self.keys.by_id(id));
        by_key.or_else(by_token).ok_or(Error::Unauthorized)
    }

    /// Acts for the key with this id, which another node of the fleet has authenticated.
    pub fn key_holder_from_peer(&self, key_id: &str) -> Result<KeyHolder, Error> {
        Caller::with_key(self.keys.by_id(key_id).ok_or(Error::Unauthorized)?).key_holder()
    }

    /// Reads the keys of a tenant that another node has created or revoked.
    pub async fn reload(&self, tenant: &str) -> Result<(), Error> {
        self.keys.load(Some(tenant)).await
    }

    /// Says whose the caller's key is, and what it may do now.
    pub fn identity(&self, caller: &KeyHolder) -> Identity {
        let key = caller.key();
        let ApiKey { id, tenant, name, expires_at, .. } = key.describe();
        let scopes = KeyScope::ALL.into_iter().filter(|&scope| key.check_scope(scope).is_ok());
        Identity {
            id,
            tenant,
            name,
            scopes: scopes.collect(),
            expires_at,
            is_admin: key.is_admin(),
            may_use_cdp: key.check_cdp().is_ok(),
            managed_tenants: if key.is_admin() { self.keys.tenants.declared() } else { Vec::new() },
        }
    }

    /// Makes a key.
    pub async fn create_key(
        &self,
        caller: &KeyHolder,
        request: NewKey,
        request_id: RequestId,
    ) -> Result<IssuedKey, Error> {
        caller.key().check_admin()?;
        let tenant = request.tenant.unwrap_or(DEFAULT.into());
        if !self.keys.tenants.is_declared(&tenant) {
            let advice = format!("tenant: add [tenants.{tenant:.64}] to the policy file first");
            return Err(Error::Invalid(advice));
        }
        let name = request.name.unwrap_or_default();
        if name.chars().count() > MAX_KEY_NAME {
            return Err(Error::Invalid(format!("name must be at most {MAX_KEY_NAME} characters")));
        }
        if self.keys.issued().iter().filter(|key| key.check_valid().is_ok()).count() >= MAX_KEYS {
            let advice = format!("there may be at most {MAX_KEYS} keys; revoke one first");
            return Err(Error::Invalid(advice));
        }
        if let Some(lifetime_s) = request.expires_in_s {
            check_range("expires_in_s", lifetime_s, 1..=MAX_KEY_LIFETIME_S)?;
        }
        let created_at = clock::now();
        let default_scopes = [KeyScope::Sessions, KeyScope::Cdp, KeyScope::Exec];
        let description = ApiKey {
            id: new_id("key_"),
            tenant,
            name,
            scopes: request.scopes.unwrap_or(default_scopes.into()),
            created_at,
            expires_at: request.expires_in_s.map(|count| created_at + clock::seconds(count)),
            revoked_at: None,
        };
        let secret = new_key();
        let key = self.keys.make(description.clone(), KeyHash::of(&secret));
        let context = caller.audit().in_tenant(&description.tenant);
        context.record(&request_id, Record::KeyCreated(details(&key))).write_or_refuse().await?;
        self.keys.save(&key).await?;
        self.keys.add(key);
        self.cluster.announce_change().await;
        Ok(IssuedKey { key: secret, description })
    }

    /// Lists every key but the administrator's, oldest first.
    pub fn keys(&self, caller: &KeyHolder) -> Result<Vec<ApiKey>, Error> {
        caller.key().check_admin()?;
        let mut keys: Vec<_> = self.keys.issued().iter().map(|key| key.describe()).collect();
        keys.sort_by_key(|key| key.created_at);
        Ok(keys)
    }

    /// Revokes a key, with its tokens and its open connections.
    pub async fn revoke_key(
        &self,
        caller: &KeyHolder,
        id: &str,
        request_id: RequestId,
    ) -> Result<(), Error> {
        caller.key().check_admin()?;
        let key = self.keys.by_id(id).filter(|key| !key.is_admin()).ok_or(Error::Unknown("key"))?;
        // The key stops working even if the store then fails.
        key.revoke(clock::now());
        let context = caller.audit().in_tenant(&key.tenant.name);
        let record = context.record(&request_id, Record::KeyRevoked(details(&key)));
        let (saved, recorded) = tokio::join!(self.keys.save(&key), record.write());
        self.cluster.announce_change().await;
        saved.and(recorded)
    }
}

fn details(key: &Key) -> KeyDetails {
    let ApiKey { id, name, scopes, expires_at, .. } = key.describe();
    KeyDetails { key_id: id, name, scopes, expires_at }
}

impl Caller {
    /// Records that `rule` has refused one of the caller's requests.
    pub fn record_refusal(
        &self,
        rule: &str,
        route: &str,
        session_id: Option<&str>,
        request_id: &RequestId,
    ) {
        // A client may have put a token in the id's place.
        let session_id = session_id.filter(|id| is_session_id(id));
        let denied = Record::RequestDenied { rule, route, session_id };
        let record = || self.key.audit.record(request_id, denied);
        let mut refusals = self.key.refusals.lock();
        match rule {
            "access.key" | "limits.requests_per_s" => refusals.enqueue_rarely(record),
            _ => refusals.enqueue(record),
        }
    }
}
