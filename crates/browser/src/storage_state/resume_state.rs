//! Carries a storage manager's state across a restart of the server, while its browser is paused on
//! disk.

use std::collections::{BTreeMap, BTreeSet};

use glovebox_api::page::CallError;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::cookies::Cookies;
use super::{DEFAULT_CONTEXT, OriginStorage, Storage, StorageManager};

/// What a storage manager knows about the default context and cannot learn again from the browser.
#[derive(Default, Serialize, Deserialize)]
pub struct ResumeState {
    /// The ids of the tabs, oldest first.
    order: Vec<String>,
    /// The origins that pages have been in.
    origins: BTreeSet<String>,
    has_missed_some: bool,
    /// What each origin held when it was loaded or last read.
    given: Vec<OriginStorage>,
    /// The storage that the browser did not accept.
    #[serde(default)]
    unloaded: Storage,
    /// The id of the helper tab that keeps the window open.
    #[serde(default)]
    anchor: Option<String>,
}

impl StorageManager {
    /// Returns the state that the same browser's next manager needs.
    pub fn resume_state(&self) -> ResumeState {
        let order = self.tab_ids();
        let anchor = self.anchor.get().map(|attached| attached.target.clone());
        let resume_state = self.with_context(DEFAULT_CONTEXT, |state| ResumeState {
            order,
            origins: state.visited.keys().cloned().collect(),
            has_missed_some: state.has_missed_some,
            given: state.origins.values().cloned().collect(),
            unloaded: Storage {
                cookies: state.cookies.unloaded().to_vec(),
                origins: state.unloaded.values().cloned().collect(),
            },
            anchor,
        });
        resume_state.unwrap_or_default()
    }

    /// Restores the state that the browser's previous manager saved.
    pub async fn restore(&self, resume_state: ResumeState) -> Result<(), CallError> {
        let ResumeState { order, origins, has_missed_some, given, unloaded, anchor } = resume_state;
        self.track(|tracker| {
            let position = |id: &String| order.iter().position(|other| other == id);
            tracker.tabs.sort_by_key(|tab| position(&tab.id));
            let now = tracker.now();
            let state = tracker.contexts.entry(DEFAULT_CONTEXT.into()).or_default();
            origins.iter().for_each(|origin| state.record_visit(origin, now));
            state.has_missed_some |= has_missed_some;
            state.origins = by_origin(given);
            state.unloaded = by_origin(unloaded.origins);
            state.cookies = Cookies::with_unloaded(unloaded.cookies);
        });
        // The new relay does not hide the earlier helper tab, so a new one takes its place.
        if let Some(earlier) = anchor {
            self.keep_window_open().await?;
            self.cdp.notify("", "Target.closeTarget", json!({"targetId": earlier})).await;
        }
        Ok(())
    }
}

pub(super) fn by_origin(origins: Vec<OriginStorage>) -> BTreeMap<String, OriginStorage> {
    origins.into_iter().map(|one| (one.origin.clone(), one)).collect()
}
