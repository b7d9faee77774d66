//! Finds the sites that a context has changed, and copies them into other storage.
//!
//! The unit is a site, so that no login is ever made of two sessions' cookies.

use std::collections::{BTreeMap, BTreeSet};

use glovebox_browser::jar::{Cookie, Storage, Stored};

/// All that one site has stored, in a fixed order.
#[derive(Default, PartialEq)]
struct Site<'a> {
    cookies: Vec<&'a Cookie>,
    origins: Vec<&'a Stored>,
}

/// The sites that differ between two states. A cookie that has merely expired by `time_s` is no
/// difference.
pub fn changed_sites(before: &Storage, after: &Storage, time_s: f64) -> BTreeSet<String> {
    let before = by_site(before, time_s);
    let after = by_site(after, time_s);
    let sites = before.keys().chain(after.keys());
    sites.filter(|site| before.get(*site) != after.get(*site)).cloned().collect()
}

/// `base`, with each of `sites` as it is in `source`.
pub fn replace_sites(base: &Storage, source: &Storage, sites: &BTreeSet<String>) -> Storage {
    let kept = base.cookies.iter().filter(|cookie| !sites.contains(&cookie.site()));
    let taken = source.cookies.iter().filter(|cookie| sites.contains(&cookie.site()));
    let cookies = kept.chain(taken).cloned().collect();
    let kept = base.origins.iter().filter(|origin| !sites.contains(&origin.site()));
    let taken = source.origins.iter().filter(|origin| sites.contains(&origin.site()));
    Storage { cookies, origins: kept.chain(taken).cloned().collect() }
}

fn by_site(storage: &Storage, time_s: f64) -> BTreeMap<String, Site<'_>> {
    let mut sites = BTreeMap::<_, Site>::new();
    for cookie in storage.cookies.iter().filter(|cookie| !cookie.has_expired(time_s)) {
        sites.entry(cookie.site()).or_default().cookies.push(cookie);
    }
    for origin in &storage.origins {
        sites.entry(origin.site()).or_default().origins.push(origin);
    }
    for site in sites.values_mut() {
        site.cookies.sort_by_key(|&cookie| {
            let Cookie { domain, path, name, partition_key, has_cross_site_ancestor, .. } = cookie;
            (domain, path, name, partition_key, has_cross_site_ancestor)
        });
        site.origins.sort_by_key(|&stored| &stored.origin);
    }
    sites
}

#[cfg(test)]
mod tests {
    use serde_json::json;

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
        let sites = changed_sites(&jar(start), &jar(now), 100.0);
        let all = replace_sites(&jar(latest), &jar(now), &sites).cookies;
        (!sites.is_empty()).then(|| all.into_iter().map(|cookie| cookie.name).collect())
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
}
