//! Chooses and opens the path to a destination: from the host or from the client's machine, and
//! directly or through the proxy of a session or a context.

use std::net::IpAddr;
use std::sync::Arc;

use glovebox_policy::network::{
    Denial, Destination, Failure, Policy, ProxyProtocol, ProxyServer, ProxySettings, Rule, Verdict,
};
use glovebox_policy::scope::Reach;
use http::HeaderValue;

use crate::client_tunnel::ClientTunnel;
use crate::connector::Connected;
use crate::error::ProxyError;
use crate::session::Session;
use crate::upstream::{self, Upstream};

/// What a connection to an origin will carry.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Transport {
    /// Plain requests that the sandbox has sent to the proxy itself. An HTTP proxy gets them in
    /// that form too, because many refuse a tunnel to port 80.
    Forwarded,
    /// Whatever the sandbox sends through a tunnel.
    Tunnelled,
}

/// A proxy that a destination is reached through.
#[derive(Clone, Copy)]
pub(crate) struct Via<'a> {
    pub server: &'a ProxyServer,
    /// A context's proxy is the agent's choice, whereas the session's is its creator's.
    is_of_context: bool,
}

/// Where an open connection leads, so that it can be checked against rules that change.
#[derive(Clone, PartialEq)]
pub(crate) struct Path {
    pub destination: Place,
    pub proxy: Option<Place>,
    is_proxy_of_context: bool,
}

/// A destination or a proxy, and what the rules were applied to.
#[derive(Clone, PartialEq)]
pub(crate) struct Place {
    pub to: Destination,
    /// The address that the host has resolved the name to, if it has.
    address: Option<IpAddr>,
    is_exposed: bool,
}

impl<'a> Via<'a> {
    /// Returns the proxy for `to`. What a context's proxy bypasses still takes the session's.
    pub fn choose(
        session: &'a Session,
        of_context: Option<&'a ProxySettings>,
        to: &Destination,
        transport: Transport,
    ) -> Option<Self> {
        let is_plain_http = transport == Transport::Forwarded;
        let applying = |settings: Option<&'a ProxySettings>, is_of_context| {
            let settings = settings.filter(|own| !own.bypass.matches(to, is_plain_http))?;
            Some(Self { server: &settings.server, is_of_context })
        };
        applying(of_context, true).or_else(|| applying(session.routing.proxy.as_ref(), false))
    }

    /// Returns whether the proxy takes requests as they are, instead of opening a tunnel for them.
    pub fn forwards(self, transport: Transport) -> bool {
        transport == Transport::Forwarded && self.server.protocol != ProxyProtocol::Socks5
    }
}

impl Path {
    /// Returns the path to `to` as far as it is known without a look-up.
    pub fn unresolved(session: &Session, to: &Destination) -> Self {
        let is_exposed = session.routing.tunnel_to(to).is_some();
        let destination = Place { to: to.clone(), address: None, is_exposed };
        Self { destination, proxy: None, is_proxy_of_context: false }
    }

    /// Returns whether nobody whom the session's users have chosen can read the connection's bytes.
    pub fn is_direct(&self) -> bool {
        self.proxy.is_none() && !self.destination.is_exposed
    }

    /// Applies the present rules to every place on the path.
    pub fn check(&self, session: &Session) -> Result<(), Denial> {
        self.destination.check(session, &session.policy())?;
        let Some(proxy) = &self.proxy else { return Ok(()) };
        proxy.check(session, &policy_for_proxy(session, self.is_proxy_of_context))
    }
}

impl Place {
    fn check(&self, session: &Session, policy: &Policy) -> Result<(), Denial> {
        match self.is_exposed {
            true => policy.evaluate_exposed(&self.to, self.address),
            false => session.connector.reevaluate(policy, &self.to, self.address),
        }
    }
}

/// Connects to `to` itself.
pub(crate) async fn open(
    session: &Session,
    to: &Destination,
) -> Result<(Connected, Path), ProxyError> {
    let tunnel = session.routing.tunnel_to(to);
    let (connected, destination) = connect(session, &session.policy(), to, tunnel).await?;
    Ok((connected, Path { destination, proxy: None, is_proxy_of_context: false }))
}

