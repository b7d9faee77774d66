//! Tenants' secrets: those that are stored, and those that the policy says where to find.

mod totp;
mod wallet;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use glovebox_policy::network::Pattern;
use glovebox_policy::secrets::{self, Binding, Mode, Secret, Source};
use glovebox_store::{Keyring, SealedSecret, Store};
use serde_json::{Value, json};

pub use self::wallet::Wallet;
use crate::access::Tenant;
use crate::audit::Draft;
use crate::model::security::{NewSecret, SecretSummary};
use crate::{Error, lock};

/// The most secrets that a tenant stores, and that one sandbox uses.
const MAX_STORED: usize = 1000;
const MAX_USED: usize = 64;

/// Reads the values that are kept elsewhere.
pub trait SecretReader: Send + Sync {
    /// May block, for some seconds at most. The error goes to the server's log.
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

pub struct Safe {
    settings: SecretSettings,
    store: Store,
    keyring: Keyring,
    /// By tenant and name.
    stored: Mutex<BTreeMap<(String, String), Entry>>,
    /// Keeps the store and the map in one order of changes.
    writing: tokio::sync::Semaphore,
}

/// One version of a secret. A value is only ever paired with the binding that it came with.
#[derive(Clone, PartialEq)]
struct Entry {
    binding: Binding,
    kept: Kept,
}

#[derive(Clone, PartialEq)]
enum Kept {
    Here(Arc<SealedSecret>),
    Elsewhere(Source),
}

impl Safe {
    pub async fn open(
        settings: SecretSettings,
        store: Store,
        keyring: Keyring,
    ) -> Result<Self, Error> {
        let (stored, writing) = (Mutex::default(), tokio::sync::Semaphore::new(1));
        let safe = Self { settings, store, keyring, stored, writing };
        safe.read(None).await.map(|()| safe)
    }

    /// Replaces what it knows of one tenant's stored secrets, or of all.
    pub async fn read(&self, tenant: Option<&str>) -> Result<(), Error> {
        let (_alone, mut found) = (self.writing.acquire().await, Vec::new());
        for secret in self.store.secrets(tenant).await? {
            let binding = serde_json::from_str(&secret.binding).map_err(Error::internal)?;
            let name = (secret.tenant.clone(), secret.name.clone());
            found.push((name, Entry { binding, kept: Kept::Here(secret.into()) }));
        }
        let mut stored = lock(&self.stored);
        stored.retain(|(owner, _), _| tenant.is_some_and(|tenant| tenant != owner));
        stored.extend(found);
        Ok(())
    }

    /// By name.
    pub fn list(&self, tenant: &Tenant) -> Vec<SecretSummary> {
        let mut names: Vec<_> = tenant.rules().secrets.keys().cloned().collect();
        let stored = lock(&self.stored)
            .keys()
            .filter(|(owner, _)| *owner == tenant.name)
            .cloned()
            .collect::<Vec<_>>();
        names.extend(stored.into_iter().map(|(_, name)| name));
        names.sort();
        names.dedup();
        names.iter().filter_map(|name| self.describe(tenant, name)).collect()
    }

    pub fn describe(&self, tenant: &Tenant, name: &str) -> Option<SecretSummary> {
        let Entry { binding, kept } = self.find(tenant, name)?;
        let source = match kept {
            Kept::Here(_) => "stored",
            Kept::Elsewhere(Source::File(_)) => "file",
            Kept::Elsewhere(Source::Vault { .. }) => "vault",
        };
        Some(SecretSummary {
            name: name.into(),
            placeholder: secrets::placeholder(name),
            source,
            binding,
        })
    }

    /// Checks that a sandbox can have these, and returns their hosts.
    pub fn check(
        &self,
        tenant: &Tenant,
        names: &[String],
        for_browser: bool,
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
            match (mode, for_browser, &self.settings.distrust) {
                (Mode::Proxy, true, Some(why)) => {
                    return Err(invalid(format!("browsers here cannot use {name}, as {why}")));
                }
                (Mode::Type | Mode::Totp, false, _) => {
                    return Err(invalid(format!("{name} is typed, so list it on the session")));
                }
                _ => hosts.extend(own),
            }
        }
        Ok(hosts)
    }

    /// `announce` makes the audit record from the binding.
    pub async fn put(
        &self,
        tenant: &Tenant,
        name: &str,
        NewSecret { value, hosts, mode, header, field }: NewSecret,
        announce: impl FnOnce(Value) -> Draft,
    ) -> Result<(), Error> {
        check_is_changeable(tenant, name)?;
        let binding = Binding::new(hosts, mode, header, field).map_err(Error::Invalid)?;
        let text = value.expose();
        if mode == Mode::Totp && totp::code(text, 0).is_none() {
            return Err(Error::Invalid(totp::NOT_A_SEED.into()));
        } else if binding.header.is_some() && text.contains(|c: char| c.is_ascii_control()) {
            return Err(Error::Invalid("value must be one line, to go in a header".into()));
        }
        let _alone = self.writing.acquire().await;
        let others = lock(&self.stored)
            .keys()
            .filter(|(owner, other)| *owner == tenant.name && other != name)
            .count();
        if others >= MAX_STORED {
            return Err(Error::Invalid(format!(
                "there may be at most {MAX_STORED} secrets; delete one first"
            )));
        }
        announce(json!(binding)).require().await?;
        let parts = [tenant.name.clone(), name.into(), json!(binding).to_string()];
        let sealed = SealedSecret::new(&self.keyring, parts, text.as_bytes())?;
        self.store.put_secret(&sealed).await?;
        lock(&self.stored).insert(
            (tenant.name.clone(), name.into()),
            Entry { binding, kept: Kept::Here(sealed.into()) },
        );
        Ok(())
    }

    /// Answers whether there was one.
    pub async fn remove(&self, tenant: &Tenant, name: &str) -> Result<bool, Error> {
        check_is_changeable(tenant, name)?;
        let _alone = self.writing.acquire().await;
        // It stops working even if the store then fails.
        lock(&self.stored).remove(&(tenant.name.clone(), name.into()));
        Ok(self.store.remove_secret(&tenant.name, name).await?)
    }

    fn find(&self, tenant: &Tenant, name: &str) -> Option<Entry> {
        let declared = tenant.rules().secrets.get(name).cloned();
        let declared =
            declared.map(|(binding, source)| Entry { binding, kept: Kept::Elsewhere(source) });
        declared.or_else(|| lock(&self.stored).get(&(tenant.name.clone(), name.into())).cloned())
    }

    async fn value(&self, kept: Kept) -> Result<Secret, String> {
        match kept {
            Kept::Here(sealed) => {
                let bytes = sealed.open(&self.keyring).map_err(|error| error.to_string())?;
                Ok(Secret::new(String::from_utf8_lossy(&bytes).into())?)
            }
            Kept::Elsewhere(source) => {
                let reader = Arc::clone(&self.settings.reader);
                tokio::task::spawn_blocking(move || reader.read(&source))
                    .await
                    .map_err(|error| error.to_string())?
            }
        }
    }
}

fn check_is_changeable(tenant: &Tenant, name: &str) -> Result<(), Error> {
    secrets::check_name(name).map_err(|problem| Error::Invalid(problem.into()))?;
    match tenant.rules().secrets.contains_key(name) {
        true => Err(Error::Invalid(format!("{name} is declared in the policy; change it there"))),
        false => Ok(()),
    }
}
