//! The server's side of the launcher.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use glovebox_sys::{Channel, Context, Packet, process};
use nix::sched::CloneFlags;
use nix::sys::wait::waitpid;
use nix::unistd::Pid;
use serde::Serialize;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::sync::OnceCell;

use super::message::{Exited, Kind, Ready, Setup, Spawn, Spawned, decode, send};
use crate::cgroup::Counters;
use crate::{Error, LimitHits, MissingLayer, Shape};

/// A running launcher.
pub struct Launcher {
    pid: Pid,
    control: Channel,
    /// A second handle on `control`, made once there is a runtime to wait in.
    requests: OnceCell<AsyncChannel>,
    missing_layers: Vec<MissingLayer>,
}

impl Launcher {
    /// Starts the launcher, and blocks until it has cleared the remains of an earlier one.
    pub fn start(setup: &Setup) -> Result<Self, Error> {
        let (control, theirs) = Channel::pair()?;
        let pid = process::spawn_self(super::MODE, CloneFlags::empty(), &theirs)?;
        drop(theirs);
        send(&control, setup, &[])?;
        let ready: Ready = decode(&control.receive()?).context("starting the launcher")?;
        let missing_layers = ready.map_err(Error::Start)?;
        Ok(Self { pid, control, requests: OnceCell::new(), missing_layers })
    }

    /// The layers that no sandbox of this launcher has.
    pub fn missing_layers(&self) -> &[MissingLayer] {
        &self.missing_layers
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

    /// Starts a sandbox, and returns its lease and its door.
    pub(crate) async fn spawn(
        &self,
        kind: Kind,
        shape: Shape,
    ) -> Result<(Lease, AsyncChannel), Error> {
        let (ours, theirs) = Channel::pair()?;
        self.requests().await?.send(&Spawn { kind, shape }, &[theirs.as_fd()]).await?;
        drop(theirs);
        let channel = AsyncChannel::new(ours)?;
        let packet = channel.receive().await?;
        let counters = decode::<Spawned>(&packet).context("the launcher")?.map_err(Error::Start)?;
        let door = packet.and_then(|mut packet| packet.descriptors.pop());
        let door = door.ok_or_else(|| io::Error::other("the server is out of descriptors"))?;
        Ok((Lease { channel, counters, exit: OnceCell::new() }, AsyncChannel::new(door.into())?))
    }

    async fn requests(&self) -> io::Result<&AsyncChannel> {
        let open = async || AsyncChannel::new(self.control.as_fd().try_clone_to_owned()?.into());
        self.requests.get_or_try_init(open).await
    }
}

/// The server's hold on one sandbox. Dropping it has the sandbox reclaimed.
pub(crate) struct Lease {
    channel: AsyncChannel,
    counters: Counters,
    exit: OnceCell<Exited>,
}

impl Lease {
    pub fn limit_hits(&self) -> LimitHits {
        self.counters.read()
    }

    /// Waits for the sandbox's first process to end, and says how it did.
    pub async fn exited(&self) -> &str {
        let hear = async || {
            let exited = self.channel.receive().await.and_then(|packet| decode(&packet));
            exited.unwrap_or_else(|_| "ended with the launcher".into())
        };
        self.exit.get_or_init(hear).await
    }

    /// Has the sandbox killed, and waits until nothing of it is left.
    pub async fn release(&self) {
        let _ = self.channel.0.get_ref().finish();
        self.exited().await;
        while let Ok(Some(_)) = self.channel.receive().await {}
    }
}

/// A [`Channel`] that waits in the runtime.
pub(crate) struct AsyncChannel(AsyncFd<Channel>);

impl AsyncChannel {
    fn new(channel: Channel) -> io::Result<Self> {
        channel.into_async().map(Self)
    }

    pub async fn send(
        &self,
        message: &impl Serialize,
        descriptors: &[BorrowedFd<'_>],
    ) -> io::Result<()> {
        self.0.async_io(Interest::WRITABLE, |channel| send(channel, message, descriptors)).await
    }

    pub async fn receive(&self) -> io::Result<Option<Packet>> {
        self.0.async_io(Interest::READABLE, Channel::try_receive).await
    }
}
