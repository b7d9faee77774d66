//! The messages between the server and the launcher.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::cgroup::Counters;
use crate::image::Id;
use crate::{MissingLayer, ResourceLimits, Root, memory, vmm};

/// The operator's settings. They are the first message, sent while the server is still trusted.
#[derive(Debug, Serialize, Deserialize)]
pub struct Setup {
    /// A folder for the launcher's own records, which the server cannot write to once it has
    /// dropped its privileges.
    pub run_dir: PathBuf,
    /// The cgroup v2 below which to make cgroups. By default the launcher finds one.
    pub cgroup_parent: Option<PathBuf>,
    /// The first of the host user ids that sandboxes run as.
    pub uid_base: Option<u32>,
    /// The files that a jail without an image sees.
    pub jail_root: Root,
    /// Where sandboxes without namespaces get their folders. Every user must be able to enter it.
    pub temporary: PathBuf,
    /// The folder of guest images.
    pub images: PathBuf,
    /// How much memory all sandboxes may hold together.
    pub memory: memory::Settings,
    /// How virtual machines are run.
    pub vm: vmm::Setup,
}

/// The answer to [`Setup`]. Success comes with the file that shows the spare memory.
pub type Ready = Result<Vec<MissingLayer>, String>;

/// Asks for a new sandbox. The message carries the launcher's end of a new lease.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Spawn {
    /// What to start.
    pub kind: SandboxKind,
    /// The limits of the sandbox.
    pub resources: ResourceLimits,
}

/// The kind of sandbox to start.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum SandboxKind {
    /// A jail.
    Jail {
        /// The image to run, instead of the host's files.
        image: Option<Id>,
        /// Whether the jail is for an interpreter, and not for a browser.
        for_code: bool,
    },
    /// A virtual machine.
    Vm(vmm::MachineSpec),
    /// A sandbox without namespaces.
    Process,
}

/// What the server may ask on a lease. The message carries a channel for the [`LeaseReply`].
#[derive(Debug, Serialize, Deserialize)]
pub enum LeaseCommand {
    /// Freezes the sandbox's processes, or thaws them.
    Freeze(bool),
    /// Lets a VMM hold a snapshot of its guest.
    RaiseMemoryLimit,
    /// Asks whether the sandbox's VMM has a seccomp filter of its own. The server cannot look for
    /// itself, because `/proc` may hide other users' processes from it.
    CheckFilter {
        /// The VMM's process id.
        vmm: i32,
    },
}

/// The answer to a [`LeaseCommand`]. It is `Ok(false)` if the sandbox has no cgroup to act on, or no
/// filter.
pub type LeaseReply = Result<bool, String>;

/// The first message on a lease. Success carries the sandbox's memory report, and the channel to
/// its first process.
pub type Spawned = Result<Counters, String>;

/// The second and last message on a lease: how the sandbox's first process ended.
pub type Exited = String;
