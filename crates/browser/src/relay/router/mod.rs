//! Decides where each message goes. It does no I/O, and is told the time.

mod deadlines;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use serde_json::json;
use tokio::sync::{Notify, oneshot};
use tokio::time::Instant;

use super::command::{self, Command, Kind, NO_SESSION, Refusal, SERVER_ERROR, WIRE_IDS};
use super::dialogs::{Dialog, Dialogs, Held};
use super::driving::{Driving, REFUSAL, Role};
use super::envelope::{self, Head, Token};
use super::outbox::{Fragment, Outbox};
use super::pipe::Incoming;
use super::{Dropped, Ending, Patience};

/// The most unanswered commands, and the most CDP sessions, of one browser.
const MAX_ENTRIES: usize = 65_536;

/// Clients wait while this many bytes are queued for the browser.
pub const MAX_OUTPUT: usize = 8 << 20;

/// Messages that nobody asked for are normal for a moment after a detach. They are counted in
/// pages of 4 KiB: this many a second are forgiven, and a debt of ten times that is a flood.
const STRAYS_PER_TICK: usize = 32_768;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ClientId(u64);

pub struct Router {
    pub driving: Driving,
    pub is_paused: bool,
    patience: Patience,
    /// When the browser last spoke, and when it has been asked to since.
    heard: Instant,
    probed: Option<Instant>,
    clients: HashMap<ClientId, ClientState>,
    routes: HashMap<Token, Route>,
    pending: HashMap<i32, Asked>,
    own_pending: HashMap<i32, OwnCall>,
    dialogs: Dialogs,
    output: Vec<u8>,
    next_client: u64,
    last_wire_id: i32,
    last_active: Instant,
    strays: usize,
    oversized_events: u64,
    ending: Option<Ending>,
}

struct ClientState {
    /// The session that stands for the client's own connection, once it is attached.
    root: Option<Token>,
    outbox: Outbox,
    dropped: Option<Dropped>,
    role: Role,
}

/// A CDP session.
struct Route {
    client: ClientId,
    parent: Option<Token>,
    target: Option<Token>,
    dialog: Option<Box<Dialog>>,
    /// Since when its target has been waiting for this session to resume it.
    paused_since: Option<Instant>,
}

/// A client's unanswered command.
struct Asked {
    client: ClientId,
    id: i32,
    session: Token,
}

struct OwnCall {
    attaching: Option<ClientId>,
    reply: oneshot::Sender<BytesMut>,
}

impl Router {
    pub fn new(patience: Patience, now: Instant) -> Self {
        Self {
            driving: Driving::default(),
            is_paused: false,
            patience,
            heard: now,
            probed: None,
            clients: HashMap::new(),
            routes: HashMap::new(),
            pending: HashMap::new(),
            own_pending: HashMap::new(),
            dialogs: Dialogs::default(),
            output: Vec::new(),
            next_client: 0,
            last_wire_id: WIRE_IDS.start,
            last_active: now,
            strays: 0,
            oversized_events: 0,
            ending: None,
        }
    }

    pub fn ending(&self) -> Option<&Ending> {
        self.ending.as_ref()
    }

    pub fn end(&mut self, ending: Ending) {
        self.ending.get_or_insert(ending);
        self.own_pending.clear();
        self.output = Vec::new();
    }

    pub fn idle_since(&self) -> Option<Instant> {
        let is_used = self.pending.values().any(|asked| self.is_use(asked.client));
        (!is_used && !self.driving.has_person() && !self.is_paused).then_some(self.last_active)
    }

    pub fn roots(&self) -> impl Iterator<Item = Token> {
        self.clients.values().filter_map(|client| client.root)
    }

    pub fn set_person_in_control(&mut self, is_in_control: bool, now: Instant) {
        self.driving.person.send_replace(is_in_control);
        self.last_active = now;
        if !is_in_control {
            self.dialogs.end_grace();
        }
    }

    /// The dialog that is open in `target`, and a session that can answer it.
    pub fn dialog_in(&self, target: Token) -> Option<(Token, &Dialog)> {
        let mut routes = self.routes.iter().filter(|(_, route)| route.target == Some(target));
        routes.find_map(|(session, route)| Some((*session, route.dialog.as_deref()?)))
    }

