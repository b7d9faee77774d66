//! A browser's screencast and encoder, which exist only while someone watches or records, and its
//! thumbnail.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;

use async_trait::async_trait;
use glovebox_api::page::CallError;
use glovebox_api::{EventKind, RequestId};
use glovebox_browser::Relay;
use glovebox_browser::screen::{self, FrameSink, Screen, ScreenClient};
use glovebox_platform::media::MediaStore;
use glovebox_stream::webrtc::{IceServers, Port};
use glovebox_stream::{Broadcaster, MAX_JPEG_BYTES, MAX_SIDE, Picture};
use parking_lot::Mutex;
use tokio::sync::{OnceCell, watch};
use tokio::task::{JoinHandle, spawn_blocking};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use crate::context::SessionContext;

/// A running session's thumbnail is taken at most this often, and given up on after this long.
const THUMBNAIL_INTERVAL: Duration = Duration::from_secs(2);
const THUMBNAIL_WIDTH: u16 = 640;
const THUMBNAIL_QUALITY: u8 = 75;

/// What the operator decides about viewers.
#[derive(Clone)]
pub struct ViewerSettings {
    /// The UDP port for WebRTC. Without one, video goes over WebSockets.
    pub port: Option<Arc<Port>>,
    /// The STUN and TURN servers that viewers are told of.
    pub ice_servers: IceServers,
    /// The most bits a second of one session's video.
    pub max_bitrate: u32,
    /// The most viewers of one session.
    pub max_viewers: usize,
}

/// Starts a browser's screencast when it is needed, and shares it among viewers and the recorder.
pub struct Video {
    session: Arc<SessionContext>,
    relay: Relay,
    media: MediaStore,
    max_bitrate: u32,
    /// The number of the viewer that has control.
    controller: watch::Receiver<Option<u64>>,
    /// The CDP connection of screencasts and thumbnails, which is opened at their first use.
    connection: OnceCell<Arc<ScreenClient>>,
    screencast: Mutex<Weak<Screencast>>,
    /// Held while a thumbnail is taken, so that only one is taken at a time.
    taking_thumbnail: tokio::sync::Mutex<()>,
}

/// A running screencast, and its encoder.
pub struct Screencast {
    pub screen: Screen,
    pub encoder: Arc<Broadcaster>,
    session_id: String,
    media: MediaStore,
    has_saved_thumbnail: AtomicBool,
    _failure_reporter: AbortOnDropHandle<()>,
}

impl Video {
    pub fn new(
        session: Arc<SessionContext>,
        relay: Relay,
        media: MediaStore,
        max_bitrate: u32,
        controller: watch::Receiver<Option<u64>>,
    ) -> Self {
        Self {
            session,
            relay,
            media,
            max_bitrate,
            controller,
            connection: OnceCell::new(),
            screencast: Mutex::default(),
            taking_thumbnail: tokio::sync::Mutex::default(),
        }
    }

    pub async fn connection(&self) -> Result<&Arc<ScreenClient>, CallError> {
        let open =
            async || ScreenClient::open(&self.relay, self.session.slowness).await.map(Arc::new);
        self.connection.get_or_try_init(open).await
    }

    /// The screencast, which is started if there is none or the last has failed.
    pub fn screencast(
        &self,
        connection: &Arc<ScreenClient>,
    ) -> Result<Arc<Screencast>, glovebox_stream::Error> {
        let mut current = self.screencast.lock();
        if let Some(running) = current.upgrade().filter(|running| !running.encoder.has_failed()) {
            return Ok(running);
        }
        let encoder = Arc::new(Broadcaster::start(self.max_bitrate)?);
        let sink = Arc::new(EncoderSink(Arc::clone(&encoder)));
        let reporter =
            tokio::spawn(report_failure(Arc::clone(&self.session), Arc::clone(&encoder)));
        let screencast = Arc::new(Screencast {
            screen: Screen::open(Arc::clone(connection), sink, self.controller.clone()),
            encoder,
            session_id: self.session.id.clone(),
            media: self.media.clone(),
            has_saved_thumbnail: AtomicBool::new(false),
            _failure_reporter: AbortOnDropHandle::new(reporter),
        });
        *current = Arc::downgrade(&screencast);
        Ok(screencast)
    }

    /// Stores the screencast's last picture now, so that it is not stored after the session's end.
    pub async fn save_last_picture(&self) {
        let screencast = self.screencast.lock().upgrade();
        if let Some(saving) = screencast.and_then(|screencast| screencast.save_last_picture()) {
            let _ = saving.await;
        }
    }

    /// Renews the session's thumbnail, if it is old. A failure leaves the old one.
    pub async fn refresh_thumbnail(&self) {
        let _taking = self.taking_thumbnail.lock().await;
        if self.media.thumbnail_age(&self.session.id).is_some_and(|age| age < THUMBNAIL_INTERVAL) {
            return;
        }
        let media = self.media.clone();
        let id = self.session.id.clone();
        let screencast = self.screencast.lock().upgrade();
        let saving = match screencast.and_then(|screencast| screencast.encoder.picture()) {
            Some(picture) => spawn_blocking(move || save_thumbnail(&media, &id, &picture)),
            None => {
                let capture =
                    async { screen::thumbnail(self.connection().await?, MAX_JPEG_BYTES).await };
                let limit = THUMBNAIL_INTERVAL * self.session.slowness;
                let Ok(Ok(jpeg)) = timeout(limit, capture).await else { return };
                let save = move |picture| save_thumbnail(&media, &id, &picture);
                spawn_blocking(move || Picture::decode(&jpeg).map_or((), save))
            }
        };
        let _ = saving.await;
    }
}

impl Screencast {
    /// Starts storing the present picture as the session's thumbnail, the first time that it is called.
    fn save_last_picture(&self) -> Option<JoinHandle<()>> {
        if self.has_saved_thumbnail.swap(true, Relaxed) {
            return None;
        }
        let picture = self.encoder.picture()?;
        let media = self.media.clone();
        let id = self.session_id.clone();
        Some(spawn_blocking(move || save_thumbnail(&media, &id, &picture)))
    }
}

impl Drop for Screencast {
    fn drop(&mut self) {
        self.save_last_picture();
    }
}

fn save_thumbnail(media: &MediaStore, session: &str, picture: &Picture) {
    let jpeg = picture.to_jpeg(THUMBNAIL_WIDTH, THUMBNAIL_QUALITY).map_err(io::Error::other);
    if let Err(error) = jpeg.and_then(|jpeg| media.save_thumbnail(session, &jpeg)) {
        tracing::warn!(%error, session, "a thumbnail could not be stored");
    }
}

async fn report_failure(session: Arc<SessionContext>, encoder: Arc<Broadcaster>) {
    let detail = encoder.failed().await.to_string();
    let request_id = RequestId::random().to_string();
    tracing::warn!(session = session.id, request_id, "a stream stopped: {detail}");
    session.events.record(&EventKind::StreamFailed {
        rule: "limits.frame".into(),
        detail,
        request_id,
    });
}

/// Passes a screencast's frames to its encoder.
struct EncoderSink(Arc<Broadcaster>);

#[async_trait]
impl FrameSink for EncoderSink {
    fn max_side(&self) -> u16 {
        MAX_SIDE
    }

    fn max_bytes(&self) -> usize {
        MAX_JPEG_BYTES
    }

    fn submit(&self, frame: Vec<u8>) {
        self.0.submit(frame);
    }

    async fn ready(&self) {
        self.0.taken().await;
    }

    async fn closed(&self) {
        self.0.failed().await;
    }
}
