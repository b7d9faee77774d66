//! The host proxy that is a sandbox's only way out.
//!
//! An [`Egress`] holds the operator's settings and makes one [`Proxy`] for each session. A proxy
//! speaks HTTP/1.1 to a client that it does not trust: absolute-form requests for `http://`, and
//! `CONNECT` for everything else. A tunnel is intercepted only toward a host that one of the
//! session's [`Secrets`] is bound to.

mod connection;
mod connector;
mod error;
mod forward;
mod happy_eyeballs;
mod intercept;
mod network;
mod proxy;
mod responses;
mod secrets;
mod session;
mod settings;
mod throttle;
mod tls;
mod tunnel;
mod upstream;

pub use network::{Dialer, Resolver, Stream, SystemNetwork};
pub use proxy::{Egress, Proxy, ProxyConfig};
pub use secrets::{Grant, Secrets};
pub use session::Observer;
pub use settings::Settings;
pub use tls::{Authority, AuthorityError};
pub use upstream::{InvalidUpstream, Upstream};
