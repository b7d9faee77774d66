//! Decides which commands need a first tab that has not been opened yet, and joins the real tab to the
//! [`Placeholder`] that has stood for it.

use bytes::BytesMut;
use memchr::memmem;
use serde_json::json;
use tokio::sync::watch;
use tokio::time::Instant;

use super::{ClientId, Router};
use crate::relay::Role;
use crate::relay::aliases::Alias;
use crate::relay::command::{Command, Kind};
use crate::relay::envelope::{self, CdpId, Head};
use crate::relay::pipe::Incoming;
use crate::relay::placeholder::{Answered, Placeholder};

/// The most bytes of messages that wait for the new tab's id.
const MAX_DELAYED_BYTES: usize = 8 << 20;

/// The most JavaScript contexts of a blank tab that are remembered.
const MAX_WORLDS: usize = 8;

const TARGET_ID: &str = "\"targetId\":\"";

/// What a session does first with its browser.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FirstUse {
    /// It uses the tab that the browser starts with, or lists the tabs.
    FirstTab,
    /// It creates a context, as Playwright's `browser.newPage()` does.
    NewContext,
    /// It opens another tab in the default context.
    NewTab,
}

/// A first tab that is still to be opened.
pub struct DeferredTab {
    /// This becomes true when something needs the tab.
    pub is_needed: watch::Sender<bool>,
    /// The id that a placeholder gives the tab.
    id: CdpId,
    is_id_shown: bool,
    context: CdpId,
    placeholder: Option<Placeholder>,
    creation: Option<Creation>,
    /// The real tab's announcements of the JavaScript contexts that the placeholder has announced.
    worlds: Vec<BytesMut>,
}

/// Chromium announces a tab before it answers the command that creates it, so messages wait for that.
struct Creation {
    wire_id: i32,
    delayed: Vec<Incoming>,
    bytes: usize,
}

impl DeferredTab {
    /// `context` is the id of the browser's default context.
    pub fn new(context: CdpId) -> Self {
        Self {
            is_needed: watch::Sender::new(false),
            id: CdpId::random(),
            is_id_shown: false,
            context,
            placeholder: None,
            creation: None,
            worlds: Vec::new(),
        }
    }

    /// Returns whether the placeholder takes this command of a client's `session`.
    fn takes(&self, session: CdpId, command: &Command) -> bool {
        !*self.is_needed.borrow()
            && self.placeholder.as_ref().is_some_and(|placeholder| {
                placeholder.is_ended_by(session, command)
                    || (session == placeholder.session && placeholder.can_answer(command))
            })
    }

    /// Returns whether a command is about the tab, or about the placeholder's session.
    fn is_named_by(&self, command: &Command) -> bool {
        let mentions =
            |id: CdpId| memmem::find(command.params().as_bytes(), id.as_str().as_bytes());
        let session = self.placeholder.as_ref().map(|placeholder| placeholder.session);
        session.is_some_and(|id| command.session == Some(id) || mentions(id).is_some())
            || (self.is_id_shown && mentions(self.id).is_some())
    }
}

impl Router {
    /// Returns whether a client's command must wait for the first tab, and if so asks for that.
    pub(super) fn waits_for_first_tab(&mut self, client: ClientId, command: &Command) -> bool {
        let Some(state) = self.clients.get(&client) else { return false };
        let Some(root) = state.root else { return false };
        let role = state.role;
        let session = command.session.unwrap_or(root);
        let is_playwright =
            role == Role::Client && session == root && Placeholder::is_wanted_by(command);
        let is_browser = self.is_browser_session(session);
        let lists_tabs = match (role, command.method()) {
            // The settings' client sees each tab as it opens, and a shared context only its own tabs.
            (Role::Settings | Role::SharedContext, _) => false,
            (_, "Target.getTargets") => true,
            (Role::Storage, _) => false,
            (_, "Target.setDiscoverTargets" | "Target.sendMessageToTarget") => true,
            (_, method) => is_browser && method == "Target.setAutoAttach",
        };
        self.note_first_use(role, command, lists_tabs && !is_playwright);

        let Some(tab) = &self.deferred_tab else { return false };
        let gets_placeholder =
            is_playwright && tab.placeholder.is_none() && !*tab.is_needed.borrow();
        let needs_tab = (lists_tabs || tab.is_named_by(command))
            && !gets_placeholder
            && !tab.takes(session, command);
        if needs_tab {
            self.need_first_tab();
        }
        needs_tab
    }

