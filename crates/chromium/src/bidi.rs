//! Finds the uploads of WebDriver BiDi.
//!
//! ChromeDriver has a script in the browser turn BiDi into CDP, so no `DOM.setFileInputFiles` passes
//! this program. The BiDi command does, as the argument of a function that ChromeDriver evaluates.

use serde_json::Value;

use crate::uploads::Uploads;

const CALL_START: &str = "onBidiMessage(";
const SET_FILES: &str = "input.setFiles";

/// Returns whether a CDP command is worth parsing for [`upload_files`].
pub fn may_set_files(method: &str, message: &[u8]) -> bool {
    method == "Runtime.evaluate"
        && str::from_utf8(message).is_ok_and(|text| text.contains(SET_FILES))
}

/// If the `params` of a `Runtime.evaluate` pass on an `input.setFiles`, uploads what that names.
pub async fn upload_files(uploads: &Uploads, params: &mut Value) -> anyhow::Result<()> {
    let command = params["expression"].as_str().and_then(command_in);
    if let Some(mut command) = command.filter(|command| command["method"] == SET_FILES) {
        uploads.upload_files_in(&mut command["params"]).await?;
        params["expression"] = format!("{CALL_START}{})", Value::from(command.to_string())).into();
    }
    Ok(())
}

fn command_in(expression: &str) -> Option<Value> {
    let argument = expression.strip_prefix(CALL_START)?.strip_suffix(')')?;
    serde_json::from_str(&serde_json::from_str::<String>(argument).ok()?).ok()
}
