//! Defines how strongly a sandbox is separated from its host.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

/// A level of isolation. Levels are ordered weakest first, so `have >= demanded` is the admission test.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Isolation {
    /// The sandbox shares its processes with other sessions.
    Shared,
    /// The sandbox has processes of its own.
    Process,
    /// The sandbox has namespaces of its own, on the host's kernel.
    Jail,
    /// The sandbox has a kernel of its own.
    Microvm,
}

/// The text names no [`Isolation`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("unknown isolation level; use shared, process, jail or microvm")]
pub struct UnknownIsolation;

impl Isolation {
    /// Every level, weakest first.
    pub const ALL: [Self; 4] = [Self::Shared, Self::Process, Self::Jail, Self::Microvm];

    /// Returns the name used in configuration and in the API.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Shared => "shared",
            Self::Process => "process",
            Self::Jail => "jail",
            Self::Microvm => "microvm",
        }
    }
}

impl fmt::Display for Isolation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl FromStr for Isolation {
    type Err = UnknownIsolation;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::ALL.into_iter().find(|level| level.as_str() == text).ok_or(UnknownIsolation)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn levels_are_ordered_weakest_first() {
        assert!(Isolation::ALL.is_sorted());
    }

    #[test]
    fn text_and_json_use_the_same_names() {
        for level in Isolation::ALL {
            assert_eq!(level.to_string().parse(), Ok(level));
            assert_eq!(serde_json::to_value(level).unwrap(), level.as_str());
        }
        assert_eq!("vm".parse::<Isolation>(), Err(UnknownIsolation));
    }
}
