//! Parses the URL of the operator's own HTTP or SOCKS5 proxy, and opens tunnels through it.

use std::{fmt, io, str::FromStr};

use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use glovebox_policy::network::{Destination, Host, PermittedAddr, PermittedName};
use http::{Request, header};
use http_body_util::Empty;
use hyper_util::rt::TokioIo;
use percent_encoding::percent_decode_str;
use tokio::net::TcpStream;
use tokio_socks::{TargetAddr, tcp::Socks5Stream};
use url::Url;

use crate::network::Stream;

/// This limit bounds the head of an HTTP upstream's answer.
const MAX_ANSWER_BYTES: usize = 64 * 1024;

/// A proxy that traffic is sent through. It never prints its credentials.
#[derive(Clone, PartialEq, Eq)]
pub struct Upstream {
    protocol: Protocol,
    address: Destination,
    credentials: Option<Credentials>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Protocol {
    Http,
    Socks5,
}

#[derive(Clone, PartialEq, Eq)]
struct Credentials {
    user: String,
    password: String,
}

/// The text is not an [`Upstream`]. The message leaves the text out, as it may hold a password.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "invalid upstream proxy: {0}; use http://[user:password@]host:port or socks5://[user:password@]host:port, \
     with credentials percent-encoded"
)]
pub struct InvalidUpstream(&'static str);

/// What an upstream is asked to connect to.
pub(crate) enum Target<'a> {
    Address(PermittedAddr),
    Name(&'a PermittedName),
}

impl Upstream {
    pub(crate) async fn connect(&self, target: Target<'_>) -> io::Result<Box<dyn Stream>> {
        let target = match target {
            Target::Address(address) => TargetAddr::Ip(address.socket_addr()),
            Target::Name(name) => TargetAddr::Domain(name.name().into(), name.port()),
        };
        let tunnel = async {
            let socket = match self.address.host() {
                Host::Name(name) => {
                    TcpStream::connect((name.as_str(), self.address.port())).await?
                }
                Host::Address(ip) => TcpStream::connect((*ip, self.address.port())).await?,
            };
            socket.set_nodelay(true)?;
            match self.protocol {
                Protocol::Http => self.http_tunnel(socket, target).await,
                Protocol::Socks5 => self.socks5_tunnel(socket, target).await,
            }
        };
        tunnel.await.map_err(|error| io::Error::other(format!("upstream proxy: {error}")))
    }

    /// Plain HTTP is tunnelled too. Were it forwarded, the upstream would resolve the name again, and a sandbox's
    /// request would travel with our credentials, which `TRACE` can echo.
    async fn http_tunnel(
        &self,
        socket: TcpStream,
        target: TargetAddr<'_>,
    ) -> io::Result<Box<dyn Stream>> {
        let authority = match target {
            TargetAddr::Ip(address) => address.to_string(),
            TargetAddr::Domain(name, port) => format!("{name}:{port}"),
        };
        let mut request = Request::connect(&authority).header(header::HOST, &authority);
        if let Some(Credentials { user, password }) = &self.credentials {
            let token = STANDARD.encode(format!("{user}:{password}"));
            request = request.header(header::PROXY_AUTHORIZATION, format!("Basic {token}"));
        }
        let request = request.body(Empty::<Bytes>::new()).map_err(io::Error::other)?;
        let (mut sender, connection) = hyper::client::conn::http1::Builder::new()
            .title_case_headers(true)
            .max_header_size(MAX_ANSWER_BYTES)
            .handshake(TokioIo::new(socket))
            .await
            .map_err(io::Error::other)?;
        let exchange = async {
            let response = sender.send_request(request).await.map_err(io::Error::other)?;
            if !response.status().is_success() {
                return Err(io::Error::other(format!("it answered {}", response.status())));
            }
            hyper::upgrade::on(response).await.map_err(io::Error::other)
        };
        let drive = async { connection.with_upgrades().await.map_err(io::Error::other) };
        let (tunnel, ()) = tokio::try_join!(exchange, drive)?;
        Ok(Box::new(TokioIo::new(tunnel)))
    }

    async fn socks5_tunnel(
        &self,
        socket: TcpStream,
        target: TargetAddr<'_>,
    ) -> io::Result<Box<dyn Stream>> {
        let tunnel = match &self.credentials {
            Some(Credentials { user, password }) => {
                Socks5Stream::connect_with_password_and_socket(socket, target, user, password).await
            }
            None => Socks5Stream::connect_with_socket(socket, target).await,
        };
        Ok(Box::new(tunnel.map_err(io::Error::other)?.into_inner()))
    }
}

impl Credentials {
    fn of(url: &Url, protocol: Protocol) -> Result<Option<Self>, InvalidUpstream> {
        if url.username().is_empty() && url.password().is_none() {
            return Ok(None);
        }
        let decode = |text| match percent_decode_str(text).decode_utf8() {
            Ok(text) => Ok(text.into_owned()),
            Err(_) => Err(InvalidUpstream("the credentials are not UTF-8")),
        };
        let user = decode(url.username())?;
        let password = decode(url.password().unwrap_or_default())?;
        match protocol {
            Protocol::Http if user.contains(':') => {
                Err(InvalidUpstream("an HTTP user name cannot hold a colon"))
            }
            Protocol::Socks5
                if [&user, &password].iter().any(|part| !(1..=255).contains(&part.len())) =>
            {
                Err(InvalidUpstream("a SOCKS5 user name and password take 1 to 255 bytes each"))
            }
            _ => Ok(Some(Self { user, password })),
        }
    }
}

impl FromStr for Upstream {
    type Err = InvalidUpstream;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let url = Url::parse(text).map_err(|_| InvalidUpstream("not a URL"))?;
        let protocol = match url.scheme() {
            "http" => Protocol::Http,
            "socks5" => Protocol::Socks5,
            _ => return Err(InvalidUpstream("unknown scheme")),
        };
        if !matches!(url.path(), "" | "/") || url.query().is_some() || url.fragment().is_some() {
            return Err(InvalidUpstream("nothing may follow the port"));
        }
        let address =
            Destination::parse(url.host_str().unwrap_or_default(), url.port_or_known_default())
                .map_err(|_| InvalidUpstream("a host and a port are needed"))?;
        Ok(Self { protocol, address, credentials: Credentials::of(&url, protocol)? })
    }
}

impl fmt::Display for Upstream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = match self.protocol {
            Protocol::Http => "http",
            Protocol::Socks5 => "socks5",
        };
        // Some providers put their key in the user name, so that is hidden too.
        let credentials = if self.credentials.is_some() { "***@" } else { "" };
        write!(f, "{scheme}://{credentials}{}", self.address)
    }
}

impl fmt::Debug for Upstream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Upstream({self})")
    }
}
