//! Opens a connection from the host: checks the name, resolves it, checks the answers and dials.

use std::net::{IpAddr, SocketAddr};
use std::{io, sync::Arc, time::Duration};

use glovebox_policy::network::{
    Denial, Destination, Failure, PermittedAddr, PermittedName, Policy, ProxyServer, Verdict,
};
use tokio::{net::TcpStream, sync::Semaphore, task::spawn_blocking, time::timeout};
use tokio_socks::TargetAddr;

use crate::{
    error::ProxyError,
    happy_eyeballs::first_to_connect,
    network::{Dialer, Resolver, Stream},
    settings::Settings,
    tls::server_name_of,
    tls_client::TlsClient,
    upstream::{self, Upstream},
};

/// The most look-ups in flight for one session, so that slow names of one cannot take every thread.
pub(crate) const MAX_SESSION_LOOKUPS: usize = 16;

/// The most look-ups in flight for the whole service, which leaves most of tokio's blocking threads
/// to other work.
const MAX_LOOKUPS: usize = 128;

/// An open connection.
pub(crate) struct Connected {
    pub stream: Box<dyn Stream>,
    /// The address at its other end, or `None` if that is not known.
    pub address: Option<SocketAddr>,
}

pub(crate) struct Connector {
    /// This client trusts the host's authorities and the operator's.
    pub tls: TlsClient,
    resolver: Arc<dyn Resolver>,
    dialer: Arc<dyn Dialer>,
    upstream: Option<ProxyServer>,
    upstream_resolves: bool,
    timeout: Duration,
    lookups: Arc<Semaphore>,
}

impl Connector {
    pub fn new(settings: &Settings, resolver: Arc<dyn Resolver>, dialer: Arc<dyn Dialer>) -> Self {
        Self {
            tls: TlsClient::new(&settings.roots),
            resolver,
            dialer,
            upstream: settings.upstream.clone(),
            upstream_resolves: settings.upstream_resolves,
            timeout: settings.connect_timeout,
            lookups: Arc::new(Semaphore::new(MAX_LOOKUPS)),
        }
    }

    pub async fn connect(
        &self,
        policy: &Policy,
        session_lookups: &Arc<Semaphore>,
        to: &Destination,
    ) -> Result<Connected, ProxyError> {
        let addresses = match (self.evaluate(policy, session_lookups, to).await?, &self.upstream) {
            (Verdict::Dial(addresses), _) => addresses,
            (Verdict::Resolve(_), Some(upstream)) => {
                let stream = self.through(upstream, upstream::target_of(to)).await?;
                return Ok(Connected { stream, address: None });
            }
            (Verdict::Resolve(_), None) => Vec::new(),
        };
        let dial = async |address: PermittedAddr| {
            let stream = self.dial(address).await?;
            Ok(Connected { stream, address: Some(address.socket_addr()) })
        };
        first_to_connect(addresses, dial).await
    }

    /// Applies the rules to a destination and to its name's addresses. A name is left unresolved only if
    /// the operator's proxy resolves names.
    pub async fn evaluate(
        &self,
        policy: &Policy,
        session_lookups: &Arc<Semaphore>,
        to: &Destination,
    ) -> Result<Verdict, ProxyError> {
        let host_addresses = self.resolver.host_addresses().map_err(|error| {
            ProxyError::failed("could not list the host's own addresses", error)
        })?;
        match policy.evaluate(to, &host_addresses)? {
            Verdict::Resolve(name) if !(self.upstream_resolves && self.upstream.is_some()) => {
                let answers =
                    self.resolve(name.clone(), session_lookups).await.map_err(|error| {
                        let detail = format!("could not resolve the name: {error}");
                        ProxyError::Unreachable(Failure::NameNotResolved, detail)
                    })?;
                Ok(Verdict::Dial(policy.evaluate_answers(&name, &answers, &host_addresses)?))
            }
            verdict => Ok(verdict),
        }
    }

    /// Applies the rules without a look-up. `address` is what the name is known to lead to.
    pub fn reevaluate(
        &self,
        policy: &Policy,
        to: &Destination,
        address: Option<IpAddr>,
    ) -> Result<(), Denial> {
        let host_addresses = self.resolver.host_addresses().unwrap_or_default();
        match policy.evaluate(to, &host_addresses)? {
            Verdict::Dial(_) => Ok(()),
            Verdict::Resolve(name) => {
                policy.evaluate_answers(&name, address.as_slice(), &host_addresses).map(drop)
            }
        }
    }

    pub async fn in_time<T>(
        &self,
        attempt: impl Future<Output = Result<T, ProxyError>>,
    ) -> Result<T, ProxyError> {
        timeout(self.timeout, attempt).await.unwrap_or_else(|_| {
            let detail = format!("could not connect within {:?}", self.timeout);
            Err(ProxyError::Unreachable(Failure::TimedOut, detail))
        })
    }

    /// The system's resolver cannot be cancelled, so a look-up keeps its slots until it returns, even if abandoned.
    async fn resolve(
        &self,
        name: PermittedName,
        session_lookups: &Arc<Semaphore>,
    ) -> io::Result<Vec<IpAddr>> {
        let session_slot =
            Arc::clone(session_lookups).acquire_owned().await.map_err(io::Error::other)?;
        let service_slot =
            Arc::clone(&self.lookups).acquire_owned().await.map_err(io::Error::other)?;
        let resolver = Arc::clone(&self.resolver);
        spawn_blocking(move || {
            let _slots = (session_slot, service_slot);
            resolver.resolve(&name)
        })
        .await?
    }

    async fn dial(&self, address: PermittedAddr) -> Result<Box<dyn Stream>, ProxyError> {
        match &self.upstream {
            // To an upstream, loopback would mean its own machine, which is not what the operator allowed.
            Some(upstream) if !address.socket_addr().ip().is_loopback() => {
                self.through(upstream, TargetAddr::Ip(address.socket_addr())).await
            }
            _ => self.dialer.dial(address).await.map_err(ProxyError::not_connected),
        }
    }

    /// Opens a tunnel through the operator's proxy. Plain HTTP is tunnelled too, because that proxy
    /// would resolve the name of a forwarded request again.
    async fn through(
        &self,
        server: &ProxyServer,
        target: TargetAddr<'_>,
    ) -> Result<Box<dyn Stream>, ProxyError> {
        let host = server_name_of(server.address.host());
        let socket = TcpStream::connect((host, server.address.port())).await;
        let socket = socket.and_then(|socket| socket.set_nodelay(true).map(|()| socket));
        let socket = socket.map_err(|error| upstream::failed(Failure::ProxyUnreachable, error))?;
        let upstream = Upstream::start(server, Box::new(socket), &self.tls).await?;
        Box::pin(upstream.tunnel(target, None)).await.map_err(|error| match error {
            // A sandbox is never asked to log in to the operator's proxy.
            ProxyError::LoginRequired(_) => upstream::failed(Failure::TunnelRefused, error),
            error => error,
        })
    }
}
