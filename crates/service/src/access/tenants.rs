//! Each tenant's present rules, and its share of the server.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use glovebox_policy::network::OperatorRules;
use glovebox_policy::tenant::{Permit, Policy, Rate, Rules};
use tokio::sync::watch;

use crate::fleet::{Fleet, Ticket};
use crate::{Error, lock};

/// How long a request waits for one of its tenant's places. A run answers a moment before its own
/// is free.
const PATIENCE: Duration = Duration::from_secs(1);

/// Every tenant that the policy or a key has named.
#[derive(Default)]
pub struct Tenants(Mutex<HashMap<String, Arc<Tenant>>>);

impl Tenants {
    pub fn get(&self, name: &str) -> Arc<Tenant> {
        Arc::clone(lock(&self.0).entry(name.into()).or_insert_with(|| Tenant::unknown(name)))
    }

    /// One that is in the policy.
    pub fn declared(&self, name: &str) -> Option<Arc<Tenant>> {
        lock(&self.0).get(name).filter(|tenant| tenant.is_declared()).cloned()
    }

    pub fn apply(&self, mut policy: Policy) {
        policy.keys().for_each(|name| drop(self.get(name)));
        for (name, tenant) in &*lock(&self.0) {
            let rules = policy.remove(name).map(Arc::new);
            let network = rules.as_ref().map_or(Rules::closed().network, |new| new.network.clone());
            tenant.rules.send_replace(rules);
            tenant.network.send_if_modified(|old| std::mem::replace(old, network) != *old);
        }
    }
}

pub struct Tenant {
    pub name: String,
    /// `None` while it is not in the policy.
    rules: watch::Sender<Option<Arc<Rules>>>,
    pub network: watch::Sender<Arc<OperatorRules>>,
    places: watch::Sender<u32>,
    requests: Mutex<Rate>,
}

/// One of a tenant's places, which is free again when this is dropped.
pub struct Share(
    Arc<Tenant>,
    #[expect(dead_code, reason = "dropping it frees the place")] Option<Ticket>,
);

impl Share {
    pub fn tenant(&self) -> &str {
        &self.0.name
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.0.places.send_modify(|taken| *taken -= 1);
    }
}

impl Tenant {
    pub(super) fn unknown(name: &str) -> Arc<Self> {
        let ((rules, places, requests), network) =
            (Default::default(), watch::Sender::new(Rules::closed().network));
        Arc::new(Self { name: name.into(), rules, network, places, requests })
    }

    pub fn rules(&self) -> Arc<Rules> {
        self.rules.borrow().clone().unwrap_or_else(|| Rules::closed().into())
    }

    pub fn is_declared(&self) -> bool {
        self.rules.borrow().is_some()
    }

    pub(super) fn changes(&self) -> watch::Receiver<Option<Arc<Rules>>> {
        self.rules.subscribe()
    }

    pub(super) async fn removed(&self) {
        let _ = self.rules.subscribe().wait_for(Option::is_none).await;
    }

    pub fn check_permits(&self, what: Crossing) -> Result<(), Error> {
        let Permit { uploads, downloads, clipboard, cdp } = self.rules().permit;
        let (is_permitted, rule, words) = match what {
            Crossing::Upload => (uploads, "permit.uploads", "giving files to a browser"),
            Crossing::Download => (downloads, "permit.downloads", "downloads"),
            Crossing::Clipboard => (clipboard, "permit.clipboard", "copying and pasting"),
            Crossing::Cdp => (cdp, "permit.cdp", "CDP; use snapshots and actions, or MCP"),
        };
        let refusal =
            || Error::Refused { rule, detail: format!("the policy does not permit {words}") };
        is_permitted.then_some(()).ok_or_else(refusal)
    }

    pub(super) fn count_request(&self) -> Result<(), Error> {
        let limit = self.rules().limits.requests_per_s;
        let passed = limit.filter(|&limit| !lock(&self.requests).admit(limit, Instant::now()));
        passed.map_or(Ok(()), |limit| Err(Error::RateLimited(limit)))
    }

    /// The place of one that an earlier server has admitted.
    pub fn keep_place(self: &Arc<Self>, fleet: Option<&Fleet>) -> Share {
        self.places.send_modify(|taken| *taken += 1);
        Share(Arc::clone(self), fleet.map(|fleet| fleet.keep(&self.name)))
    }

    pub async fn take_place(self: &Arc<Self>, fleet: Option<&Fleet>) -> Result<Share, Error> {
        if let Some(fleet) = fleet {
            let ticket = fleet.claim(&self.name, self.rules().limits.sessions).await?;
            self.places.send_modify(|taken| *taken += 1);
            return Ok(Share(Arc::clone(self), Some(ticket)));
        }
        let (most, mut changes) =
            (self.rules().limits.sessions.unwrap_or(u32::MAX), self.places.subscribe());
        let take = |taken: &mut u32| (*taken < most).then(|| *taken += 1).is_some();
        let taking = async {
            while !self.places.send_if_modified(take) {
                let _ = changes.changed().await;
            }
            Share(Arc::clone(self), None)
        };
        tokio::time::timeout(PATIENCE, taking).await.map_err(|_| Error::OverShare(most))
    }
}

/// What the policy may permit.
#[derive(Clone, Copy)]
pub enum Crossing {
    Upload,
    Download,
    Clipboard,
    Cdp,
}
