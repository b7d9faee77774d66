//! Defines all that the operator has decided about one tenant.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::Serialize;

use crate::network::OperatorRules;
use crate::review::ReviewAction;
use crate::scope::Scope;
use crate::secrets::{Binding, Source};
use crate::tiers::{Level, Tier};

/// The tenant of the administrator's key, which every policy has.
pub const DEFAULT: &str = "default";

/// Each tenant's rules, by its name.
pub type TenantPolicies = BTreeMap<String, Rules>;

/// One tenant's rules. No request can loosen them.
#[derive(Clone, Debug, PartialEq)]
pub struct Rules {
    /// What the tenant's sandboxes may reach.
    pub network: Arc<OperatorRules>,
    /// The tenant's resource limits.
    pub limits: Limits,
    /// The tiers `low`, `medium` and `high`.
    pub tiers: [Tier; 3],
    /// The tier of code that names none, and the loosest that a caller may name.
    pub level: Level,
    /// What is done about risky calls.
    pub review: ReviewAction,
    /// What may cross the boundary of the tenant's sessions.
    pub permit: Permissions,
    /// The tenant's secrets that are kept elsewhere, by name.
    pub secrets: BTreeMap<String, (Binding, Source)>,
    /// The scopes that requests can name.
    pub named_scopes: BTreeMap<String, Scope>,
    /// The scopes that every session and run has.
    pub scopes: Vec<Scope>,
    /// How many seconds a request waits for approval.
    pub approval_timeout_s: u32,
    /// Where the tenant's events are posted.
    pub webhook: Option<Webhook>,
}

/// An endpoint that receives signed events.
#[derive(Clone, Debug, PartialEq)]
pub struct Webhook {
    /// The URL that events are posted to.
    pub url: url::Url,
    /// Where the key that signs them is kept.
    pub key: Source,
}

/// The resources of each of a tenant's browsers, and the tenant's share of the server.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Limits {
    /// A browser's memory in MiB.
    pub memory_mb: u32,
    /// A browser's CPUs.
    pub cpus: u32,
    /// A browser's processes and threads.
    pub processes: u32,
    /// A browser's writable space in MiB.
    pub disk_mb: u32,
    /// The longest lifetime of a session or a kernel.
    pub max_timeout_s: u32,
    /// How many sessions, runs and kernels the tenant may have at once.
    pub sessions: Option<u32>,
    /// How many of the tenant's sessions may share one browser, if they ask to.
    pub sessions_per_browser: u32,
    /// How many requests the tenant may send in a second.
    pub requests_per_s: Option<u32>,
}

/// What may cross the boundary of a session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Permissions {
    /// Whether files may go from the host into the browser.
    pub uploads: bool,
    /// Whether downloads may go from the browser to the host.
    pub downloads: bool,
    /// Whether a person may copy and paste in the viewer.
    pub clipboard: bool,
    /// Whether clients may use CDP.
    pub cdp: bool,
    /// Whether a client may let its session reach addresses of the client's own machine.
    pub expose: bool,
}

impl Permissions {
    /// Permits everything, or nothing.
    pub const fn all(is_permitted: bool) -> Self {
        Self {
            uploads: is_permitted,
            downloads: is_permitted,
            clipboard: is_permitted,
            cdp: is_permitted,
            expose: is_permitted,
        }
    }
}

impl Rules {
    /// Returns the rules that a tenant has unless the operator changes them.
    pub fn standard(network: OperatorRules, limits: Limits) -> Self {
        Self {
            network: Arc::new(network),
            limits,
            tiers: [Level::Low, Level::Medium, Level::High].map(Tier::standard),
            level: Level::Medium,
            review: ReviewAction::Note,
            permit: Permissions::all(true),
            secrets: BTreeMap::new(),
            named_scopes: BTreeMap::new(),
            scopes: Vec::new(),
            approval_timeout_s: 300,
            webhook: None,
        }
    }

    /// Returns what is left for the running sandboxes of a tenant that has been taken out of the
    /// policy.
    pub fn closed() -> Self {
        let limits = Limits {
            memory_mb: 0,
            cpus: 0,
            processes: 0,
            disk_mb: 0,
            max_timeout_s: 0,
            sessions: Some(0),
            sessions_per_browser: 0,
            requests_per_s: None,
        };
        let network = OperatorRules { public: false, allow: Vec::new(), deny: Vec::new() };
        Self { permit: Permissions::all(false), ..Self::standard(network, limits) }
    }
}

/// A rate limiter. Each event costs its share of a second, and a burst is the debt that is allowed.
#[derive(Debug)]
pub struct Rate {
    burst: Duration,
    paid_off_at: Option<Instant>,
}

impl Default for Rate {
    fn default() -> Self {
        Self::with_burst(Duration::from_secs(2))
    }
}

impl Rate {
    /// Returns a limiter that allows `burst` worth of events at once.
    pub fn with_burst(burst: Duration) -> Self {
        Self { burst, paid_off_at: None }
    }

    /// Counts one event at `now` and returns true, unless that would exceed the limit.
    pub fn admit(&mut self, per_second: u32, now: Instant) -> bool {
        let is_admitted = self.paid_off_after_one_more(per_second, now) <= now + self.burst;
        if is_admitted {
            self.spend(per_second, now);
        }
        is_admitted
    }

    /// Counts an event that has already happened, even if it exceeds the limit.
    pub fn spend(&mut self, per_second: u32, now: Instant) {
        self.paid_off_at = Some(self.paid_off_after_one_more(per_second, now));
    }

    /// Returns how long from `now` the events counted so far stay over the limit.
    pub fn delay(&self, now: Instant) -> Duration {
        self.paid_off_at.unwrap_or(now).saturating_duration_since(now + self.burst)
    }

    fn paid_off_after_one_more(&self, per_second: u32, now: Instant) -> Instant {
        self.paid_off_at.unwrap_or(now).max(now) + Duration::from_secs(1) / per_second
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_allows_a_burst_and_refusals_cost_nothing() {
        let mut rate = Rate::default();
        let start = Instant::now();
        let mut admitted = |after_ms| {
            (0..100).filter(|_| rate.admit(10, start + Duration::from_millis(after_ms))).count()
        };
        assert_eq!([0, 50, 500, 60_000].map(&mut admitted), [20, 0, 5, 20]);
    }

    #[test]
    fn events_beyond_the_burst_cause_a_delay() {
        let mut rate = Rate::with_burst(Duration::from_secs(1));
        let now = Instant::now();
        (0..10).for_each(|_| rate.spend(10, now));
        assert_eq!(rate.delay(now), Duration::ZERO);
        rate.spend(10, now);
        assert_eq!(rate.delay(now), Duration::from_millis(100));
    }
}
