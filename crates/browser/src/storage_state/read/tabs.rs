//! Reads the address, the sessionStorage and the scroll position of each tab, for a checkpoint.

use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

use super::origins::{OriginReader, PAGE_TIMEOUT};
use crate::storage_state::model::{ScrollPosition, empty_list, origin_of};
use crate::storage_state::tracker::Target;
use crate::storage_state::{Error, MAX_BYTES, MAX_TABS, ORIGIN_TIMEOUT, SavedTab, record_failure};

#[derive(Deserialize)]
struct TabAnswer {
    origin: String,
    session: Box<RawValue>,
    scroll: ScrollPosition,
}

impl OriginReader<'_> {
    pub async fn read_tabs(&mut self) -> Result<Vec<SavedTab>, Error> {
        let mut all = self.manager.tracker.borrow().tabs.clone();
        all.sort_by_cached_key(|tab| self.manager.tab_list.borrow().position(&tab.id));
        let (mut open, elsewhere): (Vec<_>, Vec<_>) =
            all.into_iter().partition(|tab| tab.context == self.context);
        if !elsewhere.is_empty() {
            self.left_out
                .push("the contexts that a CDP client has made; use the default one".into());
        }
        if open.len() > MAX_TABS {
            self.left_out.push(format!("all tabs but the first {MAX_TABS}"));
            open.truncate(MAX_TABS);
        }
        let active = self.manager.tab_list.borrow().active().map(String::from);
        let mut tabs = Vec::new();
        for target in open {
            let mut tab = SavedTab {
                url: target.url.clone(),
                is_current: active.as_ref() == Some(&target.id),
                session: empty_list(),
                scroll: ScrollPosition::default(),
            };
            if let Some(origin) = origin_of(&tab.url) {
                let outcome = self.read_tab(&target, &mut tab).await;
                let what = format!("the sessionStorage of a tab at {origin}");
                if record_failure(outcome, &what, &mut self.left_out)?.is_none() {
                    self.failed_targets.insert(target.id);
                }
            }
            tabs.push(tab);
        }
        Ok(tabs)
    }

    async fn read_tab(&mut self, target: &Target, tab: &mut SavedTab) -> Result<(), Error> {
        let attached = self.manager.stay_attached(target).await?;
        let probe = async { Ok(attached.call("Page.getFrameTree", json!({})).await?) };
        self.within(PAGE_TIMEOUT, probe).await?;
        let TabAnswer { origin, session, scroll } =
            self.within(ORIGIN_TIMEOUT, attached.run_script("readTab", "null")).await?;
        // A page that failed to load has another origin than its address.
        if origin_of(&tab.url) != Some(origin) {
            return Ok(());
        }
        let used = self.manager.with_context(self.context, |state| state.size())? + self.reserved;
        if used + session.get().len() > MAX_BYTES {
            return Err(Error::TooLarge);
        }
        self.reserved += session.get().len();
        tab.session = session;
        tab.scroll = scroll;
        Ok(())
    }
}
