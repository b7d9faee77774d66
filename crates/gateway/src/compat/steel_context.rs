//! Translates between Steel's session context and Playwright's `storageState`.

use std::collections::BTreeMap;

use glovebox_browser::storage_state::Storage;
use serde_json::{Map, Value, json};

use crate::foreign_options::ForeignOptions;
use crate::problem::Problem;

/// Takes `sessionContext`, and returns the value of `storage_state`.
pub fn translate(options: &mut ForeignOptions) -> Result<Value, Problem> {
    if options.0.get("sessionContext").is_none_or(Value::is_null) {
        return Ok(Value::Null);
    }
    let cookies = options.take::<Vec<Value>>("sessionContext.cookies")?.unwrap_or_default();
    let local: Option<BTreeMap<String, BTreeMap<String, String>>> =
        options.take("sessionContext.localStorage")?;
    options
        .accept_only(Map::new(), &["sessionContext.sessionStorage", "sessionContext.indexedDB"])?;
    let origins = local.into_iter().flatten().map(|(origin, items)| {
        let items = items.into_iter().map(|(name, value)| json!({"name": name, "value": value}));
        // Steel's own exports name some origins by their host alone.
        let origin = if origin.contains("://") { origin } else { format!("https://{origin}") };
        json!({"origin": origin, "localStorage": items.collect::<Vec<_>>()})
    });
    Ok(json!({"cookies": cookies, "origins": origins.collect::<Vec<_>>()}))
}

/// Returns a browser's cookies and localStorage as a `sessionContext`.
pub fn describe(storage: &Storage) -> Result<Value, serde_json::Error> {
    let mut local = Map::new();
    for origin in &storage.origins {
        let items: Vec<Item> = serde_json::from_str(origin.local_storage())?;
        let items = items.into_iter().map(|Item { name, value }| (name, Value::from(value)));
        local.insert(origin.origin.clone(), items.collect());
    }
    Ok(json!({"cookies": storage.cookies, "localStorage": local}))
}

#[derive(serde::Deserialize)]
struct Item {
    name: String,
    value: String,
}
