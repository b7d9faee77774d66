//! Routes a command on its way to the browser.

use std::collections::HashSet;

use bytes::BytesMut;
use serde_json::json;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::{ClientId, MAX_ENTRIES, NewContext, OwnCall, PendingCommand, Router};
use crate::relay::command::{Command, CommandError, Kind, NO_SESSION, SERVER_ERROR, WIRE_IDS};
use crate::relay::control::{REFUSAL, Role};
use crate::relay::dialogs::HeldDismissal;
use crate::relay::envelope::CdpId;
use crate::relay::network_events::origin_in;
use crate::relay::overrides::{OverrideKey, Setting};
use crate::relay::pipe::Incoming;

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
    pub fn notify(&mut self, session: Option<CdpId>, method: &str, params: serde_json::Value) {
        let session = session.as_ref().map(CdpId::as_str);
        let message = json!({"id": 0, "method": method, "params": params, "sessionId": session});
        if let Ok(command) = Command::parse(message.to_string().as_bytes(), None) {
            self.own_command(command, None, oneshot::channel().0);
        }
    }

    /// Sends a command that may never be answered, as its session may be about to end. `params` is
    /// JSON, and an answer is dropped as a stray.
    pub(super) fn send_and_forget(&mut self, session: Option<CdpId>, method: &str, params: &str) {
        let message = format!(r#"{{"id":0,"method":"{method}","params":{params}}}"#);
        if self.ending.is_none()
            && let Ok(command) = Command::parse(message.as_bytes(), None)
        {
            self.queue(command, session);
        }
    }

    /// Returns whether a command must wait for a page that is being opened.
    pub fn holds_back(&mut self, client: ClientId, command: &Command) -> bool {
        let may_take_prepared = command.kind == Kind::CreatesContext
            || matches!(command.method(), "Target.createTarget" | "Target.getBrowserContexts");
        let waits = self.ending.is_none()
            && (self.waits_for_first_tab(client, command)
                || (may_take_prepared && self.prepared.is_preparing()));
        if waits && self.is_paused && self.counts_as_activity(client) {
            self.control.resume_requested.send_replace(true);
        }
        waits
    }

    pub fn client_command(
        &mut self,
        client: ClientId,
        parsed: Result<Command, CommandError>,
        now: Instant,
    ) {
        let Some(state) = self.clients.get_mut(&client) else { return };
        let Some(root) = state.root.filter(|_| self.ending.is_none()) else { return };
        let role = state.role;
        self.touch(client, now);
        let mut command = match parsed {
            Ok(command) => command,
            Err(error) => return self.deliver(client, error.into_reply(), now),
        };
        let session = command.session.unwrap_or(root);
        let Some(route) = self.routes.get(&session).filter(|route| route.client == client) else {
            let pending = PendingCommand::new(client, command.id, session);
            return self.fail(&pending, NO_SESSION, "Session with given id not found.", now);
        };
        if command.is_input && !self.control.may_send_input(role) {
            let pending = PendingCommand::new(client, command.id, session);
            return self.fail(&pending, SERVER_ERROR, REFUSAL, now);
        }
        // The command waits. Playwright and Puppeteer would remember an error for as long as the
        // page lives.
        if self.is_paused
            && self.counts_as_activity(client)
            && !matches!(command.kind, Kind::ClosesBrowser | Kind::Resumes | Kind::Acknowledged)
        {
            self.control.resume_requested.send_replace(true);
        }
        if let Some(record) = command.record.take().filter(|_| role == Role::Client) {
            self.control.report(*record, now);
        }
        let is_managed = self.contexts.is_managed && role == Role::Client;
        let navigates = matches!(
            command.method(),
            "Page.navigate" | "Page.reload" | "Page.navigateToHistoryEntry"
        );
        let target = route.target;
        let has_dialog = route.dialog.is_some();
        let is_superseded = route.superseded_methods.contains(&command.method());
        if let Some(target) = target.filter(|_| navigates) {
            self.dismiss_dialog(target);
        }
        if is_superseded {
            return self.acknowledge(client, &command, now);
        }
        if self.give_prepared(client, role, session, &command, now) {
            return;
        }
        match (command.kind, target) {
            (Kind::ClosesBrowser, _) => {
                self.control.closing.send_replace(true);
                return self.acknowledge(client, &command, now);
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
            (Kind::DisablesPage, _) => {
                self.routes.entry(session).and_modify(|route| route.dialog = None);
                self.control.dialogs.send_replace(());
            }
            (Kind::Acknowledged, _) => return self.acknowledge(client, &command, now),
            (Kind::Drives, Some(target)) => {
                if let Some(grace) = self.control.set_driver(target, role) {
                    self.dialogs.set_driver(target, client, grace);
                }
            }
            (Kind::DismissesDialog, Some(target))
                if role == Role::Client && self.dialogs.is_bystander(target, client) =>
            {
                let held = HeldDismissal { client, session, command, since: now };
                let obsolete =
                    if has_dialog { self.dialogs.hold(target, held) } else { Some(held) };
                return obsolete
                    .iter()
                    .for_each(|held| self.acknowledge(client, &held.command, now));
            }
            // A session in a shared browser has a relay of its own, which sees to the rest.
            _ if role == Role::SharedContext => {}
            // A person's viewport is temporary, so the agent's returns when it is cleared.
            (Kind::Overrides(setting @ Setting::Viewport), scope) if role == Role::Screen => {
                let is_cleared = command.method() == "Emulation.clearDeviceMetricsOverride";
                self.forward(client, session, command, now);
                if is_cleared {
                    self.restore_overrides(&HashSet::from([OverrideKey { setting, scope }]));
                }
                return;
            }
            (Kind::Overrides(setting), _) => {
                if let Err(message) = self.record_override(setting, session, &command) {
                    let pending = PendingCommand::new(client, command.id, session);
                    return self.fail(&pending, SERVER_ERROR, message, now);
                }
            }
            (Kind::ClearsCookies, target) => {
                if let Some(observer) = &self.cookie_observer {
                    let context = command.param("browserContextId");
                    observer(context.as_deref(), target.as_ref().map(CdpId::as_str));
                }
            }
            (Kind::CreatesContext, _) if is_managed => {
                let pending = PendingCommand::new(client, command.id, session);
                return self.request_context(pending, &command, now);
            }
            (Kind::CreatesContext, _) => match self.context_proxies.redirect(command.params()) {
                Ok(params) => params.iter().for_each(|params| command.set_params(params)),
                Err(message) => {
                    let pending = PendingCommand::new(client, command.id, session);
                    return self.fail(&pending, SERVER_ERROR, &message, now);
                }
            },
            (Kind::DisposesContext, _) => match command.context() {
                Some(context) if is_managed && self.contexts.contains(context) => {
                    let pending = PendingCommand::new(client, command.id, session);
                    return self.request_disposal(pending, context, now);
                }
                Some(context) => self.forget_context(context),
                None => {}
            },
            _ => {}
        }
        self.forward(client, session, command, now);
    }

    /// Chromium lets only one CDP session set a renderer's locale, and one its time zone. A client's
    /// command for either therefore goes through the session that applies the settings to its target, and
    /// supersedes theirs. Returns that session.
    fn supersede_setting(&mut self, session: CdpId, method: &str) -> Option<CdpId> {
        let exclusive = ["Emulation.setLocaleOverride", "Emulation.setTimezoneOverride"];
        let method = exclusive.into_iter().find(|name| *name == method)?;
        let target = self.routes.get(&session)?.target?;
        let (&holder, route) = self.routes.iter_mut().find(|(_, route)| {
            route.target == Some(target)
                && self.clients.get(&route.client).is_some_and(|one| one.role == Role::Settings)
        })?;
        if !route.superseded_methods.contains(&method) {
            route.superseded_methods.push(method);
        }
        Some(holder)
    }

    pub(super) fn forward(
        &mut self,
        client: ClientId,
        session: CdpId,
        command: Command,
        now: Instant,
    ) {
        let mut pending = PendingCommand::new(client, command.id, session);
        if self.pending.len() >= MAX_ENTRIES {
            let message = "Over 65,536 commands are waiting for an answer";
            return self.fail(&pending, SERVER_ERROR, message, now);
        }
        let is_answer = matches!(command.kind, Kind::AcceptsDialog | Kind::DismissesDialog);
        if is_answer && self.routes.get(&session).is_some_and(|route| route.has_orphaned_dialog) {
            return self.fail(&pending, SERVER_ERROR, "No dialog is showing", now);
        }
        let attached = self.clients.get(&client).filter(|state| state.root.is_some());
        let Some(role) = attached.map(|state| state.role) else { return };
        let kind = command.kind;
        if kind == Kind::CreatesContext && role != Role::SharedContext {
            let owner = command.disposes_on_detach().then_some(session);
            pending.new_context = Some(NewContext { owner });
        }
        if role == Role::Client {
            if command.method() == "Page.navigate" {
                pending.navigation =
                    command.param("url").and_then(|url| origin_in(&url).map(Into::into));
            }
            pending.sent_through = self.supersede_setting(session, command.method());
        }
        let id = self.next_wire_id();
        let (own_messages, is_answered) = self.ask_placeholder(id, session, role, &command);
        if !is_answered {
            self.write(id, command, pending.sent_through.or(Some(session)));
        }
        self.pending.insert(id, pending);
        for message in own_messages {
            self.route(Incoming::Whole(message.as_str().into()), now);
        }
        if kind == Kind::OpensHelperTab && role == Role::Storage {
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

    fn queue(&mut self, command: Command, session: Option<CdpId>) -> i32 {
        let id = self.next_wire_id();
        self.write(id, command, session);
        id
    }

    fn write(&mut self, id: i32, command: Command, session: Option<CdpId>) {
        let wire = command.into_wire(id, session);
        if self.output.is_empty() { self.output = wire } else { self.output.extend(wire) }
    }
}
