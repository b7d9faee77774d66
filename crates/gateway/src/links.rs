//! The REST routes of links, and of asking for a person.

use crate::routes::{Routes, ServedBy};
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::{Extension, Json};
use glovebox_api::HandBack;
use glovebox_api::HumanRequest;
use glovebox_api::Link;
use glovebox_api::NewLink;
use glovebox_api::Page;
use glovebox_api::RequestId;
use utoipa_axum::routes;

use crate::App;
use crate::auth::ForSession;
use crate::input::Body;
use crate::origin::RequestOrigin;
use crate::problem::Problem;

pub fn routes() -> Routes {
    Routes::default()
        .documented(ServedBy::Owner, routes!(create_link, list_links))
        .documented(ServedBy::Owner, routes!(revoke_link))
        .documented(ServedBy::Owner, routes!(request_human))
}

/// Make a link to the viewer
///
/// A control link takes an API key. The session's token can make only view links.
#[utoipa::path(post, path = "/v1/sessions/{id}/links", tag = "viewer", params(("id" = String, Path)),
    request_body = Option<NewLink>, responses((status = 201, description = "The new link", body = Link)))]
async fn create_link(
    State(app): State<App>,
    ForSession(session): ForSession,
    Extension(request_id): Extension<RequestId>,
    RequestOrigin(origin): RequestOrigin,
    Body(request): Body<NewLink>,
) -> Result<(StatusCode, Json<Link>), Problem> {
    let link = app.service.viewing.create_link(&session, request, request_id).await?;
    Ok((StatusCode::CREATED, Json(app.with_url(&origin, &session, link))))
}

/// List links
///
/// The session's token sees only the links that it has made.
#[utoipa::path(get, path = "/v1/sessions/{id}/links", tag = "viewer", params(("id" = String, Path)),
    responses((status = 200, description = "All valid links, oldest first", body = Page<Link>)))]
async fn list_links(
    State(app): State<App>,
    ForSession(session): ForSession,
    Extension(request_id): Extension<RequestId>,
    RequestOrigin(origin): RequestOrigin,
) -> Result<Json<Page<Link>>, Problem> {
    let links = app.service.viewing.links(&session, request_id).await?.into_iter();
    let items = links.map(|link| app.with_url(&origin, &session, link)).collect();
    Ok(Json(Page { items, next_cursor: None }))
}

/// Revoke a link
///
/// Its viewers close. It is safe to repeat. The session's token can revoke only the links that it has
/// made.
#[utoipa::path(delete, path = "/v1/sessions/{id}/links/{link}", tag = "viewer",
    params(("id" = String, Path), ("link" = String, Path)),
    responses((status = 204, description = "It opens nothing")))]
async fn revoke_link(
    State(app): State<App>,
    ForSession(session): ForSession,
    Extension(request_id): Extension<RequestId>,
    path: Result<Path<(String, String)>, axum::extract::rejection::PathRejection>,
) -> Result<StatusCode, Problem> {
    let Path((_, link)) = path.map_err(Problem::invalid)?;
    app.service.viewing.revoke_link(&session, &link, request_id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Ask for a person
///
/// The viewer and the console show the reason until a person hands the browser back.
#[utoipa::path(post, path = "/v1/sessions/{id}/request_human", tag = "viewer", params(("id" = String, Path)),
    request_body = HumanRequest, responses((status = 200, description = "The wait is over", body = HandBack)))]
async fn request_human(
    State(app): State<App>,
    ForSession(session): ForSession,
    Extension(request_id): Extension<RequestId>,
    Body(request): Body<HumanRequest>,
) -> Result<Json<HandBack>, Problem> {
    Ok(Json(app.service.viewing.request_human(&session, request, request_id).await?))
}
