//! Holds the state that all connections of one session share.

use std::sync::{Arc, OnceLock};

use glovebox_policy::network::{Denial, Destination, OperatorRules, Policy, Rule};
use glovebox_policy::scope::UsedRoute;
use tokio::sync::{Semaphore, watch};

use crate::{
    connector::Connector, error::ProxyError, routing::Routing, scope::ScopeConfig,
    secrets::Secrets, throttle::Throttle, tls_client::TlsClient,
};

/// Observes a session's requests, and those that did not get through. Its methods must not block.
pub trait Observer: Send + Sync {
    /// A request has come.
    fn requested(&self) {}

    /// A connection to a permitted destination has been made.
    fn reached(&self, _host: &str, _port: u16) {}

    /// A request of this kind has been let through.
    fn used(&self, _route: UsedRoute) {}

    /// A rule refused a request. Returns the request id to show to the client.
    fn denied(&self, refusal: Refusal) -> String;

    /// A scope that only watches would have refused a request, or held it for approval.
    fn would_stop(&self, _refusal: Refusal) {}

    /// A permitted destination could not be reached.
    fn failed(&self, host: &str, port: u16, detail: &str);
}

/// A request that a rule has refused.
#[derive(Clone, Copy)]
pub struct Refusal<'a> {
    /// The destination's host, which is empty if the connection was closed before it named one.
    pub host: &'a str,
    /// The destination's port, or 0.
    pub port: u16,
    /// The rule's name.
    pub rule: &'static str,
    /// The rule's reason, which has none of the sandbox's own words.
    pub detail: &'a str,
    /// What can be done about the denial, if the destination is known.
    pub advice: Option<&'a str>,
    /// The request's method and path, if the proxy has read them.
    pub request: Option<&'a str>,
}

pub(crate) struct Session {
    /// The rules as they were at the session's start.
    pub initial_policy: Policy,
    pub operator: watch::Receiver<Arc<OperatorRules>>,
    pub secrets: Option<Arc<dyn Secrets>>,
    pub scope: ScopeConfig,
    pub routing: Arc<Routing>,
    /// This client also trusts the session's own authorities.
    pub own_tls: OnceLock<TlsClient>,
    /// This has a permit for each byte of a body that may be held in memory.
    pub buffered_bytes: Arc<Semaphore>,
    pub connector: Arc<Connector>,
    pub lookups: Arc<Semaphore>,
    pub throttle: Throttle,
    pub connections: Arc<Semaphore>,
    pub excess_connections: Semaphore,
    pub observer: Arc<dyn Observer>,
}

impl Session {
    /// Returns the rules as they are now.
    pub fn policy(&self) -> Policy {
        self.initial_policy.with_operator_rules(Arc::clone(&self.operator.borrow()))
    }

    /// Reports a refusal that no response can tell of.
    pub fn report(&self, destination: &Destination, error: &ProxyError) {
        match error {
            ProxyError::Denied(denial) => drop(self.denied(Some(destination), denial, None)),
            error => self.failed(destination, error),
        }
    }

    pub fn has_secret_for(&self, to: &Destination) -> bool {
        self.secrets.as_ref().is_some_and(|secrets| secrets.covers(to))
    }

    /// Returns whether `to` may get a value that the session's users must not learn.
    pub fn has_credentials_for(&self, to: &Destination) -> bool {
        self.scope.sealed_for(to).is_some()
            || self.secrets.as_ref().is_some_and(|secrets| secrets.reveals_to(to))
    }

    /// Returns the client that verifies `to`. Whoever gives a session an authority could pose as any
    /// host, so that authority does not count for a host that gets credentials.
    pub fn tls_for(&self, to: &Destination) -> &TlsClient {
        if self.has_credentials_for(to) { &self.connector.tls } else { self.tls_with_own_roots() }
    }

    pub fn tls_with_own_roots(&self) -> &TlsClient {
        self.own_tls.get_or_init(|| self.connector.tls.with_roots(&self.routing.authorities))
    }

    /// Returns the rule that refuses an intercepted tunnel to `to`, in which another host is named.
    pub fn wrong_host_rule(&self, to: &Destination) -> Rule {
        if self.has_secret_for(to) { Rule::SecretHost } else { Rule::ScopeProtocol }
    }

    /// Reports a denial and returns its request id.
    pub fn denied(
        &self,
        to: Option<&Destination>,
        denial: &Denial,
        request: Option<&str>,
    ) -> String {
        self.throttle.spend();
        if let Some(to) = to {
            self.routing.outcomes.update(to, |outcome| {
                outcome.was_denied = true;
                outcome.failure = None;
            });
        }
        let host = &to.map(|to| to.host().to_string()).unwrap_or_default();
        let port = to.map_or(0, Destination::port);
        let Denial { rule, detail } = denial;
        let advice = to.map(|to| crate::responses::advice(*rule, to));
        let advice = advice.as_deref();
        self.observer.denied(Refusal { host, port, rule: rule.as_str(), detail, advice, request })
    }

    pub fn would_stop(&self, to: &Destination, Denial { rule, detail }: &Denial, request: &str) {
        self.observer.would_stop(Refusal {
            host: &to.host().to_string(),
            port: to.port(),
            rule: rule.as_str(),
            detail,
            advice: None,
            request: Some(request),
        });
    }

    pub fn failed(&self, to: &Destination, error: &ProxyError) {
        self.throttle.spend();
        let failure = match error {
            ProxyError::Unreachable(failure, _) => Some(*failure),
            _ => None,
        };
        self.routing.outcomes.update(to, |outcome| outcome.failure = failure);
        self.observer.failed(&to.host().to_string(), to.port(), &error.to_string());
    }
}
