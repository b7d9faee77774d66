//! The life of a session or a kernel: running, paused, detached, ended.
//!
//! One task owns each sandbox, and only that task pauses, resumes or ends it. The task holds a
//! [`Lifecycle`]. Everyone else holds a [`Handle`], through which they watch the [`State`] and send
//! commands. What differs between a session and a kernel is behind the trait [`Workload`].

mod handle;
mod owner;
mod state;
mod workload;

use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;

pub use self::handle::{Handle, Unavailable};
pub use self::owner::{Exit, Lifecycle, LifecycleServices};
pub use self::state::State;
pub use self::workload::{Announcement, Workload};

/// Runs `work`, and returns `None` if it panics, so that the task can still record an end.
pub async fn catch_panic<T>(work: impl Future<Output = T>) -> Option<T> {
    let outcome = AssertUnwindSafe(work).catch_unwind().await;
    outcome.inspect_err(|_| tracing::error!("a task has panicked, so its sandbox ends")).ok()
}
