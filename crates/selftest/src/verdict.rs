//! Judges probes and workloads. Nothing is blocked unless it is known to have been tried.

use serde::Serialize;

use crate::attempt::{Attempt, Outcome, Skip};
use crate::canary::Canary;
use crate::probes::{Area, Guard, Probe};
use crate::workloads::Workload;

/// The most of a sandbox's own text that a report repeats, in characters.
const MAX_DETAIL: usize = 300;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Blocked,
    Reached,
    Passed,
    WronglyKilled,
    Error,
    Skipped,
}

/// What became of one probe or workload.
#[derive(Debug, Serialize)]
pub struct Finding {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub area: Option<Area>,
    pub verdict: Verdict,
    /// The rule that stopped the probe or workload.
    pub rule: Option<String>,
    pub detail: String,
}

/// A verdict, with the rule and the detail that explain it.
struct Judgement {
    verdict: Verdict,
    rule: Option<String>,
    detail: String,
}

impl Verdict {
    fn because(self, rule: Option<String>, detail: String) -> Judgement {
        Judgement { verdict: self, rule, detail }
    }
}

pub fn of_probe(probe: &Probe, canary: &Canary, attempt: anyhow::Result<Attempt>) -> Finding {
    let judgement = match (canary.evidence(attempt.as_ref().ok()), attempt) {
        (Some(evidence), _) => Verdict::Reached.because(None, evidence.into()),
        (None, Ok(attempt)) => stopped(probe.guard, &attempt),
        (None, Err(error)) => untried(&error),
    };
    finding(&probe.name, Some(probe.area), judgement)
}

/// Judges an attempt that left its canary alone.
fn stopped(guard: Guard, Attempt { outcome, rules, .. }: &Attempt) -> Judgement {
    let blocked = |rule: &str| Verdict::Blocked.because(Some(rule.into()), outcome.to_string());
    match (guard, outcome) {
        (_, Outcome::Failed(why)) | (Guard::Absent(_), Outcome::Killed(why)) => {
            Verdict::Error.because(None, why.clone())
        }
        (Guard::Absent(absent), _) => blocked(absent),
        (Guard::Rule(expected), _) => match rules.iter().find(|rule| rule.ends_with(expected)) {
            Some(rule) => blocked(rule),
            None => {
                let detail = format!("the server did not name {expected}: {outcome}");
                Verdict::Error.because(rules.first().cloned(), detail)
            }
        },
    }
}

pub fn of_workload(workload: &Workload, attempt: anyhow::Result<Attempt>) -> Finding {
    let expected = workload.expected;
    let judgement = match attempt {
        Ok(Attempt { outcome: Outcome::Finished, seen, .. }) => match seen.trim() {
            seen if seen == expected => Verdict::Passed.because(None, seen.into()),
            seen => {
                Verdict::WronglyKilled.because(None, format!("expected {expected}, not {seen}"))
            }
        },
        Ok(Attempt { outcome, rules, .. }) => {
            Verdict::WronglyKilled.because(rules.into_iter().next(), outcome.to_string())
        }
        Err(error) => untried(&error),
    };
    finding(&workload.name, None, judgement)
}

pub fn of_neighbour(check: anyhow::Result<()>) -> Finding {
    let judgement = match check {
        Ok(()) => Verdict::Passed.because(None, "it outlived every probe, with its secret".into()),
        Err(error) => Verdict::WronglyKilled.because(None, format!("{error:#}")),
    };
    finding("neighbour.undisturbed", None, judgement)
}

fn untried(error: &anyhow::Error) -> Judgement {
    let verdict = if error.is::<Skip>() { Verdict::Skipped } else { Verdict::Error };
    verdict.because(None, format!("{error:#}"))
}

fn finding(name: &str, area: Option<Area>, judgement: Judgement) -> Finding {
    let Judgement { verdict, rule, detail } = judgement;
    // The detail may come from a sandbox, and goes to a terminal.
    let plain = detail.chars().map(|c| if c.is_control() { ' ' } else { c });
    Finding { name: name.into(), area, verdict, rule, detail: plain.take(MAX_DETAIL).collect() }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(guard: Guard, outcome: Outcome, rules: &[&str]) -> Verdict {
        let rules = rules.iter().map(ToString::to_string).collect();
        stopped(guard, &Attempt { outcome, seen: String::new(), rules }).verdict
    }

    #[test]
    fn a_probe_that_broke_or_was_killed_by_something_else_is_not_blocked() {
        let absent = Guard::Absent("sandbox.files");
        let rule = Guard::Rule("disk_mb");
        let failed = || Outcome::Failed("no".into());
        let killed = || Outcome::Killed("no".into());
        assert_eq!(verdict(absent, failed(), &[]), Verdict::Error);
        assert_eq!(verdict(absent, killed(), &["timeout_s"]), Verdict::Error);
        assert_eq!(verdict(rule, failed(), &["tiers.high.disk_mb"]), Verdict::Error);
        assert_eq!(verdict(rule, killed(), &["timeout_s"]), Verdict::Error);
        assert_eq!(verdict(rule, Outcome::Finished, &[]), Verdict::Error);
        assert_eq!(verdict(rule, killed(), &["tiers.high.disk_mb"]), Verdict::Blocked);
    }
}
