//! Tracks the browser contexts that clients create.
//!
//! In a session with a profile the service *manages* them: the router does not send a client's
//! command to create or dispose of a context, but queues it as a [`ContextRequest`]. The service
//! can then fill a context before the client hears of it, and save one before it is gone.

use std::collections::{HashMap, HashSet, VecDeque};

use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::Instant;

use super::{MAX_ENTRIES, PendingCommand, Router};
use crate::relay::command::{self, Command, SERVER_ERROR};
use crate::relay::envelope::CdpId;

/// The most managed contexts of one browser, counting those that are being created.
const MAX_MANAGED: usize = 64;

/// The longest parameters of a command that creates a managed context, in bytes.
const MAX_OPTIONS: usize = 64 << 10;

/// Work on a context that the service must do for a client.
#[derive(Debug)]
pub enum ContextRequest {
    /// A client wants a new context. Answer with [`Relay::context_created`](crate::Relay::context_created).
    Create {
        /// Identifies the client's command.
        ticket: Ticket,
        /// The parameters of its `Target.createBrowserContext`.
        options: Value,
    },
    /// A client has closed a context, or has left. Answer with
    /// [`Relay::context_disposed`](crate::Relay::context_disposed).
    Dispose {
        /// The context's id.
        context: String,
    },
}

/// Identifies a client's command that waits for the service to create a context.
#[derive(Debug)]
pub struct Ticket {
    wire_id: i32,
    /// The session that the context is to end with, if any.
    owner: Option<CdpId>,
}

#[derive(Default)]
pub struct Contexts {
    pub is_managed: bool,
    /// This channel is marked as changed when a request is queued or finished.
    pub changes: watch::Sender<()>,
    pub requests: VecDeque<ContextRequest>,
    /// The session that each context ends with, if any.
    owners: HashMap<CdpId, Option<CdpId>>,
    /// The managed contexts that are being saved, with the client's command that waits for each.
    closing: HashMap<CdpId, Option<i32>>,
    /// How many managed contexts exist or are being created.
    managed: usize,
}

impl Contexts {
    pub fn contains(&self, context: CdpId) -> bool {
        self.owners.contains_key(&context)
    }

    /// Returns the contexts that outlast their clients, and so a restart of the server.
    pub fn lasting(&self) -> Vec<CdpId> {
        let ownerless = self.owners.iter().filter(|(_, owner)| owner.is_none() && !self.is_managed);
        ownerless.map(|(context, _)| *context).collect()
    }

    /// Returns whether a context still has to be saved and disposed of.
    pub fn has_closing(&self) -> bool {
        !self.closing.is_empty()
    }

    fn request(&mut self, request: ContextRequest) {
        self.requests.push_back(request);
        self.changes.send_replace(());
    }

    fn close(&mut self, context: CdpId, waiting: Option<i32>) {
        self.closing.insert(context, waiting);
        self.request(ContextRequest::Dispose { context: context.as_str().into() });
    }
}

impl Router {
    /// Records the context that the browser has created, and allows downloads in it.
    pub(super) fn register_context(&mut self, reply: &[u8], owner: Option<CdpId>) {
        let Some(context) = CdpId::after("\"browserContextId\":\"", reply) else { return };
        self.add_context(context, owner);
    }

    pub fn add_context(&mut self, context: CdpId, owner: Option<CdpId>) {
        if self.contexts.owners.len() < MAX_ENTRIES {
            self.contexts.owners.insert(context, owner);
        }
        self.allow_downloads(Some(context));
    }

    pub(super) fn forget_context(&mut self, context: CdpId) {
        self.contexts.owners.remove(&context);
        self.overrides.end_context(context);
    }

