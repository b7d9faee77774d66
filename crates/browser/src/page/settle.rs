//! Waits until a page has finished reacting to an action.

use std::time::Duration;

use serde_json::json;
use tokio::time::{Instant, timeout_at};

use super::state::{self, Loading};
use super::tabs::Tab;
use super::{Error, Turn};

/// How long a page that never stops changing is watched.
const RESTLESS_MS: u32 = 500;

/// How long requests, and a new page's images, are waited for.
const NETWORK_PATIENCE: Duration = Duration::from_secs(3);

/// A page that keeps loading more is taken as it is after this many rounds.
const ROUNDS: usize = 8;

impl Turn<'_> {
    /// `since` is when the action began, and `deadline` is how long a new document may take.
    pub async fn settle(
        &mut self,
        tab: &Tab,
        since: Instant,
        deadline: Instant,
    ) -> Result<(), Error> {
        let pages = self.pages;
        let mut patience = Instant::now() + NETWORK_PATIENCE * pages.slowness;
        let is_idle = |tab: &state::Tab| {
            tab.loading == Loading::Done && tab.requests.values().all(|begun| *begun < since)
        };
        let holds =
            |test: &dyn Fn(&state::Tab) -> bool| pages.state.borrow().tab(&tab.id).is_none_or(test);
        for _ in 0..ROUNDS {
            if !holds(&|tab| tab.loading > Loading::Document) {
                if !self.until(tab, deadline, |tab| tab.loading > Loading::Document).await {
                    return Ok(());
                }
                patience = Instant::now() + NETWORK_PATIENCE * pages.slowness;
            }
            let in_time = self.until(tab, patience, is_idle).await;
            let still = async {
                let top = self.top(tab).await?;
                self.ask(&top, "settle", json!([RESTLESS_MS])).await
            };
            match timeout_at(patience.max(Instant::now() + NETWORK_PATIENCE), still).await {
                Ok(Err(error)) if error.is_refusal() => continue,
                Ok(outcome) => drop(outcome?),
                Err(_) if holds(&|tab| tab.loading == Loading::Document) => continue,
                Err(_) => break,
            }
            if !in_time || holds(&is_idle) {
                break;
            }
        }
        Ok(())
    }

    /// Answers whether the tab came to pass `test` by the deadline.
    pub async fn until(
        &self,
        tab: &Tab,
        deadline: Instant,
        test: impl Fn(&state::Tab) -> bool,
    ) -> bool {
        let mut changes = self.pages.state.subscribe();
        timeout_at(deadline, changes.wait_for(|state| state.tab(&tab.id).is_none_or(&test)))
            .await
            .is_ok()
    }
}
