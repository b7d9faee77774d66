//! One value of a JSON file together with its path, so that an error can say where it is.
//!
//! serde's own errors quote the value, which here may be a credential.

use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, Error, SeqAccess, Visitor};
use serde_json::value::RawValue;

pub struct Field<'a> {
    /// Such as `cookies[3].expires`.
    pub path: String,
    /// `None` if it is missing or null.
    pub json: Option<&'a RawValue>,
}

impl<'a> Field<'a> {
    pub fn child(&self, name: &str, json: Option<&'a RawValue>) -> Self {
        Self { path: format!("{}.{name}", self.path), json }
    }

    /// The error for a value that is not `expected`, which is a phrase such as "a string".
    pub fn must_be(&self, expected: &str) -> String {
        match self.json {
            Some(_) => format!("{} must be {expected}", self.path),
            None => format!("{} is missing, and must be {expected}", self.path),
        }
    }

    pub fn optional<T: Deserialize<'a>>(&self, expected: &str) -> Result<Option<T>, String> {
        let parsed = self.json.map(|json| serde_json::from_str(json.get())).transpose();
        parsed.map_err(|_| self.must_be(expected))
    }

    pub fn string(&self) -> Result<String, String> {
        self.optional("a string")?.ok_or_else(|| self.must_be("a string"))
    }

    pub fn flag(&self) -> Result<Option<bool>, String> {
        self.optional("true or false")
    }

    /// Checks the kind of a value by its first character, without parsing it.
    pub fn check_starts_with(&self, first: char, expected: &str) -> Result<(), String> {
        match self.json {
            Some(json) if json.get().starts_with(first) => Ok(()),
            _ => Err(self.must_be(expected)),
        }
    }

    pub fn object<T: Deserialize<'a>>(&self) -> Result<T, String> {
        self.check_starts_with('{', "an object")?;
        self.optional("an object that repeats no field")?.ok_or_else(|| self.must_be("an object"))
    }

    /// The entries of a list that has at most `limit` of them.
    pub fn entries(&self, limit: usize) -> Result<impl Iterator<Item = Self>, String> {
        self.check_starts_with('[', "a list")?;
        let mut parser = serde_json::Deserializer::from_str(self.json.map_or("", RawValue::get));
        let entries = parser.deserialize_seq(BoundedList(limit));
        let entries = entries.map_err(|_| self.must_be(&format!("a list of {limit} at most")))?;
        let entry = |(at, json)| Self { path: format!("{}[{at}]", self.path), json: Some(json) };
        Ok(entries.into_iter().enumerate().map(entry))
    }
}

/// Stops at its limit, so that a long list of tiny entries takes no more memory than that.
struct BoundedList(usize);

impl<'a> Visitor<'a> for BoundedList {
    type Value = Vec<&'a RawValue>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut list: A) -> Result<Self::Value, A::Error> {
        let mut entries = Vec::new();
        while let Some(entry) = list.next_element()? {
            if entries.len() == self.0 {
                return Err(A::Error::custom("too long"));
            }
            entries.push(entry);
        }
        Ok(entries)
    }
}
