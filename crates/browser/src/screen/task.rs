//! Runs the task that owns a [`Screen`](super::Screen), and decides which tab is shown and who acts
//! in it.

use std::sync::Arc;
use std::time::Duration;

use glovebox_api::page::CallError;
use serde_json::{Value, json};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep_until};

use super::events::{MAX_ID, ScreenEvent, TabEvent};
use super::model::{ControllerView, Notice, PageState, Tab, View, ViewerInput};
use super::screencast::Screencast;
use super::takeover::Takeover;
use super::{FrameSink, ScreenClient, ScreenCommand};
use crate::address::without_login;
use crate::bounded::{shorten, text};
use crate::page::complete_url;
use crate::relay::{Role, TabList};

const BLANK: &str = "about:blank";
const MAX_TABS: usize = 100;
const MAX_URL: usize = 4000;

/// The tabs are read this soon after a change, and this often anyway, since a new title has no event.
const TAB_REFRESH_DELAY: Duration = Duration::from_millis(30);
const TAB_REFRESH_INTERVAL: Duration = Duration::from_secs(1);

/// An agent that works in two tabs at once is followed in each for at least this long.
const MIN_TAB_TIME: Duration = Duration::from_millis(400);

/// A page that has neither closed nor asked back after this long is hung.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);

pub struct ScreenTask {
    client: Arc<ScreenClient>,
    sink: Arc<dyn FrameSink>,
    shown: watch::Sender<View>,
    control: watch::Receiver<Option<u64>>,
    view: View,
    screencast: Option<Screencast>,
    takeover: Option<Takeover>,
    /// The tab that the person has last asked to close, and when, until it asks them back.
    closing: Option<(String, Instant)>,
    switched: Instant,
    next_tab_refresh: Instant,
}

impl ScreenTask {
    pub fn new(
        client: Arc<ScreenClient>,
        sink: Arc<dyn FrameSink>,
        shown: watch::Sender<View>,
        mut control: watch::Receiver<Option<u64>>,
    ) -> Self {
        let now = Instant::now();
        // A person may already have control.
        control.mark_changed();
        Self {
            client,
            sink,
            shown,
            control,
            view: View::default(),
            screencast: None,
            takeover: None,
            closing: None,
            switched: now,
            next_tab_refresh: now,
        }
    }

    /// Runs until its screen is dropped.
    pub async fn run(
        mut self,
        mut events: mpsc::Receiver<ScreenEvent>,
        mut commands: mpsc::Receiver<ScreenCommand>,
    ) {
        let discover = json!({"discover": true, "filter": [{"type": "page"}]});
        self.client.notify("", "Target.setDiscoverTargets", discover).await;
        let mut dialogs = self.client.relay.dialog_changes();
        let mut tab_list = self.client.tab_list.clone();
        loop {
            let needs_acknowledgement =
                self.screencast.as_ref().is_some_and(Screencast::needs_acknowledgement);
            let refresh = self.screencast.as_ref().and_then(Screencast::refresh_due);
            let outcome = tokio::select! {
                biased;
                // A stream that has failed makes way for the next, whoever still holds its screen.
                () = self.sink.closed() => break,
                Ok(()) = self.control.changed() => self.update_control().await,
                () = sleep_until(self.next_tab_refresh) => self.refresh_tabs().await,
                Ok(()) = dialogs.changed() => self.update_dialogs().await,
                command = commands.recv() => match command {
                    Some(command) => self.execute(command).await,
                    None => break,
                },
                Some(event) = events.recv() => {
                    self.on_event(event).await;
                    Ok(())
                }
                Ok(()) = tab_list.changed() => {
                    self.next_tab_refresh = self.next_tab_refresh.min(self.switched + MIN_TAB_TIME);
                    Ok(())
                }
                () = self.sink.ready(), if needs_acknowledgement => self.drive_screencast(false).await,
                () = sleep_until(refresh.unwrap_or(self.next_tab_refresh)) => self.drive_screencast(refresh.is_some()).await,
            };
            // Any other error means that a tab has just closed, which the next refresh finds.
            if let Err(CallError::Gone) = outcome {
                return;
            }
            if let Some(takeover) = &self.takeover {
                takeover.describe(&mut self.view);
            }
            if *self.shown.borrow() != self.view {
                self.shown.send_replace(self.view.clone());
            }
        }
        if let Some(screencast) = self.screencast {
            screencast.stop(&self.client).await;
        }
        if let Some(takeover) = self.takeover {
            takeover.end().await;
        }
        self.client.notify("", "Target.setDiscoverTargets", json!({"discover": false})).await;
    }

