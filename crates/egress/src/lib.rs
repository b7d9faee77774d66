//! The host proxy that is a sandbox's only way out.
//!
//! An [`Egress`] holds the operator's settings and makes one [`Proxy`] for each session. A proxy
//! speaks HTTP/1.1 to a client that it does not trust: absolute-form requests for `http://`, and
//! `CONNECT` for everything else. A tunnel is intercepted only toward a host that has one of the
//! session's [`Secrets`], whose cookies are [sealed](SealedCookies), or about which a [scope](LiveScope)
//! needs more than its name. There the proxy also speaks HTTP/2.

mod abrupt_end;
mod approval;
mod authorize;
mod client_tunnel;
mod connection;
mod connector;
mod dialing;
mod error;
mod happy_eyeballs;
mod head_view;
mod headers;
mod intercept;
mod network;
mod origins;
mod outcomes;
mod path;
mod proxy;
mod requests;
mod responses;
mod routing;
mod scope;
mod scrubbing;
mod sealed;
mod secrets;
mod session;
mod settings;
mod tasks;
mod throttle;
mod tls;
mod tls_client;
mod tunnel;
mod upstream;

pub use approval::{Approver, HeldRequest};
pub use client_tunnel::ClientTunnel;
pub use network::{Dialer, Resolver, Stream, SystemNetwork};
pub use outcomes::{Outcome, Outcomes};
pub use proxy::{Egress, Proxy, ProxyConfig};
pub use routing::{Endpoint, Routing};
pub use scope::{LiveScope, ScopeConfig};
pub use sealed::{CookieIdentity, SealedCookie, SealedCookies};
pub use secrets::{Grant, Secrets};
pub use session::{Observer, Refusal};
pub use settings::Settings;
pub use tls::{Authority, AuthorityError, StoredAuthority};
pub use tls_client::{ClientCertificate, authorities_from_pem};

/// A certificate in DER.
pub type Certificate = rustls::pki_types::CertificateDer<'static>;
