//! The protections that a host may lack.

use std::fmt;

use serde::{Deserialize, Serialize};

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
    /// The seccomp filter of a virtual machine's VMM.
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
    /// The layer that is missing.
    pub layer: Layer,
    /// Why the host cannot provide the layer.
    pub reason: String,
    /// What the operator can do to get the layer.
    pub remedy: String,
}
