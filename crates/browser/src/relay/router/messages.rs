//! Routes a reply or an event from the browser.

use std::collections::HashSet;

use bytes::BytesMut;
use serde_json::json;
use tokio::time::Instant;

use super::{ClientId, MAX_ENTRIES, OwnCall, Route, Router, STRAYS_PER_TICK};
use crate::relay::command::{NO_SESSION, SERVER_ERROR};
use crate::relay::dialogs::Dialog;
use crate::relay::envelope::{self, CdpId, Head};
use crate::relay::pipe::Incoming;
use crate::relay::{DropReason, RelayEnd, Role};

impl Router {
    pub fn browser_message(&mut self, incoming: Incoming, now: Instant) {
        if self.deferred_tab.is_none() {
            return self.admit(incoming, now);
        }
        for ready in self.admit_beside_deferred_tab(incoming) {
            self.admit(ready, now);
        }
    }

    fn admit(&mut self, mut incoming: Incoming, now: Instant) {
        self.aliases.to_shown(incoming.bytes_mut());
        if self.hidden.is_idle() {
            return self.route(incoming, now);
        }
        for ready in self.hidden.admit(incoming) {
            self.route(ready, now);
        }
    }

    pub(super) fn route(&mut self, incoming: Incoming, now: Instant) {
        let (message, whole) = match incoming {
            Incoming::Whole(message) => (message, true),
            Incoming::Oversized(ends) => (ends, false),
        };
        self.last_message_at = now;
        self.probed_at = None;
        let length = message.len();
        let delivered = match envelope::head(&message) {
            None => return self.end(RelayEnd::Violation("a message that is not CDP")),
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
            self.end(RelayEnd::Violation("a flood of messages that nobody asked for"));
        }
    }

    fn reply(&mut self, id: i32, message: BytesMut, whole: bool, now: Instant) -> bool {
        let mut message = self.hidden.filter_reply(id, message);
        if let Some(OwnCall { attaching, reply }) = self.own_pending.remove(&id) {
            if let Some(client) = attaching
                && let Some(session) = CdpId::after("\"result\":{\"sessionId\":\"", &message)
            {
                self.attached(client, session);
            }
            let _ = reply.send(message);
            return true;
        }
        let Some(pending) = self.pending.remove(&id) else { return false };
        self.touch(pending.client, now);
        if let Some(new_context) = pending.new_context {
            self.register_context(&message, new_context.owner);
        }
        if !whole {
            self.fail(&pending, SERVER_ERROR, "The answer is over the limit of 256 MiB", now);
        } else if envelope::session(&message).is_none() {
            // Chromium leaves the session out when it has just gone, and clients route by it.
            self.fail(&pending, NO_SESSION, "Session with given id not found.", now);
        } else {
            if pending.sent_through.is_some() {
                envelope::set_session(&mut message, pending.session);
            }
            if self.visible(pending.client, pending.session).is_none() {
                envelope::strip_session(&mut message);
            }
            if let Some((events, origin)) = self.network_events.as_ref().zip(pending.navigation) {
                message = events.correct_navigation(&origin, message);
            }
            self.deliver(pending.client, envelope::with_id(message, pending.id), now);
        }
        true
    }

    fn attached(&mut self, client: ClientId, session: CdpId) {
        let Some(state) = self.clients.get_mut(&client) else { return self.detach(session) };
        state.root = Some(session);
        self.routes.insert(session, Route::new(client, None, None));
    }

