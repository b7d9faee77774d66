//! Compares a replay with its record. There is no I/O here.

use std::collections::BTreeSet;
use std::time::Duration;

use glovebox_api::security::{Difference, Replay};
use serde_json::Value;
use similar::TextDiff;

/// The most differences that are shown, and the most characters of each.
const MAX_DIFFERENCES: usize = 200;
const MAX_DIFF: usize = 20_000;

/// After this long, a diff is made the quick way, and may be longer than it need be.
const DIFF_TIMEOUT: Duration = Duration::from_millis(200);

/// The answer to a replay, while it is put together.
#[derive(Default)]
pub struct Report {
    pub replay: Replay,
    /// How the page differed at the latest step, which is not reported again at the next.
    page_changes: Vec<String>,
}

impl Report {
    /// Adds a note, unless the report has it already.
    pub fn note(&mut self, note: impl Into<String>) {
        let note = note.into();
        if !self.replay.notes.contains(&note) {
            self.replay.notes.push(note);
        }
    }

    /// Whether a page differs from its record, and not just as it did at the step before.
    pub fn differs_anew(&self, recorded: &Value, now: &Value) -> bool {
        recorded != now && changed_lines(&diff(recorded, now)) != self.page_changes
    }

    /// Compares what the latest step has shown with what was recorded.
    pub fn compare(&mut self, action: &str, recorded: &Value, now: &Value) {
        let has_failed =
            |observed: &Value| observed.as_object().is_some_and(|parts| parts.len() == 1);
        let compares_only_error = has_failed(recorded) || has_failed(now);
        let names =
            [recorded, now].into_iter().filter_map(Value::as_object).flat_map(|parts| parts.keys());
        let names: BTreeSet<_> =
            names.filter(|name| !compares_only_error || *name == "error").collect();
        for what in names {
            let whole = diff(&recorded[what], &now[what]);
            let is_repeat = what == "page"
                && std::mem::replace(&mut self.page_changes, changed_lines(&whole))
                    == self.page_changes;
            if whole.is_empty() || is_repeat {
                continue;
            }
            if self.replay.differences.len() >= MAX_DIFFERENCES {
                return self
                    .note(format!("only the first {MAX_DIFFERENCES} differences are shown"));
            }
            let cut = if whole.chars().nth(MAX_DIFF).is_some() {
                "\n[the rest is left out]\n"
            } else {
                ""
            };
            let diff = format!("{whole:.MAX_DIFF$}{cut}");
            self.replay.differences.push(Difference {
                step: self.replay.steps,
                action: action.into(),
                what: what.clone(),
                diff,
            });
        }
    }
}

fn diff(recorded: &Value, now: &Value) -> String {
    TextDiff::configure()
        .timeout(DIFF_TIMEOUT)
        .diff_lines(lines(recorded), lines(now))
        .unified_diff()
        .to_string()
}

fn changed_lines(diff: &str) -> Vec<String> {
    diff.lines().filter(|line| line.starts_with(['+', '-'])).map(Into::into).collect()
}

fn lines(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) if text.is_empty() || text.ends_with('\n') => text.clone(),
        Value::String(text) => format!("{text}\n"),
        other => format!("{other:#}\n"),
    }
}
