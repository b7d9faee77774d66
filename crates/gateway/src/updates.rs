//! The WebSocket that pushes a key's identity, the server's status, and its tenant's open sessions
//! and approvals.

use std::future::pending;
use std::time::Duration;

use axum::extract::State;
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::Response;
use futures_util::{Sink, SinkExt, Stream, StreamExt};
use glovebox_api::security::KeyScope;
use glovebox_platform::access::KeyHolder;
use glovebox_sessions::Subscription;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;
use tokio_tungstenite::tungstenite::{Error, Message};
use utoipa_axum::routes;

use crate::App;
use crate::auth::{Key, offered_protocols};
use crate::problem::Problem;
use crate::quota::Limits;
use crate::routes::{Routes, ServedBy};
use crate::upgrade::{Upgrade, close_frame};

/// The subprotocol that a client offers beside its key. A browser needs one of its offers accepted.
const PROTOCOL: &str = "glovebox.updates";

const MAX_SOCKETS: Limits = Limits { each: 64, total: 4096 };

/// A client has nothing to send but control frames.
const MAX_MESSAGE: usize = 1024;

/// The status and the identity have no events, so they are read from memory this often.
const SAMPLE_INTERVAL: Duration = Duration::from_secs(1);

/// A web page cannot see pings, so it gets a message at least this often.
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(10);

/// A client that has answered no ping for this long has gone.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(60);

const LINGER: Duration = Duration::from_secs(2);

pub fn routes() -> Routes {
    Routes::default().documented(ServedBy::AnyNode, routes!(watch_updates))
}

/// Receive updates
///
/// A WebSocket, for any API key. In a fleet it covers the sessions of every node. `docs/console.md`
/// describes its messages.
#[utoipa::path(get, path = "/v1/updates", tag = "system",
    responses((status = 101, description = "The WebSocket is open")))]
async fn watch_updates(
    State(app): State<App>,
    Key(caller): Key,
    upgrade: Result<Upgrade, Problem>,
    parts: Parts,
) -> Result<Response, Problem> {
    // A page cannot read why its WebSocket was refused, so it asks again without one.
    let tenant = caller.key().tenant.name.clone();
    let permit = app.update_sockets.take(tenant, MAX_SOCKETS).ok_or_else(too_many_sockets)?;
    let mut upgrade = upgrade?;
    if offered_protocols(&parts).any(|name| name == PROTOCOL) {
        let accepted = HeaderValue::from_static(PROTOCOL);
        upgrade.response.headers_mut().insert(header::SEC_WEBSOCKET_PROTOCOL, accepted);
    }
    let key = caller.key();
    let sessions = match key.check_scope(KeyScope::Sessions).or(key.check_scope(KeyScope::Approve))
    {
        Ok(()) => Some(app.service.live.subscribe(&caller).await?),
        Err(_) => None,
    };
    Ok(upgrade.serve(&app.clone(), MAX_MESSAGE, async move |socket| {
        let _permit = permit;
        let (mut sink, mut stream) = socket.split();
        let last = tokio::select! {
            biased;
            () = caller.key().invalidated() => {
                let why = caller.key().check_valid().err().map(|error| error.to_string());
                close_frame(CloseCode::Policy, &why.unwrap_or_default())
            }
            () = app.stop.cancelled() => close_frame(CloseCode::Away, "the server is stopping"),
            () = read_until_gone(&mut stream) => return,
            _ = push_updates(&app, &caller, sessions, &mut sink) => return,
        };
        let close = async {
            let _ = sink.send(Message::Close(Some(last))).await;
            read_until_gone(&mut stream).await;
        };
        let _ = timeout(LINGER, close).await;
    }))
}

fn too_many_sockets() -> Problem {
    let Limits { each, total } = MAX_SOCKETS;
    let detail = format!(
        "a tenant may have {each} consoles or other sockets for updates, and a server {total}; close some first"
    );
    Problem::new(StatusCode::TOO_MANY_REQUESTS, "too_many_clients", detail)
        .with_rule("limits.clients")
}

async fn read_until_gone(mut stream: impl Stream<Item = Result<Message, Error>> + Unpin) {
    while let Ok(Some(Ok(_))) = timeout(SILENCE_TIMEOUT, stream.next()).await {}
}

async fn push_updates(
    app: &App,
    caller: &KeyHolder,
    mut sessions: Option<Subscription>,
    mut sink: impl Sink<Message, Error = Error> + Unpin,
) -> Result<(), Error> {
    // This is the last update without its lists of changes, which is what the next is if nothing happens.
    let mut unchanged = Value::Null;
    let mut next_heartbeat = Instant::now() + HEARTBEAT_INTERVAL;
    loop {
        let update = json!({
            "identity": app.service.access.identity(caller),
            "status": app.service.health.status(caller),
            "sessions": sessions.as_mut().and_then(Subscription::take_changes),
            "approval_ids": sessions.as_ref().and_then(Subscription::approval_ids),
        });
        let is_heartbeat_due = Instant::now() >= next_heartbeat;
        if is_heartbeat_due {
            sink.feed(Message::Ping(Default::default())).await?;
            next_heartbeat = Instant::now() + HEARTBEAT_INTERVAL;
        }
        if is_heartbeat_due || update != unchanged {
            sink.send(Message::text(update.to_string())).await?;
            unchanged = without_changes(update);
        }
        tokio::select! {
            () = changed(&mut sessions) => {}
            () = sleep(SAMPLE_INTERVAL) => {}
        }
    }
}

fn without_changes(mut update: Value) -> Value {
    if update["sessions"].is_object() {
        update["sessions"]["changed"] = json!([]);
        update["sessions"]["removed"] = json!([]);
    }
    update
}

async fn changed(sessions: &mut Option<Subscription>) {
    match sessions {
        Some(sessions) => sessions.changed().await,
        None => pending().await,
    }
}
