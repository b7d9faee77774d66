//! Decides where a secret may go, how it gets there, and how it is taken out of what comes back.

mod fragments;
mod scrub;
pub mod swap;

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use zeroize::Zeroizing;

pub use self::scrub::Scrubber;
use crate::network::{Destination, Pattern};
use crate::scope::{Method, check_path};

const MAX_NAME: usize = 64;
const MAX_HOSTS: usize = 32;
const MAX_ROUTES: usize = 64;
const MAX_VALUE: usize = 16 << 10;
const MAX_FIELD_BYTES: usize = 1024;

/// The proxy writes these headers itself, or they say where a request goes and how long it is.
const RESERVED_HEADERS: [&str; 8] = [
    "accept-encoding",
    "connection",
    "content-length",
    "host",
    "keep-alive",
    "te",
    "transfer-encoding",
    "upgrade",
];

/// A secret's value. It cannot be printed or serialised.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(Zeroizing<String>);

impl Secret {
    /// Wraps a value. The error says what a value must be like.
    pub fn new(value: String) -> Result<Self, &'static str> {
        let value = Zeroizing::new(value);
        (1..=MAX_VALUE)
            .contains(&value.len())
            .then_some(Self(value))
            .ok_or("a secret's value must be 1 byte to 16 KiB")
    }

    /// Returns the value itself.
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret")
    }
}

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // The usual error would quote a value of another type.
        let text = String::deserialize(deserializer).map_err(|_| "a secret's value must be text");
        text.and_then(Self::new).map_err(serde::de::Error::custom)
    }
}

/// Returns what a sandbox holds instead of the secret `name`.
pub fn placeholder(name: &str) -> String {
    format!("{{{{secret:{name}}}}}")
}

/// Returns the name in `text`, if that is a placeholder and nothing else.
pub fn named_by(text: &str) -> Option<&str> {
    text.strip_prefix("{{secret:")?.strip_suffix("}}").filter(|name| check_name(name).is_ok())
}

/// Checks the name of a secret or a tenant.
pub fn check_name(name: &str) -> Result<(), &'static str> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
    ((1..=MAX_NAME).contains(&name.len()) && name.bytes().all(is_plain))
        .then_some(())
        .ok_or("a name must be 1 to 64 letters, digits, _ and -")
}

/// Where and how a secret may be sent.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Binding {
    /// The hosts that the secret may be sent to, each as `HOST` or `HOST:PORT`.
    #[schema(value_type = Vec<String>)]
    pub hosts: Vec<Pattern>,
    /// How a secret is delivered to its host.
    pub mode: Mode,
    /// The header in which the proxy inserts the secret.
    pub header: Option<String>,
    /// The body field in which the proxy inserts the secret, instead of a header.
    pub field: Option<Field>,
    /// The further limits on the secret's use.
    #[serde(flatten)]
    pub limits: UseLimits,
}

/// These narrow a secret's use within its hosts. A stored value is tied to its binding's JSON, so
/// defaults are not written.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
#[schema(as = SecretUseLimits)]
pub struct UseLimits {
    /// The methods of the requests that get a header secret, as in a scope's rules. The default is all.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(value_type = Vec<String>)]
    pub methods: Vec<Method>,
    /// The paths of the requests that get a header secret, as in a scope's rules. The default is all.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub paths: Vec<String>,
    /// With `true`, a typed secret is also typed into sessions whose agent can run scripts, and so can
    /// read it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub allow_scripts: bool,
}

/// How a secret is delivered to its host.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = SecretMode)]
pub enum Mode {
    /// The proxy replaces the placeholder with the value, which never enters the sandbox.
    #[default]
    Proxy,
    /// An action types the value into a page, where scripts can read it.
    Type,
    /// The value is a TOTP seed in base32, and an action types its current six-digit code.
    Totp,
    /// The value is a certificate and its private key in PEM, which the proxy presents in TLS.
    ClientCertificate,
}

impl Mode {
    /// Returns whether an action types the secret, whereas the proxy delivers the others.
    pub fn is_typed(self) -> bool {
        matches!(self, Self::Type | Self::Totp)
    }
}

/// One field of the form or JSON body of one route.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = SecretField)]
pub struct Field {
    /// The route's HTTP method, such as `POST`.
    pub method: String,
    /// The route's path, such as `/login`. If it includes a query, the query must match too.
    pub path: String,
    /// The field's name. In JSON, `user.password` is `password` inside `user`.
    pub name: String,
}

/// Where a value is read on demand.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    /// A file's content.
    File(PathBuf),
    /// One key of a secret in Vault.
    Vault {
        /// The secret's path in Vault's API, below `/v1/`.
        path: String,
        /// The key within that secret.
        key: String,
    },
}

impl Binding {
    /// Checks and creates a binding. The error says what is wrong with it.
    pub fn new(
        hosts: Vec<Pattern>,
        mode: Mode,
        header: Option<String>,
        field: Option<Field>,
    ) -> Result<Self, String> {
        if !(1..=MAX_HOSTS).contains(&hosts.len()) {
            return Err(format!("hosts must list 1 to {MAX_HOSTS} hosts"));
        }
        if let Some(wide) = hosts.iter().find(|host| !host.is_one_host()) {
            return Err(format!("hosts: {wide} is many hosts; name each one"));
        }
        let (header, field) = match (mode, header, field) {
            (Mode::Proxy, None, None) => (Some("Authorization".into()), None),
            (Mode::Proxy, Some(header), None) => (Some(checked_header(header)?), None),
            (Mode::Proxy, None, Some(field)) => (None, Some(field.checked()?)),
            (Mode::Proxy, ..) => return Err("give a header or a field, and not both".into()),
            (_, None, None) => (None, None),
            _ => return Err("only a secret of the mode `proxy` takes a header or a field".into()),
        };
        Ok(Self { hosts, mode, header, field, limits: UseLimits::default() })
    }

