//! Runs the task that owns a [`Screen`](super::Screen), and decides which tab is shown and who acts
//! in it.

use std::sync::Arc;
use std::time::Duration;

use glovebox_api::page::CallError;
use serde_json::{Value, json};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep_until};

use super::events::{MAX_ID, ScreenEvent};
use super::input::{self, InputSession};
use super::model::{ControllerView, Notice, PageState, Phase, Tab, View, ViewerInput};
use super::screencast::Screencast;
use super::{FrameSink, ScreenClient, ScreenCommand};
use crate::address::without_login;
use crate::bounded::{shorten, text};
use crate::page::complete_url;

const BLANK: &str = "about:blank";
const MAX_TABS: usize = 100;
const MAX_URL: usize = 4000;

/// The tabs are read this soon after a change, and this often anyway, since a new title has no event.
const TAB_REFRESH_DELAY: Duration = Duration::from_millis(30);
const TAB_REFRESH_INTERVAL: Duration = Duration::from_secs(1);

/// An agent that works in two tabs at once is followed in each for at least this long.
const MIN_TAB_TIME: Duration = Duration::from_millis(400);

/// A pop-up that opens this soon after a click or Enter is what the person has asked for. Any other
/// must not take their view, and with it what they are typing.
const POP_UP_WINDOW: Duration = Duration::from_secs(3);

pub struct ScreenTask {
    client: Arc<ScreenClient>,
    sink: Arc<dyn FrameSink>,
    shown: watch::Sender<View>,
    control: watch::Receiver<Option<u64>>,
    active_target: watch::Receiver<String>,
    view: View,
    screencast: Option<Screencast>,
    input: Option<InputSession>,
    /// The tab that the agent or the person has chosen last.
    wanted: String,
    switched: Instant,
    pressed: Option<Instant>,
    next_tab_refresh: Instant,
    notices: u64,
}

