//! Holds the latest known storage of one browser context, and which of its origins need reading.
//!
//! Times here come from a counter that all of a browser's contexts share. A reading is stamped with
//! the time at which it began, so a slow one cannot overwrite a later one.

use std::collections::BTreeMap;

use super::cookies::Cookies;
use super::model::{JsonList, origin_of};
use super::{Cookie, Error, MAX_BYTES, MAX_ORIGINS, OriginStorage, Storage};

#[derive(Default)]
pub struct ContextState {
    /// This number goes up whenever [`storage`](Self::storage) changes.
    pub revision: u64,
    pub cookies: Cookies,
    pub cookies_read_at: u64,
    /// What each origin had at its latest reading, together with its unloaded entries.
    pub origins: BTreeMap<String, OriginStorage>,
    /// The items and databases that the browser did not take, and that no page has replaced.
    pub unloaded: BTreeMap<String, OriginStorage>,
    /// The origins that the context's pages have visited. Any other origin still has what was
    /// loaded into it.
    pub visited: BTreeMap<String, Visited>,
    /// Whether the context's pages have visited more origins than are tracked.
    pub has_missed_some: bool,
}

/// What is known of an origin that a page has been in.
#[derive(Default)]
pub struct Visited {
    /// When a frame last showed the origin.
    pub shown_at: u64,
    /// When the origin was last read while no frame showed it.
    pub settled_at: u64,
    pub read_at: u64,
    /// The CDP session that reports changes to the origin's IndexedDB.
    pub watcher: Option<String>,
    pub databases_changed_at: u64,
    pub databases_read_at: u64,
    pub is_too_large: bool,
}

/// One reading of one origin.
pub struct OriginReading {
    pub origin: String,
    pub local: JsonList,
    /// The origin's databases, or `None` if they are known to be unchanged.
    pub databases: Option<JsonList>,
}

impl ContextState {
    pub fn storage(&self) -> Storage {
        Storage {
            cookies: self.cookies.all().cloned().collect(),
            origins: self.origins.values().cloned().collect(),
        }
    }

    /// Returns an upper bound on the size of the context's storage as JSON.
    pub fn size(&self) -> usize {
        let cookies: usize = self.cookies.all().map(Cookie::size).sum();
        cookies + self.origins.values().map(OriginStorage::size).sum::<usize>()
    }

    /// Records that a frame shows `url` at the time `now`.
    pub fn record_visit(&mut self, url: &str, now: u64) {
        let Some(origin) = origin_of(url) else { return };
        if self.visited.len() < MAX_ORIGINS || self.visited.contains_key(&origin) {
            self.visited.entry(origin).or_default().shown_at = now;
        } else {
            self.has_missed_some = true;
        }
    }

    /// Returns what is to be stored for an origin after `reading`, with the unloaded entries added.
    pub fn complete(&mut self, reading: OriginReading) -> OriginStorage {
        let OriginReading { origin, mut local, mut databases } = reading;
        if let Some(unloaded) = self.unloaded.get_mut(&origin) {
            unloaded.local = unloaded.local.without_names_in(&local);
            local = local.followed_by(&unloaded.local);
            if let Some(databases) = &mut databases {
                unloaded.databases = unloaded.databases.without_names_in(databases);
                *databases = databases.followed_by(&unloaded.databases);
            }
        }
        // An unchanged list keeps its allocation, which other contexts may share.
        let earlier =
            self.origins.get(&origin).cloned().unwrap_or_else(|| OriginStorage::empty(&origin));
        let databases = databases.filter(|new| *new != earlier.databases);
        OriginStorage {
            origin,
            local: if local == earlier.local { earlier.local } else { local },
            databases: databases.unwrap_or(earlier.databases),
        }
    }

    /// Replaces an origin's storage, if the context then takes at most [`MAX_BYTES`] less `reserved`.
    pub fn replace(&mut self, stored: OriginStorage, reserved: usize) -> Result<(), Error> {
        let earlier = self.origins.get(&stored.origin);
        if earlier.map_or(stored.is_empty(), |earlier| *earlier == stored) {
            return Ok(());
        }
        if stored.is_empty() {
            self.origins.remove(&stored.origin);
        } else {
            let size = self.size() - earlier.map_or(0, OriginStorage::size) + stored.size();
            let is_one_too_many = earlier.is_none() && self.origins.len() >= MAX_ORIGINS;
            if size + reserved > MAX_BYTES || is_one_too_many {
                return Err(Error::TooLarge);
            }
            self.origins.insert(stored.origin.clone(), stored);
        }
        self.revision += 1;
        Ok(())
    }
}
