//! Counts sessions, and lets a bounded number of requests wait their turn for a place and for the
//! memory to start in.

use std::sync::Arc;
use std::time::Duration;

use glovebox_sandbox::memory::START_BYTES;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep, timeout_at};

use crate::Error;

/// How often a request that waits for memory looks again.
const MEMORY_RETRY: Duration = Duration::from_millis(50);

pub struct Admission {
    max: usize,
    places: Arc<Semaphore>,
    queue: Semaphore,
    wait: Duration,
    /// Shared with each [`Expected`].
    expected: Arc<()>,
    /// Tells how many more bytes all sandboxes may take.
    spare_memory: Box<dyn Fn() -> u64 + Send + Sync>,
}

/// Stands for a client that will want a place. It holds none.
pub struct Expected(#[expect(dead_code, reason = "its count is what matters")] Arc<()>);

/// One session's place, which is free again when this is dropped.
pub type Place = OwnedSemaphorePermit;

impl Admission {
    pub fn new(
        max: usize,
        queue: usize,
        wait: Duration,
        spare_memory: impl Fn() -> u64 + Send + Sync + 'static,
    ) -> Self {
        Self {
            max,
            places: Arc::new(Semaphore::new(max)),
            queue: Semaphore::new(queue),
            wait,
            expected: Arc::default(),
            spare_memory: Box::new(spare_memory),
        }
    }

    pub fn used(&self) -> usize {
        self.max - self.places.available_permits()
    }

    pub fn expect(&self) -> Expected {
        Expected(Arc::clone(&self.expected))
    }

    /// Succeeds if a place would be left once each expected client has one.
    pub fn check_has_spare(&self) -> Result<(), Error> {
        let has_spare = self.places.available_permits() >= Arc::strong_count(&self.expected);
        has_spare.then_some(()).ok_or(Error::OverCapacity(self.max))?;
        self.check_memory()
    }

    pub fn admit_at_once(&self) -> Result<Place, Error> {
        let place = Arc::clone(&self.places).try_acquire_owned();
        let place = place.map_err(|_| Error::OverCapacity(self.max))?;
        self.check_memory().map(|()| place)
    }

    pub async fn admit(&self) -> Result<Place, Error> {
        let refusal = match self.admit_at_once() {
            Ok(place) => return Ok(place),
            Err(refusal) => refusal,
        };
        let _queued = self.queue.try_acquire().map_err(|_| refusal)?;
        let deadline = Instant::now() + self.wait;
        let place = timeout_at(deadline, Arc::clone(&self.places).acquire_owned()).await;
        let place = place.map_err(|_| Error::OverCapacity(self.max))?.map_err(Error::internal)?;
        while self.check_memory().is_err() && Instant::now() < deadline {
            sleep(MEMORY_RETRY).await;
        }
        self.check_memory().map(|()| place)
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
    async fn the_queue_gets_a_freed_place_and_its_overflow_is_refused_at_once() {
        let admission = Admission::new(1, 1, WAIT, || u64::MAX);
        let (first, start) = (admission.admit().await.unwrap(), Instant::now());
        let overflow = async {
            sleep(WAIT / 5).await;
            assert!(matches!(admission.admit().await, Err(Error::OverCapacity(1))));
            drop(first);
        };
        let (second, ()) = tokio::join!(admission.admit(), overflow);
        assert!(second.is_ok() && start.elapsed() == WAIT / 5);
        assert!(matches!(admission.admit().await, Err(Error::OverCapacity(1))));
    }

    #[tokio::test(start_paused = true)]
    async fn a_request_waits_for_memory_as_long_as_for_a_place() {
        let freed_at = Instant::now() + WAIT * 3 / 2;
        let spare_memory = move || if Instant::now() < freed_at { 0 } else { START_BYTES };
        let admission = Admission::new(1, 1, WAIT, spare_memory);
        assert!(matches!(admission.admit().await, Err(Error::OverMemory)));
        assert_eq!(admission.used(), 0);
        assert!(admission.admit().await.is_ok());
        assert_eq!(Instant::now(), freed_at);
    }
}
