//! One sandbox, as the launcher sees it.

use std::{fs, io};

use glovebox_sys::Channel;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::host_resources::HostResources;
use crate::cgroup::Group;
use crate::codec::{decode, send};
use crate::memory::parent_of;
use crate::message::LeaseCommand;

pub struct ManagedSandbox {
    pub lease: Channel,
    /// The sandbox's first process, until that is reaped.
    pub pid: Option<Pid>,
    pub group: Group,
    pub host_resources: HostResources,
    /// The value that a VMM's memory limit may be raised to.
    pub snapshot_limit_mb: Option<u32>,
    pub released: bool,
}

impl ManagedSandbox {
    pub fn new(lease: Channel) -> Self {
        Self {
            lease,
            pid: None,
            group: Group::default(),
            host_resources: HostResources::default(),
            snapshot_limit_mb: None,
            released: false,
        }
    }

    /// Carries out the command that waits on the lease. Anything else there ends the lease.
    pub fn handle_command(&mut self) {
        let mut packet = self.lease.try_receive().unwrap_or_default();
        let reply_to =
            packet.as_mut().and_then(|packet| packet.descriptors.pop()).map(Channel::from);
        let Ok(command) = decode(&packet) else { return self.release() };
        let Some(reply_to) = reply_to else { return self.release() };
        let reply = match command {
            LeaseCommand::Freeze(is_frozen) => self.group.freeze(is_frozen),
            LeaseCommand::RaiseMemoryLimit => {
                self.snapshot_limit_mb.map_or(Ok(false), |to| self.group.raise_memory(to))
            }
            LeaseCommand::CheckFilter { vmm } => self.has_own_filter(Pid::from_raw(vmm)),
        };
        let _ = send(&reply_to, &reply.map_err(|error| error.to_string()), &[]);
    }

    /// A filter that the VMM has inherited from a service manager or a container does not count.
    fn has_own_filter(&self, vmm: Pid) -> io::Result<bool> {
        if self.pid.is_none() || parent_of(vmm) != self.pid {
            return Err(io::Error::other("the VMM's process cannot be found in /proc"));
        }
        Ok(count_filters(vmm)? > count_filters(Pid::this())?)
    }

    /// Kills the first process. Where that is init of a PID namespace, the kernel kills the rest.
    pub fn release(&mut self) {
        self.released = true;
        if let Some(pid) = self.pid {
            let _ = kill(pid, Signal::SIGKILL);
        }
        let _ = self.group.freeze(false);
    }

    /// Continues the clean-up after the first process has ended. Returns whether nothing is left.
    pub fn reclaim(&mut self) -> bool {
        if self.pid.is_none() {
            self.host_resources.kill_orphans();
        }
        self.is_dead() && self.host_resources.reclaim() && self.group.remove().is_ok()
    }

    /// A sandbox is not dead until it is released, so that the server can still read from its
    /// cgroup why it died.
    pub fn is_dead(&self) -> bool {
        self.released && self.pid.is_none()
    }
}

fn count_filters(pid: Pid) -> io::Result<u32> {
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    let count = |line: &str| line.strip_prefix("Seccomp_filters:")?.trim().parse().ok();
    Ok(status.lines().find_map(count).unwrap_or(0))
}
