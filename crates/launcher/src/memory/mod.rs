//! Keeps each sandbox within its memory limit where no cgroup does, and all of them within the
//! host's memory.
//!
//! A thread of the launcher measures and kills. It publishes its figures, from which the server
//! decides whether to start more sandboxes and explains each kill.

mod budget;
mod folder;
mod footprint;
mod process;
mod process_tree;
mod report;
mod watcher;

pub use budget::Settings;
pub(crate) use footprint::SandboxLayout;
pub(crate) use process::parent_of;
pub use report::{SandboxReport, SharedCounters};
pub(crate) use watcher::{Watched, Watcher};

/// The memory that a new sandbox is expected to take, in bytes. None starts with less to spare.
pub const START_BYTES: u64 = 160 << 20;
