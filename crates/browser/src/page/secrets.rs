//! Defines the secrets that actions type, and masks them in everything that is read back.

use async_trait::async_trait;
use glovebox_api::page::Error;
use serde_json::Value;

/// The secrets that a session's actions may type.
#[async_trait]
pub trait TypedSecrets: Send + Sync {
    /// Returns whether `text` is the placeholder of one of the secrets.
    fn is_placeholder(&self, text: &str) -> bool;

    /// Returns the value to type for the placeholder `text`, if it may go into a document of
    /// `origin`.
    async fn reveal(&self, text: &str, origin: &str) -> Result<String, Error>;

    /// Returns whether anything has been typed that must be masked.
    fn has_revealed(&self) -> bool;

    /// Puts the placeholders back into `text`.
    fn mask(&self, text: &mut String);
}

/// Masks every text in a message from the browser.
pub(super) fn mask(typed_secrets: &dyn TypedSecrets, message: &mut Value) {
    if typed_secrets.has_revealed() {
        walk(typed_secrets, message, false);
    }
}

/// Masks every text in the value that a script has returned.
pub(super) fn mask_value(typed_secrets: &dyn TypedSecrets, value: &mut Value) {
    if typed_secrets.has_revealed() {
        walk(typed_secrets, value, true);
    }
}

/// Outside a script's `value`, ids and pictures are left alone: a code's digits may be among theirs.
fn walk(typed_secrets: &dyn TypedSecrets, value: &mut Value, is_pages: bool) {
    match value {
        Value::String(text) => typed_secrets.mask(text),
        Value::Array(items) => {
            items.iter_mut().for_each(|item| walk(typed_secrets, item, is_pages))
        }
        Value::Object(fields) => {
            for (name, field) in fields {
                if is_pages || !(name.ends_with("Id") || name == "id" || name == "data") {
                    walk(typed_secrets, field, is_pages || name == "value");
                }
            }
        }
        _ => {}
    }
}
