//! A browser's storage in the form of Playwright's `storageState`, which no version of Chromium
//! decides.

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::MAX_ORIGINS;

/// Chromium itself keeps about a third of this.
const MAX_COOKIES: usize = 10_000;

/// Cookies, and what each origin has stored.
#[derive(Clone, Default, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the names say it")]
pub struct Storage {
    pub cookies: Vec<Cookie>,
    #[serde(default)]
    pub origins: Vec<Stored>,
}

/// A cookie. A `domain` with a leading dot includes the hosts below it, and one that `expires` at
/// -1 lasts for the session.
#[derive(Clone, Default, Serialize, Deserialize)]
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
#[derive(Clone, Serialize, Deserialize)]
pub struct Stored {
    /// Such as `https://example.com`.
    pub origin: String,
    #[serde(rename = "localStorage", default = "nothing")]
    pub(super) local: Box<RawValue>,
    #[serde(rename = "indexedDB", default = "nothing")]
    pub(super) databases: Box<RawValue>,
}

/// An open tab.
#[derive(Serialize, Deserialize)]
pub struct Tab {
    pub(super) url: String,
    pub(super) is_current: bool,
    pub(super) session: Box<RawValue>,
    pub(super) scroll: (f64, f64),
}

fn root() -> String {
    "/".into()
}

fn never() -> f64 {
    -1.0
}

pub(super) fn nothing() -> Box<RawValue> {
    RawValue::from_string("[]".into()).expect("it is JSON")
}

/// The origin of an address that can have storage.
pub(super) fn origin_of(address: &str) -> Option<String> {
    let url =
        url::Url::parse(address).ok().filter(|url| ["http", "https"].contains(&url.scheme()))?;
    Some(url.origin().ascii_serialization()).filter(|origin| origin.len() <= 300)
}

impl Storage {
    /// Checks what comes from outside. The error says what is wrong, and repeats none of it.
    pub fn check(&self) -> Result<(), String> {
        #[derive(Deserialize)]
        #[expect(dead_code, reason = "only the shape counts")]
        struct Named {
            name: IgnoredAny,
        }
        if self.cookies.len() > MAX_COOKIES || self.origins.len() > MAX_ORIGINS {
            return Err(format!(
                "there may be {MAX_COOKIES} cookies and {MAX_ORIGINS} origins at most"
            ));
        }
        let is_list = |json: &RawValue| serde_json::from_str::<Vec<Named>>(json.get()).is_ok();
        let is_fit = |one: &Stored| {
            origin_of(&one.origin).as_ref() == Some(&one.origin)
                && is_list(&one.local)
                && is_list(&one.databases)
        };
        self.origins.iter().position(|one| !is_fit(one)).map_or(Ok(()), |at| {
            Err(format!("origins[{at}] must have an origin such as https://example.com, and lists of named entries"))
        })
    }
}

impl Stored {
    /// As JSON, at most.
    pub(super) fn size(&self) -> usize {
        const NAMES: usize = 50;
        NAMES + self.origin.len() + self.local.get().len() + self.databases.get().len()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.local.get() == "[]" && self.databases.get() == "[]"
    }
}

impl Cookie {
    /// Whether it is gone at `time_s`, in seconds since the Unix epoch.
    pub fn has_expired(&self, time_s: f64) -> bool {
        (0.0..time_s).contains(&self.expires)
    }

    pub(super) fn from_cdp(mut cookie: Value) -> Option<Self> {
        let partition = cookie.as_object_mut()?.remove("partitionKey").unwrap_or_default();
        Some(Self {
            partition_key: partition["topLevelSite"].as_str().map(Into::into),
            has_cross_site_ancestor: partition["hasCrossSiteAncestor"].as_bool(),
            ..serde_json::from_value(cookie).ok()?
        })
    }

    pub(super) fn to_cdp(&self) -> Value {
        let mut cookie = json!(Self { has_cross_site_ancestor: None, ..self.clone() });
        if let Some(site) = &self.partition_key {
            let is_across = self.has_cross_site_ancestor.unwrap_or(true);
            cookie["partitionKey"] =
                json!({"topLevelSite": site, "hasCrossSiteAncestor": is_across});
        }
        cookie
    }
}
