//! Carries a request that starts something to the nodes that placement chooses.

use std::sync::Arc;

use async_trait::async_trait;
use axum::body::Bytes;
use axum::extract::Request;
use axum::http::HeaderName;
use axum::http::request::Parts;
use axum::middleware::Next;
use axum::response::Response;
use glovebox_platform::cluster::Peer;
use glovebox_service::placement::{NewWork, Refusal};

use super::forward::{forward, node_unavailable};
use crate::App;
use crate::markers::{Counted, FailFast, PASS_ON};
use crate::problem::Problem;

/// This header is on a request from another node that would rather be refused than wait for a slot.
pub const FAIL_FAST: HeaderName = HeaderName::from_static("glovebox-hasty");

/// A request whose body has been read, so that it can be sent more than once.
pub struct BufferedRequest<'a> {
    pub app: &'a App,
    pub parts: Parts,
    pub body: Bytes,
    /// Answers the request on this node.
    pub handler: Next,
}

#[async_trait]
impl NewWork for BufferedRequest<'_> {
    type Answer = Response;

    async fn offer(&self, node: Option<&Arc<Peer>>) -> Result<Response, Refusal> {
        let mut parts = self.parts.clone();
        let body = self.body.clone().into();
        let response = match node {
            None => answer_or_refuse(Request::from_parts(parts, body), self.handler.clone()).await,
            Some(peer) => {
                parts.headers.insert(FAIL_FAST, 1.into());
                match forward(self.app, peer, parts, body).await {
                    Ok(response) => response,
                    Err(glovebox_link::Error::Unreached(_)) => return Err(Refusal::Other),
                    // The work may have started there, and code must not run twice.
                    Err(_) => node_unavailable(),
                }
            }
        };
        match response.headers().get(PASS_ON).map(|code| code.as_bytes()) {
            None => Ok(response),
            Some(b"over_capacity") => Err(Refusal::Full),
            Some(b"isolation_unavailable") => Err(Refusal::IsolationUnavailable),
            Some(_) => Err(Refusal::Other),
        }
    }

    async fn queue(&self, node: Option<&Arc<Peer>>) -> Response {
        let mut parts = self.parts.clone();
        let body = self.body.clone().into();
        if let Some(peer) = node {
            return forward(self.app, peer, parts, body)
                .await
                .unwrap_or_else(|_| node_unavailable());
        }
        parts.extensions.insert(Counted);
        self.handler.clone().run(Request::from_parts(parts, body)).await
    }
}

/// Answers a request without waiting for a slot, and marks a refusal that another node may not repeat.
pub async fn answer_or_refuse(mut request: Request, next: Next) -> Response {
    request.extensions_mut().insert(FailFast);
    let mut response = next.run(request).await;
    if let Some(code) = response.extensions().get::<Problem>().and_then(Problem::code_to_pass_on) {
        response.headers_mut().insert(PASS_ON, code);
    }
    response
}
