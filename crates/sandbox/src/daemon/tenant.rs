//! One sandbox, from the launcher's side.

use glovebox_sys::Channel;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::cgroup::Group;
use crate::channel::{decode, send};
use crate::launcher::message::Order;
use crate::process::Holdings;

pub struct Tenant {
    pub lease: Channel,
    /// Its first process, until that is reaped.
    pub pid: Option<Pid>,
    pub group: Group,
    pub holdings: Holdings,
    /// What a monitor's limit on memory may be raised to.
    pub snapshot_limit_mb: Option<u32>,
    pub released: bool,
}

impl Tenant {
    pub fn new(lease: Channel) -> Self {
        let (group, holdings) = Default::default();
        Self { lease, pid: None, group, holdings, snapshot_limit_mb: None, released: false }
    }

    /// Carries out the order that waits on its lease. Anything else there ends the lease.
    pub fn listen(&mut self) {
        let mut packet = self.lease.try_receive().unwrap_or_default();
        let asker = packet.as_mut().and_then(|packet| packet.descriptors.pop()).map(Channel::from);
        let (Ok(order), Some(asker)) = (decode(&packet), asker) else { return self.release() };
        let obeyed = match order {
            Order::Freeze(is_frozen) => self.group.freeze(is_frozen),
            Order::MakeRoom => {
                self.snapshot_limit_mb.map_or(Ok(false), |to| self.group.raise_memory(to))
            }
        };
        let _ = send(&asker, &obeyed.map_err(|error| error.to_string()), &[]);
    }

    /// Where the first process is init of a PID namespace, the kernel kills the rest with it.
    pub fn release(&mut self) {
        self.released = true;
        if let Some(pid) = self.pid {
            let _ = kill(pid, Signal::SIGKILL);
        }
        let _ = self.group.freeze(false);
    }

    /// Takes the next steps after its first process has ended, and answers whether nothing is left.
    pub fn reclaim(&mut self) -> bool {
        if self.pid.is_none() {
            self.holdings.kill_orphans();
        }
        self.is_dead() && self.holdings.reclaim() && self.group.remove().is_ok()
    }

    /// Its cgroup stays until the release, so that the server can read why it died.
    pub fn is_dead(&self) -> bool {
        self.released && self.pid.is_none()
    }
}
