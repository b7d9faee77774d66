//! Carries out a person's input, and collects what pages ask of them, for as long as they have
//! control.
//!
//! Every tab that the person has seen stays set up until then. Chromium cancels a dialog as soon as
//! the session that was told of it stops listening.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use glovebox_api::page::CallError;
use serde_json::json;
use tokio::time::{Instant, timeout};

use super::controlled_tab::{ControlledTab, RemoteRef};
use super::events::{self, MAX_COPIED, Report, TabEvent};
use super::model::{ControllerView, FittedViewport, Notice, Phase, Tab, View, ViewerInput};
use super::{PageSize, ScreenClient, gestures};
use crate::clipboard::{self, Clipboard};

/// A pop-up or a copy that comes this soon after a click or Enter is what the person has asked for.
/// Any other must not take their view or their clipboard.
const ACTIVATION_WINDOW: Duration = Duration::from_secs(3);

/// How long other input waits for a page to take a paste.
const PASTE_TIMEOUT: Duration = Duration::from_secs(1);

/// The smallest side of a fitted viewport, in CSS pixels.
const MIN_SIDE: u16 = 100;

pub struct Takeover {
    client: Arc<ScreenClient>,
    /// The longest side of a frame, in pixels.
    max_side: u16,
    tabs: HashMap<String, ControlledTab>,
    /// The id of the tab that the person sees.
    shown: String,
    view: ControllerView,
    notices: u64,
    viewport: Option<FittedViewport>,
    /// This is opened at its first use, because it costs a tab.
    clipboard: Option<Clipboard>,
    /// The text that has been pasted or copied since the last press, and so is no news.
    known_text: String,
    pressed_at: Option<Instant>,
}

impl Takeover {
    pub fn new(client: Arc<ScreenClient>, max_side: u16) -> Self {
        Self {
            client,
            max_side,
            tabs: HashMap::new(),
            shown: String::new(),
            view: ControllerView::default(),
            notices: 0,
            viewport: None,
            clipboard: None,
            known_text: String::new(),
            pressed_at: None,
        }
    }

    /// Starts the turn of a person, who gets none of the notices of the one before.
    pub fn begin_turn(&mut self, turn: u64) {
        self.view = ControllerView { turn: Some(turn), ..ControllerView::default() };
    }

    /// Sends the person's input to `tab` from now on.
    pub async fn show(&mut self, tab: &Tab) -> Result<(), CallError> {
        self.shown.clone_from(&tab.id);
        self.view.cursor.clear();
        self.attach(tab).await?;
        self.apply_viewport().await;
        Ok(())
    }

    async fn attach(&mut self, tab: &Tab) -> Result<&str, CallError> {
        if !self.tabs.contains_key(&tab.id) {
            clipboard::allow_copying(&self.client.cdp, &tab.context).await;
            let mut controlled = ControlledTab::attach(&self.client, &tab.id).await?;
            controlled.is_pop_up = self.has_just_pressed() && self.tabs.contains_key(&tab.opener);
            self.tabs.insert(tab.id.clone(), controlled);
        }
        Ok(&self.tabs[&tab.id].session)
    }

    pub fn forget_closed_tabs(&mut self, open: &[Tab]) {
        self.tabs.retain(|id, _| open.iter().any(|tab| tab.id == *id));
    }

    /// Adds to `view` what is known only while a person has control.
    pub fn describe(&self, view: &mut View) {
        let tab = self.tabs.get(&self.shown);
        view.page.is_loading = tab.is_some_and(|tab| tab.is_loading);
        view.page.login = tab.and_then(|tab| tab.login.prompt());
        let field = tab.and_then(|tab| tab.field.clone());
        view.controller = ControllerView { field, ..self.view.clone() };
    }

    pub fn has_just_pressed(&self) -> bool {
        self.pressed_at.is_some_and(|at| at.elapsed() < ACTIVATION_WINDOW)
    }

