//! The routes that open a CDP WebSocket.

use axum::Extension;
use axum::extract::State;
use axum::response::Response;
use glovebox_browser::Scope;
use glovebox_service::RequestId;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::App;
use crate::auth::{ForSession, Key};
use crate::discovery::Discovered;
use crate::input::{Id, KeyOnly, Params};
use crate::problem::Problem;
use crate::upgrade::Upgrade;
use crate::wanted::{Options, Wanted};

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(connect_to_create))
        .routes(routes!(connect_to_session))
        .routes(routes!(connect_to_target))
}

/// Connect to a new session
///
/// A browser-level CDP WebSocket. The session ends with the connection.
#[utoipa::path(get, path = "/", tag = "cdp", params(Options),
    responses((status = 101, description = "`Glovebox-Session-Id` names the session")))]
pub async fn connect_to_create(
    State(app): State<App>,
    Key(who): Key,
    Extension(request_id): Extension<RequestId>,
    Wanted(request): Wanted,
    upgrade: Upgrade,
) -> Result<Response, Problem> {
    let connection = app.service.create_and_connect(&who, request, request_id).await?;
    Ok(upgrade.accept(&app, connection))
}

/// Connect to a session
///
/// A browser-level CDP WebSocket: the session's `cdp_url`. The session outlives the connection.
#[utoipa::path(get, path = "/v1/sessions/{id}/cdp", tag = "cdp",
    params(("id" = String, Path), KeyOnly),
    responses((status = 101, description = "The WebSocket is open")))]
async fn connect_to_session(
    State(app): State<App>,
    ForSession(session): ForSession,
    _: Params<KeyOnly>,
    Extension(request_id): Extension<RequestId>,
    upgrade: Upgrade,
) -> Result<Response, Problem> {
    Ok(upgrade.accept(&app, app.service.connect(&session, Scope::Browser, request_id).await?))
}

/// Connect to one tab
///
/// A page-level CDP WebSocket, as `/json/list` names it.
#[utoipa::path(get, path = "/devtools/page/{target}", tag = "cdp",
    params(("target" = String, Path), crate::discovery::Which),
    responses((status = 101, description = "The WebSocket is open")))]
async fn connect_to_target(
    State(app): State<App>,
    Discovered(session): Discovered,
    Id(target): Id,
    Extension(request_id): Extension<RequestId>,
    upgrade: Upgrade,
) -> Result<Response, Problem> {
    Ok(upgrade
        .accept(&app, app.service.connect(&session, Scope::Target(target), request_id).await?))
}
