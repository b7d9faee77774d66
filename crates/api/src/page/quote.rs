//! Quotes text that a page wrote, so that it cannot pass for anything else.

use std::borrow::Cow;
use std::fmt::Write;

use super::escape_invisible;

/// Returns a page's text as a JSON string on one line, in which nothing looks like a ref or a
/// mark of unseen text, and nothing is invisible.
pub fn quote(text: &str) -> String {
    let mut quoted = String::with_capacity(text.len() + 2);
    quoted.push('"');
    for (at, c) in text.char_indices() {
        let _ = match c {
            '"' | '\\' => write!(quoted, "\\{c}"),
            '\n' => quoted.write_str("\\n"),
            '\t' => quoted.write_str("\\t"),
            '=' if quoted
                .as_bytes()
                .last_chunk()
                .is_some_and(|end: &[u8; 4]| end.eq_ignore_ascii_case(b"[ref")) =>
            {
                quoted.write_str("\\u003d")
            }
            '[' if text.as_bytes()[at..]
                .first_chunk()
                .is_some_and(|start: &[u8; 7]| start.eq_ignore_ascii_case(b"[unseen")) =>
            {
                quoted.write_str("\\u005b")
            }
            // These are line breaks too.
            '\u{2028}' | '\u{2029}' => write!(quoted, "\\u{:04x}", c as u32),
            _ if c.is_control() => write!(quoted, "\\u{:04x}", c as u32),
            _ => quoted.write_char(c),
        };
    }
    quoted.push('"');
    match escape_invisible(&quoted) {
        Cow::Owned(escaped) => escaped,
        Cow::Borrowed(_) => quoted,
    }
}
