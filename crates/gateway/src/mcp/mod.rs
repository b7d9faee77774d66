//! MCP at `/mcp`: over streamable HTTP, or over a WebSocket, which is what `glovebox mcp` uses.

mod arguments;
mod code;
mod handler;
mod http;
mod human;
mod message;
mod tools;
mod websocket;

use std::sync::Arc;

use crate::input::split_query;
use crate::routes::{Routes, ServedBy, Target};
use axum::Extension;
use axum::extract::{FromRequestParts, Request, State};
use axum::http::request::Parts;
use axum::http::{Method, header};
use axum::response::Response;
use axum::routing::get;
use glovebox_api::NewSession;
use glovebox_platform::access::AdmissionMode;
use glovebox_platform::access::KeyHolder;
use tokio_util::sync::CancellationToken;

use self::http::HttpTransport;
pub use self::message::refuse_if_too_long;
use self::websocket::WebSocketTransport;
use crate::App;
use crate::auth::Key;
use crate::origin::RequestOrigin;
use crate::problem::Problem;
use crate::upgrade::Upgrade;
use crate::url_options::SessionFromUrl;
use glovebox_api::Origin;

/// Who calls, and where they have reached the server.
#[derive(Clone)]
struct McpClient {
    caller: KeyHolder,
    origin: Origin,
    options: Arc<SessionOptions>,
}

/// What every browser of one client is like. The URL says so, and the model cannot change it.
struct SessionOptions {
    session: NewSession,
    /// The parts of the query that they came from, sorted.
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
    match http::client_id(&parts.headers) {
        Some(id) => Target::OwnerOf(id.into()),
        None if parts.method == Method::POST || parts.headers.contains_key(header::UPGRADE) => {
            Target::NodeWithRoom
        }
        None => Target::ThisNode,
    }
}

async fn answer(
    State(app): State<App>,
    Key(mut caller): Key,
    RequestOrigin(origin): RequestOrigin,
    Extension(transports): Extension<Transports>,
    SessionFromUrl(session): SessionFromUrl,
    request: Request,
) -> Result<Response, Problem> {
    app.service.health.check_has_room(&caller)?;
    let (mut parts, body) = request.into_parts();
    let mut query: Vec<String> = split_query(&parts).1.into_iter().map(Into::into).collect();
    query.sort();
    let options = Arc::new(SessionOptions { session, query });
    // The client now stays on this node, so its browser waits for a slot here.
    caller.admission_mode = AdmissionMode::Queue;
    let client = McpClient { caller, origin, options };
    match Upgrade::from_request_parts(&mut parts, &()).await {
        Ok(upgrade) => transports.websocket.accept(&app, client, upgrade),
        Err(_) => transports.http.answer(&app, client, parts, body).await,
    }
}

impl McpClient {
    /// Refuses a new client whose browser could never start, where the person who wrote its URL
    /// sees why. A client without options may be one that only calls tools.
    fn check_options(&self, app: &App) -> Result<(), Problem> {
        if !self.options.query.is_empty() {
            app.service.sessions.check_options(&self.caller, self.options.session.clone())?;
        }
        Ok(())
    }
}
