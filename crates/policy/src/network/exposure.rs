//! Defines the addresses that a client lets its session reach through the client's own machine,
//! and what the two ends of its tunnel agree on.

use std::fmt;
use std::net::SocketAddr;
use std::str::FromStr;
use std::sync::Arc;

use super::decision::Policy;
use super::destination::Destination;
use super::pattern::{InvalidPattern, Pattern};
use super::rules::{OperatorRules, SessionRules};

/// The most patterns in one list, which travels in a URL.
const MAX_PATTERNS: usize = 64;

/// The header in which the client tells the address that it has connected to.
pub const ADDRESS_HEADER: &str = "glovebox-address";

/// The header in which the client tells why it could not connect, as a [`Failure`](super::Failure)'s code.
pub const FAILURE_HEADER: &str = "glovebox-failure";

/// How many bytes of one connection may be under way in the tunnel.
pub const STREAM_WINDOW: u32 = 512 << 10;

/// The tunnel has room for every connection of a session, so that stalled ones hold up no other.
pub const CONNECTION_WINDOW: u32 = 256 * STREAM_WINDOW;

/// A list of patterns, which open what they would in the operator's allow list.
#[derive(Clone, Debug, Default)]
pub struct Exposure(Vec<Pattern>);

impl Exposure {
    /// Returns the list's patterns.
    pub fn patterns(&self) -> &[Pattern] {
        &self.0
    }

    /// Returns the rules of a machine that opens only this list, and never its `own_listeners`.
    pub fn policy(&self, own_listeners: &[SocketAddr]) -> Policy {
        let rules = OperatorRules { public: false, allow: self.0.clone(), deny: Vec::new() };
        Policy::new(Arc::new(rules), own_listeners, SessionRules::default())
    }

    /// Returns whether `to` is on the list, as far as its spelling tells.
    pub fn covers(&self, to: &Destination) -> bool {
        self.policy(&[]).evaluate(to, &[]).is_ok()
    }
}

impl FromStr for Exposure {
    type Err = String;

    fn from_str(list: &str) -> Result<Self, String> {
        let texts = list.split(',').map(str::trim).filter(|text| !text.is_empty());
        if texts.clone().count() > MAX_PATTERNS {
            return Err(format!("at most {MAX_PATTERNS} addresses can be exposed"));
        }
        let patterns = texts.map(str::parse).collect::<Result<_, InvalidPattern>>();
        patterns.map(Self).map_err(|error| error.to_string())
    }
}

impl fmt::Display for Exposure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(Pattern::to_string).collect::<Vec<_>>().join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_opens_only_what_it_names() {
        for (list, covered, other) in [
            ("127.0.0.1:3000", "localhost:3000", "localhost:3001"),
            ("localhost:3000", "[::1]:3000", "127.0.0.2:3000"),
            ("localhost", "app.localhost:9", "10.0.0.1:9"),
            ("dev.test:443, 10.0.0.1:80", "10.0.0.1:80", "dev.test:80"),
            ("*", "a.test:80", "127.0.0.1:80"),
        ] {
            let exposure: Exposure = list.parse().unwrap();
            let covers = |to| exposure.covers(&Destination::parse(to, None).unwrap());
            assert!(covers(covered) && !covers(other), "{list}");
        }
    }
}
