//! Builds the answer to one or more actions.

use std::sync::Arc;

use glovebox_api::page::{CallError, Error, Outcome, SnapshotQuery};

use crate::page::capture::Capture;
use crate::page::paging::{Paged, UNTRUSTED, tokens};
use crate::page::tabs::AttachedTab;
use crate::page::{PagesGuard, changes};

const TOO_MANY_CHANGES: &str = "- [too much has changed to list, so this is a new snapshot]";

/// Edits of up to this many lines are listed, however small the page is.
const FEW_LINES: usize = 40;

/// How things stood before the actions.
pub struct Beginning {
    pub tabs: Vec<String>,
    /// With this set, the answer lists the tabs even if they are the same.
    pub lists_tabs: bool,
    /// The index of the latest request.
    pub requests: u64,
}

impl PagesGuard<'_> {
    pub(super) async fn outcome(
        &mut self,
        budget: usize,
        beginning: Beginning,
    ) -> Result<Outcome, Error> {
        self.close_download_tabs(&beginning.tabs).await?;
        let tab = self.tab().await?;
        let mut outcome = Outcome::default();
        (outcome.url, outcome.title) = self.address(&tab.id);
        match self.capture_after_action(&tab).await {
            Ok(now) => {
                outcome.url = now.url.clone();
                outcome.title = now.title.clone();
                outcome.status = now.status;
                outcome.changes = self.describe_changes(now, budget).await?;
                if outcome.changes.is_empty() {
                    self.note_class_changes(&tab).await;
                }
                self.note_requests_since(beginning.requests);
            }
            Err(Error::DialogOpen(dialog)) => outcome.dialog = Some(dialog),
            Err(error @ Error::Browser(CallError::Gone)) => return Err(error),
            Err(error @ Error::AwaitingApproval(_)) => self.agent.notes.push(format!("{error}.")),
            // The action itself has happened, and must not be tried again.
            Err(error) => outcome.changes = format!("- [{error}]"),
        }
        outcome.notes = std::mem::take(&mut self.agent.notes);
        outcome.file_chooser =
            self.pages.state.borrow().tab(&tab.id).is_some_and(|tab| tab.chooser.is_some());
        if beginning.lists_tabs || beginning.tabs != self.tab_ids() {
            outcome.tabs = Some(self.tabs().await);
        }
        Ok(outcome)
    }

    /// The action has already waited for a next page, and a tab answers nothing until that comes.
    async fn capture_after_action(&mut self, tab: &AttachedTab) -> Result<Arc<Capture>, Error> {
        let awaited = {
            let state = self.pages.state.borrow();
            let is_blocked = state.blocking_error(&tab.id).is_some();
            state.awaited_page(&tab.id).filter(|_| !is_blocked).map(|request| request.label())
        };
        match awaited {
            Some(request) => Err(Error::AwaitingServer(request)),
            None => self.capture(tab, false).await,
        }
    }

    /// Returns the edits since the baseline. A snapshot stands in for edits that do not fit, because
    /// it has a cursor, and a part of the edits would leave the agent with a wrong page.
    async fn describe_changes(
        &mut self,
        now: Arc<Capture>,
        budget: usize,
    ) -> Result<String, Error> {
        let before = self.agent.baseline.take().filter(|before| Arc::ptr_eq(&before.top, &now.top));
        self.mark_seen(&now, true);
        let describe = move || {
            let edits = before.as_ref().map(|before| changes::describe(&before.lines, &now.lines));
            if let (Some(edits), Some(before)) = (&edits, &before)
                && tokens(edits) <= budget
                && are_few(edits, before, &now)
            {
                return (edits.clone(), None);
            }
            let room = budget - edits.as_ref().map_or(0, |_| tokens(TOO_MANY_CHANGES));
            let (snapshot, rest) =
                Paged::first(&now, now.lines.clone(), SnapshotQuery::default(), room);
            match edits {
                Some(_) => {
                    let opening = format!("{UNTRUSTED}\n{TOO_MANY_CHANGES}");
                    (snapshot.text.replacen(UNTRUSTED, &opening, 1), rest)
                }
                None => (snapshot.text, rest),
            }
        };
        let (changes, rest) =
            tokio::task::spawn_blocking(describe).await.map_err(|_| CallError::Gone)?;
        self.agent.paged = rest.or(self.agent.paged.take());
        Ok(changes)
    }
}

/// Edits that rewrite or remove most of a page are harder to read than the page.
fn are_few(edits: &str, before: &Capture, now: &Capture) -> bool {
    let removed = before.lines.len().saturating_sub(now.lines.len());
    let lines = edits.lines().count().max(removed);
    lines <= FEW_LINES || lines * 4 < now.lines.len() * 3
}
