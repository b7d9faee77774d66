//! Has each request answered by the node that has its subject, or that has room for it.
//!
//! A request crosses the link once at most, with the client's own credential, which the node that
//! answers checks.

mod forward;
mod frames;
mod subject;

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::{MatchedPath, Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderName, Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Extension, Json, Router};
use glovebox_service::{ERRANDS, Errand, Error, Peer};

use self::forward::forward;
use self::subject::Subject;
use crate::marks::{Counted, FromPeer, Hasty, Identified, PASS_ON};
use crate::problem::Problem;
use crate::{App, compat, input};

/// On a request from another node: it would rather be refused than wait for a place.
const HASTY: HeaderName = HeaderName::from_static("glovebox-hasty");

/// The longest body of any route that starts something, which is kept for the next node.
const MAX_BODY: usize = compat::MAX_BODY;

/// How long the owner gets for what the database can answer too.
const ON_RECORD: Duration = Duration::from_secs(3);

pub fn routes() -> Router<App> {
    let errand = async |State(app): State<App>, peer: Option<Extension<FromPeer>>, request| {
        let Extension(FromPeer) = peer.ok_or(Error::Unknown("route"))?;
        let errand: Errand = input::parse(&input::read_up_to(MAX_BODY, request).await?)?;
        Ok::<_, Problem>(Json(app.service.run_errand(errand).await?))
    };
    Router::new().route(ERRANDS, post(errand))
}

pub async fn route(State(app): State<App>, mut request: Request, next: Next) -> Response {
    if request.extensions().get::<FromPeer>().is_some() {
        let addressee = request.headers().get(glovebox_link::ADDRESSEE);
        if !addressee.is_some_and(|boot| app.service.is_called(boot.as_bytes())) {
            return StatusCode::MISDIRECTED_REQUEST.into_response();
        }
        return match request.headers().contains_key(HASTY) {
            true => hastily(request, next).await,
            false => next.run(request).await,
        };
    }
    let Some(route) = request.extensions().get::<MatchedPath>().cloned() else {
        return next.run(request).await;
    };
    if app.service.link().is_none() {
        return next.run(request).await;
    }
    request.headers_mut().remove(HASTY);
    let (parts, body) = request.into_parts();
    let is_known = parts.extensions.get::<Identified>().is_some();
    match subject::of(route.as_str(), &parts) {
        Subject::Existing(id) => to_owner(&app, &id, (route.as_str(), parts, body), next).await,
        subject @ (Subject::New | Subject::InBody) if is_known => {
            let body = match input::read_up_to(MAX_BODY, Request::new(body)).await {
                Ok(body) => body,
                Err(problem) => return problem.into_response(),
            };
            match (subject == Subject::InBody).then(|| subject::in_body(&body)).flatten() {
                Some(id) => to_owner(&app, &id, (route.as_str(), parts, body.into()), next).await,
                None => place(&app, parts, body, next).await,
            }
        }
        _ => next.run(Request::from_parts(parts, body)).await,
    }
}

/// Without a living owner this node answers, from what the database and blob storage have.
async fn to_owner(
    app: &App,
    id: &str,
    (route, parts, body): (&str, Parts, Body),
    next: Next,
) -> Response {
    let Some(peer) = app.service.owner(id) else {
        return next.run(Request::from_parts(parts, body)).await;
    };
    let is_on_record = parts.method == Method::GET
        && matches!(route, "/v1/sessions/{id}" | "/v1/sessions/{id}/events");
    let deadline = if is_on_record { ON_RECORD } else { Duration::MAX };
    match tokio::time::timeout(deadline, forward(app, &peer, parts.clone(), body)).await {
        Ok(Ok(response)) => response,
        _ if is_on_record => next.run(Request::from_parts(parts, Body::empty())).await,
        _ => Problem::from(Error::NodeUnavailable).into_response(),
    }
}

async fn hastily(mut request: Request, next: Next) -> Response {
    request.extensions_mut().insert(Hasty);
    let mut response = next.run(request).await;
    if let Some(code) = response.extensions().get::<Problem>().and_then(Problem::particular) {
        response.headers_mut().insert(PASS_ON, code);
    }
    response
}

/// Tries this node, then those with room, and at last waits in the queue of one that is only full.
async fn place(app: &App, mut parts: Parts, body: Bytes, next: Next) -> Response {
    let is_full = |response: &Response| {
        response.headers().get(PASS_ON).is_some_and(|code| code == "over_capacity")
    };
    let mut own =
        hastily(Request::from_parts(parts.clone(), body.clone().into()), next.clone()).await;
    let waits_here = is_full(&own);
    let Some(refusal) = own.headers_mut().remove(PASS_ON) else { return own };

    let candidates =
        app.service.candidates(refusal == "isolation_unavailable").await.unwrap_or_default();
    let (mut hasty, mut full) = (parts.clone(), None::<Arc<Peer>>);
    hasty.headers.insert(HASTY, 1.into());
    // One without room is asked too if this node cannot wait, to learn whether that one could.
    for (peer, _) in candidates.into_iter().filter(|(_, has_room)| *has_room || !waits_here) {
        match forward(app, &peer, hasty.clone(), body.clone().into()).await {
            Ok(response) if is_full(&response) => full = full.or(Some(peer)),
            Ok(response) if response.headers().contains_key(PASS_ON) => {}
            Ok(response) => return response,
            Err(glovebox_link::Error::Unreached(_)) => {}
            // It may have started there, and code must not run twice.
            Err(_) => return Problem::from(Error::NodeUnavailable).into_response(),
        }
    }
    if let Some(peer) = full.filter(|_| !waits_here) {
        let answer = forward(app, &peer, parts, body.into()).await;
        return answer.unwrap_or_else(|_| Problem::from(Error::NodeUnavailable).into_response());
    }
    parts.extensions.insert(Counted);
    next.run(Request::from_parts(parts, body.into())).await
}
