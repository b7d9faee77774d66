//! Runs one session's encoding thread, and the feeds that share its output.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Instant;

use parking_lot::{Condvar, Mutex, MutexGuard};
use tokio::sync::broadcast::error::RecvError;
use tokio::sync::{Notify, SetOnce, broadcast};

use crate::encoder::Encoder;
use crate::rate::{PendingWork, RateController};
use crate::{Error, Frame, MAX_SIDE, Picture};

/// A feed that falls this many H.264 frames behind skips to a new keyframe.
const BACKLOG: usize = 16;

const JPEG_QUALITY: u8 = 85;

/// How a feed's frames are encoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Codec {
    /// Constrained Baseline H.264.
    H264,
    /// A JPEG for each frame, for a viewer that cannot decode H.264.
    Jpeg,
}

/// Encodes a guest's frames once, for any number of feeds. Dropping it ends its thread.
pub struct Broadcaster(Arc<Shared>);

/// One receiver's frames, from a keyframe on.
pub struct Feed {
    shared: Arc<Shared>,
    id: u64,
    codec: Codec,
    frames: broadcast::Receiver<Frame>,
    needs_key: bool,
}

struct Shared {
    input: Mutex<EncoderInput>,
    input_changed: Condvar,
    taken: Notify,
    h264: broadcast::Sender<Frame>,
    jpeg: broadcast::Sender<Frame>,
    failure: SetOnce<Error>,
    max_bitrate: u32,
}

#[derive(Default)]
struct EncoderInput {
    /// The newest frame, which has replaced any that was not taken in time.
    next: Option<Vec<u8>>,
    picture: Option<Arc<Picture>>,
    wants_key: bool,
    wants_jpeg: bool,
    /// The bitrate that each H.264 feed can carry.
    bitrates: HashMap<u64, u32>,
    feeds: u64,
    is_closed: bool,
}

impl Broadcaster {
    /// Starts the thread. The stream never takes more than `max_bitrate` bits a second for long.
    pub fn start(max_bitrate: u32) -> Result<Self, Error> {
        let shared = Arc::new(Shared {
            input: Mutex::default(),
            input_changed: Condvar::new(),
            taken: Notify::new(),
            h264: broadcast::Sender::new(BACKLOG),
            jpeg: broadcast::Sender::new(1),
            failure: SetOnce::new(),
            max_bitrate,
        });
        let own = Arc::clone(&shared);
        let work = move || {
            let outcome = catch_unwind(AssertUnwindSafe(|| own.encode()));
            if let Err(error) = outcome.unwrap_or(Err(Error::BadFrame("upset the decoder"))) {
                let _ = own.failure.set(error);
            }
        };
        std::thread::Builder::new().name("encoder".into()).spawn(work).map_err(Error::encoder)?;
        Ok(Self(shared))
    }

    /// Offers the page's newest frame.
    pub fn submit(&self, jpeg: Vec<u8>) {
        self.0.update_input(|input| input.next = Some(jpeg));
    }

    /// Waits until a frame has been taken for encoding, since this last returned.
    pub async fn taken(&self) {
        self.0.taken.notified().await;
    }

    /// Waits until the stream has stopped for good.
    pub async fn failed(&self) -> Error {
        self.0.failure.wait().await.clone()
    }

    /// Returns whether the stream has stopped for good.
    pub fn has_failed(&self) -> bool {
        self.0.failure.initialized()
    }

    /// Returns the picture that was encoded last.
    pub fn picture(&self) -> Option<Arc<Picture>> {
        self.0.input.lock().picture.clone()
    }

    /// Returns a new feed, which begins with the present picture.
    pub fn feed(&self, codec: Codec) -> Feed {
        let frames = if codec == Codec::H264 { &self.0.h264 } else { &self.0.jpeg }.subscribe();
        let id = self.0.update_input(|input| {
            input.feeds += 1;
            input.feeds
        });
        let feed = Feed { shared: Arc::clone(&self.0), id, codec, frames, needs_key: true };
        feed.request_keyframe();
        feed
    }
}

impl Drop for Broadcaster {
    fn drop(&mut self) {
        self.0.update_input(|input| input.is_closed = true);
    }
}

impl Feed {
    /// Returns the next frame that follows from those before it. Cancelling loses nothing.
    pub async fn next(&mut self) -> Result<Frame, Error> {
        loop {
            let received = tokio::select! {
                biased;
                received = self.frames.recv() => received,
                error = self.shared.failure.wait() => return Err(error.clone()),
            };
            match received {
                Ok(frame) if frame.is_key || !self.needs_key => {
                    self.needs_key = false;
                    return Ok(frame);
                }
                Err(RecvError::Lagged(_)) if self.codec == Codec::H264 => {
                    self.frames = self.frames.resubscribe();
                    self.needs_key = true;
                    self.request_keyframe();
                }
                _ => {}
            }
        }
    }

    /// Asks for a keyframe, which every feed of this codec then gets.
    pub fn request_keyframe(&self) {
        self.shared.update_input(|input| match self.codec {
            Codec::H264 => input.wants_key = true,
            Codec::Jpeg => input.wants_jpeg = true,
        });
    }

