//! Holds one session's ways to its destinations, besides the host's own network.

use std::sync::{Arc, Weak};

use async_trait::async_trait;
use glovebox_policy::network::{Destination, ProxySettings};
use parking_lot::Mutex;
use rustls::pki_types::CertificateDer;

use crate::client_tunnel::ClientTunnel;
use crate::network::Stream;
use crate::outcomes::Outcomes;

/// A session's proxy, authorities and tunnels. The default has none.
#[derive(Default)]
pub struct Routing {
    /// The latest outcome of connecting to each destination.
    pub outcomes: Outcomes,
    pub(crate) proxy: Option<ProxySettings>,
    pub(crate) authorities: Vec<CertificateDer<'static>>,
    tunnels: WeakList<ClientTunnel>,
    endpoints: WeakList<dyn Endpoint>,
}

/// Answers connections to one destination inside the server, so that they reach no network.
#[async_trait]
pub trait Endpoint: Send + Sync {
    /// Returns the destination that this answers for.
    fn destination(&self) -> &Destination;

    /// Serves one connection, from which any TLS has been removed.
    async fn serve(&self, stream: Box<dyn Stream>);
}

/// Lists things for as long as their owners keep them.
struct WeakList<T: ?Sized>(Mutex<Vec<Weak<T>>>);

impl Routing {
    /// Sends a session's traffic through `proxy`, and trusts `authorities` as well as the operator's.
    pub fn new(proxy: Option<ProxySettings>, authorities: Vec<CertificateDer<'static>>) -> Self {
        Self { proxy, authorities, ..Self::default() }
    }

    /// Uses `tunnel` for the destinations that it exposes, until it is dropped.
    pub fn add_tunnel(&self, tunnel: &Arc<ClientTunnel>) {
        self.tunnels.add(tunnel);
    }

    /// Gives `endpoint` the connections to its destination, until it is dropped.
    pub fn add_endpoint(&self, endpoint: &Arc<dyn Endpoint>) {
        self.endpoints.add(endpoint);
    }

    pub(crate) fn tunnel_to(&self, to: &Destination) -> Option<Arc<ClientTunnel>> {
        self.tunnels.newest(|tunnel| tunnel.exposure.covers(to))
    }

    /// A client that names a proxy on loopback means its own machine, which then checks that it has
    /// named that one.
    pub(crate) fn tunnel_to_proxy(&self, proxy: &Destination) -> Option<Arc<ClientTunnel>> {
        self.tunnel_to(proxy).or_else(|| self.tunnels.newest(|_| proxy.is_loopback()))
    }

    pub(crate) fn endpoint_at(&self, to: &Destination) -> Option<Arc<dyn Endpoint>> {
        self.endpoints.newest(|endpoint| endpoint.destination() == to)
    }
}

impl<T: ?Sized> WeakList<T> {
    fn add(&self, item: &Arc<T>) {
        let mut items = self.0.lock();
        items.retain(|item| item.strong_count() > 0);
        items.push(Arc::downgrade(item));
    }

    fn newest(&self, is_wanted: impl Fn(&T) -> bool) -> Option<Arc<T>> {
        self.0.lock().iter().rev().filter_map(Weak::upgrade).find(|item| is_wanted(item))
    }
}

impl<T: ?Sized> Default for WeakList<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}
