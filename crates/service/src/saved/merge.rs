//! Puts what one session has changed into a profile that others may have saved meanwhile.
//!
//! The unit is a site, so that no login is ever made of two sessions' cookies.

use std::collections::{BTreeMap, BTreeSet};

use glovebox_browser::jar::Storage;
use serde_json::json;

/// `latest`, with each site as it is `now` if that is not as it was at the `start`. `None` if no
/// site has changed.
pub fn merge(
    start: &Storage,
    mut now: Storage,
    mut latest: Storage,
    time_s: f64,
) -> Option<Storage> {
    let (before, after) = (by_site(start, time_s), by_site(&now, time_s));
    let sites = before.keys().chain(after.keys());
    let changed: BTreeSet<_> = sites.filter(|site| before.get(*site) != after.get(*site)).collect();
    for (storage, is_kept) in [(&mut now, true), (&mut latest, false)] {
        storage.cookies.retain(|cookie| changed.contains(&site_of(&cookie.domain)) == is_kept);
        storage.origins.retain(|one| changed.contains(&site_of(&one.origin)) == is_kept);
    }
    latest.cookies.extend(now.cookies);
    latest.origins.extend(now.origins);
    (!changed.is_empty()).then_some(latest)
}

/// A cookie that has merely expired is no change.
fn by_site(storage: &Storage, time_s: f64) -> BTreeMap<String, BTreeSet<String>> {
    let alive = storage.cookies.iter().filter(|cookie| !cookie.has_expired(time_s));
    let cookies = alive.map(|cookie| (&cookie.domain, json!(cookie).to_string()));
    let origins = storage
        .origins
        .iter()
        .map(|one| (&one.origin, serde_json::to_string(one).unwrap_or_default()));
    let mut sites = BTreeMap::<_, BTreeSet<_>>::new();
    for (place, content) in cookies.chain(origins) {
        sites.entry(site_of(place)).or_default().insert(content);
    }
    sites
}

/// The last two labels of a cookie's domain or an origin's host. Under a suffix such as `co.uk`
/// that joins many sites, which is the safe side.
fn site_of(place: &str) -> String {
    let host = match place.split_once("://") {
        Some((_, authority)) if authority.ends_with(']') => authority,
        Some((_, authority)) => authority.rsplit_once(':').map_or(authority, |(host, _)| host),
        None => place.trim_start_matches('.'),
    };
    let is_address = host.ends_with(|c: char| c.is_ascii_digit() || c == ']');
    let start = host.rmatch_indices('.').nth(1).filter(|_| !is_address).map_or(0, |(at, _)| at + 1);
    host[start..].into()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each is `DOMAIN NAME EXPIRY`.
    fn jar(cookies: &[&str]) -> Storage {
        let cookie = |text: &&str| {
            let [domain, name, expires] = text.split(' ').collect::<Vec<_>>()[..] else { panic!() };
            json!({"domain": domain, "name": name, "value": "", "expires": expires.parse::<f64>().unwrap()})
        };
        serde_json::from_str(
            &json!({"cookies": cookies.iter().map(cookie).collect::<Vec<_>>()}).to_string(),
        )
        .unwrap()
    }

    fn merged(start: &[&str], now: &[&str], latest: &[&str]) -> Option<Vec<String>> {
        let all = merge(&jar(start), jar(now), jar(latest), 100.0)?.cookies;
        Some(all.into_iter().map(|cookie| cookie.name).collect())
    }

    #[test]
    fn a_site_that_has_changed_is_taken_whole_and_the_others_stay() {
        let start = ["a.test old -1", "b.test old -1"];
        let theirs = ["www.a.test theirs -1", "b.test theirs -1", "c.test new -1"];
        assert_eq!(
            merged(&start, &[".a.test mine -1", start[1]], &theirs).unwrap(),
            ["theirs", "new", "mine"]
        );
        assert_eq!(merged(&start, &start[1..], &theirs).unwrap(), ["theirs", "new"]);
        assert_eq!(merged(&start, &start, &theirs), None);
        assert_eq!(merged(&["a.test brief 50"], &[], &theirs), None);
    }

    #[test]
    fn cookies_and_origins_of_one_host_share_a_site() {
        for (domain, origin) in [
            (".a.test", "https://x.y.a.test:8"),
            ("10.1.2.3", "http://10.1.2.3:80"),
            ("[::1]", "http://[::1]"),
            ("localhost", "http://localhost"),
        ] {
            assert_eq!(site_of(domain), site_of(origin));
        }
        assert_ne!(site_of("10.1.2.3"), site_of("10.9.2.3"));
    }
}
