//! Chrome's `/json` routes. They act on the session of the token, or on `session_id` with a key.

use crate::routes::{self, Routes, ServedBy};
use axum::extract::{FromRequestParts, State};
use axum::http::header;
use axum::http::request::Parts;
use axum::response::IntoResponse;
use axum::routing::{get, put};
use axum::{Extension, Json};
use glovebox_api::Error;
use glovebox_api::RequestId;
use glovebox_browser::tabs;
use glovebox_platform::access::AuthorizedSession;
use glovebox_platform::access::Caller;
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use crate::App;
use crate::auth::{Anyone, session_of_request};
use crate::input::{Id, Params, query_value, split_query};
use crate::origin::RequestOrigin;
use crate::problem::Problem;
use crate::url_options::SessionFromUrl;
use glovebox_api::Origin;
use glovebox_api::session_options::UrlOptions;

const SESSION_ID: &str = "session_id=";

pub fn routes() -> Routes {
    Routes::default()
        .documented(ServedBy::Request(owner_or_room), routes!(version))
        .documented(ServedBy::AnyNode, routes!(protocol))
        .documented(ServedBy::Request(owner), routes!(list_targets))
        .documented(ServedBy::Request(owner), routes!(open_tab))
        .documented(ServedBy::Request(owner), routes!(activate_tab))
        .documented(ServedBy::Request(owner), routes!(close_tab))
}

/// The other spellings that Chrome answers, and clients use.
pub fn aliases() -> Routes {
    Routes::default()
        .undocumented(ServedBy::Request(owner), "/json", get(list_targets))
        .undocumented(ServedBy::Request(owner), "/json/activate/{target}", put(activate_tab))
        .undocumented(ServedBy::Request(owner), "/json/close/{target}", put(close_tab))
        .undocumented(ServedBy::Request(owner), "/json/", get(list_targets))
        .undocumented(ServedBy::Request(owner), "/json/list/", get(list_targets))
        .undocumented(ServedBy::Request(owner_or_room), "/json/version/", get(version))
}

/// The owner of the session that a discovery route acts on.
pub fn owner(parts: &Parts) -> routes::Target {
    let session = query_value(parts, "session_id").or_else(|| session_of_request(parts));
    session.map_or(routes::Target::ThisNode, routes::Target::OwnerOf)
}

/// Without a session, `/json/version` starts nothing, but a node refuses it if it could not start what the
/// route describes.
fn owner_or_room(parts: &Parts) -> routes::Target {
    match owner(parts) {
        routes::Target::ThisNode => routes::Target::NodeWithRoom,
        owner => owner,
    }
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct SessionParam {
    /// The session to act on. A session's own token needs none.
    session_id: Option<String>,
}

/// The session that a discovery route acts on.
pub struct DiscoverySession(pub AuthorizedSession);

impl FromRequestParts<App> for DiscoverySession {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, Problem> {
        let Anyone(caller) = Anyone::from_request_parts(parts, app).await?;
        let Params(SessionParam { session_id }) = Params::from_request_parts(parts, app).await?;
        chosen(&caller, session_id.as_deref())?.map(Self).ok_or_else(no_session)
    }
}

fn no_session() -> Problem {
    Problem::invalid("this route acts on one session; send its token, or add session_id=ID")
}

/// The `session_id` of a query whose other parts mean something else.
fn named_session(parts: &Parts) -> Option<&str> {
    split_query(parts).1.into_iter().rev().find_map(|part| part.strip_prefix(SESSION_ID))
}

fn chosen(caller: &Caller, session_id: Option<&str>) -> Result<Option<AuthorizedSession>, Error> {
    match session_id {
        Some(id) => caller.session(id).map(Some),
        None => Ok(caller.own_session()),
    }
}

/// A browser, as Chrome describes itself.
#[derive(Serialize, ToSchema)]
struct Version {
    #[serde(rename = "Browser")]
    browser: String,
    #[serde(rename = "Protocol-Version")]
    protocol: String,
    #[serde(rename = "User-Agent")]
    user_agent: String,
    #[serde(rename = "V8-Version")]
    v8: String,
    #[serde(rename = "WebKit-Version")]
    webkit: String,
    #[serde(rename = "webSocketDebuggerUrl")]
    url: String,
}

/// A page, frame or worker, as Chrome lists it.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Target {
    id: String,
    r#type: String,
    title: String,
    url: String,
    description: &'static str,
    web_socket_debugger_url: String,
}

/// Find the browser
///
/// With a key alone it allocates nothing, and its WebSocket URL creates a session with the options
/// given here.
#[utoipa::path(get, path = "/json/version", tag = "discovery", params(SessionParam, UrlOptions),
    responses((status = 200, description = "The browser", body = Version)))]