    /// Checks further limits, and adds them. The error says what is wrong with them.
    pub fn with_limits(self, limits: UseLimits) -> Result<Self, String> {
        let route_count = limits.methods.len().max(limits.paths.len());
        if route_count > 0 && self.header.is_none() {
            return Err("methods and paths are for a secret in a header".into());
        }
        if route_count > MAX_ROUTES || limits.paths.iter().any(|path| path.len() > MAX_FIELD_BYTES)
        {
            return Err(format!(
                "give at most {MAX_ROUTES} methods, and as many paths of 1,024 bytes"
            ));
        }
        if limits.allow_scripts && !self.mode.is_typed() {
            return Err("allow_scripts is for a secret that is typed".into());
        }
        for path in &limits.paths {
            check_path(path).map_err(|problem| format!("paths: {problem}"))?;
        }
        Ok(Self { limits, ..self })
    }

    /// Returns whether `to` is one of the secret's hosts.
    pub fn names(&self, to: &Destination) -> bool {
        self.hosts.iter().any(|host| host.matches(to))
    }

    /// Returns whether the value may go to `to`, which needs TLS anywhere but on loopback.
    pub fn admits(&self, to: &Destination, is_tls: bool) -> bool {
        self.names(to) && (is_tls || to.is_loopback())
    }

    /// Returns a page's origin as a destination, if the value may go there.
    pub fn admits_origin(&self, origin: &str) -> Option<Destination> {
        let (is_tls, authority, port) = match origin.split_once("://")? {
            ("https", authority) => (true, authority, 443),
            ("http", authority) => (false, authority, 80),
            _ => return None,
        };
        Destination::parse(authority, Some(port)).ok().filter(|to| self.admits(to, is_tls))
    }
}

fn is_token(text: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte);
    (1..=MAX_FIELD_BYTES).contains(&text.len()) && text.bytes().all(is_plain)
}

fn checked_header(name: String) -> Result<String, &'static str> {
    let lower = name.to_ascii_lowercase();
    (is_token(&name) && !RESERVED_HEADERS.contains(&lower.as_str()) && !lower.starts_with("proxy-"))
        .then_some(name)
        .ok_or("header must name one that carries a credential, such as X-Api-Key")
}

impl Field {
    fn checked(self) -> Result<Self, &'static str> {
        let is_path = self.path.starts_with('/')
            && self.path.len() <= MAX_FIELD_BYTES
            && self.path.bytes().all(|byte| byte.is_ascii_graphic());
        match () {
            () if !is_token(&self.method) => Err("field.method must be one such as POST"),
            () if !is_path => Err("field.path must begin with /, and be percent-encoded"),
            () if !(1..=MAX_FIELD_BYTES).contains(&self.name.len()) => {
                Err("field.name must be 1 to 1,024 bytes")
            }
            () => Ok(Self { method: self.method.to_ascii_uppercase(), ..self }),
        }
    }

    /// Returns whether a request with this method, and this path and query, is the bound one.
    pub fn is_route(&self, method: &str, target: &str) -> bool {
        let rest = target.strip_prefix(&self.path).filter(|_| method == self.method);
        rest.is_some_and(|rest| {
            rest.is_empty() || (rest.starts_with('?') && !self.path.contains('?'))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bound(host: &str, header: Option<&str>) -> Result<Binding, String> {
        Binding::new(vec![host.parse().unwrap()], Mode::Proxy, header.map(Into::into), None)
    }

    #[test]
    fn a_binding_names_single_hosts_and_a_header_that_steers_nothing() {
        assert_eq!(bound("a.example", None).unwrap().header.unwrap(), "Authorization");
        for host in ["*", "*.example", "10.0.0.0/8"] {
            assert!(bound(host, None).is_err(), "{host}");
        }
        for header in ["HOST", "Content-Length", "Proxy-Authorization", "a b", ""] {
            assert!(bound("a.example", Some(header)).is_err(), "{header}");
        }
    }

    #[test]
    fn only_loopback_gets_a_value_without_tls() {
        let admits = |host, origin| bound(host, None).unwrap().admits_origin(origin).is_some();
        assert!(admits("a.example", "https://A.example:8443"));
        assert!(admits("localhost:80", "http://localhost"));
        for origin in ["http://a.example", "https://b.a.example", "https://a.example:1", "null"] {
            assert!(!admits("a.example:443", origin), "{origin}");
        }
        assert!(!admits("a.example", "http://a.example"));
    }

    #[test]
    fn a_route_is_its_whole_path() {
        let field =
            |path: &str| Field { method: "POST".into(), path: path.into(), name: "p".into() };
        assert!(field("/login").is_route("POST", "/login?next=/"));
        for target in ["/login/../comments", "/login2", "/Login", "/login;x"] {
            assert!(!field("/login").is_route("POST", target), "{target}");
        }
        assert!(!field("/login").is_route("PUT", "/login"));
        assert!(field("/?do=login").is_route("POST", "/?do=login"));
        assert!(!field("/?do=login").is_route("POST", "/?do=login&do=post"));
    }
}
