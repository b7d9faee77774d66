//! Reads a Netscape `cookies.txt`, as curl, wget, yt-dlp and browser extensions write it.

use glovebox_browser::storage_state::{Cookie, Storage};

use super::{MAX_COOKIES, expiry, scoped};

pub fn read(text: &str) -> Result<Storage, String> {
    let mut cookies = Vec::new();
    let text = text.replace("\r\n", "\n");
    for (line, number) in text.split(['\r', '\n']).zip(1..) {
        let line = line.trim_start();
        let unmarked = line.strip_prefix("#HttpOnly_");
        if unmarked.is_none() && (line.is_empty() || line.starts_with('#')) {
            continue;
        }
        if cookies.len() == MAX_COOKIES {
            return Err(format!("there may be {MAX_COOKIES} cookies at most"));
        }
        let cookie = read_line(unmarked.unwrap_or(line), number)?;
        cookies.push(Cookie { http_only: unmarked.is_some(), ..cookie });
    }
    if cookies.is_empty() {
        return Err("it has no cookies, only comments. To empty a profile, import []".into());
    }
    Ok(Storage { cookies, origins: Vec::new() })
}

fn read_line(line: &str, number: u32) -> Result<Cookie, String> {
    // An editor may have trimmed the tab before an empty value.
    let fields: Vec<_> = line.splitn(7, '\t').chain([""]).take(7).map(str::trim).collect();
    let not_seven = || format!("line {number} is not seven fields with tabs between");
    let [domain, subdomains, path, secure, expires, name, value] = fields[..] else {
        return Err(not_seven());
    };
    if value.contains('\t') {
        return Err(not_seven());
    }
    if domain.trim_start_matches('.').is_empty() {
        return Err(format!("line {number}: field 1 (domain) must be a host name"));
    }
    let flag = |word: &str, field: &str| {
        let parsed = word.to_ascii_lowercase().parse::<bool>();
        parsed.map_err(|_| format!("line {number}: field {field} must be TRUE or FALSE"))
    };
    let includes_subdomains = flag(subdomains, "2 (include subdomains)")?;
    let secure = flag(secure, "4 (secure)")?;
    let seconds = if expires.is_empty() { Some(0.0) } else { expires.parse::<f64>().ok() };
    let seconds = seconds
        .filter(|seconds| seconds.is_finite())
        .ok_or_else(|| format!("line {number}: field 5 (expiry) must be seconds since 1970"))?;
    Ok(Cookie {
        name: name.into(),
        value: value.into(),
        domain: scoped(domain, !includes_subdomains),
        path: path.into(),
        expires: expiry(seconds),
        secure,
        ..Cookie::default()
    })
}
