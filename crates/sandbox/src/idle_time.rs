//! Tells whether the host has processors to spare, from the kernel's count of their idle time.

use std::time::{Duration, Instant};

/// A session's script and browser keep about two processors busy in bursts, so a start beside them
/// needs that many to be nearly idle.
const SPARE_PROCESSORS: f64 = 1.7;

/// `/proc/stat` counts in hundredths of a second on every architecture that Glovebox runs on.
const TICK: Duration = Duration::from_millis(10);

/// One reading of how long all processors together have been idle.
#[derive(Clone, Copy)]
pub struct IdleTime {
    idle: Duration,
    read_at: Instant,
}

impl IdleTime {
    /// Returns `None` if the kernel does not tell.
    pub fn read() -> Option<Self> {
        let totals = std::fs::read_to_string("/proc/stat").ok()?;
        let ticks: u64 = totals.split_whitespace().nth(4)?.parse().ok()?;
        Some(Self { idle: TICK.mul_f64(ticks as f64), read_at: Instant::now() })
    }

    /// Returns whether the host was too busy for a start between an `earlier` reading and this one.
    pub fn was_busy_since(&self, earlier: &Self) -> bool {
        let idle = self.idle.saturating_sub(earlier.idle);
        idle < (self.read_at - earlier.read_at).mul_f64(SPARE_PROCESSORS)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_is_busy_unless_about_two_processors_were_idle() {
        let earlier = IdleTime::read().unwrap();
        let after_a_second = |idle_ms| IdleTime {
            idle: earlier.idle + Duration::from_millis(idle_ms),
            read_at: earlier.read_at + Duration::from_secs(1),
        };
        assert!(after_a_second(1200).was_busy_since(&earlier));
        assert!(!after_a_second(1900).was_busy_since(&earlier));
    }
}
