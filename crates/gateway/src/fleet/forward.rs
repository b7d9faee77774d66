//! Passes one request to another node, and its answer or its WebSocket back.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, Method, Request, StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use glovebox_api::RequestId;
use glovebox_link::Error;
use glovebox_platform::cluster::Peer;
use http_body_util::BodyExt;
use hyper::upgrade::{OnUpgrade, Upgraded};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::time::{sleep, timeout};

use super::frames::{self, Frames};
use crate::App;
use crate::markers::REQUEST_ID;
use crate::problem::Problem;

/// How long a node that has given up its lease gets to send its last messages.
const GRACE: Duration = Duration::from_secs(1);

/// How long a closing WebSocket gets to take its last messages.
const LINGER: Duration = Duration::from_secs(2);

/// The buffers of each WebSocket: commands are short, and answers may be long.
const UPSTREAM_BUFFER: usize = 8 << 10;
const DOWNSTREAM_BUFFER: usize = 32 << 10;

/// A node that is cut off closes nothing, so only the end of its lease ends the wait for it.
async fn gone(peer: &Peer) {
    peer.gone.cancelled().await;
    sleep(GRACE).await;
}

pub fn node_unavailable() -> Response {
    Problem::from(glovebox_api::Error::NodeUnavailable).into_response()
}

pub async fn forward(
    app: &App,
    peer: &Arc<Peer>,
    mut parts: Parts,
    body: Body,
) -> Result<Response, Error> {
    let link = &app
        .service
        .cluster
        .fleet()
        .ok_or(Error::Unreached("this server is in no fleet".into()))?
        .link;
    // A viewer finds its way back by itself, so a drain need not wait for one.
    let in_progress =
        (!parts.uri.path().ends_with("/viewer")).then(|| app.settings.forwards.token());
    // An MCP client's stream of notices never ends by itself.
    let is_endless = parts.method == Method::GET && parts.uri.path() == "/mcp";
    let client_upgrade = parts.extensions.remove::<OnUpgrade>();
    let mut headers = parts.headers;
    if client_upgrade.is_none() {
        drop_hop_headers(&mut headers);
    }
    let scheme = if app.settings.tls.is_some() { "https" } else { "http" };
    headers.entry("x-forwarded-proto").or_insert(HeaderValue::from_static(scheme));
    if let Some(Ok(id)) = parts.extensions.get::<RequestId>().map(|id| id.to_string().try_into()) {
        headers.insert(REQUEST_ID, id);
    }
    let mut request = Request::new(body.map_err(Into::into).boxed_unsync());
    *request.method_mut() = parts.method;
    *request.uri_mut() = parts.uri;
    *request.headers_mut() = headers;

    let answer = tokio::select! {
        answer = link.send(peer.address, &peer.boot, request) => answer,
        () = gone(peer) => Err(Error::Unanswered("it has lost its lease".into())),
    };
    let mut response = answer.inspect_err(
        |error| tracing::warn!(node = peer.name, %error, "a request could not be forwarded"),
    )?;
    let peer = Arc::clone(peer);
    if let (StatusCode::SWITCHING_PROTOCOLS, Some(client_upgrade)) =
        (response.status(), client_upgrade)
    {
        let owner_upgrade = hyper::upgrade::on(&mut response);
        app.connections.spawn(async move {
            let _in_progress = in_progress;
            if let (Ok(client_upgrade), Ok(owner_upgrade)) =
                tokio::join!(client_upgrade, owner_upgrade)
            {
                let _ = tunnel(client_upgrade, owner_upgrade, &peer).await;
            }
        });
        return Ok(response.map(|_| Body::empty()));
    }
    drop_hop_headers(response.headers_mut());
    let in_progress = in_progress.filter(|_| !is_endless);
    Ok(response.map(|body| {
        let chunks = stream::try_unfold(
            (body.into_data_stream(), peer, in_progress),
            async |(mut chunks, peer, in_progress)| {
                let chunk = tokio::select! {
                    biased;
                    chunk = chunks.next() => chunk.transpose().map_err(io::Error::other)?,
                    () = gone(&peer) => return Err(io::Error::other("its node has lost its lease")),
                };
                Ok(chunk.map(|chunk| (chunk, (chunks, peer, in_progress))))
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

/// Copies bytes both ways, and tells the client why if the other node goes without a close frame.
async fn tunnel(client_upgrade: Upgraded, owner_upgrade: Upgraded, peer: &Peer) -> io::Result<()> {
    let (from_client, mut to_client) = tokio::io::split(TokioIo::new(client_upgrade));
    let (mut from_owner, mut to_owner) = tokio::io::split(TokioIo::new(owner_upgrade));
    let mut from_client = BufReader::with_capacity(UPSTREAM_BUFFER, from_client);
    let mut frames = Frames::default();
    let up = async {
        let _ = tokio::io::copy_buf(&mut from_client, &mut to_owner).await;
        let _ = timeout(LINGER, to_owner.shutdown()).await;
        sleep(LINGER).await;
    };
    let down = async {
        let mut buffer = vec![0; DOWNSTREAM_BUFFER];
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
