//! One person's viewer, from its first message to its last.

use std::convert::Infallible;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use glovebox_browser::screen::model::{Gesture, Notice, Tab, View};
use glovebox_stream::Window;
use glovebox_stream::webrtc::Refusal;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};
use tokio_util::task::AbortOnDropHandle;

use super::control::{Person, Room};
use super::messages::{Driver, FromViewer, Outgoing, ToViewer, is_listed};
use super::{Show, Studio};
use crate::access::{Crossing, Key};
use crate::model::{EndReason, Link, LinkAccess};
use crate::session::Live;
use crate::{Error, FilePath, LinkHolder, RequestId};

/// The folder, among a session's files, of what people upload.
pub const UPLOADS: &str = "from-viewer";

const MAX_FILES: usize = 100;

/// A viewer's messages are read at most a thousand a second, after a burst of as many.
const PACE: Duration = Duration::from_millis(1);
const BURST: Duration = Duration::from_secs(1);

/// Agreeing on a connection makes a key, and counts as this many messages.
const OFFER_COST: u32 = 500;

/// A viewer that has been admitted. Dropping it gives up its place, and control.
pub struct Viewer {
    live: Arc<Live>,
    studio: Arc<Studio>,
    link: Link,
    /// The key that the link came from.
    key: Arc<Key>,
    person: Person,
    /// The server's addresses that the viewer has reached.
    reached: Vec<IpAddr>,
}

/// A viewer that is open.
struct Talk<'a> {
    viewer: &'a Viewer,
    show: Arc<Show>,
    outbox: &'a mpsc::Sender<Outgoing>,
    peer: Option<AbortOnDropHandle<Refusal>>,
    window: Option<Window>,
    /// Copies chosen files into the sandbox, which can take minutes.
    staging: Option<AbortOnDropHandle<Result<Vec<String>, Error>>>,
    /// What it has been told of the view.
    told: View,
    /// When its messages so far will have been paid for.
    paid: Instant,
}

impl Drop for Viewer {
    fn drop(&mut self) {
        self.live.control.leave(&self.person);
    }
}

impl Viewer {
    pub(crate) fn admit(
        live: Arc<Live>,
        studio: Arc<Studio>,
        holder: &LinkHolder,
        reached: Vec<IpAddr>,
        request_id: RequestId,
    ) -> Result<Self, Error> {
        let (link, key) = (live.links.get(&holder.link)?, Arc::clone(&holder.session.key));
        // An agent must not be able to keep people out by filling the room with viewers of its own.
        let max_viewers = studio.settings.max_viewers;
        let most = if link.made_by_token { max_viewers / 2 } else { max_viewers };
        let person = live.control.admit(&link.id, most, request_id)?;
        Ok(Self { live, studio, link, key, person, reached })
    }

    /// Talks until the viewer must close, and returns the message that says why.
    pub async fn run(
        self,
        inbox: mpsc::Receiver<Bytes>,
        outbox: mpsc::Sender<Outgoing>,
    ) -> Outgoing {
        let why = tokio::select! {
            biased;
            end = self.live.ended.wait() => Error::Ended(end.reason),
            () = self.live.links.fallen(&self.link.id) => Error::LinkExpired,
            _ = self.key.lapsed() => Error::LinkExpired,
            Err(why) = self.talk(inbox, &outbox) => why,
        };
        match why {
            // Without a last word, the viewer connects again and finds the new browser.
            Error::Ended(EndReason::RolledBack) => {
                Outgoing::json(&ToViewer::Events { items: Vec::new() })
            }
            why => Outgoing::json(&ToViewer::closed(&why)),
        }
    }

    async fn talk(
        &self,
        mut inbox: mpsc::Receiver<Bytes>,
        outbox: &mpsc::Sender<Outgoing>,
    ) -> Result<Infallible, Error> {
        let (show, settings) = (self.studio.show(&self.live).await?, &self.studio.settings);
        let (mut view, mut room, mut recent, mut events_told) =
            (show.screen.view(), self.live.control.room(), self.live.journal.recent(), 0);
        let (peer, window, staging, told) = Default::default();
        let mut talk =
            Talk { viewer: self, show, outbox, peer, window, staging, told, paid: Instant::now() };
        talk.say(Outgoing::json(&ToViewer::Hello {
            access: self.link.access,
            expires_at: self.link.expires_at,
            webrtc: settings.port.is_some(),
            ice_server: settings.relays.for_viewer(SystemTime::now()),
        }))
        .await;
        view.mark_changed();
        room.mark_changed();
        recent.mark_changed();
        loop {
            let message = tokio::select! {
                Some(message) = inbox.recv() => match talk.hear(&message).await {
                    Ok(()) => continue,
                    Err(error) => Outgoing::error(&error),
                },
                Some(staged) = async { talk.staging.as_mut()?.await.into() } => {
                    talk.staging = None;
                    match staged.map_err(Error::internal).flatten() {
                        Ok(paths) => {
                            self.has_control().then(|| talk.show.screen.choose_files(paths));
                            continue;
                        }
                        Err(error) => Outgoing::error(&error),
                    }
                }
                Some(frame) = async { Some(talk.window.as_mut()?.next().await) } => Outgoing::frame(&frame?),
                Some(ended) = async { talk.peer.as_mut()?.await.into() } => {
                    talk.peer = None;
                    let detail = ended.map_or("WebRTC failed".into(), |why: Refusal| why.to_string());
                    Outgoing::json(&ToViewer::NoWebrtc { detail })
                }
                Ok(()) = view.changed() => {
                    let mut now = view.borrow_and_update().clone();
                    if self.link.access == LinkAccess::View {
                        now.tabs.iter_mut().for_each(Tab::hide_query);
                    }
                    talk.tell_view(now).await;
                    continue;
                }
                Ok(()) = room.changed() => self.describe(&room.borrow_and_update()),
                Ok(()) = recent.changed() => {
                    // An action withdraws a request that is no longer waited for.
                    room.mark_changed();
                    let recent = recent.borrow_and_update();
                    let seen = std::mem::replace(&mut events_told, recent.count);
                    let items = recent.after(seen).filter(|event| is_listed(event)).collect();
                    Outgoing::json(&ToViewer::Events { items })
                }
                error = talk.show.caster.failed() => return Err(error.into()),
            };
            talk.say(message).await;
        }
    }

