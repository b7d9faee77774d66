//! A sandbox's limits, and what it uses of them.

use serde::{Deserialize, Serialize};

/// The resources that one sandbox may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ResourceLimits {
    /// Memory in MiB, including what is written to disk.
    pub memory_mb: u32,
    /// Whole processors.
    pub cpus: u32,
    /// Processes and threads together.
    pub processes: u32,
    /// Writable space in MiB.
    pub disk_mb: u32,
    /// How fast a virtual machine may read its image, in MiB a second.
    pub read_mb_s: u32,
}

/// How often each limit has been enforced.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LimitHits {
    /// Processes killed for memory.
    pub memory: u64,
    /// Kills because the host's memory, or that of all sandboxes together, ran short.
    pub host_memory: u64,
    /// Processes or threads refused.
    pub processes: u64,
}

/// What a sandbox has used. A figure is `None` where the host cannot count it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// The sandbox's processor time since it started, in milliseconds.
    pub cpu_ms: Option<u64>,
    /// The memory that is charged to the sandbox now, in bytes.
    pub memory_bytes: Option<u64>,
}
