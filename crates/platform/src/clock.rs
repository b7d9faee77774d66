//! Times of day, and the deadlines of sandboxes that are slow.

use std::time::Duration;

use glovebox_api::Error;
use jiff::Timestamp;

const EMULATION_SLOWNESS: u32 = 20;

/// How many times longer than usual things take in a sandbox.
pub fn slowness(is_emulated: bool) -> u32 {
    if is_emulated { EMULATION_SLOWNESS } else { 1 }
}

/// How long it is until `time`.
pub fn until(time: Timestamp) -> Duration {
    Timestamp::now().duration_until(time).try_into().unwrap_or_default()
}

/// The present time in whole milliseconds, which is all that the store keeps.
pub fn now() -> Timestamp {
    let now = Timestamp::now();
    Timestamp::from_millisecond(now.as_millisecond()).unwrap_or(now)
}

/// The time that was `duration` ago, as the store writes times.
pub fn milliseconds_ago(duration: Duration) -> i64 {
    Timestamp::now().as_millisecond() - duration.as_millis() as i64
}

/// Reads a time from the store.
pub fn from_milliseconds(milliseconds: i64) -> Result<Timestamp, Error> {
    Timestamp::from_millisecond(milliseconds).map_err(Error::internal)
}

/// Converts one of the API's numbers of seconds.
pub fn seconds(count: u32) -> Duration {
    Duration::from_secs(count.into())
}
