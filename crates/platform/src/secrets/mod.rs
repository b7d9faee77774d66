//! Tenants' secrets: those that are stored, and those that the policy says where to find.

mod sandbox;
mod totp;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use glovebox_api::security::{KeyScope, NewSecret, SecretSummary};
use glovebox_api::{Error, RequestId};
use glovebox_egress::ClientCertificate;
use glovebox_policy::network::Pattern;
use glovebox_policy::secrets::{self, Binding, Mode, Secret, Source, UseLimits};
use glovebox_store::{Keyring, SealedSecret, Store};
use parking_lot::Mutex;
use serde_json::json;

pub use self::sandbox::SandboxSecrets;
use crate::access::{KeyHolder, Tenant};
use crate::audit::Record;
use crate::cluster::Cluster;
use crate::metrics::Metrics;

/// The most secrets that a tenant stores, and that one sandbox uses.
const MAX_STORED: usize = 1000;
const MAX_USED: usize = 64;

/// Reads the values that are kept elsewhere.
pub trait SecretReader: Send + Sync {
    /// Reads a value, which may block for some seconds. The error goes to the server's log.
    fn read(&self, source: &Source) -> Result<Secret, String>;
}

/// What the operator decides about secrets.
#[derive(Clone)]
pub struct SecretSettings {
    /// Reads files and Vault.
    pub reader: Arc<dyn SecretReader>,
    /// How long a value is held for a sandbox before it is read again.
    pub grant: Duration,
    /// Why browsers do not trust the proxy, if they do not.
    pub distrust: Option<String>,
}

/// The kind of sandbox that is to use secrets.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SecretUser {
    /// A session's browser.
    Browser,
    /// A run's code.
    Code,
}

/// Every tenant's secrets.
#[derive(Clone)]
pub struct SecretStore {
    settings: SecretSettings,
    store: Store,
    keyring: Keyring,
    cluster: Cluster,
    metrics: Metrics,
    /// The stored secrets, by tenant and name.
    stored: Arc<Mutex<BTreeMap<(String, String), Entry>>>,
    /// Held during a change, so that the store and the map see changes in the same order.
    writing: Arc<tokio::sync::Mutex<()>>,
}

/// One version of a secret. A value is only ever paired with the binding that it came with.
#[derive(Clone, PartialEq)]
struct Entry {
    binding: Binding,
    location: Location,
}

#[derive(Clone, PartialEq)]
enum Location {
    Stored(Arc<SealedSecret>),
    External(Source),
}

impl SecretStore {
    /// Loads the stored secrets.
    pub async fn open(
        settings: SecretSettings,
        store: Store,
        keyring: Keyring,
        cluster: Cluster,
        metrics: Metrics,
    ) -> Result<Self, Error> {
        let stored = Arc::default();
        let writing = Arc::default();
        let secrets = Self { settings, store, keyring, cluster, metrics, stored, writing };
        secrets.reload(None).await?;
        Ok(secrets)
    }

    /// Reads one tenant's stored secrets again, or those of all tenants.
    pub async fn reload(&self, tenant: Option<&str>) -> Result<(), Error> {
        let _writing = self.writing.lock().await;
        let mut found = Vec::new();
        for secret in self.store.secrets(tenant).await? {
            let binding = crate::stored::parse(&secret.binding)?;
            let name = (secret.tenant.clone(), secret.name.clone());
            found.push((name, Entry { binding, location: Location::Stored(secret.into()) }));
        }
        let mut stored = self.stored.lock();
        stored.retain(|(owner, _), _| tenant.is_some_and(|tenant| tenant != owner));
        stored.extend(found);
        Ok(())
    }

    /// Lists the caller's secrets by name. Any key that can use one may see where it goes.
    pub fn list(&self, caller: &KeyHolder) -> Result<Vec<SecretSummary>, Error> {
        let key = caller.key();
        let may_use = key.check_scope(KeyScope::Sessions).or(key.check_scope(KeyScope::Exec));
        may_use.or(key.check_scope(KeyScope::Secrets))?;
        let mut names: BTreeSet<_> = key.tenant.rules().secrets.keys().cloned().collect();
        names.extend(self.stored_names(&key.tenant));
        Ok(names.iter().filter_map(|name| self.describe(&key.tenant, name)).collect())
    }

    /// Describes one of the caller's secrets.
    pub fn get(&self, caller: &KeyHolder, name: &str) -> Result<SecretSummary, Error> {
        let found = self.list(caller)?.into_iter().find(|secret| secret.name == name);
        found.ok_or(Error::Unknown("secret"))
    }

    fn stored_names(&self, tenant: &Tenant) -> Vec<String> {
        let stored = self.stored.lock();
        let own = stored.keys().filter(|(owner, _)| *owner == tenant.name);
        own.map(|(_, name)| name.clone()).collect()
    }

    fn describe(&self, tenant: &Tenant, name: &str) -> Option<SecretSummary> {
        let Entry { binding, location } = self.find(tenant, name)?;
        let source = match location {
            Location::Stored(_) => "stored",
            Location::External(Source::File(_)) => "file",
            Location::External(Source::Vault { .. }) => "vault",
        };
        Some(SecretSummary {
            name: name.into(),
            placeholder: secrets::placeholder(name),
            source,
            binding,
        })
    }

    /// Returns why browsers do not trust the proxy's certificates, if they do not.
    pub fn distrust(&self) -> Option<&str> {
        self.settings.distrust.as_deref()
    }

