//! Turns a plain child of the launcher into the confined agent of a `process` sandbox.

use std::ffi::CStr;
use std::{fs, io};

use glovebox_protocol::layout::{self, ProcessLayout};
use glovebox_sys::{Channel, Context, confine};
use nix::sys::prctl;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::unistd;
use serde::{Deserialize, Serialize};

use crate::child::receive_spec;
use crate::codec::send;

/// The argument for which the executable must call [`enter`], and then serve as the guest agent.
pub const MODE: &CStr = c"internal-process";

/// The most descriptors of each process, because the agent inspects all of them for removed files.
const MAX_DESCRIPTORS: u64 = 4096;

/// The kernel's limit on processes counts all of a user's, so one who has others needs room to
/// start this many more.
const OTHER_PROCESSES_MARGIN: u64 = 4096;

/// What the launcher tells a new agent. The message carries the files for joining its cgroups.
#[derive(Serialize, Deserialize)]
pub(crate) struct Spec {
    pub process_layout: ProcessLayout,
    pub uid: Option<u32>,
}

/// What the agent tells the server.
type Entered = Result<(), String>;

/// Confines this process, and returns the channel on which the server's connections arrive.
pub fn enter() -> io::Result<(Channel, ProcessLayout)> {
    let channel = Channel::from_stdin()?;
    let confined = confine_self(&channel);
    let entered: Entered = confined.as_ref().map(drop).map_err(ToString::to_string);
    send(&channel, &entered, &[])?;
    Ok((channel, confined?))
}

fn confine_self(channel: &Channel) -> io::Result<ProcessLayout> {
    let Spec { process_layout, uid } = receive_spec(channel)?;
    unistd::setpgid(unistd::getpid(), unistd::getpid())?;
    prctl::set_child_subreaper(true)?;
    prctl::set_name(c"glovebox-agent")?;
    uid.map_or(Ok(()), |id| confine::become_user(id, id)).context("changing user")?;
    confine::drop_held_capabilities().context("dropping capabilities")?;
    prctl::set_dumpable(false)?;
    limit(&process_layout, uid.is_some()).context("setting limits")?;
    unistd::chdir(&process_layout.home)
        .context(format_args!("entering {}, which is in TMPDIR", process_layout.home.display()))?;
    // The agent measures the code through /proc, which the code itself is not given.
    let system = [&process_layout.system[..], &["/proc".into()]].concat();
    confine::restrict_to(&system, &layout::DEVICES, &process_layout.home)?;
    Ok(process_layout)
}

/// Sets resource limits, which bound what code can take between two of the agent's checks.
fn limit(process_layout: &ProcessLayout, own_uid: bool) -> io::Result<()> {
    let others = if own_uid { 0 } else { host_threads()? + OTHER_PROCESSES_MARGIN };
    let limits = [
        (Resource::RLIMIT_CORE, 0),
        (Resource::RLIMIT_FSIZE, u64::from(process_layout.disk_mb) << 20),
        (Resource::RLIMIT_NOFILE, MAX_DESCRIPTORS),
        // This is above the agent's limit, so that the agent ends a fork bomb and names the limit.
        (Resource::RLIMIT_NPROC, others + 2 * u64::from(process_layout.processes)),
        (Resource::RLIMIT_RTPRIO, 0),
    ];
    for (resource, limit) in limits {
        let limit = limit.min(getrlimit(resource)?.1);
        setrlimit(resource, limit, limit)?;
    }
    Ok(())
}

fn host_threads() -> io::Result<u64> {
    let load = fs::read_to_string("/proc/loadavg")?;
    let count = load.split_once('/').and_then(|(_, rest)| rest.split(' ').next()?.parse().ok());
    count.ok_or_else(|| io::Error::other("/proc/loadavg has no count of threads"))
}
