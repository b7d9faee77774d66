//! Intercepts a tunnel to a secret's host, so that its requests can be read.

use std::time::Duration;

use glovebox_policy::network::{Destination, Host, Rule};
use rustls::server::Acceptor;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    time::timeout,
};
use tokio_rustls::LazyConfigAcceptor;

use crate::{
    error::ProxyError,
    network::Stream,
    session::{Interceptor, Session},
};

/// The first byte of a TLS handshake.
const HANDSHAKE: u8 = 0x16;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(30);

/// The client's and the origin's ends of a tunnel.
pub(crate) type Ends = (Box<dyn Stream>, Box<dyn Stream>);

/// What a tunnel has turned out to carry.
pub(crate) enum TunnelProtocol {
    /// The tunnel carries HTTP, which its ends now give in the clear.
    Http { is_tls: bool },
    /// The tunnel carries something else, which gets no secret.
    Other,
}

/// Waits for the first bytes, and answers as the host if they begin TLS.
pub(crate) async fn open(
    Interceptor { authority, .. }: &Interceptor,
    session: &Session,
    to: &Destination,
    client: Box<dyn Stream>,
    origin: Box<dyn Stream>,
) -> Result<(TunnelProtocol, Ends), ProxyError> {
    let mut client = BufReader::new(client);
    let mut origin = BufReader::new(origin);
    let first = tokio::select! {
        bytes = client.fill_buf() => bytes.ok().and_then(|bytes| bytes.first().copied()),
        _ = origin.fill_buf() => None,
    };
    let client: Box<dyn Stream> = Box::new(client);
    let origin: Box<dyn Stream> = Box::new(origin);
    match first {
        Some(HANDSHAKE) => {}
        // Node's `fetch` sends plain HTTP through a tunnel too.
        Some(b'A'..=b'Z') if to.is_loopback() => {
            return Ok((TunnelProtocol::Http { is_tls: false }, (client, origin)));
        }
        _ => return Ok((TunnelProtocol::Other, (client, origin))),
    }
    let broken = |error| ProxyError::failed("the sandbox did not finish its TLS handshake", error);
    let handshakes = async {
        let start = LazyConfigAcceptor::new(Acceptor::default(), client).await.map_err(broken)?;
        let hello = start.client_hello();
        let wanted = match to.host() {
            Host::Name(name) => Some(name.as_str()),
            Host::Address(_) => None,
        };
        if hello.server_name().map(|name| name.trim_end_matches('.')) != wanted {
            return Err(ProxyError::Denied(Rule::SecretHost.into()));
        }
        let origin = session.connector.in_time(authority.secure(to, origin)).await?;
        let config =
            authority.as_host(to.host()).map_err(|error| ProxyError::Failed(error.to_string()));
        let client: Box<dyn Stream> = Box::new(start.into_stream(config?).await.map_err(broken)?);
        Ok((TunnelProtocol::Http { is_tls: true }, (client, origin)))
    };
    let late = |_| broken(std::io::ErrorKind::TimedOut.into());
    timeout(HANDSHAKE_TIMEOUT, handshakes).await.map_err(late)?
}
