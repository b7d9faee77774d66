//! Keeps an origin's items, or its databases, as the text of a JSON list.
//!
//! The text may be nested deeper than a parser here goes, and may hold halves of characters, so
//! only the outer list and the names are ever parsed.

use std::collections::HashSet;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;

/// A JSON list of objects that each have a `name`. Clones share the text.
#[derive(Clone)]
pub struct JsonList(Arc<RawValue>);

impl JsonList {
    pub(super) fn get(&self) -> &str {
        self.0.get()
    }

    /// Returns the name of each entry.
    pub(super) fn names(&self) -> Vec<String> {
        self.entries().into_iter().map(name_of).collect()
    }

    /// Returns the entries at these positions.
    pub(super) fn select(&self, positions: &HashSet<usize>) -> Self {
        let entries = self.entries().into_iter().enumerate();
        Self::of(entries.filter(|(at, _)| positions.contains(at)).map(|(_, entry)| entry))
    }

    pub(super) fn without_names_in(&self, other: &Self) -> Self {
        let taken: HashSet<_> = other.names().into_iter().collect();
        Self::of(self.entries().into_iter().filter(|entry| !taken.contains(&name_of(entry))))
    }

    pub(super) fn followed_by(&self, other: &Self) -> Self {
        Self::of(self.entries().into_iter().chain(other.entries()))
    }

    fn entries(&self) -> Vec<&RawValue> {
        serde_json::from_str(self.get()).unwrap_or_default()
    }

    fn of<'a>(entries: impl Iterator<Item = &'a RawValue>) -> Self {
        let list = serde_json::value::to_raw_value(&entries.collect::<Vec<_>>());
        Self(list.expect("a list of JSON values is JSON").into())
    }
}

fn name_of(entry: &RawValue) -> String {
    #[derive(Deserialize)]
    struct Named {
        name: Box<RawValue>,
    }
    let Ok(Named { name }) = serde_json::from_str(entry.get()) else { return String::new() };
    crate::json::parse(&mut name.get().as_bytes().to_vec()).unwrap_or_default()
}

impl Default for JsonList {
    fn default() -> Self {
        Self::of(std::iter::empty())
    }
}

impl PartialEq for JsonList {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.get() == other.get()
    }
}

impl From<&RawValue> for JsonList {
    fn from(json: &RawValue) -> Self {
        Self(json.to_owned().into())
    }
}

impl Serialize for JsonList {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        RawValue::serialize(&self.0, serializer)
    }
}

impl<'de> Deserialize<'de> for JsonList {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(Box::<RawValue>::deserialize(deserializer)?.into()))
    }
}
