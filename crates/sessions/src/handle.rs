//! What other tasks hold of a session, and the jobs that they can give its task.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use glovebox_api::saved::Checkpoint;
use glovebox_api::{Error, RequestId};
use glovebox_browser::storage_state::SavedTab;
use glovebox_platform::audit::AuditContext;
use glovebox_platform::lifecycle::Handle;
use tokio::sync::oneshot;

use crate::browser::Browser;
use crate::context::SessionContext;
use crate::end::End;

/// Lets other tasks see a session's state, use its browser, and ask its task to pause or end it.
#[derive(Clone)]
pub struct SessionHandle {
    pub context: Arc<SessionContext>,
    pub lifecycle: Handle<Arc<Browser>, End, Job>,
}

/// Where the outcome of a job goes.
pub type Reply<T> = oneshot::Sender<Result<T, Error>>;

/// Work that a session's task does one at a time, and never during a pause.
pub enum Job {
    /// Takes a checkpoint with this name.
    Checkpoint { name: String, origin: JobOrigin, reply: Reply<Checkpoint> },
    /// Goes back to a checkpoint, in a new browser.
    RollBack { checkpoint_id: String, origin: JobOrigin, reply: Reply<()> },
    /// Loads a checkpoint's tabs in a new browser, which needs the network of a running session.
    ReopenTabs { tabs: Vec<SavedTab>, reply: Reply<()> },
}

/// The request that a job comes from.
#[derive(Clone)]
pub struct JobOrigin {
    pub audit: AuditContext,
    pub request_id: RequestId,
}

/// Ends a session when it is dropped, unless it is disarmed first.
pub struct EndOnDrop(Option<SessionHandle>);

impl EndOnDrop {
    pub(crate) fn new(session: &SessionHandle) -> Self {
        session.context.owning_connections.fetch_add(1, Relaxed);
        Self(Some(session.clone()))
    }

    /// Lets the session go on.
    pub(crate) fn disarm(mut self) {
        if let Some(session) = self.0.take() {
            session.context.owning_connections.fetch_sub(1, Relaxed);
        }
    }
}

impl Drop for EndOnDrop {
    fn drop(&mut self) {
        if let Some(session) = &self.0 {
            session.lifecycle.request_end(End::client_left());
        }
    }
}
