//! Writes a session's video to a file as it is made, so that a crash loses only its last moments.

use std::io::{self, SeekFrom};
use std::time::Duration;

use glovebox_api::{Error, EventKind, RequestId};
use glovebox_platform::media::MediaStore;
use glovebox_stream::mp4::Muxer;
use glovebox_stream::{Codec, Feed, Frame};
use tokio::fs::File;
use tokio::io::{AsyncSeekExt, AsyncWriteExt};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::browser::Browser;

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

/// A recording's file while it is written.
struct Mp4File<'a> {
    media: &'a MediaStore,
    file: File,
    muxer: Muxer,
    /// How many bytes of the file are whole fragments.
    length: u64,
    /// The stream's time at the first frame.
    start: Duration,
    /// The stream's time at the end of what is written.
    end: Duration,
}

/// Records until `is_over`. If it has to stop sooner, the session gets an event that says why.
pub async fn record(browser: &Browser, media: &MediaStore, is_over: &CancellationToken) {
    let Err(stop) = write_file(browser, media, is_over).await else { return };
    let rule = match stop {
        Stop::Full(_) => Some("recordings.max_mb"),
        Stop::Disk(ref error) if error.kind() == io::ErrorKind::StorageFull => {
            Some("store.reserve_mb")
        }
        Stop::Stream(_) => Some("limits.frame"),
        _ => None,
    };
    let detail = stop.to_string();
    let request_id = RequestId::random().to_string();
    tracing::warn!(rule, request_id, "a recording stopped: {detail}");
    let rule = rule.map(Into::into);
    browser.session.events.record(&EventKind::RecordingStopped { rule, detail, request_id });
}

async fn write_file(
    browser: &Browser,
    media: &MediaStore,
    is_over: &CancellationToken,
) -> Result<(), Stop> {
    let Some(screencast) = is_over.run_until_cancelled(browser.screencast()).await.transpose()?
    else {
        return Ok(());
    };
    let mut feed = screencast.encoder.feed(Codec::H264);
    let Some(first) = is_over.run_until_cancelled(feed.next()).await.transpose()? else {
        return Ok(());
    };
    let recording = media.begin_recording(&browser.session.id);
    browser.session.events.record(&EventKind::RecordingStarted {});

    media.check_disk(0)?;
    let start = first.time;
    let file = File::create(&recording.path).await?;
    let mut mp4 = Mp4File { media, file, muxer: Muxer::new(first), length: 0, start, end: start };
    mp4.append(&mp4.muxer.header(Duration::ZERO)?, start).await?;
    let outcome = mp4.write_frames(&mut feed, is_over).await;
    outcome.and(mp4.close().await)
}

impl Mp4File<'_> {
    async fn write_frames(
        &mut self,
        feed: &mut Feed,
        is_over: &CancellationToken,
    ) -> Result<(), Stop> {
        let mut last_time = self.start;
        let mut last_arrival = Instant::now();
        let mut keyframe_time = self.start;
        let mut keyframe_offset = self.length;
        let outcome = loop {
            let frame = match is_over.run_until_cancelled(feed.next()).await {
                Some(Ok(frame)) => frame,
                Some(Err(error)) => break Err(error.into()),
                None => break Ok(()),
            };
            let Frame { time, is_key, .. } = frame;
            last_time = time;
            last_arrival = Instant::now();
            let fragment = self.muxer.push(frame)?;
            self.append(&fragment, time).await?;
            let is_due =
                self.length - keyframe_offset > KEY_AFTER_BYTES || time - keyframe_time > KEY_AFTER;
            if is_due && !is_key {
                feed.request_keyframe();
            }
            if is_due || is_key {
                keyframe_time = time;
                keyframe_offset = self.length;
            }
        };
        let end = last_time + last_arrival.elapsed();
        let fragment = self.muxer.flush(end)?;
        self.append(&fragment, end).await.and(outcome)
    }

    async fn append(&mut self, bytes: &[u8], end: Duration) -> Result<(), Stop> {
        let max_bytes = self.media.settings.max_bytes;
        if self.length + bytes.len() as u64 > max_bytes {
            return Err(Stop::Full(max_bytes >> 20));
        }
        if !bytes.is_empty() {
            self.media.check_disk(bytes.len() as u64)?;
            self.file.write_all(bytes).await?;
            self.file.flush().await?;
            self.length += bytes.len() as u64;
            self.end = end;
        }
        Ok(())
    }

    /// Cuts off what a full disk has left of a fragment, and writes the duration into the header.
    async fn close(mut self) -> Result<(), Stop> {
        self.file.set_len(self.length).await?;
        self.file.seek(SeekFrom::Start(0)).await?;
        self.file.write_all(&self.muxer.header(self.end - self.start)?).await?;
        Ok(self.file.flush().await?)
    }
}
