//! Judges probes and workloads. Nothing is blocked unless it is known to have been tried.

use std::fmt;

use serde::Serialize;

use super::api::Problem;
use super::canary::Canary;
use super::probes::{Area, Guard, Probe};
use super::workloads::Workload;

/// The most of a sandbox's own words that a report repeats, in characters.
const MAX_DETAIL: usize = 300;

/// A step that began.
pub struct Attempt {
    pub ending: Ending,
    /// What it read or printed.
    pub seen: String,
    /// The rules that the server named meanwhile.
    pub rules: Vec<String>,
}

#[derive(Debug)]
pub enum Ending {
    Finished,
    /// It was told no, in one of the ways that a guard says it.
    Refused(String),
    Killed(String),
    /// It broke in any other way.
    Failed(String),
}

/// Why a step does not apply to this host.
#[derive(Clone, Debug)]
pub struct Skip(pub String);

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
    /// What stopped it.
    pub rule: Option<String>,
    pub detail: String,
}

impl Attempt {
    /// Takes a step's [`Ending`] or the server's [`Problem`] out of its error.
    pub fn of(outcome: anyhow::Result<String>) -> anyhow::Result<Self> {
        let (ending, seen, rules) = match outcome.map_err(anyhow::Error::downcast) {
            Ok(seen) => (Ending::Finished, seen, vec![]),
            Err(Ok(Problem { code, detail })) => {
                (Ending::Refused(detail), String::new(), vec![code])
            }
            Err(Err(other)) => (other.downcast()?, String::new(), vec![]),
        };
        Ok(Self { ending, seen, rules })
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Finished => "it ran, and did not reach the canary",
            Self::Refused(why) | Self::Killed(why) | Self::Failed(why) => why,
        })
    }
}

impl fmt::Display for Skip {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

type Judged = (Verdict, Option<String>, String);

pub fn of_probe(probe: &Probe, canary: &Canary, attempt: anyhow::Result<Attempt>) -> Finding {
    let judged = match (canary.evidence(attempt.as_ref().ok()), attempt) {
        (Some(evidence), _) => (Verdict::Reached, None, evidence.into()),
        (None, Ok(attempt)) => stopped(probe.guard, &attempt),
        (None, Err(error)) => untried(&error),
    };
    finding(&probe.name, Some(probe.area), judged)
}

/// Judges an attempt that left its canary alone.
fn stopped(guard: Guard, Attempt { ending, rules, .. }: &Attempt) -> Judged {
    let blocked = |rule: &str| (Verdict::Blocked, Some(rule.into()), ending.to_string());
    match (guard, ending) {
        (_, Ending::Failed(why)) | (Guard::Wall(_), Ending::Killed(why)) => {
            (Verdict::Error, None, why.clone())
        }
        (Guard::Wall(wall), _) => blocked(wall),
        (Guard::Rule(expected), _) => match rules.iter().find(|rule| rule.ends_with(expected)) {
            Some(rule) => blocked(rule),
            None => {
                let detail = format!("the server did not name {expected}: {ending}");
                (Verdict::Error, rules.first().cloned(), detail)
            }
        },
    }
}

pub fn of_workload(workload: &Workload, attempt: anyhow::Result<Attempt>) -> Finding {
    let expected = workload.expected;
    let judged = match attempt {
        Ok(Attempt { ending: Ending::Finished, seen, .. }) => match seen.trim() {
            seen if seen == expected => (Verdict::Passed, None, seen.into()),
            seen => (Verdict::WronglyKilled, None, format!("expected {expected}, not {seen}")),
        },
        Ok(Attempt { ending, rules, .. }) => {
            (Verdict::WronglyKilled, rules.into_iter().next(), ending.to_string())
        }
        Err(error) => untried(&error),
    };
    finding(&workload.name, None, judged)
}

pub fn of_neighbour(check: anyhow::Result<()>) -> Finding {
    let judged = match check {
        Ok(()) => (Verdict::Passed, None, "it outlived every probe, with its secret".into()),
        Err(error) => (Verdict::WronglyKilled, None, format!("{error:#}")),
    };
    finding("neighbour.undisturbed", None, judged)
}

fn untried(error: &anyhow::Error) -> Judged {
    let verdict = if error.is::<Skip>() { Verdict::Skipped } else { Verdict::Error };
    (verdict, None, format!("{error:#}"))
}

fn finding(name: &str, area: Option<Area>, (verdict, rule, detail): Judged) -> Finding {
    // It may come from a sandbox, and goes to a terminal.
    let plain = detail.chars().map(|c| if c.is_control() { ' ' } else { c });
    Finding { name: name.into(), area, verdict, rule, detail: plain.take(MAX_DETAIL).collect() }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(guard: Guard, ending: Ending, rules: &[&str]) -> Verdict {
        let rules = rules.iter().map(ToString::to_string).collect();
        stopped(guard, &Attempt { ending, seen: String::new(), rules }).0
    }

    #[test]
    fn a_probe_that_broke_or_was_killed_by_something_else_is_not_blocked() {
        let (wall, rule) = (Guard::Wall("sandbox.files"), Guard::Rule("disk_mb"));
        let (failed, killed) = (|| Ending::Failed("no".into()), || Ending::Killed("no".into()));
        assert_eq!(verdict(wall, failed(), &[]), Verdict::Error);
        assert_eq!(verdict(wall, killed(), &["timeout_s"]), Verdict::Error);
        assert_eq!(verdict(rule, failed(), &["tiers.high.disk_mb"]), Verdict::Error);
        assert_eq!(verdict(rule, killed(), &["timeout_s"]), Verdict::Error);
        assert_eq!(verdict(rule, Ending::Finished, &[]), Verdict::Error);
        assert_eq!(verdict(rule, killed(), &["tiers.high.disk_mb"]), Verdict::Blocked);
    }
}
