//! The server's lease on one sandbox, and the count of sandboxes that outlive their leases.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use glovebox_launcher::Counters;
use glovebox_launcher::codec::decode;
use glovebox_launcher::memory::{SandboxReport, SharedCounters};
use glovebox_launcher::message::{Exited, LeaseCommand, LeaseReply, Spawned};
use glovebox_protocol::Request;
use glovebox_sys::{Channel, Context};
use serde::de::DeserializeOwned;
use tokio::runtime::Handle;
use tokio::sync::OnceCell;
use tokio::time::timeout;

use crate::channel::AsyncChannel;
use crate::memory::Reservation;
use crate::{Error, LimitHits, Sandbox, Usage, guest};

/// A sandbox that takes longer than this to be reclaimed counts as leaked, until it is.
const RECLAIM_TIMEOUT: Duration = Duration::from_secs(30);

/// How many of a launcher's sandboxes are overdue. Clones share the count.
#[derive(Clone, Default)]
pub struct Leaks(Arc<AtomicUsize>);

impl Leaks {
    pub fn count(&self) -> usize {
        self.0.load(Relaxed)
    }

    async fn watch(self, socket: Arc<LeaseSocket>) {
        if timeout(RECLAIM_TIMEOUT, socket.closed()).await.is_err() {
            tracing::warn!("a sandbox is not reclaimed after {RECLAIM_TIMEOUT:?}");
            self.0.fetch_add(1, Relaxed);
            socket.closed().await;
            self.0.fetch_sub(1, Relaxed);
        }
    }
}

/// The server's hold on one sandbox. Dropping the lease makes the launcher reclaim the sandbox.
pub(crate) struct Lease {
    socket: Arc<LeaseSocket>,
    counters: Counters,
    /// Where the launcher reports on the sandbox's memory, once the lease is granted.
    memory_report: Option<SharedCounters>,
    reservation: Option<Reservation>,
    leaks: Leaks,
    /// The hits are saved when the lease ends, because the counters are removed with the cgroup.
    last_hits: OnceLock<LimitHits>,
}

/// The server's end of the lease's socket.
struct LeaseSocket {
    channel: AsyncChannel,
    exit: OnceCell<Exited>,
}

impl Lease {
    pub(super) fn new(channel: AsyncChannel, leaks: Leaks) -> Self {
        let socket = Arc::new(LeaseSocket { channel, exit: OnceCell::new() });
        Self {
            socket,
            counters: Counters::default(),
            memory_report: None,
            reservation: None,
            leaks,
            last_hits: OnceLock::new(),
        }
    }

    /// Waits for the launcher's answer, and returns the channel to the sandbox's first process.
    pub(super) async fn granted(&mut self, reservation: Reservation) -> Result<Channel, Error> {
        self.reservation = Some(reservation);
        let packet = self.socket.channel.receive().await?;
        self.counters =
            decode::<Spawned>(&packet).context("the launcher")?.map_err(Error::Start)?;
        let descriptors = packet.map(|packet| packet.descriptors).unwrap_or_default();
        let [report, channel]: [OwnedFd; 2] = descriptors
            .try_into()
            .map_err(|_| io::Error::other("the server is out of descriptors"))?;
        self.memory_report = Some(report.into());
        Ok(channel.into())
    }

    /// Waits for the sandbox's first process to report on `channel` how its start went, and returns
    /// what it has sent. Error messages call that process `name`.
    pub async fn started<T: DeserializeOwned>(
        &self,
        channel: &AsyncChannel,
        name: &str,
    ) -> Result<(T, Vec<OwnedFd>), Error> {
        let packet = channel.receive().await?;
        if packet.is_none() {
            return Err(Error::Start(format!("its {name} {}", self.exited().await)));
        }
        let reported = decode::<Result<T, String>>(&packet)?.map_err(Error::Start)?;
        Ok((reported, packet.map(|packet| packet.descriptors).unwrap_or_default()))
    }

    pub fn limit_hits(&self) -> LimitHits {
        // The counters are read before `last_hits`, because the lease may end meanwhile.
        let mut counted = self.counters.limit_hits();
        let report = self.memory_report();
        counted.memory += report.limit_kills;
        counted.host_memory += report.host_kills;
        self.last_hits.get().copied().unwrap_or(counted)
    }

    pub fn usage(&self) -> Usage {
        let usage = self.counters.usage();
        let measured = || Some(self.memory_report().bytes).filter(|&bytes| bytes > 0);
        Usage { memory_bytes: usage.memory_bytes.or_else(measured), ..usage }
    }