    /// Returns whether a command of the service's own must wait for the first tab, and if so asks for that.
    pub fn own_command_waits(&mut self, command: &Command) -> bool {
        let Some(tab) = &self.deferred_tab else { return false };
        let needs_tab = command.method() == "Target.getTargets" || tab.is_named_by(command);
        if needs_tab {
            self.need_first_tab();
        }
        needs_tab && self.ending.is_none()
    }

    fn is_browser_session(&self, session: CdpId) -> bool {
        self.routes.get(&session).is_some_and(|route| route.target.is_none())
    }

    fn need_first_tab(&mut self) {
        self.report_first_use(FirstUse::FirstTab);
        self.mark_first_tab_needed();
    }

    fn mark_first_tab_needed(&self) {
        if let Some(tab) = &self.deferred_tab {
            tab.is_needed.send_replace(true);
        }
    }

    fn note_first_use(&mut self, role: Role, command: &Command, lists_tabs: bool) {
        let first_use = match (role, command.kind, command.method()) {
            _ if self.first_use_observer.is_none() => return,
            _ if lists_tabs => FirstUse::FirstTab,
            (Role::Client, _, "Page.navigate") => FirstUse::FirstTab,
            (Role::Client, Kind::CreatesContext, _) if !self.contexts.is_managed => {
                FirstUse::NewContext
            }
            (Role::Client, _, "Target.createTarget") => FirstUse::NewTab,
            _ => return,
        };
        self.report_first_use(first_use);
    }

    fn report_first_use(&mut self, first_use: FirstUse) {
        if let Some(observer) = self.first_use_observer.take() {
            observer(first_use);
        }
    }

    /// Lets the placeholder see a command that is about to be sent with the wire id `id`. Returns the
    /// messages that it makes, and whether they answer the command.
    pub(super) fn ask_placeholder(
        &mut self,
        id: i32,
        session: CdpId,
        role: Role,
        command: &Command,
    ) -> (Vec<String>, bool) {
        let is_browser = self.is_browser_session(session);
        let Some(tab) = &mut self.deferred_tab else { return (Vec::new(), false) };
        let is_taken = tab.takes(session, command);
        match &mut tab.placeholder {
            Some(own) if is_taken && session == own.session => (own.answer(id, command), true),
            Some(own) if is_taken => (own.detached(id), true),
            None if role == Role::Client && is_browser && Placeholder::is_wanted_by(command) => {
                tab.is_id_shown = true;
                let own = tab.placeholder.insert(Placeholder::new(session, tab.id));
                (vec![own.attached(tab.context)], false)
            }
            _ => (Vec::new(), false),
        }
    }

    /// Forgets the placeholder if its session has ended.
    pub(super) fn release_placeholder(&mut self) {
        if let Some(tab) = &mut self.deferred_tab {
            tab.placeholder.take_if(|own| !self.routes.contains_key(&own.session));
        }
    }

    /// Gets ready for the first tab's creation. From now on no client gets a placeholder.
    pub fn begin_first_tab(&mut self) {
        self.mark_first_tab_needed();
        self.discard_prepared();
    }

    /// Notes that the command which was queued last creates the first tab.
    pub fn await_first_tab(&mut self) {
        if let Some(tab) = &mut self.deferred_tab {
            let wire_id = self.last_wire_id;
            tab.creation = Some(Creation { wire_id, delayed: Vec::new(), bytes: 0 });
        }
    }

