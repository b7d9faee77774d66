//! Applies the network rules in order, and issues the permits that nothing else can make.

use std::{
    net::{IpAddr, SocketAddr},
    sync::Arc,
};

use super::{
    destination::{Destination, Host, LOCALHOST, is_localhost},
    pattern::Pattern,
    ranges::{Restriction, embedded_ipv4, restriction},
    rules::{Denial, OperatorRules, Rule, SessionRules},
};

/// An address that may be dialled. Only [`Policy`] makes one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PermittedAddr(SocketAddr);

impl PermittedAddr {
    /// Returns the address and port.
    pub fn socket_addr(self) -> SocketAddr {
        self.0
    }
}

/// A name that may be looked up. Only [`Policy`] makes one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PermittedName {
    name: String,
    port: u16,
}

impl PermittedName {
    /// Returns the name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Returns the port that the name was permitted for.
    pub fn port(&self) -> u16 {
        self.port
    }
}

/// What to do with a destination that was not denied.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Any of these addresses may be dialled.
    Dial(Vec<PermittedAddr>),
    /// This name must be resolved, and the answers given to [`Policy::evaluate_answers`].
    Resolve(PermittedName),
}

/// All the rules that bind one session.
#[derive(Clone, Debug)]
pub struct Policy {
    operator: Arc<OperatorRules>,
    own_listeners: Arc<[SocketAddr]>,
    session: Arc<SessionRules>,
}

/// One way of reaching a destination: the name that was asked for, if any, and one address of it.
#[derive(Clone, Copy)]
struct Route<'a> {
    name: Option<&'a str>,
    ip: IpAddr,
    port: u16,
}

impl Route<'_> {
    fn matches(self, pattern: &Pattern) -> bool {
        self.name.is_some_and(|name| pattern.matches_name(name, self.port))
            || pattern.matches_address(self.ip, self.port)
    }

    /// Denial also follows an address through a translating gateway; permission does not.
    fn is_denied_by(self, deny: &[Pattern]) -> bool {
        let translated = embedded_ipv4(self.ip).map(|ip| Route { ip, ..self });
        deny.iter().any(|pattern| {
            self.matches(pattern) || translated.is_some_and(|route| route.matches(pattern))
        })
    }
}

impl Policy {
    /// Combines the rules. `own_listeners` are the service's bound addresses, wildcard ones included.
    pub fn new(
        operator: Arc<OperatorRules>,
        own_listeners: &[SocketAddr],
        session: SessionRules,
    ) -> Self {
        Self { operator, own_listeners: own_listeners.into(), session: session.into() }
    }

    /// Returns the same session's policy under other rules of the operator's.
    pub fn with_operator_rules(&self, operator: Arc<OperatorRules>) -> Self {
        Self { operator, ..self.clone() }
    }

    /// Returns the policy for the proxy that the session was created with. The session's allow list
    /// names the sites of its task, and need not name that proxy too.
    pub fn without_session_allow(&self) -> Self {
        let session = SessionRules { allow: Vec::new(), deny: self.session.deny.clone() };
        Self { session: session.into(), ..self.clone() }
    }

    /// Evaluates a destination on the client's own network. The rules that protect the host's
    /// network do not apply there, but the deny lists and the session's allow list do.
    /// `address` is where the client says that it has connected, once it has.
    pub fn evaluate_exposed(
        &self,
        to: &Destination,
        address: Option<IpAddr>,
    ) -> Result<(), Denial> {
        let addresses: &[IpAddr] = match to.host() {
            Host::Name(name) if is_localhost(name) => &LOCALHOST,
            _ => address.as_slice(),
        };
        let listed = |list: &[Pattern]| list.iter().any(|one| one.matches_any(to, addresses));
        if listed(&self.operator.deny) {
            Err(Rule::OperatorDeny.into())
        } else if listed(&self.session.deny) {
            Err(Rule::SessionDeny.into())
        } else if !self.session.allow.is_empty() && !listed(&self.session.allow) {
            Err(Rule::SessionAllow.into())
        } else {
            Ok(())
        }
    }

    /// Evaluates a destination without a look-up. `host_addresses` are those of the host's
    /// interfaces.
    pub fn evaluate(
        &self,
        destination: &Destination,
        host_addresses: &[IpAddr],
    ) -> Result<Verdict, Denial> {
        let port = destination.port();
        match destination.host() {
            Host::Address(ip) => {
                self.evaluate_addresses(None, &[*ip], port, host_addresses).map(Verdict::Dial)
            }
            Host::Name(name) if is_localhost(name) => self
                .evaluate_addresses(Some(name), &LOCALHOST, port, host_addresses)
                .map(Verdict::Dial),
            Host::Name(name) => {
                self.evaluate_name(name, port)?;
                Ok(Verdict::Resolve(PermittedName { name: name.clone(), port }))
            }
        }
    }

