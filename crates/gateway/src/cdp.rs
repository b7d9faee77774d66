//! The routes that open a CDP WebSocket.

use crate::routes::{Routes, ServedBy};
use axum::Extension;
use axum::extract::State;
use axum::response::Response;
use glovebox_api::RequestId;
use glovebox_browser::Scope;
use utoipa_axum::routes;

use crate::App;
use crate::auth::{ForSession, Key};
use crate::discovery::{self, DiscoverySession};
use crate::input::{Id, Params};
use crate::problem::Problem;
use crate::upgrade::Upgrade;
use crate::url_options::SessionFromUrl;
use glovebox_api::session_options::UrlOptions;

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct ConnectQuery {
    /// With `true`, the session ends when this connection closes.
    ends_session: Option<bool>,
    /// Steel's clients add their key to a URL that already has a token. The token decides.
    #[serde(rename = "apiKey")]
    _key: Option<String>,
}

pub fn routes() -> Routes {
    Routes::default()
        .documented(ServedBy::NodeWithRoom, routes!(connect_to_create))
        .documented(ServedBy::Owner, routes!(connect_to_session))
        .documented(ServedBy::Request(discovery::owner), routes!(connect_to_target))
}

/// Connect to a new session
///
/// A browser-level CDP WebSocket. The session ends with the connection.
#[utoipa::path(get, path = "/", tag = "cdp", params(UrlOptions),
    responses((status = 101, description = "`Glovebox-Session-Id` names the session")))]
pub async fn connect_to_create(
    State(app): State<App>,
    Key(caller): Key,
    Extension(request_id): Extension<RequestId>,
    SessionFromUrl(request): SessionFromUrl,
    upgrade: Upgrade,
) -> Result<Response, Problem> {
    let connection = app.service.sessions.create_and_connect(&caller, request, request_id).await?;
    Ok(upgrade.accept(&app, connection))
}

/// Connect to a session
///
/// A browser-level CDP WebSocket: the session's `cdp_url`. The session outlives the connection,
/// unless it has `ends_session`.
#[utoipa::path(get, path = "/v1/sessions/{id}/cdp", tag = "cdp",
    params(("id" = String, Path), ConnectQuery),
    responses((status = 101, description = "The WebSocket is open")))]
async fn connect_to_session(
    State(app): State<App>,
    ForSession(session): ForSession,
    Params(query): Params<ConnectQuery>,
    Extension(request_id): Extension<RequestId>,
    upgrade: Upgrade,
) -> Result<Response, Problem> {
    let sessions = &app.service.sessions;
    let connection = match query.ends_session {
        Some(true) => sessions.connect_as_owner(&session, request_id).await?,
        _ => sessions.connect(&session, Scope::Browser, request_id).await?,
    };
    Ok(upgrade.accept(&app, connection))
}

/// Connect to one tab
///
/// A page-level CDP WebSocket, as `/json/list` names it.
#[utoipa::path(get, path = "/devtools/page/{target}", tag = "cdp",
    params(("target" = String, Path), crate::discovery::SessionParam),
    responses((status = 101, description = "The WebSocket is open")))]
async fn connect_to_target(
    State(app): State<App>,
    DiscoverySession(session): DiscoverySession,
    Id(target): Id,
    Extension(request_id): Extension<RequestId>,
    upgrade: Upgrade,
) -> Result<Response, Problem> {
    Ok(upgrade.accept(
        &app,
        app.service.sessions.connect(&session, Scope::Target(target), request_id).await?,
    ))
}
