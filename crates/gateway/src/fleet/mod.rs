//! Has each request answered by the node that has its subject, or that has room for it.
//!
//! A request crosses the link once at most, with the client's own credential, which the node that
//! answers checks.

mod forward;
mod frames;
mod new_work;

use std::time::Duration;

use axum::body::Body;
use axum::extract::{RawPathParams, Request, State};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json, RequestPartsExt};
use glovebox_api::Error;
use glovebox_api::ids::SESSION_PREFIX;
use glovebox_service::placement::place;
use serde::Deserialize;
use serde_json::Value;

use self::forward::{forward, node_unavailable};
use self::new_work::{BufferedRequest, FAIL_FAST, answer_or_refuse};
use crate::App;
use crate::input::{self, MAX_LARGE_BODY};
use crate::markers::{FromPeer, Identified};
use crate::problem::Problem;

/// How long the owner gets to answer what the database can answer too.
const OWNER_TIMEOUT: Duration = Duration::from_secs(3);

/// Which node of a fleet serves a route. The owner of a session, a run or a kernel is the node that made it.
#[derive(Clone, Copy)]
pub enum ServedBy {
    /// The node that the request has reached, because all have the data.
    AnyNode,
    /// The owner of the `{id}` in the path.
    Owner,
    /// That owner or, if it does not answer soon, the node that the request has reached.
    OwnerOrDatabase,
    /// Any node that has room, because the request starts something.
    NodeWithRoom,
    /// The owner of the kernel or the session that the body names, or else a node that has room.
    OwnerNamedInBody,
    /// The node that this function finds in the request's query or headers.
    Request(fn(&Parts) -> Target),
}

/// The node that one request must go to.
#[derive(Debug, PartialEq, Eq)]
pub enum Target {
    ThisNode,
    OwnerOf(String),
    NodeWithRoom,
    /// The owner of what the body names, or else a node that has room.
    OwnerNamedInBody,
}

/// Answers another node's request on its own account.
pub async fn answer_peer(
    State(app): State<App>,
    from_peer: Option<Extension<FromPeer>>,
    request: Request,
) -> Result<Json<Value>, Problem> {
    let peers = from_peer.and(app.service.peers.as_ref()).ok_or(Error::Unknown("route"))?;
    let request = input::parse(&input::read_up_to(MAX_LARGE_BODY, request).await?)?;
    Ok(Json(peers.answer(request).await?))
}

/// Checks that a request over the link is meant for this process, and not for an earlier one.
pub async fn receive_from_peer(State(app): State<App>, request: Request, next: Next) -> Response {
    let fleet = app.service.cluster.fleet();
    let Some(fleet) = fleet.filter(|_| request.extensions().get::<FromPeer>().is_some()) else {
        return next.run(request).await;
    };
    if request.headers().get(glovebox_link::RECIPIENT).is_none_or(|boot| boot != fleet.lease.boot())
    {
        return StatusCode::MISDIRECTED_REQUEST.into_response();
    }
    match request.headers().contains_key(FAIL_FAST) {
        true => answer_or_refuse(request, next).await,
        false => next.run(request).await,
    }
}

/// Sends a client's request to the node that serves its route.
pub async fn dispatch(
    State(served_by): State<ServedBy>,
    Extension(app): Extension<App>,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    let fleet = app.service.cluster.fleet();
    let Some(fleet) = fleet.filter(|_| request.extensions().get::<FromPeer>().is_none()) else {
        return Ok(next.run(request).await);
    };
    let (mut parts, body) = request.into_parts();
    parts.headers.remove(FAIL_FAST);
    let target = match served_by {
        ServedBy::AnyNode => Target::ThisNode,
        ServedBy::Owner | ServedBy::OwnerOrDatabase => {
            id_in_path(&mut parts).await.map_or(Target::ThisNode, Target::OwnerOf)
        }
        ServedBy::NodeWithRoom => Target::NodeWithRoom,
        ServedBy::OwnerNamedInBody => Target::OwnerNamedInBody,
        ServedBy::Request(find) => find(&parts),
    };
    match target {
        Target::OwnerOf(id) => {
            Ok(to_owner(&app, &id, served_by, Request::from_parts(parts, body), next).await)
        }
        // The body of someone without a credential is not waited for.
        Target::NodeWithRoom | Target::OwnerNamedInBody
            if parts.extensions.get::<Identified>().is_some() =>
        {
            let body = input::read_up_to(MAX_LARGE_BODY, Request::new(body)).await?;
            if target == Target::OwnerNamedInBody
                && let Some(id) = id_in_body(&body)
            {
                return Ok(to_owner(
                    &app,
                    &id,
                    served_by,
                    Request::from_parts(parts, body.into()),
                    next,
                )
                .await);
            }
            Ok(place(fleet, &BufferedRequest { app: &app, parts, body, handler: next }).await)
        }
        Target::NodeWithRoom | Target::OwnerNamedInBody | Target::ThisNode => {
            Ok(next.run(Request::from_parts(parts, body)).await)
        }
    }
}

/// Without a living owner this node answers, from what the database and blob storage have.
async fn to_owner(
    app: &App,
    id: &str,
    served_by: ServedBy,
    request: Request,
    next: Next,
) -> Response {
    let Some(peer) = app.service.cluster.owner(id) else { return next.run(request).await };
    let (parts, body) = request.into_parts();
    if !matches!(served_by, ServedBy::OwnerOrDatabase) {
        return forward(app, &peer, parts, body).await.unwrap_or_else(|_| node_unavailable());
    }
    match tokio::time::timeout(OWNER_TIMEOUT, forward(app, &peer, parts.clone(), body)).await {
        Ok(Ok(response)) => response,
        _ => next.run(Request::from_parts(parts, Body::empty())).await,
    }
}

async fn id_in_path(parts: &mut Parts) -> Option<String> {
    let params = parts.extract::<RawPathParams>().await.ok()?;
    params.iter().find(|(name, _)| *name == "id").map(|(_, id)| id.into())
}

/// The kernel or the session that a body names. The route's handler says what is wrong with a bad body.
fn id_in_body(body: &[u8]) -> Option<String> {
    #[derive(Deserialize)]
    struct Ids {
        kernel_id: Option<String>,
        session_id: Option<String>,
        /// What a replay repeats. A session's uploads may be on its node alone.
        #[serde(default)]
        id: Value,
        /// The parameters of an MCP call.
        #[serde(default)]
        params: Value,
    }
    let Ids { kernel_id, session_id, id, params } = input::parse(body).ok()?;
    let is_session = |id: &&str| id.starts_with(SESSION_PREFIX);
    let named = params["arguments"]["session_id"].as_str().or(id.as_str()).filter(is_session);
    kernel_id.or(session_id).or(named.map(Into::into))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_body_goes_to_its_kernel_before_its_session_and_a_replayed_run_anywhere() {
        assert_eq!(id_in_body(br#"{"session_id": "s", "kernel_id": "k"}"#).unwrap(), "k");
        assert_eq!(id_in_body(br#"{"id": "ses_a"}"#).unwrap(), "ses_a");
        assert_eq!(id_in_body(br#"{"id": "run_a"}"#), None);
        let call = br#"{"id": 1, "params": {"arguments": {"session_id": "ses_a"}}}"#;
        assert_eq!(id_in_body(call).unwrap(), "ses_a");
    }
}
