//! Finds out what an action has done that no snapshot shows, and writes the notes that say so.

use std::sync::Arc;
use std::time::Duration;

use glovebox_api::page::quote;
use serde_json::{Value, json};

use crate::bounded::text;
use crate::page::PagesGuard;
use crate::page::document::Document;
use crate::page::element::Element;
use crate::page::tabs::AttachedTab;
use crate::page::traffic::LoggedRequest;

/// A note is not worth waiting longer for.
const CHECK_TIMEOUT: Duration = Duration::from_secs(1);

const MAX_REQUEST_NOTES: usize = 5;

/// What is to be checked once the page has settled.
pub enum Expected {
    /// The wheel has turned over these documents, innermost first.
    Scrolling { documents: Vec<Arc<Document>>, is_measurable: bool },
    /// The pointer has acted on this element.
    Reaction(Element),
}

impl PagesGuard<'_> {
    pub(super) async fn note_scrolling(&mut self, tab: &AttachedTab) {
        let Some(Expected::Scrolling { documents, is_measurable }) = &self.agent.expected else {
            return;
        };
        let mut note = is_measurable.then(|| {
            "Nothing scrolled: it is at its end already, or does not scroll that way.".to_owned()
        });
        for document in documents {
            let moved = self.ask_briefly(tab, document, "scrolledDistance", json!([])).await;
            if moved.is_null() && *is_measurable {
                note = Some("The page did not say in time how far it has scrolled.".to_owned());
            }
            let pixels = |name: &str| moved[name].as_i64().unwrap_or(0);
            let direction = match (pixels("dx"), pixels("dy")) {
                (_, 1..) => "down",
                (_, ..=-1) => "up",
                (1.., _) => "right",
                (..=-1, _) => "left",
                _ => continue,
            };
            let distance = pixels("dy").unsigned_abs().max(pixels("dx").unsigned_abs());
            let remaining = pixels("remaining").max(0);
            note = Some(format!("Scrolled {direction} {distance} px, with {remaining} px to go."));
            break;
        }
        self.agent.notes.extend(note);
    }

    /// Notes that typing or selecting has left a field as it was.
    pub(super) async fn note_refused_edit(&mut self, tab: &AttachedTab, field: &Element) {
        let number = json!([field.number]);
        if self.ask_briefly(tab, &field.document, "hasRefusedEdit", number).await == true {
            self.agent.notes.push(field.describe_problem("still holds what it held before."));
        }
    }

    /// A page may show a selection only by a class, whose meaning no reader can know.
    pub(super) async fn note_class_changes(&mut self, tab: &AttachedTab) {
        let Some(Expected::Reaction(element)) = self.agent.expected.take() else { return };
        let number = json!([element.number]);
        let classes = self.ask_briefly(tab, &element.document, "classChanges", number).await;
        for verb in ["gained", "lost"] {
            let names = text(&classes[verb], 100);
            if !names.is_empty() {
                let change = format!("has {verb} the class {}.", quote(&names));
                self.agent.notes.push(element.describe_problem(&change));
            }
        }
    }

    /// Notes the requests after the one with this index that have failed, or have no answer yet.
    pub(super) fn note_requests_since(&mut self, index: u64) {
        let state = self.pages.state.borrow();
        let made = state
            .traffic
            .requests()
            .filter(|request| request.summary.index > index && request.summary.is_since_navigation);
        let problems: Vec<_> = made.filter_map(describe_problem).collect();
        self.agent.notes.extend(problems.iter().take(MAX_REQUEST_NOTES).cloned());
        if problems.len() > MAX_REQUEST_NOTES {
            let others = problems.len() - MAX_REQUEST_NOTES;
            self.agent.notes.push(format!("{others} more requests have failed or are waiting."));
        }
    }

    /// Calls the reader, and returns null if it does not answer at once.
    async fn ask_briefly(
        &self,
        tab: &AttachedTab,
        document: &Document,
        method: &str,
        arguments: Value,
    ) -> Value {
        let call = self.call_reader(document, method, arguments);
        self.pages.in_tab(&tab.id, CHECK_TIMEOUT, call).await.unwrap_or_default()
    }
}

fn describe_problem(request: &LoggedRequest) -> Option<String> {
    let problem = match (request.summary.status, request.summary.error.as_deref()) {
        _ if !request.is_scripted() => return None,
        (Some(status @ 400..), _) => format!("was answered with HTTP status {status}"),
        (None, Some(error)) if error != "net::ERR_ABORTED" => format!("failed: {}", quote(error)),
        _ if request.is_unanswered() => "has no answer yet, and may still take effect".into(),
        _ => return None,
    };
    Some(format!("Request {}, {}, {problem}.", request.summary.index, request.label()))
}