    fn memory_report(&self) -> SandboxReport {
        self.memory_report.as_ref().map(SandboxReport::read).unwrap_or_default()
    }

    /// Freezes or thaws every process of `sandbox`. Without a cgroup, its agent sends a signal.
    pub async fn freeze(&self, sandbox: &dyn Sandbox, is_frozen: bool) -> Result<(), Error> {
        if !self.send_command(LeaseCommand::Freeze(is_frozen)).await? {
            let answer =
                timeout(RECLAIM_TIMEOUT, sandbox.request(Request::Freeze(is_frozen))).await;
            guest::opened(answer.map_err(io::Error::from)??)?;
        }
        Ok(())
    }

    /// Raises a VMM's memory limit by the size of its guest, so that a snapshot fits.
    pub async fn raise_memory_limit(&self) -> io::Result<()> {
        self.send_command(LeaseCommand::RaiseMemoryLimit).await.map(drop)
    }

    /// Returns whether the VMM with this process id has a seccomp filter of its own.
    pub async fn is_filtered(&self, vmm: i32) -> io::Result<bool> {
        self.send_command(LeaseCommand::CheckFilter { vmm }).await
    }

    async fn send_command(&self, command: LeaseCommand) -> io::Result<bool> {
        let (ours, theirs) = Channel::pair()?;
        self.socket.channel.send(&command, &[theirs.as_fd()]).await?;
        drop(theirs);
        decode::<LeaseReply>(&AsyncChannel::new(ours)?.receive().await?)?.map_err(io::Error::other)
    }

    /// Waits for the sandbox's first process to end, and says how it did.
    pub async fn exited(&self) -> &str {
        self.socket.exited().await
    }

    /// Has the sandbox killed, and waits until nothing of it is left.
    pub async fn release(&self) {
        self.end();
        self.socket.closed().await;
    }

    fn end(&self) {
        if self.last_hits.get().is_none() && self.last_hits.set(self.limit_hits()).is_ok() {
            let _ = self.socket.channel.finish();
            if let Ok(runtime) = Handle::try_current() {
                runtime.spawn(self.leaks.clone().watch(Arc::clone(&self.socket)));
            }
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.end();
    }
}

impl LeaseSocket {
    async fn exited(&self) -> &str {
        let receive = async || {
            let exited = self.channel.receive().await.and_then(|packet| decode(&packet));
            exited.unwrap_or_else(|_| "ended with the launcher".into())
        };
        self.exit.get_or_init(receive).await
    }

    async fn closed(&self) {
        self.exited().await;
        while let Ok(Some(_)) = self.channel.receive().await {}
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::sleep;

    use super::*;

    const MOMENT: Duration = Duration::from_secs(1);

    /// Returns a lease, and the launcher's end of it.
    fn lease(leaks: &Leaks) -> (Lease, Channel) {
        let (ours, theirs) = Channel::pair().unwrap();
        (Lease::new(AsyncChannel::new(ours).unwrap(), leaks.clone()), theirs)
    }

    #[tokio::test(start_paused = true)]
    async fn a_sandbox_is_leaked_from_30_s_after_its_lease_until_it_is_reclaimed() {
        let leaks = Leaks::default();
        let [(dropped, first), (released, second), _held] = [(); 3].map(|()| lease(&leaks));
        drop(dropped);
        assert!(first.try_receive().unwrap().is_none(), "the launcher is not told");
        assert!(timeout(RECLAIM_TIMEOUT - MOMENT, released.release()).await.is_err());
        assert_eq!(leaks.count(), 0);
        sleep(2 * MOMENT).await;
        assert_eq!(leaks.count(), 2);

        drop(released);
        sleep(2 * RECLAIM_TIMEOUT).await;
        assert_eq!(leaks.count(), 2);
        drop((first, second));
        sleep(MOMENT).await;
        sleep(MOMENT).await;
        assert_eq!(leaks.count(), 0);
    }

    #[tokio::test(start_paused = true)]
    async fn one_that_is_reclaimed_in_time_never_counts() {
        let leaks = Leaks::default();
        let (lease, launcher) = lease(&leaks);
        drop((lease, launcher));
        sleep(MOMENT).await;
        sleep(2 * RECLAIM_TIMEOUT).await;
        assert_eq!(leaks.count(), 0);
    }
}
