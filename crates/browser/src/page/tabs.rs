//! Chooses the tab that an agent works in, and attaches to it.

use std::time::Duration;

use glovebox_api::page::{Error, TabAction};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::PagesGuard;
use super::exchanges::{MAX_BODY, MAX_TAB_BODIES};
use super::state::TabState;
use super::traffic::MAX_KEPT_BODY;
use crate::bounded::text;
use crate::clipboard;
use crate::relay::{Role, TabSize};

const BLANK: &str = "about:blank";

const SET_METRICS: &str = "Emulation.setDeviceMetricsOverride";

/// How long an action waits to see whether a tab that it has opened gets a page or a download.
const NEW_TAB_TIMEOUT: Duration = Duration::from_secs(3);

/// How long a new client waits for a tab's next page.
const NEXT_PAGE_TIMEOUT: Duration = Duration::from_secs(5);

/// A tab that is attached.
#[derive(Clone)]
pub struct AttachedTab {
    pub id: String,
    pub session: String,
}

impl super::Pages {
    /// Returns the id of the current tab, for a client that is about to attach to every tab. That
    /// client would wait without end for a tab that cannot answer, so such a tab is an error.
    pub async fn tab_for_client(&self) -> Result<String, Error> {
        let current = self.lock().await?.tab().await?.id;
        let mut changes = self.state.subscribe();
        let answered = changes.wait_for(|state| {
            !matches!(state.obstacle_to_attaching(), Some(Error::AwaitingServer(_)))
        });
        let _ = timeout(NEXT_PAGE_TIMEOUT * self.slowness, answered).await;
        self.state.borrow().obstacle_to_attaching().map_or(Ok(current), Err)
    }

    /// Brings a tab to the front, and makes it the current one.
    pub async fn select_tab(&self, id: &str) -> Result<(), Error> {
        self.lock().await?.select_tab(id).await
    }
}

