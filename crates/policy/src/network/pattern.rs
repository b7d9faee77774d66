//! Defines one entry of an allow or deny list: its syntax and what it matches.

use std::{
    fmt,
    net::{IpAddr, Ipv6Addr},
    ops::RangeInclusive,
    str::FromStr,
};

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use super::destination::{
    Destination, Host, LOCALHOST, is_below, is_localhost, parse_port, split_port,
};

/// How much of a refused pattern its error repeats.
const MAX_QUOTED_CHARS: usize = 80;

/// A set of hosts and ports: `host`, `*.domain`, `*`, an address or a CIDR range, with optional `:PORT` or `:LOW-HIGH`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Pattern {
    hosts: Hosts,
    ports: Option<RangeInclusive<u16>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Hosts {
    Any,
    Name(String),
    Below(String),
    Range(IpNet),
}

/// The text is not a [`Pattern`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "{0:?} is not a network pattern; use a host (example.com), *.domain, *, an address (192.0.2.1, [2001:db8::1]) \
     or a CIDR range (10.0.0.0/8), each with an optional :PORT or :LOW-HIGH"
)]
pub struct InvalidPattern(String);

impl Pattern {
    fn covers_port(&self, port: u16) -> bool {
        self.ports.as_ref().is_none_or(|ports| ports.contains(&port))
    }

    /// Returns whether this pattern matches `to`, or one of its `addresses`.
    pub fn matches_any(&self, to: &Destination, addresses: &[IpAddr]) -> bool {
        self.matches(to) || addresses.iter().any(|ip| self.matches_address(*ip, to.port()))
    }

    /// Returns whether this matches a destination as it is spelled, with no look-up.
    pub fn matches(&self, to: &Destination) -> bool {
        match to.host() {
            Host::Name(name) => self.matches_name(name, to.port()),
            Host::Address(ip) => self.matches_address(*ip, to.port()),
        }
    }

    /// Returns whether a cookie of `domain` would be sent to any host that this matches. A leading dot
    /// includes the hosts below the domain.
    pub fn receives_cookies_of(&self, domain: &str) -> bool {
        let Some(host) = Host::parse(domain.trim_start_matches('.')) else { return false };
        let covers =
            |name: &str, own: &str| name == own || (domain.starts_with('.') && is_below(name, own));
        match (&self.hosts, &host) {
            (Hosts::Any, _) => true,
            (Hosts::Name(name), Host::Name(own)) => covers(name, own),
            (Hosts::Below(name), Host::Name(own)) => {
                is_below(own, name) || (domain.starts_with('.') && covers(name, own))
            }
            (Hosts::Range(range), Host::Address(ip)) => range.contains(ip),
            _ => false,
        }
    }

    pub(crate) fn is_one_host(&self) -> bool {
        match &self.hosts {
            Hosts::Any | Hosts::Below(_) => false,
            Hosts::Name(_) => true,
            Hosts::Range(range) => range.prefix_len() == range.max_prefix_len(),
        }
    }

    /// Returns what this pattern, which names one host, has in common with `other`.
    pub(super) fn overlap(&self, other: &Self) -> Option<Self> {
        let ports = match (&self.ports, &other.ports) {
            (Some(own), Some(others)) => {
                Some(*own.start().max(others.start())..=*own.end().min(others.end()))
            }
            (own, others) => own.clone().or(others.clone()),
        };
        let any_port = ports.as_ref().map_or(0, |ports| *ports.start());
        let is_named = match &self.hosts {
            Hosts::Name(name) => other.matches_name(name, any_port),
            Hosts::Range(range) => other.matches_address(range.addr(), any_port),
            Hosts::Any | Hosts::Below(_) => false,
        };
        (is_named && self.covers_port(any_port)).then(|| Self { hosts: self.hosts.clone(), ports })
    }

    pub(super) fn matches_name(&self, name: &str, port: u16) -> bool {
        self.covers_port(port)
            && match &self.hosts {
                Hosts::Any => true,
                Hosts::Name(own) => own == name,
                Hosts::Below(domain) => is_below(name, domain),
                Hosts::Range(_) => false,
            }
    }

    pub(super) fn matches_address(&self, ip: IpAddr, port: u16) -> bool {
        self.covers_port(port)
            && match &self.hosts {
                Hosts::Any => true,
                Hosts::Range(range) => range.contains(&ip),
                Hosts::Name(_) | Hosts::Below(_) => false,
            }
    }

