//! Opens the first tab of a browser that was launched without one, once something needs it.
//!
//! A tab costs a renderer, and most Playwright scripts never use this one. A warm browser can instead
//! make ready whichever page its session is expected to ask for.

use glovebox_api::page::CallError;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::client::Client;
use super::command::Command;
use super::envelope::CdpId;
use super::placeholder::{Answered, ISOLATED_WORLD};
use super::router::{DeferredTab, FirstUse, Router};
use super::{Relay, Role, Scope};

/// Lets a pool say what a browser is likely to be used for.
pub struct Warmer(mpsc::Sender<FirstUse>);

impl Warmer {
    /// Has the browser make the page that `expected` begins with. Only the first call counts.
    pub fn expect(&self, expected: FirstUse) {
        let _ = self.0.try_send(expected);
    }
}

impl Relay {
    /// Takes charge of the first tab of a browser that has none. No client may be connected yet.
    pub async fn defer_first_tab(&self) -> Result<Warmer, CallError> {
        let (sender, expectations) = mpsc::channel(1);
        let contexts: Value = self.call("Target.getBrowserContexts", json!({})).await?;
        // An older Chromium does not tell the id that a placeholder needs.
        let Some(context) = id_in(&contexts, "defaultBrowserContextId") else {
            self.open_first_tab().await?;
            return Ok(Warmer(sender));
        };
        self.0.lock().deferred_tab = Some(DeferredTab::new(context));
        tokio::spawn(self.clone().serve_first_tab(expectations));
        Ok(Warmer(sender))
    }

    /// Calls `observer` with the first thing that the session does. It must not wait or use the relay.
    pub fn observe_first_use(&self, observer: impl FnOnce(FirstUse) + Send + 'static) {
        self.0.lock().first_use_observer = Some(Box::new(observer));
    }

    /// Returns whether the first tab is still to be opened, and nothing has asked for it.
    pub(crate) fn is_first_tab_deferred(&self) -> bool {
        self.0.lock().deferred_tab.as_ref().is_some_and(|tab| !*tab.is_needed.borrow())
    }

    async fn serve_first_tab(self, mut expectations: mpsc::Receiver<FirstUse>) {
        let subscription = self.0.lock().deferred_tab.as_ref().map(|tab| tab.is_needed.subscribe());
        let Some(mut is_needed) = subscription else { return };
        let serve = async {
            let expected = tokio::select! {
                biased;
                _ = is_needed.wait_for(|is_needed| *is_needed) => None,
                Some(expected) = expectations.recv() => Some(expected),
            };
            let _owner = match expected {
                Some(FirstUse::NewContext) => self.prepare_page().await,
                _ => None,
            };
            if expected != Some(FirstUse::FirstTab) {
                let _ = is_needed.wait_for(|is_needed| *is_needed).await;
            }
            self.0.update(Router::begin_first_tab);
            // After an error, the commands that wait meet whatever has caused it.
            let has_other_worlds = self.open_first_tab().await.unwrap_or(false);
            self.0.update(|router| router.finish_first_tab(has_other_worlds, Instant::now()));
            self.0.room.notify_waiters();
            std::future::pending().await
        };
        tokio::select! {
            _ = self.ended() => {}
            () = serve => {}
        }
    }

    /// Returns the client that the context belongs to. A later server's relay detaches that, and so
    /// inherits no page that nobody knows of.
    async fn prepare_page(&self) -> Option<Client> {
        self.0.lock().prepared.begin();
        let owner = self.attach_as(Scope::Browser, Role::Storage).await.ok();
        let session = owner.as_ref().and_then(|owner| self.0.lock().root_of(owner.id));
        let create = async {
            let created = self.call_in(Some(session?), "Target.createBrowserContext", json!({}));
            let context = id_in(&created.await.ok()?, "browserContextId");
            self.0.lock().prepared.set_context(context);
            let params = json!({"url": "about:blank", "browserContextId": context?.as_str()});
            id_in(&self.call_in(None, "Target.createTarget", params).await.ok()?, "targetId")
        };
        let page = create.await;
        self.0.lock().prepared.finish(page);
        self.0.room.notify_waiters();
        owner
    }

    /// Returns whether the tab's JavaScript contexts have other numbers than a placeholder gave them.
    async fn open_first_tab(&self) -> Result<bool, CallError> {
        let create = self.command(None, "Target.createTarget", json!({"url": "about:blank"}))?;
        let created: Value = self.send(create, None, Router::await_first_tab).await?;

        // A tab answers only once it has its document. Until then, clients would list it without a URL.
        let attach = json!({"targetId": created["targetId"], "flatten": true});
        let attached = self.call_in(None, "Target.attachToTarget", attach).await?;
        let own = id_in(&attached, "sessionId").ok_or(CallError::Gone)?;
        self.call_in(Some(own), "Page.getFrameTree", json!({})).await?;
        self.call_in(None, "Target.detachFromTarget", attached).await?;

        let placeholder = self.0.lock().placeholder_commands();
        let Some((session, answered)) = placeholder else { return Ok(false) };
        let repeat = |Answered { method, params }| async move {
            self.call_in(Some(session), &method, params).await
        };
        let results = futures_util::future::try_join_all(answered.into_iter().map(repeat)).await?;
        let mut worlds = results.iter().filter_map(|result| result.get("executionContextId"));
        Ok(worlds.any(|id| *id != ISOLATED_WORLD))
    }

    /// Runs a command without waiting for the first tab.
    async fn call_in(
        &self,
        session: Option<CdpId>,
        method: &str,
        params: Value,
    ) -> Result<Value, CallError> {
        self.send(self.command(session, method, params)?, None, |_| {}).await
    }

    fn command(
        &self,
        session: Option<CdpId>,
        method: &str,
        params: Value,
    ) -> Result<Command, CallError> {
        let session = session.as_ref().map(CdpId::as_str);
        self.parse(&json!({"id": 0, "method": method, "params": params, "sessionId": session}))
    }
}

fn id_in(result: &Value, name: &str) -> Option<CdpId> {
    CdpId::parse(result[name].as_str()?.as_bytes())
}
