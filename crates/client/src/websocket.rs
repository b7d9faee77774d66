//! Opens a server's WebSockets: MCP for asynchronous callers, and CDP for blocking ones.

use std::net::TcpStream;
use std::sync::Arc;
use std::time::Duration;

use rustls_platform_verifier::ConfigVerifierExt;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::tungstenite::{self, HandshakeError};
pub use tokio_tungstenite::tungstenite::{Error as SocketError, Message};
use tokio_tungstenite::{Connector, MaybeTlsStream, WebSocketStream};
use url::Url;

use crate::Client;
use crate::error::{Error, Problem, Result};

const MAX_MESSAGE_BYTES: usize = 256 << 20;

/// A connection that carries MCP, one message to a frame.
pub type McpSocket = WebSocketStream<MaybeTlsStream<tokio::net::TcpStream>>;

/// A blocking connection that carries CDP.
pub type CdpSocket = tungstenite::WebSocket<TcpStream>;

impl Client {
    /// Connects to the server's MCP endpoint. `options` are the names and values of
    /// [`URL_OPTIONS`](glovebox_api::session_options::URL_OPTIONS) for the connection's session.
    pub async fn connect_mcp(&self, options: &[(String, String)]) -> Result<McpSocket> {
        let query =
            url::form_urlencoded::Serializer::new(String::new()).extend_pairs(options).finish();
        let server = self.origin.to_string();
        let url = self.origin.websocket(&format!("/mcp?{query}"));
        let mut request = url.into_client_request().map_err(|error| explain(&server, error))?;
        let authorization =
            self.authorization().parse().map_err(|error| Error::unreachable(&server, error))?;
        request.headers_mut().insert("authorization", authorization);

        let is_secure = request.uri().scheme_str() == Some("wss");
        let tls = is_secure.then(rustls::ClientConfig::with_platform_verifier).transpose();
        let tls = tls.map_err(|error| Error::unreachable(&server, error))?;
        let connector = tls.map(|config| Connector::Rustls(Arc::new(config)));
        let limits = WebSocketConfig::default()
            .max_frame_size(Some(MAX_MESSAGE_BYTES))
            .max_message_size(Some(MAX_MESSAGE_BYTES));
        let connecting = tokio_tungstenite::connect_async_tls_with_config(
            request,
            Some(limits),
            true,
            connector,
        );
        connecting.await.map(|(socket, _)| socket).map_err(|error| explain(&server, error))
    }
}

/// Connects to a `ws://` CDP URL, which carries its own token. `timeout` bounds each read.
pub fn connect_cdp(url: &str, timeout: Duration) -> Result<CdpSocket> {
    let parsed = Url::parse(url).map_err(|error| Error::unreachable("a CDP URL", error))?;
    // Errors name only the origin, because the rest of the URL has the token.
    let server = parsed.origin().ascii_serialization();
    let connect = || {
        let stream = TcpStream::connect(&*parsed.socket_addrs(|| None)?)?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(timeout))?;
        std::io::Result::Ok(stream)
    };
    let stream = connect().map_err(|error| Error::unreachable(&server, error))?;
    match tungstenite::client(url, stream) {
        Ok((socket, _)) => Ok(socket),
        Err(HandshakeError::Failure(error)) => Err(explain(&server, error)),
        Err(error) => Err(Error::unreachable(&server, error)),
    }
}

/// Explains a failed handshake. A refusal may have nothing but its status, because its body is read
/// only if that arrives together with the head.
fn explain(server: &str, error: SocketError) -> Error {
    let SocketError::Http(response) = error else { return Error::unreachable(server, error) };
    let body = response.body().as_deref().unwrap_or_default();
    Problem::new(response.status(), &serde_json::from_slice(body).unwrap_or_default()).into()
}
