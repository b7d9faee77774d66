//! Writes a session's video to a file as it is made, so that a crash loses only its last moments.

use std::io::{self, SeekFrom};
use std::time::Duration;

use glovebox_stream::mp4::Muxer;
use glovebox_stream::{Codec, Feed, Frame};
use tokio::fs::File;
use tokio::io::{AsyncSeekExt, AsyncWriteExt};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::Studio;
use super::media::Media;
use crate::model::Happening;
use crate::session::Live;
use crate::{Error, RequestId};

/// A player seeks by decoding from a keyframe, so one is asked for after this much has been written
/// or this long has passed.
const KEY_AFTER_BYTES: u64 = 4 << 20;
const KEY_AFTER: Duration = Duration::from_secs(120);

/// Why a recording ended before its session.
#[derive(Debug, thiserror::Error)]
enum Stop {
    #[error("it reached the limit of {0} MiB")]
    Full(u64),
    #[error("it could not be written: {0}")]
    Disk(#[from] io::Error),
    #[error(transparent)]
    Stream(#[from] glovebox_stream::Error),
    #[error(transparent)]
    Start(#[from] Error),
}

struct Tape<'a> {
    media: &'a Media,
    file: File,
    muxer: Muxer,
    /// How many bytes are whole fragments, and how many may be.
    length: u64,
    max_bytes: u64,
    /// The stream's time at the first frame, and at the end of what is written.
    span: (Duration, Duration),
}

impl Studio {
    /// Records until `is_over`, or until it cannot, which is an event.
    pub async fn record(&self, live: &Live, is_over: &CancellationToken) {
        let Err(stop) = self.film(live, is_over).await else { return };
        let rule = match stop {
            Stop::Full(_) => Some("recordings.max_mb"),
            Stop::Disk(ref error) if error.kind() == io::ErrorKind::StorageFull => {
                Some("store.reserve_mb")
            }
            Stop::Stream(_) => Some("limits.frame"),
            _ => None,
        };
        let (detail, request_id) = (stop.to_string(), RequestId::random().to_string());
        tracing::warn!(rule, request_id, "a recording stopped: {detail}");
        let rule = rule.map(Into::into);
        live.journal.record(&Happening::RecordingStopped { rule, detail, request_id });
    }

    async fn film(&self, live: &Live, is_over: &CancellationToken) -> Result<(), Stop> {
        let start = async {
            let show = self.show(live).await?;
            let mut feed = show.caster.feed(Codec::H264);
            Ok::<_, Stop>((feed.next().await?, feed, show))
        };
        let Some(started) = is_over.run_until_cancelled(start).await else { return Ok(()) };
        let ((first, mut feed, _show), writing) = (started?, self.media.begin(&live.id));
        live.journal.record(&Happening::RecordingStarted {});

        let (span, max_bytes) = ((first.time, first.time), self.media.settings.max_bytes);
        self.media.check_disk(0)?;
        let (file, muxer) = (File::create(&writing.path).await?, Muxer::new(first));
        let mut tape = Tape { media: &self.media, file, muxer, length: 0, max_bytes, span };
        tape.append(&tape.muxer.header(Duration::ZERO)?, span.0).await?;
        let outcome = tape.roll(&mut feed, is_over).await;
        outcome.and(tape.close().await)
    }
}

impl Tape<'_> {
    async fn roll(&mut self, feed: &mut Feed, is_over: &CancellationToken) -> Result<(), Stop> {
        let (mut last, mut last_key) = ((self.span.0, Instant::now()), (self.span.0, self.length));
        let outcome = loop {
            let frame = match is_over.run_until_cancelled(feed.next()).await {
                Some(Ok(frame)) => frame,
                Some(Err(error)) => break Err(error.into()),
                None => break Ok(()),
            };
            let Frame { time, is_key, .. } = frame;
            last = (time, Instant::now());
            let fragment = self.muxer.push(frame)?;
            self.append(&fragment, time).await?;
            let is_due =
                self.length - last_key.1 > KEY_AFTER_BYTES || time - last_key.0 > KEY_AFTER;
            if is_key || is_due {
                last_key = (time, self.length);
                (!is_key).then(|| feed.want_key());
            }
        };
        let end = last.0 + last.1.elapsed();
        let fragment = self.muxer.flush(end)?;
        self.append(&fragment, end).await.and(outcome)
    }

    async fn append(&mut self, bytes: &[u8], end: Duration) -> Result<(), Stop> {
        if self.length + bytes.len() as u64 > self.max_bytes {
            return Err(Stop::Full(self.max_bytes >> 20));
        }
        if !bytes.is_empty() {
            self.media.check_disk(bytes.len() as u64)?;
            self.file.write_all(bytes).await?;
            self.file.flush().await?;
            (self.length, self.span.1) = (self.length + bytes.len() as u64, end);
        }
        Ok(())
    }

    /// Cuts off what a full disk has left of a fragment, and writes the duration into the header.
    async fn close(mut self) -> Result<(), Stop> {
        self.file.set_len(self.length).await?;
        self.file.seek(SeekFrom::Start(0)).await?;
        self.file.write_all(&self.muxer.header(self.span.1 - self.span.0)?).await?;
        Ok(self.file.flush().await?)
    }
}
