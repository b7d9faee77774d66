//! A sandbox's limits, what it uses of them, and the protections that a host may lack.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The resources of one sandbox.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shape {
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
    /// Processes or threads refused.
    pub processes: u64,
}

/// What a sandbox has used. A figure is `None` where the host has no cgroup to count it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// Its processor time since it started, in milliseconds.
    pub cpu_ms: Option<u64>,
    /// The memory that is charged to it now, in bytes.
    pub memory_bytes: Option<u64>,
}

/// A protection that some hosts cannot give.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Layer {
    /// The memory limit.
    MemoryLimit,
    /// The processor limit.
    CpuLimit,
    /// The process limit.
    ProcessLimit,
    /// Landlock's file rules.
    Landlock,
    /// A host user id that nothing else has.
    OwnUid,
    /// The seccomp filter of a virtual machine's monitor.
    VmmSeccomp,
    /// Namespaces, which hide the host's files, processes and network.
    Namespaces,
    /// A cap on writable space that the kernel enforces.
    DiskLimit,
}

impl fmt::Display for Layer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::MemoryLimit => "memory_limit",
            Self::CpuLimit => "cpu_limit",
            Self::ProcessLimit => "process_limit",
            Self::Landlock => "landlock",
            Self::OwnUid => "own_uid",
            Self::VmmSeccomp => "vmm_seccomp",
            Self::Namespaces => "namespaces",
            Self::DiskLimit => "disk_limit",
        })
    }
}

/// A layer that a sandbox runs without.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MissingLayer {
    /// Which one.
    pub layer: Layer,
    /// Why.
    pub reason: String,
    /// What the operator can do about it.
    pub remedy: String,
}
