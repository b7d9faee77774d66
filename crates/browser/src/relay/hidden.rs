//! Tracks which targets are the helper tabs in which the service reads and writes storage.
//!
//! A client that saw such a tab would report it as one of its pages. Chromium's own `hidden` option
//! does not keep it from clients that attach automatically, so the router leaves out the messages
//! about it. This is a courtesy to clients, and no security boundary.

use std::collections::VecDeque;

use bytes::BytesMut;
use memchr::memmem;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::envelope::{self, CdpId, Head};
use super::pipe::Incoming;

/// A `Target.createTarget` of the storage code with this URL opens a helper tab.
pub const HELPER_URL: &str = "about:blank#glovebox-helper";

/// How many ids of closed helper tabs are remembered, for the messages that follow their end.
const MAX_CLOSED: usize = 256;

/// The most ids of open helper tabs. Each context has a few at most, and a tab has two ids.
const MAX_OPEN: usize = 1024;

/// The most messages, and bytes, that wait for the id of a new helper tab.
const MAX_DELAYED: usize = 4096;
const MAX_DELAYED_BYTES: usize = 8 << 20;

/// A longer list of targets is passed on as it is.
const MAX_LIST_BYTES: usize = 8 << 20;

const TARGET_ID: &str = "\"targetId\":\"";

#[derive(Default)]
pub struct HiddenTargets {
    /// The wire ids of the commands that are opening a helper tab.
    pub opening: Vec<i32>,
    open: Vec<CdpId>,
    closed: VecDeque<CdpId>,
    /// Chromium announces a new target before it answers the command that has created it. From
    /// such an announcement until that answer, messages wait here.
    delayed: Vec<Incoming>,
    delayed_bytes: usize,
}

impl HiddenTargets {
    /// Returns whether every message can be routed as it arrives, without [`admit`](Self::admit).
    pub fn is_idle(&self) -> bool {
        self.opening.is_empty() && self.delayed.is_empty()
    }

    /// Takes the browser's next message, and returns those that can be routed now, in order.
    pub fn admit(&mut self, incoming: Incoming) -> Vec<Incoming> {
        let message = incoming.bytes();
        let is_answer = match envelope::head(message) {
            Some(Head::Reply(id)) => self.opening.extract_if(.., |other| *other == id).count() > 0,
            _ => false,
        };
        if is_answer && let Some(page) = CdpId::after(TARGET_ID, message) {
            self.hide(page);
        }
        let must_wait = !self.delayed.is_empty() || announced(message).is_some();
        self.delayed_bytes += message.len();
        self.delayed.push(incoming);
        let is_full = self.delayed.len() >= MAX_DELAYED || self.delayed_bytes >= MAX_DELAYED_BYTES;
        match must_wait && !is_answer && !is_full {
            true => Vec::new(),
            false => self.take_delayed(),
        }
    }

    /// Returns the messages that wait.
    pub fn take_delayed(&mut self) -> Vec<Incoming> {
        self.delayed_bytes = 0;
        std::mem::take(&mut self.delayed)
    }

    /// Hides a page, and the `tab` target that Chromium announces just before it.
    fn hide(&mut self, page: CdpId) {
        let mut tab = None;
        for message in self.delayed.iter().map(Incoming::bytes) {
            match announced(message) {
                Some(target) if target == page => {
                    self.open.extend(tab);
                    break;
                }
                Some(target) if memmem::find(message, b"\"type\":\"tab\"").is_some() => {
                    tab = Some(target);
                }
                _ => {}
            }
        }
        self.open.push(page);
        self.open.drain(..self.open.len().saturating_sub(MAX_OPEN));
    }

    /// Returns whether an event of the `Target` domain is about a helper tab.
    pub fn hides(&mut self, method: &[u8], event: &[u8]) -> bool {
        let Some(target) = CdpId::after(TARGET_ID, event) else { return false };
        if method == b"Target.targetDestroyed" {
            self.closed.extend(self.open.extract_if(.., |open| *open == target));
            self.closed.drain(..self.closed.len().saturating_sub(MAX_CLOSED));
        }
        self.open.contains(&target) || self.closed.contains(&target)
    }

    /// Removes the helper tabs from an answer to `Target.getTargets`. Other replies are unchanged.
    pub fn filter_reply(&self, id: i32, reply: BytesMut) -> BytesMut {
        #[derive(Deserialize)]
        struct Reply<'a> {
            #[serde(borrow)]
            result: List<'a>,
        }
        #[derive(Deserialize)]
        struct List<'a> {
            #[serde(borrow, rename = "targetInfos")]
            targets: Vec<&'a RawValue>,
        }
        if self.open.is_empty() || reply.len() > MAX_LIST_BYTES {
            return reply;
        }
        let start = format!("{{\"id\":{id},\"result\":{{\"targetInfos\":[");
        if !reply.starts_with(start.as_bytes()) {
            return reply;
        }
        let Ok(Reply { result }) = serde_json::from_slice(&reply) else { return reply };
        let is_shown = |info: &&str| {
            CdpId::after(TARGET_ID, info.as_bytes()).is_none_or(|id| !self.open.contains(&id))
        };
        let shown: Vec<_> = result.targets.iter().map(|info| info.get()).filter(is_shown).collect();
        let session = match envelope::session(&reply) {
            Some(session) => format!(",\"sessionId\":\"{}\"", session.as_str()),
            None => String::new(),
        };
        format!("{start}{}]}}{session}}}", shown.join(",")).as_str().into()
    }
}

/// Returns the target that a message tells a session of for the first time, if it does.
fn announced(message: &[u8]) -> Option<CdpId> {
    match envelope::head(message)? {
        Head::Event(b"Target.targetCreated" | b"Target.attachedToTarget") => {
            CdpId::after(TARGET_ID, message)
        }
        _ => None,
    }
}
