//! The request id, which ties each answer to the log.

use std::time::Instant;

use axum::extract::{MatchedPath, Request, State};
use axum::http::{HeaderValue, header};
use axum::middleware::Next;
use axum::response::Response;
use glovebox_api::RequestId;
use glovebox_platform::cluster::PEER_REQUESTS;
use tracing::Instrument;

use crate::App;
use crate::auth::{Sender, SenderCell};
use crate::markers::{FromPeer, PASS_ON, REQUEST_ID};
use crate::problem::Problem;

/// Gives each request an id and a line in the log, and each refusal by a rule an audit record.
///
/// The line has the route and not the URL, in any part of which a client may have put a token.
pub async fn trace(State(app): State<App>, mut request: Request, next: Next) -> Response {
    let given = request.extensions().get::<FromPeer>().and(request.headers().get(REQUEST_ID));
    let given = given.and_then(|id| RequestId::parse(id.to_str().ok()?));
    let request_id = given.unwrap_or_else(RequestId::random);
    let started = Instant::now();
    let method = request.method().clone();
    let route = request.extensions().get::<MatchedPath>().cloned();
    let route = route.as_ref().map_or("unknown", MatchedPath::as_str);
    request.extensions_mut().insert(request_id.clone());

    let span = tracing::info_span!("request", %request_id);
    let sender = SenderCell::default();
    request.extensions_mut().insert(sender.clone());
    (app.settings.trace)(&span, &method, route, request.headers());
    let mut response = next.run(request).instrument(span.clone()).await;
    let problem = response.extensions_mut().remove::<Problem>();
    let status = response.status().as_u16();
    let code = problem.as_ref().map(|problem| problem.code);
    if let Some(rule) = problem.as_ref().and_then(|problem| problem.rule)
        && let Some(Sender { caller, session_id }) = sender.get()
        && !response.headers().contains_key(PASS_ON)
    {
        caller.record_refusal(
            rule,
            &format!("{method} {route}"),
            session_id.as_deref(),
            &request_id,
        );
    }
    let took_ms = started.elapsed().as_millis() as u64;
    // These routes are polled, or fetched by the dozen.
    let is_routine =
        matches!(route, "/healthz" | "/metrics" | "/v1/status" | "/assets/{*path}" | PEER_REQUESTS)
            || route.ends_with("/thumbnail");
    if !is_routine || status == 401 {
        span.in_scope(
            || tracing::info!(%request_id, %method, route, status, code, took_ms, "answered"),
        );
    }

    let headers = response.headers_mut();
    if let Ok(id) = HeaderValue::try_from(request_id.to_string()) {
        headers.insert(REQUEST_ID, id);
    }
    headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    if let Some(problem) = problem {
        headers.remove(header::CONTENT_LENGTH);
        *response.body_mut() = problem.into_body(&request_id);
    }
    response
}
