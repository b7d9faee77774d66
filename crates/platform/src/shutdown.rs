//! The two stages of stopping a server, and the tasks that it waits for.

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

/// Tells every component how far the server is in stopping.
#[derive(Clone, Default)]
pub struct Shutdown {
    /// Cancelled when the server takes no new work. Work in progress may finish.
    pub draining: CancellationToken,
    /// Cancelled when work in progress must end too.
    pub stopping: CancellationToken,
    /// The tasks of sessions, runs and kernels.
    pub tasks: TaskTracker,
}
