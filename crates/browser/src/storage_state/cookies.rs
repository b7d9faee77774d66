//! Tracks one context's cookies, including those that the browser has no room for or refuses.
//!
//! Such a cookie is *unloaded*. It still counts as part of the context's storage, so that saving
//! the context does not delete it, until a page sets a cookie that replaces it. There is no I/O here.

use std::collections::{BTreeMap, BTreeSet};

use super::Cookie;
use super::site::{canonical_host, site_of_host};
use crate::bounded::shorten;

/// Above this many cookies, Chromium evicts the least recently used until 3,000 are left.
const BROWSER_LIMIT: usize = 3300;

/// Above `SITE_LIMIT` cookies of one site, Chromium evicts until `SITE_TARGET` are left.
const SITE_LIMIT: usize = 180;
const SITE_TARGET: usize = 150;

/// An evicted cookie that a page has set is kept only while the unloaded cookies take less than
/// this many bytes, so that a page cannot fill the profile by setting cookies without end.
const MAX_UNLOADED_BYTES: usize = 4 << 20;

/// If this many cookies go at once and this many stay, they were evicted. The count that caused it
/// may not have been seen, because cookies can come and go between two readings.
const PURGE_SIZE: usize = 250;
const LEFT_AFTER_PURGE: usize = 2900;

/// How many cookies one event names.
const NAMES_PER_EVENT: usize = 100;

/// The fields by which one cookie replaces another.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    host: String,
    includes_subdomains: bool,
    path: String,
    name: String,
    /// The top-level site, and whether the cookie is for cross-site frames under it.
    partition: Option<(String, bool)>,
}

#[derive(Default)]
pub struct Cookies {
    /// What the browser had at the latest reading.
    held: BTreeMap<Key, Cookie>,
    /// The keys of the first reading, which are the cookies that the context started with.
    initial: Option<BTreeSet<Key>>,
    unloaded: Vec<Cookie>,
    /// The keys of the cookies that are not UTF-8 and have already been reported.
    reported_damaged: BTreeSet<Key>,
}

/// Counts how one site's cookies have changed between two readings.
#[derive(Default)]
struct SiteChange {
    kept: usize,
    added: usize,
    gone: usize,
}

impl SiteChange {
    /// Returns whether Chromium evicted the cookies that are gone, as it does about 30 at a time.
    /// Fewer are seen to go only in a flood of new cookies, some of which came and went unseen.
    fn is_eviction(&self) -> bool {
        let count = self.kept + self.added;
        let is_purge = self.gone >= SITE_LIMIT - SITE_TARGET && count + self.gone > SITE_LIMIT;
        count >= SITE_TARGET && (is_purge || self.added > self.kept)
    }
}

/// The result of a new reading of the cookies.
#[derive(Default)]
pub struct Update {
    pub has_changed: bool,
    /// Descriptions of the cookies that the browser has newly evicted.
    pub left_out: Vec<String>,
}

impl Key {
    fn of(cookie: &Cookie) -> Self {
        let is_cross_site = cookie.has_cross_site_ancestor.unwrap_or(true);
        Self {
            host: canonical_host(&cookie.domain),
            includes_subdomains: cookie.domain.starts_with('.'),
            path: cookie.path.clone(),
            name: cookie.name.clone(),
            partition: cookie.partition_key.as_ref().map(|_| (cookie.site(), is_cross_site)),
        }
    }
}

impl Cookies {
    /// Restores the unloaded cookies of a browser that an earlier server loaded.
    pub fn with_unloaded(unloaded: Vec<Cookie>) -> Self {
        Self { unloaded, ..Self::default() }
    }

    pub fn unloaded(&self) -> &[Cookie] {
        &self.unloaded
    }

    /// Returns both the browser's cookies and the unloaded ones.
    pub fn all(&self) -> impl Iterator<Item = &Cookie> {
        self.held.values().chain(&self.unloaded)
    }

