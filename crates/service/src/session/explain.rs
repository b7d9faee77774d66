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

    /// The same where a page may have been loaded since the journal's `mark`.
    pub async fn explain_load<T>(
        &self,
        outcome: Result<T, page::Error>,
        mark: usize,
    ) -> Result<T, Error> {
        let Err(page::Error::Navigation(mut why)) = outcome else {
            return self.explain(outcome).await;
        };
        let is_unreachable = self.add_cause(&mut why, mark);
        match self.journal.denials_since(mark).pop() {
            Some(denial) if !is_unreachable && why.contains("TUNNEL") => Err(Error::Denied(denial)),
            _ => self.explain(Err(page::Error::Navigation(why))).await,
        }
    }

    /// Of a destination that could not be reached, the browser knows only that the proxy gave it
    /// nothing. Adds to its words `why` what the proxy met, and answers whether there was anything.
    pub fn add_cause(&self, why: &mut String, mark: usize) -> bool {
        let is_proxys = why.contains("TUNNEL") || why.contains("EMPTY_RESPONSE");
        let failure = self.journal.failure_since(mark).filter(|_| is_proxys);
        let Some(failure) = failure else { return false };
        why.push_str(&format!(" ({failure})"));
        true
    }
}
