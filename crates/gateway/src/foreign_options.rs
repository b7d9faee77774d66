//! Another service's options. Each is either taken, or refused by its name.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::problem::Problem;

/// The options that have not been taken yet.
#[derive(serde::Deserialize)]
pub struct ForeignOptions(pub Map<String, Value>);

impl ForeignOptions {
    /// Takes the option at `path`, such as `viewport.width`.
    pub fn take<T: DeserializeOwned>(&mut self, path: &str) -> Result<Option<T>, Problem> {
        serde_json::from_value(remove(&mut self.0, path).unwrap_or_default())
            .map_err(|error| Problem::invalid(format!("{path}: {error}")))
    }

    pub fn is_on(&mut self, path: &str) -> Result<bool, Problem> {
        Ok(self.take(path)?.unwrap_or(false))
    }

    /// Takes options that Glovebox does not have, if they are set to what it does anyway.
    pub fn accept_only(&mut self, usual: impl Into<Value>, paths: &[&str]) -> Result<(), Problem> {
        let usual = usual.into();
        for path in paths {
            if self.take::<Value>(path)?.is_some_and(|given| given != usual) {
                return Err(Problem::unsupported(format!("{path}, except as {usual}")));
            }
        }
        Ok(())
    }

    /// Refuses whatever has not been taken.
    pub fn finish(self) -> Result<(), Problem> {
        first_path(&self.0).map_or(Ok(()), |path| Err(Problem::unsupported(path)))
    }
}

/// Removes the value at `path`, and any object that this leaves empty.
fn remove(fields: &mut Map<String, Value>, path: &str) -> Option<Value> {
    let Some((name, rest)) = path.split_once('.') else { return fields.remove(path) };
    let inner = fields.get_mut(name)?.as_object_mut()?;
    let found = remove(inner, rest);
    if inner.values().all(Value::is_null) {
        fields.remove(name);
    }
    found
}

fn first_path(fields: &Map<String, Value>) -> Option<String> {
    let (name, value) = fields.iter().find(|(_, value)| !value.is_null())?;
    Some(
        value
            .as_object()
            .and_then(first_path)
            .map_or(name.clone(), |rest| format!("{name}.{rest}")),
    )
}
