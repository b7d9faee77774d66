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

use axum::extract::{FromRequestParts, Request, State};
use axum::response::Response;
use axum::routing::any;
use axum::{Extension, Router};
use glovebox_service::KeyHolder;
use glovebox_service::model::NewSession;
use tokio_util::sync::CancellationToken;

use self::http::HttpTransport;
pub use self::message::refuse_if_too_long;
use self::websocket::WebSocketTransport;
use crate::auth::{Key, split_query};
use crate::origin::Reached;
use crate::problem::Problem;
use crate::upgrade::Upgrade;
use crate::wanted::Wanted;
use crate::{App, Origin};

/// Who calls, and where they have reached the server.
#[derive(Clone)]
struct Caller {
    who: KeyHolder,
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

pub fn routes(app: &App, stop: &CancellationToken) -> Router<App> {
    let transports = Transports {
        http: HttpTransport::new(app, stop),
        websocket: WebSocketTransport::new(stop),
    };
    Router::new().route("/mcp", any(answer)).layer(Extension(transports))
}

async fn answer(
    State(app): State<App>,
    Key(who): Key,
    Reached(origin): Reached,
    Extension(transports): Extension<Transports>,
    Wanted(session): Wanted,
    request: Request,
) -> Result<Response, Problem> {
    app.service.check_has_room(&who)?;
    let (mut parts, body) = request.into_parts();
    let mut query: Vec<String> = split_query(&parts).1.into_iter().map(Into::into).collect();
    query.sort();
    let options = Arc::new(SessionOptions { session, query });
    let caller = Caller { who: who.hasty(false), origin, options };
    match Upgrade::from_request_parts(&mut parts, &()).await {
        Ok(upgrade) => transports.websocket.accept(&app, caller, upgrade),
        Err(_) => transports.http.answer(&app, caller, parts, body).await,
    }
}

impl Caller {
    /// Refuses a new client whose browser could never start, where the person who wrote its URL
    /// sees why. A client without options may be one that only calls tools.
    fn check_options(&self, app: &App) -> Result<(), Problem> {
        if !self.options.query.is_empty() {
            app.service.check_options(&self.who, self.options.session.clone())?;
        }
        Ok(())
    }
}
