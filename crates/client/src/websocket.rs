//! Opens a server's WebSockets: any of them for asynchronous callers, and CDP for blocking ones.

use std::net::TcpStream;
use std::sync::Arc;
use std::time::Duration;

use glovebox_api::network::Exposure;
use rustls_platform_verifier::ConfigVerifierExt;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::handshake::client::Request;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::tungstenite::{self, HandshakeError};
pub use tokio_tungstenite::tungstenite::{Error as SocketError, Message};
use tokio_tungstenite::{Connector, MaybeTlsStream, WebSocketStream};
use url::Url;

use crate::Client;
use crate::error::{Error, Problem, Result};
use crate::http::encode;

const MAX_MESSAGE_BYTES: usize = 256 << 20;

/// The library clears this much for every read, so a larger one slows short messages.
const READ_BUFFER_BYTES: usize = 16 << 10;

/// An asynchronous connection.
pub type Socket = WebSocketStream<MaybeTlsStream<tokio::net::TcpStream>>;

/// A blocking connection that carries CDP.
pub type CdpSocket = tungstenite::WebSocket<TcpStream>;

impl Client {
    /// Connects to the server's MCP endpoint. `options` are the names and values of
    /// [`URL_OPTIONS`](glovebox_api::session_options::URL_OPTIONS) for the connection's session.
    pub async fn connect_mcp(&self, options: &[(String, String)]) -> Result<Socket> {
        let query =
            url::form_urlencoded::Serializer::new(String::new()).extend_pairs(options).finish();
        self.connect(&format!("/mcp?{query}")).await
    }

    /// Connects to a session's whole browser. With `ends_session`, the session ends with the connection.
    pub async fn connect_browser(&self, id: &str, ends_session: bool) -> Result<Socket> {
        self.connect(&format!("/v1/sessions/{id}/cdp?ends_session={ends_session}")).await
    }

    /// Connects to one of a session's tabs.
    pub async fn connect_tab(&self, id: &str, target: &str) -> Result<Socket> {
        self.connect(&format!("/devtools/page/{}?session_id={id}", encode(target))).await
    }

    /// Opens a tunnel through which a session asks for connections to `exposure`.
    pub async fn connect_tunnel(&self, id: &str, exposure: &Exposure) -> Result<Socket> {
        let expose = encode(&exposure.to_string());
        self.connect(&format!("/v1/sessions/{id}/tunnel?expose={expose}")).await
    }

    async fn connect(&self, path: &str) -> Result<Socket> {
        let server = self.origin.to_string();
        let url = self.origin.websocket(path);
        let mut request = url.into_client_request().map_err(|error| explain(&server, error))?;
        let authorization =
            self.authorization().parse().map_err(|error| Error::unreachable(&server, error))?;
        request.headers_mut().insert("authorization", authorization);

        open(&server, request).await
    }
}

/// Connects to the CDP URL of any browser.
pub async fn connect_browser(url: &str) -> Result<Socket> {
    let server = "the browser";
    open(server, url.into_client_request().map_err(|error| explain(server, error))?).await
}

async fn open(server: &str, request: Request) -> Result<Socket> {
    let is_secure = request.uri().scheme_str() == Some("wss");
    let tls = is_secure.then(rustls::ClientConfig::with_platform_verifier).transpose();
    let tls = tls.map_err(|error| Error::unreachable(server, error))?;
    let connector = tls.map(|config| Connector::Rustls(Arc::new(config)));
    let connecting =
        tokio_tungstenite::connect_async_tls_with_config(request, Some(limits()), true, connector);
    connecting.await.map(|(socket, _)| socket).map_err(|error| explain(server, error))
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
    match tungstenite::client::client_with_config(url, stream, Some(limits())) {
        Ok((socket, _)) => Ok(socket),
        Err(HandshakeError::Failure(error)) => Err(explain(&server, error)),
        Err(error) => Err(Error::unreachable(&server, error)),
    }
}

/// Returns the settings of a socket that takes the largest messages of CDP.
pub fn limits() -> WebSocketConfig {
    WebSocketConfig::default()
        .read_buffer_size(READ_BUFFER_BYTES)
        .max_frame_size(Some(MAX_MESSAGE_BYTES))
        .max_message_size(Some(MAX_MESSAGE_BYTES))
}

/// Explains a failed handshake. A refusal may have nothing but its status, because its body is read
/// only if that arrives together with the head.
fn explain(server: &str, error: SocketError) -> Error {
    let SocketError::Http(response) = error else { return Error::unreachable(server, error) };
    let body = response.body().as_deref().unwrap_or_default();
    Problem::new(response.status(), &serde_json::from_slice(body).unwrap_or_default()).into()
}
