//! The REST routes of sessions' scopes.

use axum::extract::State;
use axum::{Extension, Json};
use glovebox_api::RequestId;
use glovebox_api::scopes::{NewScope, ScopeSuggestion, SessionScopes, SuggestionQuery};
use serde_json::{Map, Value};
use utoipa_axum::routes;

use crate::App;
use crate::auth::ForSession;
use crate::input::{Body, Params};
use crate::problem::Problem;
use crate::routes::{Routes, ServedBy};

pub fn routes() -> Routes {
    Routes::default()
        .documented(ServedBy::OwnerOrDatabase, routes!(show_scope))
        .documented(ServedBy::Owner, routes!(narrow_scope))
        .documented(ServedBy::OwnerOrDatabase, routes!(suggest_scope))
}

/// Show a session's scopes
#[utoipa::path(get, path = "/v1/sessions/{id}/scope", tag = "scopes", params(("id" = String, Path)),
    responses((status = 200, description = "Those that it has now, or had last", body = SessionScopes)))]
async fn show_scope(
    State(app): State<App>,
    ForSession(session): ForSession,
) -> Result<Json<SessionScopes>, Problem> {
    Ok(Json(app.service.scoping.get(&session).await?))
}

/// Narrow a session
///
/// The scope is added to those that the session has, and nothing takes it away again. Connections that
/// it may forbid are closed.
#[utoipa::path(post, path = "/v1/sessions/{id}/scope", tag = "scopes", params(("id" = String, Path)),
    request_body = NewScope, responses((status = 200, description = "It holds", body = SessionScopes)))]
async fn narrow_scope(
    State(app): State<App>,
    ForSession(session): ForSession,
    Extension(request_id): Extension<RequestId>,
    Body(body): Body<Map<String, Value>>,
) -> Result<Json<SessionScopes>, Problem> {
    Ok(Json(app.service.scoping.narrow(&session, body.try_into()?, request_id).await?))
}

/// Suggest a scope
///
/// The scope has the narrowest rules that would have let the session's requests through.
#[utoipa::path(get, path = "/v1/sessions/{id}/scope/suggestion", tag = "scopes",
    params(("id" = String, Path), SuggestionQuery),
    responses((status = 200, description = "From its requests so far", body = ScopeSuggestion)))]
async fn suggest_scope(
    State(app): State<App>,
    ForSession(session): ForSession,
    Params(query): Params<SuggestionQuery>,
) -> Result<Json<ScopeSuggestion>, Problem> {
    Ok(Json(app.service.scoping.suggest(&session, query).await?))
}
