//! The routes that the viewer itself uses, with a link's token.

use std::time::Duration;

use crate::routes::{Routes, ServedBy};
use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use futures_util::{Sink, SinkExt, Stream, StreamExt};
use glovebox_api::{FileEntry, RequestId, ViewerQuery};
use glovebox_sessions::Outgoing;
use tokio::sync::mpsc;
use tokio::time::{interval, timeout};
use tokio_tungstenite::tungstenite::{Error, Message};
use utoipa_axum::routes;

use crate::App;
use crate::auth::{AboutSession, ForLink};
use crate::files::{PathOfFile, attachment, content_of};
use crate::input::Params;
use crate::listener::LocalAddress;
use crate::origin::RequestOrigin;
use crate::problem::Problem;
use crate::upgrade::Upgrade;

/// The longest message, which is a paste.
const MAX_MESSAGE: usize = 1 << 20;

/// A viewer that is silent for three pings has gone, and must not keep control.
const PING_INTERVAL: Duration = Duration::from_secs(5);
const SILENCE_TIMEOUT: Duration = Duration::from_secs(16);

const LINGER: Duration = Duration::from_secs(2);

pub fn routes() -> Routes {
    Routes::default()
        .documented(ServedBy::Owner, routes!(open_viewer))
        .documented(ServedBy::Owner, routes!(upload))
        .documented(ServedBy::Owner, routes!(save_download))
}

/// Connect a viewer
///
/// A WebSocket, for a link's token. `docs/viewer.md` lists its messages.
#[utoipa::path(get, path = "/v1/sessions/{id}/viewer", tag = "viewer",
    params(("id" = String, Path), ViewerQuery),
    responses((status = 101, description = "The WebSocket is open")))]
async fn open_viewer(
    State(app): State<App>,
    AboutSession { caller, id }: AboutSession,
    Params(query): Params<ViewerQuery>,
    RequestOrigin(origin): RequestOrigin,
    Extension(LocalAddress(local)): Extension<LocalAddress>,
    Extension(request_id): Extension<RequestId>,
    upgrade: Result<Upgrade, Problem>,
) -> Result<Response, Problem> {
    // As on other routes, a wrong query is reported before a credential of the wrong kind.
    let holder = caller.link(&id)?;
    // A page cannot read why its WebSocket was refused, so it asks again without one.
    let reached = local.into_iter().chain(origin.address()).collect();
    let viewer = app.service.viewing.watch(&holder, query, reached, request_id).await?;
    Ok(upgrade?.serve(&app, MAX_MESSAGE, async move |socket| {
        let (mut sink, mut stream) = socket.split();
        let (received, inbox) = mpsc::channel(16);
        let (outbox, to_send) = mpsc::channel(4);
        let last = tokio::select! {
            last = Box::pin(viewer.run(inbox, outbox)) => last,
            _ = upstream(&mut stream, received) => return,
            _ = downstream(&mut sink, to_send) => return,
        };
        let close = async {
            sink.send(message(last)).await?;
            sink.send(Message::Close(None)).await?;
            while let Some(Ok(_)) = stream.next().await {}
            Ok::<_, Error>(())
        };
        let _ = timeout(LINGER, close).await;
    }))
}

/// Upload a file for a file chooser
///
/// For the link that has control. It is kept in the session's files, under `from-viewer/`.
#[utoipa::path(put, path = "/v1/sessions/{id}/viewer/files/{name}", tag = "viewer",
    params(("id" = String, Path), ("name" = String, Path)),
    request_body(content_type = "application/octet-stream"),
    responses((status = 201, description = "It is stored", body = FileEntry)))]
async fn upload(
    State(app): State<App>,
    ForLink(holder): ForLink,
    Extension(request_id): Extension<RequestId>,
    PathOfFile(name): PathOfFile,
    body: Body,
) -> Result<(StatusCode, Json<FileEntry>), Problem> {
    let (size, content) = content_of(body);
    Ok((
        StatusCode::CREATED,
        Json(app.service.viewing.upload(&holder, &name, size, content, request_id).await?),
    ))
}

/// Save a download
///
/// A link can read the files that the browser began to download while that link had control.
#[utoipa::path(get, path = "/v1/sessions/{id}/viewer/downloads/{*path}", tag = "viewer",
    params(("id" = String, Path), ("path" = String, Path)),
    responses((status = 200, description = "The file's bytes", content_type = "application/octet-stream")))]
async fn save_download(
    State(app): State<App>,
    ForLink(holder): ForLink,
    Extension(request_id): Extension<RequestId>,
    PathOfFile(path): PathOfFile,
) -> Result<impl IntoResponse, Problem> {
    Ok(attachment(app.service.viewing.download(&holder, &path, request_id).await?))
}

async fn upstream(
    mut stream: impl Stream<Item = Result<Message, Error>> + Unpin,
    received: mpsc::Sender<Bytes>,
) -> Option<()> {
    loop {
        match timeout(SILENCE_TIMEOUT, stream.next()).await.ok()??.ok()? {
            Message::Text(text) => {
                timeout(SILENCE_TIMEOUT, received.send(text.into())).await.ok()?.ok()?
            }
            Message::Close(_) => return None,
            _ => {}
        }
    }
}

async fn downstream(
    mut sink: impl Sink<Message, Error = Error> + Unpin,
    mut to_send: mpsc::Receiver<Outgoing>,
) -> Result<(), Error> {
    let mut pings = interval(PING_INTERVAL);
    loop {
        let next = tokio::select! {
            Some(outgoing) = to_send.recv() => message(outgoing),
            _ = pings.tick() => {
                // A page cannot see pings, and needs a sign of life too.
                sink.feed(Message::text(r#"{"type":"tick"}"#)).await?;
                Message::Ping(Bytes::new())
            }
        };
        sink.send(next).await?;
    }
}

fn message(outgoing: Outgoing) -> Message {
    match outgoing {
        Outgoing::Text(json) => Message::text(json),
        Outgoing::Frame(bytes) => Message::Binary(bytes),
    }
}