    /// Says how many bits a second this receiver can take. The slowest sets the stream's rate.
    pub(crate) fn limit(&self, bitrate: u32) {
        if self.codec == Codec::H264 {
            self.shared.input.lock().bitrates.insert(self.id, bitrate);
        }
    }

    pub(crate) fn max_bitrate(&self) -> u32 {
        self.shared.max_bitrate
    }

    pub(crate) fn codec(&self) -> Codec {
        self.codec
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        self.shared.input.lock().bitrates.remove(&self.id);
    }
}

impl EncoderInput {
    fn pending(&self) -> PendingWork {
        PendingWork { change: self.next.is_some() || self.wants_jpeg, key: self.wants_key }
    }
}

impl Shared {
    fn update_input<T>(&self, change: impl FnOnce(&mut EncoderInput) -> T) -> T {
        let outcome = change(&mut self.input.lock());
        self.input_changed.notify_one();
        outcome
    }

    /// Waits until a frame is due. `None` means that the broadcaster has gone.
    fn wait_until_due(&self, rate: &RateController) -> Option<MutexGuard<'_, EncoderInput>> {
        let is_empty =
            |o: &mut EncoderInput| o.next.is_none() && o.picture.is_none() && !o.is_closed;
        let mut input = self.input.lock();
        self.input_changed.wait_while(&mut input, is_empty);
        while !input.is_closed {
            match rate.due(input.pending()).checked_duration_since(Instant::now()) {
                Some(wait) => _ = self.input_changed.wait_for(&mut input, wait),
                None => return Some(input),
            }
        }
        None
    }

    fn encode(&self) -> Result<(), Error> {
        let started = Instant::now();
        let mut rate = RateController::new(started);
        let mut encoder = None::<Encoder>;
        while let Some(mut input) = self.wait_until_due(&rate) {
            let now = Instant::now();
            let bitrate = input.bitrates.values().copied().fold(self.max_bitrate, u32::min);
            let plan = rate.plan(input.pending(), bitrate, now);
            let time = now - started;
            let jpeg = input.next.take_if(|_| !plan.is_repeat);
            let last = input.picture.clone();
            let is_new = std::mem::take(&mut input.wants_jpeg) || jpeg.is_some();
            input.wants_key &= !plan.as_key;
            drop(input);

            let picture = match (jpeg.map(|jpeg| self.take(&jpeg)), last) {
                (None | Some(Err(Error::TinyFrame)), Some(last)) => last,
                (None | Some(Err(Error::TinyFrame)), None) => continue,
                (Some(outcome), _) => outcome?,
            };
            let size = (picture.width, picture.height);
            let mut bytes = 0;
            encoder.take_if(|encoder| encoder.size() != size || self.h264.receiver_count() == 0);
            if self.h264.receiver_count() > 0 {
                encoder.iter_mut().filter(|_| is_new).for_each(|encoder| encoder.load(&picture));
                let kept = encoder.take().map_or_else(|| Encoder::new(&picture), Ok)?;
                let (data, is_key) = encoder.insert(kept).encode(plan.quantizer, plan.as_key)?;
                bytes = data.len();
                let _ = self.h264.send(Frame { data: data.into(), is_key, time, size });
            }
            if is_new && self.jpeg.receiver_count() > 0 {
                let data = picture.to_jpeg(MAX_SIDE, JPEG_QUALITY)?.into();
                let _ = self.jpeg.send(Frame { data, is_key: true, time, size });
            }
            rate.encoded(plan, bytes, bitrate, now);
        }
        Ok(())
    }

    fn take(&self, jpeg: &[u8]) -> Result<Arc<Picture>, Error> {
        self.taken.notify_one();
        let picture = Arc::new(Picture::decode(jpeg)?);
        self.input.lock().picture = Some(Arc::clone(&picture));
        Ok(picture)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::picture::tests::stripes;

    #[tokio::test]
    async fn feeds_share_one_encoding_and_a_late_one_gets_the_still_picture() {
        let broadcaster = Broadcaster::start(8_000_000).unwrap();
        let mut first = broadcaster.feed(Codec::H264);
        let mut second = broadcaster.feed(Codec::H264);
        broadcaster.submit(stripes(64, 48, 0));
        let frames = (first.next().await.unwrap(), second.next().await.unwrap());
        assert_eq!(frames.0.data.as_ptr(), frames.1.data.as_ptr());
        for codec in [Codec::H264, Codec::Jpeg] {
            let frame = broadcaster.feed(codec).next().await.unwrap();
            assert_eq!((frame.is_key, frame.size), (true, (64, 48)));
        }
    }

    #[tokio::test]
    async fn a_feed_that_falls_behind_skips_to_the_present() {
        let broadcaster = Broadcaster::start(8_000_000).unwrap();
        let mut slow = broadcaster.feed(Codec::H264);
        let mut quick = broadcaster.feed(Codec::H264);
        let mut latest = std::time::Duration::ZERO;
        for offset in 0..2 * BACKLOG {
            broadcaster.submit(stripes(64, 48, offset));
            latest = quick.next().await.unwrap().time;
        }
        let frame = slow.next().await.unwrap();
        assert!(frame.is_key && frame.time > latest);
    }
}