impl ScreenTask {
    pub fn new(
        client: Arc<ScreenClient>,
        sink: Arc<dyn FrameSink>,
        shown: watch::Sender<View>,
        control: watch::Receiver<Option<u64>>,
    ) -> Self {
        let active_target = client.relay.active_target();
        let now = Instant::now();
        let wanted = active_target.borrow().clone();

        Self {
            pressed: None,
            client,
            sink,
            shown,
            control,
            active_target,
            view: View::default(),
            screencast: None,
            input: None,
            wanted,
            switched: now,
            next_tab_refresh: now,
            notices: 0,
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
                Ok(()) = dialogs.changed() => {
                    self.view.page.dialog = self.client.relay.dialog_in(&self.view.current);
                    Ok(())
                }
                command = commands.recv() => match command {
                    Some(command) => self.execute(command).await,
                    None => break,
                },
                Some(event) = events.recv() => {
                    self.on_event(event).await;
                    Ok(())
                }
                Ok(()) = self.active_target.changed() => {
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
            if *self.shown.borrow() != self.view {
                self.shown.send_replace(self.view.clone());
            }
        }
        if let Some(screencast) = self.screencast {
            screencast.stop(&self.client).await;
        }
        if let Some(input) = self.input {
            input.detach(&self.client).await;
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

    fn has_person(&self) -> bool {
        self.control.borrow().is_some()
    }

    fn refresh_tabs_soon(&mut self) {
        self.next_tab_refresh = self.next_tab_refresh.min(Instant::now() + TAB_REFRESH_DELAY);
    }

    /// Reads the tabs, and shows the right one.
    async fn refresh_tabs(&mut self) -> Result<(), CallError> {
        self.next_tab_refresh = Instant::now() + TAB_REFRESH_INTERVAL;
        let tabs = tabs(&self.client, &self.view.tabs).await?;
        let active_target = self.active_target.borrow().clone();
        if self.has_person() && self.screencast.is_some() {
            self.follow_person(&tabs);
        } else if tabs.iter().any(|tab| tab.id == active_target) {
            self.wanted = active_target;
        }
        let next = followed(&tabs, &self.wanted).map(|tab| tab.id.clone()).unwrap_or_default();
        self.view.tabs = tabs;
        if next != self.view.current || self.screencast.is_none() {
            self.show(next).await?;
        }
        self.view.page.dialog = self.client.relay.dialog_in(&self.view.current);
        let [previous, next] = self.history().await?;
        self.view.page.can_go_back = previous.is_some();
        self.view.page.can_go_forward = next.is_some();
        Ok(())
    }

    /// Goes into a pop-up that the person has opened, and back when it closes.
    fn follow_person(&mut self, tabs: &[Tab]) {
        let known = &self.view.tabs;
        let current = &self.view.current;
        let is_among = |tabs: &[Tab], id: &str| tabs.iter().any(|tab| tab.id == id);
        let was_asked_for = |tab: &&Tab| {
            tab.opener == *current
                && !is_among(known, &tab.id)
                && self.pressed.is_some_and(|at| at.elapsed() < POP_UP_WINDOW)
        };
        let closed = known.iter().find(|tab| tab.id == self.wanted && !is_among(tabs, &tab.id));
        let next =
            tabs.iter().rfind(was_asked_for).map(|tab| &tab.id).or(closed.map(|tab| &tab.opener));
        self.wanted = next.unwrap_or(&self.wanted).clone();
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
        self.update_control().await
    }

    async fn update_control(&mut self) -> Result<(), CallError> {
        let turn = *self.control.borrow_and_update();
        self.view.controller = ControllerView { turn, ..ControllerView::default() };
        self.view.page.is_loading = false;
        if let Some(input) = self.input.take() {
            input.detach(&self.client).await;
        }
        self.refresh_tabs_soon();
        if turn.is_some() {
            self.wanted.clone_from(&self.view.current);
            self.input = Some(InputSession::attach(&self.client, &self.view.current).await?);
        }
        Ok(())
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
        match (event, &mut self.screencast, &mut self.input) {
            (ScreenEvent::Frame { session, run, page_size, is_new }, Some(screencast), _)
                if session == screencast.session =>
            {
                screencast.on_frame(&self.client, run, page_size, is_new).await;
            }
            (ScreenEvent::TabsChanged, screencast, _) => {
                screencast.iter_mut().for_each(Screencast::schedule_restart);
                self.refresh_tabs_soon();
            }
            (ScreenEvent::Loading { frame, is_loading }, ..) if frame == self.view.current => {
                self.view.page.is_loading = is_loading;
                self.refresh_tabs_soon();
            }
            (ScreenEvent::Crashed { session, has_crashed }, Some(screencast), _)
                if session == screencast.session =>
            {
                self.view.page.has_crashed = has_crashed
            }

            (ScreenEvent::FrameSession(session), _, Some(_)) => {
                InputSession::prepare(&self.client, &session).await
            }
            (ScreenEvent::World(world), _, Some(input)) => input.add_world(world),
            (ScreenEvent::Cursor(shape), _, Some(_)) => self.view.controller.cursor = shape,
            (ScreenEvent::Notice(notice, remote), _, Some(input)) => {
                match notice {
                    Notice::Select { .. } => input.select = Some(remote),
                    Notice::FileChooser { .. } => input.chooser = Some(remote),
                    _ => {}
                }
                self.show_notice(notice);
            }
            _ => {}
        }
    }

    fn show_notice(&mut self, notice: Notice) {
        self.notices += 1;
        self.view.controller.notice = Some((self.notices, Arc::new(notice)));
    }

    async fn execute(&mut self, command: ScreenCommand) -> Result<(), CallError> {
        if matches!(command, ScreenCommand::ViewerInput(ViewerInput::NewTab {}))
            && self.has_person()
        {
            return self.open_tab().await;
        }
        let (Some(screencast), Some(input)) = (&self.screencast, &mut self.input) else {
            return Ok(());
        };
        let viewer_input = match command {
            ScreenCommand::Files(paths) => {
                input.give_files(&self.client, paths).await;
                return Ok(());
            }
            ScreenCommand::ViewerInput(viewer_input) => viewer_input,
        };
        match &viewer_input {
            ViewerInput::Mouse { phase: Phase::Up, .. }
            | ViewerInput::Touch { phase: Phase::Up, .. } => {
                self.pressed = Some(Instant::now());
            }
            ViewerInput::Key { key, down: true, .. } => {
                self.pressed = matches!(key.as_str(), "Enter" | " ").then(Instant::now);
            }
            _ => {}
        }
        if let Some((method, params)) = input::command(&viewer_input, screencast.page_size) {
            // A blocked page would get all of it at once, later.
            if self.view.page.dialog.is_none() {
                self.client.notify(&input.session, method, params).await;
            }
            return Ok(());
        }
        let session = screencast.session.clone();
        let (method, params) = match viewer_input {
            ViewerInput::Choose { index } => {
                input.choose(&self.client, index).await;
                return Ok(());
            }
            ViewerInput::Navigate { url } => match web_address(&url) {
                Some(url) => ("Page.navigate", json!({"url": url})),
                None => {
                    self.show_notice(Notice::Error {
                        detail: "Only http and https addresses can be opened.",
                    });
                    return Ok(());
                }
            },
            ViewerInput::Back {} | ViewerInput::Forward {} => {
                let entry = self.history().await?
                    [usize::from(matches!(viewer_input, ViewerInput::Forward {}))];
                ("Page.navigateToHistoryEntry", json!({"entryId": entry}))
            }
            ViewerInput::Reload {} => ("Page.reload", json!({})),
            ViewerInput::Stop {} => ("Page.stopLoading", json!({})),
            ViewerInput::Dialog { accept, text } => {
                self.client.relay.answer_dialog(&self.view.current, accept, &text);
                return Ok(());
            }
            ViewerInput::SelectTab { id } => {
                self.wanted = id;
                return self.refresh_tabs().await;
            }
            ViewerInput::CloseTab { id } if self.view.tabs.len() > 1 => {
                self.client.notify("", "Target.closeTarget", json!({"targetId": id})).await;
                return Ok(());
            }
            _ => return Ok(()),
        };
        self.client.notify(&session, method, params).await;
        Ok(())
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
        self.wanted = text(&opened["targetId"], MAX_ID);
        self.refresh_tabs().await
    }
}

/// Returns the browser's tabs: those that are `known` in their old order, and then the rest.
pub async fn tabs(client: &ScreenClient, known: &[Tab]) -> Result<Vec<Tab>, CallError> {
    let answer =
        client.call("", "Target.getTargets", json!({"filter": [{"type": "page"}]})).await?;
    let tab = |target: &Value| Tab {
        id: text(&target["targetId"], MAX_ID),
        title: text(&target["title"], 200),
        url: shorten(&without_login(target["url"].as_str().unwrap_or_default()), MAX_URL),
        context: text(&target["browserContextId"], MAX_ID),
        opener: text(&target["openerId"], MAX_ID),
    };
    let all = answer["targetInfos"].as_array().into_iter().flatten();
    let mut tabs: Vec<_> =
        all.filter(|target| target["subtype"].is_null()).take(MAX_TABS).map(tab).collect();
    tabs.sort_by_key(|tab| known.iter().position(|old| old.id == tab.id).unwrap_or(usize::MAX));
    Ok(tabs)
}

/// Returns the tab `wanted`, or else the newest that has a page in it.
pub fn followed<'a>(tabs: &'a [Tab], wanted: &str) -> Option<&'a Tab> {
    let newest = || tabs.iter().rfind(|tab| tab.url != BLANK).or(tabs.last());
    tabs.iter().find(|tab| tab.id == wanted).or_else(newest)
}

fn web_address(typed: &str) -> Option<String> {
    let url = complete_url(typed.trim());
    let scheme = url.split(':').next()?.to_ascii_lowercase();
    (url == BLANK || scheme == "http" || scheme == "https").then_some(url)
}
