//! Implements the link between the nodes of a fleet: HTTP inside TLS 1.3, where each side proves
//! that it has the fleet's key.

mod identity;

use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderName, Request, Response, StatusCode, Uri};
use http_body_util::combinators::UnsyncBoxBody;
use hyper::body::Incoming;
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::{Connected, Connection};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use rustls::ServerConfig;
use rustls::pki_types::ServerName;
use socket2::{SockRef, TcpKeepalive};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

/// The timeout for connecting and for the TLS handshake together.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

/// How long a connection is kept for the next request. It is below the time that a node keeps one.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_IDLE: usize = 8;

/// How long the other end may acknowledge nothing, and the time between probes of an idle connection.
const UNACKNOWLEDGED_TIMEOUT: Duration = Duration::from_secs(30);
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(10);

/// This header names the process that a request is for. Any other process answers 421, as addresses
/// are reused.
pub const RECIPIENT: HeaderName = HeaderName::from_static("glovebox-addressee");

/// Makes a connection fail when its other end is gone. Those that a listener accepts inherit this.
pub fn enable_keepalive(socket: &impl std::os::fd::AsFd) -> io::Result<()> {
    let socket = SockRef::from(socket);
    socket.set_tcp_keepalive(
        &TcpKeepalive::new().with_time(KEEPALIVE_INTERVAL).with_interval(KEEPALIVE_INTERVAL),
    )?;
    socket.set_tcp_user_timeout(Some(UNACKNOWLEDGED_TIMEOUT))
}

/// The body of a request.
pub type Body = UnsyncBoxBody<Bytes, Box<dyn std::error::Error + Send + Sync>>;

/// Why a request got no answer.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// No part of the request was sent.
    #[error("it cannot be reached: {0}")]
    Unreached(String),
    /// The request may have been carried out.
    #[error("it has not answered: {0}")]
    Unanswered(String),
}

/// One node's end of the link.
#[derive(Clone)]
pub struct Link {
    server: Arc<ServerConfig>,
    client: Client<Dialer, Body>,
}

impl Link {
    /// Creates one end of the link. Nodes with the same `key` accept each other, and nobody else.
    pub fn new(key: &[u8; 32]) -> io::Result<Self> {
        let (server, client) = identity::configs(key).map_err(io::Error::other)?;
        let client = Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(IDLE_TIMEOUT)
            .pool_max_idle_per_host(MAX_IDLE)
            .set_host(false)
            .build(Dialer(Arc::new(client).into()));
        Ok(Self { server: server.into(), client })
    }

    /// Returns the TLS configuration for the listener that other nodes connect to.
    pub fn server(&self) -> Arc<ServerConfig> {
        Arc::clone(&self.server)
    }

    /// Sends a request, with its own `Host`, to the process `boot` at `address`.
    pub async fn send(
        &self,
        address: SocketAddr,
        boot: &str,
        mut request: Request<Body>,
    ) -> Result<Response<Incoming>, Error> {
        let path = request.uri().path_and_query().map_or("/", |path| path.as_str());
        let uri =
            Uri::builder().scheme("https").authority(address.to_string()).path_and_query(path);
        *request.uri_mut() = uri.build().map_err(|error| Error::Unreached(error.to_string()))?;
        let boot = boot.parse().map_err(|_| Error::Unreached("its name is no header's".into()))?;
        request.headers_mut().insert(RECIPIENT, boot);
        let response = self.client.request(request).await.map_err(|error| {
            let cause = std::error::Error::source(&error).unwrap_or(&error).to_string();
            if error.is_connect() { Error::Unreached(cause) } else { Error::Unanswered(cause) }
        })?;
        match response.status() {
            StatusCode::MISDIRECTED_REQUEST => {
                Err(Error::Unreached("another has its address".into()))
            }
            _ => Ok(response),
        }
    }
}

#[derive(Clone)]
struct Dialer(TlsConnector);

impl tower_service::Service<Uri> for Dialer {
    type Response = Stream;
    type Error = io::Error;
    type Future = Pin<Box<dyn Future<Output = io::Result<Stream>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        let connector = self.0.clone();
        let connect = async move {
            let address = uri.authority().map_or("", |authority| authority.as_str());
            let stream =
                TcpStream::connect(address.parse::<SocketAddr>().map_err(io::Error::other)?)
                    .await?;
            stream.set_nodelay(true)?;
            enable_keepalive(&stream)?;
            let name = ServerName::try_from(identity::NAME).map_err(io::Error::other)?;
            Ok(Stream(TokioIo::new(connector.connect(name, stream).await?)))
        };
        Box::pin(async { timeout(CONNECT_TIMEOUT, connect).await? })
    }
}

/// The pool takes only a stream that has [`Connection`].
struct Stream(TokioIo<TlsStream<TcpStream>>);

impl Connection for Stream {
    fn connected(&self) -> Connected {
        Connected::new()
    }
}

impl Read for Stream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(context, buffer)
    }
}

impl Write for Stream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(context)
    }
}
