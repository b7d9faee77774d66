//! The task that owns a [`Screen`](super::Screen): which tab is shown, and who acts in it.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep_until};

use super::camera::Camera;
use super::hands::{self, Hands};
use super::heard::{Heard, MAX_ID};
use super::model::{Gesture, Notice, PageState, Phase, Private, Tab, View};
use super::{Audience, Line, Order};
use crate::CallError;
use crate::address::without_login;
use crate::bounded::{shorten, text};
use crate::page::complete;

const BLANK: &str = "about:blank";
const MAX_TABS: usize = 100;
const MAX_URL: usize = 4000;

/// The tabs are read this soon after a change, and this often anyway, since a new title has no event.
const SOON: Duration = Duration::from_millis(30);
const ANYWAY: Duration = Duration::from_secs(1);

/// An agent that works in two tabs at once is followed in each for at least this long.
const DWELL: Duration = Duration::from_millis(400);

/// A pop-up that opens this soon after a click or Enter is what the person has asked for. Any other
/// must not take their view, and with it what they are typing.
const POP_UP: Duration = Duration::from_secs(3);

pub struct Stage {
    line: Arc<Line>,
    audience: Arc<dyn Audience>,
    shown: watch::Sender<View>,
    control: watch::Receiver<Option<u64>>,
    driven: watch::Receiver<String>,
    view: View,
    camera: Option<Camera>,
    hands: Option<Hands>,
    /// The tab that the agent or the person has chosen last.
    wanted: String,
    switched: Instant,
    pressed: Option<Instant>,
    next_look: Instant,
    notices: u64,
}

impl Stage {
    pub fn new(
        line: Arc<Line>,
        audience: Arc<dyn Audience>,
        shown: watch::Sender<View>,
        control: watch::Receiver<Option<u64>>,
    ) -> Self {
        let driven = line.relay.driven();
        let (now, wanted) = (Instant::now(), driven.borrow().clone());
        let (view, camera, hands) = Default::default();
        let (switched, next_look, notices) = (now, now, 0);
        Self {
            pressed: None,
            line,
            audience,
            shown,
            control,
            driven,
            view,
            camera,
            hands,
            wanted,
            switched,
            next_look,
            notices,
        }
    }

    /// Runs until its screen is dropped.
    pub async fn run(
        mut self,
        mut heard: mpsc::Receiver<Heard>,
        mut orders: mpsc::Receiver<Order>,
    ) {
        let discover = json!({"discover": true, "filter": [{"type": "page"}]});
        self.line.tell("", "Target.setDiscoverTargets", discover).await;
        let mut dialogs = self.line.relay.dialog_changes();
        loop {
            let is_owed = self.camera.as_ref().is_some_and(Camera::is_owed);
            let refresh = self.camera.as_ref().and_then(Camera::refresh_due);
            let outcome = tokio::select! {
                biased;
                // A stream that has failed makes way for the next, whoever still holds its screen.
                () = self.audience.has_left() => break,
                Ok(()) = self.control.changed() => self.change_hands().await,
                () = sleep_until(self.next_look) => self.look().await,
                Ok(()) = dialogs.changed() => {
                    self.view.page.dialog = self.line.relay.dialog_in(&self.view.current);
                    Ok(())
                }
                order = orders.recv() => match order {
                    Some(order) => self.obey(order).await,
                    None => break,
                },
                Some(news) = heard.recv() => {
                    self.hear(news).await;
                    Ok(())
                }
                Ok(()) = self.driven.changed() => {
                    self.next_look = self.next_look.min(self.switched + DWELL);
                    Ok(())
                }
                () = self.audience.has_room(), if is_owed => self.film(false).await,
                () = sleep_until(refresh.unwrap_or(self.next_look)) => self.film(refresh.is_some()).await,
            };
            // Anything else is a tab that has just closed, which the next look finds.
            if let Err(CallError::Gone) = outcome {
                return;
            }
            if *self.shown.borrow() != self.view {
                self.shown.send_replace(self.view.clone());
            }
        }
        if let Some(camera) = self.camera {
            camera.stop(&self.line).await;
        }
        if let Some(hands) = self.hands {
            hands.withdraw(&self.line).await;
        }
        self.line.tell("", "Target.setDiscoverTargets", json!({"discover": false})).await;
    }

    async fn film(&mut self, afresh: bool) -> Result<(), CallError> {
        match &mut self.camera {
            Some(camera) if afresh => camera.refresh(&self.line).await,
            Some(camera) => camera.acknowledge(&self.line).await,
            None => {}
        }
        Ok(())
    }

