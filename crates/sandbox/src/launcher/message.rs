//! What the server and the launcher say to each other.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;

use glovebox_sys::{Channel, Context};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::cgroup::Counters;
use crate::channel::decode;
use crate::image::Id;
use crate::{MissingLayer, Root, Shape, memory, monitor};

/// Makes the kernel prefer a sandbox to the server when it runs out of memory. It is below the 300
/// that Chromium gives its renderers, so that a page is killed before its browser.
const OOM_SCORE_ABOVE_SERVER: i32 = 200;
const MAX_OOM_SCORE: i32 = 1000;
const OOM_SCORE_FILE: &str = "/proc/self/oom_score_adj";

/// The operator's settings: the first message, sent while the server is still trusted.
#[derive(Debug, Serialize, Deserialize)]
pub struct Setup {
    /// A folder for the launcher's own records, which the server cannot write to once it has
    /// dropped its privileges.
    pub run_dir: PathBuf,
    /// Where to make cgroups in version 2, instead of finding a place.
    pub cgroup_parent: Option<PathBuf>,
    /// The first of the host user ids that sandboxes run as.
    pub uid_base: Option<u32>,
    /// What a jail without an image sees.
    pub jail_root: Root,
    /// Where sandboxes without namespaces get their folders. Every user must be able to enter it.
    pub temporary: PathBuf,
    /// The folder of guest images.
    pub images: PathBuf,
    /// How much memory all sandboxes may hold together.
    pub memory: memory::Settings,
    /// How virtual machines are run.
    pub vm: monitor::Setup,
}

/// The answer to [`Setup`]. Success comes with the file that shows the spare memory.
pub type Ready = Result<Vec<MissingLayer>, String>;

/// The only request that is about no lease. It comes with the launcher's end of a new lease.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Spawn {
    pub kind: Kind,
    pub shape: Shape,
}

/// What to start.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Kind {
    Jail { image: Option<Id>, for_code: bool },
    Vm(monitor::Plan),
    Process,
}

/// What the server may ask on a lease. It comes with a channel for its [`Obeyed`].
#[derive(Debug, Serialize, Deserialize)]
pub enum Order {
    Freeze(bool),
    /// Lets a monitor hold a snapshot of its guest.
    MakeRoom,
}

/// False where the sandbox has no cgroup to do it with.
pub type Obeyed = Result<bool, String>;

/// The first message on a lease. Success comes with the sandbox's memory report and its door.
pub type Spawned = Result<Counters, String>;

/// The second and last message on a lease: how the sandbox's first process ended.
pub type Exited = String;

/// The first step of a process that the launcher has started: it reads its orders, and joins the
/// cgroups that come with them.
pub fn receive_spec<T: DeserializeOwned>(door: &Channel) -> io::Result<T> {
    let packet = door.receive()?;
    let spec = decode(&packet)?;
    for entrance in packet.into_iter().flat_map(|packet| packet.descriptors) {
        File::from(entrance).write_all(b"0").context("joining a cgroup")?;
    }
    // A container's runtime may have given the server a high score already.
    let inherited = fs::read_to_string(OOM_SCORE_FILE).unwrap_or_default();
    let score = inherited.trim().parse().unwrap_or(0).max(0) + OOM_SCORE_ABOVE_SERVER;
    let _ = fs::write(OOM_SCORE_FILE, score.min(MAX_OOM_SCORE).to_string());
    Ok(spec)
}
