//! Counts the server's slots, and lets a bounded number of requests wait their turn for a slot and for the
//! memory to start in.

use std::sync::Arc;
use std::time::Duration;

use glovebox_api::Error;
use glovebox_sandbox::memory::START_BYTES;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep, timeout_at};

/// How often a request that waits for memory looks again.
const MEMORY_RETRY: Duration = Duration::from_millis(50);

pub struct ServerSlots {
    max: usize,
    free: Arc<Semaphore>,
    queue: Semaphore,
    wait: Duration,
    /// Shared with each [`ExpectedClient`].
    expected: Arc<()>,
    /// Tells how many more bytes all sandboxes may take.
    spare_memory: Box<dyn Fn() -> u64 + Send + Sync>,
}

/// Stands for a client that will want a slot. It holds none.
pub struct ExpectedClient(#[expect(dead_code, reason = "its count is what matters")] Arc<()>);

/// The server's slot for one session, run or kernel, which is free again when this is dropped.
pub type Slot = OwnedSemaphorePermit;

impl ServerSlots {
    pub fn new(
        max: usize,
        queue: usize,
        wait: Duration,
        spare_memory: impl Fn() -> u64 + Send + Sync + 'static,
    ) -> Self {
        Self {
            max,
            free: Arc::new(Semaphore::new(max)),
            queue: Semaphore::new(queue),
            wait,
            expected: Arc::default(),
            spare_memory: Box::new(spare_memory),
        }
    }

    pub fn used(&self) -> usize {
        self.max - self.free.available_permits()
    }

    pub fn expect(&self) -> ExpectedClient {
        ExpectedClient(Arc::clone(&self.expected))
    }

    /// Succeeds if a slot would be left once each expected client has one.
    pub fn check_has_spare(&self) -> Result<(), Error> {
        let has_spare = self.free.available_permits() >= Arc::strong_count(&self.expected);
        has_spare.then_some(()).ok_or(Error::OverCapacity(self.max))?;
        self.check_memory()
    }

    pub fn take_now(&self) -> Result<Slot, Error> {
        let slot = Arc::clone(&self.free).try_acquire_owned();
        let slot = slot.map_err(|_| Error::OverCapacity(self.max))?;
        self.check_memory().map(|()| slot)
    }

    pub async fn take(&self) -> Result<Slot, Error> {
        let refusal = match self.take_now() {
            Ok(slot) => return Ok(slot),
            Err(refusal) => refusal,
        };
        let _queued = self.queue.try_acquire().map_err(|_| refusal)?;
        let deadline = Instant::now() + self.wait;
        let slot = timeout_at(deadline, Arc::clone(&self.free).acquire_owned()).await;
        let slot = slot.map_err(|_| Error::OverCapacity(self.max))?.map_err(Error::internal)?;
        while self.check_memory().is_err() && Instant::now() < deadline {
            sleep(MEMORY_RETRY).await;
        }
        self.check_memory().map(|()| slot)
    }

    fn check_memory(&self) -> Result<(), Error> {
        if (self.spare_memory)() >= START_BYTES { Ok(()) } else { Err(Error::OverMemory) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WAIT: Duration = Duration::from_secs(5);

    #[tokio::test(start_paused = true)]
    async fn the_queue_gets_a_freed_slot_and_its_overflow_is_refused_at_once() {
        let slots = ServerSlots::new(1, 1, WAIT, || u64::MAX);
        let first = slots.take().await.unwrap();
        let start = Instant::now();
        let overflow = async {
            sleep(WAIT / 5).await;
            assert!(matches!(slots.take().await, Err(Error::OverCapacity(1))));
            drop(first);
        };
        let (second, ()) = tokio::join!(slots.take(), overflow);
        assert!(second.is_ok() && start.elapsed() == WAIT / 5);
        assert!(matches!(slots.take().await, Err(Error::OverCapacity(1))));
    }

    #[tokio::test(start_paused = true)]
    async fn a_request_waits_for_memory_as_long_as_for_a_slot() {
        let freed_at = Instant::now() + WAIT * 3 / 2;
        let spare_memory = move || if Instant::now() < freed_at { 0 } else { START_BYTES };
        let slots = ServerSlots::new(1, 1, WAIT, spare_memory);
        assert!(matches!(slots.take().await, Err(Error::OverMemory)));
        assert_eq!(slots.used(), 0);
        assert!(slots.take().await.is_ok());
        assert_eq!(Instant::now(), freed_at);
    }
}
