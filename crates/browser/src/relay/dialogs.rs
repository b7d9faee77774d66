//! Keeps a bystander from dismissing a dialog that another client is about to answer.
//!
//! The first answer to a dialog wins, and Playwright at once dismisses every dialog that it has no
//! handler for. So a dismissal waits a little if it comes from a client other than the one that
//! last drove the page.

use std::collections::HashMap;
use std::time::Duration;

use tokio::time::Instant;

use super::command::Command;
use super::envelope::Token;
use super::router::ClientId;
use crate::bounded::text;

/// How long the driver has to answer.
pub const GRACE: Duration = Duration::from_secs(5);

/// The same for the service itself, behind which a model has to think first.
pub const OWN_GRACE: Duration = Duration::from_secs(120);

/// A person has as long as they keep control.
pub const PERSON_GRACE: Duration = Duration::MAX;

/// A dialog that a session has been told of. Only such a session can answer it.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct Dialog {
    /// `alert`, `confirm`, `prompt` or `beforeunload`.
    pub kind: String,
    /// What it says.
    pub message: String,
    /// A prompt's suggested answer.
    pub default_value: String,
}

impl Dialog {
    /// Chromium cuts a dialog's words far shorter than this.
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
        }
    }
}

/// The state of every page that has been driven, by target.
#[derive(Default)]
pub struct Dialogs(HashMap<Token, Page>);

struct Page {
    driver: ClientId,
    grace: Duration,
    /// At most one for each other client.
    held: Vec<Held>,
}

/// A dismissal that waits.
pub struct Held {
    pub client: ClientId,
    pub session: Token,
    pub command: Command,
    pub since: Instant,
}

impl Dialogs {
    pub fn drove(&mut self, target: Token, client: ClientId, grace: Duration) {
        let page = self.0.entry(target).or_insert(Page { driver: client, grace, held: Vec::new() });
        (page.driver, page.grace) = (client, grace);
    }

    /// Lets every dismissal through, until a page is driven again.
    pub fn end_grace(&mut self) {
        self.0.values_mut().for_each(|page| page.grace = Duration::ZERO);
    }

    pub fn is_bystander(&self, target: Token, client: ClientId) -> bool {
        self.0.get(&target).is_some_and(|page| page.driver != client)
    }

    /// Returns the same client's earlier dismissal, which this one replaces.
    pub fn hold(&mut self, target: Token, held: Held) -> Option<Held> {
        let waiting = &mut self.0.get_mut(&target)?.held;
        let earlier = waiting.extract_if(.., |other| other.client == held.client).last();
        waiting.push(held);
        earlier
    }

    /// The dismissals that are moot, because `client` has seen the dialog close.
    pub fn closed(&mut self, target: Token, client: ClientId) -> Vec<Held> {
        let Some(page) = self.0.get_mut(&target) else { return Vec::new() };
        page.held.extract_if(.., |held| held.client == client).collect()
    }

    /// Forgets the pages whose driver has left them, and returns the dismissals to send now.
    pub fn due(
        &mut self,
        now: Instant,
        is_attached: impl Fn(Token, ClientId) -> bool,
    ) -> Vec<Held> {
        let mut due = Vec::new();
        self.0.retain(|&target, page| {
            let driven = is_attached(target, page.driver);
            due.extend(page.held.extract_if(.., |held| {
                !driven || held.client == page.driver || now - held.since >= page.grace
            }));
            driven
        });
        due
    }
}
