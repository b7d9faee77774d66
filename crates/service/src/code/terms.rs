//! Settles what code runs under, from the operator's tiers and the caller's wishes.

use std::sync::Arc;
use std::time::Duration;

use glovebox_exec::Recipe;
use glovebox_policy::Isolation;
use glovebox_policy::network::SessionRules;
use glovebox_policy::review::Language;
use glovebox_policy::tenant::Rules;
use glovebox_policy::tiers::{Level, Tier};

use super::Workshop;
use crate::Error;
use crate::model::Start;
use crate::model::code::Setting;
use crate::plan::within;

/// No interpreter starts in less.
const MIN_MEMORY_MB: u32 = 32;

/// What is asked for.
#[derive(Clone, Copy, Default)]
pub struct Wishes {
    pub level: Option<Level>,
    pub memory_mb: Option<u32>,
    pub min_isolation: Option<Isolation>,
    /// Whether it is the operator who asks, and may have any tier.
    pub is_operators: bool,
}

/// What is granted.
#[derive(Clone)]
pub struct Terms {
    pub level: Level,
    pub recipe: Recipe,
    fell_back_from: Option<Isolation>,
}

impl Workshop {
    pub fn terms(
        &self,
        rules: &Rules,
        language: Language,
        wishes: &Wishes,
    ) -> Result<Terms, Error> {
        let (settings, level) = (&self.settings, wishes.level.unwrap_or(rules.level));
        if !wishes.is_operators {
            check_level(level, rules)?;
        }
        let tier = rules.tiers[level as usize];
        let memory_mb = within(
            "memory_mb",
            wishes.memory_mb.unwrap_or(tier.memory_mb),
            MIN_MEMORY_MB..=tier.memory_mb,
        )?;

        let available: Vec<_> =
            settings.backends.iter().map(|backend| backend.describe().isolation).collect();
        let have = available.iter().copied().max().unwrap_or(Isolation::Shared);
        let chosen = tier.choose(wishes.min_isolation, &available);
        let (isolation, fell_back_from) =
            chosen.map_err(|wanted| Error::IsolationUnavailable { wanted, have })?;
        let backend =
            settings.backends.iter().find(|backend| backend.describe().isolation == isolation);
        let is_installed =
            isolation > Isolation::Jail || !settings.missing_in_jails.contains(&language);
        let backend = Arc::clone(
            backend.filter(|_| is_installed).ok_or(Error::LanguageUnavailable(language))?,
        );
        let (read_mb_s, start_timeout, starts) =
            (settings.read_mb_s, settings.start_timeout, Arc::clone(&self.starts));
        let trust = Arc::clone(&settings.trust);
        let recipe =
            Recipe { backend, language, tier, memory_mb, read_mb_s, trust, start_timeout, starts };
        Ok(Terms { level, recipe, fell_back_from })
    }
}

fn check_level(level: Level, Rules { level: loosest, .. }: &Rules) -> Result<(), Error> {
    let problem =
        || format!("tier may be {loosest} or stricter, unless the operator lowers exec.tier");
    if level < *loosest { Err(Error::TooLoose(problem())) } else { Ok(()) }
}

impl Terms {
    /// A kernel's terms under the present rules. Only what its sandbox was made with stays.
    pub fn under(&self, rules: &Rules) -> Result<Self, Error> {
        check_level(self.level, rules)?;
        let (Tier { timeout_s, max_timeout_s, network_mb, .. }, mut terms) =
            (rules.tiers[self.level as usize], self.clone());
        terms.recipe.tier = Tier { timeout_s, max_timeout_s, network_mb, ..self.recipe.tier };
        Ok(terms)
    }

    /// Whether an interpreter that was started for one will do for the other.
    pub fn starts_like(&self, other: &Self) -> bool {
        let (one, other) = (&self.recipe, &other.recipe);
        (one.tier, one.memory_mb) == (other.tier, other.memory_mb)
            && Arc::ptr_eq(&one.backend, &other.backend)
    }

    pub fn timeout(&self, asked_s: Option<u32>) -> Result<Duration, Error> {
        let tier = &self.recipe.tier;
        Ok(Duration::from_secs(
            within("timeout_s", asked_s.unwrap_or(tier.timeout_s), 1..=tier.max_timeout_s)?.into(),
        ))
    }

    /// `None` for no network.
    pub fn network(&self, asked: Option<SessionRules>) -> Result<Option<SessionRules>, Error> {
        match asked.filter(|rules| !rules.allow.is_empty()) {
            Some(_) if self.recipe.tier.network_mb == 0 => Err(Error::TooLoose(format!(
                "the tier {0} has no network (tiers.{0}.network_mb)",
                self.level
            ))),
            granted => Ok(granted),
        }
    }

    /// A network and tools both take a socket.
    pub fn check_sockets(&self, are_needed: bool) -> Result<(), Error> {
        if are_needed && self.recipe.backend.describe().isolation == Isolation::Process {
            let problem = "the isolation process has no network and no tools; \
                           leave them out, or ask for the min_isolation jail";
            return Err(Error::TooLoose(problem.into()));
        }
        Ok(())
    }

    /// How many times longer than usual things take in its sandbox.
    pub fn slowness(&self) -> u32 {
        crate::clock::slowness(self.recipe.backend.describe().emulated)
    }

    pub fn setting(&self, start: Start, missing: &[glovebox_sandbox::MissingLayer]) -> Setting {
        Setting {
            language: self.recipe.language,
            tier: self.level,
            isolation: self.recipe.backend.describe().isolation,
            fell_back_from: self.fell_back_from,
            start,
            missing_layers: missing.iter().map(Into::into).collect(),
        }
    }
}