    fn has_person(&self) -> bool {
        self.control.borrow().is_some()
    }

    fn look_soon(&mut self) {
        self.next_look = self.next_look.min(Instant::now() + SOON);
    }

    /// Reads the tabs, and shows the right one.
    async fn look(&mut self) -> Result<(), CallError> {
        self.next_look = Instant::now() + ANYWAY;
        let tabs = tabs(&self.line, &self.view.tabs).await?;
        let driven = self.driven.borrow().clone();
        if self.has_person() && self.camera.is_some() {
            self.follow_person(&tabs);
        } else if tabs.iter().any(|tab| tab.id == driven) {
            self.wanted = driven;
        }
        let next = followed(&tabs, &self.wanted).map(|tab| tab.id.clone()).unwrap_or_default();
        self.view.tabs = tabs;
        if next != self.view.current || self.camera.is_none() {
            self.show(next).await?;
        }
        self.view.page.dialog = self.line.relay.dialog_in(&self.view.current);
        let history = self.history().await?;
        (self.view.page.can_go_back, self.view.page.can_go_forward) =
            history.map(|id| id.is_some()).into();
        Ok(())
    }

    /// Goes into a pop-up that the person has opened, and back when it closes.
    fn follow_person(&mut self, tabs: &[Tab]) {
        let (known, current) = (&self.view.tabs, &self.view.current);
        let is_among = |tabs: &[Tab], id: &str| tabs.iter().any(|tab| tab.id == id);
        let was_asked_for = |tab: &&Tab| {
            tab.opener == *current
                && !is_among(known, &tab.id)
                && self.pressed.is_some_and(|at| at.elapsed() < POP_UP)
        };
        let closed = known.iter().find(|tab| tab.id == self.wanted && !is_among(tabs, &tab.id));
        let next =
            tabs.iter().rfind(was_asked_for).map(|tab| &tab.id).or(closed.map(|tab| &tab.opener));
        self.wanted = next.unwrap_or(&self.wanted).clone();
    }

    async fn show(&mut self, tab: String) -> Result<(), CallError> {
        if let Some(camera) = self.camera.take() {
            camera.stop(&self.line).await;
        }
        (self.view.current, self.view.page, self.switched) =
            (tab, PageState::default(), Instant::now());
        let side = self.audience.limits().0;
        self.camera = Some(Camera::start(&self.line, &self.view.current, side).await?);
        self.change_hands().await
    }

    async fn change_hands(&mut self) -> Result<(), CallError> {
        let turn = *self.control.borrow_and_update();
        (self.view.private, self.view.page.is_loading) =
            (Private { turn, ..Private::default() }, false);
        if let Some(hands) = self.hands.take() {
            hands.withdraw(&self.line).await;
        }
        self.look_soon();
        if turn.is_some() {
            self.wanted.clone_from(&self.view.current);
            self.hands = Some(Hands::attach(&self.line, &self.view.current).await?);
        }
        Ok(())
    }

    /// The ids of the entries before and after the present one.
    async fn history(&self) -> Result<[Option<i64>; 2], CallError> {
        let Some(Camera { session, .. }) = &self.camera else { return Ok([None; 2]) };
        let history = self.line.call(session, "Page.getNavigationHistory", json!({})).await?;
        let at = history["currentIndex"].as_u64().unwrap_or(0) as usize;
        Ok([at.wrapping_sub(1), at.wrapping_add(1)].map(|at| history["entries"][at]["id"].as_i64()))
    }

    /// News of the tab that was shown before may still be in the queue.
    async fn hear(&mut self, news: Heard) {
        match (news, &mut self.camera, &mut self.hands) {
            (Heard::Frame { session, run, page_size, is_new }, Some(camera), _)
                if session == camera.session =>
            {
                camera.heard(&self.line, run, page_size, is_new).await;
            }
            (Heard::Moved, camera, _) => {
                camera.iter_mut().for_each(Camera::doubt);
                self.look_soon();
            }
            (Heard::Loading { frame, is_loading }, ..) if frame == self.view.current => {
                self.view.page.is_loading = is_loading;
                self.look_soon();
            }
            (Heard::Crashed { session, has_crashed }, Some(camera), _)
                if session == camera.session =>
            {
                self.view.page.has_crashed = has_crashed
            }

            (Heard::FrameSession(session), _, Some(_)) => {
                Hands::prepare(&self.line, &session).await
            }
            (Heard::World(world), _, Some(hands)) => hands.note_world(world),
            (Heard::Cursor(shape), _, Some(_)) => self.view.private.cursor = shape,
            (Heard::Notice(notice, place), _, Some(hands)) => {
                match notice {
                    Notice::Select { .. } => hands.select = Some(place),
                    Notice::FileChooser { .. } => hands.chooser = Some(place),
                    _ => {}
                }
                self.notify(notice);
            }
            _ => {}
        }
    }

