//! Waits until a page has finished reacting to an action.

use std::time::Duration;

use glovebox_api::page::Error;
use serde_json::json;
use tokio::time::{Instant, timeout_at};

use super::PagesGuard;
use super::state::{self, Loading};
use super::tabs::AttachedTab;

/// How long a page that never stops changing is watched.
const MAX_SETTLE_MS: u32 = 500;

/// How long requests, and a new page's images, are waited for.
const NETWORK_TIMEOUT: Duration = Duration::from_secs(3);

/// A page that keeps loading more is taken as it is after this many rounds.
const ROUNDS: usize = 8;

impl PagesGuard<'_> {
    /// Waits until the tab has settled. `since` is when the action began, and `deadline` is how
    /// long a new document may take. After typing, a search field gets time to show its results.
    pub async fn settle(
        &mut self,
        tab: &AttachedTab,
        since: Instant,
        deadline: Instant,
        has_typed: bool,
    ) -> Result<(), Error> {
        let pages = self.pages;
        let mut wait_until = Instant::now() + NETWORK_TIMEOUT * pages.slowness;
        let is_idle = |tab: &state::TabState| {
            tab.loading == Loading::Done && tab.requests.values().all(|begun| *begun < since)
        };
        let holds = |test: &dyn Fn(&state::TabState) -> bool| {
            pages.state.borrow().tab(&tab.id).is_none_or(test)
        };
        for round in 0..ROUNDS {
            if !holds(&|tab| tab.loading > Loading::Document) {
                if !self.until(tab, deadline, |tab| tab.loading > Loading::Document).await {
                    return Ok(());
                }
                wait_until = Instant::now() + NETWORK_TIMEOUT * pages.slowness;
            }
            let in_time = self.until(tab, wait_until, is_idle).await;
            let still = self.until_still(tab, has_typed && round == 0);
            match timeout_at(wait_until.max(Instant::now() + NETWORK_TIMEOUT), still).await {
                Ok(Err(error)) if error.is_refusal() => continue,
                Ok(outcome) => outcome?,
                Err(_) if holds(&|tab| tab.loading == Loading::Document) => continue,
                Err(_) => break,
            }
            if !in_time || holds(&is_idle) {
                break;
            }
        }
        Ok(())
    }

    /// Waits until the tab's document has stopped changing. A transition that no snapshot shows is
    /// waited for only if the page may react to its end.
    async fn until_still(&mut self, tab: &AttachedTab, has_typed: bool) -> Result<(), Error> {
        let top = self.top(tab).await?;
        let options = json!([{"limit": MAX_SETTLE_MS, "hasTyped": has_typed}]);
        let has_decoration = self.call_reader(&top, "settle", options).await? == true;
        if has_decoration && self.awaits_transitions(&top).await? {
            let options = json!([{"limit": MAX_SETTLE_MS, "awaitsDecorations": true}]);
            self.call_reader(&top, "settle", options).await?;
        }
        Ok(())
    }

    /// Waits until the tab passes `test`, and returns whether it did by the deadline.
    pub async fn until(
        &self,
        tab: &AttachedTab,
        deadline: Instant,
        test: impl Fn(&state::TabState) -> bool,
    ) -> bool {
        let mut changes = self.pages.state.subscribe();
        timeout_at(deadline, changes.wait_for(|state| state.tab(&tab.id).is_none_or(&test)))
            .await
            .is_ok()
    }
}