    /// Returns the placeholder's session and what it has answered, if a client has one.
    pub fn placeholder_commands(&self) -> Option<(CdpId, Vec<Answered>)> {
        let placeholder = self.deferred_tab.as_ref()?.placeholder.as_ref()?;
        Some((placeholder.session, placeholder.answered.clone()))
    }

    /// Takes a message that arrives while the tab is deferred. Returns those that can be routed now.
    pub(super) fn admit_beside_deferred_tab(&mut self, incoming: Incoming) -> Vec<Incoming> {
        let Some(tab) = &mut self.deferred_tab else { return vec![incoming] };
        let Some(creation) = &mut tab.creation else { return vec![incoming] };
        let is_answer = envelope::head(incoming.bytes()) == Some(Head::Reply(creation.wire_id));
        let real_id = CdpId::after(TARGET_ID, incoming.bytes()).filter(|_| is_answer);
        creation.bytes += incoming.bytes().len();
        creation.delayed.push(incoming);
        if !is_answer && creation.bytes < MAX_DELAYED_BYTES {
            return Vec::new();
        }
        let mut delayed = std::mem::take(&mut creation.delayed);
        tab.creation = None;
        if let Some(real_id) = real_id {
            let shown_id = if tab.is_id_shown { tab.id } else { real_id };
            if tab.is_id_shown {
                self.aliases.add(Alias { real: real_id, shown: shown_id });
            }
            self.control.tabs.send_modify(|tabs| tabs.add_first(shown_id));
            delayed.retain(|message| !self.take_attachment(message.bytes(), real_id));
        }
        delayed
    }

    /// Looks for a client's attachment to the new `tab`. Returns true for that of the placeholder's
    /// client, which has already been told of its session under another id.
    fn take_attachment(&mut self, message: &[u8], tab: CdpId) -> bool {
        let is_attachment = envelope::head(message)
            == Some(Head::Event(b"Target.attachedToTarget"))
            && CdpId::after(TARGET_ID, message) == Some(tab);
        let parent = envelope::session(message).filter(|_| is_attachment);
        let client = parent.and_then(|parent| self.clients.get(&self.routes.get(&parent)?.client));
        let session = CdpId::after("\"params\":{\"sessionId\":\"", message);
        let Some(session) = session.filter(|_| client.is_some_and(|one| one.role == Role::Client))
        else {
            return false;
        };
        // The client cannot let the tab run while one of its own commands waits for the tab.
        self.notify(Some(session), "Runtime.runIfWaitingForDebugger", json!({}));
        let placeholder = self.deferred_tab.as_ref().and_then(|tab| tab.placeholder.as_ref());
        let Some(placeholder) = placeholder.filter(|own| Some(own.parent) == parent) else {
            return false;
        };
        self.aliases.add(Alias { real: session, shown: placeholder.session });
        true
    }

    /// Returns whether an event of the real tab repeats what the placeholder has said.
    pub(super) fn is_repetition(&mut self, session: CdpId, event: &[u8]) -> bool {
        let Some(tab) = &mut self.deferred_tab else { return false };
        let is_own = tab.placeholder.as_ref().is_some_and(|own| own.session == session);
        if !is_own || !*tab.is_needed.borrow() {
            return false;
        }
        let is_world =
            envelope::head(event) == Some(Head::Event(b"Runtime.executionContextCreated"));
        if is_world && tab.worlds.len() < MAX_WORLDS {
            tab.worlds.push(event.into());
        }
        true
    }

    /// Lets the waiting commands go on. If the tab shares a renderer, its JavaScript contexts have other
    /// numbers than the placeholder's had, and the client is told of the real ones.
    pub fn finish_first_tab(&mut self, has_other_worlds: bool, now: Instant) {
        let Some(tab) = self.deferred_tab.take() else { return };
        for event in tab.worlds.into_iter().filter(|_| has_other_worlds) {
            self.route(Incoming::Whole(event), now);
        }
    }
}
