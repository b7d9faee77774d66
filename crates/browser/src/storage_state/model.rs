//! Defines a browser's storage in the format of Playwright's `storageState`, which does not depend
//! on Chromium's version.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

pub use super::json_list::JsonList;
pub use crate::address::origin_of;

/// Cookies, and what each origin has stored.
#[derive(Clone, Default, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the names say it")]
pub struct Storage {
    pub cookies: Vec<Cookie>,
    #[serde(default)]
    pub origins: Vec<OriginStorage>,
}

/// A cookie. A `domain` with a leading dot includes the hosts below it, and one that `expires` at
/// -1 lasts for the session.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[expect(missing_docs, reason = "the names are Playwright's")]
pub struct Cookie {
    pub name: String,
    pub value: String,
    pub domain: String,
    #[serde(default = "root")]
    pub path: String,
    #[serde(default = "never")]
    pub expires: f64,
    #[serde(default)]
    pub http_only: bool,
    #[serde(default)]
    pub secure: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub same_site: Option<SameSite>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partition_key: Option<String>,
    #[serde(rename = "_crHasCrossSiteAncestor", skip_serializing_if = "Option::is_none")]
    pub has_cross_site_ancestor: Option<bool>,
}

/// Which sites' requests carry a cookie.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the names are those of the attribute")]
pub enum SameSite {
    Strict,
    Lax,
    None,
}

/// What one origin has stored. That stays the JSON that a page's script has written, which may be
/// deeper than a parser here goes, and have halves of characters.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct OriginStorage {
    /// The origin, such as `https://example.com`.
    pub origin: String,
    #[serde(rename = "localStorage", default)]
    pub(super) local: JsonList,
    #[serde(rename = "indexedDB", default)]
    pub(super) databases: JsonList,
}

/// An open tab, as a checkpoint saves it.
#[derive(Serialize, Deserialize)]
pub struct SavedTab {
    pub(super) url: String,
    pub(super) is_current: bool,
    pub(super) session: Box<RawValue>,
    pub(super) scroll: ScrollPosition,
}

/// How far a page is scrolled across and down, in CSS pixels.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct ScrollPosition(f64, f64);

fn root() -> String {
    "/".into()
}

fn never() -> f64 {
    -1.0
}

pub(super) fn empty_list() -> Box<RawValue> {
    RawValue::from_string("[]".into()).expect("it is JSON")
}

impl Storage {
    /// Returns the approximate size as JSON, in bytes.
    pub fn size(&self) -> usize {
        let cookies: usize = self.cookies.iter().map(Cookie::size).sum();
        cookies + self.origins.iter().map(OriginStorage::size).sum::<usize>()
    }
}

impl OriginStorage {
    /// Creates an origin with these lists of localStorage items and of IndexedDB databases.
    pub fn new(origin: String, local: JsonList, databases: JsonList) -> Self {
        Self { origin, local, databases }
    }

    /// Returns the origin's localStorage, as a JSON list of names and values.
    pub fn local_storage(&self) -> &str {
        self.local.get()
    }

    pub(super) fn empty(origin: &str) -> Self {
        Self::new(origin.into(), JsonList::default(), JsonList::default())
    }

    /// Returns an upper bound on the size as JSON, in bytes.
    pub(super) fn size(&self) -> usize {
        const NAMES: usize = 50;
        NAMES + self.origin.len() + self.local.get().len() + self.databases.get().len()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.local.get() == "[]" && self.databases.get() == "[]"
    }
}

impl Cookie {
    /// Returns whether the cookie has expired at `time_s`, in seconds since the Unix epoch.
    pub fn has_expired(&self, time_s: f64) -> bool {
        (0.0..time_s).contains(&self.expires)
    }

    /// Removes `SameSite=None` from a cookie that is not `Secure`. Firefox and WebKit export that
    /// for a cookie that has no `SameSite`, and Chromium would drop it without an error.
    pub fn repair_same_site(&mut self) {
        self.same_site = self.same_site.filter(|kind| *kind != SameSite::None || self.secure);
    }

    /// Returns the approximate size as JSON, in bytes.
    pub(super) fn size(&self) -> usize {
        const NAMES_AND_FLAGS: usize = 130;
        let partition = self.partition_key.as_ref().map_or(0, |site| site.len() + 50);
        let texts = [&self.name, &self.value, &self.domain, &self.path];
        NAMES_AND_FLAGS + partition + texts.iter().map(|text| text.len()).sum::<usize>()
    }

    /// Returns whether CDP has changed a cookie's text, as it does to bytes that are not UTF-8. The
    /// `size` that it reports is still that of the real name and value.
    pub(super) fn is_damaged(cookie: &Value) -> bool {
        let length = |field: &str| cookie[field].as_str().map_or(0, str::len) as u64;
        cookie["size"].as_u64().is_some_and(|size| size != length("name") + length("value"))
    }

    /// Converts a cookie from CDP. Returns `None` for a cookie of an anonymous frame, which ends
    /// with its page.
    pub(super) fn from_cdp(mut cookie: Value) -> Option<Self> {
        if cookie["partitionKeyOpaque"] == true {
            return None;
        }
        let partition = cookie.as_object_mut()?.remove("partitionKey").unwrap_or_default();
        Some(Self {
            partition_key: partition["topLevelSite"].as_str().map(Into::into),
            has_cross_site_ancestor: partition["hasCrossSiteAncestor"].as_bool(),
            ..serde_json::from_value(cookie).ok()?
        })
    }

    pub(super) fn to_cdp(&self) -> Value {
        let mut repaired = Self { has_cross_site_ancestor: None, ..self.clone() };
        repaired.repair_same_site();
        let mut cookie = json!(repaired);
        if let Some(site) = &self.partition_key {
            let is_across = self.has_cross_site_ancestor.unwrap_or(true);
            cookie["partitionKey"] =
                json!({"topLevelSite": site, "hasCrossSiteAncestor": is_across});
        }
        cookie
    }
}