async fn version(
    State(app): State<App>,
    Anyone(caller): Anyone,
    RequestOrigin(origin): RequestOrigin,
    mut parts: Parts,
) -> Result<Json<Version>, Problem> {
    let (version, url) = match chosen(&caller, named_session(&parts))? {
        Some(session) => {
            // A session that exists has its options already.
            Params::<SessionParam>::from_request_parts(&mut parts, &app).await?;
            (
                app.service.sessions.tabs(&session).await?.version().clone(),
                app.cdp_url(&origin, &session),
            )
        }
        None => {
            let SessionFromUrl(request) =
                SessionFromUrl::from_request_parts(&mut parts, &app).await?;
            let holder = caller.key_holder()?;
            holder.key().check_cdp()?;
            app.service.sessions.check_options(&holder, request)?;
            let query = parts.uri.query().map(|query| format!("?{query}")).unwrap_or_default();
            (app.service.browsers.version().clone(), origin.websocket(&format!("/{query}")))
        }
    };
    Ok(Json(Version {
        browser: version.product,
        protocol: version.protocol_version,
        user_agent: version.user_agent,
        v8: version.js_version,
        webkit: format!("537.36 ({})", version.revision),
        url,
    }))
}

/// Describe the DevTools protocol
///
/// It takes `session_id` because clients add one query to every discovery route.
#[utoipa::path(get, path = "/json/protocol", tag = "discovery", params(SessionParam),
    responses((status = 200, description = "The default browser's protocol", body = Object)))]
async fn protocol(
    State(app): State<App>,
    _: Anyone,
    _: Params<SessionParam>,
) -> Result<impl IntoResponse, Problem> {
    Ok((
        [(header::CONTENT_TYPE, "application/json")],
        app.service.browsers.protocol().await?.to_owned(),
    ))
}

/// List targets
#[utoipa::path(get, path = "/json/list", tag = "discovery", params(SessionParam),
    responses((status = 200, description = "Pages, frames and workers", body = Vec<Target>)))]
async fn list_targets(
    State(app): State<App>,
    DiscoverySession(session): DiscoverySession,
    RequestOrigin(origin): RequestOrigin,
) -> Result<Json<Vec<Target>>, Problem> {
    let targets = app.service.sessions.tabs(&session).await?.list().await?;
    Ok(Json(targets.into_iter().map(|target| describe(&app, &origin, &session, target)).collect()))
}

/// Open a tab
///
/// The rest of the query is its URL, percent-encoded.
#[utoipa::path(put, path = "/json/new", tag = "discovery", params(SessionParam),
    responses((status = 200, description = "The tab", body = Target)))]
async fn open_tab(
    State(app): State<App>,
    Anyone(caller): Anyone,
    Extension(request_id): Extension<RequestId>,
    RequestOrigin(origin): RequestOrigin,
    parts: Parts,
) -> Result<Json<Target>, Problem> {
    let session = chosen(&caller, named_session(&parts))?.ok_or_else(no_session)?;
    let mut rest = split_query(&parts).1;
    rest.retain(|part| !part.starts_with(SESSION_ID));
    let url = if rest.is_empty() { "about:blank".into() } else { rest.join("&") };
    let tabs = app.service.sessions.tabs(&session).await?;
    let target = tabs.open(&percent_decode_str(&url).decode_utf8_lossy(), request_id).await?;
    Ok(Json(describe(&app, &origin, &session, target)))
}

/// Bring a tab to the front
#[utoipa::path(get, path = "/json/activate/{target}", tag = "discovery",
    params(("target" = String, Path), SessionParam), responses((status = 200, description = "Done", body = String)))]
async fn activate_tab(
    State(app): State<App>,
    DiscoverySession(session): DiscoverySession,
    Extension(request_id): Extension<RequestId>,
    Id(target): Id,
) -> Result<&'static str, Problem> {
    app.service.sessions.tabs(&session).await?.activate(&target, request_id).await?;
    Ok("Target activated")
}

/// Close a tab
#[utoipa::path(get, path = "/json/close/{target}", tag = "discovery",
    params(("target" = String, Path), SessionParam), responses((status = 200, description = "Done", body = String)))]
async fn close_tab(
    State(app): State<App>,
    DiscoverySession(session): DiscoverySession,
    Extension(request_id): Extension<RequestId>,
    Id(target): Id,
) -> Result<&'static str, Problem> {
    app.service.sessions.tabs(&session).await?.close(&target, request_id).await?;
    Ok("Target is closing")
}

fn describe(
    app: &App,
    origin: &Origin,
    session: &AuthorizedSession,
    target: tabs::Target,
) -> Target {
    // The id comes from the guest, and must not be able to change the URL that holds the token.
    let id: String = target.target_id.chars().filter(char::is_ascii_hexdigit).collect();
    let path = format!("/devtools/page/{id}?token={}", app.service.tokens.for_session(session));
    Target {
        id,
        r#type: target.r#type,
        title: target.title,
        url: target.url,
        description: "",
        web_socket_debugger_url: origin.websocket(&path),
    }
}

#[cfg(test)]
mod tests {
    use axum::http::Request;

    use super::*;

    #[test]
    fn a_session_is_found_wherever_a_client_may_name_it() {
        let target = |request: axum::http::request::Builder| {
            owner_or_room(&request.body(()).unwrap().into_parts().0)
        };
        for request in [
            Request::get("/json/list?session_id=ses_a"),
            Request::get("/json/version/?token=gbt_a-admin_00"),
            Request::get("/devtools/page/1").header("authorization", "Bearer gbt_a-k"),
        ] {
            assert_eq!(target(request), routes::Target::OwnerOf("ses_a".into()));
        }
        assert_eq!(target(Request::get("/json/version?token=gbk_1")), routes::Target::NodeWithRoom);
    }
}
