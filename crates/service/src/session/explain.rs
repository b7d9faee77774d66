//! Replaces a browser's error with its cause, where the session knows that.

use glovebox_browser::{CallError, jar, page};

use super::Live;
use crate::Error;

impl Live {
    /// A browser that has gone ends its session, and the reason for that is the better error.
    pub async fn explain_call<T>(&self, outcome: Result<T, CallError>) -> Result<T, Error> {
        match outcome {
            Err(CallError::Gone) => Err(Error::Ended(self.ended.wait().await.reason)),
            other => Ok(other?),
        }
    }

    /// The same for reading or filling its storage.
    pub async fn explain_state<T>(&self, outcome: Result<T, jar::Error>) -> Result<T, Error> {
        match outcome {
            Err(jar::Error::Browser(error)) => self.explain_call(Err(error)).await,
            other => Ok(other?),
        }
    }

    /// The same for the use of a page, which also fails once the session is paused.
    pub async fn explain<T>(&self, outcome: Result<T, page::Error>) -> Result<T, Error> {
        match outcome {
            Err(page::Error::Browser(gone @ CallError::Gone)) => self.explain_call(Err(gone)).await,
            Err(_) if self.relay.is_paused() && !self.switch.wakes => Err(Error::Paused("session")),
            other => Ok(other?),
        }
    }

    /// The same where a page may have been loaded since the journal's `mark`. The browser knows
    /// only that the proxy gave it nothing.
    pub async fn explain_load<T>(
        &self,
        outcome: Result<T, page::Error>,
        mark: usize,
    ) -> Result<T, Error> {
        let Err(page::Error::Navigation(why)) = &outcome else {
            return self.explain(outcome).await;
        };
        let is_tunnel = why.contains("TUNNEL");
        match (self.journal.denials_since(mark).pop(), self.journal.failure_since(mark)) {
            (Some(denial), _) if is_tunnel => Err(Error::Denied(denial)),
            (_, Some(failure)) if is_tunnel || why.contains("EMPTY_RESPONSE") => {
                Err(page::Error::Navigation(format!("{why} ({failure})")).into())
            }
            _ => self.explain(outcome).await,
        }
    }
}
