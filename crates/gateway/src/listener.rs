//! Accepts connections, and serves HTTP/1.1 on each, inside TLS if that is configured.

use std::sync::Arc;
use std::time::Duration;

use axum::middleware::AddExtension;
use axum::{Extension, Router};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use tower_layer::Layer;

use crate::App;

/// More wait in the kernel's backlog. WebSockets do not count, as sessions bound them.
const MAX_CONNECTIONS: usize = 4096;

const MAX_HEAD_BYTES: usize = 64 << 10;

/// The wait for a request's head, which is also how long a connection may idle. It is above the
/// 60 s for which common reverse proxies reuse one.
const HEAD_TIMEOUT: Duration = Duration::from_secs(75);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// The pause after the host refuses to accept, as it does when out of descriptors.
const BACKOFF: Duration = Duration::from_millis(100);

/// The address of this host that a request's connection came to.
#[derive(Clone)]
pub struct LocalAddress(pub Option<std::net::IpAddr>);

pub async fn accept(
    (listener, tls): (TcpListener, Option<Arc<rustls::ServerConfig>>),
    router: Router,
    app: &App,
    stop: &CancellationToken,
) {
    let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(place) = Arc::clone(&places).acquire_owned().await {
        let stream = match listener.accept().await {
            Ok((stream, _)) => stream,
            Err(error) => {
                tracing::warn!(%error, "a connection could not be accepted");
                sleep(BACKOFF).await;
                continue;
            }
        };
        let _ = stream.set_nodelay(true);
        let reached = LocalAddress(stream.local_addr().ok().map(|address| address.ip()));
        let router = Extension(reached).layer(router.clone());
        let (tls, stop) = (tls.clone(), stop.clone());
        app.connections.spawn(async move {
            let _place = place;
            let Some(tls) = tls else { return serve(stream, router, stop).await };
            match timeout(HANDSHAKE_TIMEOUT, TlsAcceptor::from(tls).accept(stream)).await {
                Ok(Ok(stream)) => serve(stream, router, stop).await,
                Ok(Err(error)) => tracing::debug!(%error, "a TLS handshake failed"),
                Err(_) => tracing::debug!("a TLS handshake timed out"),
            }
        });
    }
}

async fn serve<S>(stream: S, router: AddExtension<Router, LocalAddress>, stop: CancellationToken)
where
    S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
{
    let mut connection = std::pin::pin!(
        http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HEAD_TIMEOUT)
            .max_header_size(MAX_HEAD_BYTES)
            .serve_connection(TokioIo::new(stream), TowerToHyperService::new(router))
            .with_upgrades()
    );
    if stop.run_until_cancelled(connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        let _ = connection.await;
    }
}
