//! Estimates how fast one viewer can be sent to, from queueing delay and loss. It does no I/O, and
//! is told the time.
//!
//! A stream that is silent while its page is still says little about its path. So the rate falls by
//! a bounded share at a time, and comes back within seconds.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// The lowest and the initial estimate, in bits a second.
const MIN_BITRATE: f64 = 200_000.0;
const INITIAL_BITRATE: f64 = 6_000_000.0;

/// A queue of more seconds than this is congestion, and one of fewer leaves room.
const LONG_QUEUE: f64 = 0.1;
const SHORT_QUEUE: f64 = 0.04;

/// Loss up to this share is taken for noise, which retransmission repairs.
const HEAVY_LOSS: f64 = 0.12;

const STEP: Duration = Duration::from_millis(250);
const GROWTH: f64 = 1.1;

/// The shortest delay of this many steps is taken for that of an empty path.
const HISTORY_STEPS: usize = 60;

pub struct BitrateEstimate {
    rate: f64,
    max_bitrate: f64,
    shortest: VecDeque<f64>,
    loss: f64,
    step: Step,
}

/// The feedback that has arrived since the rate last changed.
struct Step {
    began: Instant,
    shortest: f64,
    bytes: usize,
}

impl BitrateEstimate {
    pub fn new(max_bitrate: u32, now: Instant) -> Self {
        let max_bitrate = f64::from(max_bitrate).max(MIN_BITRATE);
        let step = Step::new(now);
        Self {
            rate: INITIAL_BITRATE.min(max_bitrate),
            max_bitrate,
            shortest: VecDeque::new(),
            loss: 0.0,
            step,
        }
    }

    pub fn bitrate(&self) -> u32 {
        self.rate as u32
    }

    /// Records a packet that has arrived. `delay` is in seconds, and may be off by any constant.
    pub fn arrived(&mut self, bytes: usize, delay: f64) {
        self.loss *= 0.99;
        self.step.bytes += bytes;
        self.step.shortest = self.step.shortest.min(delay);
    }

    pub fn lost(&mut self) {
        self.loss = self.loss * 0.99 + 0.01;
    }

    /// Adjusts the rate to the feedback so far.
    pub fn update(&mut self, now: Instant) {
        let elapsed = now - self.step.began;
        if elapsed < STEP || self.step.bytes == 0 {
            return;
        }
        let Step { shortest, bytes, .. } = std::mem::replace(&mut self.step, Step::new(now));
        self.shortest.push_front(shortest);
        self.shortest.truncate(HISTORY_STEPS);
        let queue = shortest - self.shortest.iter().copied().fold(shortest, f64::min);
        if queue > LONG_QUEUE || self.loss > HEAVY_LOSS {
            let delivered = bytes as f64 * 8.0 / elapsed.as_secs_f64();
            self.rate = (delivered * 0.85).clamp(self.rate * 0.4, self.rate * 0.9);
            self.loss /= 2.0;
        } else if queue < SHORT_QUEUE {
            self.rate *= GROWTH;
        }
        self.rate = self.rate.clamp(MIN_BITRATE, self.max_bitrate);
    }
}

impl Step {
    fn new(began: Instant) -> Self {
        Self { began, shortest: f64::INFINITY, bytes: 0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Sends at the estimate for 30 s. Returns the mean rate and the longest queue of the last 15.
    fn follow(capacity: impl Fn(f64) -> f64, lose_one_in: usize) -> (f64, f64) {
        let start = Instant::now();
        let mut estimate = BitrateEstimate::new(10_000_000, start);
        let mut on_the_way = VecDeque::new();
        let mut time = 0.0;
        let mut free = 0.0_f64;
        let mut late_bits = 0.0;
        let mut longest = 0.0_f64;
        for packet in 1.. {
            time += 9600.0 / estimate.rate;
            free = free.max(time) + 9600.0 / capacity(time);
            on_the_way.push_back((packet, time, free));
            while let Some((packet, sent, came)) = on_the_way.pop_front_if(|p| p.2 + 0.05 < time) {
                match packet % lose_one_in {
                    0 => estimate.lost(),
                    _ => estimate.arrived(1200, came - sent + 1000.0),
                }
                estimate.update(start + Duration::from_secs_f64(time));
            }
            match time {
                30.0.. => break,
                15.0.. => {
                    late_bits += 9600.0;
                    longest = longest.max(free - time);
                }
                _ => {}
            }
        }
        (late_bits / 15.0, longest)
    }

    #[test]
    fn it_settles_near_a_slow_links_capacity_with_a_short_queue() {
        let (rate, queue) = follow(|_| 1.5e6, usize::MAX);
        assert!((1.1e6..1.55e6).contains(&rate) && queue < 0.4, "{rate} {queue}");
    }

    #[test]
    fn it_comes_back_when_the_link_does() {
        assert!(follow(|time| if time < 5.0 { 2e6 } else { 50e6 }, usize::MAX).0 > 9e6);
    }

    #[test]
    fn light_loss_is_ignored_and_heavy_loss_is_not() {
        assert!(follow(|_| 50e6, 20).0 > 9e6);
        assert!(follow(|_| 50e6, 4).0 < 2e6);
    }
}
