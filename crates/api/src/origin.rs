//! Works out where clients reach a server, for the URLs that it hands out.

use std::fmt;
use std::str::FromStr;

use glovebox_policy::network::Destination;
use http::HeaderMap;
use url::Url;

/// A scheme, host and port, and the path that a reverse proxy puts in front.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin(Url);

/// The text is not an [`Origin`].
#[derive(Debug, thiserror::Error)]
#[error("expected an http:// or https:// URL without credentials, query or fragment")]
pub struct InvalidOrigin;

impl Origin {
    /// Returns the WebSocket URL of `path`, which begins with a slash.
    pub fn websocket(&self, path: &str) -> String {
        format!("{}{path}", self.to_string().replacen("http", "ws", 1))
    }

    /// Returns the host's IP address, if the host is an address or `localhost`.
    pub fn address(&self) -> Option<std::net::IpAddr> {
        match self.0.host()? {
            url::Host::Ipv4(address) => Some(address.into()),
            url::Host::Ipv6(address) => Some(address.into()),
            url::Host::Domain(name) => (name == "localhost").then_some([127, 0, 0, 1].into()),
        }
    }

    /// Returns the origin that a request was sent to. Its headers are safe to believe, because they
    /// change only what their own sender is told.
    pub fn of_request(headers: &HeaderMap, tls: bool) -> Option<Self> {
        let first = |name| Some(headers.get(name)?.to_str().ok()?.split(',').next()?.trim());
        let forwarded = |key: &str| {
            let mut pairs = first("forwarded")?.split(';').filter_map(|pair| pair.split_once('='));
            Some(pairs.find(|(name, _)| name.trim().eq_ignore_ascii_case(key))?.1.trim_matches('"'))
        };
        let is_secure = |scheme: &str| matches!(&*scheme.to_ascii_lowercase(), "https" | "wss");
        let secure = forwarded("proto").or(first("x-forwarded-proto")).map_or(tls, is_secure);
        let host = forwarded("host").or(first("x-forwarded-host")).or(first("host"))?;

        let scheme = if secure { "https" } else { "http" };
        let Self(mut url) = format!("{scheme}://{host}").parse().ok()?;
        url.set_path(first("x-forwarded-prefix").unwrap_or_default());
        if let (None, Some(Ok(port))) = (url.port(), first("x-forwarded-port").map(str::parse)) {
            url.set_port(Some(port)).ok()?;
        }
        // A client on this machine can dial the unspecified address; not every library can.
        match url.host_str() {
            Some("0.0.0.0") => url.set_host(Some("127.0.0.1")).ok()?,
            Some("[::]") => url.set_host(Some("[::1]")).ok()?,
            _ => {}
        }
        Some(Self(url))
    }

    /// Returns the host and the port that a connection to the origin goes to.
    pub fn destination(&self) -> Option<Destination> {
        Destination::of_url(&self.to_string().parse().ok()?)
    }
}

impl FromStr for Origin {
    type Err = InvalidOrigin;

    fn from_str(text: &str) -> Result<Self, InvalidOrigin> {
        let is_plain = |url: &Url| {
            matches!(url.scheme(), "http" | "https")
                && !url.authority().contains('@')
                && url.query().or(url.fragment()).is_none()
        };
        Url::parse(text).ok().filter(is_plain).map(Self).ok_or(InvalidOrigin)
    }
}

/// Writes the HTTP URL, without a final slash.
impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.as_str().trim_end_matches('/'))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn url(headers: &[(&'static str, &str)]) -> Option<String> {
        let header = |(name, value): &(&str, &str)| (name.parse().unwrap(), value.parse().unwrap());
        Some(Origin::of_request(&headers.iter().map(header).collect(), false)?.websocket("/x"))
    }

    #[test]
    fn the_host_that_the_client_asked_for_is_used() {
        assert_eq!(url(&[("host", "[::1]:7878")]).unwrap(), "ws://[::1]:7878/x");
        assert_eq!(url(&[("host", "0.0.0.0:7878")]).unwrap(), "ws://127.0.0.1:7878/x");
        assert_eq!(url(&[("host", "user@evil.test")]), None);
        assert_eq!(url(&[]), None);
    }

    #[test]
    fn the_outermost_proxy_decides() {
        let host = ("host", "10.0.0.1:7878");
        let standard = ("forwarded", "for=x;Proto=https;host=\"a.test:8443\", host=b.test");
        assert_eq!(url(&[host, standard]).unwrap(), "wss://a.test:8443/x");
        let usual = [
            host,
            ("x-forwarded-host", "a.test, b.test"),
            ("x-forwarded-proto", "https"),
            ("x-forwarded-port", "443"),
            ("x-forwarded-prefix", "/box/"),
        ];
        assert_eq!(url(&usual).unwrap(), "wss://a.test/box/x");
    }
}
