//! Every key, in memory and in the store.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use glovebox_api::Error;
use glovebox_api::security::{ApiKey, KeyScope};
use glovebox_policy::tenant::DEFAULT;
use glovebox_store::Store;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::key::{ADMIN, Key, KeyHash};
use super::tenants::Tenants;
use crate::audit::Audit;
use crate::stored::{self, Format};

/// Every key, also those that are no longer valid, so that their use can be recorded.
pub struct Keys {
    pub(super) tenants: Tenants,
    index: Mutex<Index>,
    store: Store,
    audit: Audit,
}

#[derive(Default)]
struct Index {
    by_hash: HashMap<KeyHash, Arc<Key>>,
    by_id: BTreeMap<String, Arc<Key>>,
}

/// A key's description as it is stored.
#[derive(Serialize, Deserialize)]
struct StoredKey {
    #[serde(default)]
    format: Format,
    id: String,
    tenant: String,
    name: String,
    /// A scope that only a newer server knows grants nothing here.
    scopes: Vec<Value>,
    created_at: Timestamp,
    expires_at: Option<Timestamp>,
    revoked_at: Option<Timestamp>,
}

impl From<ApiKey> for StoredKey {
    fn from(key: ApiKey) -> Self {
        let ApiKey { id, tenant, name, scopes, created_at, expires_at, revoked_at } = key;
        let scopes = scopes.iter().map(|scope| json!(scope)).collect();
        Self { format: Format::V1, id, tenant, name, scopes, created_at, expires_at, revoked_at }
    }
}

impl From<StoredKey> for ApiKey {
    fn from(key: StoredKey) -> Self {
        let StoredKey { id, tenant, name, scopes, created_at, expires_at, revoked_at, .. } = key;
        let scopes = scopes.iter().filter_map(|scope| KeyScope::deserialize(scope).ok()).collect();
        Self { id, tenant, name, scopes, created_at, expires_at, revoked_at }
    }
}

impl Keys {
    /// Loads the stored keys, and adds the administrator's.
    pub async fn open(
        admin: KeyHash,
        tenants: Tenants,
        store: Store,
        audit: Audit,
    ) -> Result<Self, Error> {
        let keys = Self { tenants, index: Mutex::default(), store, audit };
        keys.add(keys.make(describe_admin(), admin));
        keys.load(None).await?;
        Ok(keys)
    }

    /// Takes in the stored keys of one tenant, or of all, and their revocations.
    pub(super) async fn load(&self, tenant: Option<&str>) -> Result<(), Error> {
        for (hash, description) in self.store.api_keys(tenant).await? {
            let hash = hash.parse().map_err(Error::internal)?;
            let description = match stored::parse::<StoredKey>(description) {
                Ok(stored) => ApiKey::from(stored),
                // A newer server may have restricted the key in a way that this one cannot enforce.
                Err(error) => {
                    tracing::warn!(?error, "a stored key cannot be read, so it is refused");
                    self.by_hash(&hash).inspect(|key| key.revoke(Timestamp::now()));
                    continue;
                }
            };
            let revoked_at = description.revoked_at;
            let key = self.add(self.make(description, hash));
            if let Some(time) = revoked_at {
                key.revoke(time);
            }
        }
        Ok(())
    }

    pub(super) async fn save(&self, key: &Key) -> Result<(), Error> {
        let description = json!(StoredKey::from(key.describe())).to_string();
        let hash = key.hash.to_string();
        Ok(self.store.put_api_key(&key.tenant.name, key.id(), &hash, &description).await?)
    }

    pub(super) fn make(&self, description: ApiKey, hash: KeyHash) -> Key {
        let tenant = self.tenants.get(&description.tenant);
        Key::new(description, hash, tenant, &self.audit)
    }

    /// A key that is known already is kept as it is, because open connections watch it.
    pub(super) fn add(&self, key: Key) -> Arc<Key> {
        let Index { by_hash, by_id } = &mut *self.index.lock();
        let key = by_id.entry(key.id().into()).or_insert(key.into());
        by_hash.insert(key.hash.clone(), Arc::clone(key));
        Arc::clone(key)
    }

    pub(super) fn by_hash(&self, hash: &KeyHash) -> Option<Arc<Key>> {
        self.index.lock().by_hash.get(hash).cloned()
    }

    pub(super) fn by_id(&self, id: &str) -> Option<Arc<Key>> {
        self.index.lock().by_id.get(id).cloned()
    }

    /// Every key but the administrator's.
    pub(super) fn issued(&self) -> Vec<Arc<Key>> {
        self.index.lock().by_id.values().filter(|key| !key.is_admin()).cloned().collect()
    }
}

pub(super) fn describe_admin() -> ApiKey {
    ApiKey {
        id: ADMIN.into(),
        tenant: DEFAULT.into(),
        name: String::new(),
        scopes: BTreeSet::new(),
        created_at: Timestamp::UNIX_EPOCH,
        expires_at: None,
        revoked_at: None,
    }
}
