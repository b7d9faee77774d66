//! Keeps the connections to origins that serve one client connection.
//!
//! An HTTP/1.1 client sends one request at a time, and gets an HTTP/1.1 origin. An HTTP/2 client gets
//! one HTTP/2 connection if the origin offers that, and otherwise a few of HTTP/1.1, as in a browser.

use std::sync::Arc;

use glovebox_policy::network::Destination;
use http::{Request, Response};
use hyper::body::Incoming;
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioIo, TokioTimer};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::dialing::Dialing;
use crate::error::ProxyError;
use crate::path::Transport;
use crate::responses::BoxedBody;
use crate::tasks::Tasks;
use crate::tls_client::Secured;

/// These are Chromium's own limits, so that no page works directly and fails here.
const MAX_RESPONSE_HEAD_BYTES: usize = 256 * 1024;
const MAX_RESPONSE_HEADERS: usize = 512;
const MAX_HTTP1_CONNECTIONS: usize = 6;

/// The connection's window has room for several streams, so that a paused video stalls no other.
const STREAM_WINDOW: u32 = 2 << 20;
const CONNECTION_WINDOW: u32 = 15 << 20;

pub(crate) struct Origins {
    dialing: Arc<Dialing>,
    tasks: Tasks,
    transport: Transport,
    /// The scheme of every request on this client connection.
    is_tls: bool,
    /// This is locked while it is unknown whether the origin speaks HTTP/2.
    protocol: tokio::sync::Mutex<Protocol>,
    idle: Arc<Mutex<Vec<Http1Origin>>>,
    http1_turns: Arc<Semaphore>,
    /// The client's own slot pays for one origin connection. Each further one takes another slot.
    own_slot: Arc<Semaphore>,
}

enum Protocol {
    Http1,
    /// The origin has this HTTP/2 connection, or may offer one.
    Http2(Option<http2::SendRequest<BoxedBody>>),
}

struct Http1Origin {
    to: Destination,
    sender: http1::SendRequest<BoxedBody>,
}

/// The right to send one request.
pub(crate) struct Lease {
    sender: Sender,
    /// Whether the connection has been used before, so that the origin may just have closed it.
    pub is_reused: bool,
}

enum Sender {
    Http1(Http1Origin, OwnedSemaphorePermit),
    Http2(http2::SendRequest<BoxedBody>),
}

impl Lease {
    pub fn is_http2(&self) -> bool {
        matches!(self.sender, Sender::Http2(_))
    }
}

impl Origins {
    pub fn new(
        dialing: Arc<Dialing>,
        tasks: Tasks,
        transport: Transport,
        is_tls: bool,
        offers_http2: bool,
    ) -> Self {
        let protocol = if offers_http2 { Protocol::Http2(None) } else { Protocol::Http1 };
        Self {
            dialing,
            tasks,
            transport,
            is_tls,
            protocol: tokio::sync::Mutex::new(protocol),
            idle: Arc::default(),
            http1_turns: Arc::new(Semaphore::new(MAX_HTTP1_CONNECTIONS)),
            own_slot: Arc::new(Semaphore::new(1)),
        }
    }

    pub async fn lease(&self, to: &Destination) -> Result<Lease, ProxyError> {
        let mut opened = None;
        let mut protocol = self.protocol.lock().await;
        if let Protocol::Http2(known) = &mut *protocol {
            if let Some(sender) = known.as_ref().filter(|sender| !sender.is_closed()) {
                return Ok(Lease { sender: Sender::Http2(sender.clone()), is_reused: true });
            }
            let slot = self.slot().await?;
            let Secured { stream, is_http2 } =
                self.dialing.open(to, self.transport, self.is_tls, true).await?;
            if is_http2 {
                let sender = known.insert(self.start_http2(stream, slot).await?).clone();
                return Ok(Lease { sender: Sender::Http2(sender), is_reused: false });
            }
            *protocol = Protocol::Http1;
            opened = Some(self.start_http1(to, stream, slot).await?);
        }
        drop(protocol);
        let turn = Arc::clone(&self.http1_turns).acquire_owned().await.map_err(not_connected)?;
        let idle = if opened.is_none() { self.take_idle(to) } else { None };
        let is_reused = idle.is_some();
        let origin = match opened.or(idle) {
            Some(origin) => origin,
            None => {
                let slot = self.slot().await?;
                let secured = self.dialing.open(to, self.transport, self.is_tls, false).await?;
                self.start_http1(to, secured.stream, slot).await?
            }
        };
        Ok(Lease { sender: Sender::Http1(origin, turn), is_reused })
    }

