//! Gives a client the context and the page that a warm browser has made ahead of its request.
//!
//! Until then, the events that announce the page are withheld. If the session starts in any other way,
//! the page is closed without anyone having heard of it.

use bytes::BytesMut;
use memchr::memmem;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{ClientId, Router};
use crate::relay::Role;
use crate::relay::command::{self, Command, Kind};
use crate::relay::envelope::CdpId;
use crate::relay::pipe::Incoming;

/// A blank page causes a few events for each client.
const MAX_WITHHELD: usize = 512;
const MAX_EVENT_BYTES: usize = 4 << 10;

#[derive(Default)]
pub struct PreparedPage {
    stage: Stage,
    context: Option<CdpId>,
    page: Option<CdpId>,
    withheld: Vec<BytesMut>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Stage {
    /// There is no page, or a client has it.
    #[default]
    None,
    Preparing,
    Ready,
    /// A client has the context, and has not asked for a page yet.
    ContextTaken,
    /// The page has been closed, and events about it may still come.
    Discarded,
}

impl PreparedPage {
    pub fn begin(&mut self) {
        self.stage = Stage::Preparing;
    }

    pub fn set_context(&mut self, context: Option<CdpId>) {
        self.context = context;
    }

    /// Ends the preparation. Without a `page`, it has failed.
    pub fn finish(&mut self, page: Option<CdpId>) {
        self.page = page;
        self.stage = if page.is_some() { Stage::Ready } else { Stage::None };
    }

    pub fn is_preparing(&self) -> bool {
        self.stage == Stage::Preparing
    }

    /// Chromium does not dispose of this context when its client leaves, since another created it.
    pub fn has_made(&self, context: CdpId) -> bool {
        self.context == Some(context)
    }

    /// Returns whether an event of the `Target` domain must not be delivered now.
    pub fn withholds(&mut self, event: &[u8]) -> bool {
        let is_about_page = match (self.stage, self.page, self.context) {
            (Stage::None, ..) | (_, None, None) => false,
            (_, Some(page), _) => CdpId::after("\"targetId\":\"", event) == Some(page),
            (_, None, Some(context)) => memmem::find(event, context.as_str().as_bytes()).is_some(),
        };
        let has_room = self.withheld.len() < MAX_WITHHELD && event.len() <= MAX_EVENT_BYTES;
        if is_about_page && has_room && self.stage != Stage::Discarded {
            self.withheld.push(event.into());
        }
        is_about_page
    }
}

impl Router {
    /// Answers a command that asks for just what has been prepared, and returns whether it has.
    pub(super) fn give_prepared(
        &mut self,
        client: ClientId,
        role: Role,
        session: CdpId,
        command: &Command,
        now: Instant,
    ) -> bool {
        let PreparedPage { stage, context: Some(context), page: Some(page), .. } = self.prepared
        else {
            return false;
        };
        let asks_for = |params: Value| {
            role == Role::Client && serde_json::from_str(command.params()).ok() == Some(params)
        };
        let result = match (stage, command.kind, command.method()) {
            (Stage::Ready, Kind::CreatesContext, _) => {
                if self.contexts.is_managed || !asks_for(json!({"disposeOnDetach": true})) {
                    self.discard_prepared();
                    return false;
                }
                self.prepared.stage = Stage::ContextTaken;
                self.add_context(context, Some(session));
                json!({"browserContextId": context.as_str()})
            }
            (Stage::Ready | Stage::ContextTaken, Kind::Plain, "Target.createTarget") => {
                let blank = json!({"url": "about:blank", "browserContextId": context.as_str()});
                if stage == Stage::Ready || !asks_for(blank) {
                    self.discard_prepared();
                    return false;
                }
                self.prepared.stage = Stage::None;
                for event in std::mem::take(&mut self.prepared.withheld) {
                    self.route(Incoming::Whole(event), now);
                }
                json!({"targetId": page.as_str()})
            }
            // The answer would name the context.
            (Stage::Ready, _, "Target.getBrowserContexts") => {
                self.discard_prepared();
                return false;
            }
            _ => return false,
        };
        self.deliver(client, command::result(command.id, command.session, result), now);
        true
    }

    /// Closes what no client has taken.
    pub fn discard_prepared(&mut self) {
        match (self.prepared.stage, self.prepared.context, self.prepared.page) {
            (Stage::Ready, Some(context), _) => self.dispose_of_prepared(context),
            (Stage::ContextTaken, _, Some(page)) => {
                let params = json!({"targetId": page.as_str()}).to_string();
                self.send_and_forget(None, "Target.closeTarget", &params);
            }
            _ => return,
        }
        self.prepared.stage = Stage::Discarded;
        self.prepared.withheld = Vec::new();
    }

    pub(super) fn dispose_of_prepared(&mut self, context: CdpId) {
        let params = json!({"browserContextId": context.as_str()}).to_string();
        self.send_and_forget(None, "Target.disposeBrowserContext", &params);
    }
}
