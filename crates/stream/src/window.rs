//! Limits the frames in flight on a reliable connection, whose receiver acknowledges each frame.
//!
//! Such a connection loses nothing, so it would queue without end. While too much is in flight,
//! frames are dropped here instead.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use crate::estimate::BitrateEstimate;
use crate::{Codec, Error, Feed, Frame};

/// No frame is sent while one has been in flight for longer than this.
const MAX_AGE: Duration = Duration::from_secs(1);

/// The frames of a [`Feed`] that its receiver has room for.
pub struct SendWindow {
    feed: Feed,
    estimate: BitrateEstimate,
    in_flight: VecDeque<(Instant, usize)>,
    /// When the next JPEG may go. H.264 keeps to the rate by itself.
    not_before: Instant,
}

impl SendWindow {
    /// Takes over `feed`.
    pub fn new(feed: Feed) -> Self {
        let estimate = BitrateEstimate::new(feed.max_bitrate(), Instant::now());
        feed.limit(estimate.bitrate());
        Self { feed, estimate, in_flight: VecDeque::new(), not_before: Instant::now() }
    }

    /// Returns the next frame to send. It never comes while the window is full. Cancelling loses
    /// nothing.
    pub async fn next(&mut self) -> Result<Frame, Error> {
        let most = if self.feed.codec() == Codec::Jpeg { 2 } else { 90 };
        let is_old = |(sent, _): &(Instant, usize)| sent.elapsed() > MAX_AGE;
        if self.in_flight.len() >= most || self.in_flight.front().is_some_and(is_old) {
            std::future::pending::<()>().await;
        }
        if self.not_before > Instant::now() {
            tokio::time::sleep_until(self.not_before.into()).await;
        }
        let frame = self.feed.next().await?;
        if self.feed.codec() == Codec::Jpeg {
            let seconds = frame.data.len() as f64 * 8.0 / f64::from(self.feed.max_bitrate());
            self.not_before = Instant::now() + Duration::from_secs_f64(seconds);
        }
        self.in_flight.push_back((Instant::now(), frame.data.len()));
        Ok(frame)
    }

    /// Records that the oldest frame in flight has arrived.
    pub fn acknowledge(&mut self) {
        let Some((sent, bytes)) = self.in_flight.pop_front() else { return };
        self.estimate.arrived(bytes, sent.elapsed().as_secs_f64());
        self.estimate.update(Instant::now());
        self.feed.limit(self.estimate.bitrate());
    }

    /// Asks for a keyframe, without which the receiver cannot go on.
    pub fn request_keyframe(&self) {
        self.feed.request_keyframe();
    }
}
