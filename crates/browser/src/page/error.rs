//! Why a snapshot or an action failed, in words for an agent.

use std::time::Duration;

use super::model::Dialog;
use crate::CallError;

/// Why a call failed. Its text says what to do next, and quotes whatever a page wrote.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The request makes no sense, here or anywhere.
    #[error("{0}")]
    Invalid(String),
    /// The ref's element is gone.
    #[error("{0}")]
    StaleRef(String),
    /// The element could not be acted on in time.
    #[error("{0}")]
    NotActionable(String),
    /// A dialog blocks the page.
    #[error("{0} is open; answer it with the dialog action first")]
    DialogOpen(Dialog),
    /// There is no dialog or file chooser to answer.
    #[error("{0}")]
    NothingToAnswer(&'static str),
    /// The cursor's snapshot has been replaced.
    #[error("the cursor is not from the last snapshot that was cut; take a new snapshot")]
    StaleCursor,
    /// The page could not be loaded.
    #[error("the page could not be loaded: {0}")]
    Navigation(String),
    /// An evaluated script threw.
    #[error("the script threw {0}")]
    Script(String),
    /// What was waited for did not happen.
    #[error("{0}")]
    Timeout(String),
    /// The page did not answer.
    #[error(
        "the page did not answer within {0:?}; it may be running a script without end, so reload it or close its tab"
    )]
    Unresponsive(Duration),
    /// A rule of the host's forbids it.
    #[error("{detail}")]
    Forbidden {
        /// The rule.
        rule: &'static str,
        /// Why, and what to do.
        detail: String,
    },
    /// A person has control.
    #[error("a person has taken over this browser; wait for them with request_human")]
    HumanInControl,
    /// Earlier calls have taken too long.
    #[error("earlier calls on this session are still running; wait for them")]
    Busy,
    /// The tab's process has died.
    #[error("the page has crashed; reload it or navigate")]
    Crashed,
    /// The tab closed during the call.
    #[error("the tab has closed")]
    TabClosed,
    /// The browser refused, or has gone.
    #[error(transparent)]
    Browser(#[from] CallError),
}

impl Error {
    /// The stable name of the error.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Invalid(_) => "invalid_request",
            Self::Forbidden { .. } => "forbidden",
            Self::StaleRef(_) => "stale_ref",
            Self::NotActionable(_) => "not_actionable",
            Self::DialogOpen(_) => "dialog_open",
            Self::NothingToAnswer(_) => "nothing_to_answer",
            Self::StaleCursor => "stale_cursor",
            Self::Navigation(_) => "navigation_failed",
            Self::Script(_) => "script_error",
            Self::Timeout(_) => "timeout",
            Self::Unresponsive(_) => "page_unresponsive",
            Self::HumanInControl => "human_in_control",
            Self::Busy => "session_busy",
            Self::Crashed => "page_crashed",
            Self::TabClosed => "tab_closed",
            Self::Browser(_) => "browser_error",
        }
    }

    /// The rule that refused, where a policy did.
    pub fn rule(&self) -> Option<&'static str> {
        match self {
            Self::Forbidden { rule, .. } => Some(rule),
            Self::HumanInControl => Some("session.control"),
            _ => None,
        }
    }

    /// Whether the browser refused a command, as it does when a document has just been replaced.
    pub(super) fn is_refusal(&self) -> bool {
        matches!(self, Self::Browser(CallError::Refused(_)))
    }
}

pub(super) fn within<T: PartialOrd + std::fmt::Display>(
    name: &str,
    value: T,
    low: T,
    high: T,
) -> Result<T, Error> {
    match low <= value && value <= high {
        true => Ok(value),
        false => Err(Error::Invalid(format!("{name} must be from {low} to {high}, not {value}"))),
    }
}
