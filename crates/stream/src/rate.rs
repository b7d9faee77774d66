//! Decides when the next frame is encoded, and how finely. It does no I/O, and is told the time.
//!
//! OpenH264's own rate control spreads a budget over a steady run of frames. A page is still for
//! seconds and then changes whole, and what matters is how it looks once it is still again.

use std::time::{Duration, Instant};

/// The finest and coarsest quantizers of a changing picture, and the quantizer of a still one.
const FINEST_MOVING: u8 = 31;
const COARSEST_MOVING: u8 = 44;
const SHARP: u8 = 20;

/// Below this many bits a second, a sharp frame would hold up what follows it for too long.
const SLOW_BITRATE: u32 = 1_500_000;
const FAIRLY_SHARP: u8 = 26;

/// A picture that has not changed for this long is sent again, sharp.
const STILL_DELAY: Duration = Duration::from_millis(200);

/// A picture that has changed only a little for this long, such as text beside a spinner, is also
/// sent again sharp.
const CALM_DELAY: Duration = Duration::from_millis(500);
const SMALL_CHANGE_BYTES: usize = 2000;

/// A picture is repeated this often, in a few bytes, even while new ones are held back. So a
/// receiver notices a lost last packet, and knows that silence is a fault.
const HEARTBEAT: Duration = Duration::from_secs(1);

const FRAME_INTERVAL: Duration = Duration::from_millis(12);
const KEY_INTERVAL: Duration = Duration::from_millis(250);

/// Frames are held back, and so dropped, while those before would take longer than this to send.
const MAX_BACKLOG: Duration = Duration::from_millis(120);

/// What there is to encode.
#[derive(Clone, Copy, Default)]
pub struct PendingWork {
    pub change: bool,
    pub key: bool,
}

/// How to encode a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FramePlan {
    pub quantizer: u8,
    pub as_key: bool,
    /// Whether the frame only repeats the last picture, and leaves a newer one waiting.
    pub is_repeat: bool,
}

pub struct RateController {
    quantizer: u8,
    /// When everything encoded so far will have been sent.
    drained: Instant,
    last_frame: Instant,
    next_key: Instant,
    /// When the picture last changed, and when its last large change had been sent, since it was
    /// last sharp.
    changed: Option<Instant>,
    changed_much: Option<Instant>,
}

impl RateController {
    pub fn new(now: Instant) -> Self {
        Self {
            quantizer: FINEST_MOVING,
            drained: now,
            last_frame: now.checked_sub(FRAME_INTERVAL).unwrap_or(now),
            next_key: now,
            changed: None,
            changed_much: None,
        }
    }

    /// Returns when the next frame should be encoded.
    pub fn due(&self, pending: PendingWork) -> Instant {
        let reasons = [
            pending.change.then_some(self.last_frame),
            pending.key.then_some(self.next_key),
            self.changed.map(|at| at + STILL_DELAY),
        ];
        let allowed = self.has_room().max(self.last_frame + FRAME_INTERVAL);
        let times = reasons.into_iter().flatten().map(|pending| pending.max(allowed));
        times.fold(self.last_frame + HEARTBEAT, Instant::min)
    }

    fn has_room(&self) -> Instant {
        self.drained.checked_sub(MAX_BACKLOG).unwrap_or(self.drained)
    }

    /// Decides how to encode the next frame. `bitrate` is how many bits a second go out.
    pub fn plan(&mut self, pending: PendingWork, bitrate: u32, now: Instant) -> FramePlan {
        if now < self.has_room() {
            return FramePlan { quantizer: COARSEST_MOVING, as_key: false, is_repeat: true };
        }
        let as_key = pending.key && now >= self.next_key;
        let is_calm = self.changed_much.is_some_and(|at| now >= at + CALM_DELAY);
        if !as_key && (!pending.change || is_calm) {
            let quantizer = if bitrate < SLOW_BITRATE { FAIRLY_SHARP } else { SHARP };
            return FramePlan { quantizer, as_key, is_repeat: false };
        }
        self.quantizer = match self.drained.saturating_duration_since(now).as_millis() {
            0 => self.quantizer - 1,
            1..=30 => self.quantizer,
            31..=80 => self.quantizer + 1,
            _ => self.quantizer + 2,
        }
        .clamp(FINEST_MOVING, COARSEST_MOVING);
        FramePlan { quantizer: self.quantizer, as_key, is_repeat: false }
    }

