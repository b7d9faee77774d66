//! Puts a value in place of its placeholder, in one header or one field. All else stays as it was.

use std::ops::Range;

use base64::prelude::{BASE64_STANDARD, Engine};
use memchr::memmem;
use serde_json::Value;
use url::form_urlencoded;

use crate::scope::boundary_in;

/// Each placeholder of a JSON body costs one parse of it, so only the first few are tried.
const MAX_TRIES: usize = 8;

/// Returns a header's value with `secret` in it, if it has `placeholder`: as it is, or inside
/// `Basic` credentials.
pub fn in_header(value: &[u8], placeholder: &str, secret: &str) -> Option<Vec<u8>> {
    let swapped = |text: &[u8]| {
        let at = memmem::find(text, placeholder.as_bytes())?;
        Some(splice(text, at..at + placeholder.len(), secret))
    };
    swapped(value).or_else(|| {
        let (scheme, encoded) = value.split_at_checked(6)?;
        let credentials = BASE64_STANDARD.decode(encoded).ok();
        let credentials =
            swapped(&credentials.filter(|_| scheme.eq_ignore_ascii_case(b"basic "))?)?;
        Some([scheme, BASE64_STANDARD.encode(credentials).as_bytes()].concat())
    })
}

/// Returns a body with `secret` in the field `name`, if the whole of that field is `placeholder`.
pub fn in_body(
    content_type: &str,
    body: &[u8],
    name: &str,
    placeholder: &str,
    secret: &str,
) -> Option<Vec<u8>> {
    let (kind, parameters) = content_type.split_once(';').unwrap_or((content_type, ""));
    match kind.trim().to_ascii_lowercase().as_str() {
        "application/x-www-form-urlencoded" => {
            let encoded: String = form_urlencoded::byte_serialize(secret.as_bytes()).collect();
            Some(splice(body, in_form(body, name, placeholder)?, &encoded))
        }
        "multipart/form-data" => {
            let boundary = boundary_in(parameters)?;
            let range = in_parts(body, boundary, name, placeholder)?;
            (!secret.contains(boundary)).then(|| splice(body, range, secret))
        }
        kind if kind == "application/json" || kind.ends_with("+json") => {
            let range = in_json(body, name, placeholder)?;
            Some(splice(body, range, &Value::from(secret).to_string()))
        }
        _ => None,
    }
}

fn splice(text: &[u8], range: Range<usize>, new: &str) -> Vec<u8> {
    [&text[..range.start], new.as_bytes(), &text[range.end..]].concat()
}

fn in_form(body: &[u8], name: &str, placeholder: &str) -> Option<Range<usize>> {
    // No encoder leaves these, and with them a server might read the body as JSON or as parts.
    if body.iter().any(|&byte| byte == b'"' || byte.is_ascii_control()) {
        return None;
    }
    let mut start = 0;
    for pair in body.split(|&byte| byte == b'&') {
        let end = start + pair.len();
        if form_urlencoded::parse(pair).any(|(key, value)| key == name && value == placeholder) {
            return Some(start + memchr::memchr(b'=', pair)? + 1..end);
        }
        start = end + 1;
    }
    None
}

/// Finds the placeholder in a multipart body. Every part must be whole, and the matching part must
/// be written as browsers and usual libraries do, with no other header.
fn in_parts(body: &[u8], boundary: &str, name: &str, placeholder: &str) -> Option<Range<usize>> {
    let delimiter = format!("--{boundary}");
    let mut found = None;
    let head = format!("\r\nContent-Disposition: form-data; name=\"{name}\"\r\n\r\n");
    let positions: Vec<_> = memmem::find_iter(body, &delimiter).collect();
    for pair in positions.windows(2) {
        let start = pair[0] + delimiter.len();
        let part = body[start..pair[1]].strip_suffix(b"\r\n")?;
        memmem::find(part, b"\r\n\r\n").filter(|_| part.starts_with(b"\r\nContent-"))?;
        if part.strip_prefix(head.as_bytes()) == Some(placeholder.as_bytes()) {
            found = found.or(Some(start + head.len()..start + part.len()));
        }
    }
    found.filter(|_| positions[0] == 0)
}

