//! Puts storage and tabs into a browser that nobody has used.

use std::time::Duration;

use futures_util::future::join_all;
use serde::de::IgnoredAny;
use serde_json::json;

use super::model::origin_of;
use super::read::OfOrigin;
use super::visit::Visit;
use super::{Cookie, Error, Jar, PATIENCE, Storage, Stored, Tab, excuse};
use crate::CallError;
use crate::bounded::shorten;

/// How long a page gets to load, and to grow long enough for its scroll position.
const LOAD_PATIENCE: Duration = Duration::from_secs(15);

impl Jar {
    /// Needs no network. Each of `tabs` is left at an empty page, until [`reopen`](Self::reopen).
    /// Without tabs, each origin is read back, so that what is [given](Self::given) can be compared
    /// with a later reading. Answers what the browser did not take, in words.
    pub async fn fill(
        &self,
        Storage { cookies, mut origins }: Storage,
        tabs: &[Tab],
    ) -> Result<Vec<String>, Error> {
        let mut left_out = Vec::new();
        let fill = async {
            let (refused, ()) = tokio::try_join!(
                self.set_cookies(&cookies),
                self.fill_pages(&mut origins, tabs, &mut left_out)
            )?;
            Ok(refused)
        };
        let refused = self.within(PATIENCE, fill).await?;
        left_out
            .extend((refused > 0).then(|| format!("{refused} cookies that the browser refuses")));
        origins.retain(|stored| !stored.is_empty());
        let _ = self.given.set(origins);
        Ok(left_out)
    }

    /// Answers how many are refused. One that is makes the browser refuse all that come with it.
    async fn set_cookies(&self, cookies: &[Cookie]) -> Result<usize, Error> {
        let all: Vec<_> = cookies.iter().map(Cookie::to_cdp).collect();
        match self.link.call("", "Storage.setCookies", json!({"cookies": all})).await {
            Err(CallError::Refused(_)) if cookies.len() > 1 => {
                let (first, rest) = cookies.split_at(cookies.len() / 2);
                Ok(Box::pin(self.set_cookies(first)).await?
                    + Box::pin(self.set_cookies(rest)).await?)
            }
            Err(CallError::Refused(_)) => Ok(cookies.len()),
            outcome => Ok(outcome.map(|_| 0)?),
        }
    }

    async fn fill_pages(
        &self,
        origins: &mut [Stored],
        tabs: &[Tab],
        left_out: &mut Vec<String>,
    ) -> Result<(), Error> {
        let mut changes = self.seen.subscribe();
        let first = changes
            .wait_for(|seen| !seen.tabs.is_empty())
            .await
            .map(|seen| seen.tabs[0].id.clone());
        let first = self.attach(&first.map_err(|_| CallError::Gone)?).await?;
        // The first tab's own origin comes last, so that its process is there for its page.
        let own = tabs.first().and_then(|tab| origin_of(&tab.url));
        origins.sort_by_key(|stored| Some(&stored.origin) == own.as_ref());
        for stored in origins.iter_mut() {
            let json = serde_json::to_string(stored).map_err(CallError::from)?;
            excuse(
                write(&first, &stored.origin, "writeOrigin", &json).await,
                &stored.origin,
                left_out,
            )?;
            if tabs.is_empty()
                && let Ok(OfOrigin { stored: taken, .. }) = first.ask("readOrigin", "null").await
                && taken.origin == stored.origin
            {
                *stored = taken;
            }
        }
        for (index, tab) in tabs.iter().enumerate() {
            let new = if index > 0 {
                Some(self.open_tab(json!({"url": "about:blank"})).await?)
            } else {
                None
            };
            let Some(origin) = origin_of(&tab.url).filter(|_| tab.session.get() != "[]") else {
                continue;
            };
            let other = match new {
                Some(id) => Some(self.attach(&id).await?),
                None => None,
            };
            let written =
                write(other.as_ref().unwrap_or(&first), &origin, "writeTab", tab.session.get())
                    .await;
            excuse(written, &format!("the sessionStorage of a tab at {origin}"), left_out)?;
        }
        if tabs.is_empty() && !origins.is_empty() {
            go(&first, "about:blank", (0.0, 0.0)).await?;
        }
        // No page of theirs has run, so they are as they were given.
        self.link.call("", "Browser.getVersion", json!({})).await?;
        self.seen.send_modify(|seen| seen.origins.clear());
        Ok(())
    }

    /// Loads the pages of the `tabs` that it was filled with. Answers the current tab's id, and what
    /// could not be loaded.
    pub async fn reopen(&self, tabs: &[Tab]) -> Result<(Option<String>, Vec<String>), Error> {
        let ids = self.tab_ids();
        let load = async |(tab, id): (&Tab, &String)| {
            let is_loadable = origin_of(&tab.url).is_some() || tab.url.starts_with("data:");
            let url = if is_loadable { &tab.url } else { "about:blank" };
            let is_lost = url != tab.url && !tab.url.is_empty();
            self.within(LOAD_PATIENCE, async {
                go(&self.attach(id).await?, url, tab.scroll).await
            })
            .await?;
            let lost = || CallError::Refused("its address cannot be loaded again".into()).into();
            if is_lost { Err(lost()) } else { Ok(()) }
        };
        let mut left_out = Vec::new();
        for (index, outcome) in
            join_all(tabs.iter().zip(&ids).map(load)).await.into_iter().enumerate()
        {
            excuse(outcome, &format!("the page of tab {index}"), &mut left_out)?;
        }
        Ok((tabs.iter().zip(ids).find(|(tab, _)| tab.is_current).map(|(_, id)| id), left_out))
    }
}

async fn write(visit: &Visit<'_>, origin: &str, function: &str, json: &str) -> Result<(), Error> {
    visit.enter(origin).await?;
    let written = visit.ask::<IgnoredAny>(function, json).await;
    visit.release().await.and(written.map(drop))
}

/// Leaves nothing of the empty pages in the tab's history.
async fn go(visit: &Visit<'_>, url: &str, scroll: (f64, f64)) -> Result<(), Error> {
    let mut started = visit.call("Page.navigate", json!({"url": url})).await?;
    if started.get("loaderId").is_none() {
        // Only the fragment differs from the empty page's address, so nothing was loaded.
        visit.call("Page.navigate", json!({"url": "about:blank"})).await?;
        started = visit.call("Page.navigate", json!({"url": url})).await?;
    }
    if let Some(why) = started["errorText"].as_str() {
        return Err(CallError::Refused(shorten(why, 100)).into());
    }
    // A page that moves on by itself has loaded all the same.
    let _ = visit.ask::<IgnoredAny>("scrollOnceLoaded", &json!(scroll).to_string()).await;
    let _ = visit.call("Page.resetNavigationHistory", json!({})).await;
    Ok(())
}
