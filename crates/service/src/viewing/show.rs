//! A session's screencast and encoder, which exist only while someone watches or records.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use glovebox_browser::CallError;
use glovebox_browser::screen::{self, Audience, Line, Screen};
use glovebox_stream::{Caster, MAX_JPEG_BYTES, MAX_SIDE, Picture};
use tokio::task::{JoinHandle, spawn_blocking};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::Studio;
use super::media::Media;
use crate::model::Happening;
use crate::session::Live;
use crate::{Error, RequestId, lock};

/// A running session's thumbnail is taken at most this often, and given up on after this long.
const THUMBNAIL_AGE: Duration = Duration::from_secs(2);

pub struct Show {
    pub screen: Screen,
    pub caster: Arc<Caster>,
    session: String,
    /// Taken once the last picture is stored.
    media: Mutex<Option<Arc<Media>>>,
    _reporter: AbortOnDropHandle<()>,
}

struct Encoder(Arc<Caster>);

#[async_trait]
impl Audience for Encoder {
    fn limits(&self) -> (u16, usize) {
        (MAX_SIDE, MAX_JPEG_BYTES)
    }

    fn show(&self, frame: Vec<u8>) {
        self.0.submit(frame);
    }

    async fn has_room(&self) {
        self.0.taken().await;
    }

    async fn has_left(&self) {
        self.0.failed().await;
    }
}

impl Show {
    /// Starts storing the present picture as the session's thumbnail, the first time it is called.
    fn keep_last_picture(&self) -> Option<JoinHandle<()>> {
        let (media, session) = (lock(&self.media).take()?, self.session.clone());
        let last = self.caster.picture()?;
        Some(spawn_blocking(move || media.save_thumbnail(&session, &last)))
    }
}

impl Drop for Show {
    fn drop(&mut self) {
        self.keep_last_picture();
    }
}

impl Live {
    async fn line(&self) -> Result<&Arc<Line>, CallError> {
        self.line
            .get_or_try_init(async || Line::open(&self.relay, self.slowness).await.map(Arc::new))
            .await
    }

    fn current_show(&self) -> Option<Arc<Show>> {
        lock(&self.show).upgrade()
    }
}

impl Studio {
    /// The session's show, which is started if there is no sound one.
    pub(super) async fn show(&self, live: &Live) -> Result<Arc<Show>, Error> {
        let line = Arc::clone(live.explain_call(live.line().await).await?);
        let mut current = lock(&live.show);
        if let Some(show) = current.upgrade().filter(|show| !show.caster.has_failed()) {
            return Ok(show);
        }
        let caster = Arc::new(Caster::start(self.settings.max_bitrate)?);
        let audience = Arc::new(Encoder(Arc::clone(&caster)));
        let screen = Screen::open(line, audience, live.control.turns());

        let (watched, journal, session) =
            (Arc::clone(&caster), Arc::clone(&live.journal), live.id.clone());
        let report = async move {
            let (detail, request_id) =
                (watched.failed().await.to_string(), RequestId::random().to_string());
            tracing::warn!(session, request_id, "a stream stopped: {detail}");
            journal.record(&Happening::StreamFailed {
                rule: "limits.frame".into(),
                detail,
                request_id,
            });
        };
        let _reporter = AbortOnDropHandle::new(tokio::spawn(report));
        let (session, media) = (live.id.clone(), Mutex::new(Some(Arc::clone(&self.media))));
        let show = Arc::new(Show { screen, caster, session, media, _reporter });
        *current = Arc::downgrade(&show);
        Ok(show)
    }

    /// Does now what the viewers of a session that is ending would otherwise do after its end.
    pub async fn wrap_up(&self, live: &Live) {
        live.control.close();
        if let Some(saving) = live.current_show().and_then(|show| show.keep_last_picture()) {
            let _ = saving.await;
        }
    }

    /// Renews a running session's thumbnail, if it is old. A failure leaves the old one.
    pub async fn photograph(&self, live: &Live) {
        let _alone = live.photographer.acquire().await;
        if self.media.thumbnail_age(&live.id).is_some_and(|age| age < THUMBNAIL_AGE) {
            return;
        }
        let (media, session) = (Arc::clone(&self.media), live.id.clone());
        let saving = match live.current_show().and_then(|show| show.caster.picture()) {
            Some(picture) => spawn_blocking(move || media.save_thumbnail(&session, &picture)),
            None => {
                let glance = async { screen::glance(live.line().await?, MAX_JPEG_BYTES).await };
                let Ok(Ok(jpeg)) = timeout(THUMBNAIL_AGE * live.slowness, glance).await else {
                    return;
                };
                let save = move |picture| media.save_thumbnail(&session, &picture);
                spawn_blocking(move || Picture::decode(&jpeg).map_or((), save))
            }
        };
        let _ = saving.await;
    }
}
