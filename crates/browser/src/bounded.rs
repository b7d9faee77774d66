//! Bounds the length of the strings that a guest or a page has chosen.

use serde_json::Value;

/// Returns a string from the guest, or an empty one, cut to `length` characters.
pub fn text(value: &Value, length: usize) -> String {
    shorten(value.as_str().unwrap_or_default(), length)
}

/// Cuts `text` to `length` characters, and marks the cut with an ellipsis.
pub fn shorten(text: &str, length: usize) -> String {
    match text.char_indices().nth(length) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.into(),
    }
}
