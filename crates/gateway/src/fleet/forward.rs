//! Passes one request to another node, and its answer or its WebSocket back.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, Method, Request, StatusCode, header};
use axum::response::Response;
use futures_util::{StreamExt, stream};
use glovebox_link::Error;
use glovebox_service::{Peer, RequestId};
use http_body_util::BodyExt;
use hyper::upgrade::{OnUpgrade, Upgraded};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::time::{sleep, timeout};

use super::frames::{self, Frames};
use crate::App;
use crate::trace::REQUEST_ID;

/// How long a node that has given up its lease gets to send its last words.
const GRACE: Duration = Duration::from_secs(1);

/// How long a closing WebSocket gets to take its last messages.
const LINGER: Duration = Duration::from_secs(2);

/// The buffers of each WebSocket: commands are short, and answers may be long.
const UP: usize = 8 << 10;
const DOWN: usize = 32 << 10;

/// A node that is cut off closes nothing, so only the end of its lease ends the wait for it.
async fn gone(peer: &Peer) {
    peer.gone.cancelled().await;
    sleep(GRACE).await;
}

pub async fn forward(
    app: &App,
    peer: &Arc<Peer>,
    mut parts: Parts,
    body: Body,
) -> Result<Response, Error> {
    let link = app.service.link().ok_or(Error::Unreached("this server is in no fleet".into()))?;
    // A viewer finds its way back by itself, so a drain need not wait for one.
    let busy = (!parts.uri.path().ends_with("/viewer")).then(|| app.settings.forwards.token());
    // An MCP client's stream of notices never ends by itself.
    let is_endless = parts.method == Method::GET && parts.uri.path() == "/mcp";
    let (near, mut headers) = (parts.extensions.remove::<OnUpgrade>(), parts.headers);
    if near.is_none() {
        drop_hop_headers(&mut headers);
    }
    let scheme = if app.settings.tls.is_some() { "https" } else { "http" };
    headers.entry("x-forwarded-proto").or_insert(HeaderValue::from_static(scheme));
    if let Some(Ok(id)) = parts.extensions.get::<RequestId>().map(|id| id.to_string().try_into()) {
        headers.insert(REQUEST_ID, id);
    }
    let mut request = Request::new(body.map_err(Into::into).boxed_unsync());
    (*request.method_mut(), *request.uri_mut(), *request.headers_mut()) =
        (parts.method, parts.uri, headers);

    let answer = tokio::select! {
        answer = link.send((peer.address, &peer.boot), request) => answer,
        () = gone(peer) => Err(Error::Unanswered("it has lost its lease".into())),
    };
    let mut response = answer.inspect_err(
        |error| tracing::warn!(node = peer.name, %error, "a request could not be forwarded"),
    )?;
    let peer = Arc::clone(peer);
    if let (StatusCode::SWITCHING_PROTOCOLS, Some(near)) = (response.status(), near) {
        let far = hyper::upgrade::on(&mut response);
        app.connections.spawn(async move {
            let _busy = busy;
            if let (Ok(near), Ok(far)) = tokio::join!(near, far) {
                let _ = tunnel(near, far, &peer).await;
            }
        });
        return Ok(response.map(|_| Body::empty()));
    }
    drop_hop_headers(response.headers_mut());
    let busy = busy.filter(|_| !is_endless);
    Ok(response.map(|body| {
        let chunks = stream::try_unfold(
            (body.into_data_stream(), peer, busy),
            async |(mut chunks, peer, busy)| {
                let chunk = tokio::select! {
                    biased;
                    chunk = chunks.next() => chunk.transpose().map_err(io::Error::other)?,
                    () = gone(&peer) => return Err(io::Error::other("its node has lost its lease")),
                };
                Ok(chunk.map(|chunk| (chunk, (chunks, peer, busy))))
            },
        );
        Body::from_stream(chunks)
    }))
}

fn drop_hop_headers(headers: &mut HeaderMap) {
    for name in [header::CONNECTION, header::UPGRADE, header::EXPECT, header::TE] {
        headers.remove(name);
    }
    headers.remove("keep-alive");
}

/// Copies bytes both ways, and tells the client why if the other node goes without a word.
async fn tunnel(near: Upgraded, far: Upgraded, peer: &Peer) -> io::Result<()> {
    let (from_client, mut to_client) = tokio::io::split(TokioIo::new(near));
    let (mut from_owner, mut to_owner) = tokio::io::split(TokioIo::new(far));
    let (mut from_client, mut frames) =
        (BufReader::with_capacity(UP, from_client), Frames::default());
    let up = async {
        let _ = tokio::io::copy_buf(&mut from_client, &mut to_owner).await;
        let _ = timeout(LINGER, to_owner.shutdown()).await;
        sleep(LINGER).await;
    };
    let down = async {
        let mut buffer = vec![0; DOWN];
        loop {
            let read = tokio::select! {
                biased;
                read = from_owner.read(&mut buffer) => read,
                () = gone(peer) => Ok(0),
            };
            let Ok(length @ 1..) = read else { break };
            frames.pass(&buffer[..length]);
            to_client.write_all(&buffer[..length]).await?;
            to_client.flush().await?;
        }
        if frames.lacks_close() {
            to_client.write_all(&frames::close("node_lost: the session's node has gone")).await?;
        }
        to_client.shutdown().await
    };
    tokio::select! {
        () = up => return Ok(()),
        outcome = down => outcome?,
    }
    // Closing with unread input would discard what was sent last.
    timeout(LINGER, tokio::io::copy(&mut from_client, &mut tokio::io::sink())).await?.map(drop)
}
