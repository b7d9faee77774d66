//! How long to wait: for a time of day, and in a sandbox that is slow.

use std::time::Duration;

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
