//! Reads the JSON answers of the server and the browser.

use anyhow::Context;
use serde_json::Value;

/// Returns the text at a JSON pointer.
pub fn text_at(answer: &Value, pointer: &str) -> anyhow::Result<String> {
    let text = answer.pointer(pointer).and_then(Value::as_str);
    Ok(text.with_context(|| format!("an answer lacks {pointer}"))?.into())
}
