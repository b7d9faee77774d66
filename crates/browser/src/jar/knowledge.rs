//! Carries what a jar knows across a restart of the server, while its browser is paused on disk.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::cookies::Cookies;
use super::{DEFAULT_CONTEXT, Jar, Storage, Stored};

/// What a jar knows of the default context that its browser cannot tell another.
#[derive(Default, Serialize, Deserialize)]
pub struct Knowledge {
    /// The ids of the tabs, oldest first.
    order: Vec<String>,
    /// The origins that pages have been in.
    origins: BTreeSet<String>,
    has_missed_some: bool,
    /// What each origin had when it was filled or last read.
    given: Vec<Stored>,
    /// What the browser did not take.
    #[serde(default)]
    unloaded: Storage,
    /// The id of the helper tab that keeps the window open.
    #[serde(default)]
    anchor: Option<String>,
}

impl Jar {
    /// For the next jar of the same browser.
    pub fn knowledge(&self) -> Knowledge {
        let order = self.tab_ids();
        let anchor = self.anchor.get().map(|visit| visit.target.clone());
        let knowledge = self.with_context(DEFAULT_CONTEXT, |state| Knowledge {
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
        knowledge.unwrap_or_default()
    }

    /// Takes on what the last one knew.
    pub async fn inherit(&self, knowledge: Knowledge) -> Result<(), crate::CallError> {
        let Knowledge { order, origins, has_missed_some, given, unloaded, anchor } = knowledge;
        self.track(|tracker| {
            let position = |id: &String| order.iter().position(|other| other == id);
            tracker.tabs.sort_by_key(|tab| position(&tab.id).unwrap_or(usize::MAX));
            let now = tracker.now();
            let state = tracker.contexts.entry(DEFAULT_CONTEXT.into()).or_default();
            origins.iter().for_each(|origin| state.note(origin, now));
            state.has_missed_some |= has_missed_some;
            state.origins = by_origin(given);
            state.unloaded = by_origin(unloaded.origins);
            state.cookies = Cookies::with_unloaded(unloaded.cookies);
        });
        // The new relay does not hide the earlier helper tab, so a new one takes its place.
        if let Some(earlier) = anchor {
            self.keep_window_open().await?;
            self.link.tell("", "Target.closeTarget", json!({"targetId": earlier})).await;
        }
        Ok(())
    }
}

pub(super) fn by_origin(origins: Vec<Stored>) -> BTreeMap<String, Stored> {
    origins.into_iter().map(|one| (one.origin.clone(), one)).collect()
}
