//! The operator's settings, and the state that all connections of one session share.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use glovebox_policy::network::{Denial, Destination, OperatorRules, Policy, Rule, SessionRules};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    sync::{Semaphore, watch},
};

use crate::{
    connection::{self, Admission},
    connector::{Connector, MAX_SESSION_LOOKUPS, Refusal},
    network::{Dialer, Resolver, SystemNetwork},
    pace::Pace,
    secrets::Secrets,
    tls::Authority,
    upstream::Upstream,
};

/// How many connections beyond the limit may wait to be told so. Any more are closed unread.
const MAX_EXCESS_CONNECTIONS: usize = 32;

/// What the operator configures.
#[derive(Clone)]
pub struct Settings {
    /// What sandboxes trust. Without it, no secret is swapped in.
    pub authority: Option<Arc<Authority>>,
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
            authority: None,
            own_listeners: Vec::new(),
            upstream: None,
            upstream_resolves: false,
            connect_timeout: Duration::from_secs(15),
            max_connections: 256,
        }
    }
}

/// What binds one session.
pub struct Terms {
    /// The operator's rules. When they change, connections that they now deny are closed.
    pub operator: watch::Receiver<Arc<OperatorRules>>,
    /// How the session narrows them.
    pub rules: SessionRules,
    /// Its secrets, if it has any.
    pub secrets: Option<Arc<dyn Secrets>>,
}

/// Hears of a session's requests, and of those that did not get through. Its methods must not block.
pub trait Observer: Send + Sync {
    /// A request has come.
    fn requested(&self) {}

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
    authority: Option<Arc<Authority>>,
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
            authority: settings.authority,
            own_listeners: settings.own_listeners.into(),
            max_connections: settings.max_connections.min(Semaphore::MAX_PERMITS),
        }
    }

    /// Makes the proxy of one session.
    pub fn proxy(&self, terms: Terms, observer: Arc<dyn Observer>) -> Proxy {
        let Terms { operator, rules, secrets } = terms;
        let keeper = secrets.zip(self.authority.clone());
        let policy = Policy::new(Arc::clone(&operator.borrow()), &self.own_listeners, rules);
        Proxy(Arc::new(Session {
            policy,
            operator,
            keeper: keeper.map(|(secrets, authority)| Keeper { secrets, authority }),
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
                session.observer.requested();
                session.denied(None, &Rule::Connections.into());
            }
        }
    }
}

/// What a session that has secrets needs for them.
pub(crate) struct Keeper {
    pub secrets: Arc<dyn Secrets>,
    pub authority: Arc<Authority>,
}

pub(crate) struct Session {
    policy: Policy,
    pub operator: watch::Receiver<Arc<OperatorRules>>,
    pub keeper: Option<Keeper>,
    pub connector: Arc<Connector>,
    pub lookups: Arc<Semaphore>,
    pub pace: Pace,
    connections: Semaphore,
    excess_connections: Semaphore,
    pub observer: Arc<dyn Observer>,
}

impl Session {
    /// The rules as they are now.
    pub fn policy(&self) -> Policy {
        self.policy.under(Arc::clone(&self.operator.borrow()))
    }

    /// Reports a refusal that no response can tell of.
    pub fn report(&self, destination: &Destination, refusal: &Refusal) {
        match refusal {
            Refusal::Denied(denial) => drop(self.denied(Some(destination), denial)),
            Refusal::Failed(detail) => self.failed(destination, detail),
        }
    }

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
