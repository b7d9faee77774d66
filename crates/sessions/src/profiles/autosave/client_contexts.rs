//! Fills the contexts that clients create in a session with a profile, and saves them as they close.

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use glovebox_browser::storage_state::{self, ContextRequest, ReadScope};
use serde_json::Value;
use tokio::sync::RwLockReadGuard;

use super::ProfileSaver;
use crate::browser::Browser;
use crate::handle::SessionHandle;

impl ProfileSaver {
    /// Never returns. The relay limits how many requests are in progress.
    pub(super) async fn serve_contexts(&self, handle: &SessionHandle, browser: &Browser) {
        let mut in_progress = FuturesUnordered::new();
        loop {
            tokio::select! {
                request = browser.relay.next_context_request() => {
                    in_progress.push(self.serve_context(handle, browser, request));
                }
                Some(()) = in_progress.next() => {}
            }
        }
    }

    async fn serve_context(
        &self,
        handle: &SessionHandle,
        browser: &Browser,
        request: ContextRequest,
    ) {
        match request {
            ContextRequest::Create { ticket, options } => {
                // A client that has just left, or closed a context, expects its login in the next.
                browser.relay.contexts_disposed().await;
                let _in_use = self.use_browser(handle).await;
                let outcome = self.create_context(browser, options).await;
                browser.relay.context_created(ticket, outcome.map_err(|error| error.to_string()));
            }
            ContextRequest::Dispose { context } => {
                let _in_use = self.use_browser(handle).await;
                if self.session.spec.save_profile {
                    self.save_closing_context(browser, &context).await;
                }
                let outcome = browser.storage.dispose_context(&context).await;
                browser
                    .relay
                    .context_disposed(&context, outcome.map_err(|error| error.to_string()));
            }
        }
    }

    async fn save_closing_context(&self, browser: &Browser, context: &str) {
        if let Err(error) =
            self.read_contexts(browser, &[context.into()], ReadScope::Everything).await
        {
            self.report_failure(&error.into());
        }
        self.profile.remove_context(context);
        self.save_unsaved().await;
    }

    async fn create_context(
        &self,
        browser: &Browser,
        options: Value,
    ) -> Result<String, storage_state::Error> {
        let context = browser.storage.create_context(options).await?;
        match browser.storage.load_context(&context, self.profile.current()).await {
            Ok(left_out) => {
                self.session.events.record_left_out(self.profile.mark_reported(&left_out))
            }
            Err(error) => {
                let _ = browser.storage.dispose_context(&context).await;
                return Err(error);
            }
        }
        if self.session.spec.save_profile {
            self.profile
                .add_context(&context, browser.storage.storage(&context).unwrap_or_default());
        }
        Ok(context)
    }

    /// Waits until the browser runs, and keeps it from pausing while the guard is held.
    async fn use_browser(&self, handle: &SessionHandle) -> RwLockReadGuard<'_, ()> {
        loop {
            handle.lifecycle.wait_while_paused().await;
            let guard = self.profile.browser_use.read().await;
            if !handle.lifecycle.is_paused() {
                return guard;
            }
        }
    }
}
