//! Parses the address and the credentials of a proxy that traffic is sent through.

use std::fmt;
use std::str::FromStr;

use percent_encoding::percent_decode_str;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use url::Url;

use super::bypass::Bypass;
use super::destination::Destination;

/// The longest user name or password of an HTTP proxy, in bytes. Some providers put options in them.
const MAX_CREDENTIAL_BYTES: usize = 4096;

/// The port of a SOCKS proxy whose URL has none.
const DEFAULT_SOCKS_PORT: u16 = 1080;

/// A proxy. It never prints its credentials.
#[derive(Clone, PartialEq, Eq)]
pub struct ProxyServer {
    /// How the proxy is spoken to.
    pub protocol: ProxyProtocol,
    /// Where the proxy listens.
    pub address: Destination,
    /// What the proxy is logged in to with.
    pub credentials: Option<Credentials>,
}

/// How a proxy is spoken to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProxyProtocol {
    /// Plain HTTP.
    Http,
    /// HTTP inside TLS.
    Https,
    /// SOCKS, version 5.
    Socks5,
}

/// A user name and a password.
#[derive(Clone, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names say it")]
pub struct Credentials {
    pub username: String,
    pub password: String,
}

/// The text does not describe a proxy. The message leaves the text out, as it may hold a password.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "invalid proxy: {0}; use http://, https:// or socks5://, and then [user:password@]host:port, \
     with the credentials percent-encoded"
)]
pub struct InvalidProxy(&'static str);

/// A proxy, and the destinations that do not go through it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(into = "Fields")]
pub struct ProxySettings {
    /// The proxy.
    pub server: ProxyServer,
    /// The destinations that are reached without the proxy.
    pub bypass: Bypass,
}

/// [`ProxySettings`] as JSON, with the names that Playwright uses.
#[derive(Serialize)]
struct Fields {
    server: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    username: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    password: Option<String>,
    bypass: Vec<String>,
}

impl ProxyServer {
    /// Returns the proxy with these credentials, if its protocol can carry them.
    pub fn with_credentials(self, credentials: Credentials) -> Result<Self, InvalidProxy> {
        let lengths = [credentials.username.len(), credentials.password.len()];
        let problem = match self.protocol {
            ProxyProtocol::Socks5 if lengths.iter().any(|length| !(1..=255).contains(length)) => {
                "a SOCKS5 user name and password take 1 to 255 bytes each"
            }
            ProxyProtocol::Http | ProxyProtocol::Https if credentials.username.contains(':') => {
                "an HTTP user name cannot hold a colon"
            }
            _ if lengths.iter().any(|length| *length > MAX_CREDENTIAL_BYTES) => {
                "a user name and a password take at most 4 KiB each"
            }
            _ => return Ok(Self { credentials: Some(credentials), ..self }),
        };
        Err(InvalidProxy(problem))
    }

    fn scheme(&self) -> &'static str {
        match self.protocol {
            ProxyProtocol::Http => "http",
            ProxyProtocol::Https => "https",
            ProxyProtocol::Socks5 => "socks5",
        }
    }
}

impl FromStr for ProxyServer {
    type Err = InvalidProxy;

    /// Text without a scheme names an HTTP proxy, as it does for Chromium and curl.
    fn from_str(text: &str) -> Result<Self, InvalidProxy> {
        let text = if text.contains("://") { text.into() } else { format!("http://{text}") };
        let url = Url::parse(&text).map_err(|_| InvalidProxy("it is not a URL"))?;
        let protocol = match url.scheme() {
            "http" => ProxyProtocol::Http,
            "https" => ProxyProtocol::Https,
            "socks5" | "socks5h" | "socks" => ProxyProtocol::Socks5,
            _ => return Err(InvalidProxy("its scheme is not supported")),
        };
        if !matches!(url.path(), "" | "/") || url.query().is_some() || url.fragment().is_some() {
            return Err(InvalidProxy("nothing may follow the port"));
        }
        let port = url.port_or_known_default().unwrap_or(DEFAULT_SOCKS_PORT);
        let address = Destination::parse(url.host_str().unwrap_or_default(), Some(port))
            .map_err(|_| InvalidProxy("a host and a port are needed"))?;
        let server = Self { protocol, address, credentials: None };
        if url.username().is_empty() && url.password().is_none() {
            return Ok(server);
        }
        let decode = |text| match percent_decode_str(text).decode_utf8() {
            Ok(text) => Ok(text.into_owned()),
            Err(_) => Err(InvalidProxy("the credentials are not UTF-8")),
        };
        let username = decode(url.username())?;
        let password = decode(url.password().unwrap_or_default())?;
        server.with_credentials(Credentials { username, password })
    }
}

impl fmt::Display for ProxyServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Some providers put their key in the user name, so that is hidden too.
        let credentials = if self.credentials.is_some() { "***@" } else { "" };
        write!(f, "{}://{credentials}{}", self.scheme(), self.address)
    }
}

impl fmt::Debug for ProxyServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ProxyServer({self})")
    }
}

