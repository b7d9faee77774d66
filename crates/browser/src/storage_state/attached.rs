//! Attaches to tabs and frames, opens helper tabs, and runs the storage script in them.

use std::sync::Arc;

use glovebox_api::page::CallError;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::tracker::Target;
use super::{Error, MAX_BYTES, QueuedCommand, StorageManager, in_context};
use crate::bounded::text;
use crate::cdp::CdpClient;
use crate::relay::HELPER_URL;
use crate::scripts;

const SCRIPTS: [&str; 2] =
    [include_str!("../../scripts/cloning.js"), include_str!("../../scripts/storage.js")];

/// A tab or a frame that the storage manager is attached to.
pub struct AttachedTarget {
    cdp: Arc<CdpClient>,
    command_queue: mpsc::Sender<QueuedCommand>,
    pub target: String,
    pub session: String,
    on_drop: OnDrop,
}

enum OnDrop {
    StayAttached,
    Detach,
    CloseTab,
}

impl Drop for AttachedTarget {
    fn drop(&mut self) {
        let (method, params) = match self.on_drop {
            OnDrop::StayAttached => return,
            OnDrop::Detach => ("Target.detachFromTarget", json!({"sessionId": self.session})),
            OnDrop::CloseTab => ("Target.closeTarget", json!({"targetId": self.target})),
        };
        let _ =
            self.command_queue.try_send(QueuedCommand { session: String::new(), method, params });
    }
}

impl StorageManager {
    fn attached(&self, target: &str, session: String, on_drop: OnDrop) -> AttachedTarget {
        let cdp = Arc::clone(&self.cdp);
        AttachedTarget {
            cdp,
            command_queue: self.command_queue.clone(),
            target: target.into(),
            session,
            on_drop,
        }
    }

    /// Attaches to a tab until the result is dropped.
    pub(super) async fn attach(&self, target: &str) -> Result<AttachedTarget, Error> {
        Ok(self.attached(target, self.cdp.attach(target).await?, OnDrop::Detach))
    }

    /// Attaches to a target once, for as long as it exists.
    pub(super) async fn stay_attached(&self, target: &Target) -> Result<AttachedTarget, Error> {
        let session = target.session.get_or_try_init(|| self.cdp.attach(&target.id)).await?;
        Ok(self.attached(&target.id, session.clone(), OnDrop::StayAttached))
    }

    /// Opens a tab in `context` that no client sees. Dropping the result closes it.
    pub(super) async fn helper_tab(&self, context: &str) -> Result<AttachedTarget, Error> {
        // Full Chromium keeps a hidden tab out of its windows, but refuses one if it has no tab.
        let mut attached = match self.open_helper(context, true).await {
            Err(CallError::Refused(_)) => self.open_helper(context, false).await?,
            opened => opened?,
        };
        attached.session = self.cdp.attach(&attached.target).await?;
        Ok(attached)
    }

    /// Full Chromium deletes its session cookies when its last window closes. This prevents that
    /// with a blank tab that no client sees.
    pub async fn keep_window_open(&self) -> Result<(), CallError> {
        let _ = self.anchor.set(self.open_helper(super::DEFAULT_CONTEXT, false).await?);
        Ok(())
    }

    async fn open_helper(
        &self,
        context: &str,
        is_hidden: bool,
    ) -> Result<AttachedTarget, CallError> {
        let options = json!({"url": HELPER_URL, "hidden": is_hidden, "background": true});
        let options = in_context(context, options);
        let mut attached = self.attached("", String::new(), OnDrop::StayAttached);
        // In a task of its own, the tab gets a handle that closes it even if the caller is
        // cancelled.
        let open = tokio::spawn(async move {
            let created = attached.cdp.call("", "Target.createTarget", options).await?;
            attached.target = text(&created["targetId"], 128);
            attached.on_drop = OnDrop::CloseTab;
            Ok(attached)
        });
        open.await.unwrap_or(Err(CallError::Gone))
    }

    pub(super) async fn open_tab(&self, options: Value) -> Result<String, Error> {
        Ok(text(&self.cdp.call("", "Target.createTarget", options).await?["targetId"], 128))
    }
}

impl AttachedTarget {
    pub async fn call(&self, method: &str, params: Value) -> Result<Value, CallError> {
        self.cdp.call(&self.session, method, params).await
    }

    /// Shows an empty page of `origin`, without asking its server or its service worker.
    pub async fn enter(&self, origin: &str) -> Result<(), Error> {
        tokio::try_join!(
            self.call("Network.enable", json!({})),
            self.call("Network.setBypassServiceWorker", json!({"bypass": true})),
            self.call("Fetch.enable", json!({})),
        )?;
        Ok(self.call("Page.navigate", json!({"url": origin})).await.map(drop)?)
    }

    /// Stops intercepting the tab's requests.
    pub async fn release(&self) -> Result<(), Error> {
        tokio::try_join!(
            self.call("Fetch.disable", json!({})),
            self.call("Network.disable", json!({}))
        )?;
        Ok(())
    }

    /// Calls a function of `storage.js` with the JSON `argument`, in a world that the page cannot reach.
    pub async fn run_script<T: DeserializeOwned>(
        &self,
        function: &str,
        argument: &str,
    ) -> Result<T, Error> {
        self.run_script_in_frame(&self.target, function, argument).await
    }

    /// Does the same as [`run_script`](Self::run_script) in one of the target's frames.
    pub async fn run_script_in_frame<T: DeserializeOwned>(
        &self,
        frame: &str,
        function: &str,
        argument: &str,
    ) -> Result<T, Error> {
        let world = json!({"frameId": frame, "worldName": "glovebox-jar"});
        let world = self.call("Page.createIsolatedWorld", world).await?;
        let source = scripts::join(&SCRIPTS);
        let call = json!({
            "functionDeclaration": format!("(json, most) => {{\n{source}\nreturn answer({function}, json, most) }}"),
            "arguments": [{"value": argument}, {"value": MAX_BYTES}],
            "executionContextId": world["executionContextId"],
            "awaitPromise": true,
            "returnByValue": true,
        });
        let answer = self.call("Runtime.callFunctionOn", call).await?;
        match (&answer["result"]["value"], &answer["exceptionDetails"]) {
            (Value::String(json), Value::Null) if json.len() <= MAX_BYTES => {
                Ok(serde_json::from_str(json).map_err(CallError::from)?)
            }
            (_, Value::Null) => Err(Error::TooLarge),
            // The rest of what was thrown may quote what is stored.
            (_, thrown) => Err(Error::Script(text(&thrown["exception"]["className"], 40))),
        }
    }
}
