//! Implements a client's end of the relay.

use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::ClientId;
use super::command::Command;
use super::router::Router;
use super::shared::Shared;
use super::{DropReason, Fragment, Role};
use crate::json::INLINE_PARSE;

/// One client's connection. Dropping it detaches the client and disposes of its contexts.
pub struct Client {
    shared: Arc<Shared>,
    pub(super) id: ClientId,
    role: Role,
    wake: Arc<Notify>,
}

impl Client {
    /// Adds a client, which has no CDP session until one of the relay's own commands attaches it.
    pub(super) fn new(shared: Arc<Shared>, role: Role) -> Self {
        let wake = Arc::new(Notify::new());
        let id = shared.lock().add_client(Arc::clone(&wake), role, Instant::now());
        Self { shared, id, role, wake }
    }

    /// Passes on one message, waiting while the browser or this client is behind. A message that
    /// cannot be passed on is answered with a CDP error.
    pub async fn send(&self, message: Bytes) {
        let size = self.shared.new_tab_size.get().copied();
        let role = self.role;
        let is_short = message.len() <= INLINE_PARSE;
        let parse = move || match role {
            Role::SharedContext => Command::parse_edited(&message),
            _ => Command::parse(&message, size.as_ref()),
        };
        let command = match is_short {
            true => parse(),
            false => match tokio::task::spawn_blocking(parse).await {
                Ok(command) => command,
                Err(_) => return,
            },
        };
        let mut waiting = Some(command);
        let attempt = |router: &mut Router| {
            let is_ready = |command: &mut Result<Command, _>| {
                router.may_send(self.id)
                    && !command.as_ref().is_ok_and(|command| router.holds_back(self.id, command))
            };
            let Some(command) = waiting.take_if(is_ready) else { return false };
            router.client_command(self.id, command, Instant::now());
            true
        };
        self.shared.update_until(attempt).await;
    }

    /// Passes on a short command that answers a message of the browser's, however far behind anyone is.
    pub(crate) fn send_at_once(&self, message: &[u8]) {
        let command = Command::parse_edited(message);
        self.shared.update(|router| router.client_command(self.id, command, Instant::now()));
    }

    /// Waits for the next piece of a message for this client. Cancelling loses nothing.
    pub async fn receive(&self) -> Result<Fragment, DropReason> {
        loop {
            if let Some(next) = self.try_receive() {
                return next;
            }
            self.wake.notified().await;
        }
    }

    /// Works like [`receive`](Self::receive), but returns `None` when nothing is waiting.
    pub fn try_receive(&self) -> Option<Result<Fragment, DropReason>> {
        let mut router = self.shared.lock();
        if !router.may_read() {
            self.shared.room.notify_waiters();
        }
        router.next_fragment(self.id, Instant::now())
    }

    /// Waits until the relay has cut this client off.
    pub async fn dropped(&self) -> DropReason {
        loop {
            self.shared.wait_until(|router| router.dropped(self.id).is_some()).await;
            if let Some(why) = self.drop_reason() {
                return why;
            }
        }
    }

    pub(crate) async fn relay_ended(&self) {
        self.shared.ending.wait().await;
    }

    /// Returns why the relay has cut this client off, if it has.
    pub fn drop_reason(&self) -> Option<DropReason> {
        self.shared.lock().dropped(self.id)
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.shared.update(|router| router.remove_client(self.id, Instant::now()));
        self.shared.room.notify_waiters();
    }
}
