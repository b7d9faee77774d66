//! Keeps a bystander from dismissing a dialog that another client is about to answer.
//!
//! The first answer to a dialog wins, and Playwright at once dismisses every dialog that it has no
//! handler for. So a dismissal waits a little if it comes from a client other than the one that
//! last drove the page.

use std::collections::HashMap;
use std::time::Duration;

use tokio::time::Instant;

use super::ClientId;
use super::command::Command;
use super::envelope::CdpId;
use crate::address::origin_of;
use crate::bounded::text;

/// A dialog that a session has been told of. Only such a session can answer it.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct Dialog {
    /// The dialog's type: `alert`, `confirm`, `prompt` or `beforeunload`.
    pub kind: String,
    /// The dialog's message.
    pub message: String,
    /// The default text of a prompt.
    pub default_value: String,
    /// The origin of the frame that has opened the dialog, which is empty if it has none.
    pub origin: String,
    #[serde(skip)]
    pub(super) frame: Option<CdpId>,
}

impl Dialog {
    /// Chromium cuts a dialog's text far shorter than this limit.
    const MAX_EVENT: usize = 256 << 10;

    pub(super) fn of_event(event: &[u8]) -> Self {
        let parsed =
            (event.len() <= Self::MAX_EVENT).then(|| crate::json::parse(&mut event.to_vec()).ok());
        let event: serde_json::Value = parsed.flatten().unwrap_or_default();
        let field = |name: &str, length| text(&event["params"][name], length);
        Self {
            kind: field("type", 20),
            message: field("message", 1000),
            default_value: field("defaultPrompt", 500),
            origin: origin_of(event["params"]["url"].as_str().unwrap_or_default())
                .unwrap_or_default(),
            frame: CdpId::parse(field("frameId", 32).as_bytes()),
        }
    }
}

/// The state of every page that has been driven, by target.
#[derive(Default)]
pub struct Dialogs(HashMap<CdpId, Page>);

struct Page {
    driver: ClientId,
    grace: Duration,
    /// The dismissals that wait, at most one for each other client.
    held: Vec<HeldDismissal>,
}

/// A dismissal that waits.
pub struct HeldDismissal {
    pub client: ClientId,
    pub session: CdpId,
    pub command: Command,
    pub since: Instant,
}

impl Dialogs {
    pub fn set_driver(&mut self, target: CdpId, client: ClientId, grace: Duration) {
        let page = self.0.entry(target).or_insert(Page { driver: client, grace, held: Vec::new() });
        page.driver = client;
        page.grace = grace;
    }

    /// Lets every dismissal through, until a page is driven again.
    pub fn end_grace(&mut self) {
        self.0.values_mut().for_each(|page| page.grace = Duration::ZERO);
    }

    pub fn is_bystander(&self, target: CdpId, client: ClientId) -> bool {
        self.0.get(&target).is_some_and(|page| page.driver != client)
    }

    /// Holds a dismissal back. Returns the same client's earlier dismissal, which this one
    /// replaces.
    pub fn hold(&mut self, target: CdpId, held: HeldDismissal) -> Option<HeldDismissal> {
        let waiting = &mut self.0.get_mut(&target)?.held;
        let earlier = waiting.extract_if(.., |other| other.client == held.client).last();
        waiting.push(held);
        earlier
    }

    /// Returns the dismissals that are obsolete, because `client` has seen the dialog close.
    pub fn closed(&mut self, target: CdpId, client: ClientId) -> Vec<HeldDismissal> {
        let Some(page) = self.0.get_mut(&target) else { return Vec::new() };
        page.held.extract_if(.., |held| held.client == client).collect()
    }

    /// Forgets the pages whose driver has left them, and returns the dismissals to send now.
    pub fn due(
        &mut self,
        now: Instant,
        is_attached: impl Fn(CdpId, ClientId) -> bool,
    ) -> Vec<HeldDismissal> {
        let mut due = Vec::new();
        self.0.retain(|&target, page| {
            let has_driver = is_attached(target, page.driver);
            due.extend(page.held.extract_if(.., |held| {
                !has_driver || held.client == page.driver || now - held.since >= page.grace
            }));
            has_driver
        });
        due
    }
}
