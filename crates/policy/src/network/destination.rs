//! Parses a host and port into one canonical spelling, so that rules cannot be dodged by spelling
//! them another way.

use std::{
    fmt,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
};

const MAX_NAME_BYTES: usize = 253;
const MAX_LABEL_BYTES: usize = 63;

/// This limit bounds the work of IDNA mapping, which may shrink a name and so runs before the
/// name's own limit applies.
const MAX_SPELLING_BYTES: usize = 1024;

/// What `localhost` means, in the order it is dialled.
pub(super) const LOCALHOST: [IpAddr; 2] =
    [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];

/// A host as a browser's URL parser understands it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Host {
    /// A lower-case ASCII name without a trailing dot.
    Name(String),
    /// An address. An IPv4-mapped IPv6 address is held as IPv4.
    Address(IpAddr),
}

impl Host {
    pub(super) fn parse(text: &str) -> Option<Self> {
        if text.len() > MAX_SPELLING_BYTES {
            return None;
        }
        match url::Host::parse(text).ok()? {
            url::Host::Ipv4(ip) => Some(Self::Address(ip.into())),
            url::Host::Ipv6(ip) => Some(Self::Address(ip.to_canonical())),
            url::Host::Domain(name) => {
                let name = name.strip_suffix('.').unwrap_or(&name);
                (name.len() <= MAX_NAME_BYTES && name.split('.').all(is_label))
                    .then(|| Self::Name(name.to_owned()))
            }
        }
    }
}

/// URLs admit punctuation that resolvers and upstream proxies each read in their own way.
fn is_label(label: &str) -> bool {
    (1..=MAX_LABEL_BYTES).contains(&label.len())
        && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_'))
}

pub(super) fn is_below(name: &str, domain: &str) -> bool {
    name.strip_suffix(domain).is_some_and(|rest| rest.ends_with('.'))
}

pub(super) fn is_localhost(name: &str) -> bool {
    name == "localhost" || is_below(name, "localhost")
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => f.write_str(name),
            Self::Address(IpAddr::V4(ip)) => write!(f, "{ip}"),
            Self::Address(IpAddr::V6(ip)) => write!(f, "[{ip}]"),
        }
    }
}

/// What a sandbox asked to connect to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Destination {
    host: Host,
    port: u16,
}

/// The text is not a host and port.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the destination must be a host name or address with a port from 1 to 65535")]
pub struct InvalidDestination;

impl Destination {
    /// Parses `host:port`, or a bare host if there is a `default_port`.
    pub fn parse(authority: &str, default_port: Option<u16>) -> Result<Self, InvalidDestination> {
        let (host, port) = split_port(authority);
        let port = port.map_or(default_port, parse_port).ok_or(InvalidDestination)?;
        Ok(Self { host: Host::parse(host).ok_or(InvalidDestination)?, port })
    }

    /// Returns where a request for `url` goes, if that is a web address.
    pub fn of_url(url: &url::Url) -> Option<Self> {
        Self::parse(url.host_str()?, url.port_or_known_default()).ok()
    }

    /// Returns the host.
    pub fn host(&self) -> &Host {
        &self.host
    }

    /// Returns whether the destination is this machine's loopback, whatever any resolver says.
    pub fn is_loopback(&self) -> bool {
        match &self.host {
            Host::Name(name) => is_localhost(name),
            Host::Address(ip) => ip.is_loopback(),
        }
    }

    /// Returns whether a browser sends the cookies of `domain` here. A leading dot includes the hosts
    /// below the domain.
    pub fn receives_cookies_of(&self, domain: &str) -> bool {
        match (&self.host, Host::parse(domain.trim_start_matches('.'))) {
            (Host::Name(name), Some(Host::Name(own))) => {
                *name == own || (domain.starts_with('.') && is_below(name, &own))
            }
            (host, own) => own.as_ref() == Some(host),
        }
    }

    /// Returns the port.
    pub fn port(&self) -> u16 {
        self.port
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

/// Splits at the last colon outside brackets.
pub(super) fn split_port(text: &str) -> (&str, Option<&str>) {
    match text.rsplit_once(':') {
        Some((host, port)) if !port.contains(']') => (host, Some(port)),
        _ => (text, None),
    }
}

pub(super) fn parse_port(text: &str) -> Option<u16> {
    text.parse().ok().filter(|port| *port != 0 && !text.starts_with('+'))
}
