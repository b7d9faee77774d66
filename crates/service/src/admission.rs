//! Counts sessions, and lets a bounded number of requests wait their turn for a place.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use crate::Error;

pub struct Admission {
    max: usize,
    places: Arc<Semaphore>,
    queue: Semaphore,
    wait: Duration,
    /// Shared with each [`Expected`].
    expected: Arc<()>,
}

/// Stands for a client that will want a place. It holds none.
pub struct Expected(#[expect(dead_code, reason = "its count is what matters")] Arc<()>);

/// One session's place, which is free again when this is dropped.
pub type Place = OwnedSemaphorePermit;

impl Admission {
    pub fn new(max: usize, queue: usize, wait: Duration) -> Self {
        Self {
            max,
            places: Arc::new(Semaphore::new(max)),
            queue: Semaphore::new(queue),
            wait,
            expected: Arc::default(),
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
        has_spare.then_some(()).ok_or(Error::OverCapacity(self.max))
    }

    pub fn admit_at_once(&self) -> Result<Place, Error> {
        Arc::clone(&self.places).try_acquire_owned().map_err(|_| Error::OverCapacity(self.max))
    }

    pub async fn admit(&self) -> Result<Place, Error> {
        if let Ok(place) = self.admit_at_once() {
            return Ok(place);
        }
        let _queued = self.queue.try_acquire().map_err(|_| Error::OverCapacity(self.max))?;
        match timeout(self.wait, Arc::clone(&self.places).acquire_owned()).await {
            Ok(place) => place.map_err(Error::internal),
            Err(_) => Err(Error::OverCapacity(self.max)),
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::{Instant, sleep};

    use super::*;

    const WAIT: Duration = Duration::from_secs(5);

    #[tokio::test(start_paused = true)]
    async fn the_queue_gets_a_freed_place_and_its_overflow_is_refused_at_once() {
        let admission = Admission::new(1, 1, WAIT);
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
}