    /// Compares the cookies that a new context was `given` with those that it has `taken`. Returns
    /// descriptions of the missing ones.
    pub fn start(&mut self, given: Vec<Cookie>, taken: Vec<Cookie>, time_s: f64) -> Vec<String> {
        self.update(taken, time_s);
        let given: BTreeMap<_, _> = given.into_iter().map(|one| (Key::of(&one), one)).collect();
        // Chromium tidies some cookies. For example, it drops the dot before an IP address.
        let identity = |key: &Key, cookie: &Cookie| {
            [key.host.clone(), cookie.name.trim().into(), cookie.value.trim().into()]
        };
        let tidied: BTreeSet<_> = self
            .held
            .iter()
            .filter(|(key, _)| !given.contains_key(key))
            .map(|(key, cookie)| identity(key, cookie))
            .collect();
        self.unloaded = given
            .into_iter()
            .filter(|(key, cookie)| !self.held.contains_key(key) && !cookie.has_expired(time_s))
            .filter(|(key, cookie)| !tidied.contains(&identity(key, cookie)))
            .map(|(_, cookie)| cookie)
            .collect();
        describe(&self.unloaded, "refuses or has no room for, which stay stored")
    }

    /// Takes a new reading of the browser's cookies.
    pub fn update(&mut self, reading: Vec<Cookie>, time_s: f64) -> Update {
        let now: BTreeMap<_, _> = reading.into_iter().map(|one| (Key::of(&one), one)).collect();
        self.initial.get_or_insert_with(|| now.values().map(Key::of).collect());
        if now == self.held {
            return Update::default();
        }
        let evicted = self.evicted(&now, time_s);
        self.unloaded.retain(|cookie| !now.contains_key(&Key::of(cookie)));
        self.held = now;
        Update { has_changed: true, left_out: self.unload(evicted) }
    }

    /// Forgets every cookie, including the unloaded ones, because a client has cleared them all.
    pub fn clear(&mut self) {
        self.held.clear();
        self.unloaded.clear();
    }

    /// Describes those of the `damaged` cookies that have not been reported yet.
    pub fn report_damaged(&mut self, mut damaged: Vec<Cookie>) -> Vec<String> {
        let keys = damaged.iter().map(Key::of).collect();
        damaged.retain(|cookie| !self.reported_damaged.contains(&Key::of(cookie)));
        self.reported_damaged = keys;
        describe(&damaged, "cannot export because they are not UTF-8, which are not stored")
    }

    /// Makes the next reading report every damaged cookie again.
    pub fn forget_reported(&mut self) {
        self.reported_damaged.clear();
    }

    /// Keeps the `evicted` cookies that there is room for, and describes all of them.
    fn unload(&mut self, evicted: Vec<Cookie>) -> Vec<String> {
        let mut size: usize = self.unloaded.iter().map(Cookie::size).sum();
        let (kept, lost): (Vec<_>, Vec<_>) = evicted.into_iter().partition(|cookie| {
            size += cookie.size();
            size <= MAX_UNLOADED_BYTES
                || self.initial.as_ref().is_some_and(|keys| keys.contains(&Key::of(cookie)))
        });
        let mut left_out = describe(&kept, "has evicted to make room, which stay stored");
        left_out.extend(describe(&lost, "has evicted to make room, which are too many to store"));
        self.unloaded.extend(kept);
        left_out
    }

    /// Returns the cookies that are missing `now` because the browser was full. Chromium does not
    /// say why a cookie has gone, so this goes by the counts at which it evicts.
    fn evicted(&self, now: &BTreeMap<Key, Cookie>, time_s: f64) -> Vec<Cookie> {
        let gone: Vec<_> = self
            .held
            .iter()
            .filter(|(key, cookie)| !now.contains_key(key) && !cookie.has_expired(time_s))
            .collect();
        if gone.is_empty() {
            return Vec::new();
        }
        let is_purge = gone.len() >= PURGE_SIZE && now.len() >= LEFT_AFTER_PURGE;
        let was_full = is_purge || now.len() + gone.len() > BROWSER_LIMIT;
        let mut sites = BTreeMap::<String, SiteChange>::new();
        for key in now.keys() {
            let site = sites.entry(site_of_host(&key.host)).or_default();
            if self.held.contains_key(key) { site.kept += 1 } else { site.added += 1 }
        }
        for (key, _) in &gone {
            sites.entry(site_of_host(&key.host)).or_default().gone += 1;
        }
        gone.into_iter()
            .filter(|(key, _)| was_full || sites[&site_of_host(&key.host)].is_eviction())
            .map(|(_, cookie)| cookie.clone())
            .collect()
    }
}

