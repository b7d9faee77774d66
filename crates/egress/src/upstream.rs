//! Opens tunnels through another proxy: the operator's, a session's or a context's.

use std::fmt::Display;
use std::net::SocketAddr;

use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use glovebox_policy::network::{
    Credentials, Destination, Failure, Host, ProxyProtocol, ProxyServer,
};
use http::{HeaderValue, Request, StatusCode, header};
use http_body_util::Empty;
use hyper_util::rt::TokioIo;
use tokio_socks::{TargetAddr, tcp::Socks5Stream};

use crate::error::ProxyError;
use crate::network::Stream;
use crate::tls_client::TlsClient;

/// This limit bounds the head of an HTTP proxy's answer.
const MAX_ANSWER_BYTES: usize = 64 * 1024;

/// A connection to a proxy, on which nothing has been asked yet.
pub(crate) struct Upstream<'a> {
    server: &'a ProxyServer,
    stream: Box<dyn Stream>,
}

impl<'a> Upstream<'a> {
    /// Starts TLS on `stream`, if the proxy speaks that.
    pub async fn start(
        server: &'a ProxyServer,
        stream: Box<dyn Stream>,
        tls: &TlsClient,
    ) -> Result<Self, ProxyError> {
        if server.protocol != ProxyProtocol::Https {
            return Ok(Self { server, stream });
        }
        let secured = Box::pin(tls.connect(&server.address, stream, false, None)).await;
        let secured = secured.map_err(|error| failed(Failure::ProxyUnreachable, error))?;
        Ok(Self { server, stream: secured.stream })
    }

    /// Returns the connection, for requests that an HTTP proxy forwards.
    pub fn into_stream(self) -> Box<dyn Stream> {
        self.stream
    }

    /// Asks the proxy for a tunnel. `login` is what the sandbox has sent to log in to it.
    pub async fn tunnel(
        self,
        target: TargetAddr<'_>,
        login: Option<HeaderValue>,
    ) -> Result<Box<dyn Stream>, ProxyError> {
        match self.server.protocol {
            ProxyProtocol::Http | ProxyProtocol::Https => self.http_tunnel(target, login).await,
            ProxyProtocol::Socks5 => self.socks5_tunnel(target).await,
        }
    }

    async fn http_tunnel(
        self,
        target: TargetAddr<'_>,
        login: Option<HeaderValue>,
    ) -> Result<Box<dyn Stream>, ProxyError> {
        let broken = |error: hyper::Error| failed(Failure::TunnelRefused, error);
        let authority = match target {
            TargetAddr::Ip(address) => address.to_string(),
            TargetAddr::Domain(name, port) => format!("{name}:{port}"),
        };
        let mut request = Request::connect(&authority).header(header::HOST, &authority);
        if let Some(authorization) = authorization(self.server, login) {
            request = request.header(header::PROXY_AUTHORIZATION, authorization);
        }
        let request = request.body(Empty::<Bytes>::new());
        let request = request.map_err(|error| ProxyError::failed("bad request", error))?;
        let (mut sender, connection) = hyper::client::conn::http1::Builder::new()
            .title_case_headers(true)
            .max_header_size(MAX_ANSWER_BYTES)
            .handshake(TokioIo::new(self.stream))
            .await
            .map_err(broken)?;
        let exchange = async {
            let response = sender.send_request(request).await.map_err(broken)?;
            match response.status() {
                status if status.is_success() => hyper::upgrade::on(response).await.map_err(broken),
                StatusCode::PROXY_AUTHENTICATION_REQUIRED => {
                    Err(login_required(self.server, response.headers()))
                }
                status => Err(failed(Failure::TunnelRefused, format!("it answered {status}"))),
            }
        };
        let drive = async { connection.with_upgrades().await.map_err(broken) };
        let (tunnel, ()) = tokio::try_join!(exchange, drive)?;
        Ok(Box::new(TokioIo::new(tunnel)))
    }

    async fn socks5_tunnel(self, target: TargetAddr<'_>) -> Result<Box<dyn Stream>, ProxyError> {
        let Self { server, stream } = self;
        let tunnel = match &server.credentials {
            Some(Credentials { username, password }) => {
                Socks5Stream::connect_with_password_and_socket(stream, target, username, password)
                    .await
            }
            None => Socks5Stream::connect_with_socket(stream, target).await,
        };
        Ok(tunnel.map_err(|error| failed(Failure::SocksRefused, error))?.into_inner())
    }
}

/// Returns what a proxy is asked to connect to, for a destination as it was spelled.
pub(crate) fn target_of(to: &Destination) -> TargetAddr<'_> {
    match to.host() {
        Host::Name(name) => TargetAddr::Domain(name.into(), to.port()),
        Host::Address(ip) => TargetAddr::Ip(SocketAddr::new(*ip, to.port())),
    }
}

/// Returns the `Proxy-Authorization` for `server`: its own credentials, or else the sandbox's `login`.
pub(crate) fn authorization(
    server: &ProxyServer,
    login: Option<HeaderValue>,
) -> Option<HeaderValue> {
    let Some(Credentials { username, password }) = &server.credentials else { return login };
    format!("Basic {}", STANDARD.encode(format!("{username}:{password}"))).try_into().ok()
}

/// Returns the error for a proxy's 407. The sandbox is asked only if the proxy has no credentials.
pub(crate) fn login_required(server: &ProxyServer, headers: &http::HeaderMap) -> ProxyError {
    let challenges: Vec<_> = headers.get_all(header::PROXY_AUTHENTICATE).iter().cloned().collect();
    if server.credentials.is_none() && !challenges.is_empty() {
        return ProxyError::LoginRequired(challenges);
    }
    failed(
        Failure::TunnelRefused,
        format!("it answered {}", StatusCode::PROXY_AUTHENTICATION_REQUIRED),
    )
}

pub(crate) fn failed(failure: Failure, error: impl Display) -> ProxyError {
    ProxyError::Unreachable(failure, format!("upstream proxy: {error}"))
}
