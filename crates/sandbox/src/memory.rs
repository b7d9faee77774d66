//! The server's view of how much more memory sandboxes may take.

use std::sync::{Arc, Weak};
use std::time::Duration;

use glovebox_launcher::memory::SharedCounters;
pub use glovebox_launcher::memory::{START_BYTES, Settings};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use crate::Error;

/// A warm sandbox starts only with this much to spare, so that it never takes a request's room.
pub const WARM_START_BYTES: u64 = 3 * START_BYTES;

/// The rule that is named when the host's memory, and not a sandbox's own limit, has run out.
pub const RULE: &str = "sessions.memory_mb";

/// How long a new sandbox may take to show in the launcher's figure.
const SETTLE_TIME: Duration = Duration::from_secs(2);

const RETRY_INTERVAL: Duration = Duration::from_millis(50);

pub(crate) struct SpareMemory {
    published: SharedCounters,
    /// When each of the sandboxes that are still settling was started.
    starting: Mutex<Vec<Weak<Instant>>>,
}

/// Holds [`START_BYTES`] for a new sandbox, until that has settled or this is dropped.
pub(crate) struct Reservation {
    _started: Arc<Instant>,
}

impl SpareMemory {
    pub fn new(published: SharedCounters) -> Self {
        Self { published, starting: Mutex::default() }
    }

    /// The spare bytes at the launcher's last check.
    pub fn bytes(&self) -> u64 {
        let [bytes] = self.published.read();
        bytes
    }

    /// Makes a burst of starts take turns, so that they do not all count on the same spare memory.
    pub async fn reserve(&self) -> Result<Reservation, Error> {
        loop {
            if let Some(reservation) = self.try_reserve()? {
                return Ok(reservation);
            }
            sleep(RETRY_INTERVAL).await;
        }
    }

    /// Returns `None` if the memory is there, but other starts may yet take it.
    fn try_reserve(&self) -> Result<Option<Reservation>, Error> {
        let room_for = self.bytes() / START_BYTES;
        if room_for == 0 {
            return Err(Error::OutOfMemory);
        }
        let mut starting = self.starting.lock();
        starting.retain(|started| started.upgrade().is_some_and(|at| at.elapsed() < SETTLE_TIME));
        if starting.len() as u64 >= room_for {
            return Ok(None);
        }
        let started = Arc::new(Instant::now());
        starting.push(Arc::downgrade(&started));
        Ok(Some(Reservation { _started: started }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_start_waits_for_earlier_ones_to_show_and_is_refused_if_they_took_the_memory() {
        let published = SharedCounters::new().unwrap();
        published.write([START_BYTES]);
        let spare = SpareMemory::new(published.try_clone().unwrap());
        let began = Instant::now();
        drop(spare.reserve().await.unwrap());
        let _first = spare.reserve().await.unwrap();
        assert_eq!(began.elapsed(), Duration::ZERO);
        let _second = spare.reserve().await.unwrap();
        assert_eq!(began.elapsed(), SETTLE_TIME);

        published.write([START_BYTES - 1]);
        assert!(matches!(spare.reserve().await, Err(Error::OutOfMemory)));
    }
}
