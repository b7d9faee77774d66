//! Each tenant's present rules.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use glovebox_api::Error;
use glovebox_policy::network::OperatorRules;
use glovebox_policy::tenant::{Permissions, Rate, Rules, TenantPolicies};
use parking_lot::Mutex;
use tokio::sync::watch;

/// Every tenant that the policy or a key has named.
#[derive(Clone, Default)]
pub struct Tenants(Arc<Mutex<HashMap<String, Arc<Tenant>>>>);

impl Tenants {
    /// The tenant of this name. One that the policy lacks is permitted nothing.
    pub fn get(&self, name: &str) -> Arc<Tenant> {
        Arc::clone(self.0.lock().entry(name.into()).or_insert_with(|| Tenant::undeclared(name)))
    }

    pub(super) fn is_declared(&self, name: &str) -> bool {
        self.0.lock().get(name).is_some_and(|tenant| tenant.is_declared())
    }

    /// The names of the tenants that the policy has, in order.
    pub(super) fn declared(&self) -> Vec<String> {
        let tenants = self.0.lock();
        let declared = tenants.values().filter(|tenant| tenant.is_declared());
        let mut names: Vec<_> = declared.map(|tenant| tenant.name.clone()).collect();
        names.sort();
        names
    }

    /// Puts a policy in force, also for sandboxes and connections that are open.
    pub fn apply(&self, mut policy: TenantPolicies) {
        for name in policy.keys() {
            self.get(name);
        }
        for (name, tenant) in &*self.0.lock() {
            let rules = policy.remove(name).map(Arc::new);
            let network = rules.as_ref().map_or(Rules::closed().network, |new| new.network.clone());
            tenant.rules.send_replace(rules);
            tenant.network.send_if_modified(|old| std::mem::replace(old, network) != *old);
        }
    }
}

/// One tenant.
pub struct Tenant {
    /// The tenant's name in the policy.
    pub name: String,
    /// The tenant's network rules, which its proxies watch.
    pub network: watch::Sender<Arc<OperatorRules>>,
    /// All of the tenant's rules, or `None` while the policy lacks it.
    rules: watch::Sender<Option<Arc<Rules>>>,
    requests: Mutex<Rate>,
}

/// Something that the policy may permit a tenant to do.
#[derive(Clone, Copy)]
pub enum Permission {
    /// Giving files to a browser.
    Upload,
    /// Taking files from a browser.
    Download,
    /// Copying and pasting in the viewer.
    Clipboard,
    /// Speaking raw CDP.
    Cdp,
    /// Tunnelling addresses of the client's machine to a session.
    Expose,
}

impl Tenant {
    fn undeclared(name: &str) -> Arc<Self> {
        Arc::new(Self {
            name: name.into(),
            network: watch::Sender::new(Rules::closed().network),
            rules: watch::Sender::new(None),
            requests: Mutex::default(),
        })
    }

    /// The tenant's present rules.
    pub fn rules(&self) -> Arc<Rules> {
        self.rules.borrow().clone().unwrap_or_else(|| Rules::closed().into())
    }

    /// Fails unless the policy gives the tenant this permission.
    pub fn check_permits(&self, permission: Permission) -> Result<(), Error> {
        let Permissions { uploads, downloads, clipboard, cdp, expose } = self.rules().permit;
        let check = |is_permitted, rule, what| match is_permitted {
            true => Ok(()),
            false => {
                Err(Error::Refused { rule, detail: format!("the policy does not permit {what}") })
            }
        };
        match permission {
            Permission::Upload => check(uploads, "permit.uploads", "giving files to a browser"),
            Permission::Download => check(downloads, "permit.downloads", "downloads"),
            Permission::Clipboard => check(clipboard, "permit.clipboard", "copying and pasting"),
            Permission::Cdp => check(cdp, "permit.cdp", "CDP; use snapshots and actions, or MCP"),
            Permission::Expose => check(expose, "permit.expose", "exposing the client's addresses"),
        }
    }

    /// Waits until the policy no longer gives the tenant `permission`, and says so.
    pub async fn lost(&self, permission: Permission) -> Error {
        let mut changes = self.changes();
        loop {
            if let Err(refusal) = self.check_permits(permission) {
                return refusal;
            }
            let _ = changes.changed().await;
        }
    }

    pub(super) fn is_declared(&self) -> bool {
        self.rules.borrow().is_some()
    }

    pub(super) fn changes(&self) -> watch::Receiver<Option<Arc<Rules>>> {
        self.rules.subscribe()
    }

    pub(super) async fn removed(&self) {
        let _ = self.rules.subscribe().wait_for(Option::is_none).await;
    }

    pub(super) fn count_request(&self) -> Result<(), Error> {
        match self.rules().limits.requests_per_s {
            Some(limit) if !self.requests.lock().admit(limit, Instant::now()) => {
                Err(Error::RateLimited(limit))
            }
            _ => Ok(()),
        }
    }
}
