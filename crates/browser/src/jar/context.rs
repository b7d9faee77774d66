//! The latest known storage of one browser context, and which of its origins need reading.
//!
//! Moments are readings of a counter that all of a browser's contexts share. A reading is stamped
//! with the moment at which it began, so a slow one cannot overwrite a later one.

use std::collections::BTreeMap;

use super::cookies::Cookies;
use super::model::{JsonList, origin_of};
use super::{Cookie, Error, MAX_BYTES, MAX_ORIGINS, Storage, Stored};

#[derive(Default)]
pub struct ContextState {
    /// Goes up whenever [`storage`](Self::storage) changes.
    pub revision: u64,
    pub cookies: Cookies,
    pub cookies_read_at: u64,
    /// What each origin had at its latest reading, together with its unloaded entries.
    pub origins: BTreeMap<String, Stored>,
    /// The items and databases that the browser did not take, and that no page has replaced.
    pub unloaded: BTreeMap<String, Stored>,
    /// The origins that its pages have been in. Any other still has what it was filled with.
    pub visited: BTreeMap<String, Visited>,
    /// Whether its pages have been in more origins than are tracked.
    pub has_missed_some: bool,
}

/// What is known of an origin that a page has been in.
#[derive(Default)]
pub struct Visited {
    /// When a frame was last seen in it.
    pub shown_at: u64,
    /// When it was last read while no frame showed it.
    pub settled_at: u64,
    pub read_at: u64,
    /// The CDP session that reports changes to its IndexedDB.
    pub watcher: Option<String>,
    pub databases_changed_at: u64,
    pub databases_read_at: u64,
    pub is_too_large: bool,
}

/// One reading of one origin.
pub struct OriginReading {
    pub origin: String,
    pub local: JsonList,
    /// `None` if they are known to be unchanged.
    pub databases: Option<JsonList>,
}

impl ContextState {
    pub fn storage(&self) -> Storage {
        Storage {
            cookies: self.cookies.all().cloned().collect(),
            origins: self.origins.values().cloned().collect(),
        }
    }

    /// The most bytes that its storage takes as JSON.
    pub fn size(&self) -> usize {
        let cookies: usize = self.cookies.all().map(Cookie::size).sum();
        cookies + self.origins.values().map(Stored::size).sum::<usize>()
    }

    /// Notes that a frame shows `url` at the moment `now`.
    pub fn note(&mut self, url: &str, now: u64) {
        let Some(origin) = origin_of(url) else { return };
        if self.visited.len() < MAX_ORIGINS || self.visited.contains_key(&origin) {
            self.visited.entry(origin).or_default().shown_at = now;
        } else {
            self.has_missed_some = true;
        }
    }

    /// What is to be stored for an origin after `reading`, with the unloaded entries added.
    pub fn complete(&mut self, reading: OriginReading) -> Stored {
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
        let earlier = self.origins.get(&origin).cloned().unwrap_or_else(|| Stored::empty(&origin));
        let databases = databases.filter(|new| *new != earlier.databases);
        Stored {
            origin,
            local: if local == earlier.local { earlier.local } else { local },
            databases: databases.unwrap_or(earlier.databases),
        }
    }

    /// Replaces an origin's storage, if the context then takes at most [`MAX_BYTES`] less `reserved`.
    pub fn replace(&mut self, stored: Stored, reserved: usize) -> Result<(), Error> {
        let earlier = self.origins.get(&stored.origin);
        if earlier.map_or(stored.is_empty(), |earlier| *earlier == stored) {
            return Ok(());
        }
        if stored.is_empty() {
            self.origins.remove(&stored.origin);
        } else {
            let size = self.size() - earlier.map_or(0, Stored::size) + stored.size();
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
