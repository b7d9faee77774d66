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
mod spare;
mod watcher;

pub use budget::Settings;
pub(crate) use footprint::Layout;
pub(crate) use report::{SandboxReport, SharedCounters};
pub(crate) use spare::{Reservation, SpareMemory};
pub(crate) use watcher::{Watched, Watcher};

/// The memory that a new sandbox is expected to take, in bytes. None starts with less to spare.
pub const START_BYTES: u64 = 160 << 20;

/// A warm sandbox starts only with this much to spare, so that it never takes a request's room.
pub const WARM_START_BYTES: u64 = 3 * START_BYTES;

/// The rule that is named when the host's memory, and not a sandbox's own limit, has run out.
pub const RULE: &str = "sessions.memory_mb";

/// The number that follows `key` on a line of `text`, as in `/proc/meminfo` or `memory.stat`.
pub(crate) fn field(text: &str, key: &str) -> Option<u64> {
    let rest = text.lines().find_map(|line| line.strip_prefix(key))?;
    rest.split_whitespace().next()?.parse().ok()
}