    fn event(&mut self, mut message: BytesMut, now: Instant) -> bool {
        let Some(Head::Event(method)) = envelope::head(&message) else { return false };
        let subject = || CdpId::after("\"params\":{\"sessionId\":\"", &message);
        let Some(session) = envelope::session(&message) else {
            if method == b"Target.detachedFromTarget" {
                subject().into_iter().for_each(|gone| self.root_detached(gone, now));
            }
            return false;
        };
        if self.is_repetition(session, &message) {
            return true;
        }
        let Some(route) = self.routes.get_mut(&session) else { return false };
        let client = route.client;
        // A session's settings are applied to the prepared page before anyone gets it.
        if method.starts_with(b"Target.")
            && self.clients.get(&client).is_some_and(|state| state.role != Role::Settings)
            && self.prepared.withholds(&message)
        {
            return true;
        }
        if method.starts_with(b"Target.") && self.hidden.hides(method, &message) {
            let is_own = self.clients.get(&client).is_some_and(|state| state.role == Role::Storage);
            match method {
                b"Target.attachedToTarget" | b"Target.detachedFromTarget" if is_own => {}
                b"Target.attachedToTarget" => {
                    self.undo_attachment(session, subject());
                    return true;
                }
                _ => return true,
            }
        }
        let is_about_network = method.starts_with(b"Network.");
        let mut gone = None;
        match method {
            b"Target.targetCreated" => {
                self.control.tabs.send_if_modified(|tabs| tabs.add(&message));
            }
            b"Target.targetDestroyed" => {
                self.control.tabs.send_if_modified(|tabs| tabs.remove(&message));
            }
            b"Page.frameNavigated" => {
                self.control.tabs.send_if_modified(|tabs| tabs.navigate(&message));
                if let Some(observer) = &self.frame_observer
                    && let Some(target) = &route.target
                {
                    observer(target.as_str(), &message);
                }
                self.orphan_dialogs(CdpId::after("\"frame\":{\"id\":\"", &message), now);
            }
            // A frame that moves to another process is detached too, with the reason `swap`.
            b"Page.frameDetached" if memchr::memmem::find(&message, b"\"remove\"").is_some() => {
                self.orphan_dialogs(CdpId::after("\"frameId\":\"", &message), now);
            }
            b"Target.attachedToTarget" => {
                self.child_attached(client, session, subject(), &message, now)
            }
            b"Target.detachedFromTarget" => gone = subject(),
            b"Page.javascriptDialogOpening" => {
                route.dialog = Some(Box::new(Dialog::of_event(&message)));
                route.has_orphaned_dialog = false;
                self.control.dialogs.send_replace(());
            }
            b"Page.javascriptDialogClosed" => {
                route.dialog = None;
                self.control.dialogs.send_replace(());
                let obsolete = route.target.map(|target| self.dialogs.closed(target, client));
                obsolete
                    .iter()
                    .flatten()
                    .for_each(|held| self.acknowledge(client, &held.command, now));
            }
            _ => {}
        }
        if self.visible(client, session).is_none() {
            envelope::strip_session(&mut message);
        }
        if is_about_network
            && self.clients.get(&client).is_some_and(|state| state.role == Role::Client)
            && let Some(events) = &mut self.network_events
        {
            message = events.correct_event(message);
        }
        gone.into_iter().for_each(|gone| self.forget(gone, now));
        self.deliver(client, message.freeze(), now);
        true
    }

    /// Detaches a client from a helper tab that it was attached to automatically.
    fn undo_attachment(&mut self, parent: CdpId, child: Option<CdpId>) {
        let Some(child) = child else { return };
        self.send_and_forget(Some(child), "Runtime.runIfWaitingForDebugger", "{}");
        let params = json!({"sessionId": child.as_str()}).to_string();
        self.send_and_forget(Some(parent), "Target.detachFromTarget", &params);
    }

    fn child_attached(
        &mut self,
        client: ClientId,
        parent: CdpId,
        child: Option<CdpId>,
        event: &[u8],
        now: Instant,
    ) {
        if self.routes.len() >= MAX_ENTRIES {
            return self.end(RelayEnd::Violation("over 65,536 CDP sessions"));
        }
        let target = CdpId::after("\"targetId\":\"", event);
        let paused_since =
            memchr::memmem::rfind(event, b"\"waitingForDebugger\":true").map(|_| now);
        let route = Route { paused_since, ..Route::new(client, Some(parent), target) };
        self.routes.extend(child.map(|child| (child, route)));
    }

    /// Chromium says nothing more of a session that has gone, or of those below it.
    fn forget(&mut self, session: CdpId, now: Instant) {
        let mut gone = HashSet::<CdpId>::new();
        let mut level = HashSet::from([session]);
        while !level.is_empty() {
            self.routes.retain(|session, _| !level.contains(session));
            gone.extend(&level);
            let is_below = |route: &Route| route.parent.is_some_and(|up| level.contains(&up));
            level = self.routes.iter().filter(|(_, r)| is_below(r)).map(|(s, _)| *s).collect();
        }
        // Clients fail their own calls on a detach, and some are upset by a late answer.
        let failed = self.pending.extract_if(|_, pending| gone.contains(&pending.session));
        for (_, pending) in failed.collect::<Vec<_>>() {
            self.touch(pending.client, now);
        }
        self.sessions_ended(&gone);
    }

    fn root_detached(&mut self, session: CdpId, now: Instant) {
        let client = self.routes.get(&session).map(|route| route.client);
        self.forget(session, now);
        if let Some(state) = client.and_then(|client| self.clients.get_mut(&client)) {
            state.root = None;
            state.dropped = Some(DropReason::TargetClosed);
            state.outbox.wake();
        }
    }
}