    /// Returns whether this spells out both the name and a port.
    pub(super) fn names_service(&self, name: &str, port: u16) -> bool {
        self.ports.is_some()
            && matches!(self.hosts, Hosts::Name(_))
            && self.matches_name(name, port)
    }

    /// Returns whether this matches addresses inside `outer` and nothing else.
    pub(super) fn lies_within(&self, outer: IpNet) -> bool {
        matches!(&self.hosts, Hosts::Range(range) if outer.contains(range))
    }

    /// Returns whether this covers `port` under any spelling of localhost.
    pub(super) fn names_localhost(&self, port: u16) -> bool {
        self.covers_port(port)
            && match &self.hosts {
                Hosts::Any => false,
                Hosts::Name(name) | Hosts::Below(name) => is_localhost(name),
                Hosts::Range(range) => LOCALHOST.iter().any(|ip| *range == IpNet::from(*ip)),
            }
    }

    fn parse(text: &str) -> Option<Self> {
        // The last group of a bare IPv6 address would otherwise be read as a port.
        if let Ok(ip) = text.parse::<Ipv6Addr>() {
            return Some(Self { hosts: Hosts::Range(ip.to_canonical().into()), ports: None });
        }
        let (hosts, ports) = match split_port(text) {
            (_, Some(tail)) if tail.contains('/') => (text, None),
            parts => parts,
        };
        let ports = match ports {
            Some(ports) => Some(parse_ports(ports)?),
            None => None,
        };
        Some(Self { hosts: parse_hosts(hosts)?, ports })
    }
}

fn parse_ports(text: &str) -> Option<RangeInclusive<u16>> {
    let (low, high) = text.split_once('-').unwrap_or((text, text));
    Some(parse_port(low)?..=parse_port(high)?).filter(|ports| !ports.is_empty())
}

fn parse_hosts(text: &str) -> Option<Hosts> {
    if text == "*" {
        return Some(Hosts::Any);
    }
    if text.contains('/') {
        return parse_range(text).map(Hosts::Range);
    }
    match text.strip_prefix("*.") {
        Some(domain) => match Host::parse(domain)? {
            Host::Name(domain) => Some(Hosts::Below(domain)),
            Host::Address(_) => None,
        },
        None => Some(match Host::parse(text)? {
            Host::Name(name) => Hosts::Name(name),
            Host::Address(ip) => Hosts::Range(ip.into()),
        }),
    }
}

fn parse_range(text: &str) -> Option<IpNet> {
    let text = unbracket(text);
    let (address, prefix) = text.split_once('/')?;
    // A range is parsed strictly, unlike a host: a browser reads `10/8` as 0.0.0.10, which is not
    // what its writer meant.
    let written: IpAddr = unbracket(address).parse().ok()?;
    let prefix: u8 = prefix.parse().ok()?;
    let ip = written.to_canonical();
    let prefix = if ip == written { prefix } else { prefix.checked_sub(96)? };
    Some(IpNet::new(ip, prefix).ok()?.trunc())
}

fn unbracket(text: &str) -> &str {
    text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(text)
}

impl FromStr for Pattern {
    type Err = InvalidPattern;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::parse(text)
            .ok_or_else(|| InvalidPattern(text.chars().take(MAX_QUOTED_CHARS).collect()))
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.hosts {
            Hosts::Any => f.write_str("*")?,
            Hosts::Name(name) => f.write_str(name)?,
            Hosts::Below(domain) => write!(f, "*.{domain}")?,
            Hosts::Range(range) if range.prefix_len() == range.max_prefix_len() => {
                Host::Address(range.addr()).fmt(f)?
            }
            Hosts::Range(IpNet::V6(range)) if self.ports.is_some() => write!(f, "[{range}]")?,
            Hosts::Range(range) => write!(f, "{range}")?,
        }
        match &self.ports {
            None => Ok(()),
            Some(ports) if ports.start() == ports.end() => write!(f, ":{}", ports.start()),
            Some(ports) => write!(f, ":{}-{}", ports.start(), ports.end()),
        }
    }
}

impl TryFrom<String> for Pattern {
    type Error = InvalidPattern;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> Self {
        pattern.to_string()
    }
}
