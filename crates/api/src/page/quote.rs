//! Quotes text that a page wrote, so that it cannot pass for anything else.

use std::fmt::Write;

/// Returns a page's text as a JSON string on one line, in which nothing looks like a ref.
pub fn quote(text: &str) -> String {
    let mut quoted = String::with_capacity(text.len() + 2);
    quoted.push('"');
    for c in text.chars() {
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
            // Other line breaks, and overrides that would reorder what follows the quote.
            '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {
                write!(quoted, "\\u{:04x}", c as u32)
            }
            _ if c.is_control() => write!(quoted, "\\u{:04x}", c as u32),
            _ => quoted.write_char(c),
        };
    }
    quoted + "\""
}
