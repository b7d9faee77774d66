//! Tracks the browser's tabs from its events. It does no I/O.

use std::collections::HashMap;
use std::time::Duration;

use glovebox_api::page::{Dialog, Error};
use serde_json::Value;
use tokio::time::Instant;

use super::logs::Console;
use super::traffic::{LoggedRequest, Traffic};
use crate::address::without_login;
use crate::bounded::{shorten, text};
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
    pub console: Console,
    pub traffic: Traffic,
    /// The URLs of the requests that the proxy holds for approval. Each may be cut, and has no query.
    pub held_urls: Vec<String>,
}

#[derive(Default)]
pub struct TabState {
    /// The tab's id, which is also the id of its top frame.
    pub id: String,
    pub url: String,
    pub title: String,
    /// The id of the tab's browser context.
    pub context: String,
    pub session: Option<String>,
    pub dialog: Option<Dialog>,
    pub chooser: Option<Chooser>,
    /// What the page has put into a drag that is under way.
    pub drag: Option<Value>,
    pub loading: Loading,
    pub has_crashed: bool,
    /// When each unanswered request that may change the page began.
    pub requests: HashMap<String, Instant>,
    /// The latest request for a page of the tab's top frame.
    pub page_request: PageRequest,
    /// The latest HTTP login challenge since that request.
    pub challenge: Option<Challenge>,
    unmatched_refusal: Option<Refusal>,
    /// This is set once the tab has started a download.
    pub has_downloaded: bool,
}

#[derive(Default)]
pub struct PageRequest {
    id: String,
    pub is_unanswered: bool,
    /// The browser's error code, if the page could not be loaded.
    pub error: Option<String>,
}

/// A server's demand for a user name and password.
#[derive(Clone)]
pub struct Challenge {
    /// The URL that was refused, with any credentials in it masked.
    pub url: String,
    /// The value of the `WWW-Authenticate` header, unless the browser withholds that.
    pub demand: Option<String>,
    /// This is set if the request was for the tab's page, and not for a part of it.
    pub is_for_page: bool,
}

/// A response that demands a login. The network process reports it, and a busy renderer may report
/// the request only afterwards.
struct Refusal {
    request_id: String,
    demand: String,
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
            Some(tab) => tab.dialog.clone().map(Error::DialogOpen).or_else(|| {
                self.held_page(id).map(|request| Error::AwaitingApproval(request.label()))
            }),
        }
    }

    /// Returns why one of the tabs cannot answer a client that attaches to it.
    pub fn obstacle_to_attaching(&self) -> Option<Error> {
        self.tabs.iter().filter(|tab| !tab.has_crashed).find_map(|tab| {
            self.blocking_error(&tab.id)
                .or_else(|| Some(Error::AwaitingServer(self.awaited_page(&tab.id)?.label())))
        })
    }

    /// Returns the request for the tab's next page, while that waits for approval.
    pub fn held_page(&self, id: &str) -> Option<&LoggedRequest> {
        let awaited = self.awaited_page(id)?;
        self.held_urls.iter().any(|url| awaited.summary.url.starts_with(url)).then_some(awaited)
    }

    /// Returns the request for the tab's next page, while that has no response.
    pub fn awaited_page(&self, id: &str) -> Option<&LoggedRequest> {
        let awaited = Some(&self.tab(id)?.page_request).filter(|request| request.is_unanswered)?;
        self.traffic.requests().rfind(|request| request.id == awaited.id)
    }

    /// Returns the tab's login challenge. Full Chromium reports none for a script's request, and only
    /// holds that request, so an unanswered one stands in.
    pub fn possible_challenge(&self, id: &str) -> Option<Challenge> {
        let tab = self.tab(id)?;
        let is_held =
            |one: &&LoggedRequest| tab.requests.contains_key(&one.id) && one.is_unanswered();
        tab.challenge.clone().or_else(|| {
            let url = self.traffic.requests().rfind(is_held)?.summary.url.clone();
            Some(Challenge { url, demand: None, is_for_page: false })
        })
    }

    /// Returns why a tab has not answered within `limit`. A synchronous request blocks a page too.
    pub fn explain_silence(&self, id: &str, limit: Duration) -> Error {
        let is_blocking = |request: &&LoggedRequest| {
            let is_own = self.tab(id).is_some_and(|tab| tab.requests.contains_key(&request.id));
            is_own && request.is_unanswered() && request.summary.method != "GET"
        };
        match self.awaited_page(id).or_else(|| self.traffic.requests().rfind(is_blocking)) {
            Some(request) => Error::AwaitingServer(request.label()),
            None => Error::Unresponsive(limit),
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
            "Browser.downloadWillBegin" => {
                if let Some(tab) = self.tab_mut(&text(&params["frameId"], MAX_ID)) {
                    tab.has_downloaded = true;
                }
            }
            _ => {
                if self.begins_navigation(event) {
                    self.console.begin_navigation();
                    self.traffic.begin_navigation();
                }
                self.console.on_event(event);
                self.traffic.on_event(event);
                let owner = self.frame_sessions.get(session);
                let is_owner = |tab: &&mut TabState| {
                    tab.session.as_ref() == Some(session) || owner == Some(&tab.id)
                };
                if let Some(tab) = self.tabs.iter_mut().find(is_owner) {
                    tab.on_event(event);
                    tab.follow_page_request(event);
                    tab.note_challenge(event, &self.traffic);
                }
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
            tab.context = text(&target["browserContextId"], MAX_ID);
            tab.url = without_login(&text(&target["url"], 8000));
            tab.title = text(&target["title"], MAX_TITLE);
        }
    }
}

