//! Reads the files that people bring cookies in. An error names the field, and repeats no content.

mod field;
mod json;
mod netscape;

use glovebox_browser::storage_state::Storage;

const FORMATS: &str =
    "expected Playwright's storageState, a JSON list of cookies, or a Netscape cookies.txt";

/// Chromium itself keeps about a third of this.
const MAX_COOKIES: usize = 10_000;

/// The end of the year 9999, which is the latest expiry that Playwright takes.
const LATEST_EXPIRY: f64 = 253_402_300_799.0;

/// The format is told by the first character.
pub fn read(bytes: &[u8]) -> Result<Storage, String> {
    let text = str::from_utf8(bytes).map_err(|_| "it is not UTF-8 text; save it as UTF-8")?;
    let text = text.trim_start_matches('\u{feff}');
    match text.trim_start().chars().next().ok_or(FORMATS)? {
        '{' | '[' => json::read(text),
        _ => netscape::read(text).map_err(|problem| format!("{FORMATS}: {problem}")),
    }
}

/// A leading dot is what has a cookie go to the hosts below its domain.
fn scoped(domain: &str, is_host_only: bool) -> String {
    format!("{}{}", if is_host_only { "" } else { "." }, domain.trim_start_matches('.'))
}

/// Exports write 0 or a negative number for a cookie that lasts for the session.
fn expiry(seconds: f64) -> f64 {
    if seconds > 0.0 { seconds.min(LATEST_EXPIRY) } else { -1.0 }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_format_gives_the_same_cookies() {
        let expected = json!([
            {"name": "a", "value": "1 2", "domain": ".a.test", "path": "/x", "expires": 2e9, "httpOnly": true, "secure": true},
            {"name": "b", "value": "", "domain": "b.test", "path": "/", "expires": -1.0, "httpOnly": false, "secure": false},
        ]);
        let extension = json!([
            {"name": "a", "value": "1 2", "domain": "a.test", "hostOnly": false, "path": "/x", "expirationDate": 2e9, "httpOnly": true, "secure": true, "sameSite": "unspecified", "storeId": null},
            {"name": "b", "value": "", "domain": "b.test", "session": true, "sameSite": "no_restriction"},
        ]);
        let netscape = "\u{feff}# Netscape HTTP Cookie File\r\n\r\n#HttpOnly_a.test\tTRUE\t/x\tTRUE\t2000000000\ta\t1 2\r\nb.test\tFALSE\t/\tFALSE\t0\tb\r\n";
        for text in [
            json!({"cookies": expected, "origins": []}).to_string(),
            extension.to_string(),
            expected.to_string(),
            netscape.into(),
            netscape.replace("\r\n", "\r"),
        ] {
            assert_eq!(json!(read(text.as_bytes()).unwrap().cookies), expected, "{text}");
        }
    }

    #[test]
    fn a_fault_says_where_it_is_and_repeats_nothing() {
        for (text, words) in [
            ("", "expected Playwright's"),
            ("{}", "missing field `cookies`"),
            ("[{hunter2", "line 1, column 3"),
            ("# hunter2", "it has no cookies"),
            ("a.test\thunter2\t/\tFALSE\t0\ta\t1", "line 1: field 2"),
            ("# x\na.test TRUE / FALSE 0 a hunter2", "line 2 is not seven"),
            (
                r#"[{"name": "a", "value": "", "domain": "a", "secure": "hunter2"}]"#,
                "[0].secure must be true or false",
            ),
            (r#"{"cookies": [], "origins": [{"origin": "file:///hunter2"}]}"#, "origins[0]"),
            (
                r#"{"cookies": [], "origins": [{"origin": "https://a", "localStorage": ["hunter2"]}]}"#,
                "origins[0]",
            ),
        ] {
            let said = read(text.as_bytes()).err().unwrap();
            assert!(said.contains(words) && !said.contains("hunter2"), "{said}");
        }
    }
}
