//! Defines the operator's settings.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use glovebox_policy::network::ProxyServer;
use rustls::pki_types::CertificateDer;

use crate::tls::Authority;

/// What the operator configures.
#[derive(Clone)]
pub struct Settings {
    /// The certificate authority that sandboxes trust. Without it, no TLS is intercepted.
    pub authority: Option<Arc<Authority>>,
    /// The authorities that the proxy trusts when it starts TLS itself.
    pub roots: Vec<CertificateDer<'static>>,
    /// The addresses that the service listens on, with their real ports. No session can reach them.
    pub own_listeners: Vec<SocketAddr>,
    /// A proxy to send everything through, except loopback.
    pub upstream: Option<ProxyServer>,
    /// Whether to hand names to the upstream unresolved. Address rules then apply only to literal
    /// addresses.
    pub upstream_resolves: bool,
    /// The deadline for resolving and connecting together.
    pub connect_timeout: Duration,
    /// The most connections that one session may have open.
    pub max_connections: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            authority: None,
            roots: Vec::new(),
            own_listeners: Vec::new(),
            upstream: None,
            upstream_resolves: false,
            connect_timeout: Duration::from_secs(15),
            max_connections: 256,
        }
    }
}
