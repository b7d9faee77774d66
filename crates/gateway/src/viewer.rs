//! The routes that the viewer itself uses, with a link's token.

use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use axum::{Extension, Json};
use futures_util::{Sink, SinkExt, Stream, StreamExt};
use glovebox_service::model::FileEntry;
use glovebox_service::{Outgoing, RequestId};
use tokio::sync::mpsc;
use tokio::time::{interval, timeout};
use tokio_tungstenite::tungstenite::{Error, Message};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::App;
use crate::auth::ForLink;
use crate::files::{Named, content_of};
use crate::listener::LocalAddress;
use crate::origin::Reached;
use crate::problem::Problem;
use crate::upgrade::Upgrade;

/// The longest message, which is a paste.
const MAX_MESSAGE: usize = 1 << 20;

/// A viewer that is silent for three pings has gone, and must not keep control.
const PING_EVERY: Duration = Duration::from_secs(5);
const SILENCE: Duration = Duration::from_secs(16);

const LINGER: Duration = Duration::from_secs(2);

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(open_viewer)).routes(routes!(upload))
}

/// Connect a viewer
///
/// A WebSocket, for a link's token. `docs/viewer.md` lists its messages.
#[utoipa::path(get, path = "/v1/sessions/{id}/viewer", tag = "viewer", params(("id" = String, Path)),
    responses((status = 101, description = "The WebSocket is open")))]
async fn open_viewer(
    State(app): State<App>,
    ForLink(holder): ForLink,
    Reached(origin): Reached,
    Extension(LocalAddress(local)): Extension<LocalAddress>,
    Extension(request_id): Extension<RequestId>,
    upgrade: Result<Upgrade, Problem>,
) -> Result<Response, Problem> {
    // A page cannot read why its WebSocket was refused, so it asks again without one.
    let reached = local.into_iter().chain(origin.address()).collect();
    let viewer = app.service.watch(&holder, reached, request_id).await?;
    Ok(upgrade?.carry(&app, MAX_MESSAGE, async move |socket| {
        let (mut sink, mut stream) = socket.split();
        let ((heard, inbox), (outbox, said)) = (mpsc::channel(16), mpsc::channel(4));
        let last = tokio::select! {
            last = Box::pin(viewer.run(inbox, outbox)) => last,
            _ = upstream(&mut stream, heard) => return,
            _ = downstream(&mut sink, said) => return,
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
    Named(name): Named,
    body: Body,
) -> Result<(StatusCode, Json<FileEntry>), Problem> {
    let (size, content) = content_of(body);
    Ok((
        StatusCode::CREATED,
        Json(app.service.upload(&holder, &name, size, content, request_id).await?),
    ))
}

async fn upstream(
    mut stream: impl Stream<Item = Result<Message, Error>> + Unpin,
    heard: mpsc::Sender<Bytes>,
) -> Option<()> {
    loop {
        match timeout(SILENCE, stream.next()).await.ok()??.ok()? {
            Message::Text(text) => timeout(SILENCE, heard.send(text.into())).await.ok()?.ok()?,
            Message::Close(_) => return None,
            _ => {}
        }
    }
}

async fn downstream(
    mut sink: impl Sink<Message, Error = Error> + Unpin,
    mut said: mpsc::Receiver<Outgoing>,
) -> Result<(), Error> {
    let mut pings = interval(PING_EVERY);
    loop {
        let next = tokio::select! {
            Some(outgoing) = said.recv() => message(outgoing),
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
