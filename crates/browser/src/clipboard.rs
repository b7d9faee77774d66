//! Reads and writes the browser's clipboard, for which CDP has no command.
//!
//! A helper tab does the copying and pasting. In a page's own document the page would see those
//! events, and Chromium refuses to copy while a password field has the focus.

use glovebox_api::page::CallError;
use serde_json::{Value, json};

use crate::Relay;
use crate::bounded::text;
use crate::cdp::CdpClient;
use crate::relay::{HELPER_URL, Role};

const SCRIPT: &str = include_str!("../scripts/clipboard.js");

/// Gives access to the clipboard until it is [closed](Self::close).
pub struct Clipboard {
    cdp: CdpClient,
    tab: String,
    session: String,
    /// The id of the object that `clipboard.js` returns.
    script: Value,
}

impl Clipboard {
    pub async fn open(relay: &Relay) -> Result<Self, CallError> {
        let cdp = CdpClient::open(relay, Role::Storage, drop).await?;
        let options = json!({"url": HELPER_URL, "hidden": true, "background": true});
        let tab = text(&cdp.call("", "Target.createTarget", options).await?["targetId"], 128);
        let session = cdp.attach(&tab).await?;
        let expression = format!("({})()", SCRIPT.replace("export default ", ""));
        let started = cdp.call(&session, "Runtime.evaluate", json!({"expression": expression}));
        let script = started.await?["result"]["objectId"].clone();
        Ok(Self { cdp, tab, session, script })
    }

    pub async fn write(&self, text: &str) -> Result<(), CallError> {
        self.call_script("set", text.into()).await?;
        self.run_command("copy").await
    }

    /// Returns the clipboard's text, of at most `max_length` UTF-16 units.
    pub async fn read(&self, max_length: usize) -> Result<String, CallError> {
        self.run_command("paste").await?;
        Ok(text(&self.call_script("get", max_length.into()).await?, max_length))
    }

    /// Empties the clipboard, which may hold a password, and closes the helper tab.
    pub async fn close(self) -> Result<(), CallError> {
        let emptied = self.write("").await;
        self.cdp.call("", "Target.closeTarget", json!({"targetId": self.tab})).await?;
        emptied
    }

    async fn run_command(&self, command: &str) -> Result<(), CallError> {
        let event = json!({"type": "rawKeyDown", "commands": [command]});
        self.cdp.call(&self.session, "Input.dispatchKeyEvent", event).await.map(drop)
    }

    async fn call_script(&self, method: &str, argument: Value) -> Result<Value, CallError> {
        let params = json!({
            "objectId": self.script,
            "functionDeclaration": format!("function (value) {{ return this.{method}(value) }}"),
            "arguments": [{"value": argument}],
        });
        let answer = self.cdp.call(&self.session, "Runtime.callFunctionOn", params).await?;
        Ok(answer["result"]["value"].clone())
    }
}

/// Lets the copy buttons of a context's pages write to the clipboard, which an ordinary browser
/// allows and the headless shell does not.
pub async fn allow_copying(cdp: &CdpClient, context: &str) {
    // The default context must be left unnamed, and cannot be told from the others.
    let mut params = json!({"permission": {"name": "clipboard-write"}, "setting": "granted"});
    cdp.notify("", "Browser.setPermission", params.clone()).await;
    params["browserContextId"] = context.into();
    cdp.notify("", "Browser.setPermission", params).await;
}
