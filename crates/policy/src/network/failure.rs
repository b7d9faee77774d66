//! Names the reasons for which a permitted destination cannot be reached.

use std::io;

/// Why a connection could not be made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    /// The name has no address.
    NameNotResolved,
    /// Nothing listens on the port.
    Refused,
    /// The destination did not answer in time.
    TimedOut,
    /// There is no route to the address.
    Unreachable,
    /// The session's or the context's proxy could not be reached.
    ProxyUnreachable,
    /// An HTTP proxy did not open its tunnel.
    TunnelRefused,
    /// A SOCKS proxy did not open its tunnel.
    SocksRefused,
    /// Anything else has gone wrong.
    Other,
}

impl Failure {
    const ALL: [Self; 8] = [
        Self::NameNotResolved,
        Self::Refused,
        Self::TimedOut,
        Self::Unreachable,
        Self::ProxyUnreachable,
        Self::TunnelRefused,
        Self::SocksRefused,
        Self::Other,
    ];

    /// Classifies the error of a connection attempt.
    pub fn of(error: &io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::ConnectionRefused => Self::Refused,
            io::ErrorKind::TimedOut => Self::TimedOut,
            io::ErrorKind::HostUnreachable | io::ErrorKind::NetworkUnreachable => Self::Unreachable,
            _ => Self::Other,
        }
    }

    /// Returns the error that Chromium reports when it meets this failure itself.
    pub const fn code(self) -> &'static str {
        match self {
            Self::NameNotResolved => "net::ERR_NAME_NOT_RESOLVED",
            Self::Refused => "net::ERR_CONNECTION_REFUSED",
            Self::TimedOut => "net::ERR_CONNECTION_TIMED_OUT",
            Self::Unreachable => "net::ERR_ADDRESS_UNREACHABLE",
            Self::ProxyUnreachable => "net::ERR_PROXY_CONNECTION_FAILED",
            Self::TunnelRefused => "net::ERR_TUNNEL_CONNECTION_FAILED",
            Self::SocksRefused => "net::ERR_SOCKS_CONNECTION_FAILED",
            Self::Other => "net::ERR_CONNECTION_FAILED",
        }
    }

    /// Returns the failure that has this [`code`](Self::code).
    pub fn from_code(code: &str) -> Self {
        Self::ALL.into_iter().find(|failure| failure.code() == code).unwrap_or(Self::Other)
    }
}
