//! Removes invisible characters from the browser's messages that carry a page's words to an agent.

use glovebox_api::page::remove_invisible;
use serde_json::Value;

use crate::cdp::Event;

/// These events carry console lines, dialogs and titles. Requests and file names must stay exact.
const EVENTS_WITH_WORDS: [&str; 6] = [
    "Log.entryAdded",
    "Page.javascriptDialogOpening",
    "Runtime.consoleAPICalled",
    "Runtime.exceptionThrown",
    "Target.targetCreated",
    "Target.targetInfoChanged",
];

pub fn remove_from_event(event: &mut Event) {
    if EVENTS_WITH_WORDS.contains(&event.method.as_str()) {
        remove_from(&mut event.params);
    }
}

/// Cleans the titles of tabs, and what a script has thrown. What a script returns must stay exact.
pub fn remove_from_result(method: &str, result: &mut Value) {
    if method == "Target.getTargets" {
        remove_from(result);
    } else if let Some(thrown) = result.get_mut("exceptionDetails") {
        remove_from(thrown);
    }
}

/// Cleans every string in `value`, and returns whether any has changed.
pub fn remove_from(value: &mut Value) -> bool {
    let clean = |has_changed: bool, inner: &mut Value| remove_from(inner) || has_changed;
    match value {
        Value::String(text) => remove_invisible(text),
        Value::Array(items) => items.iter_mut().fold(false, clean),
        Value::Object(fields) => fields.values_mut().fold(false, clean),
        _ => false,
    }
}