    /// Checks that a sandbox can have these secrets, and returns their hosts.
    pub fn check(
        &self,
        tenant: &Tenant,
        names: &[String],
        user: SecretUser,
    ) -> Result<Vec<Pattern>, Error> {
        let invalid = |problem| Error::Invalid(format!("secrets: {problem}"));
        if names.len() > MAX_USED {
            return Err(invalid(format!("at most {MAX_USED} can be listed")));
        }
        let mut hosts = Vec::new();
        for name in names {
            let entry = self.find(tenant, name);
            let Binding { mode, hosts: own, .. } =
                entry.ok_or_else(|| invalid(format!("there is no secret {name:.64}")))?.binding;
            match (mode, user, &self.settings.distrust) {
                (Mode::Proxy | Mode::ClientCertificate, SecretUser::Browser, Some(why)) => {
                    return Err(invalid(format!("browsers here cannot use {name}, as {why}")));
                }
                (Mode::Type | Mode::Totp, SecretUser::Code, _) => {
                    return Err(invalid(format!("{name} is typed, so list it on the session")));
                }
                _ => hosts.extend(own),
            }
        }
        Ok(hosts)
    }

    /// Stores a secret, instead of any of that name.
    pub async fn put(
        &self,
        caller: &KeyHolder,
        name: &str,
        secret: NewSecret,
        request_id: RequestId,
    ) -> Result<SecretSummary, Error> {
        let tenant = check_may_change(caller, name)?;
        let NewSecret { value, hosts, mode, header, field, methods, paths, allow_scripts } = secret;
        let binding = Binding::new(hosts, mode, header, field)
            .and_then(|binding| binding.with_limits(UseLimits { methods, paths, allow_scripts }))
            .map_err(Error::Invalid)?;
        let text = value.expose();
        if mode == Mode::Totp && totp::code(text, 0).is_none() {
            return Err(Error::Invalid(totp::NOT_A_SEED.into()));
        } else if mode == Mode::ClientCertificate
            && let Err(problem) = ClientCertificate::from_pem(text)
        {
            return Err(Error::Invalid(format!("value is no client certificate: {problem}")));
        } else if binding.header.is_some() && text.contains(|c: char| c.is_ascii_control()) {
            return Err(Error::Invalid("value must be one line, to go in a header".into()));
        }
        let writing = self.writing.lock().await;
        if self.stored_names(tenant).iter().filter(|other| *other != name).count() >= MAX_STORED {
            let advice = format!("there may be at most {MAX_STORED} secrets; delete one first");
            return Err(Error::Invalid(advice));
        }
        let record = Record::SecretStored { name, binding: &binding };
        caller.audit().record(&request_id, record).write_or_refuse().await?;
        let binding_json = json!(binding).to_string();
        let sealed = SealedSecret::new(
            &self.keyring,
            tenant.name.clone(),
            name.into(),
            binding_json,
            text.as_bytes(),
        )?;
        self.store.put_secret(&sealed).await?;
        let entry = Entry { binding, location: Location::Stored(sealed.into()) };
        self.stored.lock().insert((tenant.name.clone(), name.into()), entry);
        drop(writing);
        self.cluster.announce_change().await;
        self.describe(tenant, name).ok_or(Error::Unknown("secret"))
    }

    /// Deletes a secret, if there is one.
    pub async fn remove(
        &self,
        caller: &KeyHolder,
        name: &str,
        request_id: RequestId,
    ) -> Result<(), Error> {
        let tenant = check_may_change(caller, name)?;
        let writing = self.writing.lock().await;
        // The secret stops working even if the store then fails.
        self.stored.lock().remove(&(tenant.name.clone(), name.into()));
        let existed = self.store.remove_secret(&tenant.name, name).await?;
        drop(writing);
        if existed {
            self.cluster.announce_change().await;
            caller.audit().record(&request_id, Record::SecretDeleted { name }).write().await?;
        }
        Ok(())
    }

    fn find(&self, tenant: &Tenant, name: &str) -> Option<Entry> {
        let declared = tenant.rules().secrets.get(name).cloned();
        let declared = declared
            .map(|(binding, source)| Entry { binding, location: Location::External(source) });
        declared.or_else(|| self.stored.lock().get(&(tenant.name.clone(), name.into())).cloned())
    }

    async fn value(&self, location: Location) -> Result<Secret, String> {
        match location {
            Location::Stored(sealed) => {
                let bytes = sealed.open(&self.keyring).map_err(|error| error.to_string())?;
                Ok(Secret::new(String::from_utf8_lossy(&bytes).into())?)
            }
            Location::External(source) => {
                let reader = Arc::clone(&self.settings.reader);
                tokio::task::spawn_blocking(move || reader.read(&source))
                    .await
                    .map_err(|error| error.to_string())?
            }
        }
    }
}

/// Returns the caller's tenant, if the caller may store or delete its secret of this name.
fn check_may_change<'a>(caller: &'a KeyHolder, name: &str) -> Result<&'a Tenant, Error> {
    caller.key().check_scope(KeyScope::Secrets)?;
    let tenant = &caller.key().tenant;
    secrets::check_name(name).map_err(|problem| Error::Invalid(problem.into()))?;
    match tenant.rules().secrets.contains_key(name) {
        true => Err(Error::Invalid(format!("{name} is declared in the policy; change it there"))),
        false => Ok(tenant),
    }
}
