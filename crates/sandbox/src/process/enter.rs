//! Turns a plain child of the launcher into the confined agent of a `process` sandbox.

use std::{fs, io};

use glovebox_protocol::layout::{self, Quarters};
use glovebox_sys::{Channel, Context, confine};
use nix::sys::prctl;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::unistd;
use serde::{Deserialize, Serialize};

use crate::channel::send;
use crate::launcher::receive_spec;

/// The most descriptors of each process. The agent looks at all of them for removed files.
const MAX_DESCRIPTORS: u64 = 4096;

/// The kernel's limit on processes counts all of a user's, so one who has others needs room to
/// start this many more.
const ROOM_FOR_OTHERS: u64 = 4096;

/// What the launcher tells a new agent. It comes with the entrances of its cgroups.
#[derive(Serialize, Deserialize)]
pub struct Spec {
    pub quarters: Quarters,
    pub uid: Option<u32>,
}

/// What the agent tells the server.
pub type Entered = Result<(), String>;

/// Confines this process, and returns the door on which the server's connections arrive.
pub fn enter() -> io::Result<(Channel, Quarters)> {
    let door = Channel::from_stdin()?;
    let confined = confine_self(&door);
    let entered: Entered = confined.as_ref().map(drop).map_err(ToString::to_string);
    send(&door, &entered, &[])?;
    Ok((door, confined?))
}

fn confine_self(door: &Channel) -> io::Result<Quarters> {
    let Spec { quarters, uid } = receive_spec(door)?;
    unistd::setpgid(unistd::getpid(), unistd::getpid())?;
    prctl::set_child_subreaper(true)?;
    prctl::set_name(c"glovebox-agent")?;
    uid.map_or(Ok(()), |id| confine::become_user(id, id)).context("changing user")?;
    confine::drop_held_capabilities().context("dropping capabilities")?;
    prctl::set_dumpable(false)?;
    limit(&quarters, uid.is_some()).context("setting limits")?;
    unistd::chdir(&quarters.home)
        .context(format_args!("entering {}, which is in TMPDIR", quarters.home.display()))?;
    // The agent measures the code through /proc, which the code itself is not given.
    let system = [&quarters.system[..], &["/proc".into()]].concat();
    confine::restrict_to(&system, &layout::DEVICES, &quarters.home)?;
    Ok(quarters)
}

/// These bound what code can take between two of the agent's checks.
fn limit(quarters: &Quarters, own_uid: bool) -> io::Result<()> {
    let others = if own_uid { 0 } else { host_threads()? + ROOM_FOR_OTHERS };
    let limits = [
        (Resource::RLIMIT_CORE, 0),
        (Resource::RLIMIT_FSIZE, u64::from(quarters.disk_mb) << 20),
        (Resource::RLIMIT_NOFILE, MAX_DESCRIPTORS),
        // Above the agent's limit, so that it is the agent that ends a storm and names the limit.
        (Resource::RLIMIT_NPROC, others + 2 * u64::from(quarters.processes)),
        (Resource::RLIMIT_RTPRIO, 0),
    ];
    for (resource, most) in limits {
        let most = most.min(getrlimit(resource)?.1);
        setrlimit(resource, most, most)?;
    }
    Ok(())
}

fn host_threads() -> io::Result<u64> {
    let load = fs::read_to_string("/proc/loadavg")?;
    let count = load.split_once('/').and_then(|(_, rest)| rest.split(' ').next()?.parse().ok());
    count.ok_or_else(|| io::Error::other("/proc/loadavg has no count of threads"))
}
