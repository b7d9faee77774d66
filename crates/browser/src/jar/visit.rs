//! A tab of the jar's own, and running the storage script in a tab.

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Error, Jar, MAX_BYTES};
use crate::bounded::text;
use crate::{CallError, scripts};

const SCRIPTS: [&str; 2] =
    [include_str!("../../scripts/cloning.js"), include_str!("../../scripts/storage.js")];

/// A tab that the jar is attached to. Dropping it detaches, and closes one that the jar has opened.
pub struct Visit<'a> {
    jar: &'a Jar,
    target: String,
    session: String,
    is_own: bool,
}

impl Drop for Visit<'_> {
    fn drop(&mut self) {
        let _ = self.jar.chores.try_send(match self.is_own {
            true => (String::new(), "Target.closeTarget", json!({"targetId": self.target})),
            false => (String::new(), "Target.detachFromTarget", json!({"sessionId": self.session})),
        });
    }
}

impl Jar {
    pub(super) async fn attach(&self, target: &str) -> Result<Visit<'_>, Error> {
        let session = self.link.attach(target).await?;
        Ok(Visit { jar: self, target: target.into(), session, is_own: false })
    }

    /// Full Chromium hides it from other clients, if it has a window. The headless shell cannot.
    pub(super) async fn own_tab(&self) -> Result<Visit<'_>, Error> {
        let hidden = json!({"url": "about:blank", "hidden": true, "background": true});
        let id = match self.open_tab(hidden).await {
            Err(Error::Browser(CallError::Refused(_))) => {
                self.open_tab(json!({"url": "about:blank"})).await
            }
            opened => opened,
        };
        // It is made first, so that the tab is closed even if attaching fails.
        let mut visit = Visit { jar: self, target: id?, session: String::new(), is_own: true };
        visit.session = self.link.attach(&visit.target).await?;
        Ok(visit)
    }

    pub(super) async fn open_tab(&self, options: Value) -> Result<String, Error> {
        Ok(text(&self.link.call("", "Target.createTarget", options).await?["targetId"], 128))
    }
}

impl Visit<'_> {
    pub async fn call(&self, method: &str, params: Value) -> Result<Value, CallError> {
        self.jar.link.call(&self.session, method, params).await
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

    /// Lets its requests out again.
    pub async fn release(&self) -> Result<(), Error> {
        tokio::try_join!(
            self.call("Fetch.disable", json!({})),
            self.call("Network.disable", json!({}))
        )?;
        Ok(())
    }

    /// Closes it, and waits until no client sees it.
    pub async fn close(self) {
        let _ =
            self.jar.link.call("", "Target.closeTarget", json!({"targetId": self.target})).await;
        let _ = self
            .jar
            .seen
            .subscribe()
            .wait_for(|seen| seen.tabs.iter().all(|tab| tab.id != self.target))
            .await;
    }

    /// Calls a function of `storage.js` with the JSON `argument`, in a world that the page cannot reach.
    pub async fn ask<T: DeserializeOwned>(
        &self,
        function: &str,
        argument: &str,
    ) -> Result<T, Error> {
        let world = self
            .call(
                "Page.createIsolatedWorld",
                json!({"frameId": self.target, "worldName": "glovebox-jar"}),
            )
            .await?;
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