    /// Being watched or recorded does not keep a session from idling out.
    fn is_use(&self, client: ClientId) -> bool {
        self.clients
            .get(&client)
            .is_some_and(|state| matches!(state.role, Role::Client | Role::Service))
    }

    fn touch(&mut self, client: ClientId, now: Instant) {
        if self.is_use(client) {
            self.last_active = now;
        }
    }

    pub fn oversized_events(&self) -> u64 {
        self.oversized_events
    }

    pub fn has_output(&self) -> bool {
        !self.output.is_empty()
    }

    /// A browser that has just resumed gets nothing before that is recorded.
    pub fn take_output(&mut self) -> Vec<u8> {
        if self.is_paused { Vec::new() } else { std::mem::take(&mut self.output) }
    }

    pub fn may_read(&self) -> bool {
        !self.clients.values().any(|client| client.outbox.is_full())
    }

    pub fn may_send(&self, client: ClientId) -> bool {
        self.output.len() < MAX_OUTPUT && !self.clients[&client].outbox.is_full()
    }

    pub fn dropped(&self, client: ClientId) -> Option<Dropped> {
        self.clients[&client].dropped.filter(|why| *why != Dropped::TargetClosed)
    }

    pub fn next_fragment(
        &mut self,
        id: ClientId,
        now: Instant,
    ) -> Option<Result<Fragment, Dropped>> {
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
        self.drop_client(id, Dropped::Stalled);
        self.touch(id, now);
        self.clients.remove(&id);
    }

    /// Sends one of the service's commands. If it attaches a client, the reply names its session.
    pub fn own_command(
        &mut self,
        command: Command,
        attaching: Option<ClientId>,
        reply: oneshot::Sender<BytesMut>,
    ) {
        if self.ending.is_none() && self.own_pending.len() < MAX_ENTRIES {
            let session = command.session;
            let id = self.queue(command, session);
            self.own_pending.insert(id, OwnCall { attaching, reply });
        }
    }

    pub fn client_command(
        &mut self,
        client: ClientId,
        parsed: Result<Command, Refusal>,
        now: Instant,
    ) {
        let Some(state) = self.clients.get_mut(&client) else { return };
        let Some(root) = state.root.filter(|_| self.ending.is_none()) else { return };
        let role = state.role;
        self.touch(client, now);
        let mut command = match parsed {
            Ok(command) => command,
            Err(refusal) => return self.deliver(client, refusal.into_reply(), now),
        };
        let session = command.session.unwrap_or(root);
        let Some(route) = self.routes.get(&session).filter(|route| route.client == client) else {
            let asked = Asked { client, id: command.id, session };
            return self.fail(&asked, NO_SESSION, "Session with given id not found.", now);
        };
        if command.steers && !self.driving.may_steer(role) {
            let asked = Asked { client, id: command.id, session };
            return self.fail(&asked, SERVER_ERROR, REFUSAL, now);
        }
        // It waits. Playwright and Puppeteer would remember an error for as long as the page lives.
        if self.is_paused
            && self.is_use(client)
            && !matches!(command.kind, Kind::ClosesBrowser | Kind::Resumes | Kind::Absorbed)
        {
            self.driving.wanted.send_replace(true);
        }
        if let Some(deed) = command.deed.take().filter(|_| role == Role::Client) {
            self.driving.report(*deed, now);
        }
        match (command.kind, route.target) {
            (Kind::ClosesBrowser, _) => {
                self.driving.closing.send_replace(true);
                return self.absorb(client, &command, now);
            }
            (Kind::Resumes, _) => self
                .routes
                .get_mut(&session)
                .into_iter()
                .for_each(|route| route.paused_since = None),
            (Kind::Wraps, _) => {
                let below = self.routes.values_mut().filter(|route| route.parent == Some(session));
                below.for_each(|route| route.paused_since = None);
            }
            (Kind::Absorbed, _) => return self.absorb(client, &command, now),
            (Kind::Drives, Some(target)) => {
                if let Some(grace) = self.driving.drove(target, role) {
                    self.dialogs.drove(target, client, grace);
                }
            }
            (Kind::DismissesDialog, Some(target))
                if role == Role::Client && self.dialogs.is_bystander(target, client) =>
            {
                let held = Held { client, session, command, since: now };
                let moot = if route.dialog.is_some() {
                    self.dialogs.hold(target, held)
                } else {
                    Some(held)
                };
                return moot.iter().for_each(|held| self.absorb(client, &held.command, now));
            }
            _ => {}
        }
        self.forward(client, session, command, now);
    }