    async fn drive_screencast(&mut self, restart: bool) -> Result<(), CallError> {
        match &mut self.screencast {
            Some(screencast) if restart => screencast.refresh(&self.client).await,
            Some(screencast) => screencast.acknowledge(&self.client).await,
            None => {}
        }
        Ok(())
    }

    fn refresh_tabs_soon(&mut self) {
        self.next_tab_refresh = self.next_tab_refresh.min(Instant::now() + TAB_REFRESH_DELAY);
    }

    /// Reads the tabs, and shows the current one.
    async fn refresh_tabs(&mut self) -> Result<(), CallError> {
        self.next_tab_refresh = Instant::now() + TAB_REFRESH_INTERVAL;
        let tabs = tabs(&self.client).await?;
        self.follow_person(&tabs);
        let next = current(&tabs, &self.client.tab_list.borrow()).map(|tab| tab.id.clone());
        let next = next.unwrap_or_default();
        self.view.tabs = tabs;
        if next != self.view.current || self.screencast.is_none() {
            self.show(next).await?;
        }
        let shown = &self.view.current;
        self.view.page.dialog = self.client.relay.dialog_in(shown);
        self.view.page.has_failed_to_load = self.client.tab_list.borrow().has_failed_to_load(shown);
        let [previous, next] = self.history().await?;
        self.view.page.can_go_back = previous.is_some();
        self.view.page.can_go_forward = next.is_some();
        Ok(())
    }

    /// Goes into a pop-up that the person has opened, and back when it closes.
    fn follow_person(&mut self, tabs: &[Tab]) {
        let Some(takeover) = &mut self.takeover else { return };
        takeover.forget_closed_tabs(tabs);
        let known = &self.view.tabs;
        let shown = &self.view.current;
        let is_among = |tabs: &[Tab], id: &str| tabs.iter().any(|tab| tab.id == id);
        let was_asked_for = |tab: &&Tab| {
            tab.opener == *shown && !is_among(known, &tab.id) && takeover.has_just_pressed()
        };
        let closed = known.iter().find(|tab| tab.id == *shown && !is_among(tabs, shown));
        let pop_up = tabs.iter().rfind(was_asked_for).map(|tab| &tab.id);
        if let Some(next) = pop_up.or(closed.map(|tab| &tab.opener)) {
            self.client.relay.select_tab(next, Role::Screen);
        }
    }

    async fn show(&mut self, tab: String) -> Result<(), CallError> {
        if let Some(screencast) = self.screencast.take() {
            screencast.stop(&self.client).await;
        }
        self.view.current = tab;
        self.view.page = PageState::default();
        self.switched = Instant::now();
        let side = self.sink.max_side();
        self.screencast = Some(Screencast::start(&self.client, &self.view.current, side).await?);
        self.control_shown_tab().await
    }

    /// Gives the person the tab that they see. The agent goes on there when they hand back.
    async fn control_shown_tab(&mut self) -> Result<(), CallError> {
        let shown = self.view.tabs.iter().find(|tab| tab.id == self.view.current);
        let Some((takeover, tab)) = self.takeover.as_mut().zip(shown) else { return Ok(()) };
        self.client.relay.select_tab(&tab.id, Role::Screen);
        takeover.show(tab).await
    }