impl Refusal {
    /// Reads an event that comes even when the browser withholds the response to ask for a login.
    fn reported_by(Event { method, params, .. }: &Event) -> Option<Self> {
        if method != "Network.responseReceivedExtraInfo" || params["statusCode"] != 401 {
            return None;
        }
        let headers = params["headers"].as_object()?.iter();
        let mut demands = headers
            .filter(|(name, _)| name.eq_ignore_ascii_case("www-authenticate"))
            .flat_map(|(_, values)| values.as_str().unwrap_or_default().lines());
        let takes_password = |demand: &&str| {
            let scheme = demand.split(' ').next().unwrap_or_default().to_ascii_lowercase();
            ["basic", "digest", "ntlm"].contains(&scheme.as_str())
        };
        let demand = demands.find(takes_password)?.split(',').next()?;
        Some(Self { request_id: text(&params["requestId"], MAX_ID), demand: shorten(demand, 100) })
    }
}

impl TabState {
    fn follow_page_request(&mut self, Event { method, params, .. }: &Event) {
        let is_top = params["frameId"] == *self.id;
        let is_same = params["requestId"] == *self.page_request.id;
        match method.as_str() {
            "Network.requestWillBeSent" if is_top && params["type"] == "Document" => {
                let id = text(&params["requestId"], MAX_ID);
                let error = self.page_request.error.take();
                self.page_request = PageRequest { id, is_unanswered: true, error };
                self.challenge = None;
            }
            "Network.responseReceived" if is_same => self.page_request.is_unanswered = false,
            "Network.loadingFailed" if is_same => {
                self.page_request.is_unanswered = false;
                // A download or a cancelled navigation leaves the earlier page in place.
                if params["canceled"] != true {
                    self.page_request.error = Some(text(&params["errorText"], 200));
                }
            }
            "Page.frameStoppedLoading" if is_top => self.page_request.is_unanswered = false,
            _ => {}
        }
    }

    fn note_challenge(&mut self, event: &Event, traffic: &Traffic) {
        match Refusal::reported_by(event) {
            Some(refusal) => self.unmatched_refusal = Some(refusal),
            None if event.method == "Network.requestWillBeSent" => {}
            None => return,
        }
        let Some(refusal) = &self.unmatched_refusal else { return };
        let Some(request) = traffic.requests().rfind(|request| request.id == refusal.request_id)
        else {
            return;
        };
        if !self.challenge.as_ref().is_some_and(|earlier| earlier.is_for_page) {
            self.challenge = Some(Challenge {
                url: request.summary.url.clone(),
                demand: Some(refusal.demand.clone()),
                is_for_page: request.id == self.page_request.id,
            });
        }
        self.unmatched_refusal = None;
    }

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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_challenge_is_noted_whether_its_request_is_reported_before_or_after_it() {
        let event =
            |method: &str, params| Event { method: method.into(), params, session: "S".into() };
        let request = event(
            "Network.requestWillBeSent",
            json!({"requestId": "7", "type": "Fetch", "request": {"url": "http://a.test/x"}}),
        );
        let headers = json!({"WWW-Authenticate": "Basic realm=Staff"});
        let response = event(
            "Network.responseReceivedExtraInfo",
            json!({"requestId": "7", "statusCode": 401, "headers": headers}),
        );
        for events in [[&request, &response], [&response, &request]] {
            let tab = TabState { id: "T".into(), session: Some("S".into()), ..TabState::default() };
            let mut state = State { tabs: vec![tab], ..State::default() };
            events.into_iter().for_each(|event| state.on_event(event));

            let challenge = state.tabs[0].challenge.as_ref().expect("the tab has a challenge");
            assert_eq!(challenge.url, "http://a.test/x");
            assert_eq!(challenge.demand.as_deref(), Some("Basic realm=Staff"));
        }
    }
}