    pub fn browser_message(&mut self, incoming: Incoming, now: Instant) {
        let (message, whole) = match incoming {
            Incoming::Whole(message) => (message, true),
            Incoming::Oversized(ends) => (ends, false),
        };
        (self.heard, self.probed) = (now, None);
        let length = message.len();
        let delivered = match envelope::head(&message) {
            None => return self.end(Ending::Violation("a message that is not CDP")),
            Some(Head::Reply(id)) => self.reply(id, message, whole, now),
            Some(_) if !whole => {
                self.oversized_events += 1;
                false
            }
            Some(Head::Event(_)) => self.event(message, now),
            // Commands that Chromium cannot parse are never sent, so this is nobody's.
            Some(Head::StrayError) => false,
        };
        if !delivered {
            self.strays += if whole { 1 + length / 4096 } else { STRAYS_PER_TICK };
        }
        if self.strays > 10 * STRAYS_PER_TICK {
            self.end(Ending::Violation("a flood of messages that nobody asked for"));
        }
    }

    fn forward(&mut self, client: ClientId, session: Token, command: Command, now: Instant) {
        let asked = Asked { client, id: command.id, session };
        if self.pending.len() >= MAX_ENTRIES {
            self.fail(&asked, SERVER_ERROR, "Over 65,536 commands are waiting for an answer", now);
        } else if self.clients.get(&client).is_some_and(|state| state.root.is_some()) {
            let id = self.queue(command, Some(session));
            self.pending.insert(id, asked);
        }
    }

    fn queue(&mut self, command: Command, session: Option<Token>) -> i32 {
        let id = (self.last_wire_id + 1..WIRE_IDS.end)
            .chain(WIRE_IDS)
            .find(|id| !self.pending.contains_key(id) && !self.own_pending.contains_key(id))
            .unwrap_or(WIRE_IDS.start);
        self.last_wire_id = id;
        let wire = command.into_wire(id, session);
        if self.output.is_empty() {
            self.output = wire
        } else {
            self.output.extend(wire)
        }
        id
    }

    fn reply(&mut self, id: i32, mut message: BytesMut, whole: bool, now: Instant) -> bool {
        if let Some(OwnCall { attaching, reply }) = self.own_pending.remove(&id) {
            if let Some(client) = attaching
                && let Some(session) = Token::after("\"result\":{\"sessionId\":\"", &message)
            {
                self.attached(client, session);
            }
            let _ = reply.send(message);
            return true;
        }
        let Some(asked) = self.pending.remove(&id) else { return false };
        self.touch(asked.client, now);
        if !whole {
            self.fail(&asked, SERVER_ERROR, "The answer is over the limit of 100 MiB", now);
        } else if envelope::session(&message).is_none() {
            // Chromium leaves the session out when it has just gone, and clients route by it.
            self.fail(&asked, NO_SESSION, "Session with given id not found.", now);
        } else {
            if self.visible(asked.client, asked.session).is_none() {
                envelope::strip_session(&mut message);
            }
            self.deliver(asked.client, envelope::with_id(message, asked.id), now);
        }
        true
    }

    fn attached(&mut self, client: ClientId, session: Token) {
        let Some(state) = self.clients.get_mut(&client) else { return self.detach(session) };
        state.root = Some(session);
        self.routes.insert(
            session,
            Route { client, parent: None, target: None, dialog: None, paused_since: None },
        );
    }

    fn event(&mut self, mut message: BytesMut, now: Instant) -> bool {
        let Some(Head::Event(method)) = envelope::head(&message) else { return false };
        let subject = || Token::after("\"params\":{\"sessionId\":\"", &message);
        let Some(session) = envelope::session(&message) else {
            if method == b"Target.detachedFromTarget" {
                subject().into_iter().for_each(|gone| self.root_detached(gone, now));
            }
            return false;
        };
        let Some(route) = self.routes.get_mut(&session) else { return false };
        let client = route.client;
        let mut gone = None;
        match method {
            b"Target.attachedToTarget" => {
                self.child_attached(client, session, subject(), &message, now)
            }
            b"Target.detachedFromTarget" => gone = subject(),
            b"Page.javascriptDialogOpening" => {
                route.dialog = Some(Box::new(Dialog::of_event(&message)));
                self.driving.dialogs.send_replace(());
            }
            b"Page.javascriptDialogClosed" => {
                route.dialog = None;
                self.driving.dialogs.send_replace(());
                let moot = route.target.map(|target| self.dialogs.closed(target, client));
                moot.iter().flatten().for_each(|held| self.absorb(client, &held.command, now));
            }
            _ => {}
        }
        if self.visible(client, session).is_none() {
            envelope::strip_session(&mut message);
        }
        gone.into_iter().for_each(|gone| self.forget(gone, now));
        self.deliver(client, message.freeze(), now);
        true
    }

