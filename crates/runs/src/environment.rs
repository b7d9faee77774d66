//! The tier, isolation and limits that code runs under.

use std::sync::Arc;
use std::time::Duration;

use glovebox_api::code::RunEnvironment;
use glovebox_api::{Error, Start, check_range};
use glovebox_exec::InterpreterFactory;
use glovebox_platform::clock;
use glovebox_policy::Isolation;
use glovebox_policy::network::SessionRules;
use glovebox_policy::review::Language;
use glovebox_policy::tenant::Rules;
use glovebox_policy::tiers::{Level, Tier};
use glovebox_sandbox::MissingLayer;

/// What a caller asks of an environment.
#[derive(Clone, Copy, Default)]
pub struct EnvironmentRequest {
    pub level: Option<Level>,
    pub memory_mb: Option<u32>,
    pub min_isolation: Option<Isolation>,
    /// Whether the operator asks, who may have any tier.
    pub is_from_operator: bool,
}

/// The environment that code has been granted.
#[derive(Clone)]
pub struct Environment {
    pub level: Level,
    pub factory: InterpreterFactory,
    /// The isolation that the tier wants, if this host lacks that.
    pub fell_back_from: Option<Isolation>,
}

/// Fails if `level` is less strict than the tenant's rules allow.
pub fn check_level(level: Level, rules: &Rules) -> Result<(), Error> {
    if level >= rules.level {
        return Ok(());
    }
    let loosest = rules.level;
    Err(Error::TierRefused(format!(
        "tier may be {loosest} or stricter, unless the operator lowers exec.tier"
    )))
}

impl Environment {
    pub fn isolation(&self) -> Isolation {
        self.factory.backend.describe().isolation
    }

    /// A kernel's environment under the present rules. Only what its sandbox was made with stays.
    pub fn with_rules(&self, rules: &Rules) -> Result<Self, Error> {
        check_level(self.level, rules)?;
        let Tier { timeout_s, max_timeout_s, network_mb, .. } = rules.tiers[self.level as usize];
        let mut environment = self.clone();
        environment.factory.tier =
            Tier { timeout_s, max_timeout_s, network_mb, ..self.factory.tier };
        Ok(environment)
    }

    /// Whether an interpreter that was started for one environment will do for the other.
    pub fn starts_like(&self, other: &Self) -> bool {
        self.factory.tier == other.factory.tier
            && self.factory.memory_mb == other.factory.memory_mb
            && self.factory.playwright == other.factory.playwright
            && Arc::ptr_eq(&self.factory.backend, &other.factory.backend)
    }

    /// Fails unless a run that asks for `request` can use a kernel that has this environment.
    pub fn check_fits(
        &self,
        language: Language,
        request: &EnvironmentRequest,
    ) -> Result<(), Error> {
        let fixed = |name| {
            Error::Invalid(format!(
                "{name} is not the kernel's, which was fixed when it was created"
            ))
        };
        if language != self.factory.language {
            return Err(fixed("language"));
        }
        if request.level.is_some_and(|level| level != self.level) {
            return Err(fixed("tier"));
        }
        if request.memory_mb.is_some_and(|megabytes| megabytes != self.factory.memory_mb) {
            return Err(fixed("memory_mb"));
        }
        let have = self.isolation();
        match request.min_isolation {
            Some(wanted) if wanted > have => Err(Error::IsolationUnavailable { wanted, have }),
            _ => Ok(()),
        }
    }

    /// Checks a run's `timeout_s`, or returns the tier's default.
    pub fn timeout(&self, asked_s: Option<u32>) -> Result<Duration, Error> {
        let tier = &self.factory.tier;
        check_range("timeout_s", asked_s.unwrap_or(tier.timeout_s), 1..=tier.max_timeout_s)
            .map(clock::seconds)
    }

    /// Checks a run's network rules. Rules that allow nothing give it no network.
    pub fn network(&self, asked: SessionRules) -> Result<Option<SessionRules>, Error> {
        if asked.allow.is_empty() {
            return Ok(None);
        }
        if self.factory.tier.network_mb == 0 {
            let level = self.level;
            return Err(Error::TierRefused(format!(
                "the tier {level} has no network (tiers.{level}.network_mb)"
            )));
        }
        Ok(Some(asked))
    }

    /// Fails unless code can have sockets, which both a network and tools need.
    pub fn check_has_sockets(&self) -> Result<(), Error> {
        if self.isolation() == Isolation::Process {
            let problem = "the isolation process has no network and no tools; \
                           leave them out, or ask for the min_isolation jail";
            return Err(Error::TierRefused(problem.into()));
        }
        Ok(())
    }

    /// How many times longer than usual things take in the sandbox.
    pub fn slowness(&self) -> u32 {
        clock::slowness(self.factory.backend.describe().emulated)
    }

    /// The environment as the API shows it.
    pub fn describe(&self, start: Start, missing_layers: &[MissingLayer]) -> RunEnvironment {
        RunEnvironment {
            language: self.factory.language,
            tier: self.level,
            isolation: self.isolation(),
            fell_back_from: self.fell_back_from,
            start,
            missing_layers: missing_layers
                .iter()
                .map(glovebox_sandbox::report_missing_layer)
                .collect(),
        }
    }
}
