//! The REST routes of links, and of asking for a person.

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::{Extension, Json};
use glovebox_service::model::{HandBack, HumanRequest, Link, NewLink, Page};
use glovebox_service::{AuthorizedSession, RequestId};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::auth::ForSession;
use crate::input::Body;
use crate::origin::Reached;
use crate::problem::Problem;
use crate::{App, Origin};

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(create_link, list_links))
        .routes(routes!(revoke_link))
        .routes(routes!(request_human))
}

/// Make a link to the viewer
///
/// A control link takes an API key. The session's token can make only view links.
#[utoipa::path(post, path = "/v1/sessions/{id}/links", tag = "viewer", params(("id" = String, Path)),
    request_body = Option<NewLink>, responses((status = 201, description = "It stands", body = Link)))]
async fn create_link(
    State(app): State<App>,
    ForSession(session): ForSession,
    Extension(request_id): Extension<RequestId>,
    Reached(origin): Reached,
    Body(request): Body<NewLink>,
) -> Result<(StatusCode, Json<Link>), Problem> {
    let link = app.service.create_link(&session, request, request_id).await?;
    Ok((StatusCode::CREATED, Json(app.with_url(&origin, &session, link))))
}

/// List links
///
/// The session's token sees only the links that it has made.
#[utoipa::path(get, path = "/v1/sessions/{id}/links", tag = "viewer", params(("id" = String, Path)),
    responses((status = 200, description = "All that stand, oldest first", body = Page<Link>)))]
async fn list_links(
    State(app): State<App>,
    ForSession(session): ForSession,
    Extension(request_id): Extension<RequestId>,
    Reached(origin): Reached,
) -> Result<Json<Page<Link>>, Problem> {
    let links = app.service.links(&session, request_id).await?.into_iter();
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
    app.service.revoke_link(&session, &link, request_id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Ask for a person
///
/// The viewer and the dashboard show the reason until a person hands the browser back.
#[utoipa::path(post, path = "/v1/sessions/{id}/request_human", tag = "viewer", params(("id" = String, Path)),
    request_body = HumanRequest, responses((status = 200, description = "The wait is over", body = HandBack)))]
async fn request_human(
    State(app): State<App>,
    ForSession(session): ForSession,
    Extension(request_id): Extension<RequestId>,
    Body(request): Body<HumanRequest>,
) -> Result<Json<HandBack>, Problem> {
    Ok(Json(app.service.request_human(&session, request, request_id).await?))
}

impl App {
    /// The token is in the fragment, which no browser sends to a server or names as a referrer.
    pub fn with_url(&self, origin: &Origin, session: &AuthorizedSession, link: Link) -> Link {
        Link { url: viewer_url(origin, session, &self.service.link_token(session, &link)), ..link }
    }
}

pub fn viewer_url(origin: &Origin, session: &AuthorizedSession, token: &str) -> String {
    format!("{origin}/view#session={}&token={token}", session.id())
}
