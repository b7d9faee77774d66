//! One sandbox's use of its secrets. Grants are made on demand, and held only here, on the host.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Weak};
use std::time::Duration;

use async_trait::async_trait;
use glovebox_api::{EventKind, RequestId, page};
use glovebox_egress::Grant;
use glovebox_policy::network::Destination;
use glovebox_policy::secrets::{self, Mode, Scrubber, Secret};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{Entry, SecretStore, totp};
use crate::access::Tenant;
use crate::audit::{AuditContext, Record};

/// How long a failure to read a value stands before it is tried again.
const RETRY: Duration = Duration::from_secs(1);

/// How many of the latest typed values are masked.
const MAX_TYPED: usize = 256;

/// The secrets that one session or run may use.
pub struct SandboxSecrets {
    store: SecretStore,
    tenant: Arc<Tenant>,
    names: Vec<String>,
    audit: AuditContext,
    on_use: Box<dyn Fn(EventKind) + Send + Sync>,
    /// Each grant is kept alive by a task, until its time is over or `alive` is cancelled.
    grants: Mutex<HashMap<String, Granted>>,
    typed: Mutex<Typed>,
    alive: DropGuard,
}

struct Granted {
    /// The version of the secret that was granted.
    entry: Entry,
    until: Instant,
    grant: Weak<Grant>,
}

/// The values that have been typed into pages, which must be masked in all that is read back.
#[derive(Default)]
struct Typed {
    values: VecDeque<(String, Secret)>,
    scrubber: Option<Arc<Scrubber>>,
}

impl SandboxSecrets {
    /// Lets a sandbox use the secrets `names`. `on_use` is told of each use once it is audited.
    pub fn new(
        store: SecretStore,
        tenant: Arc<Tenant>,
        names: Vec<String>,
        audit: AuditContext,
        on_use: impl Fn(EventKind) + Send + Sync + 'static,
    ) -> Arc<Self> {
        Arc::new(Self {
            store,
            tenant,
            names,
            audit,
            on_use: Box::new(on_use),
            grants: Mutex::default(),
            typed: Mutex::default(),
            alive: CancellationToken::new().drop_guard(),
        })
    }

    /// These secrets for the proxy, or `None` if there are none, which saves the proxy some work.
    pub fn for_proxy(self: &Arc<Self>) -> Option<Arc<dyn glovebox_egress::Secrets>> {
        (!self.names.is_empty()).then(|| Arc::clone(self) as _)
    }

    /// Ends every grant and makes no more, because the sandbox has gone.
    pub fn close(&self) {
        self.alive.token().cancel();
    }

    /// The names and values that have been typed into the sandbox, and so must stay masked.
    pub fn typed_values(&self) -> Vec<(String, String)> {
        let typed = self.typed.lock();
        typed.values.iter().map(|(name, value)| (name.clone(), value.expose().into())).collect()
    }

    /// Adds names and values to those that are masked.
    pub fn add_typed_values(&self, typed: Vec<(String, String)>) {
        let Typed { values, scrubber } = &mut *self.typed.lock();
        for (name, value) in typed {
            let Ok(value) = Secret::new(value) else { continue };
            values.retain(|(_, earlier)| *earlier != value);
            values.push_back((name, value));
        }
        values.drain(..values.len().saturating_sub(MAX_TYPED));
        *scrubber =
            Scrubber::new(values.iter().map(|(name, value)| (name.as_str(), value))).map(Arc::new);
    }

    fn entries(&self) -> impl Iterator<Item = (&String, Entry)> {
        let names = self.names.iter().filter(|_| !self.alive.token().is_cancelled());
        names.filter_map(|name| Some((name, self.store.find(&self.tenant, name)?)))
    }

    fn bound_to(&self, to: &Destination) -> impl Iterator<Item = (&String, Entry)> {
        self.entries().filter(|(_, entry)| entry.binding.names(to))
    }

    fn bound_as(&self, mode: Mode, to: &Destination) -> impl Iterator<Item = (&String, Entry)> {
        self.bound_to(to).filter(move |(_, entry)| entry.binding.mode == mode)
    }

    fn typed_for(&self, text: &str) -> Option<(&String, Entry)> {
        let wanted = secrets::named_by(text)?;
        self.entries().find(|(name, entry)| *name == wanted && entry.binding.mode.is_typed())
    }

