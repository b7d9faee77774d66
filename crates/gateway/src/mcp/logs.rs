//! Words the console and network logs for a model.

use glovebox_api::page::{ConsoleMessage, Exchange, HttpMessage, NetworkRequest, quote};
use glovebox_api::{Error, Log};
use glovebox_browser::page::UNTRUSTED;

use super::arguments::{ConsoleFilter, RequestFilter, RequestPart};

/// The most lines of a log, and the most characters of a body, that go to a model.
const MAX_LOG_LINES: usize = 100;
const MAX_BODY: usize = 20_000;

const LEVELS: [&str; 4] = ["error", "warning", "info", "debug"];

pub fn console(
    mut messages: Log<ConsoleMessage>,
    ConsoleFilter { level, all }: ConsoleFilter,
) -> Result<String, Error> {
    let rank = |level: &str| LEVELS.iter().position(|known| *known == level);
    let invalid = || Error::Invalid(format!("level must be one of {}", LEVELS.join(", ")));
    let max_rank = Some(rank(level.as_deref().unwrap_or("info")).ok_or_else(invalid)?);
    if all == Some(false) {
        keep_latest(&mut messages, |message| message.is_since_navigation);
    }
    Ok(list(messages, |message| {
        let source = match message.url.as_str() {
            "" => String::new(),
            url => format!(" at {}", quote(url)),
        };
        (rank(message.level) <= max_rank)
            .then(|| format!("- {} {}{source}", message.level, quote(&message.text)))
    }))
}

pub fn requests(
    mut requests: Log<NetworkRequest>,
    RequestFilter { with_static, filter, all }: RequestFilter,
) -> Result<String, Error> {
    let pattern = regex_lite::Regex::new(filter.as_deref().unwrap_or_default());
    let pattern = pattern.map_err(|error| Error::Invalid(format!("filter: {error}")))?;
    if all == Some(false) {
        keep_latest(&mut requests, |request| request.is_since_navigation);
    }
    Ok(list(requests, |request| {
        let is_static = !["Document", "Fetch", "XHR"].contains(&request.r#type.as_str());
        let has_failed = request.error.is_some() || request.status >= Some(400);
        let is_wanted = (with_static || !is_static || has_failed) && pattern.is_match(&request.url);
        is_wanted.then(|| summary(request))
    }))
}

/// Describes one request: all of it, or one part.
pub fn exchange(exchange: &Exchange, part: Option<RequestPart>) -> String {
    use RequestPart::*;
    let mut lines = vec![UNTRUSTED.to_owned(), summary(&exchange.summary)];
    let parts = [
        (RequestHeaders, "request headers"),
        (RequestBody, "request body"),
        (ResponseHeaders, "response headers"),
        (ResponseBody, "response body"),
    ];
    for (each, title) in parts.into_iter().filter(|(each, _)| part.is_none_or(|part| part == *each))
    {
        lines.push(format!("{title}:"));
        let Some(message) = message_of(exchange, each) else { continue };
        if matches!(each, RequestHeaders | ResponseHeaders) {
            lines.extend(header_lines(message).map(|line| format!("- {}", quote(&line))));
        } else if let Some(reason) = message.body_left_out {
            lines.push(format!("- [left out, because {reason}]"));
        } else if let Some(body) = &message.body {
            lines.push(format!("- {}", quote(&format!("{body:.MAX_BODY$}"))));
            if body.chars().count() > MAX_BODY {
                lines.push("- [the rest is left out; give filename to save all of it]".into());
            }
        }
    }
    lines.join("\n")
}

/// Returns one request as the content of a file: one part as it is, or else all of it as JSON.
pub fn exchange_as_file(exchange: &Exchange, part: Option<RequestPart>) -> Result<String, Error> {
    let Some(part) = part else {
        return serde_json::to_string_pretty(exchange).map_err(Error::internal);
    };
    let message = message_of(exchange, part)
        .ok_or_else(|| Error::Invalid("this request has no response".into()))?;
    match (part, message.body_left_out) {
        (RequestPart::RequestHeaders | RequestPart::ResponseHeaders, _) => {
            Ok(header_lines(message).map(|line| line + "\n").collect())
        }
        (_, Some(reason)) => Err(Error::Invalid(format!("the body cannot be saved: {reason}"))),
        (_, None) => Ok(message.body.clone().unwrap_or_default()),
    }
}

fn message_of(exchange: &Exchange, part: RequestPart) -> Option<&HttpMessage> {
    match part {
        RequestPart::RequestHeaders | RequestPart::RequestBody => Some(&exchange.request),
        RequestPart::ResponseHeaders | RequestPart::ResponseBody => exchange.response.as_ref(),
    }
}

fn header_lines(message: &HttpMessage) -> impl Iterator<Item = String> {
    message.headers.iter().map(|header| format!("{}: {}", header.name, header.value))
}

fn summary(NetworkRequest { index, method, url, status, error, .. }: &NetworkRequest) -> String {
    let outcome = error.as_deref().map(quote).or(status.map(|status| status.to_string()));
    let outcome = outcome.as_deref().unwrap_or("pending");
    format!("- {} {outcome} [index={index}]", quote(&format!("{method} {url}")))
}

/// Keeps the entries that are `wanted`, all of which are newer than the rest.
fn keep_latest<T>(log: &mut Log<T>, wanted: fn(&T) -> bool) {
    if !log.items.iter().all(wanted) {
        log.items.retain(wanted);
        log.dropped = 0;
    }
}

/// Lists the latest entries for which there is a `line`.
pub fn list<T>(Log { items, dropped }: Log<T>, line: impl Fn(&T) -> Option<String>) -> String {
    let lines: Vec<_> = items.iter().filter_map(line).collect();
    let (older, latest) = lines.split_at(lines.len().saturating_sub(MAX_LOG_LINES));
    match older.len() as u64 + dropped {
        0 if latest.is_empty() => "There are none.".into(),
        0 => format!("{UNTRUSTED}\n{}", latest.join("\n")),
        left_out => {
            format!("{UNTRUSTED}\n- [{left_out} earlier lines left out]\n{}", latest.join("\n"))
        }
    }
}
