//! Takes credentials out of the URLs, headers and bodies that agents and people are shown.

use std::sync::LazyLock;

use regex_lite::{Captures, Regex};

/// What stands in for the value of a parameter that holds a credential.
const HIDDEN: &str = "***";

/// A parameter holds a credential if its name, in lower case and without punctuation, ends with one
/// of these. That covers names such as `access_token`, `apiKey` and `X-Amz-Signature`.
const CREDENTIAL_ENDINGS: [&str; 11] = [
    "token",
    "secret",
    "password",
    "passwd",
    "signature",
    "credential",
    "apikey",
    "accesskey",
    "sessionid",
    "authorization",
    "jwt",
];

/// These names hold a credential only when they stand alone: `zip_code` and `sort_key` do not.
const CREDENTIAL_NAMES: [&str; 8] = ["auth", "code", "key", "otp", "pass", "pw", "pwd", "sig"];

/// In a body these are usually data, as in `{"code": "E42", "key": "title"}`.
const NOT_CREDENTIALS_IN_BODIES: [&str; 2] = ["code", "key"];

/// Finds a field of JSON, of a form or of a multipart body. The groups are what comes before the
/// value, the name inside that, and the value.
static BODY_FIELDS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
    [
        r#"("([\w.-]{1,64})"\s*:\s*")((?:[^"\\]|\\.)*)"#,
        r#"((?:^|[?&])([\w.%\[\]-]{1,64})=)([^&\s"'<]*)"#,
        r#"(form-data; name="([^"]{1,64})"\r\n\r\n)([^\r]*)"#,
    ]
    .map(|pattern| Regex::new(pattern).expect("a test uses each"))
});

/// Returns a header's value, unless that is a credential.
pub fn scrub_header(name: &str, value: &str) -> String {
    let is_cookie = name.to_ascii_lowercase().ends_with("cookie");
    if is_cookie || is_credential(name) || name.to_ascii_lowercase().ends_with("-key") {
        return HIDDEN.into();
    }
    scrub_addresses(&without_credentials(value))
}

/// Returns a body without the values of the fields that hold credentials.
pub fn scrub_body(body: &str) -> String {
    let hide = |field: &Captures| {
        let name = field[2].replace("%5D", "");
        match is_credential(&name) && !NOT_CREDENTIALS_IN_BODIES.contains(&name.as_str()) {
            true => format!("{}{HIDDEN}", &field[1]),
            false => field[0].to_owned(),
        }
    };
    BODY_FIELDS.iter().fold(body.to_owned(), |body, fields| fields.replace_all(&body, hide).into())
}

/// Returns `url` without its user name and password, as a browser's address bar shows it.
pub fn without_login(url: &str) -> String {
    let Some((scheme, rest)) =
        url.split_once("://").filter(|(scheme, _)| !scheme.contains([',', '/', '?', '#']))
    else {
        return url.into();
    };
    let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
    let host_start = authority.rfind('@').map_or(0, |at| at + 1);
    format!("{scheme}://{}", &rest[host_start..])
}

/// Returns `url` without its login, and without the values of the parameters that hold credentials.
pub fn without_credentials(url: &str) -> String {
    let url = without_login(url);
    let Some(start) = url.find(['?', '#']) else { return url };
    let separators = ['?', '#', '&'];
    let hide = |part: &str| match part.split_once('=') {
        Some((name, value)) if is_credential(name) => {
            let separator = &value[value.trim_end_matches(separators).len()..];
            format!("{name}={HIDDEN}{separator}")
        }
        _ => part.into(),
    };
    let parameters: String = url[start..].split_inclusive(separators).map(hide).collect();
    format!("{}{parameters}", &url[..start])
}

/// Returns `text` without the credentials of the web addresses in it, such as those of a stack
/// trace.
pub fn scrub_addresses(text: &str) -> String {
    let scrub = |piece: &str| {
        let address = piece.trim_end_matches(ends_address);
        let schemes = ["http://", "https://", "ws://", "wss://"];
        match schemes.iter().filter_map(|scheme| address.find(scheme)).min() {
            Some(at) => {
                [&address[..at], &without_credentials(&address[at..]), &piece[address.len()..]]
                    .concat()
            }
            None => piece.into(),
        }
    };
    text.split_inclusive(char::is_whitespace).map(scrub).collect()
}

fn ends_address(c: char) -> bool {
    c.is_whitespace() || "\"')".contains(c)
}

fn is_credential(name: &str) -> bool {
    let letters = name.chars().filter(char::is_ascii_alphanumeric);
    let name: String = letters.map(|c| c.to_ascii_lowercase()).collect();
    CREDENTIAL_NAMES.contains(&name.as_str())
        || CREDENTIAL_ENDINGS.iter().any(|ending| name.ends_with(ending))
}

/// Returns the origin of an address on the web.
pub fn origin_of(address: &str) -> Option<String> {
    let url =
        url::Url::parse(address).ok().filter(|url| ["http", "https"].contains(&url.scheme()))?;
    Some(url.origin().ascii_serialization()).filter(|origin| origin.len() <= 300)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_is_removed_and_an_at_sign_elsewhere_is_kept() {
        for (url, shown) in [
            ("http://ann:p%40ss@a.test/@me?to=b@c", "http://a.test/@me?to=b@c"),
            ("https://a.test?to=b@c", "https://a.test?to=b@c"),
            ("blob:https://ann:pw@a.test/1", "blob:https://a.test/1"),
            ("data:text/plain,http://a@b", "data:text/plain,http://a@b"),
            ("mailto:ann@a.test", "mailto:ann@a.test"),
        ] {
            assert_eq!(without_login(url), shown);
        }
    }

    #[test]
    fn credentials_are_hidden_in_headers_and_in_each_kind_of_body() {
        for name in ["Authorization", "set-cookie", "X-Api-Key", "X-CSRF-Token"] {
            assert_eq!(scrub_header(name, "value"), HIDDEN);
        }
        assert_eq!(scrub_header("Location", "/next?code=1&page=2"), "/next?code=***&page=2");
        assert_eq!(
            scrub_body(r#"{"code": "E1", "access_token": "a\"b", "n": 1}"#),
            r#"{"code": "E1", "access_token": "***", "n": 1}"#
        );
        assert_eq!(scrub_body("a=1&user%5Bpassword%5D=x"), "a=1&user%5Bpassword%5D=***");
        assert_eq!(
            scrub_body("form-data; name=\"pw\"\r\n\r\nx\r\n--"),
            "form-data; name=\"pw\"\r\n\r\n***\r\n--"
        );
    }

    #[test]
    fn only_the_parameters_that_hold_credentials_lose_their_values() {
        assert_eq!(
            without_credentials("https://a.test/key=1?q=x&apiKey=k==&zip_code=9#access_token=t"),
            "https://a.test/key=1?q=x&apiKey=***&zip_code=9#access_token=***"
        );
        assert_eq!(
            scrub_addresses(
                "Error\n at f (http://u:p@a.test/a.js) and 'ws://a.test/?token=t' failed"
            ),
            "Error\n at f (http://a.test/a.js) and 'ws://a.test/?token=***' failed"
        );
    }
}
