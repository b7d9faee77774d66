//! Loads storage and tabs into a context that nobody has used. It needs no network.
//!
//! Whatever the browser does not accept is reported, and is remembered as the context's *unloaded*
//! storage.

use std::collections::HashSet;

use glovebox_api::page::CallError;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};

use super::attached::AttachedTarget;
use super::context::ContextState;
use super::model::{ScrollPosition, origin_of};
use super::read::{FrameReader, ReadAnswer};
use super::reopen::navigate;
use super::resume_state::by_origin;
use super::{
    Cookie, DEFAULT_CONTEXT, Error, JsonList, ORIGIN_TIMEOUT, OriginStorage, SavedTab, Storage,
    StorageManager, TRANSFER_TIMEOUT, in_context, record_failure, seconds_since_epoch,
};
use crate::bounded::{shorten, text};

/// How many of an origin's items, and of its databases, an event names.
const MAX_NAMES: usize = 100;

/// What `writeOrigin` could not write.
#[derive(Deserialize)]
struct Failures {
    items: HashSet<usize>,
    databases: HashSet<usize>,
    /// The names of the errors.
    errors: String,
}

impl StorageManager {
    /// Loads `storage` into the default context. Each of `tabs` stays at an empty page until
    /// [`reopen_tabs`](Self::reopen_tabs). Returns descriptions of what the browser did not accept.
    pub async fn load(&self, storage: Storage, tabs: &[SavedTab]) -> Result<Vec<String>, Error> {
        let Storage { cookies, origins } = storage;
        let load = async {
            let (mut left_out, of_pages) = tokio::try_join!(
                self.load_cookies(DEFAULT_CONTEXT, cookies),
                self.load_pages(origins, tabs)
            )?;
            left_out.extend(of_pages);
            Ok(left_out)
        };
        self.within(2 * TRANSFER_TIMEOUT, load).await
    }

    /// Creates a context with the parameters of a `Target.createBrowserContext`, and returns its
    /// id. It lasts until [`dispose_context`](Self::dispose_context), or until this manager is
    /// dropped.
    pub async fn create_context(&self, mut options: Value) -> Result<String, Error> {
        options["disposeOnDetach"] = true.into();
        let created = self.cdp.call("", "Target.createBrowserContext", options).await?;
        let id = text(&created["browserContextId"], 128);
        self.track(|tracker| tracker.contexts.insert(id.clone(), ContextState::default()));
        Ok(id)
    }

    /// Loads `storage` into a context from [`create_context`](Self::create_context). Returns
    /// descriptions of what the browser did not accept.
    pub async fn load_context(
        &self,
        context: &str,
        storage: Storage,
    ) -> Result<Vec<String>, Error> {
        let Storage { cookies, origins } = storage;
        let load = async {
            let mut left_out = self.load_cookies(context, cookies).await?;
            if !origins.is_empty() {
                let helper = self.helper_tab(context).await?;
                left_out.extend(self.load_origins(context, &helper, origins).await?);
            }
            Ok(left_out)
        };
        self.within(2 * TRANSFER_TIMEOUT, load).await
    }

    /// Closes a context from [`create_context`](Self::create_context) with its tabs, and forgets
    /// its storage.
    pub async fn dispose_context(&self, context: &str) -> Result<(), CallError> {
        self.track(|tracker| tracker.contexts.remove(context));
        let params = json!({"browserContextId": context});
        self.cdp.call("", "Target.disposeBrowserContext", params).await.map(drop)
    }

    async fn load_cookies(&self, context: &str, given: Vec<Cookie>) -> Result<Vec<String>, Error> {
        let mut for_browser = given.clone();
        if let Some(seal) = self.seal.get() {
            for_browser = for_browser.into_iter().map(|cookie| seal.seal(cookie)).collect();
        }
        self.set_cookies(context, &for_browser).await?;
        let taken = self.cookies(context).await?.intact;
        self.with_context(context, |state| state.cookies.start(given, taken, seconds_since_epoch()))
    }

