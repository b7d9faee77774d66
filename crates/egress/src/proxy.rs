//! The operator's settings, and the state that all connections of one session share.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use glovebox_policy::network::{Denial, Destination, OperatorRules, Policy, Rule, SessionRules};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    sync::Semaphore,
};

use crate::{
    connection::{self, Admission},
    connector::{Connector, MAX_SESSION_LOOKUPS},
    network::{Dialer, Resolver, SystemNetwork},
    pace::Pace,
    upstream::Upstream,
};

/// How many connections beyond the limit may wait to be told so. Any more are closed unread.
const MAX_EXCESS_CONNECTIONS: usize = 32;

/// What the operator configures.
#[derive(Clone, Debug)]
pub struct Settings {
    /// What any session may reach.
    pub rules: OperatorRules,
    /// The addresses that the service listens on, with their real ports. No session can reach them.
    pub own_listeners: Vec<SocketAddr>,
    /// A proxy to send everything through, except loopback.
    pub upstream: Option<Upstream>,
    /// Hand names to the upstream unresolved. Address rules then apply only to literal addresses.
    pub upstream_resolves: bool,
    /// The deadline for resolving and connecting together.
    pub connect_timeout: Duration,
    /// The most connections that one session may have open.
    pub max_connections: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            rules: OperatorRules::default(),
            own_listeners: Vec::new(),
            upstream: None,
            upstream_resolves: false,
            connect_timeout: Duration::from_secs(15),
            max_connections: 256,
        }
    }
}

/// Hears of a session's requests that did not get through. Its methods must not block.
pub trait Observer: Send + Sync {
    /// A rule refused a request. Returns the request id to show to the client.
    ///
    /// `host` is empty and `port` is 0 for a connection that was closed before it named a destination.
    fn denied(&self, host: &str, port: u16, rule: &'static str, detail: &str) -> String;

    /// A permitted destination could not be reached.
    fn failed(&self, host: &str, port: u16, detail: &str);
}

/// The service's way out, shared by all sessions.
#[derive(Clone)]
pub struct Egress {
    rules: Arc<OperatorRules>,
    own_listeners: Arc<[SocketAddr]>,
    max_connections: usize,
    connector: Arc<Connector>,
}

impl Egress {
    /// Uses the host's resolver and network.
    pub fn new(settings: Settings) -> Self {
        let system = Arc::new(SystemNetwork::default());
        Self::with_network(settings, system.clone(), system)
    }

    /// Uses the given resolver and dialer for destinations. An upstream proxy is still reached over the host's network.
    pub fn with_network(
        settings: Settings,
        resolver: Arc<dyn Resolver>,
        dialer: Arc<dyn Dialer>,
    ) -> Self {
        Self {
            connector: Arc::new(Connector::new(&settings, resolver, dialer)),
            rules: Arc::new(settings.rules),
            own_listeners: settings.own_listeners.into(),
            max_connections: settings.max_connections.min(Semaphore::MAX_PERMITS),
        }
    }

    /// Makes the proxy of one session.
    pub fn proxy(&self, rules: SessionRules, observer: Arc<dyn Observer>) -> Proxy {
        Proxy(Arc::new(Session {
            policy: Policy::new(Arc::clone(&self.rules), &self.own_listeners, rules),
            connector: Arc::clone(&self.connector),
            lookups: Arc::new(Semaphore::new(MAX_SESSION_LOOKUPS)),
            pace: Pace::new(),
            connections: Semaphore::new(self.max_connections),
            excess_connections: Semaphore::new(MAX_EXCESS_CONNECTIONS),
            observer,
        }))
    }
}

/// One session's proxy. Clones share its limits.
#[derive(Clone)]
pub struct Proxy(Arc<Session>);

impl Proxy {
    /// Serves one client connection to its end. Dropping the future closes every socket that belongs to it.
    pub fn serve<S>(&self, stream: S) -> impl Future<Output = ()> + Send + 'static + use<S>
    where
        S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    {
        let session = Arc::clone(&self.0);
        async move {
            if let Ok(_slot) = session.connections.try_acquire() {
                connection::serve(&session, Box::new(stream), Admission::Admitted).await;
            } else if let Ok(_slot) = session.excess_connections.try_acquire() {
                connection::serve(&session, Box::new(stream), Admission::OverLimit).await;
            } else if session.pace.has_room() {
                session.denied(None, &Rule::Connections.into());
            }
        }
    }
}

pub(crate) struct Session {
    pub policy: Policy,
    pub connector: Arc<Connector>,
    pub lookups: Arc<Semaphore>,
    pub pace: Pace,
    connections: Semaphore,
    excess_connections: Semaphore,
    observer: Arc<dyn Observer>,
}

impl Session {
    /// Reports a denial and returns its request id.
    pub fn denied(&self, destination: Option<&Destination>, denial: &Denial) -> String {
        self.pace.spend();
        let (host, port) =
            destination.map(|to| (to.host().to_string(), to.port())).unwrap_or_default();
        self.observer.denied(&host, port, denial.rule.as_str(), &denial.detail)
    }

    pub fn failed(&self, destination: &Destination, detail: &str) {
        self.pace.spend();
        self.observer.failed(&destination.host().to_string(), destination.port(), detail);
    }
}
