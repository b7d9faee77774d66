//! Reads JSON without rounding its long integers.

use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

/// Parses `json`. An integer that neither 64 bits nor a float can hold becomes a string of digits.
pub fn from_str<T: DeserializeOwned>(json: &str) -> serde_json::Result<T> {
    serde_json::from_str(&quote_long_integers(json))
}

/// Applies [`from_str`] to one field, as its `deserialize_with`.
pub fn deserialize<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: DeserializeOwned,
{
    from_str(Box::<RawValue>::deserialize(deserializer)?.get()).map_err(D::Error::custom)
}

fn quote_long_integers(json: &str) -> String {
    let is_of_number = |c: char| c.is_ascii_digit() || "+-.eE".contains(c);
    let mut quoted = String::with_capacity(json.len());
    let mut rest = json;
    while let Some(first) = rest.chars().next() {
        let length = match first {
            '"' => string_length(rest),
            '-' | '0'..='9' => rest.find(|c| !is_of_number(c)).unwrap_or(rest.len()),
            other => other.len_utf8(),
        };
        let (token, after) = rest.split_at(length);
        let quote = if would_be_rounded(token) { "\"" } else { "" };
        quoted.extend([quote, token, quote]);
        rest = after;
    }
    quoted
}

/// Returns the length of the string that `text` starts with, including its quotes.
fn string_length(text: &str) -> usize {
    let mut is_escaped = false;
    for (at, byte) in text.bytes().enumerate().skip(1) {
        if byte == b'"' && !is_escaped {
            return at + 1;
        }
        is_escaped = byte == b'\\' && !is_escaped;
    }
    text.len()
}

/// JavaScript writes floats below 10²¹ as plain digits, and those must stay numbers.
fn would_be_rounded(token: &str) -> bool {
    let digits = token.strip_prefix('-').unwrap_or(token);
    digits.bytes().all(|byte| byte.is_ascii_digit())
        && token.parse::<i64>().is_err()
        && token.parse::<u64>().is_err()
        && token.parse::<f64>().is_ok_and(|float| float.to_string() != token)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn only_integers_that_would_be_rounded_become_strings() {
        let text = r#"[18446744073709551615, -18446744073709551617, 100000000000000000000,
                       1.18446744073709551617e3, "\\", "é\" 18446744073709551617"]"#;
        let expected = json!([
            u64::MAX,
            "-18446744073709551617",
            1e20,
            1.184_467_440_737_095_5e3,
            "\\",
            "é\" 18446744073709551617"
        ]);
        assert_eq!(from_str::<Value>(text).unwrap(), expected);
    }
}
