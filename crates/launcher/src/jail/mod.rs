//! Turns a process in fresh namespaces into the confined init of a jail.

mod mounts;

use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::net::TcpListener;
use std::os::fd::AsFd;

use glovebox_protocol::layout;
use glovebox_sys::{Channel, Context, confine, net};
use nix::sched::{CloneFlags, unshare};
use nix::sys::prctl;
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::Signal;
use nix::unistd;
use serde::{Deserialize, Serialize};

use crate::child::receive_spec;
use crate::codec::send;
use crate::staging::MountSources;
use crate::{Layer, MissingLayer, ResourceLimits, Root};

/// The argument for which the executable must call [`enter`], and then serve as the guest agent.
pub const MODE: &CStr = c"internal-jail";

/// What the launcher tells a new jail. The message carries the files for joining its cgroups.
#[derive(Serialize, Deserialize)]
pub(crate) struct Spec {
    pub root: Root,
    pub resources: ResourceLimits,
    pub own_uid: bool,
    pub for_code: bool,
    /// Without a cgroup to count memfds, code gets replacements for them and a browser gets none.
    pub lacks_memory_cgroup: bool,
}

/// What the jail tells the server. Success comes with the listener for its egress.
type Entered = Result<Vec<MissingLayer>, String>;

/// Confines this process, and returns the channel on which the server's connections arrive.
pub fn enter() -> io::Result<Channel> {
    let channel = Channel::from_stdin()?;
    match confine_self(&channel) {
        Ok((missing, egress)) => send(&channel, &Entered::Ok(missing), &[egress.as_fd()])?,
        Err(error) => send(&channel, &Entered::Err(error.to_string()), &[]).and(Err(error))?,
    }
    Ok(channel)
}

fn confine_self(channel: &Channel) -> io::Result<(Vec<MissingLayer>, TcpListener)> {
    let spec: Spec = receive_spec(channel)?;
    unshare(CloneFlags::CLONE_NEWCGROUP).context("making a cgroup namespace")?;

    // The sandbox's own user may not be able to walk to the files that it is given.
    let files = MountSources::open(&spec.root)?;
    let devices = MountSources::at_same_paths(layout::DEVICES)?;
    let change_user = if spec.own_uid { confine::become_user } else { confine::set_ids };
    change_user(layout::UID, layout::UID).context("changing user")?;
    // Changing user clears this setting, so it comes second.
    prctl::set_pdeathsig(Signal::SIGKILL)?;
    mounts::build_and_enter(
        files,
        devices,
        spec.resources,
        spec.for_code && spec.lacks_memory_cgroup,
    )?;

    release_host_descriptors()?;

    unistd::sethostname("glovebox")?;
    net::bring_up_loopback().context("raising the loopback interface")?;
    let egress = TcpListener::bind(layout::PROXY)?;

    unistd::setsid()?;
    prctl::set_name(c"glovebox-init")?;
    setrlimit(Resource::RLIMIT_CORE, 0, 0)?;
    // The workload is the same user, and must not be able to read or trace its init.
    prctl::set_dumpable(false)?;
    confine::drop_capabilities().context("dropping capabilities")?;
    let landlocked = confine::restrict_files(&spec.root.top_folders(), &layout::WRITABLE)?;
    // Code gets a stricter filter as it starts. This one would hide that filter's denials.
    if !spec.for_code {
        let installed = match spec.lacks_memory_cgroup {
            true => confine::restrict_system_calls_and_memfds(),
            false => confine::restrict_system_calls(),
        };
        installed.context("installing the seccomp filter")?;
    }

    let missing = (!landlocked).then(|| MissingLayer {
        layer: Layer::Landlock,
        reason: "the kernel does not enforce Landlock".into(),
        remedy: "boot Linux 5.13 or later with landlock in its lsm= list".into(),
    });
    Ok((missing.into_iter().collect(), egress))
}

/// Replaces the standard streams, which are still the host's `/dev/null`.
fn release_host_descriptors() -> io::Result<()> {
    let null = File::options().read(true).write(true).open("/dev/null")?;
    unistd::dup2_stdin(&null)?;
    unistd::dup2_stdout(&null)?;
    Ok(unistd::dup2_stderr(&null)?)
}