/// The parser reports no positions, so the right one is the one whose change empties the field.
fn in_json(body: &[u8], name: &str, placeholder: &str) -> Option<Range<usize>> {
    let holds = |json: &[u8], wanted: &str| {
        let root: Value = serde_json::from_slice(json).unwrap_or_default();
        let nested = || name.split('.').try_fold(&root, |outer, key| outer.get(key));
        root.get(name).or_else(nested).is_some_and(|field| field == wanted)
    };
    let quoted = format!("\"{placeholder}\"");
    let positions =
        memmem::find_iter(body, &quoted).take(MAX_TRIES).map(|at| at..at + quoted.len());
    let mut positions = holds(body, placeholder).then_some(positions)?;
    positions.find(|range| holds(&splice(body, range.clone(), "\"\""), ""))
}

#[cfg(test)]
mod tests {
    use super::*;

    const FORM: &str = "application/x-www-form-urlencoded";
    const JSON: &str = "Application/JSON; charset=utf-8";

    fn swapped(content_type: &str, body: &str, name: &str) -> Option<String> {
        let body = body.replace('P', "{{secret:p}}");
        let new = in_body(content_type, body.as_bytes(), name, "{{secret:p}}", "a&\"é")?;
        Some(String::from_utf8(new).unwrap().replace("{{secret:p}}", "P"))
    }

    #[test]
    fn a_form_has_its_bound_field_changed_and_no_other() {
        assert_eq!(swapped(FORM, "c=P&pw=P&d=P", "pw").unwrap(), "c=P&pw=a%26%22%C3%A9&d=P");
        assert_eq!(swapped(FORM, "u%5Bp%5D=%7B%7Bsecret%3Ap%7D%7D", "u[p]").unwrap().len(), 22);
        for body in ["c=P", "pw=xP", "c=pw=P", "xpw=P", r#"{"c":"&pw=P&"}"#] {
            assert_eq!(swapped(FORM, body, "pw"), None, "{body}");
        }
        assert_eq!(swapped("text/plain", "pw=P", "pw"), None);
    }

    #[test]
    fn json_has_its_bound_field_changed_and_keeps_its_other_bytes() {
        let body = r#"{"c":"P", "n":1.10, "user":{"pw":"P"}, "pw":"P"}"#;
        let changed = r#"{"c":"P", "n":1.10, "user":{"pw":"a&\"é"}, "pw":"P"}"#;
        assert_eq!(swapped(JSON, body, "user.pw").unwrap(), changed);
        for body in [r#"{"c":{"pw":"P"}}"#, r#"{"c":"P","pw":""}"#, r#"{"pw":"P"} x"#, r#"["P"]"#] {
            assert_eq!(swapped(JSON, body, "pw"), None, "{body}");
        }
        let escaped = r#"{"c":"P","pw":"\u007b{secret:p}}"}"#;
        assert_eq!(swapped(JSON, escaped, "pw"), None);
    }

    #[test]
    fn a_part_is_changed_only_where_it_is_a_part() {
        let part = |name| format!("--b\r\nContent-Disposition: form-data; name=\"{name}\"\r\n\r\n");
        let kind = "multipart/form-data; boundary=b";
        let body = format!("{}P\r\n{}P\r\n--b--", part("c"), part("w"));
        let changed = format!("{}P\r\n{}a&\"é\r\n--b--", part("c"), part("w"));
        for kind in [kind, "multipart/form-data; charset=utf-8; boundary=\"b\""] {
            assert_eq!(swapped(kind, &body, "w").unwrap(), changed);
        }
        let nested = format!(
            "{}x\r\n{}P\r\n--b; x=y--\r\n--b--",
            part("c"),
            part("w").replace("--b", "--b; x=y")
        );
        let unended =
            format!("{}{}P\r\n--b--", part("c").trim_end().to_owned() + "\r\n", part("w"));
        for (more, body) in [("; x=y", &nested), ("; boundary=a", &body), ("", &unended)] {
            assert_eq!(swapped(&format!("{kind}{more}"), body, "w"), None, "{more}");
        }
        assert_eq!(swapped(kind, &format!("{}x{}P\r\n--b--", part("c"), part("w")), "w"), None);
    }

    #[test]
    fn a_header_is_changed_plainly_or_inside_basic_credentials() {
        assert_eq!(in_header(b"Bearer P", "P", "v").unwrap(), b"Bearer v");
        assert_eq!(in_header(b"Basic dTpQ", "P", "v").unwrap(), b"Basic dTp2");
        assert_eq!(in_header(b"Other dTpQ", "P", "v"), None);
    }
}