    /// One cookie that the browser refuses makes it refuse all that come with it, so a list that is
    /// refused is sent again in halves.
    async fn set_cookies(&self, context: &str, cookies: &[Cookie]) -> Result<(), Error> {
        let all: Vec<_> = cookies.iter().map(Cookie::to_cdp).collect();
        let params = in_context(context, json!({"cookies": all}));
        match self.cdp.call("", "Storage.setCookies", params).await {
            Err(CallError::Refused(_)) if cookies.len() > 1 => {
                let (first, rest) = cookies.split_at(cookies.len() / 2);
                Box::pin(self.set_cookies(context, first)).await?;
                Box::pin(self.set_cookies(context, rest)).await
            }
            Ok(_) | Err(CallError::Refused(_)) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    async fn load_pages(
        &self,
        mut origins: Vec<OriginStorage>,
        tabs: &[SavedTab],
    ) -> Result<Vec<String>, Error> {
        if origins.is_empty() && tabs.is_empty() {
            return Ok(Vec::new());
        }
        // Listing the tabs has the relay open the first one.
        self.cdp.call("", "Target.getTargets", json!({})).await?;
        let mut changes = self.tracker.subscribe();
        let first = changes.wait_for(|tracker| !tracker.tabs.is_empty()).await;
        let first = first.map(|tracker| tracker.tabs[0].id.clone()).map_err(|_| CallError::Gone)?;
        let first = self.attach(&first).await?;
        // The first tab's own origin comes last, so that its process is there for its page.
        let own = tabs.first().and_then(|tab| origin_of(&tab.url));
        origins.sort_by_key(|stored| Some(&stored.origin) == own.as_ref());
        let has_origins = !origins.is_empty();
        let mut left_out = self.load_origins(DEFAULT_CONTEXT, &first, origins).await?;
        left_out.extend(self.load_tabs(&first, tabs).await?);
        if tabs.is_empty() && has_origins {
            navigate(&first, "about:blank", ScrollPosition::default()).await?;
        }
        // No page has run in the origins that were entered, so they need no reading. The round trip
        // lets the events about them arrive first.
        self.cdp.call("", "Browser.getVersion", json!({})).await?;
        self.with_context(DEFAULT_CONTEXT, |state| state.visited.clear())?;
        Ok(left_out)
    }

    /// Opens the tabs after the `first`, and gives each its sessionStorage.
    async fn load_tabs(
        &self,
        first: &AttachedTarget,
        tabs: &[SavedTab],
    ) -> Result<Vec<String>, Error> {
        let mut left_out = Vec::new();
        for (index, tab) in tabs.iter().enumerate() {
            let new = match index {
                0 => None,
                _ => Some(self.open_tab(json!({"url": "about:blank"})).await?),
            };
            let Some(origin) = origin_of(&tab.url).filter(|_| tab.session.get() != "[]") else {
                continue;
            };
            let other = match new {
                Some(id) => Some(self.attach(&id).await?),
                None => None,
            };
            let attached = other.as_ref().unwrap_or(first);
            attached.enter(&origin).await?;
            let written = attached.run_script::<IgnoredAny>("writeTab", tab.session.get()).await;
            attached.release().await?;
            record_failure(
                written,
                &format!("the sessionStorage of a tab at {origin}"),
                &mut left_out,
            )?;
        }
        Ok(left_out)
    }

    /// An origin that fails, or that there is no time left for, is unloaded as a whole.
    async fn load_origins(
        &self,
        context: &str,
        attached: &AttachedTarget,
        origins: Vec<OriginStorage>,
    ) -> Result<Vec<String>, Error> {
        if origins.is_empty() {
            return Ok(Vec::new());
        }
        self.with_context(context, |state| state.origins = by_origin(origins.clone()))?;
        let deadline = Instant::now() + TRANSFER_TIMEOUT * self.slowness;
        let mut left_out = Vec::new();
        for stored in &origins {
            let write = self.within(ORIGIN_TIMEOUT, self.load_origin(context, attached, stored));
            let outcome = match Instant::now() < deadline {
                true => timeout_at(deadline, write).await.unwrap_or(Err(Error::TimedOut)),
                false => Err(Error::TimedOut),
            };
            let what = format!("{}, which stays stored", stored.origin);
            match record_failure(outcome, &what, &mut left_out)? {
                Some(failures) => left_out.extend(failures),
                None => self.with_context(context, |state| {
                    state.unloaded.insert(stored.origin.clone(), stored.clone());
                })?,
            }
        }
        record_failure(attached.release().await, "the tab that was filled", &mut left_out)?;
        Ok(left_out)
    }

    /// Loads one origin, and returns a description of any entries that the browser did not accept.
    async fn load_origin(
        &self,
        context: &str,
        attached: &AttachedTarget,
        stored: &OriginStorage,
    ) -> Result<Option<String>, Error> {
        let origin = &stored.origin;
        let json = serde_json::to_string(stored).map_err(CallError::from)?;
        attached.enter(origin).await?;
        let Failures { items, databases, errors } =
            attached.run_script("writeOrigin", &json).await?;
        let mut detail = None;
        if !items.is_empty() || !databases.is_empty() {
            let local = stored.local.select(&items);
            let unloaded =
                OriginStorage::new(origin.clone(), local, stored.databases.select(&databases));
            detail = Some(describe(&unloaded, &errors));
            self.with_context(context, |state| state.unloaded.insert(origin.clone(), unloaded))?;
        }
        // The browser orders and tidies what it is given. Reading it back keeps that from counting
        // as a change later. If that fails, the origin stays as it was given.
        let frame_reader = FrameReader { attached, frame: &attached.target };
        if let Ok(ReadAnswer { reading, .. }) = frame_reader.read(origin, true).await {
            let _ = self.store_origin(context, reading, 0);
        }
        Ok(detail)
    }
}

fn describe(unloaded: &OriginStorage, errors: &str) -> String {
    let list = |kind: &str, entries: &JsonList| {
        let names = entries.names();
        let mut shown: Vec<_> =
            names.iter().take(MAX_NAMES).map(|name| format!("{:?}", shorten(name, 60))).collect();
        if names.len() > MAX_NAMES {
            shown.push(format!("and {} more", names.len() - MAX_NAMES));
        }
        (!shown.is_empty()).then(|| format!("{kind} {}", shown.join(", ")))
    };
    let parts = [list("localStorage", &unloaded.local), list("IndexedDB", &unloaded.databases)];
    format!(
        "{}: the browser refuses these with {}, and they stay stored: {}",
        unloaded.origin,
        shorten(errors, 100),
        parts.into_iter().flatten().collect::<Vec<_>>().join("; ")
    )
}
