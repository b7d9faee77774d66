//! The route that carries a tunnel to a client's machine over a WebSocket.

use std::time::Duration;

use axum::Extension;
use axum::extract::State;
use axum::response::Response;
use futures_util::{Sink, SinkExt, Stream, StreamExt};
use glovebox_api::RequestId;
use glovebox_api::network::TunnelQuery;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::time::{interval, timeout};
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;
use tokio_tungstenite::tungstenite::{Error, Message};
use tokio_util::io::ReaderStream;
use utoipa_axum::routes;

use crate::App;
use crate::auth::ForSession;
use crate::input::Params;
use crate::problem::Problem;
use crate::routes::{Routes, ServedBy};
use crate::upgrade::{Upgrade, close_frame};

const CHUNK_BYTES: usize = 64 << 10;
const MAX_MESSAGE: usize = 1 << 20;

/// How long a client gets to take the reason for a close.
const LINGER: Duration = Duration::from_secs(2);

pub fn routes() -> Routes {
    Routes::default().documented(ServedBy::Owner, routes!(open_tunnel))
}

/// Expose addresses of the client's machine
///
/// A WebSocket whose binary messages carry HTTP/2, with the client as the server. Glovebox sends a
/// `CONNECT` for each connection that the session makes to an exposed address.
#[utoipa::path(get, path = "/v1/sessions/{id}/tunnel", tag = "cdp",
    params(("id" = String, Path), TunnelQuery),
    responses((status = 101, description = "The session uses the tunnel until it closes")))]
async fn open_tunnel(
    State(app): State<App>,
    ForSession(session): ForSession,
    Params(TunnelQuery { expose }): Params<TunnelQuery>,
    Extension(request_id): Extension<RequestId>,
    upgrade: Upgrade,
) -> Result<Response, Problem> {
    let exposure = expose.parse().map_err(|why| Problem::invalid(format!("expose: {why}")))?;
    let (tunnel, bytes) = app.service.sessions.open_tunnel(&session, exposure, request_id).await?;
    let keepalive = app.settings.keepalive;
    Ok(upgrade.serve(&app, MAX_MESSAGE, async move |socket| {
        let (mut sink, stream) = socket.split();
        let (from_session, to_session) = tokio::io::split(bytes);
        let refusal = tokio::select! {
            () = receive(stream, to_session) => None,
            _ = send(from_session, &mut sink, keepalive) => None,
            refusal = tunnel.closing() => refusal,
        };
        drop(tunnel);
        let frame = match refusal {
            Some(why) => close_frame(CloseCode::Policy, &format!("{}: {why}", why.code())),
            None => close_frame(CloseCode::Normal, ""),
        };
        let _ = timeout(LINGER, sink.send(Message::Close(Some(frame)))).await;
    }))
}

async fn receive(
    mut stream: impl Stream<Item = Result<Message, Error>> + Unpin,
    mut to_session: impl AsyncWrite + Unpin,
) {
    while let Some(Ok(message)) = stream.next().await {
        if let Message::Binary(bytes) = message
            && to_session.write_all(&bytes).await.is_err()
        {
            return;
        }
    }
}

async fn send(
    from_session: impl AsyncRead + Unpin,
    mut sink: impl Sink<Message, Error = Error> + Unpin,
    keepalive: Duration,
) -> Result<(), Error> {
    let mut chunks = ReaderStream::with_capacity(from_session, CHUNK_BYTES);
    let mut pings = interval(keepalive);
    loop {
        let message = tokio::select! {
            chunk = chunks.next() => Message::Binary(chunk.ok_or(Error::ConnectionClosed)??),
            _ = pings.tick() => Message::Ping(Default::default()),
        };
        sink.send(message).await?;
    }
}
