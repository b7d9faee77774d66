//! Bounds how fast a session can cause denial and failure events.
//!
//! Dropping events would let a flood hide the one denial that matters, so the session's next requests wait instead.

use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use tokio::time::{Instant, sleep};

/// What one event costs: 100 a second are sustained.
const COST: Duration = Duration::from_millis(10);

/// The debt that is tolerated: a burst of 1,000 events.
const CREDIT: Duration = Duration::from_secs(10);

pub(crate) struct Pace {
    paid_off_at: Mutex<Instant>,
}

impl Pace {
    pub fn new() -> Self {
        Self { paid_off_at: Mutex::new(Instant::now()) }
    }

    pub fn spend(&self) {
        let mut paid_off_at = self.lock();
        *paid_off_at = Instant::now().max(*paid_off_at) + COST;
    }

    pub fn has_room(&self) -> bool {
        self.overdraft().is_zero()
    }

    pub async fn wait_for_room(&self) {
        while !self.has_room() {
            sleep(self.overdraft()).await;
        }
    }

    fn overdraft(&self) -> Duration {
        self.lock().saturating_duration_since(Instant::now() + CREDIT)
    }

    fn lock(&self) -> MutexGuard<'_, Instant> {
        self.paid_off_at.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
