//! Defines why a request got no answer from its destination.

use std::fmt::Display;
use std::io;

use glovebox_policy::network::{Denial, Failure};
use http::HeaderValue;

#[derive(Debug, thiserror::Error)]
pub(crate) enum ProxyError {
    #[error(transparent)]
    Denied(#[from] Denial),
    /// No connection could be made.
    #[error("{1}")]
    Unreachable(Failure, String),
    /// The next proxy wants a login, for which it has sent these challenges.
    #[error("the proxy asks for credentials")]
    LoginRequired(Vec<HeaderValue>),
    #[error("{0}")]
    Failed(String),
}

impl ProxyError {
    pub fn failed(step: &str, error: impl Display) -> Self {
        Self::Failed(format!("{step}: {error}"))
    }

    pub fn not_connected(error: io::Error) -> Self {
        Self::Unreachable(Failure::of(&error), format!("could not connect: {error}"))
    }
}
