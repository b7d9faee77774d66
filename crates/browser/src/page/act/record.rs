//! Describes an action for the people who watch. Nothing that is typed or run goes into it.

use glovebox_api::page::Action;
use serde_json::json;

use crate::ActionRecord;
use crate::bounded::{shorten, text};
use crate::page::PagesGuard;
use crate::page::element::number_of;

impl PagesGuard<'_> {
    pub(super) fn action_record(&self, action: &Action) -> ActionRecord {
        let detail = match action {
            Action::Navigate { url } | Action::Tabs { url: Some(url), .. } => {
                ActionRecord::redact_url(url)
            }
            Action::Tabs { action, .. } => text(&json!(action), 20),
            Action::Fill { fields } if fields.len() > 1 => format!("{} fields", fields.len()),
            // One character may be part of a password.
            Action::Press { key, .. } if key.rsplit('+').next().is_some_and(is_named) => {
                shorten(key, 40)
            }
            Action::Dialog { accept, .. } => if *accept { "accept" } else { "dismiss" }.into(),
            Action::Resize { width, height } => format!("to {width} × {height}"),
            Action::Click { x: Some(x), y: Some(y), .. } => {
                format!("at {:.0}, {:.0}", *x as f32, *y as f32)
            }
            _ => super::subject(action).map(|name| self.describe(name)).unwrap_or_default(),
        };
        ActionRecord { action: text(&json!(action)["type"], 20), detail, ..ActionRecord::default() }
    }

    /// Describes the element `name` as the agent last saw it.
    fn describe(&self, name: &str) -> String {
        let reference = number_of(name);
        let mut lines = self.agent.seen.iter().flat_map(|seen| &seen.lines);
        let Some(line) = lines.find(|line| Some(line.reference) == reference) else {
            return shorten(name, 80);
        };
        match [&line.name, &line.hint].into_iter().find(|words| !words.is_empty()) {
            Some(words) => format!("{} “{}”", line.role, shorten(words, 80)),
            None => line.role.clone(),
        }
    }
}

fn is_named(key: &str) -> bool {
    key.chars().count() > 1 && !key.starts_with("Key") && !key.starts_with("Digit")
}
