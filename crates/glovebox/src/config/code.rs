//! The settings of code, and its tiers.

use std::path::PathBuf;

use anyhow::ensure;
use glovebox_policy::Isolation;
use glovebox_policy::review::{Language, ReviewAction};
use glovebox_policy::tiers::{Level, Tier};
use serde::Deserialize;

use super::values::Within;
use super::{PoolSize, Seconds};

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Exec {
    pub tier: Level,
    pub review: ReviewAction,
    pub pool: PoolSize,
    pub warm: Vec<Language>,
    pub kernel_idle_s: Seconds,
    pub tool_files: Vec<PathBuf>,
}

impl Default for Exec {
    fn default() -> Self {
        Self {
            tier: Level::Medium,
            review: ReviewAction::Note,
            pool: Within(2),
            warm: vec![Language::Python],
            kernel_idle_s: Within(600),
            tool_files: Vec::new(),
        }
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Tiers {
    low: Changes,
    medium: Changes,
    high: Changes,
}

/// How a tier differs from the standard one.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Changes {
    isolation: Option<Isolation>,
    fallback: Option<Isolation>,
    memory_mb: Option<Within<32, 1_048_576>>,
    cpus: Option<Within<1, 32>>,
    processes: Option<Within<16, 1_000_000>>,
    disk_mb: Option<Within<2, 1_048_576>>,
    timeout_s: Option<Seconds>,
    max_timeout_s: Option<Seconds>,
    network_mb: Option<Within<0, 1_048_576>>,
    count_syscalls: Option<bool>,
}

impl Tiers {
    pub fn all(&self) -> [Tier; 3] {
        self.over([Level::Low, Level::Medium, Level::High].map(Tier::standard))
    }

    pub(super) fn over(&self, [low, medium, high]: [Tier; 3]) -> [Tier; 3] {
        [self.low.over(low), self.medium.over(medium), self.high.over(high)]
    }

    pub(super) fn checked(tiers: [Tier; 3]) -> anyhow::Result<[Tier; 3]> {
        for (name, tier) in ["low", "medium", "high"].into_iter().zip(tiers) {
            ensure!(
                tier.timeout_s <= tier.max_timeout_s,
                "tiers.{name}.timeout_s is above its max_timeout_s"
            );
            ensure!(
                tier.isolation.min(tier.fallback) >= Isolation::Process,
                "tiers.{name}: an isolation must be process, jail or microvm"
            );
        }
        Ok(tiers)
    }
}

impl Changes {
    fn over(&self, standard: Tier) -> Tier {
        Tier {
            isolation: self.isolation.unwrap_or(standard.isolation),
            fallback: self.fallback.unwrap_or(standard.fallback),
            memory_mb: self.memory_mb.map_or(standard.memory_mb, |set| set.0),
            cpus: self.cpus.map_or(standard.cpus, |set| set.0),
            processes: self.processes.map_or(standard.processes, |set| set.0),
            disk_mb: self.disk_mb.map_or(standard.disk_mb, |set| set.0),
            timeout_s: self.timeout_s.map_or(standard.timeout_s, |set| set.0),
            max_timeout_s: self.max_timeout_s.map_or(standard.max_timeout_s, |set| set.0),
            network_mb: self.network_mb.map_or(standard.network_mb, |set| set.0),
            count_syscalls: self.count_syscalls.unwrap_or(standard.count_syscalls),
        }
    }
}
