//! Reads code before it runs, and points out risky calls.
//!
//! It is advice, and never the boundary: any call can be hidden from it.

#[cfg(feature = "review")]
mod globals;
#[cfg(feature = "review")]
mod parse;
#[cfg(feature = "review")]
mod risks;
#[cfg(feature = "review")]
mod syntax;

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[cfg(feature = "review")]
pub use self::parse::{review, uses_global};

/// A language that Glovebox can run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "the names say it")]
pub enum Language {
    Python,
    Javascript,
    Bash,
}

impl fmt::Display for Language {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// What the operator does about findings.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ReviewAction {
    /// The findings are reported with the result.
    #[default]
    Note,
    /// The findings are reported, and the code runs in the strictest tier.
    Raise,
    /// The code is not run.
    Refuse,
}

/// A risky call.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, ToSchema)]
pub struct Finding {
    /// The line of the call, counted from 1.
    pub line: usize,
    /// The function that is called, with imported names spelled out.
    pub call: String,
    /// The kind of risk, such as `review.process`.
    pub rule: &'static str,
}
