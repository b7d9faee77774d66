//! Defines the errors of snapshots and actions, with texts for an agent.

use std::time::Duration;

use super::Dialog;

/// Why one of the service's own commands failed.
#[derive(Debug, thiserror::Error)]
pub enum CallError {
    /// The browser answered with an error.
    #[error("the browser refused: {0}")]
    Refused(String),
    /// The browser's response does not have the expected shape.
    #[error("the browser's answer could not be read")]
    Malformed(#[from] serde_json::Error),
    /// The relay has stopped.
    #[error("the browser has gone")]
    Gone,
}

/// How loading a page failed, as far as the proxy may know more than the browser does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LoadFailure {
    /// The proxy has refused the request or its tunnel, because a rule denied it or the destination
    /// could not be reached.
    Refused,
    /// The connection or the stream closed without a response, as it does when the proxy gets none.
    EmptyResponse,
    /// Any other failure.
    Other,
}

impl LoadFailure {
    /// Classifies one of Chromium's network error codes.
    pub fn from_code(code: &str) -> Self {
        match code {
            "net::ERR_TUNNEL_CONNECTION_FAILED" | "net::ERR_INVALID_RESPONSE" => Self::Refused,
            "net::ERR_EMPTY_RESPONSE" | "net::ERR_HTTP2_PROTOCOL_ERROR" => Self::EmptyResponse,
            _ => Self::Other,
        }
    }
}

/// Why a call failed. Its text says what to do next, and quotes whatever a page wrote.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The request is invalid, whatever the page's state.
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
    #[error("the page could not be loaded: {detail}")]
    Navigation {
        /// The kind of failure.
        failure: LoadFailure,
        /// The browser's error code, and whatever else is known.
        detail: String,
    },
    /// An evaluated script threw.
    #[error("the script threw {0}")]
    Script(String),
    /// The awaited condition did not hold in time.
    #[error("{0}")]
    Timeout(String),
    /// The page did not answer.
    #[error(
        "the page did not answer within {0:?}; one of its scripts is busy. What the action has sent may still take effect, so check that before you repeat it. If the page stays busy, reload it or close its tab"
    )]
    Unresponsive(Duration),
    /// The page waits for the response to this request.
    #[error(
        "the server has not answered {0} yet. The request has been sent and may still take effect, so do not repeat it or reload; use the wait action"
    )]
    AwaitingServer(String),
    /// The page waits for a person to approve this request.
    #[error(
        "{0} needs a person's approval, and has not been sent. Tell your user, and use the wait action. Loading another page withdraws it"
    )]
    AwaitingApproval(String),
    /// A rule of the host's forbids the action.
    #[error("{detail}")]
    Forbidden {
        /// The name of the rule that refused.
        rule: &'static str,
        /// The reason, and what to do about it.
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
    /// Returns how loading a page failed, if that is the error.
    pub fn load_failure(&self) -> Option<LoadFailure> {
        if let Self::Navigation { failure, .. } = self { Some(*failure) } else { None }
    }

    /// Whether the browser refused a command, as it does when a document has just been replaced.
    pub fn is_refusal(&self) -> bool {
        matches!(self, Self::Browser(CallError::Refused(_)))
    }
}
