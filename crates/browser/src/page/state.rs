//! Tracks the browser's tabs from its events. It does no I/O.

use std::collections::HashMap;

use glovebox_api::page::{Dialog, Error};
use serde_json::Value;
use tokio::time::Instant;

use super::logs::Logs;
use crate::address::without_login;
use crate::bounded::text;
use crate::cdp::Event;

/// The most tabs, frame sessions, and requests of one tab, that are followed.
const MAX_FOLLOWED: usize = 1000;
const MAX_ID: usize = 128;
const MAX_TITLE: usize = 1000;

#[derive(Default)]
pub struct State {
    /// The open tabs, oldest first.
    pub tabs: Vec<TabState>,
    /// The tab of each session that belongs to a frame in a process of its own.
    pub frame_sessions: HashMap<String, String>,
    pub logs: Logs,
}

#[derive(Default)]
pub struct TabState {
    /// The tab's id, which is also the id of its top frame.
    pub id: String,
    pub url: String,
    pub title: String,
    pub session: Option<String>,
    pub dialog: Option<Dialog>,
    pub chooser: Option<Chooser>,
    /// What the page has put into a drag that is under way.
    pub drag: Option<Value>,
    pub loading: Loading,
    pub has_crashed: bool,
    /// When each unanswered request that may change the page began.
    pub requests: HashMap<String, Instant>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Loading {
    /// A navigation has begun, and its document is not parsed yet.
    Document,
    /// Images and the like are still coming.
    Resources,
    #[default]
    Done,
}

#[derive(Clone)]
pub struct Chooser {
    pub session: String,
    pub node: Value,
    pub takes_many: bool,
}

impl State {
    pub fn tab(&self, id: &str) -> Option<&TabState> {
        self.tabs.iter().find(|tab| tab.id == id)
    }

    pub fn tab_mut(&mut self, id: &str) -> Option<&mut TabState> {
        self.tabs.iter_mut().find(|tab| tab.id == id)
    }

    /// Returns why a tab cannot answer, if it cannot.
    pub fn blocking_error(&self, id: &str) -> Option<Error> {
        match self.tab(id) {
            None => Some(Error::TabClosed),
            Some(tab) if tab.has_crashed => Some(Error::Crashed),
            Some(tab) => tab.dialog.clone().map(Error::DialogOpen),
        }
    }

    pub fn on_event(&mut self, event: &Event) {
        let Event { method, params, session } = event;
        match method.as_str() {
            "Target.targetCreated" | "Target.targetInfoChanged" => {
                self.describe(&params["targetInfo"])
            }
            "Target.targetDestroyed" => self.tabs.retain(|tab| params["targetId"] != *tab.id),
            "Target.detachedFromTarget" => {
                drop(self.frame_sessions.remove(&text(&params["sessionId"], MAX_ID)))
            }
            _ => {
                if self.begins_navigation(event) {
                    self.logs.begin_navigation();
                }
                self.logs.on_event(event);
                let owner = self.frame_sessions.get(session);
                let is_owner = |tab: &&mut TabState| {
                    tab.session.as_ref() == Some(session) || owner == Some(&tab.id)
                };
                self.tabs.iter_mut().filter(is_owner).for_each(|tab| tab.on_event(event));
            }
        }
    }

    /// Returns whether the event is the first request of a tab's next page.
    fn begins_navigation(&self, Event { method, params, .. }: &Event) -> bool {
        method == "Network.requestWillBeSent"
            && params["type"] == "Document"
            && params["redirectResponse"].is_null()
            && self.tabs.iter().any(|tab| params["frameId"] == *tab.id)
    }

    /// Takes in the answer to `Target.getTargets`, since a new title has no event.
    pub fn retitle(&mut self, targets: &Value) {
        for target in targets["targetInfos"].as_array().into_iter().flatten() {
            if let Some(tab) = self.tab_mut(&text(&target["targetId"], MAX_ID)) {
                tab.title = text(&target["title"], MAX_TITLE);
            }
        }
    }

    fn describe(&mut self, target: &Value) {
        let id = text(&target["targetId"], MAX_ID);
        if self.tab(&id).is_none() && self.tabs.len() < MAX_FOLLOWED && target["type"] == "page" {
            self.tabs.push(TabState { id: id.clone(), ..TabState::default() });
        }
        if let Some(tab) = self.tab_mut(&id) {
            tab.url = without_login(&text(&target["url"], 8000));
            tab.title = text(&target["title"], MAX_TITLE);
        }
    }
}

impl TabState {
    fn on_event(&mut self, Event { method, params, session }: &Event) {
        let is_top = params["frameId"] == *self.id;
        let is_own = self.session.as_ref() == Some(session);
        match method.as_str() {
            "Page.frameRequestedNavigation" if is_top && params["disposition"] == "currentTab" => {
                self.loading = Loading::Document;
            }
            "Page.frameStartedLoading" if is_top => self.loading = Loading::Document,
            "Page.domContentEventFired" if is_own => {
                self.loading = self.loading.max(Loading::Resources)
            }
            "Page.frameStoppedLoading" | "Page.navigatedWithinDocument" if is_top => {
                self.loading = Loading::Done
            }
            "Page.downloadWillBegin" if is_top => self.loading = Loading::Done,
            "Page.frameNavigated" if params["frame"]["id"] == *self.id => {
                self.chooser = None;
                self.requests.clear();
            }
            "Page.javascriptDialogOpening" => {
                let kinds = ["confirm", "prompt", "beforeunload"];
                self.dialog = Some(Dialog {
                    r#type: kinds
                        .into_iter()
                        .find(|kind| params["type"] == *kind)
                        .unwrap_or("alert"),
                    message: text(&params["message"], 4000),
                    default_value: text(&params["defaultPrompt"], 1000),
                });
            }
            "Page.javascriptDialogClosed" => {
                let was_leaving =
                    self.dialog.take().is_some_and(|dialog| dialog.r#type == "beforeunload");
                if was_leaving && params["result"] == false {
                    self.loading = Loading::Done;
                }
            }
            "Page.fileChooserOpened" => {
                let node = params["backendNodeId"].as_i64().into();
                let takes_many = params["mode"] == "selectMultiple";
                self.chooser = Some(Chooser { session: session.clone(), node, takes_many });
            }
            "Input.dragIntercepted" => self.drag = Some(params["data"].clone()),
            "Inspector.targetCrashed" if is_own => self.has_crashed = true,
            "Inspector.targetReloadedAfterCrash" if is_own => self.has_crashed = false,
            "Network.requestWillBeSent" => {
                let matters = ["Document", "Fetch", "XHR", "Script", "Stylesheet"]
                    .iter()
                    .any(|kind| params["type"] == *kind);
                if matters && self.requests.len() < MAX_FOLLOWED {
                    self.requests.insert(text(&params["requestId"], MAX_ID), Instant::now());
                }
            }
            // A frame that moves to another process never reports the end of its document here.
            "Network.responseReceived" if params["type"] != "Document" => {}
            "Network.responseReceived" | "Network.loadingFinished" | "Network.loadingFailed" => {
                self.requests.remove(&text(&params["requestId"], MAX_ID));
            }
            _ => {}
        }
    }
}
