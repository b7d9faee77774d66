//! Connects the session to the addresses of this machine that the user or the client has named.
//!
//! The server asks for each connection with a `CONNECT`, and is not believed: every one is checked here.

use std::collections::HashSet;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::anyhow;
use bytes::Bytes;
use futures_util::{SinkExt, StreamExt};
use glovebox_client::websocket::{Message, Socket};
use glovebox_policy::network::{Destination, Exposure, Failure, PermittedAddr, Verdict, exposure};
use http::{Method, Request, Response, StatusCode};
use http_body_util::Empty;
use hyper::body::Incoming;
use hyper::server::conn::http2;
use hyper::service::service_fn;
use hyper::upgrade::Upgraded;
use hyper_util::rt::{TokioExecutor, TokioIo};
use parking_lot::Mutex;
use tokio::io::{AsyncWriteExt, DuplexStream, copy_bidirectional, duplex};
use tokio::net::{TcpStream, lookup_host};
use tokio::sync::{OnceCell, SetOnce, mpsc};
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;
use tokio_util::io::ReaderStream;

use crate::session::Session;

const MAX_CONNECTIONS: u32 = 1024;
const CHUNK_BYTES: usize = 64 << 10;

pub struct Tunnel {
    session: Session,
    exposure: Exposure,
    /// No list opens these: the debugging port, through which files can be read, and the server.
    never: Vec<SocketAddr>,
    debugging_port: Option<DebuggingPort>,
    /// The proxies on loopback that the client has told the browser to use.
    proxies: Mutex<HashSet<Destination>>,
    opened: OnceCell<()>,
    /// Why the tunnel has closed while its session went on.
    pub broken: SetOnce<String>,
}

/// Lets an extension connect to its own browser's debugging port, as Stagehand's does. Such a connection
/// is never dialled, so that the port knows that it comes from the session.
pub struct DebuggingPort {
    address: SocketAddr,
    connections: mpsc::Sender<Upgraded>,
    opened: OnceCell<()>,
}

/// Why a connection was not made.
enum Refusal {
    NotExposed,
    Failed(Failure),
}

impl DebuggingPort {
    pub fn new(address: SocketAddr, connections: mpsc::Sender<Upgraded>) -> Self {
        Self { address, connections, opened: OnceCell::new() }
    }

    fn takes(&self, to: &Destination) -> bool {
        self.opened.initialized() && to.is_loopback() && to.port() == self.address.port()
    }
}

impl Tunnel {
    /// `server` is the server's own address, if that is known.
    pub fn new(
        session: Session,
        exposure: Exposure,
        server: Option<SocketAddr>,
        debugging_port: Option<DebuggingPort>,
    ) -> Arc<Self> {
        Arc::new(Self {
            session,
            exposure,
            never: debugging_port.iter().map(|port| port.address).chain(server).collect(),
            debugging_port,
            proxies: Mutex::default(),
            opened: OnceCell::new(),
            broken: SetOnce::new(),
        })
    }

    /// Opens the tunnel, if the user has listed any address.
    pub async fn expose_listed(self: &Arc<Self>) -> anyhow::Result<()> {
        if self.exposure.patterns().is_empty() { Ok(()) } else { self.open().await }
    }

    /// Lets the session use a proxy that the client has named, if that is on this machine.
    pub async fn expose_proxy(self: &Arc<Self>, proxy: &Destination) -> anyhow::Result<()> {
        if !proxy.is_loopback() {
            return Ok(());
        }
        self.proxies.lock().insert(proxy.clone());
        self.open().await
    }

    /// Lets the session's extensions connect to the debugging port, if there is one.
    pub async fn expose_debugging_port(self: &Arc<Self>) -> anyhow::Result<()> {
        let Some(port) = &self.debugging_port else { return Ok(()) };
        let exposure = port.address.to_string().parse().map_err(anyhow::Error::msg)?;
        port.opened.get_or_try_init(|| self.start(&exposure)).await.copied()
    }

    async fn open(self: &Arc<Self>) -> anyhow::Result<()> {
        self.opened.get_or_try_init(|| self.start(&self.exposure)).await.copied()
    }

    async fn start(self: &Arc<Self>, exposure: &Exposure) -> anyhow::Result<()> {
        let Session { client, id } = &self.session;
        let socket = client.connect_tunnel(id, exposure).await?;
        let tunnel = Arc::clone(self);
        tokio::spawn(async move {
            if let Err(error) = Arc::clone(&tunnel).serve(socket).await {
                let _ = tunnel.broken.set(format!("the tunnel has closed: {error}"));
            }
        });
        Ok(())
    }