    pub async fn send(
        &self,
        lease: Lease,
        request: Request<BoxedBody>,
    ) -> Result<Response<Incoming>, hyper::Error> {
        let (mut origin, turn) = match lease.sender {
            Sender::Http2(mut sender) => return sender.send_request(request).await,
            Sender::Http1(origin, turn) => (origin, turn),
        };
        let response = origin.sender.send_request(request).await?;
        let idle = Arc::clone(&self.idle);
        self.tasks.add(async move {
            if origin.sender.ready().await.is_ok() {
                idle.lock().push(origin);
            }
            drop(turn);
        });
        Ok(response)
    }

    /// Returns an idle connection to `to`, and closes those to other destinations.
    fn take_idle(&self, to: &Destination) -> Option<Http1Origin> {
        let mut idle = self.idle.lock();
        idle.retain(|origin| origin.to == *to && origin.sender.is_ready());
        idle.pop()
    }

    async fn slot(&self) -> Result<OwnedSemaphorePermit, ProxyError> {
        let session = &self.dialing.session;
        let either = async {
            tokio::select! {
                biased;
                slot = Arc::clone(&self.own_slot).acquire_owned() => slot,
                slot = Arc::clone(&session.connections).acquire_owned() => slot,
            }
        };
        session.connector.in_time(async { either.await.map_err(not_connected) }).await
    }

    async fn start_http1(
        &self,
        to: &Destination,
        stream: Box<dyn crate::Stream>,
        slot: OwnedSemaphorePermit,
    ) -> Result<Http1Origin, ProxyError> {
        let (sender, connection) = http1::Builder::new()
            .preserve_header_case(true)
            .title_case_headers(true)
            .max_header_size(MAX_RESPONSE_HEAD_BYTES)
            .max_headers(MAX_RESPONSE_HEADERS)
            // Browsers forgive these, and the head is written afresh, so nothing ambiguous is passed on.
            .allow_spaces_after_header_name_in_responses(true)
            .allow_obsolete_multiline_headers_in_responses(true)
            .ignore_invalid_headers_in_responses(true)
            .handshake(TokioIo::new(stream))
            .await
            .map_err(not_connected)?;
        self.drive(connection.with_upgrades(), slot);
        Ok(Http1Origin { to: to.clone(), sender })
    }

    async fn start_http2(
        &self,
        stream: Box<dyn crate::Stream>,
        slot: OwnedSemaphorePermit,
    ) -> Result<http2::SendRequest<BoxedBody>, ProxyError> {
        let (sender, connection) = http2::Builder::new(self.tasks.clone())
            .timer(TokioTimer::new())
            .max_header_list_size(MAX_RESPONSE_HEAD_BYTES as u32)
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .handshake(TokioIo::new(stream))
            .await
            .map_err(not_connected)?;
        self.drive(connection, slot);
        Ok(sender)
    }

    fn drive(
        &self,
        connection: impl Future<Output = Result<(), hyper::Error>> + Send + 'static,
        slot: OwnedSemaphorePermit,
    ) {
        self.tasks.add(async move {
            if let Err(error) = connection.await {
                tracing::debug!(%error, "origin connection ended");
            }
            drop(slot);
        });
    }
}

fn not_connected(error: impl std::fmt::Display) -> ProxyError {
    ProxyError::failed("could not connect", error)
}
