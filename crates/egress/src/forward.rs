//! Forwards the HTTP that the proxy reads: it connects to an origin, and rewrites messages on their
//! way through.

use std::{collections::HashSet, time::Duration};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use glovebox_policy::network::Destination;
use http::{HeaderMap, HeaderValue, Request, Response, StatusCode, Version, header};
use http_body_util::{Either, Full};
use hyper::{body::Incoming, client::conn::http1};
use hyper_util::rt::TokioIo;
use tokio::time::timeout;

use crate::{error::ProxyError, network::Stream};

/// A client's request, with its streamed body or one that has been rewritten.
pub(crate) type Outgoing = Request<Either<Incoming, Full<Bytes>>>;

/// Returns the port that a `Host` header leaves out.
pub(crate) fn default_port(is_tls: bool) -> u16 {
    if is_tls { 443 } else { 80 }
}

/// This is Chromium's own limit, so that no page works directly and fails here.
const MAX_RESPONSE_HEAD_BYTES: usize = 256 * 1024;
const MAX_RESPONSE_HEADERS: usize = 512;

/// How long a connection may take to finish its last exchange before a new one is opened instead.
const REUSE_TIMEOUT: Duration = Duration::from_millis(50);

const HOP_BY_HOP: [&str; 6] =
    ["connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade"];

/// An open connection to an origin.
pub(crate) struct Origin {
    destination: Destination,
    sender: http1::SendRequest<Either<Incoming, Full<Bytes>>>,
}

impl Origin {
    /// Opens the connection. It also returns the future that owns the socket, which must be polled
    /// for as long as the origin is used.
    pub async fn open(
        destination: &Destination,
        stream: Box<dyn Stream>,
    ) -> Result<(Self, BoxFuture<'static, ()>), ProxyError> {
        let (sender, connection) = http1::Builder::new()
            .preserve_header_case(true)
            .title_case_headers(true)
            .max_header_size(MAX_RESPONSE_HEAD_BYTES)
            .max_headers(MAX_RESPONSE_HEADERS)
            // Browsers forgive these, and the head is written afresh, so nothing ambiguous is passed on.
            .allow_spaces_after_header_name_in_responses(true)
            .allow_obsolete_multiline_headers_in_responses(true)
            .ignore_invalid_headers_in_responses(true)
            .handshake(TokioIo::new(stream))
            .await
            .map_err(|error| ProxyError::failed("could not connect", error))?;
        let driver = Box::pin(async {
            if let Err(error) = connection.with_upgrades().await {
                tracing::debug!(%error, "origin connection ended");
            }
        });
        Ok((Self { destination: destination.clone(), sender }, driver))
    }

    pub async fn can_serve(&mut self, destination: &Destination) -> bool {
        self.destination == *destination
            && matches!(timeout(REUSE_TIMEOUT, self.sender.ready()).await, Ok(Ok(())))
    }

    /// Sends a request and returns its response. `upgrade` is the protocol that the connection may
    /// switch to.
    pub async fn exchange(
        &mut self,
        mut request: Outgoing,
        is_tls: bool,
        upgrade: Option<HeaderValue>,
    ) -> Result<Response<Incoming>, ProxyError> {
        address_to_origin(&mut request, &self.destination, is_tls)
            .map_err(|error| ProxyError::failed("bad request", error))?;
        upgrade.iter().for_each(|protocol| switch_to(protocol, request.headers_mut()));
        let sent = self.sender.send_request(request).await;
        let mut response = sent.map_err(|error| ProxyError::failed("no valid response", error))?;
        let is_switch = response.status() == StatusCode::SWITCHING_PROTOCOLS;
        // A browser would take either as coming from the proxy.
        if (is_switch && upgrade.is_none())
            || response.status() == StatusCode::PROXY_AUTHENTICATION_REQUIRED
        {
            return Err(ProxyError::failed("unexpected response", response.status()));
        }
        let mut headers = HeaderMap::with_capacity(response.headers().len());
        copy_end_to_end(response.headers(), &mut headers, |name| name.starts_with("glovebox-"));
        upgrade.iter().filter(|_| is_switch).for_each(|protocol| switch_to(protocol, &mut headers));
        *response.headers_mut() = headers;
        *response.version_mut() = Version::HTTP_11;
        Ok(response)
    }
}

fn switch_to(protocol: &HeaderValue, headers: &mut HeaderMap) {
    headers.insert(header::CONNECTION, HeaderValue::from_static("Upgrade"));
    headers.insert(header::UPGRADE, protocol.clone());
}

/// The client's `Host` is discarded: it could name a denied site that shares an address with an allowed one.
fn address_to_origin<B>(
    request: &mut Request<B>,
    destination: &Destination,
    is_tls: bool,
) -> Result<(), http::Error> {
    let host = match destination.port() == default_port(is_tls) {
        true => destination.host().to_string(),
        false => destination.to_string(),
    };
    let mut headers = HeaderMap::with_capacity(request.headers().len() + 2);
    headers.insert(header::HOST, host.try_into()?);
    headers.insert(header::CONNECTION, HeaderValue::from_static("keep-alive"));
    copy_end_to_end(request.headers(), &mut headers, |name| name == "host");
    if request.headers().contains_key(header::TRANSFER_ENCODING) {
        headers.insert(header::TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
    }
    *request.headers_mut() = headers;
    *request.uri_mut() = match request.uri().query() {
        Some(query) => format!("{}?{query}", request.uri().path()).parse()?,
        None => request.uri().path().parse()?,
    };
    *request.version_mut() = Version::HTTP_11;
    Ok(())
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
