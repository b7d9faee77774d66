//! Reads Chromium's JSON, whose strings may hold half of a surrogate pair.

use serde::de::DeserializeOwned;

/// Like `serde_json::from_slice`, but a lone surrogate becomes U+FFFD instead of an error.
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
