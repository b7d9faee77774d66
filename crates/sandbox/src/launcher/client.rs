//! The server's side of the launcher.

use std::io;
use std::os::fd::AsFd;

use glovebox_launcher::codec::{decode, send};
use glovebox_launcher::daemon;
use glovebox_launcher::message::{Ready, SandboxKind, Setup, Spawn};
use glovebox_sys::{Channel, Context, process};
use nix::sched::CloneFlags;
use nix::sys::wait::waitpid;
use nix::unistd::Pid;
use tokio::sync::OnceCell;

use super::lease::{Leaks, Lease};
use crate::channel::AsyncChannel;
use crate::memory::SpareMemory;
use crate::{Error, MissingLayer, ResourceLimits};

/// A running launcher.
pub struct Launcher {
    pid: Pid,
    control: Channel,
    /// A second handle on `control`. It is made lazily, because the runtime starts after the
    /// launcher.
    requests: OnceCell<AsyncChannel>,
    missing_layers: Vec<MissingLayer>,
    leaks: Leaks,
    spare_memory: SpareMemory,
}

impl Launcher {
    /// Starts the launcher, and blocks until it has cleaned up after an earlier one.
    pub fn start(setup: &Setup) -> Result<Self, Error> {
        let (control, theirs) = Channel::pair()?;
        let pid = process::spawn_self(daemon::MODE, CloneFlags::empty(), &theirs)?;
        drop(theirs);
        send(&control, setup, &[])?;
        let packet = control.receive()?;
        let ready: Ready = decode(&packet).context("starting the launcher")?;
        let missing_layers = ready.map_err(Error::Start)?;
        let published = packet.and_then(|mut packet| packet.descriptors.pop());
        let published = published.ok_or_else(|| io::Error::other("out of descriptors"))?;
        Ok(Self {
            pid,
            control,
            requests: OnceCell::new(),
            missing_layers,
            leaks: Leaks::default(),
            spare_memory: SpareMemory::new(published.into()),
        })
    }

    /// The layers that no sandbox of this launcher has.
    pub fn missing_layers(&self) -> &[MissingLayer] {
        &self.missing_layers
    }

    /// How many sandboxes were released over 30 s ago, and are still not reclaimed.
    pub fn leaked(&self) -> usize {
        self.leaks.count()
    }

    /// How many more bytes of memory this launcher's sandboxes may take together.
    pub fn spare_memory(&self) -> u64 {
        self.spare_memory.bytes()
    }

    /// Waits until the launcher has died, which kills every sandbox.
    pub async fn died(&self) {
        if let Ok(requests) = self.requests().await {
            while let Ok(Some(_)) = requests.receive().await {}
        }
    }

    /// Has every sandbox reclaimed, and blocks until the launcher has exited.
    pub fn stop(&self) {
        let _ = self.control.finish();
        let _ = waitpid(self.pid, None);
    }

    /// Starts a sandbox, and returns its lease and the channel to its first process.
    pub(crate) async fn spawn(
        &self,
        kind: SandboxKind,
        resources: ResourceLimits,
    ) -> Result<(Lease, AsyncChannel), Error> {
        let reservation = self.spare_memory.reserve().await?;
        let (ours, theirs) = Channel::pair()?;
        self.requests().await?.send(&Spawn { kind, resources }, &[theirs.as_fd()]).await?;
        drop(theirs);
        let mut lease = Lease::new(AsyncChannel::new(ours)?, self.leaks.clone());
        let channel = lease.granted(reservation).await?;
        Ok((lease, AsyncChannel::new(channel)?))
    }

    async fn requests(&self) -> io::Result<&AsyncChannel> {
        let open = async || AsyncChannel::new(self.control.as_fd().try_clone_to_owned()?.into());
        self.requests.get_or_try_init(open).await
    }
}
