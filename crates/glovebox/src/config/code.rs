//! The settings of code, and its tiers.

use std::path::PathBuf;

use anyhow::ensure;
use glovebox_policy::Isolation;
use glovebox_policy::review::{Language, Response};
use glovebox_policy::tiers::{Level, Tier};
use serde::Deserialize;

use super::values::Within;
use super::{PoolSize, Seconds};

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Exec {
    pub tier: Level,
    pub review: Response,
    pub pool: PoolSize,
    pub warm: Vec<Language>,
    pub kernel_idle_s: Seconds,
    pub tool_files: Vec<PathBuf>,
}

impl Default for Exec {
    fn default() -> Self {
        Self {
            tier: Level::Medium,
            review: Response::Note,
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
    count_syscalls: bool,
}

impl Tiers {
    pub fn all(&self) -> [Tier; 3] {
        [self.low.of(Level::Low), self.medium.of(Level::Medium), self.high.of(Level::High)]
    }

    /// Whether any tier may run code without namespaces.
    pub fn permit_process(&self) -> bool {
        self.all().iter().any(|tier| tier.isolation.min(tier.fallback) == Isolation::Process)
    }

    pub(super) fn check(&self) -> anyhow::Result<()> {
        for (name, tier) in ["low", "medium", "high"].into_iter().zip(self.all()) {
            ensure!(
                tier.timeout_s <= tier.max_timeout_s,
                "tiers.{name}.timeout_s is above its max_timeout_s"
            );
            ensure!(
                tier.isolation.min(tier.fallback) >= Isolation::Process,
                "tiers.{name}: an isolation must be process, jail or microvm"
            );
        }
        Ok(())
    }
}

impl Changes {
    fn of(&self, level: Level) -> Tier {
        let standard = Tier::standard(level);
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
            count_syscalls: self.count_syscalls,
        }
    }
}
