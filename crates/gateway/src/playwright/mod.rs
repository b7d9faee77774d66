//! The route that speaks Playwright's own protocol, and carries it to a driver.

mod exposure;
mod request;
mod socks;

use std::time::Duration;

use axum::Extension;
use axum::extract::State;
use axum::http::HeaderValue;
use axum::response::Response;
use futures_util::{Sink, SinkExt, Stream, StreamExt};
use glovebox_api::RequestId;
use glovebox_api::session_options::UrlOptions;
use glovebox_browser::MAX_MESSAGE;
use glovebox_service::DrivenSession;
use glovebox_sessions::Connection;
use tokio::sync::mpsc;
use tokio::time::{interval, timeout};
use tokio_tungstenite::client_async_with_config;
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, WebSocketConfig};
use tokio_tungstenite::tungstenite::{Error, Message};
use utoipa_axum::routes;

use self::request::FromClient;
use self::socks::Socks;
use crate::App;
use crate::auth::Key;
use crate::cdp_socket::{LINGER, close, close_frame_for};
use crate::problem::Problem;
use crate::routes::{Routes, ServedBy};
use crate::upgrade::{READ_BUFFER, Upgrade, close_frame};

/// The longest message that a driver takes from its client.
const MAX_INCOMING: usize = 100 << 20;

/// How many messages about exposed addresses may wait for the client.
const SOCKS_QUEUE: usize = 16;

/// A driver closes its socket a moment before the reason for that is known.
const REASON_TIMEOUT: Duration = Duration::from_millis(500);

pub fn routes() -> Routes {
    Routes::default().documented(ServedBy::NodeWithRoom, routes!(connect_playwright))
}

/// Connect Playwright to a new session
///
/// A WebSocket in Playwright's own protocol, for `chromium.connect()`. The session ends with the
/// connection.
#[utoipa::path(get, path = "/playwright", tag = "cdp", params(UrlOptions),
    responses((status = 101, description = "`Glovebox-Session-Id` names the session")))]
pub async fn connect_playwright(
    State(app): State<App>,
    Key(caller): Key,
    Extension(request_id): Extension<RequestId>,
    FromClient(request): FromClient,
    mut upgrade: Upgrade,
) -> Result<Response, Problem> {
    let session = Box::pin(app.service.playwright.connect(&caller, request, request_id)).await?;
    if let Ok(id) = HeaderValue::from_str(session.connection.session_id()) {
        upgrade.response.headers_mut().insert("glovebox-session-id", id);
    }
    let keepalive = app.settings.keepalive;
    Ok(upgrade.serve(&app, MAX_INCOMING, async move |socket| {
        let (mut sink, mut stream) = socket.split();
        let last_frame = Box::pin(serve(session, &mut sink, &mut stream, keepalive)).await;
        let _ = timeout(LINGER, close(sink, stream, last_frame)).await;
    }))
}

/// Serves a client until either side has gone. Returns what to tell it, unless it has left itself.
async fn serve(
    session: DrivenSession,
    to_client: impl Sink<Message, Error = Error> + Unpin,
    from_client: impl Stream<Item = Result<Message, Error>> + Unpin,
    keepalive: Duration,
) -> Option<CloseFrame> {
    let DrivenSession { connection, mut driver, stream, tunnel } = session;
    let (tunnel, tunnel_bytes) = tunnel.unzip();
    let (socks_sender, socks_messages) = mpsc::channel(SOCKS_QUEUE);
    let socks = tunnel_bytes.map(|bytes| Socks::start(bytes, socks_sender));
    let config = WebSocketConfig::default()
        .read_buffer_size(READ_BUFFER)
        .max_message_size(Some(MAX_MESSAGE))
        .max_frame_size(Some(MAX_MESSAGE));
    let relay = async {
        let handshake = client_async_with_config("ws://127.0.0.1/", stream, Some(config)).await;
        let Ok((socket, _)) = handshake else { return Closer::Driver };
        let (to_driver, from_driver) = socket.split();
        tokio::select! {
            closer = upstream(from_client, to_driver, socks.as_ref()) => closer,
            closer = downstream(from_driver, socks_messages, to_client, keepalive) => closer,
        }
    };
    let lost_tunnel = async { tunnel.as_ref()?.closing().await };
    let refusal = |why: glovebox_api::Error| {
        Some(close_frame(CloseCode::Policy, &format!("{}: {why}", why.code())))
    };
    let closer = tokio::select! {
        biased;
        why = connection.revoked() => return refusal(why),
        Some(why) = lost_tunnel => return refusal(why),
        why = connection.closing() => return Some(close_frame_for(why)),
        closer = relay => closer,
    };
    match closer {
        Closer::Client(last_frame) => last_frame,
        Closer::Driver => Some(explain_end(&connection, driver.ended()).await),
    }
}

/// The side that has ended a connection.
enum Closer {
    /// The client has left, or has made the mistake that this frame names.
    Client(Option<CloseFrame>),
    Driver,
}

async fn explain_end(connection: &Connection, driver: impl Future<Output = String>) -> CloseFrame {
    let reason = async {
        tokio::select! {
            biased;
            why = connection.closing() => close_frame_for(why),
            why = driver => close_frame(CloseCode::Error, &format!("driver_ended: {why}")),
        }
    };
    let unknown = |_| close_frame(CloseCode::Normal, "driver_ended: it closed its browser");
    timeout(REASON_TIMEOUT, reason).await.unwrap_or_else(unknown)
}

async fn upstream(
    mut from_client: impl Stream<Item = Result<Message, Error>> + Unpin,
    mut to_driver: impl Sink<Message, Error = Error> + Unpin,
    socks: Option<&Socks>,
) -> Closer {
    loop {
        let message = match from_client.next().await {
            Some(Ok(message @ (Message::Text(_) | Message::Binary(_)))) => message,
            Some(Err(Error::Capacity(_))) => {
                let too_long = close_frame(CloseCode::Size, "limits.message: over 100 MiB");
                return Closer::Client(Some(too_long));
            }
            Some(Ok(Message::Close(_)) | Err(_)) | None => return Closer::Client(None),
            Some(Ok(_)) => continue,
        };
        if let Some(socks) = socks
            && socks.intercept(&message).await
        {
            continue;
        }
        if to_driver.send(message).await.is_err() {
            return Closer::Driver;
        }
    }
}

async fn downstream(
    mut from_driver: impl Stream<Item = Result<Message, Error>> + Unpin,
    mut socks_messages: mpsc::Receiver<Message>,
    mut to_client: impl Sink<Message, Error = Error> + Unpin,
    keepalive: Duration,
) -> Closer {
    let mut pings = interval(keepalive);
    pings.reset();
    loop {
        let message = tokio::select! {
            next = from_driver.next() => match next {
                Some(Ok(message @ Message::Text(_))) => message,
                Some(Ok(Message::Close(_)) | Err(_)) | None => return Closer::Driver,
                Some(Ok(_)) => continue,
            },
            Some(message) = socks_messages.recv() => message,
            _ = pings.tick() => Message::Ping(Default::default()),
        };
        if to_client.send(message).await.is_err() {
            return Closer::Client(None);
        }
    }
}