    async fn update_control(&mut self) -> Result<(), CallError> {
        let turn = *self.control.borrow_and_update();
        self.refresh_tabs_soon();
        let Some(turn) = turn else {
            if let Some(takeover) = self.takeover.take() {
                takeover.end().await;
            }
            self.view.controller = ControllerView::default();
            self.view.page.is_loading = false;
            self.view.page.login = None;
            self.closing = None;
            return Ok(());
        };
        let begin = || Takeover::new(Arc::clone(&self.client), self.sink.max_side());
        self.takeover.get_or_insert_with(begin).begin_turn(turn);
        self.control_shown_tab().await
    }

    async fn update_dialogs(&mut self) -> Result<(), CallError> {
        let relay = &self.client.relay;
        self.view.page.dialog = relay.dialog_in(&self.view.current);
        match self.closing.take_if(|(tab, _)| relay.dialog_in(tab).is_some()) {
            Some((asking, _)) => self.select_tab(&asking).await,
            None => {
                self.refresh_tabs_soon();
                Ok(())
            }
        }
    }

    async fn select_tab(&mut self, id: &str) -> Result<(), CallError> {
        self.client.relay.select_tab(id, Role::Screen);
        self.refresh_tabs().await
    }

    /// Returns the ids of the history entries before and after the current one.
    async fn history(&self) -> Result<[Option<i64>; 2], CallError> {
        let Some(Screencast { session, .. }) = &self.screencast else { return Ok([None; 2]) };
        let history = self.client.call(session, "Page.getNavigationHistory", json!({})).await?;
        let at = history["currentIndex"].as_u64().unwrap_or(0) as usize;
        Ok([at.wrapping_sub(1), at.wrapping_add(1)].map(|at| history["entries"][at]["id"].as_i64()))
    }

    /// Handles an event. Events of the tab that was shown before may still be in the queue.
    async fn on_event(&mut self, event: ScreenEvent) {
        match event {
            ScreenEvent::Frame { session, run, page_size, is_new } => {
                if let Some(screencast) = &mut self.screencast
                    && screencast.session == session
                {
                    screencast.on_frame(&self.client, run, page_size, is_new).await;
                }
            }
            ScreenEvent::TabsChanged => {
                self.screencast.iter_mut().for_each(Screencast::schedule_restart);
                self.refresh_tabs_soon();
            }
            ScreenEvent::Crashed { session, has_crashed } => {
                if self.screencast.as_ref().is_some_and(|shown| shown.session == session) {
                    self.view.page.has_crashed = has_crashed;
                }
            }
            ScreenEvent::Controlled { session, event } => {
                if matches!(&event, TabEvent::Loading { frame, .. } if *frame == self.view.current)
                {
                    self.refresh_tabs_soon();
                }
                if let Some(takeover) = &mut self.takeover {
                    takeover.on_event(session, event).await;
                }
            }
        }
    }

    async fn execute(&mut self, command: ScreenCommand) -> Result<(), CallError> {
        let Some(takeover) = &mut self.takeover else { return Ok(()) };
        let input = match command {
            ScreenCommand::Files(paths) => {
                takeover.give_files(paths).await;
                return Ok(());
            }
            ScreenCommand::ViewerInput(input) => input,
        };
        match input {
            ViewerInput::NewTab {} => self.open_tab().await?,
            ViewerInput::SelectTab { id } => self.select_tab(&id).await?,
            ViewerInput::CloseTab { id } => self.close_tab(id).await?,
            ViewerInput::Navigate { url } => match web_address(&url) {
                Some(url) => self.send_to_page("Page.navigate", json!({"url": url})).await,
                None => takeover.show_notice(Notice::Error {
                    detail: "Only http and https addresses can be opened.",
                }),
            },
            ViewerInput::Back {} | ViewerInput::Forward {} => {
                let [previous, next] = self.history().await?;
                let entry = if matches!(input, ViewerInput::Back {}) { previous } else { next };
                self.send_to_page("Page.navigateToHistoryEntry", json!({"entryId": entry})).await;
            }
            ViewerInput::Reload {} => self.send_to_page("Page.reload", json!({})).await,
            ViewerInput::Stop {} => self.send_to_page("Page.stopLoading", json!({})).await,
            ViewerInput::Dialog { accept, text } => {
                self.client.relay.answer_dialog(&self.view.current, accept, &text);
            }
            input => {
                let page_size = self.screencast.as_ref().map(|screencast| screencast.page_size);
                let is_blocked = self.view.page.dialog.is_some();
                takeover.perform(input, page_size.unwrap_or_default(), is_blocked).await;
            }
        }
        Ok(())
    }

