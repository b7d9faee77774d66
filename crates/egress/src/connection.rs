//! Serves one client connection, from its first request to the end of the tunnel that it may become.
//!
//! Nothing here is spawned. Every socket that is opened for the client is polled by [`serve`], and so
//! ends when that does.

use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};

use crate::dialing::Dialing;
use crate::intercept::{self, Ends, Interception, Opened};
use crate::network::Stream;
use crate::requests::{Admission, Handler, InterceptedTunnel, TunnelPeer};
use crate::tasks::Tasks;
use crate::tunnel;

const MAX_REQUEST_HEAD_BYTES: usize = 256 * 1024;
const MAX_REQUEST_HEADERS: usize = 256;

/// The most requests that an HTTP/2 client may have in progress on one connection.
const MAX_STREAMS: u32 = 100;

/// The wait for a complete request head, which is also how long a kept-alive connection may idle.
const HEAD_TIMEOUT: Duration = Duration::from_secs(60);
const OVER_LIMIT_HEAD_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) async fn serve(dialing: Dialing, stream: Box<dyn Stream>, admission: Admission) {
    let dialing = Arc::new(dialing);
    let session = &dialing.session;
    let context_proxy = || Some(dialing.context_proxy.as_ref()?.server.address.clone());
    let mut changes = session.operator.clone();
    let forbidden = async {
        while changes.changed().await.is_ok() {
            if let Err(denial) = dialing.reevaluate() {
                return Some(session.denied(dialing.destination().as_ref(), &denial, None));
            }
        }
        None
    };
    let carried = async {
        if let Some(Ends { client, origin }) = serve_requests(&dialing, stream, admission).await {
            tunnel::relay(client, origin).await;
        }
    };
    tokio::select! {
        // The scopes come first, so that no byte is carried once they have tightened.
        biased;
        () = session.scope.tightened(|| dialing.destination()) => {}
        () = session.scope.tightened(context_proxy), if dialing.context_proxy.is_some() => {}
        Some(_) = forbidden => {}
        () = carried => {}
    }
}

/// Returns the two ends of a tunnel whose bytes are to be carried unread, if it comes to one.
async fn serve_requests(
    dialing: &Arc<Dialing>,
    stream: Box<dyn Stream>,
    admission: Admission,
) -> Option<Ends> {
    let (client, peer) = serve_http1(dialing, admission, None, stream).await?;
    let (to, origin, interception) = match peer {
        TunnelPeer::Opaque(origin) => return Some(Ends { client, origin }),
        TunnelPeer::Intercepted { to, origin, interception } => (to, origin, interception),
        TunnelPeer::Endpoint(endpoint) => {
            let to = endpoint.destination();
            let opened =
                Box::pin(intercept::open(dialing, to, client, None, Interception::Required));
            if let Opened::Http { client, .. } = opened.await.ok()? {
                endpoint.serve(client).await;
            }
            return None;
        }
        TunnelPeer::Switched(_) => return None,
    };
    let opened = Box::pin(intercept::open(dialing, &to, client, origin, interception)).await;
    let opened = opened.inspect_err(|why| dialing.session.report(&to, why)).ok()?;
    let (client, is_tls, is_http2) = match opened {
        Opened::Http { client, is_tls, is_http2 } => (client, is_tls, is_http2),
        Opened::Other(ends) => return Some(ends),
        Opened::Closed => return None,
    };
    let tunnel = InterceptedTunnel { to, is_tls, is_http2 };
    if is_http2 {
        Box::pin(serve_http2(dialing, tunnel, client)).await;
        return None;
    }
    let served = Box::pin(serve_http1(dialing, admission, Some(tunnel), client)).await;
    let (client, TunnelPeer::Switched(origin)) = served? else { return None };
    Some(Ends { client, origin: Box::new(TokioIo::new(origin.await.ok()?)) })
}

/// Answers requests until the client leaves, or one of them turns the connection into a tunnel.
async fn serve_http1(
    dialing: &Arc<Dialing>,
    admission: Admission,
    tunnel: Option<InterceptedTunnel>,
    stream: Box<dyn Stream>,
) -> Option<(Box<dyn Stream>, TunnelPeer)> {
    let (tasks, background) = Tasks::new();
    let handler = Handler::new(Arc::clone(dialing), tasks, admission, tunnel);
    let is_admitted = admission == Admission::Admitted;
    let requests = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(if is_admitted { HEAD_TIMEOUT } else { OVER_LIMIT_HEAD_TIMEOUT })
        .keep_alive(is_admitted)
        .max_header_size(MAX_REQUEST_HEAD_BYTES)
        .max_headers(MAX_REQUEST_HEADERS)
        .preserve_header_case(true)
        .title_case_headers(true)
        .auto_date_header(false)
        .serve_connection(TokioIo::new(stream), service_fn(|request| handler.answer(request)))
        .with_upgrades();
    let ended = background.alongside(requests).await;
    ended.inspect_err(|error| tracing::debug!(%error, "proxy connection ended")).ok()?;
    let (upgrade, peer) = handler.take_tunnel()?;
    Some((Box::new(TokioIo::new(upgrade.await.ok()?)), peer))
}

async fn serve_http2(dialing: &Arc<Dialing>, tunnel: InterceptedTunnel, stream: Box<dyn Stream>) {
    let (tasks, background) = Tasks::new();
    let handler =
        Handler::new(Arc::clone(dialing), tasks.clone(), Admission::Admitted, Some(tunnel));
    let handler = Arc::new(handler);
    let answer = move |request| {
        let handler = Arc::clone(&handler);
        async move { handler.answer(request).await }
    };
    let requests = http2::Builder::new(tasks)
        .timer(TokioTimer::new())
        .max_concurrent_streams(MAX_STREAMS)
        .max_header_list_size(MAX_REQUEST_HEAD_BYTES as u32)
        // A request that waits its turn must not use up the window that the others' bodies need.
        .initial_stream_window_size(128 << 10)
        .initial_connection_window_size(MAX_STREAMS * (128 << 10))
        .auto_date_header(false)
        .serve_connection(TokioIo::new(stream), service_fn(answer));
    if let Err(error) = background.alongside(requests).await {
        tracing::debug!(%error, "proxy connection ended");
    }
}