    pub fn show_notice(&mut self, notice: Notice) {
        self.notices += 1;
        self.view.notice = Some((self.notices, Arc::new(notice)));
    }

    /// Asks a tab's page to close, which lets it ask "Leave this page?" first.
    pub async fn close_page(&mut self, tab: &Tab) -> Result<(), CallError> {
        let session = self.attach(tab).await?.to_owned();
        self.client.notify(&session, "Page.close", json!({})).await;
        Ok(())
    }

    pub async fn give_files(&mut self, paths: Vec<String>) {
        if let Some(tab) = self.tabs.get_mut(&self.shown) {
            tab.give_files(&self.client, paths).await;
        }
    }

    /// Carries out input that is meant for the page. `is_blocked` says that a dialog is open.
    pub async fn perform(&mut self, input: ViewerInput, page_size: PageSize, is_blocked: bool) {
        self.note_press(&input);
        let Some(tab) = self.tabs.get_mut(&self.shown) else { return };
        let client = &self.client;
        match input {
            ViewerInput::Login { credentials } => tab.login.answer(client, &credentials).await,
            ViewerInput::CancelLogin {} => tab.login.cancel(client).await,
            ViewerInput::Fit { viewport } => {
                self.viewport = viewport.map(|viewport| within_limits(viewport, self.max_side));
                self.apply_viewport().await;
            }
            // A blocked page would get all of its input at once, later.
            _ if is_blocked => {}
            ViewerInput::Choose { index } => {
                tab.answer_prompt(client, "choose", index.into()).await
            }
            ViewerInput::Pick { value } => tab.answer_prompt(client, "pick", value.into()).await,
            ViewerInput::Text { text, pasted: true } => {
                let session = tab.session.clone();
                if self.paste(&session, text).await.is_err() {
                    self.show_notice(Notice::Error { detail: "The text could not be pasted." });
                }
            }
            input => {
                if let Some((method, params)) = gestures::command(&input, page_size) {
                    client.notify(&tab.session, method, params).await;
                }
            }
        }
    }

    fn note_press(&mut self, input: &ViewerInput) {
        let is_press = match input {
            ViewerInput::Mouse { phase: Phase::Down | Phase::Up, .. }
            | ViewerInput::Touch { phase: Phase::Up, .. } => true,
            ViewerInput::Key { key, down: true, .. } => matches!(key.as_str(), "Enter" | " "),
            _ => return,
        };
        self.pressed_at = is_press.then(Instant::now);
        if is_press {
            self.known_text.clear();
        }
    }

    async fn apply_viewport(&mut self) {
        if let Some(tab) = self.tabs.get_mut(&self.shown) {
            tab.fit(&self.client, self.viewport).await;
        }
    }

    async fn clipboard(&mut self) -> Result<&Clipboard, CallError> {
        let clipboard = match self.clipboard.take() {
            Some(clipboard) => clipboard,
            None => self.client.in_time(Clipboard::open(&self.client.relay)).await?,
        };
        Ok(self.clipboard.insert(clipboard))
    }

    async fn paste(&mut self, session: &str, text: String) -> Result<(), CallError> {
        let client = Arc::clone(&self.client);
        client.in_time(self.clipboard().await?.write(&text)).await?;
        self.known_text = text;
        let [down, up] = gestures::paste_keys();
        let pasted =
            timeout(PASTE_TIMEOUT, client.call(session, "Input.dispatchKeyEvent", down)).await;
        client.notify(session, "Input.dispatchKeyEvent", up).await;
        // In fast mode other sessions share the clipboard. A busy page has yet to read it, though.
        match pasted {
            Ok(_) => client.in_time(self.clipboard().await?.write("")).await,
            Err(_) => Ok(()),
        }
    }

    async fn read_clipboard(&mut self) -> Result<String, CallError> {
        let client = Arc::clone(&self.client);
        client.in_time(self.clipboard().await?.read(MAX_COPIED + 1)).await
    }

