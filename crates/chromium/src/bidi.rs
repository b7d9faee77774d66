//! Acts on the commands of WebDriver BiDi that concern files.
//!
//! ChromeDriver runs a script in the browser that turns BiDi into CDP. Neither this program nor the server
//! sees those CDP commands. They do see each BiDi command, as the argument of a call to that script.

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::browser::Browser;

const CALL_START: &str = "onBidiMessage(";
const NEW_SESSION: &str = "session.new";
const SET_DOWNLOAD_BEHAVIOR: &str = "browser.setDownloadBehavior";
const SET_FILES: &str = "input.setFiles";

/// The BiDi session on one CDP connection.
#[derive(Default)]
pub struct Bidi {
    /// The id of an unanswered command that makes the browser save downloads where the server does not look.
    redirecting_downloads: Mutex<Option<Value>>,
}

/// Returns whether a CDP command is worth parsing for [`Bidi::act_on`].
pub fn may_concern_files(method: &str, message: &[u8]) -> bool {
    let names = [NEW_SESSION, SET_DOWNLOAD_BEHAVIOR, SET_FILES];
    method == "Runtime.evaluate"
        && str::from_utf8(message).is_ok_and(|text| names.iter().any(|name| text.contains(name)))
}

impl Bidi {
    /// Takes the `params` of a `Runtime.evaluate`, and changes them into what the server is to be sent.
    pub async fn act_on(&self, browser: &Browser, params: &mut Value) -> anyhow::Result<()> {
        let Some(mut command) = params["expression"].as_str().and_then(command_in) else {
            return Ok(());
        };
        let method = &command["method"];
        if method == SET_DOWNLOAD_BEHAVIOR && command["params"]["userContexts"].is_null() {
            let asked = &command["params"]["downloadBehavior"];
            let behavior = if asked["type"] == "denied" { "deny" } else { "allow" };
            let mut as_cdp =
                json!({"behavior": behavior, "downloadPath": asked["destinationFolder"]});
            browser.downloads.set_behavior("", &mut as_cdp);
        }
        if method == NEW_SESSION || method == SET_DOWNLOAD_BEHAVIOR {
            *self.redirecting_downloads.lock() = Some(command["id"].clone());
        } else if method == SET_FILES {
            browser.uploads.upload_files_in(&mut command["params"]).await?;
            let argument = Value::from(command.to_string());
            params["expression"] = format!("{CALL_START}{argument})").into();
        }
        Ok(())
    }

    /// Takes a `Runtime.bindingCalled`, which is how the script answers.
    pub async fn follow(&self, browser: &Browser, event: &[u8]) {
        let answered = self.redirecting_downloads.lock().take_if(|id| is_answer(event, id));
        if answered.is_some() {
            // This fails only if the session has ended, which the client is about to see.
            let _ = browser.downloads.enable().await;
        }
    }
}

fn command_in(expression: &str) -> Option<Value> {
    let argument = expression.strip_prefix(CALL_START)?.strip_suffix(')')?;
    serde_json::from_str(&serde_json::from_str::<String>(argument).ok()?).ok()
}

fn is_answer(event: &[u8], id: &Value) -> bool {
    let event: Value = serde_json::from_slice(event).unwrap_or_default();
    let payload = event["params"]["payload"].as_str().unwrap_or_default();
    serde_json::from_str::<Value>(payload).is_ok_and(|answer| answer["id"] == *id)
}
