//! Corrects what Chromium tells a client about the network, all of which it sees through the proxy.
//!
//! It takes the proxy's address for the server's, reports a header that only the proxy gets, and knows
//! no cause of a failure. Quotes inside JSON strings are escaped, so no text of a page's can imitate what
//! is searched for here. A header's name is a key too, but its value is always a string.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::ops::Range;

use bytes::BytesMut;
use glovebox_protocol::layout::PROXY_PORT;
use memchr::memmem;

/// At least this many of the latest requests are remembered, and at most twice as many.
const REMEMBERED: usize = 2048;

const MAX_ORIGIN_BYTES: usize = 300;
const MAX_ID_BYTES: usize = 64;

/// What the proxy knows of a session's destinations. Its methods must not wait or use the relay.
pub trait NetworkFacts: Send {
    /// Returns the address that was last connected to for `origin`.
    fn server_address(&self, origin: &str) -> Option<SocketAddr>;

    /// Returns the error that the `reported` one stands for at `origin`, if that is another.
    fn cause(&self, origin: &str, reported: &str) -> Option<&'static str>;
}

pub struct NetworkEvents {
    facts: Box<dyn NetworkFacts>,
    /// The origin of each request, by its id. The event of a failure has no URL.
    origins: HashMap<String, String>,
    older_origins: HashMap<String, String>,
}

impl NetworkEvents {
    pub fn new(facts: Box<dyn NetworkFacts>) -> Self {
        Self { facts, origins: HashMap::new(), older_origins: HashMap::new() }
    }

    pub fn correct_event(&mut self, message: BytesMut) -> BytesMut {
        let corrected = match text_after(r#"{"method":"Network."#, &message) {
            Some("requestWillBeSent") => {
                self.remember(&message);
                self.with_server_address(r#""redirectResponse":{"url":""#, &message)
            }
            Some("responseReceived") => {
                self.with_server_address(r#""response":{"url":""#, &message)
            }
            Some("requestWillBeSentExtraInfo") => replace_text(
                &message,
                r#""Proxy-Connection":"keep-alive""#,
                r#""Connection":"keep-alive""#,
            ),
            Some("loadingFailed") => self
                .origin_of_request(r#""requestId":""#, &message)
                .and_then(|origin| self.with_cause(origin, &message)),
            _ => None,
        };
        corrected.unwrap_or(message)
    }

    /// Corrects the answer to a `Page.navigate` to `origin`, which may have been redirected since.
    pub fn correct_navigation(&self, origin: &str, message: BytesMut) -> BytesMut {
        let origin = self.origin_of_request(r#""loaderId":""#, &message).unwrap_or(origin);
        let Some(corrected) = self.with_cause(origin, &message) else { return message };
        // The proxy fails a load by making its denial an attachment, which is no download.
        replace_text(&corrected, r#""isDownload":true"#, r#""isDownload":false"#)
            .unwrap_or(corrected)
    }

    fn remember(&mut self, message: &[u8]) {
        let id = text_after(r#""requestId":""#, message).filter(|id| id.len() <= MAX_ID_BYTES);
        let origin = text_after(r#""request":{"url":""#, message).and_then(origin_in);
        if self.origins.len() >= REMEMBERED {
            self.older_origins = std::mem::take(&mut self.origins);
        }
        self.origins.extend(id.zip(origin).map(|(id, origin)| (id.into(), origin.into())));
    }

    fn origin_of_request(&self, key: &str, message: &[u8]) -> Option<&str> {
        let id = text_after(key, message)?;
        self.origins.get(id).or_else(|| self.older_origins.get(id)).map(String::as_str)
    }

    fn with_server_address(&self, url_key: &str, message: &[u8]) -> Option<BytesMut> {
        let port = format!(r#"","remotePort":{PROXY_PORT}"#);
        let end = memmem::find(message, format!("{port},").as_bytes())?;
        let address = memchr::memrchr(b'"', &message[..end])? + 1..end;
        let origin = origin_in(text_after(url_key, message)?)?;
        let server = self.facts.server_address(origin);
        let ip = match server.map(|server| server.ip()) {
            Some(IpAddr::V4(ip)) => ip.to_string(),
            Some(IpAddr::V6(ip)) => format!("[{ip}]"),
            None => String::new(),
        };
        let new = format!(r#"{ip}","remotePort":{}"#, server.map_or(0, |server| server.port()));
        Some(replace(message, address.start..address.end + port.len(), &new))
    }

    fn with_cause(&self, origin: &str, message: &[u8]) -> Option<BytesMut> {
        let range = range_after(r#""errorText":""#, message)?;
        let cause = self.facts.cause(origin, str::from_utf8(&message[range.clone()]).ok()?)?;
        Some(replace(message, range, cause))
    }
}

/// Returns the start of `url`, up to its path.
pub fn origin_in(url: &str) -> Option<&str> {
    let (scheme, rest) = url.split_once("://")?;
    let length = scheme.len() + "://".len() + rest.find(['/', '?', '#']).unwrap_or(rest.len());
    (length <= MAX_ORIGIN_BYTES).then(|| &url[..length])
}

fn replace_text(message: &[u8], old: &str, new: &str) -> Option<BytesMut> {
    let start = memmem::find(message, old.as_bytes())?;
    Some(replace(message, start..start + old.len(), new))
}

/// Returns the bytes between the first `key` and the next quote.
fn range_after(key: &str, message: &[u8]) -> Option<Range<usize>> {
    let start = memmem::find(message, key.as_bytes())? + key.len();
    Some(start..start + memchr::memchr(b'"', &message[start..])?)
}

fn text_after<'a>(key: &str, message: &'a [u8]) -> Option<&'a str> {
    str::from_utf8(&message[range_after(key, message)?]).ok()
}

fn replace(message: &[u8], range: Range<usize>, new: &str) -> BytesMut {
    let mut replaced = BytesMut::with_capacity(message.len() + new.len());
    for part in [&message[..range.start], new.as_bytes(), &message[range.end..]] {
        replaced.extend_from_slice(part);
    }
    replaced
}
