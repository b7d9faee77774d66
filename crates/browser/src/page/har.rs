//! Writes requests in the HTTP Archive format, version 1.2.

use glovebox_api::page::{Exchange, HttpMessage};
use jiff::Timestamp;
use serde_json::{Value, json};
use url::Url;

use super::traffic::LoggedRequest;

/// The format writes this for a size that is not known.
const UNKNOWN: i8 = -1;

pub fn archive(entries: Vec<Value>, dropped: u64) -> Value {
    let comment = format!(
        "A tab's requests are logged from the first snapshot or action in it. \
         {dropped} older requests were discarded. Credentials are masked."
    );
    let creator = json!({"name": "Glovebox", "version": env!("CARGO_PKG_VERSION")});
    json!({"log": {"version": "1.2", "creator": creator, "comment": comment, "entries": entries}})
}

pub fn entry(logged: &LoggedRequest, exchange: Exchange) -> Value {
    let Exchange { summary, request, response } = exchange;
    let response = response.unwrap_or_default();
    let answer = logged.response.as_ref();
    let protocol = answer.map_or("", |answer| &answer.protocol);
    let began = Timestamp::from_millisecond((logged.wall_time * 1000.0) as i64).unwrap_or_default();
    let time = logged.duration_ms().unwrap_or_default();
    let url = Url::parse(&summary.url).ok();
    let query = url.iter().flat_map(Url::query_pairs);

    let mut entry = json!({
        "startedDateTime": format!("{began:.3}"),
        "time": time,
        "request": {
            "method": summary.method,
            "url": summary.url,
            "httpVersion": protocol,
            "cookies": [],
            "headers": request.headers,
            "queryString": query.map(|(name, value)| json!({"name": name, "value": value})).collect::<Value>(),
            "headersSize": UNKNOWN,
            "bodySize": UNKNOWN,
        },
        "response": {
            "status": summary.status.unwrap_or(0),
            "statusText": answer.map_or("", |answer| &answer.status_text),
            "httpVersion": protocol,
            "cookies": [],
            "headers": response.headers,
            "content": content(&response, answer.map_or("", |answer| &answer.media_type)),
            "redirectURL": header(&response, "location"),
            "headersSize": UNKNOWN,
            "bodySize": UNKNOWN,
        },
        "cache": {},
        "timings": {"send": 0, "wait": time, "receive": 0},
        "_resourceType": summary.r#type.to_ascii_lowercase(),
    });
    entry["response"]["content"]["size"] = response.body.as_ref().map_or(0, String::len).into();
    if logged.has_body {
        entry["request"]["postData"] = content(&request, header(&request, "content-type"));
    }
    if let Some(error) = summary.error {
        entry["response"]["_error"] = error.into();
    }
    entry
}

fn content(message: &HttpMessage, media_type: &str) -> Value {
    let mut content = json!({"mimeType": media_type});
    if let Some(text) = &message.body {
        content["text"] = text.as_str().into();
    }
    if let Some(reason) = message.body_left_out {
        content["comment"] = format!("The body is left out, because {reason}.").into();
    }
    content
}

fn header<'a>(message: &'a HttpMessage, name: &str) -> &'a str {
    let found = message.headers.iter().find(|header| header.name.eq_ignore_ascii_case(name));
    found.map_or("", |header| &header.value)
}