    /// Records a frame of `bytes` that was begun at `now`, and goes out at `bitrate` bits a second.
    pub fn encoded(&mut self, plan: FramePlan, bytes: usize, bitrate: u32, now: Instant) {
        let sending = Duration::from_secs_f64(bytes as f64 * 8.0 / f64::from(bitrate));
        self.drained = self.drained.max(now) + sending;
        self.last_frame = now;
        if plan.as_key {
            self.next_key = now + KEY_INTERVAL;
        }
        match plan.quantizer {
            _ if plan.is_repeat => {}
            SHARP | FAIRLY_SHARP => {
                self.changed = None;
                self.changed_much = None;
            }
            _ => {
                self.changed = Some(now);
                if bytes > SMALL_CHANGE_BYTES {
                    self.changed_much = Some(self.drained);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CHANGE: PendingWork = PendingWork { change: true, key: false };

    /// Encodes for ten seconds, and returns each frame's quantizer and size.
    fn run(
        pending: impl Fn(usize) -> PendingWork,
        bytes: impl Fn(usize, u8) -> usize,
        bitrate: u32,
    ) -> Vec<(u8, usize)> {
        let start = Instant::now();
        let mut rate = RateController::new(start);
        let mut now = start;
        let mut frames = Vec::new();
        while now < start + Duration::from_secs(10) {
            let pending = pending(frames.len());
            now = rate.due(pending).max(now);
            let plan = rate.plan(pending, bitrate, now);
            let size = if plan.is_repeat { 0 } else { bytes(frames.len(), plan.quantizer) };
            rate.encoded(plan, size, bitrate, now);
            frames.push((plan.quantizer, size));
        }
        frames
    }

    #[test]
    fn a_slow_link_gets_coarser_and_fewer_frames_within_its_rate() {
        let frames = run(|_| CHANGE, |_, quantizer| 1_000_000 >> (quantizer / 6), 1_000_000);
        let bits = frames.iter().map(|(_, bytes)| bytes * 8).sum::<usize>();
        assert!((9_000_000..10_500_000).contains(&bits), "{bits}");
        assert_eq!(frames.last().unwrap().0, COARSEST_MOVING);
    }

    #[test]
    fn between_frames_that_a_slow_link_keeps_far_apart_there_is_only_the_heartbeat() {
        let frames = run(|_| CHANGE, |_, _| 100_000, 200_000);
        assert!(
            frames.len() > 10 && frames.iter().all(|frame| frame.0 >= FINEST_MOVING),
            "{frames:?}"
        );
    }

    #[test]
    fn a_still_page_is_sharpened_and_then_only_repeated_each_second() {
        let frames = run(|n| PendingWork { change: n == 0, key: false }, |_, _| 5000, 8_000_000);
        assert_eq!([frames[0].0, frames[1].0], [FINEST_MOVING, SHARP]);
        assert_eq!(frames.len(), 12);
    }

    #[test]
    fn a_page_with_a_spinner_is_sharpened_once() {
        let frames = run(|_| CHANGE, |n, _| if n == 0 { 50_000 } else { 300 }, 8_000_000);
        assert_eq!(frames.iter().filter(|(quantizer, _)| *quantizer == SHARP).count(), 1);
    }

    #[test]
    fn endless_requests_get_four_keyframes_a_second() {
        let frames = run(|_| PendingWork { change: false, key: true }, |_, _| 100, 8_000_000);
        assert_eq!(frames.iter().filter(|(quantizer, _)| *quantizer != SHARP).count(), 41);
    }
}
