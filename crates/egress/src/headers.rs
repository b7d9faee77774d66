//! Rewrites the heads of messages on their way through the proxy.

use std::collections::HashSet;

use glovebox_policy::network::{Destination, ProxyServer};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Version, header};

const HOP_BY_HOP: [&str; 6] =
    ["connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade"];

/// The most characters of a path in an event.
const MAX_SUMMARY_CHARS: usize = 200;

/// Returns the port that a `Host` header leaves out.
pub(crate) fn default_port(is_tls: bool) -> u16 {
    if is_tls { 443 } else { 80 }
}

fn authority_of(to: &Destination, is_tls: bool) -> String {
    if to.port() == default_port(is_tls) { to.host().to_string() } else { to.to_string() }
}

/// Returns a request's path and query.
pub(crate) fn target_of(head: &Parts) -> String {
    match head.uri.query() {
        Some(query) => format!("{}?{query}", head.uri.path()),
        None => head.uri.path().into(),
    }
}

pub(crate) fn url_of(head: &Parts, to: &Destination, is_tls: bool) -> String {
    let scheme = if is_tls { "https" } else { "http" };
    format!("{scheme}://{}{}", authority_of(to, is_tls), target_of(head))
}

/// Describes a request by its method and its path. A query often has credentials in it.
pub(crate) fn summary(head: &Parts) -> String {
    format!("{:.32} {:.MAX_SUMMARY_CHARS$}", head.method.as_str(), head.uri.path())
}

/// Leaves a request only the headers that will be sent on, and its `Upgrade`, so that a scope judges
/// what the origin gets. The client's `Host` is discarded: it could name a denied site that shares an
/// address with an allowed one.
pub(crate) fn keep_forwarded(head: &mut Parts) {
    let mut headers = HeaderMap::with_capacity(head.headers.len());
    copy_end_to_end(&head.headers, &mut headers, |name| name == "host");
    if let Some(protocol) = head.headers.get(header::UPGRADE) {
        headers.insert(header::UPGRADE, protocol.clone());
    }
    // HTTP/2 sends each cookie as a header of its own, which HTTP/1.1 does not allow.
    let cookies: Vec<_> =
        headers.get_all(header::COOKIE).iter().map(HeaderValue::as_bytes).collect();
    if cookies.len() > 1
        && let Ok(joined) = HeaderValue::from_bytes(&cookies.join(b"; ".as_slice()))
    {
        headers.insert(header::COOKIE, joined);
    }
    head.headers = headers;
}

/// How a request is sent on.
#[derive(Clone, Copy)]
pub(crate) struct Hop<'a> {
    pub to: &'a Destination,
    pub is_tls: bool,
    pub is_http2: bool,
    /// Whether the body's length is unknown.
    pub is_chunked: bool,
    pub is_websocket: bool,
    /// The HTTP proxy that gets the request in the origin's place, if any.
    pub proxy: Option<&'a ProxyServer>,
}

pub(crate) fn address_to_origin(head: &mut Parts, hop: &Hop) -> Result<(), http::Error> {
    let mut headers = HeaderMap::with_capacity(head.headers.len() + 2);
    if hop.is_http2 {
        head.uri = url_of(head, hop.to, hop.is_tls).parse()?;
        head.version = Version::HTTP_2;
    } else {
        head.uri = match hop.proxy {
            Some(_) => url_of(head, hop.to, hop.is_tls).parse()?,
            None => target_of(head).parse()?,
        };
        head.version = Version::HTTP_11;
        headers.insert(header::HOST, authority_of(hop.to, hop.is_tls).try_into()?);
        headers.insert(header::CONNECTION, HeaderValue::from_static("keep-alive"));
    }
    copy_end_to_end(&head.headers, &mut headers, |_| false);
    if hop.is_chunked && !hop.is_http2 {
        headers.insert(header::TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
    }
    // gRPC servers insist on this header.
    let content_type = headers.get(header::CONTENT_TYPE).map(HeaderValue::as_bytes);
    if hop.is_http2 && content_type.is_some_and(|kind| kind.starts_with(b"application/grpc")) {
        headers.insert(header::TE, HeaderValue::from_static("trailers"));
    }
    if hop.is_websocket {
        switch_to_websocket(&mut headers);
    }
    head.headers = headers;
    Ok(())
}

pub(crate) fn address_to_client(head: &mut http::response::Parts, is_switch: bool) {
    let mut headers = HeaderMap::with_capacity(head.headers.len());
    copy_end_to_end(&head.headers, &mut headers, |name| name.starts_with("glovebox-"));
    let persistence = head.headers.get(header::CONNECTION).filter(|value| {
        [&b"keep-alive"[..], b"close"]
            .iter()
            .any(|word| value.as_bytes().eq_ignore_ascii_case(word))
    });
    if is_switch {
        switch_to_websocket(&mut headers);
    } else if let Some(value) = persistence {
        // The keep-alive headers hold for the client's connection too, and a client expects to see them.
        headers.insert(header::CONNECTION, value.clone());
        if let Some(limits) = head.headers.get("keep-alive") {
            headers.insert("keep-alive", limits.clone());
        }
    }
    head.headers = headers;
    head.version = Version::HTTP_11;
}

fn switch_to_websocket(headers: &mut HeaderMap) {
    headers.insert(header::CONNECTION, HeaderValue::from_static("Upgrade"));
    headers.insert(header::UPGRADE, HeaderValue::from_static("websocket"));
}

/// Copies rather than removes, because removing from a `HeaderMap` reorders it and sites look at the order.
fn copy_end_to_end(from: &HeaderMap, to: &mut HeaderMap, also_drop: impl Fn(&str) -> bool) {
    let nominated: HashSet<String> = from
        .get_all(header::CONNECTION)
        .iter()
        .filter_map(|value| value.to_str().ok())
        .flat_map(|value| value.split(','))
        .map(|name| name.trim().to_ascii_lowercase())
        .collect();
    let length_is_overridden = from.contains_key(header::TRANSFER_ENCODING);
    for (name, value) in from {
        let text = name.as_str();
        let dropped = HOP_BY_HOP.contains(&text)
            || text.starts_with("proxy-")
            || nominated.contains(text)
            || (length_is_overridden && name == header::CONTENT_LENGTH)
            || also_drop(text);
        if !dropped {
            to.append(name, value.clone());
        }
    }
}
