//! What the router does with a command on its way to the browser.

use bytes::BytesMut;
use serde_json::json;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::{Asked, ClientId, MAX_ENTRIES, NewContext, OwnCall, Router};
use crate::relay::command::{Command, Kind, NO_SESSION, Refusal, SERVER_ERROR, WIRE_IDS};
use crate::relay::dialogs::Held;
use crate::relay::driving::{REFUSAL, Role};
use crate::relay::envelope::Token;

impl Router {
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

    /// Sends a command whose answer does not matter.
    pub fn tell(&mut self, session: Option<Token>, method: &str, params: serde_json::Value) {
        let session = session.as_ref().map(Token::as_str);
        let message = json!({"id": 0, "method": method, "params": params, "sessionId": session});
        if let Ok(command) = Command::parse(message.to_string().as_bytes(), None) {
            self.own_command(command, None, oneshot::channel().0);
        }
    }

    /// Sends a command that may never be answered, as its session may be about to end. `params` is
    /// JSON, and an answer is dropped as a stray.
    pub(super) fn send_and_forget(&mut self, session: Option<Token>, method: &str, params: &str) {
        let message = format!(r#"{{"id":0,"method":"{method}","params":{params}}}"#);
        if self.ending.is_none()
            && let Ok(command) = Command::parse(message.as_bytes(), None)
        {
            self.queue(command, session);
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
            let asked = Asked::new(client, command.id, session);
            return self.fail(&asked, NO_SESSION, "Session with given id not found.", now);
        };
        if command.steers && !self.driving.may_steer(role) {
            let asked = Asked::new(client, command.id, session);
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
        let is_managed = self.contexts.is_managed && role == Role::Client;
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
            // A session in a shared browser has a relay of its own, which sees to the rest.
            _ if role == Role::Lodger => {}
            (Kind::Overrides(setting), _) => {
                if let Err(message) = self.record_override(setting, session, &command) {
                    let asked = Asked::new(client, command.id, session);
                    return self.fail(&asked, SERVER_ERROR, message, now);
                }
            }
            (Kind::CreatesContext, _) if is_managed => {
                let asked = Asked::new(client, command.id, session);
                return self.request_context(asked, &command, now);
            }
            (Kind::DisposesContext, _) => match command.context() {
                Some(context) if is_managed && self.contexts.contains(context) => {
                    let asked = Asked::new(client, command.id, session);
                    return self.request_disposal(asked, context, now);
                }
                Some(context) => self.forget_context(context),
                None => {}
            },
            _ => {}
        }
        self.forward(client, session, command, now);
    }

    pub(super) fn forward(
        &mut self,
        client: ClientId,
        session: Token,
        command: Command,
        now: Instant,
    ) {
        let mut asked = Asked::new(client, command.id, session);
        if self.pending.len() >= MAX_ENTRIES {
            let message = "Over 65,536 commands are waiting for an answer";
            return self.fail(&asked, SERVER_ERROR, message, now);
        }
        let attached = self.clients.get(&client).filter(|state| state.root.is_some());
        let Some(role) = attached.map(|state| state.role) else { return };
        let kind = command.kind;
        if kind == Kind::CreatesContext && role != Role::Lodger {
            let owner = command.disposes_on_detach().then_some(session);
            asked.new_context = Some(NewContext { owner });
        }
        let id = self.queue(command, Some(session));
        self.pending.insert(id, asked);
        if kind == Kind::OpensHelperTab && role == Role::Jar {
            self.hidden.opening.push(id);
        }
    }

    pub(super) fn next_wire_id(&mut self) -> i32 {
        self.last_wire_id = (self.last_wire_id + 1..WIRE_IDS.end)
            .chain(WIRE_IDS)
            .find(|id| !self.pending.contains_key(id) && !self.own_pending.contains_key(id))
            .unwrap_or(WIRE_IDS.start);
        self.last_wire_id
    }

    fn queue(&mut self, command: Command, session: Option<Token>) -> i32 {
        let id = self.next_wire_id();
        let wire = command.into_wire(id, session);
        if self.output.is_empty() {
            self.output = wire
        } else {
            self.output.extend(wire)
        }
        id
    }
}