/// Connects to `to` through a proxy. `login` is what the sandbox has sent to log in to that.
pub(crate) async fn open_via(
    session: &Session,
    via: Via<'_>,
    to: &Destination,
    transport: Transport,
    login: Option<HeaderValue>,
) -> Result<(Connected, Path), ProxyError> {
    let destination = evaluate_behind_proxy(session, to).await?;
    let (Connected { stream, address }, proxy) = connect_to_proxy(session, via).await?;
    let upstream = Upstream::start(via.server, stream, session.tls_with_own_roots()).await?;
    let stream = match via.forwards(transport) {
        true => upstream.into_stream(),
        false => upstream.tunnel(upstream::target_of(to), login).await?,
    };
    let path = Path { destination, proxy: Some(proxy), is_proxy_of_context: via.is_of_context };
    Ok((Connected { stream, address }, path))
}

async fn connect(
    session: &Session,
    policy: &Policy,
    to: &Destination,
    tunnel: Option<Arc<ClientTunnel>>,
) -> Result<(Connected, Place), ProxyError> {
    let connected = match &tunnel {
        Some(tunnel) => {
            policy.evaluate_exposed(to, None)?;
            let connected = Box::pin(tunnel.connect(to)).await?;
            policy.evaluate_exposed(to, connected.address.map(|address| address.ip()))?;
            connected
        }
        None => session.connector.connect(policy, &session.lookups, to).await?,
    };
    let address = connected.address.map(|address| address.ip());
    Ok((connected, Place { to: to.clone(), address, is_exposed: tunnel.is_some() }))
}

/// The proxy gets the name, because it may be the only one that can resolve it. A name that the host
/// can resolve must still lead to a permitted address.
async fn evaluate_behind_proxy(session: &Session, to: &Destination) -> Result<Place, ProxyError> {
    let mut place = Path::unresolved(session, to).destination;
    let policy = session.policy();
    if place.is_exposed {
        policy.evaluate_exposed(to, None)?;
        return Ok(place);
    }
    place.address = match session.connector.evaluate(&policy, &session.lookups, to).await {
        Ok(Verdict::Dial(addresses)) => addresses.first().map(|first| first.socket_addr().ip()),
        Ok(Verdict::Resolve(_)) | Err(ProxyError::Unreachable(Failure::NameNotResolved, _)) => None,
        Err(error) => return Err(error),
    };
    Ok(place)
}

async fn connect_to_proxy(
    session: &Session,
    via: Via<'_>,
) -> Result<(Connected, Place), ProxyError> {
    let proxy = &via.server.address;
    let connect_if_permitted = async {
        if via.is_of_context {
            // The proxy sees whatever is sent through it, so the scopes must trust it with anything.
            match session.scope.reach(proxy) {
                Reach::Open => session.scope.note_request(proxy),
                Reach::Closed(denial) => return Err(denial.into()),
                Reach::PerRequest => return Err(ProxyError::Denied(Rule::ScopeNoMatch.into())),
            }
        }
        let policy = policy_for_proxy(session, via.is_of_context);
        // Whoever has opened a tunnel could pose as the proxy, and be sent the session's credentials.
        let may_use_tunnel = via.is_of_context || via.server.credentials.is_none();
        let tunnel = session.routing.tunnel_to_proxy(proxy).filter(|_| may_use_tunnel);
        connect(session, &policy, proxy, tunnel).await
    };
    connect_if_permitted.await.map_err(|error| match error {
        ProxyError::Denied(Denial { rule, detail }) => {
            Denial { rule, detail: format!("its proxy {proxy} is denied: {detail}") }.into()
        }
        error => upstream::failed(Failure::ProxyUnreachable, error),
    })
}

fn policy_for_proxy(session: &Session, is_of_context: bool) -> Policy {
    if is_of_context { session.policy() } else { session.policy().without_session_allow() }
}
