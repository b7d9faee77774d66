//! One person's viewer, from its first message to its last.

mod messages;

use std::convert::Infallible;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use glovebox_api::{EndReason, Error, FilePath, Link, LinkAccess, RequestId};
use glovebox_browser::screen::model::{Notice, Tab, View, ViewerInput};
use glovebox_platform::access::{Key, LinkHolder, Permission};
use glovebox_stream::SendWindow;
use glovebox_stream::webrtc::PeerError;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};
use tokio_util::task::AbortOnDropHandle;

pub use self::messages::Outgoing;
use self::messages::{Driver, FromViewer, ToViewer, is_listed};
use crate::browser::Browser;
use crate::control::{ControlState, Person};
use crate::screencast::{Screencast, ViewerSettings};

/// The folder, among a session's files, of what people upload.
pub const UPLOADS: &str = "from-viewer";

const MAX_FILES: usize = 100;

/// A viewer's messages are read at most a thousand a second, after a burst of as many.
const PACE: Duration = Duration::from_millis(1);
const BURST: Duration = Duration::from_secs(1);

/// Agreeing on a connection makes a key, and counts as this many messages.
const OFFER_COST: u32 = 500;

/// A viewer that has been admitted. Dropping it gives up control, and its seat among the viewers.
pub struct Viewer {
    browser: Arc<Browser>,
    settings: ViewerSettings,
    link: Link,
    /// The key that the link came from.
    key: Arc<Key>,
    person: Person,
    /// The server's addresses that the viewer has reached.
    reached: Vec<IpAddr>,
}

/// The state of an open viewer's connection.
struct ViewerConnection<'a> {
    viewer: &'a Viewer,
    screencast: Arc<Screencast>,
    outbox: &'a mpsc::Sender<Outgoing>,
    peer: Option<AbortOnDropHandle<PeerError>>,
    window: Option<SendWindow>,
    /// Copies chosen files into the sandbox, which can take minutes.
    staging: Option<AbortOnDropHandle<Result<Vec<String>, Error>>>,
    /// What the viewer has been told of the view.
    sent_view: View,
    /// When the viewer's messages so far will have been paid for, at one each `PACE`.
    paid: Instant,
}

impl Drop for Viewer {
    fn drop(&mut self) {
        self.browser.control.leave(&self.person);
    }
}

impl Viewer {
    pub(crate) fn admit(
        browser: Arc<Browser>,
        settings: ViewerSettings,
        holder: &LinkHolder,
        reached: Vec<IpAddr>,
        request_id: RequestId,
    ) -> Result<Self, Error> {
        let link = browser.session.links.get(holder.link())?;
        let key = Arc::clone(holder.session().key());
        // An agent must not be able to keep people out with viewers of its own.
        let max_viewers = settings.max_viewers;
        let limit = if link.made_by_token { max_viewers / 2 } else { max_viewers };
        let person = browser.control.admit(&link.id, limit, request_id)?;
        Ok(Self { browser, settings, link, key, person, reached })
    }

    /// Exchanges messages until the viewer must close, and returns the message that says why.
    pub async fn run(
        self,
        inbox: mpsc::Receiver<Bytes>,
        outbox: mpsc::Sender<Outgoing>,
    ) -> Outgoing {
        let why = tokio::select! {
            biased;
            end = self.browser.closed.wait() => Error::Ended(end.reason),
            () = self.browser.session.links.invalidated(&self.link.id) => Error::LinkExpired,
            () = self.key.invalidated() => Error::LinkExpired,
            Err(why) = self.serve(inbox, &outbox) => why,
        };
        match why {
            // Without a last word, the viewer connects again and finds the new browser.
            Error::Ended(EndReason::RolledBack) => {
                Outgoing::json(&ToViewer::Events { items: Vec::new() })
            }
            why => Outgoing::json(&ToViewer::closed(&why)),
        }
    }

    async fn serve(
        &self,
        mut inbox: mpsc::Receiver<Bytes>,
        outbox: &mpsc::Sender<Outgoing>,
    ) -> Result<Infallible, Error> {
        let screencast = self.browser.screencast().await?;
        let settings = &self.settings;
        let mut view = screencast.screen.view();
        let mut control_state = self.browser.control.subscribe();
        let mut recent = self.browser.session.events.watch_recent();
        let mut events_sent = 0;
        let mut connection = ViewerConnection {
            viewer: self,
            screencast,
            outbox,
            peer: None,
            window: None,
            staging: None,
            sent_view: View::default(),
            paid: Instant::now(),
        };
        connection
            .send(Outgoing::json(&ToViewer::Hello {
                access: self.link.access,
                expires_at: self.link.expires_at,
                webrtc: settings.port.is_some(),
                ice_server: settings.ice_servers.for_viewer(SystemTime::now()),
            }))
            .await;
        view.mark_changed();
        control_state.mark_changed();
        recent.mark_changed();
        loop {
            let message = tokio::select! {
                Some(message) = inbox.recv() => match connection.receive(&message).await {
                    Ok(()) => continue,
                    Err(error) => Outgoing::error(&error),
                },
                Some(staged) = async { connection.staging.as_mut()?.await.into() } => {
                    connection.staging = None;
                    match staged.map_err(Error::internal).flatten() {
                        Ok(paths) => {
                            self.has_control().then(|| connection.screencast.screen.choose_files(paths));
                            continue;
                        }
                        Err(error) => Outgoing::error(&error),
                    }
                }
                Some(frame) = async { Some(connection.window.as_mut()?.next().await) } => Outgoing::frame(&frame.map_err(|error| Error::Stream(error.to_string()))?),
                Some(ended) = async { connection.peer.as_mut()?.await.into() } => {
                    connection.peer = None;
                    let detail = ended.map_or("WebRTC failed".into(), |why: PeerError| why.to_string());
                    Outgoing::json(&ToViewer::NoWebrtc { detail })
                }
                Ok(()) = view.changed() => {
                    let mut now = view.borrow_and_update().clone();
                    if self.link.access == LinkAccess::View {
                        now.tabs.iter_mut().for_each(Tab::hide_query);
                    }
                    connection.send_view(now).await;
                    continue;
                }
                Ok(()) = control_state.changed() => self.describe(&control_state.borrow_and_update()),
                Ok(()) = recent.changed() => {
                    // An action withdraws a request that is no longer waited for.
                    control_state.mark_changed();
                    let recent = recent.borrow_and_update();
                    let seen = std::mem::replace(&mut events_sent, recent.count);
                    let items = recent.after(seen).filter(|event| is_listed(event)).collect();
                    Outgoing::json(&ToViewer::Events { items })
                }
                error = connection.screencast.encoder.failed() => return Err(Error::Stream(error.to_string())),
            };
            connection.send(message).await;
        }
    }

