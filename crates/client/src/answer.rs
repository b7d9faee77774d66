//! A server's answer, as it was sent and as a type of the API.

use std::marker::PhantomData;

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::error::{Error, Result};

/// The JSON of an answer that should be a `T`.
///
/// Parsing is a step of its own, so that a caller who only prints the JSON loses no field and does
/// not fail on a value that a newer server has added.
pub struct Answer<T> {
    json: Value,
    parsed_as: PhantomData<fn() -> T>,
}

impl<T: DeserializeOwned> Answer<T> {
    /// Reads the answer as its type.
    pub fn parse(&self) -> Result<T> {
        T::deserialize(&self.json).map_err(Error::unexpected)
    }

    /// Returns the answer as the server sent it.
    pub fn into_json(self) -> Value {
        self.json
    }
}

impl<T> From<Value> for Answer<T> {
    fn from(json: Value) -> Self {
        Self { json, parsed_as: PhantomData }
    }
}
