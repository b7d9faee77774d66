//! The kinds of value that settings have, each checked as it is read.

use std::fmt::{self, Display};
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::str::FromStr;
use std::time::Duration;

use glovebox_policy::network::{MAX_RULES, Pattern};
use serde::de::{Error, Visitor};
use serde::{Deserialize, Deserializer};

/// A whole number from `LOW` to `HIGH`.
#[derive(Clone, Copy, Debug)]
pub struct Within<const LOW: u32, const HIGH: u32>(pub u32);

impl<const LOW: u32, const HIGH: u32> Within<LOW, HIGH> {
    pub fn count(self) -> usize {
        self.0 as usize
    }

    pub fn mebibytes(self) -> u64 {
        u64::from(self.0) << 20
    }

    pub fn seconds(self) -> Duration {
        Duration::from_secs(self.0.into())
    }
}

impl<const LOW: u32, const HIGH: u32> FromStr for Within<LOW, HIGH> {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = text.parse().ok().filter(|number| (LOW..=HIGH).contains(number));
        number.map(Self).ok_or_else(|| format!("expected a whole number from {LOW} to {HIGH}"))
    }
}

impl<'de, const LOW: u32, const HIGH: u32> Deserialize<'de> for Within<LOW, HIGH> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_i64(Self(LOW))
    }
}

impl<const LOW: u32, const HIGH: u32> Visitor<'_> for Within<LOW, HIGH> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a whole number from {LOW} to {HIGH}")
    }

    fn visit_i64<E: Error>(self, number: i64) -> Result<Self, E> {
        number.to_string().parse().map_err(E::custom)
    }
}

/// The name of a Debian package or release. It can never be read as an option or a pattern.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct DebianName(pub(super) String);

impl FromStr for DebianName {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
        let is_name =
            text.starts_with(is_plain) && text.chars().all(|c| is_plain(c) || "+-.".contains(c));
        (is_name && text.len() <= 128)
            .then(|| Self(text.into()))
            .ok_or("expected a Debian name, such as python3-scipy")
    }
}

impl TryFrom<String> for DebianName {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<DebianName> for String {
    fn from(name: DebianName) -> Self {
        name.0
    }
}

/// An address and port, or a name of this host and a port.
pub fn listen_address(text: &str) -> Result<SocketAddr, &'static str> {
    let found = text.to_socket_addrs().ok().and_then(|all| all.min_by_key(SocketAddr::is_ipv6));
    found.ok_or("expected HOST:PORT, such as 127.0.0.1:7878 or [::]:7878")
}

pub fn address<'de, D: Deserializer<'de>>(deserializer: D) -> Result<SocketAddr, D::Error> {
    listen_address(&String::deserialize(deserializer)?).map_err(D::Error::custom)
}

pub fn parsed<'de, D, T>(deserializer: D) -> Result<Option<T>, D::Error>
where
    D: Deserializer<'de>,
    T: FromStr<Err: Display>,
{
    String::deserialize(deserializer)?.parse().map(Some).map_err(D::Error::custom)
}

pub fn patterns<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Pattern>, D::Error> {
    match Vec::deserialize(deserializer)? {
        list if list.len() <= MAX_RULES => Ok(list),
        _ => Err(D::Error::custom(format!("a list holds at most {MAX_RULES} patterns"))),
    }
}

pub fn switches<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    match Vec::<String>::deserialize(deserializer)? {
        list if list.iter().all(|switch| switch.starts_with("--")) => Ok(list),
        _ => Err(D::Error::custom("expected switches such as \"--lang=de\"")),
    }
}

/// An address, and a port if that is not the one listened on.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Advertised(IpAddr, Option<u16>);

impl Advertised {
    /// Where others reach a listener that has the port `own`.
    pub fn with_port_or(self, own: u16) -> SocketAddr {
        SocketAddr::new(self.0, self.1.unwrap_or(own))
    }
}

impl TryFrom<String> for Advertised {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let with_port = text.parse().map(|both: SocketAddr| Self(both.ip(), Some(both.port())));
        let parsed = with_port.or(text.parse().map(|address| Self(address, None))).ok();
        let is_reachable =
            |Self(address, port): &Self| !address.is_unspecified() && *port != Some(0);
        parsed
            .filter(is_reachable)
            .ok_or("expected an address such as 203.0.113.5 or 203.0.113.5:7878")
    }
}