    async fn offer_copied(&mut self, text: String) {
        if !text.is_empty() && text != self.known_text {
            self.show_notice(events::copied(&text));
            self.known_text = text;
            // Opening the clipboard now has it emptied when the turn ends.
            let _ = self.clipboard().await;
        }
    }

    pub async fn on_event(&mut self, session: String, event: TabEvent) {
        if let TabEvent::RequestPaused(request) = &event {
            let params = json!({"requestId": request.id});
            self.client.notify(&session, "Fetch.continueRequest", params).await;
        }
        let owner = self.tabs.iter_mut().find(|(_, tab)| tab.has_session(&session));
        let Some((id, tab)) = owner else { return };
        let is_shown = *id == self.shown;
        match event {
            TabEvent::Loading { frame, is_loading } => {
                if frame == *id {
                    tab.is_loading = is_loading;
                }
                if !is_loading {
                    tab.login.abandon(&frame);
                }
            }
            TabEvent::RequestPaused(request) => tab.login.abandon(&request.frame),
            TabEvent::LoginRequired { request, origin } => {
                tab.login.challenge(&self.client, request, origin).await;
            }
            TabEvent::FrameSession(frame) => tab.add_frame(&self.client, frame).await,
            TabEvent::World(id) => tab.add_world(RemoteRef { session, id }),
            TabEvent::Report { world, report: Report::Field(field) } => {
                tab.set_field(RemoteRef { session, id: world }, field);
            }
            // A tab that the person does not see must not put anything in front of them.
            _ if !is_shown => {}
            TabEvent::FileChooser { node, multiple } => {
                tab.chooser = Some(RemoteRef { session, id: node });
                self.show_notice(Notice::FileChooser { multiple });
            }
            TabEvent::Report { world, report } => {
                self.on_report(RemoteRef { session, id: world }, report).await;
            }
        }
    }

    async fn on_report(&mut self, world: RemoteRef, report: Report) {
        let has_just_pressed = self.has_just_pressed();
        let Some(tab) = self.tabs.get_mut(&self.shown) else { return };
        match report {
            Report::Cursor(shape) => self.view.cursor = shape,
            Report::Select { options, left_out } => {
                tab.prompt = Some(world);
                self.show_notice(Notice::Select { options, left_out });
            }
            Report::Picker { picker, is_open } => {
                if is_open {
                    let escape = gestures::escape_key();
                    self.client.notify(&tab.session, "Input.dispatchKeyEvent", escape).await;
                }
                tab.prompt = Some(world);
                self.show_notice(Notice::Picker(picker));
            }
            Report::Copied(text) => {
                self.known_text.clear();
                self.offer_copied(text).await;
            }
            Report::ClipboardChanged if has_just_pressed => {
                let text = self.read_clipboard().await.unwrap_or_default();
                self.offer_copied(text).await;
            }
            // Any other page with this status may be a login form that the agent has filled in.
            Report::Unauthorized { is_error_page } if is_error_page || tab.is_pop_up => {
                if tab.login.should_reload() {
                    self.client.notify(&tab.session, "Page.reload", json!({})).await;
                }
            }
            Report::ClipboardChanged | Report::Field(_) | Report::Unauthorized { .. } => {}
        }
    }

    /// Leaves the browser as the agent had it set up.
    pub async fn end(mut self) {
        for tab in self.tabs.values_mut() {
            tab.release(&self.client).await;
        }
        if let Some(clipboard) = self.clipboard {
            let _ = self.client.in_time(clipboard.close()).await;
        }
        join_all(self.tabs.into_values().map(|tab| tab.detach(&self.client))).await;
    }
}

/// Returns the nearest viewport whose frames have no side over `max_side`.
fn within_limits(viewport: FittedViewport, max_side: u16) -> FittedViewport {
    let width = viewport.width.clamp(MIN_SIDE, max_side);
    let height = viewport.height.clamp(MIN_SIDE, max_side);
    let max_scale = f32::from(max_side) / f32::from(width.max(height));
    FittedViewport { width, height, scale: viewport.scale.clamp(1.0, max_scale) }
}
