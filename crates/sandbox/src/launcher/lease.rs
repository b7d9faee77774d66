//! The server's hold on one sandbox, and the count of those that outstay it.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use glovebox_protocol::Request;
use glovebox_sys::{Channel, Context};
use serde::de::DeserializeOwned;
use tokio::runtime::Handle;
use tokio::sync::OnceCell;
use tokio::time::timeout;

use super::message::{Exited, Obeyed, Order, Spawned};
use crate::cgroup::Counters;
use crate::channel::{AsyncChannel, decode};
use crate::memory::{Reservation, SandboxReport, SharedCounters};
use crate::{Error, LimitHits, Sandbox, Usage, guest};

/// A sandbox that takes longer than this to be reclaimed counts as leaked, until it is.
const OVERDUE: Duration = Duration::from_secs(30);

/// How many of a launcher's sandboxes are overdue. Clones share the count.
#[derive(Clone, Default)]
pub struct Leaks(Arc<AtomicUsize>);

impl Leaks {
    pub fn count(&self) -> usize {
        self.0.load(Relaxed)
    }

    async fn watch(self, line: Arc<Line>) {
        if timeout(OVERDUE, line.closed()).await.is_err() {
            tracing::warn!("a sandbox is not reclaimed after {OVERDUE:?}");
            self.0.fetch_add(1, Relaxed);
            line.closed().await;
            self.0.fetch_sub(1, Relaxed);
        }
    }
}

/// Dropping it has the sandbox reclaimed.
pub(crate) struct Lease {
    line: Arc<Line>,
    counters: Counters,
    /// Where the launcher reports on the sandbox's memory, once it is granted.
    memory_report: Option<SharedCounters>,
    reservation: Option<Reservation>,
    leaks: Leaks,
    /// Read at its end, as the counters go with the cgroup.
    last_hits: OnceLock<LimitHits>,
}

/// What the launcher says on a lease.
struct Line {
    channel: AsyncChannel,
    exit: OnceCell<Exited>,
}

impl Lease {
    pub(super) fn new(channel: AsyncChannel, leaks: Leaks) -> Self {
        let line = Arc::new(Line { channel, exit: OnceCell::new() });
        Self {
            line,
            counters: Counters::default(),
            memory_report: None,
            reservation: None,
            leaks,
            last_hits: OnceLock::new(),
        }
    }

    /// Waits for the launcher's answer, and returns the sandbox's door.
    pub(super) async fn granted(&mut self, reservation: Reservation) -> Result<Channel, Error> {
        self.reservation = Some(reservation);
        let packet = self.line.channel.receive().await?;
        self.counters =
            decode::<Spawned>(&packet).context("the launcher")?.map_err(Error::Start)?;
        let descriptors = packet.map(|packet| packet.descriptors).unwrap_or_default();
        let [report, door]: [OwnedFd; 2] = descriptors
            .try_into()
            .map_err(|_| io::Error::other("the server is out of descriptors"))?;
        self.memory_report = Some(report.into());
        Ok(door.into())
    }

    /// Waits for the sandbox's first process to say at its `door` how its start went, and returns
    /// what it has sent. An error calls that process `name`.
    pub async fn started<T: DeserializeOwned>(
        &self,
        door: &AsyncChannel,
        name: &str,
    ) -> Result<(T, Vec<OwnedFd>), Error> {
        let packet = door.receive().await?;
        if packet.is_none() {
            return Err(Error::Start(format!("its {name} {}", self.exited().await)));
        }
        let told = decode::<Result<T, String>>(&packet)?.map_err(Error::Start)?;
        Ok((told, packet.map(|packet| packet.descriptors).unwrap_or_default()))
    }

    pub fn limit_hits(&self) -> LimitHits {
        // In this order, because the lease may end meanwhile.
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

    /// Stops or restarts every process of `sandbox`: by its cgroup, or else by its agent's signal.
    pub async fn freeze(&self, sandbox: &dyn Sandbox, is_frozen: bool) -> Result<(), Error> {
        if !self.order(Order::Freeze(is_frozen)).await? {
            let answer = timeout(OVERDUE, sandbox.request(Request::Freeze(is_frozen))).await;
            guest::opened(answer.map_err(io::Error::from)??)?;
        }
        Ok(())
    }

    /// Raises a monitor's limit on memory by the size of its guest.
    pub async fn make_room(&self) -> io::Result<()> {
        self.order(Order::MakeRoom).await.map(drop)
    }

    async fn order(&self, order: Order) -> io::Result<bool> {
        let (ours, theirs) = Channel::pair()?;
        self.line.channel.send(&order, &[theirs.as_fd()]).await?;
        drop(theirs);
        decode::<Obeyed>(&AsyncChannel::new(ours)?.receive().await?)?.map_err(io::Error::other)
    }

    /// Waits for the sandbox's first process to end, and says how it did.
    pub async fn exited(&self) -> &str {
        self.line.exited().await
    }

    /// Has the sandbox killed, and waits until nothing of it is left.
    pub async fn release(&self) {
        self.end();
        self.line.closed().await;
    }

    fn end(&self) {
        if self.last_hits.get().is_none() && self.last_hits.set(self.limit_hits()).is_ok() {
            let _ = self.line.channel.finish();
            if let Ok(runtime) = Handle::try_current() {
                runtime.spawn(self.leaks.clone().watch(Arc::clone(&self.line)));
            }
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.end();
    }
}

impl Line {
    async fn exited(&self) -> &str {
        let hear = async || {
            let exited = self.channel.receive().await.and_then(|packet| decode(&packet));
            exited.unwrap_or_else(|_| "ended with the launcher".into())
        };
        self.exit.get_or_init(hear).await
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

    /// A lease, and the launcher's end of it.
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
        assert!(timeout(OVERDUE - MOMENT, released.release()).await.is_err());
        assert_eq!(leaks.count(), 0);
        sleep(2 * MOMENT).await;
        assert_eq!(leaks.count(), 2);

        drop(released);
        sleep(2 * OVERDUE).await;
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
        sleep(2 * OVERDUE).await;
        assert_eq!(leaks.count(), 0);
    }
}
