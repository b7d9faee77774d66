//! Enforces the router's timeouts, by cutting off whoever keeps the others waiting.

use std::collections::HashSet;
use std::time::Duration;

use serde_json::json;
use tokio::time::Instant;

use super::{ClientId, ClientState, Router, STRAYS_PER_TICK};
use crate::relay::{DropReason, RelayEnd, Role};

impl Router {
    pub fn set_paused(&mut self, is_paused: bool, now: Instant) {
        self.is_paused = is_paused;
        self.last_active = now;
        self.control.resume_requested.send_replace(false);
        self.restart_deadlines(now);
    }

    /// A browser that is paused keeps nobody waiting by its own fault.
    fn restart_deadlines(&mut self, now: Instant) {
        self.last_message_at = now;
        self.probed_at = None;
        self.routes
            .values_mut()
            .flat_map(|route| &mut route.paused_since)
            .for_each(|since| *since = now);
    }

    pub fn tick(&mut self, now: Instant) {
        self.strays = self.strays.saturating_sub(STRAYS_PER_TICK);
        if self.is_paused {
            self.restart_deadlines(now);
        }
        self.check_liveness(now);
        // The command that messages were waiting for may have gone with its client.
        self.hidden.opening.retain(|id| self.pending.contains_key(id));
        if self.hidden.opening.is_empty() {
            self.hidden.take_delayed().into_iter().for_each(|message| self.route(message, now));
        }
        let stall = self.timeouts.client;
        // The service's own clients count once they work in a page.
        let is_attached_to_page =
            |id: &ClientId| self.routes.values().any(|r| r.client == *id && r.parent.is_some());
        let counts = |(id, client): &(&ClientId, &ClientState)| {
            client.root.is_some()
                && match client.role {
                    Role::Client => true,
                    Role::Service => is_attached_to_page(id),
                    Role::Screen => self.control.has_person(),
                    Role::Storage | Role::Settings | Role::SharedContext => false,
                }
        };
        let has_other_clients = self.clients.iter().filter(counts).count() > 1;
        let fault = |(&id, client): (&ClientId, &ClientState)| {
            let own = self.routes.values().filter(|route| route.client == id);
            let held_for = own
                .filter_map(|route| route.paused_since)
                .min()
                .map_or(Duration::ZERO, |since| now - since);
            if client.outbox.is_full() && client.outbox.ignored_for(now) >= stall {
                Some((id, DropReason::Stalled))
            } else {
                (has_other_clients && held_for >= stall).then_some((id, DropReason::HeldPages))
            }
        };
        for (id, why) in self.clients.iter().filter_map(fault).collect::<Vec<_>>() {
            self.drop_client(id, why);
        }

        let attached: HashSet<_> = self.routes.values().map(|r| (r.target, r.client)).collect();
        for held in
            self.dialogs.due(now, |target, client| attached.contains(&(Some(target), client)))
        {
            self.forward(held.client, held.session, held.command, now);
        }
    }

    fn check_liveness(&mut self, now: Instant) {
        match self.probed_at {
            _ if !self.may_read() => {
                self.last_message_at = now;
                self.probed_at = None;
            }
            Some(probed_at) if now - probed_at >= self.timeouts.browser => {
                self.end(RelayEnd::Unresponsive)
            }
            None if now - self.last_message_at >= self.timeouts.browser / 4 => {
                self.probed_at = Some(now);
                self.notify(None, "Browser.getVersion", json!({}));
            }
            _ => {}
        }
    }
}
