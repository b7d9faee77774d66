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

/// Above this many cookies of one site, it evicts until 150 are left.
const SITE_LIMIT: usize = 180;

/// If this many cookies go at once and this many stay, they were evicted. The count that caused it
/// may not have been seen, because cookies can come and go between two readings.
const PURGE_SIZE: usize = 250;
const LEFT_AFTER_PURGE: usize = 2900;

/// How many cookies one event names.
const NAMES_PER_EVENT: usize = 100;

/// What makes a cookie replace another.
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
}

/// What a reading has shown.
#[derive(Default)]
pub struct Update {
    pub has_changed: bool,
    /// The cookies that are newly unloaded, in words.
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
    /// For a browser that was filled by an earlier server.
    pub fn with_unloaded(unloaded: Vec<Cookie>) -> Self {
        Self { unloaded, ..Self::default() }
    }

    pub fn unloaded(&self) -> &[Cookie] {
        &self.unloaded
    }

    /// Both the browser's cookies and the unloaded ones.
    pub fn all(&self) -> impl Iterator<Item = &Cookie> {
        self.held.values().chain(&self.unloaded)
    }

    /// Compares the cookies that a new context was `given` with those that it has `taken`. Returns
    /// the missing ones, in words.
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
        describe(&self.unloaded, "refuses or has no room for")
    }

    /// Takes a new reading of the browser's cookies.
    pub fn update(&mut self, reading: Vec<Cookie>, time_s: f64) -> Update {
        let now: BTreeMap<_, _> = reading.into_iter().map(|one| (Key::of(&one), one)).collect();
        self.initial.get_or_insert_with(|| now.values().map(Key::of).collect());
        if now == self.held {
            return Update::default();
        }
        let evicted = self.evicted(&now, time_s);
        let left_out = describe(&evicted, "has evicted to make room");
        self.unloaded.retain(|cookie| !now.contains_key(&Key::of(cookie)));
        self.unloaded.extend(evicted);
        self.held = now;
        Update { has_changed: true, left_out }
    }

    /// The initial cookies that are missing `now` because the browser was full. Chromium does not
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
        let mut counts = BTreeMap::<String, usize>::new();
        for key in now.keys().chain(gone.iter().map(|(key, _)| *key)) {
            *counts.entry(site_of_host(&key.host)).or_default() += 1;
        }
        gone.into_iter()
            .filter(|(key, _)| self.initial.as_ref().is_some_and(|initial| initial.contains(key)))
            .filter(|(key, _)| was_full || counts[&site_of_host(&key.host)] > SITE_LIMIT)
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
        format!("{count} cookies that the browser {cause}, which stay stored: {}", names.join(", "))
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
}
