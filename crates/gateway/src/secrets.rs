//! The REST routes of secrets.

use crate::routes::{Routes, ServedBy};
use axum::extract::State;
use axum::http::StatusCode;
use axum::{Extension, Json};
use glovebox_api::Page;
use glovebox_api::RequestId;
use glovebox_api::security::{NewSecret, SecretSummary};
use utoipa_axum::routes;

use crate::App;
use crate::auth::Key;
use crate::input::{Body, Id};
use crate::problem::Problem;

pub fn routes() -> Routes {
    Routes::default()
        .documented(ServedBy::AnyNode, routes!(list_secrets))
        .documented(ServedBy::AnyNode, routes!(show_secret, put_secret, remove_secret))
}

/// List secrets
#[utoipa::path(get, path = "/v1/secrets", tag = "secrets",
    responses((status = 200, description = "All of them, by name, without values", body = Page<SecretSummary>)))]
async fn list_secrets(
    State(app): State<App>,
    Key(caller): Key,
) -> Result<Json<Page<SecretSummary>>, Problem> {
    Ok(Json(Page { items: app.service.secrets.list(&caller)?, next_cursor: None }))
}

/// Show a secret
#[utoipa::path(get, path = "/v1/secrets/{name}", tag = "secrets", params(("name" = String, Path)),
    responses((status = 200, description = "Where it may go, and not its value", body = SecretSummary)))]
async fn show_secret(
    State(app): State<App>,
    Key(caller): Key,
    Id(name): Id,
) -> Result<Json<SecretSummary>, Problem> {
    Ok(Json(app.service.secrets.get(&caller, &name)?))
}

/// Store a secret
///
/// It replaces any of the same name, also in running sessions.
#[utoipa::path(put, path = "/v1/secrets/{name}", tag = "secrets", params(("name" = String, Path)),
    request_body = NewSecret, responses((status = 200, description = "It can be used", body = SecretSummary)))]
async fn put_secret(
    State(app): State<App>,
    Key(caller): Key,
    Id(name): Id,
    Extension(request_id): Extension<RequestId>,
    Body(secret): Body<NewSecret>,
) -> Result<Json<SecretSummary>, Problem> {
    Ok(Json(app.service.secrets.put(&caller, &name, secret, request_id).await?))
}

/// Delete a secret
#[utoipa::path(delete, path = "/v1/secrets/{name}", tag = "secrets", params(("name" = String, Path)),
    responses((status = 204, description = "It is gone, or never was")))]
async fn remove_secret(
    State(app): State<App>,
    Key(caller): Key,
    Id(name): Id,
    Extension(request_id): Extension<RequestId>,
) -> Result<StatusCode, Problem> {
    app.service.secrets.remove(&caller, &name, request_id).await?;
    Ok(StatusCode::NO_CONTENT)
}
