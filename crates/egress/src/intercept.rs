//! Intercepts a tunnel, so that its requests can be read.

use std::time::Duration;

use glovebox_policy::network::{Destination, Host, Rule};
use glovebox_policy::scope::UsedRoute;
use rustls::server::Acceptor;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::time::timeout;
use tokio_rustls::LazyConfigAcceptor;

use crate::dialing::Dialing;
use crate::error::ProxyError;
use crate::network::Stream;
use crate::session::Session;
use crate::tls::HTTP2;

/// The first byte of a TLS handshake.
const HANDSHAKE: u8 = 0x16;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(30);

/// The two ends of a tunnel.
pub(crate) struct Ends {
    pub client: Box<dyn Stream>,
    pub origin: Box<dyn Stream>,
}

/// Says what becomes of a tunnel that does not carry HTTP.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Interception {
    /// Such a tunnel is refused.
    Required,
    /// Such a tunnel is carried unread, and gets no secret.
    IfHttp,
}

/// What a tunnel has turned out to carry.
pub(crate) enum Opened {
    /// The tunnel carries HTTP, which `client` now gives in the clear.
    Http { client: Box<dyn Stream>, is_tls: bool, is_http2: bool },
    /// The tunnel carries something else.
    Other(Ends),
    /// The tunnel has closed unused, as one that a browser opens in advance may.
    Closed,
}

/// Waits for the first bytes, and answers as the host if they begin TLS.
pub(crate) async fn open(
    dialing: &Dialing,
    to: &Destination,
    client: Box<dyn Stream>,
    origin: Option<Box<dyn Stream>>,
    interception: Interception,
) -> Result<Opened, ProxyError> {
    let mut client = BufReader::new(client);
    let mut origin = origin.map(BufReader::new);
    let origin_speaks =
        async { Some(origin.as_mut()?.fill_buf().await.is_ok_and(|bytes| !bytes.is_empty())) };
    let mut has_origin_spoken = false;
    let first = tokio::select! {
        bytes = client.fill_buf() => bytes.ok().and_then(|bytes| bytes.first().copied()),
        Some(has_spoken) = origin_speaks => {
            has_origin_spoken = has_spoken;
            None
        }
    };
    let client: Box<dyn Stream> = Box::new(client);
    let origin = origin.map(|origin| Box::new(origin) as Box<dyn Stream>);
    match (first, interception, origin) {
        (Some(HANDSHAKE), _, origin) => {
            dialing.keep_spare(origin);
            let late = |_| broken(std::io::ErrorKind::TimedOut.into());
            timeout(HANDSHAKE_TIMEOUT, accept(dialing, to, client)).await.map_err(late)?
        }
        // WebSockets, and Node's `fetch`, send plain HTTP through a tunnel too.
        (Some(b'A'..=b'Z'), _, origin) if reads_plain_http(&dialing.session, to, interception) => {
            dialing.keep_spare(origin);
            Ok(Opened::Http { client, is_tls: false, is_http2: false })
        }
        (_, Interception::IfHttp, Some(origin)) => {
            if first.is_some() || has_origin_spoken {
                dialing.session.observer.used(UsedRoute::unread(to));
            }
            Ok(Opened::Other(Ends { client, origin }))
        }
        (None, ..) => Ok(Opened::Closed),
        (Some(_), ..) => Err(ProxyError::Denied(Rule::ScopeProtocol.into())),
    }
}

/// A secret goes without TLS only to loopback, so elsewhere it gives no reason to read plain HTTP.
fn reads_plain_http(session: &Session, to: &Destination, interception: Interception) -> bool {
    interception == Interception::Required || to.is_loopback() || session.scope.is_watched(to)
}

async fn accept(
    dialing: &Dialing,
    to: &Destination,
    client: Box<dyn Stream>,
) -> Result<Opened, ProxyError> {
    let no_authority = Rule::ScopeProtocol.because("the proxy has no certificate authority");
    let authority = dialing.authority.as_ref().ok_or(no_authority)?;
    let start = LazyConfigAcceptor::new(Acceptor::default(), client).await.map_err(broken)?;
    let wanted = match to.host() {
        Host::Name(name) => Some(name.as_str()),
        Host::Address(_) => None,
    };
    if start.client_hello().server_name().map(|name| name.trim_end_matches('.')) != wanted {
        return Err(ProxyError::Denied(dialing.session.wrong_host_rule(to).into()));
    }
    let config =
        authority.as_host(to.host()).map_err(|error| ProxyError::Failed(error.to_string()))?;
    let client = start.into_stream(config).await.map_err(broken)?;
    let is_http2 = client.get_ref().1.alpn_protocol() == Some(HTTP2);
    Ok(Opened::Http { client: Box::new(client), is_tls: true, is_http2 })
}

fn broken(error: std::io::Error) -> ProxyError {
    ProxyError::failed("the sandbox did not finish its TLS handshake", error)
}
