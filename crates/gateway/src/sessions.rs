//! The REST routes of sessions.

use crate::routes::{Routes, ServedBy};
use axum::extract::State;
use axum::http::StatusCode;
use axum::{Extension, Json};
use glovebox_api::Event;
use glovebox_api::EventQuery;
use glovebox_api::NewSession;
use glovebox_api::Page;
use glovebox_api::ReachedHost;
use glovebox_api::RequestId;
use glovebox_api::Session;
use glovebox_api::SessionQuery;
use glovebox_api::UsageSamples;
use utoipa_axum::routes;

use crate::App;
use crate::auth::{ForSession, Key};
use crate::input::{LargeBody, Params};
use crate::origin::RequestOrigin;
use crate::problem::Problem;

pub fn routes() -> Routes {
    Routes::default()
        .documented(ServedBy::NodeWithRoom, routes!(create_session))
        .documented(ServedBy::AnyNode, routes!(list_sessions))
        .documented(ServedBy::OwnerOrDatabase, routes!(show_session))
        .documented(ServedBy::Owner, routes!(end_session))
        .documented(ServedBy::OwnerOrDatabase, routes!(list_events))
        .documented(ServedBy::OwnerOrDatabase, routes!(list_hosts))
        .documented(ServedBy::OwnerOrDatabase, routes!(show_usage))
}

/// Create a session
///
/// When every slot is taken, the request waits briefly and is then answered 429.
#[utoipa::path(post, path = "/v1/sessions", tag = "sessions",
    request_body = Option<NewSession>, responses((status = 201, description = "It runs", body = Session)))]
async fn create_session(
    State(app): State<App>,
    Key(caller): Key,
    RequestOrigin(origin): RequestOrigin,
    Extension(request_id): Extension<RequestId>,
    LargeBody(request): LargeBody<NewSession>,
) -> Result<(StatusCode, Json<Session>), Problem> {
    let session = app.service.sessions.create(&caller, request, request_id).await?;
    Ok((StatusCode::CREATED, Json(app.with_urls(&origin, &caller.session(&session.id)?, session))))
}

/// List sessions
#[utoipa::path(get, path = "/v1/sessions", tag = "sessions", params(SessionQuery),
    responses((status = 200, description = "Newest first", body = Page<Session>)))]
async fn list_sessions(
    State(app): State<App>,
    Key(caller): Key,
    RequestOrigin(origin): RequestOrigin,
    Params(query): Params<SessionQuery>,
) -> Result<Json<Page<Session>>, Problem> {
    let Page { items, next_cursor } = app.service.sessions.list(&caller, query).await?;
    let with_urls = |session: Session| {
        caller.session(&session.id).map(|proof| app.with_urls(&origin, &proof, session))
    };
    Ok(Json(Page {
        items: items.into_iter().map(with_urls).collect::<Result<_, _>>()?,
        next_cursor,
    }))
}

/// Show a session
#[utoipa::path(get, path = "/v1/sessions/{id}", tag = "sessions", params(("id" = String, Path)),
    responses((status = 200, description = "Running or ended", body = Session)))]
async fn show_session(
    State(app): State<App>,
    ForSession(session): ForSession,
    RequestOrigin(origin): RequestOrigin,
) -> Result<Json<Session>, Problem> {
    Ok(Json(app.with_urls(&origin, &session, app.service.sessions.get(&session).await?)))
}

/// End a session
///
/// The request is safe to repeat.
#[utoipa::path(delete, path = "/v1/sessions/{id}", tag = "sessions", params(("id" = String, Path)),
    responses((status = 204, description = "Everything of it is reclaimed")))]
async fn end_session(
    State(app): State<App>,
    ForSession(session): ForSession,
    Extension(request_id): Extension<RequestId>,
) -> Result<StatusCode, Problem> {
    app.service.sessions.end(&session, request_id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// List a session's events
#[utoipa::path(get, path = "/v1/sessions/{id}/events", tag = "sessions",
    params(("id" = String, Path), EventQuery),
    responses((status = 200, description = "Oldest first", body = Page<Event>)))]
async fn list_events(
    State(app): State<App>,
    ForSession(session): ForSession,
    Params(query): Params<EventQuery>,
) -> Result<Json<Page<serde_json::Value>>, Problem> {
    Ok(Json(app.service.records.events(&session, query).await?))
}

/// List the hosts that a session has reached
///
/// The first 1,000 are stored. Those that it was denied are in its events.
#[utoipa::path(get, path = "/v1/sessions/{id}/hosts", tag = "sessions", params(("id" = String, Path)),
    responses((status = 200, description = "In the order that they were first reached", body = Page<ReachedHost>)))]
async fn list_hosts(
    State(app): State<App>,
    ForSession(session): ForSession,
) -> Result<Json<Page<ReachedHost>>, Problem> {
    Ok(Json(Page { items: app.service.records.reached_hosts(&session).await?, next_cursor: None }))
}

/// Show a session's use of CPU, memory and the network
///
/// There are no samples of a session whose server died while it ran.
#[utoipa::path(get, path = "/v1/sessions/{id}/usage", tag = "sessions", params(("id" = String, Path)),
    responses((status = 200, description = "The samples so far, oldest first", body = UsageSamples)))]
async fn show_usage(
    State(app): State<App>,
    ForSession(session): ForSession,
) -> Result<Json<UsageSamples>, Problem> {
    Ok(Json(app.service.sessions.usage(&session).await?))
}
