//! Defines tiers: the operator's named presets of isolation and limits for code, which a caller can
//! only tighten.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Isolation;

/// The name of a tier, loosest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "the names say it")]
pub enum Level {
    Low,
    Medium,
    High,
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The isolation and limits of one tier.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Tier {
    /// The isolation that code should have.
    pub isolation: Isolation,
    /// The weakest isolation that code may have on a host that lacks `isolation`.
    pub fallback: Isolation,
    /// The memory in MiB, including the files that the code writes.
    pub memory_mb: u32,
    /// The number of CPUs.
    pub cpus: u32,
    /// The limit on processes and threads together.
    pub processes: u32,
    /// The writable space in MiB.
    pub disk_mb: u32,
    /// The time limit of a run that asks for no other.
    pub timeout_s: u32,
    /// The longest time limit that a run may ask for.
    pub max_timeout_s: u32,
    /// The MiB that a run may send and receive, if it asks for a network. With 0, it cannot ask.
    pub network_mb: u32,
    /// Whether a run's system calls are counted.
    pub count_syscalls: bool,
}

impl Tier {
    /// Returns what a level is unless the operator says otherwise.
    pub const fn standard(level: Level) -> Self {
        let medium = Self {
            isolation: Isolation::Microvm,
            fallback: Isolation::Jail,
            memory_mb: 512,
            cpus: 2,
            processes: 64,
            disk_mb: 100,
            timeout_s: 30,
            max_timeout_s: 3600,
            network_mb: 100,
            count_syscalls: false,
        };
        match level {
            Level::Low => Self {
                isolation: Isolation::Jail,
                memory_mb: 2048,
                processes: 256,
                disk_mb: 1024,
                network_mb: 1024,
                ..medium
            },
            Level::Medium => medium,
            Level::High => Self {
                memory_mb: 256,
                cpus: 1,
                processes: 32,
                disk_mb: 32,
                max_timeout_s: 60,
                network_mb: 0,
                ..medium
            },
        }
    }

    /// Chooses among the isolations that this host has: the weakest that will do, or else the
    /// strongest that may be fallen back to. The second value is what was wanted, after a fallback.
    pub fn choose(
        &self,
        demanded: Option<Isolation>,
        available: &[Isolation],
    ) -> Result<(Isolation, Option<Isolation>), Isolation> {
        let raised = |level: Isolation| demanded.map_or(level, |demanded| demanded.max(level));
        let wanted = raised(self.isolation);
        let least = raised(self.fallback.min(self.isolation));
        let enough =
            available.iter().filter(|&&have| have >= wanted).min().map(|&have| (have, None));
        let next_best =
            available.iter().filter(|&&have| have >= least).max().map(|&have| (have, Some(wanted)));
        enough.or(next_best).ok_or(least)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Isolation::{Jail, Microvm};

    #[test]
    fn a_fallback_needs_the_operators_leave_and_yields_to_the_caller() {
        let medium = Tier::standard(Level::Medium);
        let low = Tier::standard(Level::Low);
        assert_eq!(medium.choose(None, &[Jail, Microvm]), Ok((Microvm, None)));
        assert_eq!(medium.choose(None, &[Jail]), Ok((Jail, Some(Microvm))));
        assert_eq!(medium.choose(Some(Microvm), &[Jail]), Err(Microvm));
        assert_eq!(Tier { fallback: Microvm, ..medium }.choose(Some(Jail), &[Jail]), Err(Microvm));
        assert_eq!(low.choose(None, &[Jail, Microvm]), Ok((Jail, None)));
        assert_eq!(low.choose(Some(Microvm), &[Jail, Microvm]), Ok((Microvm, None)));
    }
}
