//! Opens connections from a client's own machine, through a tunnel that the client has opened.
//!
//! The tunnel carries HTTP/2 with the roles reversed: the proxy sends a `CONNECT` for each connection,
//! and the client answers it. HTTP/2's flow control keeps one stalled connection from holding up others.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;

use bytes::Bytes;
use glovebox_policy::network::{Destination, Exposure, Failure, Rule, exposure};
use http::{Request, StatusCode};
use http_body_util::Empty;
use hyper::client::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use parking_lot::Mutex;

use crate::connector::Connected;
use crate::error::ProxyError;
use crate::network::Stream;

/// The most destinations that a tunnel remembers for its audit record.
const MAX_REACHED: usize = 256;

/// The proxy's end of a tunnel.
pub struct ClientTunnel {
    pub(crate) exposure: Exposure,
    sender: http2::SendRequest<Empty<Bytes>>,
    reached: Mutex<BTreeSet<String>>,
}

impl ClientTunnel {
    /// Begins to speak on `stream`, and goes on until that closes.
    pub async fn start(stream: impl Stream + 'static, exposure: Exposure) -> io::Result<Arc<Self>> {
        let (sender, connection) = http2::Builder::new(TokioExecutor::new())
            .initial_stream_window_size(exposure::STREAM_WINDOW)
            .initial_connection_window_size(exposure::CONNECTION_WINDOW)
            .handshake(TokioIo::new(stream))
            .await
            .map_err(io::Error::other)?;
        tokio::spawn(connection);
        Ok(Arc::new(Self { exposure, sender, reached: Mutex::default() }))
    }

    /// Returns the destinations that have been connected to, each as `HOST:PORT`.
    pub fn reached(&self) -> Vec<String> {
        self.reached.lock().iter().cloned().collect()
    }

    pub(crate) async fn connect(&self, to: &Destination) -> Result<Connected, ProxyError> {
        let broken = |error| ProxyError::failed("the client's tunnel broke", error);
        let request = Request::connect(to.to_string()).body(Empty::new());
        let request = request.map_err(|error| ProxyError::failed("bad request", error))?;
        let response = self.sender.clone().send_request(request).await.map_err(broken)?;
        let header = |name| response.headers().get(name)?.to_str().ok();
        match response.status() {
            StatusCode::OK => {}
            StatusCode::FORBIDDEN => return Err(ProxyError::Denied(Rule::NotExposed.into())),
            _ => {
                let failure = Failure::from_code(header(exposure::FAILURE_HEADER).unwrap_or(""));
                let detail = format!("the client's machine could not connect: {}", failure.code());
                return Err(ProxyError::Unreachable(failure, detail));
            }
        }
        let address = header(exposure::ADDRESS_HEADER).and_then(|text| text.parse().ok());
        let stream = hyper::upgrade::on(response).await.map_err(broken)?;
        let mut reached = self.reached.lock();
        if reached.len() < MAX_REACHED {
            reached.insert(to.to_string());
        }
        Ok(Connected { stream: Box::new(TokioIo::new(stream)), address })
    }
}
