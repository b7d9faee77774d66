//! Reads Chromium's JSON, whose strings may hold half of a surrogate pair.

use serde::de::DeserializeOwned;

/// A longer message is parsed on a blocking thread, so that other sessions do not wait for it.
pub const INLINE_PARSE: usize = 256 << 10;

/// Works like `serde_json::from_slice`, but a lone surrogate becomes U+FFFD instead of an error.
pub fn parse<T: DeserializeOwned>(json: &mut [u8]) -> serde_json::Result<T> {
    let mut at = 0;
    while let Some(found) = json.get(at..).and_then(|rest| memchr::memchr(b'\\', rest)) {
        at += found;
        at += match (escaped_unit(json, at), escaped_unit(json, at + 6)) {
            (Some(0xd800..=0xdbff), Some(0xdc00..=0xdfff)) => 12,
            (Some(0xd800..=0xdfff), _) => {
                json[at + 2..at + 6].copy_from_slice(b"fffd");
                6
            }
            _ => 2,
        };
    }
    serde_json::from_slice(json)
}

/// Returns whether `json` has few enough values to be held as a tree, which takes many times its
/// length.
pub fn fits_in_memory(json: &[u8]) -> bool {
    const MAX_VALUES: usize = 8 << 20;
    let mut values = 0;
    let mut in_string = false;
    let mut escaped = false;
    for &byte in json {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
            b'"' => in_string = !in_string,
            b',' | b'[' if !in_string => values += 1,
            // An object costs about as much as twenty plain values.
            b'{' if !in_string => values += 20,
            _ => {}
        }
    }
    values <= MAX_VALUES
}

/// Returns whether Chromium can parse this valid JSON. When it cannot, its error names no command.
pub fn chromium_can_parse(json: &str) -> bool {
    const MAX_DEPTH: usize = 290;
    let mut rest = json.as_bytes();
    let mut depth = 0_usize;
    while let Some((&byte, after)) = rest.split_first() {
        let is_numeric = |byte: &&u8| byte.is_ascii_digit() || b"+-.eE".contains(byte);
        rest = match byte {
            b'"' => after_string(after),
            b'0'..=b'9' => {
                let (number, after) = rest.split_at(rest.iter().take_while(is_numeric).count());
                if !String::from_utf8_lossy(number).parse().is_ok_and(f64::is_finite) {
                    return false;
                }
                after
            }
            b'[' | b'{' if depth == MAX_DEPTH => return false,
            _ => {
                depth = (depth + usize::from(b"[{".contains(&byte)))
                    .saturating_sub(usize::from(b"]}".contains(&byte)));
                after
            }
        };
    }
    true
}

fn after_string(mut rest: &[u8]) -> &[u8] {
    while let Some(at) = memchr::memchr2(b'"', b'\\', rest) {
        if rest[at] == b'"' {
            return &rest[at + 1..];
        }
        rest = rest.get(at + 2..).unwrap_or_default();
    }
    &[]
}

fn escaped_unit(json: &[u8], at: usize) -> Option<u16> {
    let digits = json.get(at..at + 6)?.strip_prefix(b"\\u")?;
    u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_lone_surrogates_are_replaced() {
        let mut json = br#""\ud83d \ud83d\ude00 \ude00 \\ud83d""#.to_vec();
        assert_eq!(super::parse::<String>(&mut json).unwrap(), "\u{fffd} 😀 \u{fffd} \\ud83d");
    }
}