impl ProxySettings {
    /// Reads Chromium's `--proxy-server` and `--proxy-bypass-list`, which a context takes too.
    /// Returns `None` if they name no proxy.
    pub fn from_chromium(servers: &str, bypass: &str) -> Result<Option<Self>, String> {
        let entries = servers.split(';').map(str::trim).filter(|entry| !entry.is_empty());
        let (schemes, mut servers): (Vec<_>, Vec<_>) =
            entries.map(|entry| entry.split_once('=').unwrap_or(("", entry))).unzip();
        servers.dedup();
        let is_for_all = schemes == [""] || ["http", "https"].iter().all(|s| schemes.contains(s));
        match servers[..] {
            [] | ["direct://"] => Ok(None),
            [server] if is_for_all && !server.contains(',') => Ok(Some(Self {
                server: server.parse().map_err(|error: InvalidProxy| error.to_string())?,
                bypass: bypass.parse()?,
            })),
            _ => Err("invalid proxy: name one proxy for both HTTP and HTTPS".into()),
        }
    }

    /// Reads a URL, or an object of [`Fields`]. Serde's own errors would quote a password.
    fn from_json(json: Value) -> Result<Self, String> {
        let mut fields = match json {
            Value::String(_) => serde_json::Map::from_iter([("server".into(), json)]),
            Value::Object(fields) => fields,
            _ => return Err("expected a URL, or an object with `server`".into()),
        };
        let bypass = match fields.remove("bypass").unwrap_or_default() {
            Value::Null => String::new(),
            Value::String(list) => list,
            list => {
                Vec::<String>::deserialize(list).map_err(|_| "bypass must be a list")?.join(",")
            }
        };
        let mut take = |name: &str| match fields.remove(name).unwrap_or_default() {
            Value::Null => Ok(None),
            Value::String(text) => Ok(Some(text)),
            _ => Err(format!("{name} must be text")),
        };
        let server = take("server")?.ok_or("missing field `server`")?;
        let username = take("username")?.filter(|name| !name.is_empty());
        let password = take("password")?.unwrap_or_default();
        if let Some(name) = fields.keys().next() {
            let known = "`server`, `username`, `password` or `bypass`";
            return Err(format!("unknown field `{name:.64}`, expected {known}"));
        }
        let server = server.parse().and_then(|server: ProxyServer| match username {
            None if password.is_empty() => Ok(server),
            _ if server.credentials.is_some() => Err(InvalidProxy("it has credentials twice")),
            username => {
                let username = username.unwrap_or_default();
                server.with_credentials(Credentials { username, password })
            }
        });
        Ok(Self { server: server.map_err(|error| error.to_string())?, bypass: bypass.parse()? })
    }
}

impl<'de> Deserialize<'de> for ProxySettings {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_json(Value::deserialize(deserializer)?).map_err(D::Error::custom)
    }
}

impl From<ProxySettings> for Fields {
    fn from(ProxySettings { server, bypass }: ProxySettings) -> Self {
        Self {
            server: format!("{}://{}", server.scheme(), server.address),
            username: server.credentials.as_ref().map(|own| own.username.clone()),
            password: server.credentials.map(|own| own.password),
            bypass: bypass.entries(),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_url_and_an_object_give_the_same_settings_and_neither_prints_its_password() {
        let forms = [
            json!({"server": "https://u%40x:p%3Aw@Proxy.test", "bypass": "a.test, .b.test"}),
            json!({"server": "https://proxy.test:443/", "username": "u@x", "password": "p:w",
                "bypass": ["a.test", ".b.test"]}),
        ];
        let [first, second] = forms.map(|form| ProxySettings::deserialize(form).unwrap());
        assert_eq!(first, second);
        assert_eq!(first.server.to_string(), "https://***@proxy.test:443");
        assert!(!format!("{first:?}").contains("p:w"));
        assert_eq!(ProxySettings::deserialize(json!(first)).unwrap(), second);
    }

    #[test]
    fn a_fault_is_named_without_the_password() {
        for (form, words) in [
            (json!("ftp://u:hunter2@a"), "scheme"),
            (json!("socks5://hunter2@a"), "1 to 255 bytes"),
            (json!("http://u:hunter2@a/path"), "follow the port"),
            (json!({"server": "a", "password": ["hunter2"]}), "password must be text"),
            (json!({"server": "u:hunter2@a", "username": "b"}), "twice"),
            (json!({"server": "a", "pass": "hunter2"}), "unknown field `pass`"),
        ] {
            let said = ProxySettings::deserialize(form).unwrap_err().to_string();
            assert!(said.contains(words) && !said.contains("hunter2"), "{said}");
        }
    }

    #[test]
    fn chromiums_switch_names_one_proxy_or_none() {
        let read = |servers| {
            let settings = ProxySettings::from_chromium(servers, "")?;
            Ok::<_, String>(settings.map(|settings| settings.server.to_string()))
        };
        assert_eq!(read("a:1").unwrap().unwrap(), "http://a:1");
        assert_eq!(read("http=a:1;https=a:1").unwrap().unwrap(), "http://a:1");
        assert_eq!(read("socks5://[::1]").unwrap().unwrap(), "socks5://[::1]:1080");
        assert_eq!([read(""), read("direct://")], [Ok(None), Ok(None)]);
        for several in ["http=a:1", "http=a:1;https=b:1", "a:1,direct://", "socks4://a:1"] {
            assert!(read(several).is_err(), "{several}");
        }
    }
}
