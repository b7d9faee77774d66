//! One sandbox's use of its secrets. Grants are made on demand, and held only here, on the host.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use async_trait::async_trait;
use glovebox_browser::page;
use glovebox_egress::Grant;
use glovebox_policy::network::Destination;
use glovebox_policy::secrets::{self, Mode, Scrubber, Secret};
use jiff::Timestamp;
use serde_json::json;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{Entry, Safe, totp};
use crate::access::Tenant;
use crate::audit::Scribe;
use crate::events::Journal;
use crate::metrics::Metrics;
use crate::model::Happening;
use crate::{RequestId, lock};

/// How long a failure to read a value stands before it is tried again.
const RETRY: Duration = Duration::from_secs(1);

/// How many of the latest typed values are masked.
const MAX_TYPED: usize = 256;

pub struct Wallet {
    safe: Arc<Safe>,
    tenant: Arc<Tenant>,
    names: Vec<String>,
    scribe: Scribe,
    metrics: Metrics,
    journal: Option<Arc<Journal>>,
    /// Each grant is kept alive by a task, until its time is over or `alive` is cancelled.
    grants: Mutex<HashMap<String, Granted>>,
    typed: Mutex<Typed>,
    alive: DropGuard,
}

/// The version that was granted, and until when.
type Granted = (Entry, Instant, Weak<Grant>);

#[derive(Default)]
struct Typed {
    values: VecDeque<(String, Secret)>,
    scrubber: Option<Arc<Scrubber>>,
}

impl Wallet {
    /// `journal` is that of a session.
    pub fn new(
        safe: Arc<Safe>,
        (tenant, names): (Arc<Tenant>, Vec<String>),
        scribe: Scribe,
        metrics: Metrics,
        journal: Option<Arc<Journal>>,
    ) -> Arc<Self> {
        let ((grants, typed), alive) = (Default::default(), CancellationToken::new().drop_guard());
        Arc::new(Self { safe, tenant, names, scribe, metrics, journal, grants, typed, alive })
    }

    /// For the proxy, which has less to do without any.
    pub fn if_any(self: &Arc<Self>) -> Option<Arc<dyn glovebox_egress::Secrets>> {
        (!self.names.is_empty()).then(|| Arc::clone(self) as _)
    }

    /// Its sandbox has gone, so every grant ends and none is made again.
    pub fn close(&self) {
        self.alive.token().cancel();
    }

    /// The names and values that have been typed into its sandbox, and so must stay masked.
    pub fn typed(&self) -> Vec<(String, String)> {
        lock(&self.typed)
            .values
            .iter()
            .map(|(name, value)| (name.clone(), value.expose().into()))
            .collect()
    }

    pub fn mask_too(&self, typed: Vec<(String, String)>) {
        let Typed { values, scrubber } = &mut *lock(&self.typed);
        for (name, value) in
            typed.into_iter().filter_map(|(name, value)| Some((name, Secret::new(value).ok()?)))
        {
            values.retain(|(_, earlier)| *earlier != value);
            values.push_back((name, value));
        }
        values.drain(..values.len().saturating_sub(MAX_TYPED));
        *scrubber =
            Scrubber::new(values.iter().map(|(name, value)| (name.as_str(), value))).map(Arc::new);
    }

    fn entries(&self) -> impl Iterator<Item = (&String, Entry)> {
        let names = self.names.iter().filter(|_| !self.alive.token().is_cancelled());
        names.filter_map(|name| Some((name, self.safe.find(&self.tenant, name)?)))
    }

    fn swapped_toward(&self, to: &Destination) -> impl Iterator<Item = (&String, Entry)> {
        self.entries()
            .filter(|(_, Entry { binding, .. })| binding.mode == Mode::Proxy && binding.names(to))
    }

    fn typed_for(&self, text: &str) -> Option<(&String, Entry)> {
        let wanted = secrets::named_by(text)?;
        self.entries().find(|(name, entry)| *name == wanted && entry.binding.mode != Mode::Proxy)
    }

    /// A secret that has been changed gets a new grant at once.
    async fn grant(&self, name: &str, entry: Entry) -> Arc<Grant> {
        let known = lock(&self.grants).get(name).and_then(|(granted, until, grant)| {
            grant.upgrade().filter(|_| *granted == entry && Instant::now() < *until)
        });
        if let Some(grant) = known {
            return grant;
        }
        let value = self.safe.value(entry.kept.clone()).await.map_err(|cause| {
            tracing::warn!(
                tenant = self.tenant.name,
                secret = name,
                cause,
                "a secret cannot be read"
            );
            "its value cannot be read".to_owned()
        });
        let until = Instant::now() + value.as_ref().map_or(RETRY, |_| self.safe.settings.grant);
        let grant = Arc::new(Grant { name: name.into(), binding: entry.binding.clone(), value });
        lock(&self.grants).insert(name.into(), (entry, until, Arc::downgrade(&grant)));
        let held = Arc::clone(&grant);
        tokio::spawn(self.alive.token().clone().run_until_cancelled_owned(async move {
            sleep_until(until).await;
            drop(held);
        }));
        grant
    }

    async fn record(&self, name: &str, to: &Destination, mode: Mode) -> Result<(), String> {
        let (request_id, host, port) = (RequestId::random(), to.host().to_string(), to.port());
        let fields = json!({"name": name, "host": host, "port": port, "mode": mode});
        let mode = fields["mode"].as_str().unwrap_or_default().into();
        self.scribe
            .draft("secret_used", &request_id, fields)
            .require()
            .await
            .map_err(|error| error.to_string())?;
        self.metrics.secret_uses.inc();
        let used = Happening::SecretUsed {
            name: name.into(),
            host,
            port,
            mode,
            request_id: request_id.to_string(),
        };
        self.journal.iter().for_each(|journal| journal.record(&used));
        Ok(())
    }
}

#[async_trait]
impl glovebox_egress::Secrets for Wallet {
    fn covers(&self, to: &Destination) -> bool {
        self.swapped_toward(to).next().is_some()
    }

    async fn grants(&self, to: &Destination) -> Vec<Arc<Grant>> {
        let grants = self.swapped_toward(to).map(|(name, entry)| self.grant(name, entry));
        futures_util::future::join_all(grants.collect::<Vec<_>>()).await
    }

    async fn using(&self, name: &str, to: &Destination) -> Result<(), String> {
        self.record(name, to, Mode::Proxy).await
    }
}

#[async_trait]
impl page::Keeper for Wallet {
    fn knows(&self, text: &str) -> bool {
        self.typed_for(text).is_some()
    }

    async fn reveal(&self, text: &str, origin: &str) -> Result<String, page::Error> {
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
        let grant = self.grant(name, entry).await;
        let mut value = grant.value.clone().map_err(|why| unavailable(&why))?;
        if grant.binding.mode == Mode::Totp {
            let code = totp::code(value.expose(), Timestamp::now().as_second());
            value = code.ok_or(totp::NOT_A_SEED).and_then(Secret::new).map_err(unavailable)?;
        }
        self.record(name, &to, grant.binding.mode).await.map_err(|why| unavailable(&why))?;
        self.mask_too(vec![(name.clone(), value.expose().into())]);
        Ok(value.expose().into())
    }

    fn has_revealed(&self) -> bool {
        !lock(&self.typed).values.is_empty()
    }

    fn mask(&self, text: &mut String) {
        let scrubber = lock(&self.typed).scrubber.clone();
        if let Some(clean) = scrubber.and_then(|scrubber| scrubber.shortened(text)) {
            *text = clean;
        }
    }
}