    fn describe(&self, room: &Room) -> Outgoing {
        let control = match &room.holder {
            None => Driver::Agent,
            Some(holder) if holder.number == self.person.number => Driver::You,
            Some(_) => Driver::Other,
        };
        Outgoing::json(&ToViewer::Room {
            control,
            reason: self.live.control.reason(room),
            viewers: room.viewers,
        })
    }

    fn check_permits(&self, what: Crossing) -> Result<(), Error> {
        let record = |why: &Error| {
            self.live.journal.refused(why.rule().unwrap_or_default(), &self.person.request_id)
        };
        self.live.tenant.check_permits(what).inspect_err(record)
    }

    fn has_control(&self) -> bool {
        self.live.control.is_held_by(&self.person)
    }
}

impl Talk<'_> {
    async fn say(&self, message: Outgoing) {
        let _ = self.outbox.send(message).await;
    }

    async fn tell_view(&mut self, now: View) {
        let before = std::mem::replace(&mut self.told, now);
        let now = &self.told;
        if (&before.tabs, &before.current, &before.page) != (&now.tabs, &now.current, &now.page) {
            self.say(Outgoing::json(&ToViewer::View(now))).await;
        }
        if now.private.turn != Some(self.viewer.person.number) {
            return;
        }
        if before.private.cursor != now.private.cursor {
            self.say(Outgoing::json(&ToViewer::Cursor { shape: &now.private.cursor })).await;
        }
        if let Some((_, notice)) =
            now.private.notice.as_ref().filter(|_| before.private.notice != now.private.notice)
        {
            let leave = match **notice {
                Notice::Copied { .. } => self.viewer.check_permits(Crossing::Clipboard),
                Notice::FileChooser { .. } => self.viewer.check_permits(Crossing::Upload),
                _ => Ok(()),
            };
            self.say(
                leave.map_or_else(|why| Outgoing::error(&why), |()| Outgoing::json(&**notice)),
            )
            .await;
        }
    }

    async fn pay(&mut self, messages: u32) {
        self.paid = self.paid.max(Instant::now()) + PACE * messages;
        if self.paid > Instant::now() + BURST {
            sleep_until(self.paid - BURST).await;
        }
    }

    async fn hear(&mut self, message: &[u8]) -> Result<(), Error> {
        self.pay(1).await;
        let Viewer { live, link, person, .. } = self.viewer;
        let message = serde_json::from_slice(message)
            .map_err(|error| Error::Invalid(format!("{:.200}", error.to_string())))?;
        match message {
            FromViewer::Offer { sdp } => self.connect(&sdp).await,
            FromViewer::Frames { codec } => {
                self.window = codec.map(|codec| Window::new(self.show.caster.feed(codec)));
            }
            FromViewer::Ack {} => self.window.iter_mut().for_each(Window::acknowledge),
            FromViewer::Keyframe {} => self.window.iter().for_each(Window::want_key),
            _ if link.access == LinkAccess::View => {
                return Err(Error::NoControl("this link is only for watching"));
            }
            FromViewer::Take {} => live.control.take(person)?,
            FromViewer::Release { note } => live.control.release(person, note)?,
            _ if !self.viewer.has_control() => return Err(Error::NoControl("take control first")),
            FromViewer::Input { gesture } => {
                if matches!(gesture, Gesture::Text { pasted: true, .. }) {
                    self.viewer.check_permits(Crossing::Clipboard)?;
                }
                self.show.screen.perform(gesture);
            }
            FromViewer::Files { names } if names.len() > MAX_FILES => {
                return Err(Error::Invalid(format!("at most {MAX_FILES} files can be chosen")));
            }
            FromViewer::Files { names } => {
                let live = Arc::clone(live);
                self.staging = Some(AbortOnDropHandle::new(tokio::spawn(async move {
                    let mut paths = Vec::new();
                    for name in names {
                        let path = FilePath::parse(&format!("{UPLOADS}/{name}"))?;
                        paths.push(live.transfers.copy_in(&path).await?);
                    }
                    Ok(paths)
                })));
            }
        }
        Ok(())
    }

    async fn connect(&mut self, offer: &str) {
        self.peer = None;
        self.pay(OFFER_COST).await;
        let settings = &self.viewer.studio.settings;
        let answer = settings.port.as_ref().map(|port| {
            port.answer(offer, port.candidates(&self.viewer.reached), settings.max_bitrate)
        });
        let message = match answer {
            Some(Ok((sdp, peer))) => {
                let caster = Arc::clone(&self.show.caster);
                let sending = tokio::spawn(async move { peer.run(&caster).await });
                self.peer = Some(AbortOnDropHandle::new(sending));
                ToViewer::Answer { sdp }
            }
            Some(Err(why)) => ToViewer::NoWebrtc { detail: why.to_string() },
            None => ToViewer::NoWebrtc { detail: "WebRTC is turned off on this server".into() },
        };
        self.say(Outgoing::json(&message)).await;
    }
}
