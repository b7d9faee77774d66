//! API keys: whose each is, what it may do, and whether it still stands.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use glovebox_policy::tenant::DEFAULT;
use glovebox_store::Store;
use jiff::Timestamp;
use serde_json::Value;
use tokio::sync::SetOnce;

use super::{KeyHash, Tenant, Tenants};
use crate::audit::{Audit, Repeats, Scribe, Throttle};
use crate::clock::until;
use crate::model::security::{ApiKey, KeyScope};
use crate::{Error, lock, records};

/// The id of the administrator's key.
const ADMIN: &str = "admin";

pub struct Key {
    pub tenant: Arc<Tenant>,
    pub hash: KeyHash,
    /// Paces the records of what it is refused.
    pub refusals: Mutex<Throttle>,
    /// The sessions whose thumbnails it has lately read, which the dashboard does every few seconds.
    pub thumbnail_reads: Mutex<Repeats>,
    shown: ApiKey,
    revoked_at: SetOnce<Timestamp>,
}

impl Key {
    pub fn new(shown: ApiKey, hash: KeyHash, tenant: Arc<Tenant>) -> Self {
        let revoked_at = SetOnce::new_with(shown.revoked_at);
        Self {
            tenant,
            hash,
            refusals: Mutex::default(),
            thumbnail_reads: Mutex::default(),
            revoked_at,
            shown,
        }
    }

    pub fn id(&self) -> &str {
        &self.shown.id
    }

    pub fn is_admins(&self) -> bool {
        self.id() == ADMIN
    }

    pub fn describe(&self) -> ApiKey {
        ApiKey { revoked_at: self.revoked_at.get().copied(), ..self.shown.clone() }
    }

    /// Writes records of what it does. `subject` has the ids of what they are about.
    pub fn scribe(&self, audit: &Audit, mut subject: Value) -> Scribe {
        subject["actor"] = self.id().into();
        audit.scribe(&self.tenant.name, subject)
    }

    pub fn revoke(&self, now: Timestamp) {
        let _ = self.revoked_at.set(now);
    }

    pub fn need(&self, scope: KeyScope) -> Result<(), Error> {
        let detail = || format!("this key lacks the scope {scope}; ask for one that has it");
        (self.is_admins() || self.shown.scopes.contains(&scope))
            .then_some(())
            .ok_or_else(|| Error::Refused { rule: "access.scope", detail: detail() })
    }

    pub fn need_admin(&self) -> Result<(), Error> {
        let detail = || "only the administrator's key may do this".into();
        self.is_admins()
            .then_some(())
            .ok_or_else(|| Error::Refused { rule: "access.admin", detail: detail() })
    }

    /// Raw CDP takes both the key's scope and the policy's leave.
    pub fn need_cdp(&self) -> Result<(), Error> {
        self.need(KeyScope::Cdp).and(self.tenant.check_permits(super::Crossing::Cdp))
    }

    pub fn check_stands(&self) -> Result<(), Error> {
        match self.shown.expires_at {
            _ if self.revoked_at.initialized() => Err(Error::Lapsed("has been revoked")),
            Some(at) if at <= Timestamp::now() => Err(Error::Lapsed("has expired")),
            _ if !self.tenant.is_declared() => {
                Err(Error::Lapsed("has a tenant that the policy lacks"))
            }
            _ => Ok(()),
        }
    }

    /// Counts one request. The administrator's are never limited, so that no tenant locks them out.
    pub fn admit(&self) -> Result<(), Error> {
        self.check_stands()?;
        if self.is_admins() { Ok(()) } else { self.tenant.count_request() }
    }

    /// Waits until it no longer stands, and says why.
    pub async fn lapsed(&self) -> Error {
        loop {
            self.changed().await;
            if let Err(why) = self.check_stands() {
                return why;
            }
        }
    }

    /// The same, or until it may no longer speak CDP.
    pub async fn lost_cdp(&self) -> Error {
        let mut changes = self.tenant.changes();
        loop {
            if let Err(why) = self.check_stands().and(self.need_cdp()) {
                return why;
            }
            tokio::select! {
                () = self.changed() => {}
                _ = changes.changed() => {}
            }
        }
    }

    async fn changed(&self) {
        tokio::select! {
            _ = self.revoked_at.wait() => {}
            () = self.tenant.removed() => {}
            () = tokio::time::sleep(self.shown.expires_at.map_or(Duration::MAX, until)) => {}
        }
    }
}

/// Every key, also those that no longer stand, so that their use can be recorded.
pub struct Keys(Mutex<Known>);

#[derive(Default)]
struct Known {
    by_hash: HashMap<KeyHash, Arc<Key>>,
    by_id: BTreeMap<String, Arc<Key>>,
}

impl Keys {
    pub fn new(admin: KeyHash, tenant: Arc<Tenant>) -> Self {
        let (keys, (name, scopes, created_at, expires_at, revoked_at)) =
            (Self(Mutex::default()), Default::default());
        let (id, owner) = (ADMIN.into(), tenant.name.clone());
        let shown = ApiKey { id, tenant: owner, name, scopes, created_at, expires_at, revoked_at };
        keys.add(Key::new(shown, admin, tenant));
        keys
    }

    /// The administrator's and the stored ones.
    pub async fn open(admin: KeyHash, tenants: &Tenants, store: &Store) -> Result<Self, Error> {
        let keys = Self::new(admin, tenants.get(DEFAULT));
        keys.read(None, tenants, store).await.map(|()| keys)
    }

    /// Takes in the keys of one tenant, or of all, that have been stored or revoked.
    pub async fn read(
        &self,
        tenant: Option<&str>,
        tenants: &Tenants,
        store: &Store,
    ) -> Result<(), Error> {
        for (hash, description) in store.api_keys(tenant).await? {
            let shown: ApiKey = records::json(&description)?;
            let (tenant, revoked_at) = (tenants.get(&shown.tenant), shown.revoked_at);
            let key = self.add(Key::new(shown, hash.parse().map_err(Error::internal)?, tenant));
            revoked_at.inspect(|&time| key.revoke(time));
        }
        Ok(())
    }

    /// One that is known already stays, since connections watch it.
    pub fn add(&self, key: Key) -> Arc<Key> {
        let Known { by_hash, by_id } = &mut *lock(&self.0);
        let key = by_id.entry(key.id().into()).or_insert(key.into());
        by_hash.insert(key.hash.clone(), Arc::clone(key));
        Arc::clone(key)
    }

    pub(super) fn by_hash(&self, hash: &KeyHash) -> Option<Arc<Key>> {
        lock(&self.0).by_hash.get(hash).cloned()
    }

    pub fn by_id(&self, id: &str) -> Option<Arc<Key>> {
        lock(&self.0).by_id.get(id).cloned()
    }

    /// All but the administrator's.
    pub fn issued(&self) -> Vec<Arc<Key>> {
        lock(&self.0).by_id.values().filter(|key| !key.is_admins()).cloned().collect()
    }
}