    fn child_attached(
        &mut self,
        client: ClientId,
        parent: Token,
        child: Option<Token>,
        event: &[u8],
        now: Instant,
    ) {
        if self.routes.len() >= MAX_ENTRIES {
            return self.end(Ending::Violation("over 65,536 CDP sessions"));
        }
        let target = Token::after("\"targetId\":\"", event);
        let paused_since =
            memchr::memmem::rfind(event, b"\"waitingForDebugger\":true").map(|_| now);
        let route = Route { client, parent: Some(parent), target, dialog: None, paused_since };
        self.routes.extend(child.map(|child| (child, route)));
    }

    /// Chromium says nothing more of a session that has gone, or of those below it.
    fn forget(&mut self, session: Token, now: Instant) {
        let mut gone = HashSet::<Token>::new();
        let mut level = HashSet::from([session]);
        while !level.is_empty() {
            self.routes.retain(|session, _| !level.contains(session));
            gone.extend(&level);
            let is_below = |route: &Route| route.parent.is_some_and(|up| level.contains(&up));
            level = self.routes.iter().filter(|(_, r)| is_below(r)).map(|(s, _)| *s).collect();
        }
        // Clients fail their own calls on a detach, and some are upset by a late answer.
        let failed = self.pending.extract_if(|_, asked| gone.contains(&asked.session));
        for (_, asked) in failed.collect::<Vec<_>>() {
            self.touch(asked.client, now);
        }
    }

    fn root_detached(&mut self, session: Token, now: Instant) {
        let client = self.routes.get(&session).map(|route| route.client);
        self.forget(session, now);
        if let Some(state) = client.and_then(|client| self.clients.get_mut(&client)) {
            state.root = None;
            state.dropped = Some(Dropped::TargetClosed);
            state.outbox.wake();
        }
    }

    fn drop_client(&mut self, id: ClientId, why: Dropped) {
        let Some(state) = self.clients.get_mut(&id) else { return };
        state.outbox.clear();
        state.dropped = Some(why);
        if let Some(root) = state.root.take() {
            self.detach(root);
        }
        self.routes.retain(|_, route| route.client != id);
        self.pending.retain(|_, asked| asked.client != id);
    }

    fn detach(&mut self, session: Token) {
        self.tell("Target.detachFromTarget", json!({"sessionId": session.as_str()}));
    }

    /// Sends a command whose answer does not matter.
    fn tell(&mut self, method: &str, params: serde_json::Value) {
        let message = json!({"id": 0, "method": method, "params": params});
        if let Ok(command) = Command::parse(message.to_string().as_bytes(), None) {
            self.own_command(command, None, oneshot::channel().0);
        }
    }

    /// The session as its client knows it: `None` for the one that stands for its connection.
    fn visible(&self, client: ClientId, session: Token) -> Option<Token> {
        (self.clients.get(&client)?.root != Some(session)).then_some(session)
    }

    fn absorb(&mut self, client: ClientId, command: &Command, now: Instant) {
        self.deliver(client, command::success(command.id, command.session), now);
    }

    fn fail(&mut self, asked: &Asked, code: i32, message: &str, now: Instant) {
        let session = self.visible(asked.client, asked.session);
        let refusal = Refusal { id: Some(asked.id), session, code, message: message.into() };
        self.deliver(asked.client, refusal.into_reply(), now);
    }

    fn deliver(&mut self, client: ClientId, message: Bytes, now: Instant) {
        if let Some(state) = self.clients.get_mut(&client).filter(|c| c.dropped.is_none()) {
            state.outbox.push(message, now);
        }
    }
}
