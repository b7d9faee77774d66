//! Bounds how fast a session can cause denial and failure events.
//!
//! Dropping events would let a flood hide the one denial that matters, so the session's next requests wait instead.

use std::time::Duration;

use glovebox_policy::tenant::Rate;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

const EVENTS_PER_SECOND: u32 = 100;

/// At that rate, this allows a burst of 1,000 events.
const BURST: Duration = Duration::from_secs(10);

pub(crate) struct Throttle(Mutex<Rate>);

impl Throttle {
    pub fn new() -> Self {
        Self(Mutex::new(Rate::with_burst(BURST)))
    }

    pub fn spend(&self) {
        self.0.lock().spend(EVENTS_PER_SECOND, Instant::now().into_std());
    }

    pub fn has_room(&self) -> bool {
        self.delay().is_zero()
    }

    pub async fn wait_for_room(&self) {
        while !self.has_room() {
            sleep(self.delay()).await;
        }
    }

    fn delay(&self) -> Duration {
        self.0.lock().delay(Instant::now().into_std())
    }
}
