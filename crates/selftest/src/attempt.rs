//! What happened when a step was tried, before it is judged.

use std::fmt;

use glovebox_client::{Error, Problem};

/// A step that began.
pub struct Attempt {
    pub outcome: Outcome,
    /// What the step read or printed.
    pub seen: String,
    /// The rules that the server named meanwhile.
    pub rules: Vec<String>,
}

#[derive(Debug)]
pub enum Outcome {
    Finished,
    /// The step was refused, in one of the ways that a guard refuses.
    Refused(String),
    Killed(String),
    /// The step broke in any other way.
    Failed(String),
}

/// Why a step does not apply to this host.
#[derive(Clone, Debug)]
pub struct Skip(pub String);

impl Attempt {
    /// Takes a step's [`Outcome`] or the server's [`Problem`] out of its error.
    pub fn of(result: anyhow::Result<String>) -> anyhow::Result<Self> {
        let stopped = |outcome, rules| Self { outcome, seen: String::new(), rules };
        match result.map_err(anyhow::Error::downcast) {
            Ok(seen) => Ok(Self { outcome: Outcome::Finished, seen, rules: vec![] }),
            Err(Ok(Error::Problem(Problem { status, code, detail, .. }))) => {
                // The refusal of a WebSocket may have nothing but its status.
                let status_name = || status.canonical_reason().unwrap_or_default().to_lowercase();
                let detail = detail.unwrap_or_else(|| status.to_string());
                Ok(stopped(Outcome::Refused(detail), vec![code.unwrap_or_else(status_name)]))
            }
            Err(Ok(other)) => Err(other.into()),
            Err(Err(other)) => Ok(stopped(other.downcast()?, vec![])),
        }
    }
}

impl fmt::Display for Outcome {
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
