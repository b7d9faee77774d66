//! The REST routes of API keys.

use axum::extract::State;
use axum::http::StatusCode;
use axum::{Extension, Json};
use glovebox_service::RequestId;
use glovebox_service::model::Page;
use glovebox_service::model::security::{ApiKey, IssuedKey, NewKey};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::App;
use crate::auth::Key;
use crate::input::{Body, Id};
use crate::problem::Problem;

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(create_key, list_keys)).routes(routes!(revoke_key))
}

/// Make a key
///
/// For the administrator.
#[utoipa::path(post, path = "/v1/keys", tag = "keys", request_body = Option<NewKey>,
    responses((status = 201, description = "The key itself is shown this once", body = IssuedKey)))]
async fn create_key(
    State(app): State<App>,
    Key(who): Key,
    Extension(request_id): Extension<RequestId>,
    Body(request): Body<NewKey>,
) -> Result<(StatusCode, Json<IssuedKey>), Problem> {
    Ok((StatusCode::CREATED, Json(app.service.create_key(&who, request, request_id).await?)))
}

/// List keys
///
/// For the administrator.
#[utoipa::path(get, path = "/v1/keys", tag = "keys",
    responses((status = 200, description = "All of them, oldest first", body = Page<ApiKey>)))]
async fn list_keys(State(app): State<App>, Key(who): Key) -> Result<Json<Page<ApiKey>>, Problem> {
    Ok(Json(Page { items: app.service.keys(&who)?, next_cursor: None }))
}

/// Revoke a key
///
/// For the administrator. It is safe to repeat.
#[utoipa::path(delete, path = "/v1/keys/{id}", tag = "keys", params(("id" = String, Path)),
    responses((status = 204, description = "Its tokens, links and connections have ended with it")))]
async fn revoke_key(
    State(app): State<App>,
    Key(who): Key,
    Id(id): Id,
    Extension(request_id): Extension<RequestId>,
) -> Result<StatusCode, Problem> {
    app.service.revoke_key(&who, &id, request_id).await?;
    Ok(StatusCode::NO_CONTENT)
}
