//! Loads the pages of a checkpoint's tabs.

use std::time::Duration;

use futures_util::future::join_all;
use glovebox_api::page::CallError;
use serde::de::IgnoredAny;
use serde_json::json;

use super::attached::AttachedTarget;
use super::model::{ScrollPosition, origin_of};
use super::{Error, SavedTab, StorageManager, record_failure};
use crate::bounded::shorten;

/// How long a page gets to load, and to grow long enough for its scroll position.
const LOAD_TIMEOUT: Duration = Duration::from_secs(15);

impl StorageManager {
    /// Navigates the `tabs` that [`load`](Self::load) opened to their pages. Returns the current
    /// tab's id, and descriptions of what could not be loaded.
    pub async fn reopen_tabs(
        &self,
        tabs: &[SavedTab],
    ) -> Result<(Option<String>, Vec<String>), Error> {
        let ids = self.tab_ids();
        let load = async |(tab, id): (&SavedTab, &String)| {
            let is_loadable = origin_of(&tab.url).is_some() || tab.url.starts_with("data:");
            let url = if is_loadable { &tab.url } else { "about:blank" };
            let is_lost = url != tab.url && !tab.url.is_empty();
            self.within(LOAD_TIMEOUT, async {
                navigate(&self.attach(id).await?, url, tab.scroll).await
            })
            .await?;
            let lost = || CallError::Refused("its address cannot be loaded again".into()).into();
            if is_lost { Err(lost()) } else { Ok(()) }
        };
        let mut left_out = Vec::new();
        for (index, outcome) in
            join_all(tabs.iter().zip(&ids).map(load)).await.into_iter().enumerate()
        {
            record_failure(outcome, &format!("the page of tab {index}"), &mut left_out)?;
        }
        Ok((tabs.iter().zip(ids).find(|(tab, _)| tab.is_current).map(|(_, id)| id), left_out))
    }
}

/// Loads `url` and scrolls it, leaving none of the empty pages in the tab's history.
pub(super) async fn navigate(
    attached: &AttachedTarget,
    url: &str,
    scroll: ScrollPosition,
) -> Result<(), Error> {
    let mut started = attached.call("Page.navigate", json!({"url": url})).await?;
    if started.get("loaderId").is_none() {
        // Only the fragment differs from the empty page's address, so nothing was loaded.
        attached.call("Page.navigate", json!({"url": "about:blank"})).await?;
        started = attached.call("Page.navigate", json!({"url": url})).await?;
    }
    if let Some(why) = started["errorText"].as_str() {
        return Err(CallError::Refused(shorten(why, 100)).into());
    }
    // A page that moves on by itself has loaded all the same.
    let _ = attached.run_script::<IgnoredAny>("scrollOnceLoaded", &json!(scroll).to_string()).await;
    let _ = attached.call("Page.resetNavigationHistory", json!({})).await;
    Ok(())
}
