//! Queues the messages that wait for one client.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::Notify;
use tokio::time::Instant;

/// Above this many bytes the relay stops reading from the browser until the client catches up.
pub const CAPACITY: usize = 32 << 20;

/// A long message leaves in pieces, so that a slow client shows progress and pings get through.
const FRAGMENT: usize = 256 << 10;

/// A piece of a message.
#[derive(Debug)]
pub struct Fragment {
    /// The fragment's bytes.
    pub bytes: Bytes,
    /// Whether the fragment begins a message.
    pub first: bool,
    /// Whether the fragment ends one.
    pub last: bool,
}

pub struct Outbox {
    messages: VecDeque<Bytes>,
    bytes: usize,
    mid_message: bool,
    /// When the client last took something, or last had nothing to take.
    progressed: Instant,
    wake: Arc<Notify>,
}

impl Outbox {
    pub fn new(wake: Arc<Notify>, now: Instant) -> Self {
        Self { messages: VecDeque::new(), bytes: 0, mid_message: false, progressed: now, wake }
    }

    pub fn push(&mut self, message: Bytes, now: Instant) {
        if self.messages.is_empty() {
            self.progressed = now;
        }
        self.bytes += message.len();
        self.messages.push_back(message);
        self.wake.notify_one();
    }

    pub fn pop(&mut self, now: Instant) -> Option<Fragment> {
        let message = self.messages.front_mut()?;
        let bytes = message.split_to(message.len().min(FRAGMENT));
        let fragment = Fragment { first: !self.mid_message, last: message.is_empty(), bytes };
        if fragment.last {
            self.messages.pop_front();
        }
        self.mid_message = !fragment.last;
        self.bytes -= fragment.bytes.len();
        self.progressed = now;
        Some(fragment)
    }

    pub fn clear(&mut self) {
        self.messages.clear();
        self.bytes = 0;
        self.wake();
    }

    pub fn wake(&self) {
        self.wake.notify_one();
    }

    pub fn is_full(&self) -> bool {
        self.bytes > CAPACITY
    }

    /// Returns how long the client has left waiting messages untouched.
    pub fn ignored_for(&self, now: Instant) -> Duration {
        if self.messages.is_empty() { Duration::ZERO } else { now - self.progressed }
    }
}
