//! Defines why a request got no answer from its destination.

use glovebox_policy::network::Denial;

#[derive(Debug, thiserror::Error)]
pub(crate) enum ProxyError {
    #[error(transparent)]
    Denied(#[from] Denial),
    #[error("{0}")]
    Failed(String),
}

impl ProxyError {
    pub fn failed(step: &str, error: impl std::fmt::Display) -> Self {
        Self::Failed(format!("{step}: {error}"))
    }
}
