//! Opens a connection to a destination: checks the name, resolves it, checks the answers and dials.

use std::{io, net::IpAddr, sync::Arc, time::Duration};

use glovebox_policy::network::{
    Denial, Destination, PermittedAddr, PermittedName, Policy, Verdict,
};
use tokio::{sync::Semaphore, task::spawn_blocking, time::timeout};

use crate::{
    error::ProxyError,
    happy_eyeballs::first_to_connect,
    network::{Dialer, Resolver, Stream},
    settings::Settings,
    upstream::{Target, Upstream},
};

/// The most look-ups in flight for one session, so that slow names of one cannot take every thread.
pub(crate) const MAX_SESSION_LOOKUPS: usize = 16;

/// The most look-ups in flight for the whole service, which leaves most of tokio's blocking threads
/// to other work.
const MAX_LOOKUPS: usize = 128;

/// Where a connection leads.
#[derive(Clone, PartialEq)]
pub(crate) struct Route {
    pub destination: Destination,
    /// The address that was dialled, or `None` if the proxy has not resolved the name.
    address: Option<IpAddr>,
}

impl Route {
    pub fn unresolved(destination: &Destination) -> Self {
        Self { destination: destination.clone(), address: None }
    }
}

pub(crate) struct Connector {
    resolver: Arc<dyn Resolver>,
    dialer: Arc<dyn Dialer>,
    upstream: Option<Upstream>,
    upstream_resolves: bool,
    timeout: Duration,
    lookups: Arc<Semaphore>,
}

impl Connector {
    pub fn new(settings: &Settings, resolver: Arc<dyn Resolver>, dialer: Arc<dyn Dialer>) -> Self {
        Self {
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
        destination: &Destination,
    ) -> Result<(Box<dyn Stream>, Route), ProxyError> {
        let route = |address| Route { destination: destination.clone(), address };
        let not_connected = |error| ProxyError::failed("could not connect", error);
        let attempt = async {
            let host_addresses = self.resolver.host_addresses().map_err(|error| {
                ProxyError::failed("could not list the host's own addresses", error)
            })?;
            let addresses = match (policy.evaluate(destination, &host_addresses)?, &self.upstream) {
                (Verdict::Dial(addresses), _) => addresses,
                (Verdict::Resolve(name), Some(upstream)) if self.upstream_resolves => {
                    let stream = upstream.connect(Target::Name(&name)).await;
                    return Ok((stream.map_err(not_connected)?, route(None)));
                }
                (Verdict::Resolve(name), _) => {
                    let answers = self.resolve(name.clone(), session_lookups).await;
                    let answers = answers
                        .map_err(|error| ProxyError::failed("could not resolve the name", error))?;
                    policy.evaluate_answers(&name, &answers, &host_addresses)?
                }
            };
            let dial = async |address: PermittedAddr| {
                Ok((self.dial(address).await?, route(Some(address.socket_addr().ip()))))
            };
            first_to_connect(addresses, dial).await.map_err(not_connected)
        };
        self.in_time(attempt).await
    }

    /// Checks an open connection against rules that have changed.
    pub fn reevaluate(&self, policy: &Policy, route: &Route) -> Result<(), Denial> {
        let host_addresses = self.resolver.host_addresses().unwrap_or_default();
        match policy.evaluate(&route.destination, &host_addresses)? {
            Verdict::Dial(_) => Ok(()),
            Verdict::Resolve(name) => {
                policy.evaluate_answers(&name, route.address.as_slice(), &host_addresses).map(drop)
            }
        }
    }

    pub async fn in_time<T>(
        &self,
        attempt: impl Future<Output = Result<T, ProxyError>>,
    ) -> Result<T, ProxyError> {
        timeout(self.timeout, attempt).await.unwrap_or_else(|_| {
            Err(ProxyError::Failed(format!("could not connect within {:?}", self.timeout)))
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

    async fn dial(&self, address: PermittedAddr) -> io::Result<Box<dyn Stream>> {
        match &self.upstream {
            // To an upstream, loopback would mean its own machine, which is not what the operator allowed.
            Some(upstream) if !address.socket_addr().ip().is_loopback() => {
                upstream.connect(Target::Address(address)).await
            }
            _ => self.dialer.dial(address).await,
        }
    }
}