    async fn serve(self: Arc<Self>, socket: Socket) -> anyhow::Result<()> {
        let (ours, theirs) = duplex(4 * CHUNK_BYTES);
        let answer = service_fn(move |request| Arc::clone(&self).answer(request));
        let requests = http2::Builder::new(TokioExecutor::new())
            .max_concurrent_streams(MAX_CONNECTIONS)
            .initial_stream_window_size(exposure::STREAM_WINDOW)
            .initial_connection_window_size(exposure::CONNECTION_WINDOW)
            .serve_connection(TokioIo::new(ours), answer);
        tokio::select! {
            biased;
            outcome = carry(socket, theirs) => outcome,
            outcome = requests => Ok(outcome?),
        }
    }

    async fn answer(
        self: Arc<Self>,
        request: Request<Incoming>,
    ) -> Result<Response<Empty<Bytes>>, Infallible> {
        let authority = request.uri().authority().filter(|_| request.method() == Method::CONNECT);
        let to = authority.and_then(|authority| Destination::parse(authority.as_str(), None).ok());
        if let Some((port, to)) = self.debugging_port.as_ref().zip(to.as_ref())
            && port.takes(to)
        {
            let connections = port.connections.clone();
            tokio::spawn(async move {
                connections.send(hyper::upgrade::on(request).await.ok()?).await.ok()
            });
            return Ok(Response::new(Empty::new()));
        }
        let connected = async { self.connect(&to.ok_or(Refusal::NotExposed)?).await };
        let response = match connected.await {
            Ok((mut stream, address)) => {
                tokio::spawn(async move {
                    let mut upgraded = TokioIo::new(hyper::upgrade::on(request).await.ok()?);
                    copy_bidirectional(&mut upgraded, &mut stream).await.ok()
                });
                Response::builder().header(exposure::ADDRESS_HEADER, address.to_string())
            }
            Err(Refusal::NotExposed) => Response::builder().status(StatusCode::FORBIDDEN),
            Err(Refusal::Failed(failure)) => Response::builder()
                .status(StatusCode::BAD_GATEWAY)
                .header(exposure::FAILURE_HEADER, failure.code()),
        };
        Ok(response.body(Empty::new()).expect("its headers are ASCII"))
    }

    async fn connect(&self, to: &Destination) -> Result<(TcpStream, SocketAddr), Refusal> {
        let mut first_failure = None;
        for address in self.permitted_addresses(to).await? {
            match TcpStream::connect(address.socket_addr()).await {
                Ok(stream) => {
                    let _ = stream.set_nodelay(true);
                    return Ok((stream, address.socket_addr()));
                }
                Err(error) => first_failure = first_failure.or(Some(Failure::of(&error))),
            }
        }
        Err(Refusal::Failed(first_failure.unwrap_or(Failure::NameNotResolved)))
    }

    async fn permitted_addresses(&self, to: &Destination) -> Result<Vec<PermittedAddr>, Refusal> {
        let policy = match self.proxies.lock().contains(to) {
            true => to.to_string().parse::<Exposure>().unwrap_or_default().policy(&self.never),
            false => self.exposure.policy(&self.never),
        };
        match policy.evaluate(to, &[]).map_err(|_| Refusal::NotExposed)? {
            Verdict::Dial(addresses) => Ok(addresses),
            Verdict::Resolve(name) => {
                let answers = lookup_host((name.name(), name.port())).await;
                let answers = answers.map_err(|_| Refusal::Failed(Failure::NameNotResolved))?;
                let answers: Vec<_> = answers.map(|address| address.ip()).collect();
                policy.evaluate_answers(&name, &answers, &[]).map_err(|_| Refusal::NotExposed)
            }
        }
    }
}

/// Copies between the socket's messages and `bytes`. It succeeds if the tunnel closes with its session.
async fn carry(socket: Socket, bytes: DuplexStream) -> anyhow::Result<()> {
    let (mut sink, mut stream) = socket.split();
    let (from_here, mut to_here) = tokio::io::split(bytes);
    let receive = async {
        while let Some(message) = stream.next().await {
            match message? {
                Message::Binary(bytes) => to_here.write_all(&bytes).await?,
                Message::Close(Some(frame)) if frame.code == CloseCode::Normal => return Ok(()),
                Message::Close(Some(frame)) => return Err(anyhow!("{}", frame.reason)),
                _ => {}
            }
        }
        Err(anyhow!("the connection to the server is lost"))
    };
    let send = async {
        let mut chunks = ReaderStream::with_capacity(from_here, CHUNK_BYTES);
        while let Some(Ok(chunk)) = chunks.next().await {
            if sink.send(Message::Binary(chunk)).await.is_err() {
                break;
            }
        }
        // The receiving side knows why the socket has closed.
        std::future::pending().await
    };
    tokio::select! {
        outcome = receive => outcome,
        never = send => never,
    }
}