    async fn send_to_page(&self, method: &str, params: Value) {
        if let Some(screencast) = &self.screencast {
            self.client.notify(&screencast.session, method, params).await;
        }
    }

    /// Closes any tab but the last. Its page may ask first, unless a dialog blocks it or it has
    /// already ignored one request.
    async fn close_tab(&mut self, id: String) -> Result<(), CallError> {
        let tabs = &self.view.tabs;
        let tab = tabs.iter().find(|tab| tab.id == id).filter(|_| tabs.len() > 1);
        let Some((takeover, tab)) = self.takeover.as_mut().zip(tab) else { return Ok(()) };
        let asked_at = self.closing.as_ref().filter(|(other, _)| *other == id).map(|(_, at)| *at);
        let is_leaving =
            self.client.relay.dialog_in(&id).map(|dialog| dialog.kind == "beforeunload");
        if is_leaving == Some(true) || asked_at.is_some_and(|at| at.elapsed() < CLOSE_TIMEOUT) {
            return Ok(());
        }
        if is_leaving.is_some() || asked_at.is_some() {
            self.client.notify("", "Target.closeTarget", json!({"targetId": id})).await;
            return Ok(());
        }
        self.closing = Some((id, Instant::now()));
        takeover.close_page(tab).await
    }

    /// Opens a tab that shares the cookies of the tab that is shown, which may be in a client's own
    /// context.
    async fn open_tab(&mut self) -> Result<(), CallError> {
        let beside = self.view.tabs.iter().find(|tab| tab.id == self.view.current);
        let params = json!({"url": BLANK, "browserContextId": beside.map(|tab| &tab.context)});
        let opened = match self.client.call("", "Target.createTarget", params).await {
            Err(_) => self.client.call("", "Target.createTarget", json!({"url": BLANK})).await?,
            Ok(opened) => opened,
        };
        self.select_tab(&text(&opened["targetId"], MAX_ID)).await
    }
}

/// Returns the browser's tabs, oldest first.
pub async fn tabs(client: &ScreenClient) -> Result<Vec<Tab>, CallError> {
    let answer =
        client.call("", "Target.getTargets", json!({"filter": [{"type": "page"}]})).await?;
    let tab = |target: &Value| Tab {
        id: text(&target["targetId"], MAX_ID),
        title: text(&target["title"], 200),
        url: shorten(&without_login(target["url"].as_str().unwrap_or_default()), MAX_URL),
        has_dialog: client.relay.dialog_in(&text(&target["targetId"], MAX_ID)).is_some(),
        context: text(&target["browserContextId"], MAX_ID),
        opener: text(&target["openerId"], MAX_ID),
    };
    let all = answer["targetInfos"].as_array().into_iter().flatten();
    let mut tabs: Vec<_> =
        all.filter(|target| target["subtype"].is_null()).take(MAX_TABS).map(tab).collect();
    let order = client.tab_list.borrow();
    tabs.sort_by_cached_key(|tab| order.position(&tab.id));
    Ok(tabs)
}

/// Returns the tab that was worked in last. If that has closed, it returns the one that actions go
/// to, which is the selected tab or else the newest that has a page in it.
pub fn current<'a>(tabs: &'a [Tab], list: &TabList) -> Option<&'a Tab> {
    let find = |id: Option<&str>| tabs.iter().find(|tab| Some(tab.id.as_str()) == id);
    let newest = || tabs.iter().rfind(|tab| tab.url != BLANK).or(tabs.last());
    find(list.active()).or_else(|| find(list.selected())).or_else(newest)
}

fn web_address(typed: &str) -> Option<String> {
    let url = complete_url(typed.trim());
    let scheme = url.split(':').next()?.to_ascii_lowercase();
    (url == BLANK || scheme == "http" || scheme == "https").then_some(url)
}
