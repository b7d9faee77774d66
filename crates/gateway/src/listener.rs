//! Accepts connections, and serves HTTP/1.1 on each, inside TLS if that is configured.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::middleware::AddExtension;
use axum::{Extension, Router};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use socket2::{SockRef, Socket};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tower_layer::Layer;

use crate::App;
use crate::connections::{ConnectionSlot, Connections};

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

/// The connection that a request has come on.
#[derive(Clone)]
pub struct Accepted {
    pub slot: Arc<ConnectionSlot>,
    /// A second handle on the socket, if the listener has given that a deadline for sending.
    socket: Option<Arc<Socket>>,
}

impl Accepted {
    /// Lets the client stop reading for as long as it likes.
    pub fn allow_stalls(&self) {
        if let Some(socket) = &self.socket {
            let _ = socket.set_tcp_user_timeout(None);
        }
    }
}

pub struct Listener {
    pub socket: TcpListener,
    pub tls: Option<Arc<rustls::ServerConfig>>,
    /// How long a client may take nothing of what is sent to it.
    pub send_timeout: Option<Duration>,
}

impl Listener {
    pub async fn run(self, router: Router, app: &App, stop: &CancellationToken) {
        let connections = Connections::new(app.settings.max_connections);
        loop {
            let stream = match self.socket.accept().await {
                Ok((stream, _)) => stream,
                Err(error) => {
                    tracing::warn!(%error, "a connection could not be accepted");
                    connections.evict_one();
                    sleep(BACKOFF).await;
                    continue;
                }
            };
            let socket = match self.configure(&stream) {
                Ok(socket) => socket,
                Err(error) => {
                    tracing::warn!(%error, "a connection could not be set up");
                    continue;
                }
            };
            let Some(slot) = connections.admit().await else { return };
            let accepted = Accepted { slot: Arc::clone(&slot), socket };
            let serving = handshake_and_serve(
                stream,
                self.tls.clone(),
                accepted,
                router.clone(),
                stop.clone(),
            );
            app.connections.spawn(async move {
                tokio::select! {
                    () = serving => {}
                    () = slot.evicted() => tracing::debug!("a connection was closed to make room"),
                }
            });
        }
    }

    /// Returns a second handle on the socket if that has been given a deadline.
    fn configure(&self, stream: &TcpStream) -> io::Result<Option<Arc<Socket>>> {
        let _ = stream.set_nodelay(true);
        let Some(deadline) = self.send_timeout else { return Ok(None) };
        let socket = SockRef::from(stream).try_clone()?;
        socket.set_tcp_user_timeout(Some(deadline))?;
        Ok(Some(Arc::new(socket)))
    }
}

async fn handshake_and_serve(
    stream: TcpStream,
    tls: Option<Arc<rustls::ServerConfig>>,
    accepted: Accepted,
    router: Router,
    stop: CancellationToken,
) {
    let reached = LocalAddress(stream.local_addr().ok().map(|address| address.ip()));
    let router = Extension(accepted).layer(Extension(reached).layer(router));
    let Some(tls) = tls else { return serve(stream, router, stop).await };
    match timeout(HANDSHAKE_TIMEOUT, TlsAcceptor::from(tls).accept(stream)).await {
        Ok(Ok(stream)) => serve(stream, router, stop).await,
        Ok(Err(error)) => tracing::debug!(%error, "a TLS handshake failed"),
        Err(_) => tracing::debug!("a TLS handshake timed out"),
    }
}

/// The routes, with what they are told of one connection.
type ConnectionRouter = AddExtension<AddExtension<Router, LocalAddress>, Accepted>;

async fn serve<S>(stream: S, router: ConnectionRouter, stop: CancellationToken)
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