    /// Hands a client's `Target.createBrowserContext` to the service.
    pub(super) fn request_context(
        &mut self,
        pending: PendingCommand,
        command: &Command,
        now: Instant,
    ) {
        if self.contexts.managed >= MAX_MANAGED {
            let message = "A session with a profile can have 64 contexts at a time; close some";
            return self.fail(&pending, SERVER_ERROR, message, now);
        }
        let params = Some(command.params()).filter(|params| params.len() <= MAX_OPTIONS);
        let Some(options) = params.and_then(|params| serde_json::from_str(params).ok()) else {
            let message = "A context's options must be at most 64 KiB of valid Unicode";
            return self.fail(&pending, SERVER_ERROR, message, now);
        };
        let owner = command.disposes_on_detach().then_some(pending.session);
        let ticket = Ticket { wire_id: self.hold(pending), owner };
        self.contexts.managed += 1;
        self.contexts.request(ContextRequest::Create { ticket, options });
    }

    /// Hands a client's `Target.disposeBrowserContext` to the service.
    pub(super) fn request_disposal(
        &mut self,
        pending: PendingCommand,
        context: CdpId,
        now: Instant,
    ) {
        if self.contexts.closing.contains_key(&context) {
            return self.fail(&pending, SERVER_ERROR, "The context is already being closed", now);
        }
        let wire_id = self.hold(pending);
        self.contexts.close(context, Some(wire_id));
    }

    /// Answers the client that waits for a new context, with its id or with an error message.
    pub fn context_created(
        &mut self,
        ticket: Ticket,
        outcome: Result<String, String>,
        now: Instant,
    ) {
        let context = outcome.as_ref().ok().and_then(|id| CdpId::parse(id.as_bytes()));
        let result = outcome.map(|id| json!({"browserContextId": id}));
        let is_delivered = self.answer_held(ticket.wire_id, result, now);
        match context {
            Some(context) if is_delivered => {
                self.contexts.owners.insert(context, ticket.owner);
            }
            // The client has left, so nobody else knows the id.
            Some(context) => self.contexts.close(context, None),
            None => self.contexts.managed = self.contexts.managed.saturating_sub(1),
        }
    }

    /// Answers the client that waits for a context to be disposed of, if there is one.
    pub fn context_disposed(&mut self, context: &str, outcome: Result<(), String>, now: Instant) {
        let Some(context) = CdpId::parse(context.as_bytes()) else { return };
        let Some(waiting) = self.contexts.closing.remove(&context) else { return };
        self.contexts.managed = self.contexts.managed.saturating_sub(1);
        if let Some(wire_id) = waiting {
            self.answer_held(wire_id, outcome.map(|()| json!({})), now);
        }
        self.contexts.changes.send_replace(());
    }

    /// Deals with the contexts that end with one of `sessions`.
    pub(super) fn release_contexts(&mut self, sessions: &HashSet<CdpId>) {
        let owners = self.contexts.owners.iter();
        let released: Vec<CdpId> = owners
            .filter(|(_, owner)| owner.is_some_and(|owner| sessions.contains(&owner)))
            .map(|(context, _)| *context)
            .collect();
        for context in released {
            if !self.contexts.is_managed {
                // Chromium disposes of the contexts that the session has created itself.
                if self.prepared.has_made(context) {
                    self.dispose_of_prepared(context);
                }
                self.forget_context(context);
            } else if !self.contexts.closing.contains_key(&context) {
                self.contexts.close(context, None);
            }
        }
    }

    /// Makes a command wait for an answer without sending it, so that its session is not idle.
    fn hold(&mut self, pending: PendingCommand) -> i32 {
        let wire_id = self.next_wire_id();
        self.pending.insert(wire_id, pending);
        wire_id
    }

    /// Answers a held command. Returns false if the client has left meanwhile.
    fn answer_held(&mut self, wire_id: i32, outcome: Result<Value, String>, now: Instant) -> bool {
        let Some(pending) = self.pending.remove(&wire_id) else { return false };
        self.touch(pending.client, now);
        match outcome {
            Ok(result) => {
                let session = self.visible(pending.client, pending.session);
                self.deliver(pending.client, command::result(pending.id, session, result), now);
            }
            Err(message) => self.fail(&pending, SERVER_ERROR, &message, now),
        }
        true
    }
}