    /// A secret that has been changed gets a new grant at once.
    async fn grant(&self, name: &str, entry: Entry) -> Arc<Grant> {
        let known = self.grants.lock().get(name).and_then(|granted| {
            granted
                .grant
                .upgrade()
                .filter(|_| granted.entry == entry && Instant::now() < granted.until)
        });
        if let Some(grant) = known {
            return grant;
        }
        let value = self.store.value(entry.location.clone()).await.map_err(|cause| {
            tracing::warn!(
                tenant = self.tenant.name,
                secret = name,
                cause,
                "a secret cannot be read"
            );
            "its value cannot be read".to_owned()
        });
        let until = Instant::now() + value.as_ref().map_or(RETRY, |_| self.store.settings.grant);
        let grant = Arc::new(Grant { name: name.into(), binding: entry.binding.clone(), value });
        self.grants
            .lock()
            .insert(name.into(), Granted { entry, until, grant: Arc::downgrade(&grant) });
        let held = Arc::clone(&grant);
        tokio::spawn(self.alive.token().clone().run_until_cancelled_owned(async move {
            sleep_until(until).await;
            drop(held);
        }));
        grant
    }

    async fn record(&self, name: &str, to: &Destination, mode: Mode) -> Result<(), String> {
        let request_id = RequestId::random();
        let host = to.host().to_string();
        let port = to.port();
        let record =
            self.audit.record(&request_id, Record::SecretUsed { name, host: &host, port, mode });
        record.write_or_refuse().await.map_err(|error| error.to_string())?;
        self.store.metrics.secret_uses.inc();
        (self.on_use)(EventKind::SecretUsed {
            name: name.into(),
            host,
            port,
            mode: json!(mode).as_str().unwrap_or_default().into(),
            request_id: request_id.to_string(),
        });
        Ok(())
    }
}

#[async_trait]
impl glovebox_egress::Secrets for SandboxSecrets {
    fn covers(&self, to: &Destination) -> bool {
        self.bound_to(to).any(|(_, entry)| !entry.binding.mode.is_typed())
    }

    fn reveals_to(&self, to: &Destination) -> bool {
        self.bound_to(to).any(|(_, entry)| entry.binding.mode != Mode::ClientCertificate)
    }

    fn has_certificate(&self, to: &Destination) -> bool {
        self.bound_as(Mode::ClientCertificate, to).next().is_some()
    }

    async fn grants(&self, to: &Destination) -> Vec<Arc<Grant>> {
        let grants = self.bound_as(Mode::Proxy, to).map(|(name, entry)| self.grant(name, entry));
        futures_util::future::join_all(grants.collect::<Vec<_>>()).await
    }

    async fn certificate(&self, to: &Destination) -> Option<Arc<Grant>> {
        let (name, entry) = self.bound_as(Mode::ClientCertificate, to).next()?;
        Some(self.grant(name, entry).await)
    }

    async fn record_use(&self, grant: &Grant, to: &Destination) -> Result<(), String> {
        self.record(&grant.name, to, grant.binding.mode).await
    }
}

impl SandboxSecrets {
    /// Whether `text` is the placeholder of a secret that may be typed.
    pub fn is_placeholder(&self, text: &str) -> bool {
        self.typed_for(text).is_some()
    }

    /// The value to type for a placeholder, if it may go into a document of `origin`. With
    /// `has_scripts`, the sandbox's agent could read it there.
    pub async fn reveal(
        &self,
        text: &str,
        origin: &str,
        has_scripts: bool,
    ) -> Result<String, page::Error> {
        let unavailable = |why: &str| page::Error::Forbidden {
            rule: "secret.unavailable",
            detail: format!("{text} cannot be used now: {why}"),
        };
        let (name, entry) =
            self.typed_for(text).ok_or_else(|| unavailable("it has been deleted"))?;
        let to = entry.binding.admits_origin(origin).ok_or_else(|| page::Error::Forbidden {
            rule: "secret.host",
            detail: format!(
                "{text} is not bound to this field's origin, {:.200}",
                page::quote(origin)
            ),
        })?;
        if has_scripts && !entry.binding.limits.allow_scripts {
            let detail = format!(
                "a script could read {text}; create the session with the scope {{\"evaluate\": false}}, or store the secret with allow_scripts"
            );
            return Err(page::Error::Forbidden { rule: "secret.scripts", detail });
        }
        let grant = self.grant(name, entry).await;
        let mut value = grant.value.clone().map_err(|why| unavailable(&why))?;
        if grant.binding.mode == Mode::Totp {
            let code = totp::code(value.expose(), Timestamp::now().as_second());
            value = code.ok_or(totp::NOT_A_SEED).and_then(Secret::new).map_err(unavailable)?;
        }
        self.record(name, &to, grant.binding.mode).await.map_err(|why| unavailable(&why))?;
        self.add_typed_values(vec![(name.clone(), value.expose().into())]);
        Ok(value.expose().into())
    }

    /// Whether any value has been typed, and so must be masked.
    pub fn has_revealed(&self) -> bool {
        !self.typed.lock().values.is_empty()
    }

    /// Replaces the typed values in `text` with their placeholders.
    pub fn mask(&self, text: &mut String) {
        let scrubber = self.typed.lock().scrubber.clone();
        if let Some(clean) = scrubber.and_then(|scrubber| scrubber.scrub_truncated(text)) {
            *text = clean;
        }
    }
}
