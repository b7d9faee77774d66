//! All that the operator has decided about one tenant.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::Serialize;

use crate::network::OperatorRules;
use crate::review::Response;
use crate::secrets::{Binding, Source};
use crate::tiers::{Level, Tier};

/// The tenant of the administrator's key, which every policy has.
pub const DEFAULT: &str = "default";

/// Each tenant's rules, by its name.
pub type Policy = BTreeMap<String, Rules>;

/// One tenant's rules. No request can loosen them.
#[derive(Clone, Debug, PartialEq)]
pub struct Rules {
    /// What its sandboxes may reach.
    pub network: Arc<OperatorRules>,
    /// What it may use.
    pub limits: Limits,
    /// `low`, `medium` and `high`.
    pub tiers: [Tier; 3],
    /// The tier of code that names none, and the loosest that a caller may name.
    pub level: Level,
    /// What is done about risky calls.
    pub review: Response,
    /// What may cross the boundary of its sessions.
    pub permit: Permit,
    /// Its secrets that are kept elsewhere, by name.
    pub secrets: BTreeMap<String, (Binding, Source)>,
}

/// The resources of each of a tenant's browsers, and the tenant's share of the server.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Limits {
    /// A browser's memory in MiB.
    pub memory_mb: u32,
    /// Its whole processors.
    pub cpus: u32,
    /// Its processes and threads.
    pub processes: u32,
    /// Its writable space in MiB.
    pub disk_mb: u32,
    /// The longest lifetime of a session or a kernel.
    pub max_timeout_s: u32,
    /// The tenant's sessions, runs and kernels at once.
    pub sessions: Option<u32>,
    /// How many of its sessions that ask to may share a browser.
    pub sessions_per_browser: u32,
    /// The tenant's requests a second.
    pub requests_per_s: Option<u32>,
}

/// What may cross the boundary of a session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Permit {
    /// Files go from the host into the browser.
    pub uploads: bool,
    /// Downloads go from the browser to the host.
    pub downloads: bool,
    /// A person copies and pastes in the viewer.
    pub clipboard: bool,
    /// Clients speak CDP.
    pub cdp: bool,
}

impl Permit {
    /// Everything, or nothing.
    pub const fn all(is_permitted: bool) -> Self {
        let [uploads, downloads, clipboard, cdp] = [is_permitted; 4];
        Self { uploads, downloads, clipboard, cdp }
    }
}

impl Rules {
    /// What a tenant has unless the operator says more.
    pub fn standard(network: OperatorRules, limits: Limits) -> Self {
        Self {
            network: Arc::new(network),
            limits,
            tiers: [Level::Low, Level::Medium, Level::High].map(Tier::standard),
            level: Level::Medium,
            review: Response::Note,
            permit: Permit::all(true),
            secrets: BTreeMap::new(),
        }
    }

    /// What is left for the running sandboxes of a tenant that has been taken out of the policy.
    pub fn closed() -> Self {
        let [memory_mb, cpus, processes, disk_mb, max_timeout_s, sessions_per_browser] = [0; 6];
        let (sessions, requests_per_s) = (Some(0), None);
        let limits = Limits {
            memory_mb,
            cpus,
            processes,
            disk_mb,
            max_timeout_s,
            sessions,
            sessions_per_browser,
            requests_per_s,
        };
        let network = OperatorRules { public: false, allow: Vec::new(), deny: Vec::new() };
        Self { permit: Permit::all(false), ..Self::standard(network, limits) }
    }
}

/// A limit on how often something happens, which allows a burst of two seconds' worth.
#[derive(Debug, Default)]
pub struct Rate {
    paid_off_at: Option<Instant>,
}

impl Rate {
    const BURST: Duration = Duration::from_secs(2);

    /// Counts one more at `now`, unless that would be too many.
    pub fn admit(&mut self, per_second: u32, now: Instant) -> bool {
        let due = self.paid_off_at.unwrap_or(now).max(now) + Duration::from_secs(1) / per_second;
        let is_admitted = due <= now + Self::BURST;
        if is_admitted {
            self.paid_off_at = Some(due);
        }
        is_admitted
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_allows_a_burst_and_refusals_cost_nothing() {
        let (mut rate, start) = (Rate::default(), Instant::now());
        let mut admitted = |after_ms| {
            (0..100).filter(|_| rate.admit(10, start + Duration::from_millis(after_ms))).count()
        };
        assert_eq!([0, 50, 500, 60_000].map(&mut admitted), [20, 0, 5, 20]);
    }
}
