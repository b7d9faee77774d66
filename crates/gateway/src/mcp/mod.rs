//! MCP at `/mcp`: over streamable HTTP, or over a WebSocket, which is what `glovebox mcp` uses.

mod arguments;
mod code;
mod handler;
mod human;
mod tools;

use std::collections::HashMap;
use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{FromRequestParts, Request, State};
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::any;
use axum::{Extension, Router};
use futures_util::{SinkExt, StreamExt};
use glovebox_service::KeyHolder;
use rmcp::ServiceExt;
use rmcp::model::ServerJsonRpcMessage;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use tokio::sync::RwLock;
use tokio_tungstenite::tungstenite::{Error, Message};
use tokio_util::sync::CancellationToken;

use self::handler::Handler;
use crate::auth::Key;
use crate::input::Params;
use crate::origin::Reached;
use crate::problem::Problem;
use crate::upgrade::Upgrade;
use crate::{App, Origin};

/// The longest message, which has room for a file of 8 MiB.
const MAX_MESSAGE: usize = 12 << 20;

/// The most HTTP clients that are remembered, and for how long after their last request.
const MAX_CLIENTS: usize = 10_000;
const FORGET_AFTER: Duration = Duration::from_secs(86_400);

const CLIENT_ID: &str = "mcp-session-id";

/// Who calls, and where they have reached the server.
#[derive(Clone)]
struct Caller {
    who: KeyHolder,
    origin: Origin,
    /// What their browser and their code may use. The URL says so, and the model cannot.
    secrets: Vec<String>,
    profile: Option<String>,
}

#[derive(serde::Deserialize)]
struct Options {
    #[serde(default)]
    secrets: String,
    profile: Option<String>,
}

#[derive(Clone)]
struct Mcp {
    http: StreamableHttpService<Handler, LocalSessionManager>,
    clients: Arc<LocalSessionManager>,
    /// The key that began each client's session, which no other key can continue.
    owners: Arc<RwLock<HashMap<String, KeyHolder>>>,
    stop: CancellationToken,
}

pub fn routes(app: &App, stop: &CancellationToken) -> Router<App> {
    let mut clients = LocalSessionManager::default();
    clients.session_config.keep_alive = Some(FORGET_AFTER);
    // The library checks Host against DNS rebinding, which a server that demands a key is safe from.
    let config = StreamableHttpServerConfig::default()
        .disable_allowed_hosts()
        .with_max_request_body_bytes(MAX_MESSAGE)
        .with_cancellation_token(stop.child_token());
    let (clients, app) = (Arc::new(clients), app.clone());
    let http = StreamableHttpService::new(
        move || Ok(Handler::new(app.clone(), None)),
        clients.clone(),
        config,
    );
    Router::new().route("/mcp", any(answer)).layer(Extension(Mcp {
        http,
        clients,
        owners: Arc::default(),
        stop: stop.clone(),
    }))
}

async fn answer(
    State(app): State<App>,
    Key(who): Key,
    Reached(origin): Reached,
    Extension(mcp): Extension<Mcp>,
    Params(Options { secrets, profile }): Params<Options>,
    request: Request,
) -> Response {
    if let Err(error) = app.service.check_has_room(&who) {
        return Problem::from(error).into_response();
    }
    let who = who.hasty(false);
    let secrets = secrets.split_terminator(',').map(Into::into).collect();
    let ((mut parts, body), caller) =
        (request.into_parts(), Caller { who: who.clone(), origin, secrets, profile });
    if let Ok(upgrade) = Upgrade::from_request_parts(&mut parts, &()).await {
        return over_websocket(&app, caller, upgrade, mcp.stop);
    }
    // The id that a client has ends with this node's tag, by which the others find it.
    let tag = app.service.tag();
    let bare = client_id(&parts.headers).and_then(|id| id.strip_suffix(tag)?.parse().ok());
    if let Some(id) = bare {
        parts.headers.insert(CLIENT_ID, id);
    }
    let known = client_id(&parts.headers);
    if let Some(id) = known
        && !mcp.owners.read().await.get(id).is_some_and(|owner| owner.is(&who))
    {
        return Problem::from(glovebox_service::Error::Unknown("MCP session")).into_response();
    }
    let is_new = parts.method == Method::POST && known.is_none();
    if is_new && mcp.clients.sessions.read().await.len() >= MAX_CLIENTS {
        let detail =
            format!("{MAX_CLIENTS} MCP clients have not ended their sessions; try again later");
        return Problem::new(StatusCode::TOO_MANY_REQUESTS, "too_many_clients", detail)
            .into_response();
    }
    parts.extensions.insert(caller);
    let mut response = mcp.http.handle(Request::from_parts(parts, body)).await.map(Body::new);
    if let Some(id) = client_id(response.headers()).filter(|_| is_new).map(String::from) {
        let clients = mcp.clients.sessions.read().await;
        let mut owners = mcp.owners.write().await;
        owners.retain(|id, _| clients.contains_key(id.as_str()));
        owners.insert(id, who);
    }
    if let Some(Ok(id)) = client_id(response.headers()).map(|id| format!("{id}{tag}").parse()) {
        response.headers_mut().insert(CLIENT_ID, id);
    }
    response
}

fn client_id(headers: &HeaderMap) -> Option<&str> {
    headers.get(CLIENT_ID).map(|id| id.to_str().unwrap_or_default())
}

fn over_websocket(
    app: &App,
    caller: Caller,
    upgrade: Upgrade,
    stop: CancellationToken,
) -> Response {
    let (who, handler) = (caller.who.clone(), Handler::new(app.clone(), Some(caller)));
    upgrade.carry(app, MAX_MESSAGE, async move |socket| {
        let (sink, stream) = socket.split();
        let encode = |message: ServerJsonRpcMessage| {
            ready(Ok::<_, Error>(Message::text(serde_json::json!(message).to_string())))
        };
        let lapsed = Box::pin(async move { who.lapsed().await });
        let open = stream.take_until(lapsed).take_while(|message| ready(message.is_ok()));
        let decoded = open.filter_map(|message| {
            ready(message.ok().and_then(|m| serde_json::from_slice(&m.into_data()).ok()))
        });
        if let Ok(running) =
            handler.serve_with_ct((sink.with(encode), decoded), stop.child_token()).await
        {
            let _ = running.waiting().await;
        }
    })
}
