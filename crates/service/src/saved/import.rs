//! Reads the files that people bring cookies in. No error repeats any of their content.

use glovebox_browser::jar::{Cookie, SameSite, Storage};
use serde::Deserialize;

const FORMATS: &str =
    "expected Playwright's storageState, a JSON list of cookies, or a Netscape cookies.txt";

/// A cookie as browser extensions and Puppeteer export it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Exported {
    name: String,
    value: String,
    domain: String,
    path: Option<String>,
    #[serde(alias = "expires", alias = "expiry")]
    expiration_date: Option<f64>,
    host_only: Option<bool>,
    #[serde(default)]
    http_only: bool,
    #[serde(default)]
    secure: bool,
    #[serde(default)]
    session: bool,
    same_site: Option<String>,
    partition_key: Option<serde_json::Value>,
}

/// The format is told by the first sign.
pub fn read(bytes: &[u8]) -> Result<Storage, String> {
    let text = str::from_utf8(bytes).map_err(|_| "it is not text; save it as UTF-8")?;
    let text = text.trim_start_matches('\u{feff}');
    let fault = |error: serde_json::Error| match error.to_string() {
        said if said.starts_with("missing field") => format!("{FORMATS}: {said}"),
        _ => format!("{FORMATS}: see line {}, column {}", error.line(), error.column()),
    };
    let only = |cookies| Storage { cookies, origins: Vec::new() };
    let storage = match text.trim_start().chars().next().ok_or(FORMATS)? {
        '{' => serde_json::from_str(text).map_err(fault)?,
        '[' => only(
            serde_json::from_str::<Vec<Exported>>(text)
                .map_err(fault)?
                .into_iter()
                .map(Into::into)
                .collect(),
        ),
        _ => only(netscape(text)?),
    };
    storage.check().map(|()| storage)
}

fn netscape(text: &str) -> Result<Vec<Cookie>, String> {
    let mut cookies = Vec::new();
    for (line, number) in text.lines().zip(1..) {
        let (http_only, line) =
            line.strip_prefix("#HttpOnly_").map_or((false, line), |rest| (true, rest));
        if line.trim().is_empty() || line.starts_with('#') {
            continue;
        }
        let flag = |word: &str| word.to_ascii_lowercase().parse().ok();
        let cookie = || {
            // An editor may have trimmed the tab before an empty value.
            let fields: Vec<_> = line.splitn(7, '\t').chain([""]).take(7).collect();
            let [domain, is_wide, path, secure, expires, name, value] = fields[..] else {
                return None;
            };
            Some(Cookie {
                name: name.into(),
                value: value.into(),
                domain: scoped(domain, !flag(is_wide)?),
                path: path.into(),
                expires: Some(if expires.is_empty() { 0.0 } else { expires.parse().ok()? })
                    .filter(|at: &f64| *at > 0.0 && at.is_finite())
                    .unwrap_or(-1.0),
                secure: flag(secure)?,
                http_only,
                ..Cookie::default()
            })
        };
        cookies.push(cookie().ok_or_else(|| {
            format!("{FORMATS}: line {number} is not seven fields with tabs between")
        })?);
    }
    Ok(cookies)
}

/// A leading dot is what has a cookie go to the hosts below its domain.
fn scoped(domain: &str, is_host_only: bool) -> String {
    format!("{}{}", if is_host_only { "" } else { "." }, domain.trim_start_matches('.'))
}

impl From<Exported> for Cookie {
    fn from(given: Exported) -> Self {
        let same_site = match given.same_site.map(|word| word.to_ascii_lowercase()).as_deref() {
            Some("strict") => Some(SameSite::Strict),
            Some("lax") => Some(SameSite::Lax),
            Some("none" | "no_restriction") => Some(SameSite::None),
            _ => None,
        };
        let partition = given.partition_key.unwrap_or_default();
        Self {
            domain: scoped(
                &given.domain,
                given.host_only.unwrap_or(!given.domain.starts_with('.')),
            ),
            name: given.name,
            value: given.value,
            path: given.path.unwrap_or("/".into()),
            expires: given.expiration_date.filter(|at| *at > 0.0 && !given.session).unwrap_or(-1.0),
            http_only: given.http_only,
            secure: given.secure,
            // Firefox writes that for cookies that say nothing, and Chromium would refuse them.
            same_site: same_site.filter(|kind| *kind != SameSite::None || given.secure),
            partition_key: partition
                .as_str()
                .or(partition["topLevelSite"].as_str())
                .map(Into::into),
            has_cross_site_ancestor: partition["hasCrossSiteAncestor"].as_bool(),
        }
    }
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
        ] {
            assert_eq!(json!(read(text.as_bytes()).unwrap().cookies), expected, "{text}");
        }
    }

    #[test]
    fn a_fault_says_where_it_is_and_repeats_nothing() {
        for (text, words) in [
            ("", "expected Playwright's"),
            ("{}", "missing field `cookies`"),
            ("# x\na.test TRUE / FALSE 0 a hunter2", "line 2 is not seven"),
            (
                r#"[{"name": "a", "value": "", "domain": "a", "secure": "hunter2"}]"#,
                "line 1, column",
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
