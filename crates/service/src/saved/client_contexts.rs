//! Fills the contexts that clients create in a session with a profile, and saves them as they close.

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use glovebox_browser::jar::{self, ContextRequest, Depth};
use serde_json::Value;
use tokio::sync::RwLockReadGuard;

use super::autosave::{read_contexts, report_failure};
use super::session_profile::SessionProfile;
use crate::service::Inner;
use crate::session::Live;

impl Inner {
    /// Never returns. The relay limits how many requests are under way.
    pub(super) async fn serve_contexts(&self, live: &Live, profile: &SessionProfile) {
        let mut under_way = FuturesUnordered::new();
        loop {
            tokio::select! {
                request = live.relay.next_context_request() => {
                    under_way.push(self.serve_context(live, profile, request));
                }
                Some(()) = under_way.next() => {}
            }
        }
    }

    async fn serve_context(&self, live: &Live, profile: &SessionProfile, request: ContextRequest) {
        match request {
            ContextRequest::Create { ticket, options } => {
                // A client that has just left, or closed a context, expects its login in the next.
                live.relay.contexts_disposed().await;
                let _in_use = use_browser(live, profile).await;
                let outcome = create(live, profile, options).await;
                live.relay.context_created(ticket, outcome.map_err(|error| error.to_string()));
            }
            ContextRequest::Dispose { context } => {
                let _in_use = use_browser(live, profile).await;
                if live.facts.save_profile {
                    self.save_closing_context(live, profile, &context).await;
                }
                let outcome = live.jar.dispose_context(&context).await;
                live.relay.context_disposed(&context, outcome.map_err(|error| error.to_string()));
            }
        }
    }

    async fn save_closing_context(&self, live: &Live, profile: &SessionProfile, context: &str) {
        let read = read_contexts(live, profile, &[context.into()], Depth::Everything).await;
        if let Err(error) = read {
            report_failure(live, profile, &error.into());
        }
        profile.remove_context(context);
        self.save_unsaved(live, profile).await;
    }
}

async fn create(
    live: &Live,
    profile: &SessionProfile,
    options: Value,
) -> Result<String, jar::Error> {
    let context = live.jar.create_context(options).await?;
    match live.jar.fill_context(&context, profile.current()).await {
        Ok(left_out) => live.journal.left_behind(profile.mark_reported(&left_out)),
        Err(error) => {
            let _ = live.jar.dispose_context(&context).await;
            return Err(error);
        }
    }
    if live.facts.save_profile {
        profile.add_context(&context, live.jar.storage(&context).unwrap_or_default());
    }
    Ok(context)
}

/// Waits until the browser runs, and keeps it from pausing while the guard is held.
async fn use_browser<'a>(live: &Live, profile: &'a SessionProfile) -> RwLockReadGuard<'a, ()> {
    loop {
        live.switch.wait_until_running().await;
        let guard = profile.browser_use.read().await;
        if !live.switch.is_paused() {
            return guard;
        }
    }
}
