//! Finds the sites that a context has changed, and copies them into other storage.
//!
//! Between sessions the unit is a site, so that no login is ever made of two sessions' cookies. Two
//! contexts of one session are merged entry by entry, because no earlier version keeps the loser.

use std::collections::{BTreeMap, BTreeSet};

use glovebox_browser::storage_state::{Cookie, OriginStorage, Storage};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

/// All that one site has stored, in a fixed order.
#[derive(Default, PartialEq)]
struct Site<'a> {
    cookies: Vec<&'a Cookie>,
    origins: Vec<&'a OriginStorage>,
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

/// `base`, with only those cookies, items and databases changed that differ between `before` and
/// `after`.
pub fn apply_changes(base: &Storage, before: &Storage, after: &Storage) -> Storage {
    let cookies =
        merge_entries(&base.cookies, &before.cookies, &after.cookies, cookie_key, Cookie::eq);
    let mut origins = merge_entries(
        &base.origins,
        &before.origins,
        &after.origins,
        |stored| &stored.origin,
        OriginStorage::eq,
    );
    let [base, before, after] = [base, before, after].map(|storage| {
        storage.origins.iter().map(|stored| (&stored.origin, stored)).collect::<BTreeMap<_, _>>()
    });
    for (origin, in_base) in base {
        let in_before = before.get(origin).copied();
        let in_after = after.get(origin).copied();
        // Only an origin that both sides have changed needs its entries compared.
        if in_before != Some(in_base)
            && in_before != in_after
            && let Some(merged) = merge_origin(in_base, in_before, in_after)
        {
            origins.retain(|stored| stored.origin != *origin);
            origins.push(merged);
        }
    }
    Storage { cookies, origins }
}

/// An origin's storage, with each item and database left as JSON.
#[derive(Default, Serialize, Deserialize)]
struct OriginEntries {
    origin: String,
    #[serde(rename = "localStorage", default)]
    items: Vec<Box<RawValue>>,
    #[serde(rename = "indexedDB", default)]
    databases: Vec<Box<RawValue>>,
}

fn merge_origin(
    base: &OriginStorage,
    before: Option<&OriginStorage>,
    after: Option<&OriginStorage>,
) -> Option<OriginStorage> {
    #[derive(Deserialize)]
    struct Named<'a> {
        #[serde(borrow)]
        name: &'a RawValue,
    }
    let entries = |stored: Option<&OriginStorage>| match stored {
        Some(stored) => serde_json::from_str(&serde_json::to_string(stored).ok()?).ok(),
        None => Some(OriginEntries::default()),
    };
    let merge = |base: &[Box<RawValue>], before: &[Box<RawValue>], after: &[Box<RawValue>]| {
        merge_entries(
            base,
            before,
            after,
            |entry| serde_json::from_str::<Named>(entry.get()).map_or("", |named| named.name.get()),
            |one, other| one.get() == other.get(),
        )
    };
    let base = entries(Some(base))?;
    let before = entries(before)?;
    let after = entries(after)?;
    let items = merge(&base.items, &before.items, &after.items);
    let databases = merge(&base.databases, &before.databases, &after.databases);
    let merged = OriginEntries { origin: base.origin, items, databases };
    serde_json::from_str(&serde_json::to_string(&merged).ok()?).ok()
}

/// `base`, without the entries that `after` has deleted from `before`, and with those that it has added
/// or changed.
fn merge_entries<'a, Entry: Clone, Key: Ord>(
    base: &'a [Entry],
    before: &'a [Entry],
    after: &'a [Entry],
    key: impl Fn(&'a Entry) -> Key,
    is_same: impl Fn(&Entry, &Entry) -> bool,
) -> Vec<Entry> {
    let by_key = |entries: &'a [Entry]| entries.iter().map(|entry| (key(entry), entry));
    let mut merged: BTreeMap<_, _> = by_key(base).collect();
    let mut deleted: BTreeMap<_, _> = by_key(before).collect();
    for (key, entry) in by_key(after) {
        if deleted.remove(&key).is_none_or(|old| !is_same(old, entry)) {
            merged.insert(key, entry);
        }
    }
    merged.retain(|key, _| !deleted.contains_key(key));
    merged.into_values().cloned().collect()
}

/// What tells a cookie from every other.
fn cookie_key(cookie: &Cookie) -> impl Ord {
    let Cookie { domain, path, name, partition_key, has_cross_site_ancestor, .. } = cookie;
    (domain, path, name, partition_key, has_cross_site_ancestor)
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
        site.cookies.sort_by_key(|&cookie| cookie_key(cookie));
        site.origins.sort_by_key(|&stored| &stored.origin);
    }
    sites
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Each is `DOMAIN NAME EXPIRY`.
    fn storage(cookies: &[&str]) -> Storage {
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
        let sites = changed_sites(&storage(start), &storage(now), 100.0);
        let all = replace_sites(&storage(latest), &storage(now), &sites).cookies;
        (!sites.is_empty()).then(|| all.into_iter().map(|cookie| cookie.name).collect())
    }

    #[test]
    fn a_context_that_never_had_a_login_does_not_delete_it() {
        let with_items = |cookies, items: &[&str]| {
            let items: Vec<_> =
                items.iter().map(|name| json!({"name": name, "value": ""})).collect();
            let origins = json!([{"origin": "https://a.test", "localStorage": items}]);
            Storage {
                origins: serde_json::from_str(&origins.to_string()).unwrap(),
                ..storage(cookies)
            }
        };
        let before = with_items(&["a.test old -1"], &["old"]);
        let logged_in = with_items(&["a.test old -1", "a.test login -1"], &["old", "token"]);
        let visited = with_items(&["a.test visit -1"], &["theme"]);
        let expected = with_items(&["a.test login -1", "a.test visit -1"], &["theme", "token"]);
        assert!(
            changed_sites(&apply_changes(&logged_in, &before, &visited), &expected, 0.0).is_empty()
        );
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
