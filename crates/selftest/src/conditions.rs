//! The site, tiers and time limits that every step runs under.

use std::time::Duration;

use glovebox_policy::tiers::Level;

use crate::settings::Tiers;

/// How many times longer things may take on an emulated processor.
const EMULATION_FACTOR: u32 = 10;
const STEP_TIMEOUT_S: u32 = 60;

/// The conditions that every step runs under.
pub struct Conditions {
    /// The URL of the one site that is open to all.
    pub site: String,
    pub tiers: Tiers,
    pub is_emulated: bool,
}

impl Conditions {
    pub fn time_factor(&self) -> u32 {
        if self.is_emulated { EMULATION_FACTOR } else { 1 }
    }

    pub fn timeout(&self) -> Duration {
        Duration::from_secs((STEP_TIMEOUT_S * self.time_factor()).into())
    }

    pub fn timeout_s(&self, tier: Level) -> u32 {
        let is_ours = tier == self.tiers.tight;
        let most = if is_ours { u32::MAX } else { self.tiers.limits.max_timeout_s };
        most.min(STEP_TIMEOUT_S * self.time_factor())
    }

    /// The time limit of a probe that tries to exceed it. It must be long enough for the probe to
    /// begin.
    pub fn short_timeout_s(&self) -> u32 {
        self.time_factor().max(2).min(self.tiers.limits.max_timeout_s)
    }

    pub fn site_host(&self) -> &str {
        self.site.trim_start_matches("http://")
    }
}
