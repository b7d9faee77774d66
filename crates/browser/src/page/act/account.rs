//! Words an action for a person who watches. Nothing that is typed or run goes into it.

use serde_json::json;

use crate::Deed;
use crate::bounded::{shorten, text};
use crate::page::Turn;
use crate::page::element::number_of;
use crate::page::model::Action;

impl Turn<'_> {
    pub(super) fn account(&self, action: &Action) -> Deed {
        let detail = match action {
            Action::Navigate { url } | Action::Tabs { url: Some(url), .. } => Deed::address(url),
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
        Deed { action: text(&json!(action)["type"], 20), detail, ..Deed::default() }
    }

    /// What the agent last saw of the element `name`.
    fn describe(&self, name: &str) -> String {
        let reference = number_of(name);
        let mut lines = self.memory.seen.iter().flat_map(|seen| &seen.lines);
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
