//! Makes each session's proxy, which admits its connections.

use std::{net::SocketAddr, sync::Arc};

use glovebox_policy::network::{OperatorRules, Policy, ProxySettings, Rule, SessionRules};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    sync::{Semaphore, watch},
};

use crate::{
    authorize::MAX_BUFFERED_BYTES,
    connection,
    connector::{Connector, MAX_SESSION_LOOKUPS},
    dialing::Dialing,
    network::{Dialer, Resolver, SystemNetwork},
    requests::Admission,
    routing::Routing,
    scope::ScopeConfig,
    secrets::Secrets,
    session::{Observer, Session},
    settings::Settings,
    throttle::Throttle,
    tls::Authority,
};

/// How many connections beyond the limit may wait to be told so. Any more are closed unread.
const MAX_EXCESS_CONNECTIONS: usize = 32;

/// The rules and secrets of one session's proxy.
pub struct ProxyConfig {
    /// The operator's rules. When they change, connections that they now deny are closed.
    pub operator: watch::Receiver<Arc<OperatorRules>>,
    /// How the session narrows the operator's rules.
    pub rules: SessionRules,
    /// The session's secrets, if it has any.
    pub secrets: Option<Arc<dyn Secrets>>,
    /// The session's scopes.
    pub scope: ScopeConfig,
    /// The session's own proxy, authorities and tunnels.
    pub routing: Arc<Routing>,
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
    /// Creates an egress that uses the host's resolver and network.
    pub fn new(settings: Settings) -> Self {
        let system = Arc::new(SystemNetwork::default());
        Self::with_network(settings, system.clone(), system)
    }

    /// Creates an egress that uses the given resolver and dialer for destinations. An upstream
    /// proxy is still reached over the host's network.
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
    pub fn proxy(&self, config: ProxyConfig, observer: Arc<dyn Observer>) -> Proxy {
        let ProxyConfig { operator, rules, secrets, scope, routing } = config;
        let policy = Policy::new(Arc::clone(&operator.borrow()), &self.own_listeners, rules);
        let session = Arc::new(Session {
            initial_policy: policy,
            operator,
            secrets: secrets.filter(|_| self.authority.is_some()),
            scope,
            routing,
            own_tls: Default::default(),
            buffered_bytes: Arc::new(Semaphore::new(MAX_BUFFERED_BYTES)),
            connector: Arc::clone(&self.connector),
            lookups: Arc::new(Semaphore::new(MAX_SESSION_LOOKUPS)),
            throttle: Throttle::new(),
            connections: Arc::new(Semaphore::new(self.max_connections)),
            excess_connections: Semaphore::new(MAX_EXCESS_CONNECTIONS),
            observer,
        });
        Proxy { session, authority: self.authority.clone() }
    }

    /// Returns the authority that this server's own sandboxes trust.
    pub fn authority(&self) -> Option<Arc<Authority>> {
        self.authority.clone()
    }
}

/// One session's proxy. Clones share its limits.
#[derive(Clone)]
pub struct Proxy {
    session: Arc<Session>,
    authority: Option<Arc<Authority>>,
}

impl Proxy {
    /// Returns the same proxy, for a sandbox that trusts `authority`.
    pub fn with_authority(&self, authority: Option<Arc<Authority>>) -> Self {
        Self { session: Arc::clone(&self.session), authority }
    }

    /// Serves one client connection to its end. Dropping the future closes every socket that belongs to it.
    ///
    /// `context_proxy` is the proxy of the browser context that has made the connection.
    pub fn serve<S>(
        &self,
        stream: S,
        context_proxy: Option<Arc<ProxySettings>>,
    ) -> impl Future<Output = ()> + Send + 'static + use<S>
    where
        S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    {
        let Self { session, authority } = self.clone();
        async move {
            let dialing = Dialing::new(Arc::clone(&session), authority, context_proxy);
            if let Ok(_slot) = session.connections.try_acquire() {
                connection::serve(dialing, Box::new(stream), Admission::Admitted).await;
            } else if let Ok(_slot) = session.excess_connections.try_acquire() {
                connection::serve(dialing, Box::new(stream), Admission::OverLimit).await;
            } else if session.throttle.has_room() {
                session.observer.requested();
                session.denied(None, &Rule::Connections.into(), None);
            }
        }
    }
}