    fn describe(&self, control_state: &ControlState) -> Outgoing {
        let driver = match &control_state.holder {
            None => Driver::Agent,
            Some(holder) if holder.number == self.person.number => Driver::You,
            Some(_) => Driver::Other,
        };
        Outgoing::json(&ToViewer::Room {
            control: driver,
            reason: self.browser.control.reason(control_state),
            viewers: control_state.viewers,
        })
    }

    fn check_permits(&self, what: Permission) -> Result<(), Error> {
        let record = |why: &Error| {
            self.browser
                .session
                .events
                .auditor
                .viewer_refused(why.rule().unwrap_or_default(), &self.person.request_id)
        };
        self.browser.session.tenant.check_permits(what).inspect_err(record)
    }

    fn has_control(&self) -> bool {
        self.browser.control.is_held_by(&self.person)
    }
}

impl ViewerConnection<'_> {
    async fn send(&self, message: Outgoing) {
        let _ = self.outbox.send(message).await;
    }

    async fn send_view(&mut self, now: View) {
        let before = std::mem::replace(&mut self.sent_view, now);
        let now = &self.sent_view;
        if (&before.tabs, &before.current, &before.page) != (&now.tabs, &now.current, &now.page) {
            self.send(Outgoing::json(&ToViewer::View(now))).await;
        }
        if now.controller.turn != Some(self.viewer.person.number) {
            return;
        }
        if before.controller.cursor != now.controller.cursor {
            self.send(Outgoing::json(&ToViewer::Cursor { shape: &now.controller.cursor })).await;
        }
        if let Some((_, notice)) = now
            .controller
            .notice
            .as_ref()
            .filter(|_| before.controller.notice != now.controller.notice)
        {
            let permitted = match **notice {
                Notice::Copied { .. } => self.viewer.check_permits(Permission::Clipboard),
                Notice::FileChooser { .. } => self.viewer.check_permits(Permission::Upload),
                _ => Ok(()),
            };
            self.send(
                permitted.map_or_else(|why| Outgoing::error(&why), |()| Outgoing::json(&**notice)),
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

    async fn receive(&mut self, message: &[u8]) -> Result<(), Error> {
        self.pay(1).await;
        let Viewer { browser, link, person, .. } = self.viewer;
        let message = serde_json::from_slice(message)
            .map_err(|error| Error::Invalid(format!("{:.200}", error.to_string())))?;
        match message {
            FromViewer::Offer { sdp } => self.connect(&sdp).await,
            FromViewer::Frames { codec } => {
                self.window =
                    codec.map(|codec| SendWindow::new(self.screencast.encoder.feed(codec)));
            }
            FromViewer::Ack {} => self.window.iter_mut().for_each(SendWindow::acknowledge),
            FromViewer::Keyframe {} => self.window.iter().for_each(SendWindow::request_keyframe),
            _ if link.access == LinkAccess::View => {
                return Err(Error::NoControl("this link is only for watching"));
            }
            FromViewer::Take {} => browser.control.take(person)?,
            FromViewer::Release { note } => browser.control.release(person, note)?,
            _ if !self.viewer.has_control() => return Err(Error::NoControl("take control first")),
            FromViewer::Input { gesture } => {
                if matches!(gesture, ViewerInput::Text { pasted: true, .. }) {
                    self.viewer.check_permits(Permission::Clipboard)?;
                }
                self.screencast.screen.send_input(gesture);
            }
            FromViewer::Files { names } if names.len() > MAX_FILES => {
                return Err(Error::Invalid(format!("at most {MAX_FILES} files can be chosen")));
            }
            FromViewer::Files { names } => {
                let browser = Arc::clone(browser);
                self.staging = Some(AbortOnDropHandle::new(tokio::spawn(async move {
                    let mut paths = Vec::new();
                    for name in names {
                        let path = FilePath::parse(&format!("{UPLOADS}/{name}"))?;
                        paths.push(browser.transfers.copy_in(&path).await?);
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
        let settings = &self.viewer.settings;
        let answer = settings.port.as_ref().map(|port| {
            port.answer(offer, port.candidates(&self.viewer.reached), settings.max_bitrate)
        });
        let message = match answer {
            Some(Ok((sdp, peer))) => {
                let encoder = Arc::clone(&self.screencast.encoder);
                let sending = tokio::spawn(async move { peer.run(&encoder).await });
                self.peer = Some(AbortOnDropHandle::new(sending));
                ToViewer::Answer { sdp }
            }
            Some(Err(why)) => ToViewer::NoWebrtc { detail: why.to_string() },
            None => ToViewer::NoWebrtc { detail: "WebRTC is turned off on this server".into() },
        };
        self.send(Outgoing::json(&message)).await;
    }
}
