//! Parses a multipart form, if it is written as browsers and the usual libraries write one.
//!
//! Lenient parsers disagree over everything else, so it is refused.

use memchr::memmem;

use super::form::{FormField, MAX_FIELDS};

const UNUSUAL: &str = "its multipart form is not written in the usual way";

/// `parameters` are those of the content type.
pub fn parse(parameters: &str, body: &[u8]) -> Result<Vec<FormField>, &'static str> {
    let delimiter = format!("--{}", boundary_in(parameters).ok_or(UNUSUAL)?);
    let positions: Vec<_> = memmem::find_iter(body, &delimiter).take(MAX_FIELDS + 2).collect();
    if positions.len() > MAX_FIELDS + 1 {
        return Err("its form has over 1,000 fields");
    }
    let after_last = positions.last().map(|last| &body[last + delimiter.len()..]);
    if positions.first() != Some(&0) || !matches!(after_last, Some(b"--" | b"--\r\n")) {
        return Err(UNUSUAL);
    }
    let parts = positions.windows(2).map(|pair| &body[pair[0] + delimiter.len()..pair[1]]);
    parts.map(|part| parse_part(part).ok_or(UNUSUAL)).collect()
}

/// Servers differ over repeated, escaped and unknown parameters, so only the plain form will do.
pub(crate) fn boundary_in(parameters: &str) -> Option<&str> {
    let all = parameters.split(';').map(|parameter| parameter.trim().split_once('='));
    let all: Vec<_> = all.filter(|pair| pair.is_none_or(|(name, _)| name != "charset")).collect();
    let [Some(("boundary", value))] = all[..] else { return None };
    let value = value.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(value);
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.+=".contains(&byte);
    let is_alone = parameters.to_ascii_lowercase().matches("boundary=").count() == 1;
    (is_alone && !value.is_empty() && value.bytes().all(is_plain)).then_some(value)
}

fn parse_part(part: &[u8]) -> Option<FormField> {
    let part = part.strip_prefix(b"\r\n")?.strip_suffix(b"\r\n")?;
    let head_length = memmem::find(part, b"\r\n\r\n")?;
    let content = &part[head_length + 4..];
    let mut headers = str::from_utf8(&part[..head_length]).ok()?.split("\r\n");
    let (name, disposition) = headers.next()?.split_once(": form-data; name=")?;
    let content_type = headers.next().map(str::to_ascii_lowercase);
    let is_plain = |header: &str| {
        let kind = header.trim_end_matches("; charset=utf-8").strip_prefix("content-type: ");
        kind.is_some_and(|kind| !kind.contains([';', '\r', '\n']) && !kind.starts_with("multipart"))
    };
    if !name.eq_ignore_ascii_case("content-disposition")
        || !content_type.as_deref().is_none_or(is_plain)
        || headers.next().is_some()
    {
        return None;
    }
    let (name, rest) = quoted(disposition).filter(|(name, _)| !name.contains(['%', ';']))?;
    if rest.is_empty() {
        let value = String::from_utf8_lossy(content).into();
        return Some(FormField { name: name.into(), value, is_certain: true });
    }
    let (file_name, rest) = quoted(rest.strip_prefix("; filename=")?)?;
    if !rest.is_empty() {
        return None;
    }
    let value = match file_name {
        // Some servers take a file without a name for an ordinary field.
        "" => String::from_utf8_lossy(content).into(),
        _ if file_name.contains("name=") => return None,
        _ => format!("{file_name} (a file of {} bytes)", content.len()),
    };
    Some(FormField { name: name.into(), value, is_certain: false })
}

/// Splits a quoted string, which has no escapes, from the text after it.
fn quoted(text: &str) -> Option<(&str, &str)> {
    let (inside, rest) = text.strip_prefix('"')?.split_once('"')?;
    (!inside.contains(|c: char| c == '\\' || c.is_control())).then_some((inside, rest))
}
