//! Decides where each message goes. It does no I/O, and is told the time.

mod commands;
mod contexts;
mod deadlines;
mod dialogs;
mod first_tab;
mod messages;
mod prepared_page;
mod sessions;

use std::collections::HashMap;
use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use serde_json::json;
use tokio::sync::{Notify, oneshot};
use tokio::time::Instant;

use self::contexts::Contexts;
pub use self::contexts::{ContextRequest, Ticket};
pub use self::first_tab::{DeferredTab, FirstUse};
use self::prepared_page::PreparedPage;
use super::aliases::Aliases;
use super::command::{self, Command, CommandError, WIRE_IDS};
use super::context_proxies::ContextProxies;
use super::control::{Control, Role};
use super::dialogs::{Dialog, Dialogs};
use super::envelope::CdpId;
use super::hidden::HiddenTargets;
use super::network_events::NetworkEvents;
use super::outbox::{Fragment, Outbox};
use super::overrides::Overrides;
use super::{ClientId, DropReason, RelayEnd, RelayTimeouts};

/// The most unanswered commands, and the most CDP sessions, of one browser.
const MAX_ENTRIES: usize = 65_536;

/// Clients wait while this many bytes are queued for the browser.
pub const MAX_OUTPUT: usize = 8 << 20;

/// Messages that nobody asked for are normal for a moment after a detach. They are counted in
/// pages of 4 KiB: this many a second are forgiven, and a debt of ten times that is a flood.
const STRAYS_PER_TICK: usize = 32_768;

/// Receives the id of a target, and the `Page.frameNavigated` event of a frame in it.
pub type FrameObserver = Box<dyn Fn(&str, &[u8]) + Send>;

/// Receives the context that a command to clear cookies names, and the target that it is sent to.
pub type CookieObserver = Box<dyn Fn(Option<&str>, Option<&str>) + Send>;

pub struct Router {
    pub control: Control,
    pub contexts: Contexts,
    pub context_proxies: ContextProxies,
    pub network_events: Option<NetworkEvents>,
    pub frame_observer: Option<FrameObserver>,
    pub cookie_observer: Option<CookieObserver>,
    pub first_use_observer: Option<Box<dyn FnOnce(FirstUse) + Send>>,
    pub deferred_tab: Option<DeferredTab>,
    pub prepared: PreparedPage,
    pub is_paused: bool,
    pub aliases: Aliases,
    timeouts: RelayTimeouts,
    /// When the browser last sent a message, and when it has been probed since then.
    last_message_at: Instant,
    probed_at: Option<Instant>,
    clients: HashMap<ClientId, ClientState>,
    routes: HashMap<CdpId, Route>,
    pending: HashMap<i32, PendingCommand>,
    own_pending: HashMap<i32, OwnCall>,
    dialogs: Dialogs,
    overrides: Overrides,
    hidden: HiddenTargets,
    output: Vec<u8>,
    next_client: u64,
    last_wire_id: i32,
    last_active: Instant,
    strays: usize,
    oversized_events: u64,
    ending: Option<RelayEnd>,
}

struct ClientState {
    /// The session that stands for the client's own connection, once it is attached.
    root: Option<CdpId>,
    outbox: Outbox,
    dropped: Option<DropReason>,
    role: Role,
}

/// A CDP session.
struct Route {
    client: ClientId,
    parent: Option<CdpId>,
    target: Option<CdpId>,
    dialog: Option<Box<Dialog>>,
    /// This is set if the document of the session's last dialog has gone.
    has_orphaned_dialog: bool,
    /// Since when its target has been waiting for this session to resume it.
    paused_since: Option<Instant>,
    /// The methods that the settings may no longer send here, since a client has sent its own.
    superseded_methods: Vec<&'static str>,
}

impl Route {
    fn new(client: ClientId, parent: Option<CdpId>, target: Option<CdpId>) -> Self {
        Self {
            client,
            parent,
            target,
            dialog: None,
            has_orphaned_dialog: false,
            paused_since: None,
            superseded_methods: Vec::new(),
        }
    }
}

/// A client's unanswered command.
struct PendingCommand {
    client: ClientId,
    id: i32,
    session: CdpId,
    /// This is set if the command creates a context.
    new_context: Option<NewContext>,
    /// The origin that the command navigates to, if it does.
    navigation: Option<Box<str>>,
    /// The session that the command has gone through, if that is not its own.
    sent_through: Option<CdpId>,
}

#[derive(Clone, Copy)]
struct NewContext {
    /// The session that the context ends with, if any.
    owner: Option<CdpId>,
}

impl PendingCommand {
    fn new(client: ClientId, id: i32, session: CdpId) -> Self {
        Self { client, id, session, new_context: None, navigation: None, sent_through: None }
    }
}

struct OwnCall {
    attaching: Option<ClientId>,
    reply: oneshot::Sender<BytesMut>,
}

impl Router {
    pub fn new(timeouts: RelayTimeouts, now: Instant) -> Self {
        Self {
            control: Control::default(),
            contexts: Contexts::default(),
            context_proxies: ContextProxies::default(),
            network_events: None,
            frame_observer: None,
            cookie_observer: None,
            first_use_observer: None,
            deferred_tab: None,
            prepared: PreparedPage::default(),
            is_paused: false,
            aliases: Aliases::default(),
            timeouts,
            last_message_at: now,
            probed_at: None,
            clients: HashMap::new(),
            routes: HashMap::new(),
            pending: HashMap::new(),
            own_pending: HashMap::new(),
            dialogs: Dialogs::default(),
            overrides: Overrides::default(),
            hidden: HiddenTargets::default(),
            output: Vec::new(),
            next_client: 0,
            last_wire_id: WIRE_IDS.start,
            last_active: now,
            strays: 0,
            oversized_events: 0,
            ending: None,
        }
    }

