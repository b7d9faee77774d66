//! Secrets that actions type: where they may be typed, and their masking in all that is read back.

use async_trait::async_trait;
use serde_json::Value;

use super::Error;

/// The secrets that a session's actions may type.
#[async_trait]
pub trait Keeper: Send + Sync {
    /// Whether `text` is the placeholder of one.
    fn knows(&self, text: &str) -> bool;

    /// What to type for it, if it may go into a document of `origin`.
    async fn reveal(&self, text: &str, origin: &str) -> Result<String, Error>;

    /// Whether anything has been typed that must be masked.
    fn has_revealed(&self) -> bool;

    /// Puts the placeholders back into `text`.
    fn mask(&self, text: &mut String);
}

/// Masks every text in a message from the browser.
pub(super) fn mask(keeper: &dyn Keeper, message: &mut Value) {
    if keeper.has_revealed() {
        walk(keeper, message, false);
    }
}

/// Outside a script's `value`, ids and pictures are left alone: a code's digits may be among theirs.
fn walk(keeper: &dyn Keeper, value: &mut Value, is_pages: bool) {
    match value {
        Value::String(text) => keeper.mask(text),
        Value::Array(items) => items.iter_mut().for_each(|item| walk(keeper, item, is_pages)),
        Value::Object(fields) => {
            for (name, field) in fields {
                if is_pages || !(name.ends_with("Id") || name == "id" || name == "data") {
                    walk(keeper, field, is_pages || name == "value");
                }
            }
        }
        _ => {}
    }
}