    fn notify(&mut self, notice: Notice) {
        self.notices += 1;
        self.view.private.notice = Some((self.notices, Arc::new(notice)));
    }

    async fn obey(&mut self, order: Order) -> Result<(), CallError> {
        if let (Order::Gesture(Gesture::NewTab {}), true) = (&order, self.has_person()) {
            return self.open_tab().await;
        }
        let (Some(camera), Some(hands)) = (&self.camera, &mut self.hands) else { return Ok(()) };
        let gesture = match order {
            Order::Files(paths) => {
                hands.give_files(&self.line, paths).await;
                return Ok(());
            }
            Order::Gesture(gesture) => gesture,
        };
        match &gesture {
            Gesture::Mouse { phase: Phase::Up, .. } | Gesture::Touch { phase: Phase::Up, .. } => {
                self.pressed = Some(Instant::now());
            }
            Gesture::Key { key, down: true, .. } => {
                self.pressed = matches!(key.as_str(), "Enter" | " ").then(Instant::now);
            }
            _ => {}
        }
        if let Some((method, params)) = hands::command(&gesture, camera.page_size) {
            // A blocked page would get all of it at once, later.
            if self.view.page.dialog.is_none() {
                self.line.tell(&hands.session, method, params).await;
            }
            return Ok(());
        }
        let session = camera.session.clone();
        let (method, params) = match gesture {
            Gesture::Choose { index } => {
                hands.choose(&self.line, index).await;
                return Ok(());
            }
            Gesture::Navigate { url } => match web_address(&url) {
                Some(url) => ("Page.navigate", json!({"url": url})),
                None => {
                    self.notify(Notice::Error {
                        detail: "Only http and https addresses can be opened.",
                    });
                    return Ok(());
                }
            },
            Gesture::Back {} | Gesture::Forward {} => {
                let entry =
                    self.history().await?[usize::from(matches!(gesture, Gesture::Forward {}))];
                ("Page.navigateToHistoryEntry", json!({"entryId": entry}))
            }
            Gesture::Reload {} => ("Page.reload", json!({})),
            Gesture::Stop {} => ("Page.stopLoading", json!({})),
            Gesture::Dialog { accept, text } => {
                self.line.relay.answer_dialog(&self.view.current, accept, &text);
                return Ok(());
            }
            Gesture::SelectTab { id } => {
                self.wanted = id;
                return self.look().await;
            }
            Gesture::CloseTab { id } if self.view.tabs.len() > 1 => {
                self.line.tell("", "Target.closeTarget", json!({"targetId": id})).await;
                return Ok(());
            }
            _ => return Ok(()),
        };
        self.line.tell(&session, method, params).await;
        Ok(())
    }

    /// It shares the cookies of the tab that is shown, which may be in a client's own context.
    async fn open_tab(&mut self) -> Result<(), CallError> {
        let beside = self.view.tabs.iter().find(|tab| tab.id == self.view.current);
        let params = json!({"url": BLANK, "browserContextId": beside.map(|tab| &tab.context)});
        let opened = match self.line.call("", "Target.createTarget", params).await {
            Err(_) => self.line.call("", "Target.createTarget", json!({"url": BLANK})).await?,
            Ok(opened) => opened,
        };
        self.wanted = text(&opened["targetId"], MAX_ID);
        self.look().await
    }
}

/// The browser's tabs: those that are `known` in their old order, and then the rest.
pub async fn tabs(line: &Line, known: &[Tab]) -> Result<Vec<Tab>, CallError> {
    let answer = line.call("", "Target.getTargets", json!({"filter": [{"type": "page"}]})).await?;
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

/// The tab `wanted`, or else the newest that has a page in it.
pub fn followed<'a>(tabs: &'a [Tab], wanted: &str) -> Option<&'a Tab> {
    let newest = || tabs.iter().rfind(|tab| tab.url != BLANK).or(tabs.last());
    tabs.iter().find(|tab| tab.id == wanted).or_else(newest)
}

fn web_address(typed: &str) -> Option<String> {
    let url = complete(typed.trim());
    let scheme = url.split(':').next()?.to_ascii_lowercase();
    (url == BLANK || scheme == "http" || scheme == "https").then_some(url)
}