    pub fn ending(&self) -> Option<&RelayEnd> {
        self.ending.as_ref()
    }

    pub fn end(&mut self, ending: RelayEnd) {
        self.ending.get_or_insert(ending);
        self.own_pending.clear();
        self.output = Vec::new();
    }

    pub fn idle_since(&self) -> Option<Instant> {
        let is_used = self.pending.values().any(|pending| self.counts_as_activity(pending.client));
        (!is_used && !self.control.has_person() && !self.is_paused).then_some(self.last_active)
    }

    pub fn roots(&self) -> impl Iterator<Item = CdpId> {
        self.clients.values().filter_map(|client| client.root)
    }

    pub fn root_of(&self, client: ClientId) -> Option<CdpId> {
        self.clients.get(&client)?.root
    }

    pub fn set_person_in_control(&mut self, is_in_control: bool, now: Instant) {
        self.control.person.send_replace(is_in_control);
        self.last_active = now;
        if !is_in_control {
            self.dialogs.end_grace();
        }
    }

    /// Returns the dialog that is open in `target`, and a session that can answer it.
    pub fn dialog_in(&self, target: CdpId) -> Option<(CdpId, &Dialog)> {
        let mut routes = self.routes.iter().filter(|(_, route)| route.target == Some(target));
        routes.find_map(|(session, route)| Some((*session, route.dialog.as_deref()?)))
    }

    /// Being watched or recorded does not keep a session from idling out.
    fn counts_as_activity(&self, client: ClientId) -> bool {
        self.clients
            .get(&client)
            .is_some_and(|state| matches!(state.role, Role::Client | Role::Service))
    }

    fn touch(&mut self, client: ClientId, now: Instant) {
        if self.counts_as_activity(client) {
            self.last_active = now;
        }
    }

    pub fn oversized_events(&self) -> u64 {
        self.oversized_events
    }

    pub fn has_output(&self) -> bool {
        !self.output.is_empty()
    }

    /// Takes the bytes for the pipe. A browser that has just resumed gets nothing before that is
    /// recorded.
    pub fn take_output(&mut self) -> Vec<u8> {
        let mut output = if self.is_paused { Vec::new() } else { std::mem::take(&mut self.output) };
        self.aliases.to_real(&mut output);
        output
    }

    pub fn may_read(&self) -> bool {
        !self.clients.values().any(|client| client.outbox.is_full())
    }

    pub fn may_send(&self, client: ClientId) -> bool {
        self.output.len() < MAX_OUTPUT && !self.clients[&client].outbox.is_full()
    }

    pub fn dropped(&self, client: ClientId) -> Option<DropReason> {
        self.clients[&client].dropped.filter(|why| *why != DropReason::TargetClosed)
    }

    pub fn next_fragment(
        &mut self,
        id: ClientId,
        now: Instant,
    ) -> Option<Result<Fragment, DropReason>> {
        let client = self.clients.get_mut(&id)?;
        client.outbox.pop(now).map(Ok).or(client.dropped.map(Err))
    }

    pub fn add_client(&mut self, wake: Arc<Notify>, role: Role, now: Instant) -> ClientId {
        self.next_client += 1;
        let outbox = Outbox::new(wake, now);
        let state = ClientState { root: None, outbox, dropped: None, role };
        self.clients.insert(ClientId(self.next_client), state);
        self.touch(ClientId(self.next_client), now);
        ClientId(self.next_client)
    }

    pub fn remove_client(&mut self, id: ClientId, now: Instant) {
        self.drop_client(id, DropReason::Stalled);
        self.touch(id, now);
        self.clients.remove(&id);
    }

    fn drop_client(&mut self, id: ClientId, why: DropReason) {
        let Some(state) = self.clients.get_mut(&id) else { return };
        state.outbox.clear();
        state.dropped = Some(why);
        if let Some(root) = state.root.take() {
            self.detach(root);
        }
        let ended = self.routes.extract_if(|_, route| route.client == id);
        let ended = ended.map(|(session, _)| session).collect();
        self.pending.retain(|_, pending| pending.client != id);
        self.sessions_ended(&ended);
    }

    fn detach(&mut self, session: CdpId) {
        self.notify(None, "Target.detachFromTarget", json!({"sessionId": session.as_str()}));
    }

    /// Returns the session as its client knows it: `None` for the one that stands for its
    /// connection.
    fn visible(&self, client: ClientId, session: CdpId) -> Option<CdpId> {
        (self.clients.get(&client)?.root != Some(session)).then_some(session)
    }

    fn acknowledge(&mut self, client: ClientId, command: &Command, now: Instant) {
        self.deliver(client, command::success(command.id, command.session), now);
    }

    fn fail(&mut self, pending: &PendingCommand, code: i32, message: &str, now: Instant) {
        let session = self.visible(pending.client, pending.session);
        let error = CommandError { id: Some(pending.id), session, code, message: message.into() };
        self.deliver(pending.client, error.into_reply(), now);
    }

    fn deliver(&mut self, client: ClientId, message: Bytes, now: Instant) {
        if let Some(state) = self.clients.get_mut(&client).filter(|c| c.dropped.is_none()) {
            state.outbox.push(message, now);
        }
    }
}