impl PagesGuard<'_> {
    /// Returns the current tab. Until the agent has one with a page in it, that is the newest such
    /// tab, so that it sees what another client has opened.
    pub async fn tab(&mut self) -> Result<AttachedTab, Error> {
        let id = match self.current_id() {
            Some(id) => id,
            None => self.open_tab().await?,
        };
        if self.pages.state.borrow().tab(&id).is_some_and(|tab| tab.url != BLANK) {
            self.make_current(&id);
        }
        self.attached_tab(id).await
    }

    /// Returns any open tab, without making it the current one.
    pub async fn attached_tab(&self, id: String) -> Result<AttachedTab, Error> {
        let known = self.pages.state.borrow().tab(&id).map(|tab| tab.session.clone());
        let session = match known.ok_or(Error::TabClosed)? {
            Some(session) => session,
            None => self.attach(&id, &id).await?,
        };
        Ok(AttachedTab { id, session })
    }

    pub fn make_current(&self, id: &str) {
        self.pages.relay.select_tab(id, Role::Service);
    }

    fn current_id(&self) -> Option<String> {
        let selected = self.pages.tab_list.borrow().selected().map(String::from);
        let state = self.pages.state.borrow();
        let chosen = selected.and_then(|id| state.tab(&id));
        let newest = || state.tabs.iter().rfind(|tab| tab.url != BLANK).or(state.tabs.last());
        Some(chosen.or_else(newest)?.id.clone())
    }

    /// Attaches to a tab, or to a frame of it that has a process of its own.
    pub async fn attach(&self, tab: &str, target: &str) -> Result<String, Error> {
        let session = self.pages.cdp.attach(target).await?;
        self.pages.state.send_modify(|state| match state.tab_mut(target) {
            Some(tab) => tab.session = Some(session.clone()),
            None => drop(state.frame_sessions.insert(session.clone(), tab.into())),
        });
        let context = self.pages.state.borrow().tab(tab).map(|tab| tab.context.clone());
        clipboard::allow_copying(&self.pages.cdp, &context.unwrap_or_default()).await;
        let buffers = json!({
            "maxTotalBufferSize": MAX_TAB_BODIES,
            "maxResourceBufferSize": MAX_BODY,
            "maxPostDataSize": MAX_KEPT_BODY,
            // Bodies would otherwise go with the renderer, at the next navigation.
            "enableDurableMessages": true,
        });
        // None of these commands is awaited, since a page that is blocked answers none.
        let settings = [
            ("Page.enable", json!({})),
            ("Runtime.enable", json!({})),
            ("Log.enable", json!({})),
            ("Network.enable", buffers),
            ("Page.setInterceptFileChooserDialog", json!({"enabled": true})),
            ("Emulation.setFocusEmulationEnabled", json!({"enabled": true})),
        ];
        for (method, params) in settings {
            self.pages.cdp.notify(&session, method, params).await;
        }
        // A tab that is not attached yet has a size only if it was resized before a server restart.
        let size = self.pages.tab_list.borrow().size(target);
        if let Some(size) = size {
            self.pages.cdp.notify(&session, SET_METRICS, device_metrics(size)).await;
        }
        Ok(session)
    }

    pub async fn resize(&self, tab: &AttachedTab, size: TabSize) -> Result<(), Error> {
        self.call(&tab.session, SET_METRICS, device_metrics(size)).await?;
        self.pages.relay.remember_tab_size(&tab.id, size);
        Ok(())
    }

    /// Closes the tabs that were not among `earlier`, and have opened only to download something.
    pub async fn close_download_tabs(&self, earlier: &[String]) -> Result<(), Error> {
        let is_new = |tab: &&TabState| !earlier.contains(&tab.id);
        // A tab has no URL until its first response turns out to be a page.
        let is_undecided = |tab: &TabState| tab.url.is_empty() && !tab.has_downloaded;
        let mut changes = self.pages.state.subscribe();
        let decided = changes.wait_for(|state| !state.tabs.iter().filter(is_new).any(is_undecided));
        let _ = timeout(NEW_TAB_TIMEOUT * self.pages.slowness, decided).await;

        let selected = self.pages.tab_list.borrow().selected().map(String::from);
        let is_leftover = |tab: &&TabState| {
            let is_blank = tab.url.is_empty() || tab.url == BLANK;
            is_blank && tab.has_downloaded && selected.as_ref() != Some(&tab.id)
        };
        let leftovers: Vec<_> = {
            let state = self.pages.state.borrow();
            state.tabs.iter().filter(is_new).filter(is_leftover).map(|tab| tab.id.clone()).collect()
        };
        for id in leftovers {
            match self.close_tab(&id).await {
                // Full Chromium closes such a tab by itself.
                Err(error) if error.is_refusal() => {}
                outcome => outcome?,
            }
        }
        Ok(())
    }

    async fn close_tab(&self, id: &str) -> Result<(), Error> {
        self.call("", "Target.closeTarget", json!({"targetId": id})).await?;
        let _ = self.pages.state.subscribe().wait_for(|state| state.tab(id).is_none()).await;
        Ok(())
    }

    pub fn tab_ids(&self) -> Vec<String> {
        self.pages.state.borrow().tabs.iter().map(|tab| tab.id.clone()).collect()
    }

    pub async fn tabs(&self) -> Vec<glovebox_api::page::Tab> {
        if let Ok(targets) = self.call("", "Target.getTargets", json!({})).await {
            self.pages.state.send_modify(|state| state.retitle(&targets));
        }
        let current = self.current_id();
        let state = self.pages.state.borrow();
        let describe = |(index, tab): (usize, &TabState)| glovebox_api::page::Tab {
            index,
            url: tab.url.clone(),
            title: tab.title.clone(),
            current: current.as_ref() == Some(&tab.id),
        };
        state.tabs.iter().enumerate().map(describe).collect()
    }

    pub async fn change_tabs(
        &mut self,
        action: TabAction,
        index: Option<usize>,
    ) -> Result<(), Error> {
        let ids = self.tab_ids();
        let no_such = || {
            Error::Invalid(format!("index must be that of one of the {} tabs, from 0", ids.len()))
        };
        let named = index.map(|index| ids.get(index).cloned().ok_or_else(no_such)).transpose()?;
        match action {
            TabAction::List => {}
            TabAction::New => self.make_current(&self.open_tab().await?),
            TabAction::Select => self.select_tab(&named.ok_or_else(no_such)?).await?,
            TabAction::Close => {
                let id = named.or(self.current_id()).ok_or_else(no_such)?;
                self.close_tab(&id).await?;
            }
        }
        Ok(())
    }

    pub async fn select_tab(&self, id: &str) -> Result<(), Error> {
        self.call("", "Target.activateTarget", json!({"targetId": id})).await?;
        self.make_current(id);
        Ok(())
    }

    async fn open_tab(&self) -> Result<String, Error> {
        Ok(text(
            &self.call("", "Target.createTarget", json!({"url": BLANK})).await?["targetId"],
            128,
        ))
    }
}

fn device_metrics(TabSize { width, height }: TabSize) -> Value {
    json!({"width": width, "height": height, "deviceScaleFactor": 0, "mobile": false})
}
