//! What the pause loop needs of a session or a kernel.

use async_trait::async_trait;
use glovebox_api::{Error, RequestId};
use glovebox_sandbox::Sandbox;

use crate::audit::AuditContext;
use crate::paused::PausedRecord;

/// A pause or a resume that has happened.
pub struct Announcement<'a> {
    /// Whether the sandbox is now paused.
    pub is_paused: bool,
    /// Whether the sandbox is now on disk, where the next server will find it.
    pub is_on_disk: bool,
    /// Who asked for the change, or `None` if the server made it by itself.
    pub by: Option<&'a AuditContext>,
    /// The request that asked for the change.
    pub request_id: &'a RequestId,
}

/// What runs in a sandbox that can be paused.
#[async_trait]
pub trait Workload: Sync {
    /// What others use while the sandbox runs.
    type Instance: Clone + Send + Sync;
    /// Work that the task does between pauses, one job at a time.
    type Job: Send;
    /// What a job returns to make the task leave the loop.
    type JobExit: Send;
    /// Keeps others from using the sandbox until it has been paused.
    type PauseGuard: Send;

    /// The sandbox.
    fn sandbox(&self) -> &dyn Sandbox;

    /// Waits until a running sandbox has been idle for long enough to pause by itself.
    async fn idle(&self, instance: &Self::Instance);

    /// Waits until an open connection needs a paused sandbox to resume.
    async fn needed(&self, _instance: &Self::Instance) {
        std::future::pending().await
    }

    /// Stops all use of the sandbox. It returns `None` to call off an automatic pause, because the
    /// sandbox is in use again. It is cancelled if the sandbox ends meanwhile.
    async fn prepare_pause(
        &self,
        instance: &Self::Instance,
        is_automatic: bool,
    ) -> Result<Option<Self::PauseGuard>, Error>;

    /// Pauses the sandbox. If that writes it to disk, this returns the record to store.
    async fn pause(
        &self,
        instance: &Self::Instance,
        guard: &mut Self::PauseGuard,
    ) -> Result<Option<PausedRecord>, glovebox_sandbox::Error>;

    /// Lets the instance be used again, after a resume or a pause that failed.
    fn unpause(&self, instance: &Self::Instance);

    /// Makes the instance of a sandbox that an earlier server paused, and that now runs again. After an
    /// error the sandbox must end.
    async fn reattach(&self) -> Result<Self::Instance, Error>;

    /// Records a pause or a resume.
    async fn announce(&self, change: Announcement<'_>);

    /// Records that the server has failed to pause or resume the sandbox by itself.
    fn report_failure(&self, error: &Error, request_id: &RequestId);

    /// Does a job. It is cancelled if the sandbox ends meanwhile.
    async fn run_job(&self, instance: &Self::Instance, job: Self::Job) -> Option<Self::JobExit>;
}
