//! Holds the state that all connections of one session share.

use std::sync::Arc;

use glovebox_policy::network::{Denial, Destination, OperatorRules, Policy};
use tokio::sync::{Semaphore, watch};

use crate::{
    connector::Connector, error::ProxyError, secrets::Secrets, throttle::Throttle, tls::Authority,
};

/// Observes a session's requests, and those that did not get through. Its methods must not block.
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

/// What the proxy needs to intercept a session's tunnels and swap its secrets in.
pub(crate) struct Interceptor {
    pub secrets: Arc<dyn Secrets>,
    pub authority: Arc<Authority>,
}

pub(crate) struct Session {
    /// The rules as they were at the session's start.
    pub initial_policy: Policy,
    pub operator: watch::Receiver<Arc<OperatorRules>>,
    pub interceptor: Option<Interceptor>,
    pub connector: Arc<Connector>,
    pub lookups: Arc<Semaphore>,
    pub throttle: Throttle,
    pub connections: Semaphore,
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
            ProxyError::Denied(denial) => drop(self.denied(Some(destination), denial)),
            ProxyError::Failed(detail) => self.failed(destination, detail),
        }
    }

    /// Reports a denial and returns its request id.
    pub fn denied(&self, destination: Option<&Destination>, denial: &Denial) -> String {
        self.throttle.spend();
        let (host, port) =
            destination.map(|to| (to.host().to_string(), to.port())).unwrap_or_default();
        self.observer.denied(&host, port, denial.rule.as_str(), &denial.detail)
    }

    pub fn failed(&self, destination: &Destination, detail: &str) {
        self.throttle.spend();
        self.observer.failed(&destination.host().to_string(), destination.port(), detail);
    }
}
