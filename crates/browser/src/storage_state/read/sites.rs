//! Reads the logins of a few sites from a browser that Glovebox has not launched, and touches no
//! other site's storage.

use std::collections::BTreeSet;
use std::str::FromStr;

use serde_json::json;
use url::Url;

use super::{CookieReading, FrameReader};
use crate::storage_state::site::site_of_host;
use crate::storage_state::{
    Cookie, DEFAULT_CONTEXT, Error, MAX_ORIGINS, ORIGIN_TIMEOUT, OriginStorage, Storage,
    StorageManager, origin_of,
};

/// A host, with the hosts below it.
#[derive(Clone, Debug)]
pub struct NamedSite {
    host: String,
    /// The origins that the name stands for, whether or not the browser shows them.
    origins: Vec<String>,
}

impl FromStr for NamedSite {
    type Err = &'static str;

    /// Reads a host with an optional port, or a URL.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let urls = match text.contains("://") {
            true => vec![text.to_owned()],
            false => vec![format!("https://{text}"), format!("http://{text}")],
        };
        let origins: Vec<_> = urls.iter().filter_map(|url| origin_of(url)).collect();
        let host = origins.first().and_then(|origin| host_of(origin));
        let host = host.filter(|host| !host.contains('*'));
        let host = host.ok_or("expected a host such as example.com")?;
        match psl::suffix(host.as_bytes()) {
            Some(suffix) if suffix.is_known() && suffix == host.as_str() => {
                Err("anyone can have a site below that name; name the site itself")
            }
            _ => Ok(Self { host, origins }),
        }
    }
}

impl NamedSite {
    /// Returns the host that was named.
    pub fn host(&self) -> &str {
        &self.host
    }

    /// Returns whether a browser sends `cookie` to the site, under the site's own pages.
    pub fn has_cookie(&self, cookie: &Cookie) -> bool {
        if cookie.partition_key.is_some() {
            return cookie.site() == site_of_host(&self.host);
        }
        let domain = cookie.domain.trim_start_matches('.');
        is_within(domain, &self.host)
            || (cookie.domain.starts_with('.') && is_within(&self.host, domain))
    }

    /// Returns whether `origin` is one of the site's.
    pub fn has_origin(&self, origin: &str) -> bool {
        host_of(origin).is_some_and(|host| is_within(&host, &self.host))
    }
}

fn host_of(url: &str) -> Option<String> {
    Url::parse(url).ok()?.host_str().map(Into::into)
}

fn is_within(host: &str, domain: &str) -> bool {
    host.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
}

impl StorageManager {
    /// Reads the cookies and the storage of `sites`. It also returns descriptions of what could not be
    /// copied.
    pub async fn read_sites(&self, sites: &[NamedSite]) -> Result<(Storage, Vec<String>), Error> {
        let is_wanted = |cookie: &Cookie| sites.iter().any(|site| site.has_cookie(cookie));
        let CookieReading { intact, damaged } = self.cookies(DEFAULT_CONTEXT).await?;
        let cookies: Vec<_> = intact.into_iter().filter(is_wanted).collect();
        let not_text = |cookie: Cookie| format!("the cookie {:?}, which is not UTF-8", cookie.name);
        let mut left_out: Vec<_> = damaged.into_iter().filter(is_wanted).map(not_text).collect();

        let helper = self.helper_tab(DEFAULT_CONTEXT).await?;
        let mut origins = Vec::new();
        for origin in self.likely_origins(sites, &cookies).iter().take(MAX_ORIGINS) {
            let read = async {
                helper.enter(origin).await?;
                FrameReader { attached: &helper, frame: &helper.target }.read(origin, true).await
            };
            let answer = match self.within(ORIGIN_TIMEOUT, read).await {
                Ok(answer) => answer,
                Err(error) => {
                    left_out.push(format!("{origin}: {error}"));
                    continue;
                }
            };
            if answer.skipped > 0 {
                left_out.push(format!("{origin}: {} records of IndexedDB", answer.skipped));
            }
            let databases = answer.reading.databases.unwrap_or_default();
            let stored = OriginStorage::new(origin.clone(), answer.reading.local, databases);
            origins.extend(Some(stored).filter(|stored| !stored.is_empty()));
        }
        // The program may exit before a tab that is only dropped has closed.
        self.cdp.call("", "Target.closeTarget", json!({"targetId": helper.target})).await?;
        Ok((Storage { cookies, origins }, left_out))
    }

    /// CDP cannot list the origins that have storage. These are the ones that the user has named, that
    /// a tab shows, or that have a cookie.
    fn likely_origins(&self, sites: &[NamedSite], cookies: &[Cookie]) -> BTreeSet<String> {
        let tracker = self.tracker.borrow();
        let named = sites.iter().flat_map(|site| site.origins.clone());
        let with_www =
            sites.iter().filter_map(|site| origin_of(&format!("https://www.{}", site.host)));
        let shown = tracker.tabs.iter().filter_map(|tab| origin_of(&tab.url));
        let of_cookie =
            |cookie: &Cookie| format!("https://{}", cookie.domain.trim_start_matches('.'));
        let all = named.chain(with_www).chain(shown).chain(cookies.iter().map(of_cookie));
        all.filter(|origin| sites.iter().any(|site| site.has_origin(origin))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_site_has_the_cookies_that_it_and_its_subdomains_are_sent() {
        let site: NamedSite = "https://Mail.a.test/inbox".parse().unwrap();
        let has =
            |domain: &str| site.has_cookie(&Cookie { domain: domain.into(), ..Cookie::default() });
        assert!(["mail.a.test", ".a.test", "eu.mail.a.test"].into_iter().all(has));
        assert!(!["a.test", "bank.a.test", "gmail.a.test"].into_iter().any(has));
        for wide in ["com", "co.uk", "github.io", "*.a.test", ""] {
            assert!(wide.parse::<NamedSite>().is_err(), "{wide}");
        }
    }
}
