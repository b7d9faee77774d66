//! Decides which site a cookie or an origin belongs to.
//!
//! A site is a registrable domain by the public suffix list, including its private section. So
//! `a.co.uk` and `b.co.uk` are two sites, and so are `a.github.io` and `b.github.io`. A host that has
//! no registrable domain, such as an IP address or `localhost`, is a site of its own.

use url::{Host, Url};

use super::{Cookie, OriginStorage};

impl Cookie {
    /// Returns the site whose login this cookie is part of. For a partitioned cookie that is the
    /// top-level site, since the cookie is sent only under that site's pages.
    pub fn site(&self) -> String {
        match &self.partition_key {
            Some(top_level) => site_of_url(top_level),
            None => site_of_host(&self.domain),
        }
    }
}

impl OriginStorage {
    /// Returns the site that this origin is part of.
    pub fn site(&self) -> String {
        site_of_url(&self.origin)
    }
}

/// Returns a host name as a browser writes it: in lower case, in Punycode, and without a leading
/// dot.
pub(super) fn canonical_host(host: &str) -> String {
    let host = host.trim_start_matches('.');
    Host::parse(host).map_or_else(|_| host.to_ascii_lowercase(), |host| host.to_string())
}

pub(super) fn site_of_host(host: &str) -> String {
    match Host::parse(host.trim_start_matches('.')) {
        Ok(Host::Domain(name)) => psl::domain_str(&name).unwrap_or(&name).into(),
        _ => canonical_host(host),
    }
}

fn site_of_url(address: &str) -> String {
    let url = Url::parse(address).ok();
    site_of_host(url.as_ref().and_then(Url::host_str).unwrap_or(address))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cookies_and_origins_of_one_host_share_a_site() {
        for (domain, origin, site) in [
            (".a.test", "https://x.y.a.test:8", "a.test"),
            (".Shop.CO.uk", "https://www.shop.co.uk", "shop.co.uk"),
            ("me.github.io", "https://docs.me.github.io", "me.github.io"),
            ("github.io", "https://github.io", "github.io"),
            (".bücher.de", "https://www.xn--bcher-kva.de", "xn--bcher-kva.de"),
            ("www.web3.x1", "https://web3.x1", "web3.x1"),
            ("10.1.2.3", "http://10.1.2.3:80", "10.1.2.3"),
            ("[::1]", "http://[::1]:3000", "[::1]"),
            ("localhost", "http://localhost:3000", "localhost"),
            ("a.localhost", "http://www.a.localhost", "a.localhost"),
        ] {
            assert_eq!([site_of_host(domain), site_of_url(origin)], [site, site]);
        }
    }

    #[test]
    fn a_partitioned_cookie_belongs_to_its_top_level_site() {
        let cookie = Cookie {
            domain: "chat.test".into(),
            partition_key: Some("https://shop.co.uk".into()),
            ..Cookie::default()
        };
        assert_eq!(cookie.site(), "shop.co.uk");
    }
}
