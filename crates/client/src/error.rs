//! The ways in which a request fails.

use std::fmt::Display;

use serde_json::Value;
use ureq::http::StatusCode;

/// The outcome of a request.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a request failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The server refused the request.
    #[error(transparent)]
    Problem(#[from] Problem),
    /// The request could not be sent, or got no answer.
    #[error("cannot reach {server}: {reason}")]
    Unreachable {
        /// The server's URL.
        server: String,
        /// What went wrong.
        reason: String,
    },
    /// Something answered, but not in JSON.
    #[error("{server} answered {status} without JSON; is it a Glovebox server?")]
    NotJson {
        /// The server's URL.
        server: String,
        /// The answer's HTTP status.
        status: StatusCode,
    },
    /// An answer was cut off, or did not have the form that the API describes.
    #[error("the server's answer cannot be read: {0}")]
    Unexpected(String),
}

impl Error {
    pub(crate) fn unreachable(server: impl Display, reason: impl Display) -> Self {
        Self::Unreachable { server: server.to_string(), reason: reason.to_string() }
    }

    pub(crate) fn unexpected(reason: impl Display) -> Self {
        Self::Unexpected(reason.to_string())
    }
}

/// A server's refusal. A proxy in front of the server may refuse too, and leave out any field.
#[derive(Debug, thiserror::Error)]
#[error("{} ({}, {})", or_unknown(.detail), or_unknown(.code), or_unknown(.request_id))]
pub struct Problem {
    /// The HTTP status.
    pub status: StatusCode,
    /// A stable name for the problem, such as `forbidden`.
    pub code: Option<String>,
    /// What happened, and what to do.
    pub detail: Option<String>,
    /// The rule that refused, where a policy did.
    pub rule: Option<String>,
    /// The request's id in the server's log.
    pub request_id: Option<String>,
}

impl Problem {
    pub(crate) fn new(status: StatusCode, body: &Value) -> Self {
        let field = |name| body[name].as_str().map(String::from);
        Self {
            status,
            code: field("code"),
            detail: field("detail"),
            rule: field("rule"),
            request_id: field("request_id"),
        }
    }
}

fn or_unknown(field: &Option<String>) -> &str {
    field.as_deref().unwrap_or("unknown")
}
