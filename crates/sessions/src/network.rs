//! Joins a session's network options to its proxy, and what the proxy has met to its CDP clients.

use std::net::SocketAddr;
use std::sync::Arc;

use glovebox_api::Error;
use glovebox_api::network::SessionNetwork;
use glovebox_browser::NetworkFacts;
use glovebox_egress::{Certificate, Outcome, Routing, authorities_from_pem};
use glovebox_policy::network::Destination;

/// Each authority takes a run of `certutil` when its session starts.
const MAX_AUTHORITIES: usize = 16;
const MAX_PEM_BYTES: usize = 64 << 10;

/// This is what Chromium reports for a page that its own policy blocks.
const DENIED: &str = "net::ERR_BLOCKED_BY_ADMINISTRATOR";

/// Reads a session's own certificate authorities.
pub fn authorities(network: &SessionNetwork) -> Result<Vec<Certificate>, Error> {
    let mut all = Vec::new();
    let mut bytes = 0;
    for (index, pem) in network.ca_certs.iter().enumerate() {
        let invalid = |problem| Error::Invalid(format!("network.ca_certs[{index}]: {problem}"));
        all.extend(authorities_from_pem(pem).map_err(invalid)?);
        bytes += pem.len();
        if all.len() > MAX_AUTHORITIES || bytes > MAX_PEM_BYTES {
            return Err(invalid("a session takes at most 16 certificates, of 64 KiB in all"));
        }
    }
    Ok(all)
}

/// Makes the routing of a session whose options have been checked.
pub fn routing(network: &SessionNetwork) -> Arc<Routing> {
    Routing::new(network.proxy.clone(), authorities(network).unwrap_or_default()).into()
}

/// Tells a relay what a session's proxy has met.
pub struct ProxyFacts(pub Arc<Routing>);

impl ProxyFacts {
    fn outcome(&self, origin: &str) -> Option<Outcome> {
        Some(self.0.outcomes.get(&Destination::of_url(&origin.parse().ok()?)?))
    }
}

impl NetworkFacts for ProxyFacts {
    fn server_address(&self, origin: &str) -> Option<SocketAddr> {
        self.outcome(origin)?.address
    }

    fn cause(&self, origin: &str, reported: &str) -> Option<&'static str> {
        let outcome = self.outcome(origin)?;
        match reported {
            "net::ERR_EMPTY_RESPONSE" | "net::ERR_TUNNEL_CONNECTION_FAILED" => {
                Some(outcome.failure?.code())
            }
            "net::ERR_INVALID_RESPONSE" if outcome.was_denied => Some(DENIED),
            _ => None,
        }
    }
}
