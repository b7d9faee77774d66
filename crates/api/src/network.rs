//! Defines a session's own network options.

pub use glovebox_policy::network::{Destination, Exposure, Failure, ProxySettings, exposure};
use glovebox_policy::network::{Pattern, SessionRules, bounded_list};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

/// How a session reaches the network. Its lists can only narrow what the operator allows. A pattern is
/// a host, `*.domain`, `*`, an address or a CIDR range, with an optional `:PORT` or `:LOW-HIGH`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SessionNetwork {
    /// The destinations to allow. If the list is not empty, everything else is denied.
    #[serde(deserialize_with = "bounded_list")]
    #[schema(value_type = Vec<String>, max_items = 1024)]
    pub allow: Vec<Pattern>,
    /// The destinations to deny, even if `allow` matches them.
    #[serde(deserialize_with = "bounded_list")]
    #[schema(value_type = Vec<String>, max_items = 1024)]
    pub deny: Vec<Pattern>,
    /// The proxy that the session's traffic is sent through. Responses leave out its credentials.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Proxy>)]
    pub proxy: Option<ProxySettings>,
    /// Certificate authorities that the session trusts as well, in PEM. They cause a cold start.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(max_items = 16)]
    pub ca_certs: Vec<String>,
}

/// A proxy, as a URL or with its parts.
#[derive(ToSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "it describes `ProxySettings` in the OpenAPI file")]
enum Proxy {
    Url(String),
    Parts(ProxyParts),
}

/// An HTTP, HTTPS or SOCKS5 proxy.
#[derive(ToSchema)]
#[expect(dead_code, reason = "it describes `ProxySettings` in the OpenAPI file")]
struct ProxyParts {
    /// The proxy's URL, such as `http://proxy.example:3128` or `socks5://proxy.example:1080`.
    server: String,
    /// The user name to log in with.
    username: Option<String>,
    /// The password to log in with.
    password: Option<String>,
    /// The destinations that are reached without the proxy, as in Chromium's `--proxy-bypass-list`.
    #[schema(max_items = 1024, required = false)]
    bypass: Vec<String>,
}

/// The options of a tunnel to the client's machine.
#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct TunnelQuery {
    /// The network patterns that the session reaches through the tunnel, separated by commas.
    #[serde(default)]
    pub expose: String,
}

impl SessionNetwork {
    /// Returns the allow and deny lists.
    pub fn rules(&self) -> SessionRules {
        SessionRules { allow: self.allow.clone(), deny: self.deny.clone() }
    }

    /// Removes the proxy's credentials.
    pub fn clear_credentials(&mut self) {
        if let Some(proxy) = &mut self.proxy {
            proxy.server.credentials = None;
        }
    }
}
