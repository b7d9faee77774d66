//! MCP at `/mcp`: over streamable HTTP, or over a WebSocket, which is what `glovebox mcp` uses.

mod approvals;
mod arguments;
mod browser;
mod code;
mod files;
mod handler;
mod http;
mod human;
mod logs;
mod message;
mod pictures;
mod playwright;
mod tools;
mod websocket;

use std::sync::Arc;

use axum::Extension;
use axum::extract::{FromRequestParts, Request, State};
use axum::http::request::Parts;
use axum::http::{Method, StatusCode, header};
use axum::response::Response;
use axum::routing::get;
use glovebox_api::{Error, NewSession, Origin};
use glovebox_platform::access::{AdmissionMode, AuthorizedSession, Caller, KeyHolder};
use tokio_util::sync::CancellationToken;

use self::http::HttpTransport;
pub use self::message::refuse_if_too_long;
use self::websocket::WebSocketTransport;
use crate::App;
use crate::auth::{Anyone, Key, session_of_request};
use crate::input::{query_value, split_query};
use crate::origin::RequestOrigin;
use crate::problem::Problem;
use crate::routes::{Routes, ServedBy, Target};
use crate::upgrade::Upgrade;
use crate::url_options::SessionFromUrl;

/// The name of the URL's parameter, and of the tools' argument, that chooses an existing session.
const SESSION_ID: &str = "session_id";

/// The key of a result's `_meta` that names the call's session, which `glovebox mcp` needs.
pub const SESSION_META: &str = "glovebox/session_id";

/// Who calls, and where they have reached the server.
#[derive(Clone)]
struct McpClient {
    caller: Caller,
    origin: Origin,
    options: Arc<SessionOptions>,
}

/// Which browser a client uses. The URL and the credential say so, and the model cannot change it.
struct SessionOptions {
    /// What each new browser is like.
    session: NewSession,
    /// The id of the existing session that the client uses instead.
    attached: Option<String>,
    /// The parts of the query that these came from, sorted.
    query: Vec<String>,
}

#[derive(Clone)]
struct Transports {
    http: HttpTransport,
    websocket: WebSocketTransport,
}

pub fn routes(app: &App, stop: &CancellationToken) -> Routes {
    let transports = Transports {
        http: HttpTransport::new(app, stop),
        websocket: WebSocketTransport::new(stop),
    };
    let handlers = get(answer).post(answer).delete(answer).layer(Extension(transports));
    Routes::default().undocumented(ServedBy::Request(target), "/mcp", handlers)
}

/// A client stays on the node where it began, because its browser is there.
fn target(parts: &Parts) -> Target {
    let attached = || query_value(parts, SESSION_ID).or_else(|| session_of_request(parts));
    match message::client_id(&parts.headers).map(Into::into).or_else(attached) {
        Some(id) => Target::OwnerOf(id),
        None if parts.headers.contains_key(header::UPGRADE) => Target::NodeWithRoom,
        None if parts.method == Method::POST => Target::OwnerNamedInBody,
        None => Target::ThisNode,
    }
}

async fn answer(
    State(app): State<App>,
    RequestOrigin(origin): RequestOrigin,
    Extension(transports): Extension<Transports>,
    request: Request,
) -> Result<Response, Problem> {
    let (mut parts, body) = request.into_parts();
    check_origin(&app, &parts, &origin)?;
    let Anyone(caller) = Anyone::from_request_parts(&mut parts, &app).await?;
    let options = Arc::new(SessionOptions::of_request(&mut parts, &caller).await?);
    if options.attached.is_none() {
        app.service.health.check_has_room(&Key::of(&caller, &parts)?.0)?;
    }
    let client = McpClient { caller, origin, options };
    match Upgrade::from_request_parts(&mut parts, &()).await {
        Ok(upgrade) => transports.websocket.accept(&app, client, upgrade).await,
        Err(_) => transports.http.answer(&app, client, parts, body).await,
    }
}

/// Refuses a request from another site's page. A site can point its own name at this server, so the
/// request's `Host` vouches for its `Origin` only if that is an address or `localhost`.
fn check_origin(app: &App, parts: &Parts, own: &Origin) -> Result<(), Problem> {
    let Some(stated) = parts.headers.get(header::ORIGIN) else { return Ok(()) };
    let stated = stated.to_str().ok().and_then(|text| text.parse::<Origin>().ok());
    let is_vouched_for = app.settings.public_url.is_some() || own.address().is_some();
    if is_vouched_for && stated.is_some_and(|stated| stated.to_string() == own.to_string()) {
        return Ok(());
    }
    let detail = "the Origin header is not this server's; leave it out, or set public_url";
    Err(Problem::new(StatusCode::FORBIDDEN, "forbidden", detail).with_rule("access.origin"))
}

impl SessionOptions {
    async fn of_request(parts: &mut Parts, caller: &Caller) -> Result<Self, Problem> {
        let mut query: Vec<String> = split_query(parts).1.into_iter().map(Into::into).collect();
        query.sort();
        let named = query_value(parts, SESSION_ID);
        let other_options = query.len() - usize::from(named.is_some());
        let attached = named.or_else(|| Some(caller.own_session()?.id().into()));
        let session = match attached {
            None => SessionFromUrl::from_request_parts(parts, &()).await?.0,
            Some(_) if other_options == 0 => NewSession::default(),
            Some(_) => {
                let problem = "an existing session has its options already; leave the others out";
                return Err(Problem::invalid(problem));
            }
        };
        Ok(Self { session, attached, query })
    }
}

impl McpClient {
    /// Returns the client's key. The client stays on this node, so its sandboxes wait for a slot here.
    fn key(&self) -> Result<KeyHolder, Error> {
        let mut key = self.caller.key_holder()?;
        key.admission_mode = AdmissionMode::Queue;
        Ok(key)
    }

    fn attached_session(&self) -> Result<Option<AuthorizedSession>, Error> {
        self.options.attached.as_deref().map(|id| self.caller.session(id)).transpose()
    }

    /// Refuses a new client that could never have a browser, where the person who wrote its URL sees
    /// why. A client without options may be one that only calls tools.
    async fn check_options(&self, app: &App) -> Result<(), Problem> {
        if let Some(session) = self.attached_session()? {
            app.service.browsing.registry.check_open(&session).await?;
        } else if !self.options.query.is_empty() {
            app.service.sessions.check_options(&self.key()?, self.options.session.clone())?;
        }
        Ok(())
    }
}
