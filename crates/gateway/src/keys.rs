//! The REST routes of API keys.

use crate::routes::{Routes, ServedBy};
use axum::extract::State;
use axum::http::StatusCode;
use axum::{Extension, Json};
use glovebox_api::Page;
use glovebox_api::RequestId;
use glovebox_api::security::{ApiKey, Identity, IssuedKey, NewKey};
use utoipa_axum::routes;

use crate::App;
use crate::auth::Key;
use crate::input::{Body, Id};
use crate::problem::Problem;

pub fn routes() -> Routes {
    Routes::default()
        .documented(ServedBy::AnyNode, routes!(create_key, list_keys))
        .documented(ServedBy::AnyNode, routes!(revoke_key))
        .documented(ServedBy::AnyNode, routes!(whoami))
}

/// Show whose a key is
///
/// Any valid key may ask, whatever its scopes.
#[utoipa::path(get, path = "/v1/whoami", tag = "keys",
    responses((status = 200, description = "The request's key, and what it may do", body = Identity)))]
async fn whoami(State(app): State<App>, Key(caller): Key) -> Json<Identity> {
    Json(app.service.access.identity(&caller))
}

/// Make a key
///
/// For the administrator.
#[utoipa::path(post, path = "/v1/keys", tag = "keys", request_body = Option<NewKey>,
    responses((status = 201, description = "The key itself is shown this once", body = IssuedKey)))]
async fn create_key(
    State(app): State<App>,
    Key(caller): Key,
    Extension(request_id): Extension<RequestId>,
    Body(request): Body<NewKey>,
) -> Result<(StatusCode, Json<IssuedKey>), Problem> {
    Ok((
        StatusCode::CREATED,
        Json(app.service.access.create_key(&caller, request, request_id).await?),
    ))
}

/// List keys
///
/// For the administrator.
#[utoipa::path(get, path = "/v1/keys", tag = "keys",
    responses((status = 200, description = "All of them, oldest first", body = Page<ApiKey>)))]
async fn list_keys(
    State(app): State<App>,
    Key(caller): Key,
) -> Result<Json<Page<ApiKey>>, Problem> {
    Ok(Json(Page { items: app.service.access.keys(&caller)?, next_cursor: None }))
}

/// Revoke a key
///
/// For the administrator. It is safe to repeat.
#[utoipa::path(delete, path = "/v1/keys/{id}", tag = "keys", params(("id" = String, Path)),
    responses((status = 204, description = "Its tokens, links and connections have ended with it")))]
async fn revoke_key(
    State(app): State<App>,
    Key(caller): Key,
    Id(id): Id,
    Extension(request_id): Extension<RequestId>,
) -> Result<StatusCode, Problem> {
    app.service.access.revoke_key(&caller, &id, request_id).await?;
    Ok(StatusCode::NO_CONTENT)
}