    /// Evaluates every address that a name resolved to, and returns the permitted ones in the same
    /// order.
    ///
    /// The result is empty only if `answers` is.
    pub fn evaluate_answers(
        &self,
        name: &PermittedName,
        answers: &[IpAddr],
        host_addresses: &[IpAddr],
    ) -> Result<Vec<PermittedAddr>, Denial> {
        self.evaluate_addresses(Some(&name.name), answers, name.port, host_addresses)
    }

    /// An allowed address range does not count here: finding out whether a name falls in it would leak every name.
    fn evaluate_name(&self, name: &str, port: u16) -> Result<(), Rule> {
        let listed = |list: &[Pattern]| list.iter().any(|pattern| pattern.matches_name(name, port));
        if listed(&self.operator.deny) {
            Err(Rule::OperatorDeny)
        } else if listed(&self.session.deny) {
            Err(Rule::SessionDeny)
        } else if !self.operator.public && !listed(&self.operator.allow) {
            Err(Rule::Public)
        } else if !self.session.allow.is_empty() && !listed(&self.session.allow) {
            Err(Rule::SessionAllow)
        } else {
            Ok(())
        }
    }

    /// One forbidden address refuses the whole destination, or a denied host would be reached by its other address.
    /// An address that is merely not open is left out, so that allowing one family of a dual-stack host is enough.
    fn evaluate_addresses(
        &self,
        name: Option<&str>,
        addresses: &[IpAddr],
        port: u16,
        host_addresses: &[IpAddr],
    ) -> Result<Vec<PermittedAddr>, Denial> {
        let host_addresses: Vec<_> = host_addresses.iter().map(IpAddr::to_canonical).collect();
        let mut permitted = Vec::new();
        let mut first_closed = None;
        for ip in addresses {
            let route = Route { name, ip: ip.to_canonical(), port };
            self.check_not_forbidden(route, &host_addresses)?;
            match self.check_open(route, &host_addresses) {
                Ok(()) => permitted.push(PermittedAddr(SocketAddr::new(route.ip, port))),
                Err(rule) => first_closed = first_closed.or(Some(rule)),
            }
        }
        match first_closed {
            Some(rule) if permitted.is_empty() => Err(rule.into()),
            _ => Ok(permitted),
        }
    }

    fn check_not_forbidden(&self, route: Route, host_addresses: &[IpAddr]) -> Result<(), Rule> {
        let mut reached = [Some(route.ip), embedded_ipv4(route.ip)].into_iter().flatten();
        if reached.any(|ip| self.is_own_listener(ip, route.port, host_addresses)) {
            Err(Rule::OwnListener)
        } else if route.is_denied_by(&self.operator.deny) {
            Err(Rule::OperatorDeny)
        } else if route.is_denied_by(&self.session.deny) {
            Err(Rule::SessionDeny)
        } else {
            Ok(())
        }
    }

    /// Families are not told apart: a socket bound to `::` accepts IPv4 too.
    fn is_own_listener(&self, ip: IpAddr, port: u16, host_addresses: &[IpAddr]) -> bool {
        let is_local = ip.is_loopback() || host_addresses.contains(&ip);
        self.own_listeners.iter().filter(|listener| listener.port() == port).any(|listener| {
            let bound = listener.ip().to_canonical();
            // Linux connects the unspecified address to the local host.
            bound == ip || ip.is_unspecified() || (bound.is_unspecified() && is_local)
        })
    }

    fn check_open(&self, route: Route, host_addresses: &[IpAddr]) -> Result<(), Rule> {
        let allow = &self.operator.allow;
        match restriction(route.ip, host_addresses) {
            Some(closed) if !allow.iter().any(|pattern| opens(pattern, route, closed)) => {
                return Err(closed.rule);
            }
            None if !self.operator.public
                && !allow.iter().any(|pattern| route.matches(pattern)) =>
            {
                return Err(Rule::Public);
            }
            _ => {}
        }
        if self.session.allow.is_empty()
            || self.session.allow.iter().any(|pattern| route.matches(pattern))
        {
            Ok(())
        } else {
            Err(Rule::SessionAllow)
        }
    }
}

/// Returns whether an operator's pattern is specific enough to open a restricted address.
///
/// Whoever runs a name's DNS chooses its addresses, so wildcards open nothing here, and an exact
/// name opens only the stated ports on the kinds of address that a real service has.
fn opens(pattern: &Pattern, route: Route, closed: Restriction) -> bool {
    let by_address =
        pattern.lies_within(closed.range) && pattern.matches_address(route.ip, route.port);
    let by_name = matches!(closed.rule, Rule::Loopback | Rule::Private | Rule::HostAddress)
        && route.name.is_some_and(|name| pattern.names_service(name, route.port));
    let as_localhost = LOCALHOST.contains(&route.ip) && pattern.names_localhost(route.port);
    by_address || by_name || as_localhost
}