/// Names each cookie by its domain and its name, and never gives its value.
fn describe(cookies: &[Cookie], cause: &str) -> Vec<String> {
    let name = |one: &Cookie| format!("{} {}", shorten(&one.domain, 100), shorten(&one.name, 60));
    let sentence = |some: &[Cookie]| {
        let names: Vec<_> = some.iter().map(name).collect();
        let count = some.len();
        format!("{count} cookies that the browser {cause}: {}", names.join(", "))
    };
    cookies.chunks(NAMES_PER_EVENT).map(sentence).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cookie(domain: &str, name: &str) -> Cookie {
        Cookie { domain: domain.into(), name: name.into(), expires: -1.0, ..Cookie::default() }
    }

    fn numbered(numbers: std::ops::Range<usize>) -> Vec<Cookie> {
        numbers.map(|number| cookie(&format!("s{number}.test"), "n")).collect()
    }

    #[test]
    fn a_missing_cookie_is_named_and_kept_until_a_page_replaces_it() {
        let mut cookies = Cookies::default();
        let given = vec![cookie("a.test", "lost"), cookie(".10.0.0.1", "tidied")];
        let named = cookies.start(given, vec![cookie("10.0.0.1", "tidied")], 0.0);
        assert!(named[0].ends_with(": a.test lost"), "{named:?}");
        cookies.update(Vec::new(), 0.0);
        assert_eq!(cookies.all().count(), 1);
        cookies.update(vec![cookie("a.test", "lost")], 0.0);
        cookies.update(Vec::new(), 0.0);
        assert_eq!(cookies.all().count(), 0);
    }

    #[test]
    fn an_eviction_is_not_a_deletion() {
        let mut cookies = Cookies::default();
        cookies.start(numbered(0..3200), numbered(0..3200), 0.0);
        assert!(cookies.update(numbered(1..3200), 0.0).left_out.is_empty());
        assert!(!cookies.update(numbered(302..3302), 0.0).left_out.is_empty());
        assert_eq!(cookies.all().count(), 3301);
    }

    fn of_one_site(numbers: std::ops::Range<usize>) -> Vec<Cookie> {
        numbers.map(|number| cookie("a.test", &format!("n{number}"))).collect()
    }

    #[test]
    fn a_cookie_that_a_page_has_set_is_named_and_kept_when_a_flood_evicts_it() {
        let mut cookies = Cookies::default();
        cookies.start(Vec::new(), Vec::new(), 0.0);
        cookies.update(of_one_site(0..1), 0.0);
        let named = cookies.update(of_one_site(31..186), 0.0).left_out;
        assert!(named[0].ends_with("stay stored: a.test n0"), "{named:?}");
        assert_eq!(cookies.unloaded().len(), 1);
    }

    #[test]
    fn a_logout_on_a_full_site_is_not_an_eviction() {
        for (after, evicted) in [(1..181, 0), (180..181, 0), (31..181, 31)] {
            let mut cookies = Cookies::default();
            cookies.start(of_one_site(0..180), of_one_site(0..180), 0.0);
            cookies.update(of_one_site(after), 0.0);
            assert_eq!(cookies.unloaded().len(), evicted);
        }
    }

    #[test]
    fn endless_evictions_take_bounded_room() {
        let mut cookies = Cookies::default();
        cookies.start(Vec::new(), Vec::new(), 0.0);
        let mut named = Vec::new();
        for round in 0..10 {
            let mut reading = of_one_site(round * 150..(round + 1) * 150);
            reading.iter_mut().for_each(|cookie| cookie.value = "x".repeat(4000));
            named = cookies.update(reading, 0.0).left_out;
        }
        assert!(cookies.unloaded().iter().map(Cookie::size).sum::<usize>() <= MAX_UNLOADED_BYTES);
        assert!(named[0].contains("too many to store"), "{named:?}");
    }

    #[test]
    fn a_damaged_cookie_is_reported_once() {
        let reported = serde_json::json!({"name": "lat", "value": "caf23456", "size": 14});
        assert!(Cookie::is_damaged(&reported));
        assert!(!Cookie::is_damaged(&serde_json::json!({"name": "u", "value": "é", "size": 3})));
        let mut cookies = Cookies::default();
        assert_eq!(cookies.report_damaged(vec![cookie("a.test", "lat")]).len(), 1);
        assert!(cookies.report_damaged(vec![cookie("a.test", "lat")]).is_empty());
    }
}
