//! Parses JSON and keeps repeated keys, because servers differ over which of them counts.

use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

use super::form::{FormField, MAX_FIELDS};

/// A longer name is cut, because every field inside it would repeat it.
const MAX_NAME_CHARS: usize = 200;

/// Returns each value of a JSON text under its dotted name, for a person to read. Any other text has none.
pub fn json_fields(bytes: &[u8]) -> Vec<FormField> {
    let mut fields = Vec::new();
    if let Ok(json @ (Json::List(_) | Json::Object(_))) = serde_json::from_slice(bytes) {
        json.list_values("", &mut fields);
    }
    if let Some(last) = fields.get_mut(MAX_FIELDS) {
        last.name = "…".into();
        last.value = "There are more fields, which only the body shows.".into();
    }
    fields
}

/// A JSON value.
#[derive(Debug)]
pub enum Json {
    Scalar(Value),
    List(Vec<Json>),
    Object(Vec<(String, Json)>),
}

impl Json {
    /// Returns an object's entries. Any other value has none.
    pub(super) fn entries(&self) -> &[(String, Self)] {
        if let Self::Object(entries) = self { entries } else { &[] }
    }

    /// Returns a list's items. Any other value is its own only item.
    pub(super) fn items(&self) -> &[Self] {
        if let Self::List(items) = self { items } else { std::slice::from_ref(self) }
    }

    pub(super) fn as_str(&self) -> Option<&str> {
        if let Self::Scalar(value) = self { value.as_str() } else { None }
    }

    /// Adds the values inside this one to `fields`. It stops just past the limit of fields.
    fn list_values(&self, name: &str, fields: &mut Vec<FormField>) {
        if fields.len() > MAX_FIELDS {
            return;
        }
        let value = match self {
            Self::Scalar(Value::String(text)) => text.clone(),
            Self::Scalar(other) => other.to_string(),
            Self::List(items) if items.is_empty() => "[]".into(),
            Self::Object(entries) if entries.is_empty() => "{}".into(),
            Self::List(items) => {
                for (index, item) in items.iter().enumerate().take(MAX_FIELDS + 1) {
                    item.list_values(&format!("{name}[{index}]"), fields);
                }
                return;
            }
            Self::Object(entries) => {
                for (key, value) in entries.iter().take(MAX_FIELDS + 1) {
                    let mut inner =
                        if name.is_empty() { key.clone() } else { format!("{name}.{key}") };
                    if let Some((end, _)) = inner.char_indices().nth(MAX_NAME_CHARS) {
                        inner.replace_range(end.., "…");
                    }
                    value.list_values(&inner, fields);
                }
                return;
            }
        };
        fields.push(FormField { name: name.into(), value, is_certain: true });
    }

    pub(super) fn text_fields(&self) -> Vec<FormField> {
        let field = |(name, value): &(String, Self)| {
            Some(FormField { name: name.clone(), value: value.as_str()?.into(), is_certain: false })
        };
        self.entries().iter().filter_map(field).collect()
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(JsonVisitor)
    }
}

struct JsonVisitor;

impl<'de> Visitor<'de> for JsonVisitor {
    type Value = Json;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Json, E> {
        Ok(Json::Scalar(Value::Null))
    }

    fn visit_bool<E>(self, value: bool) -> Result<Json, E> {
        Ok(Json::Scalar(value.into()))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Json, E> {
        Ok(Json::Scalar(value.into()))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Json, E> {
        Ok(Json::Scalar(value.into()))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Json, E> {
        Ok(Json::Scalar(value.into()))
    }

    fn visit_str<E>(self, value: &str) -> Result<Json, E> {
        Ok(Json::Scalar(value.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Json, A::Error> {
        let items = std::iter::from_fn(|| access.next_element().transpose());
        items.collect::<Result<_, _>>().map(Json::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Json, A::Error> {
        let entries = std::iter::from_fn(|| access.next_entry().transpose());
        entries.collect::<Result<_, _>>().map(Json::Object)
    }
}
