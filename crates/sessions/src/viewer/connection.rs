//! Exchanges messages with an open viewer.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use glovebox_api::{Error, FilePath, LinkAccess};
use glovebox_browser::screen::model::{Notice, Tab, View, ViewerInput};
use glovebox_platform::access::Permission;
use glovebox_stream::SendWindow;
use glovebox_stream::webrtc::PeerError;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};
use tokio_util::task::AbortOnDropHandle;

use super::messages::{Driver, FromViewer, Outgoing, ToViewer, is_listed};
use super::{UPLOADS, Viewer};
use crate::control::ControlState;
use crate::screencast::Screencast;

const MAX_FILES: usize = 100;

/// A viewer's messages are read at most a thousand a second, after a burst of as many.
const PACE: Duration = Duration::from_millis(1);
const BURST: Duration = Duration::from_secs(1);

/// Agreeing on a connection makes a key, and counts as this many messages.
const OFFER_COST: u32 = 500;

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

impl Viewer {
    pub(super) async fn serve(
        &self,
        mut inbox: mpsc::Receiver<Bytes>,
        outbox: &mpsc::Sender<Outgoing>,
    ) -> Result<Infallible, Error> {
        let screencast = self.browser.screencast().await?;
        let settings = &self.settings;
        let mut view = screencast.screen.view();
        let mut control_state = self.browser.control.subscribe();
        let mut recent = self.browser.session.events.watch_recent();
        let mut downloads = self.browser.transfers.watch_downloads();
        let mut events_sent = 0;
        // A viewer that reconnects has had the last notice, and must not act on it again.
        let mut sent_view = View::default();
        sent_view.controller.notice.clone_from(&view.borrow().controller.notice);
        let mut connection = ViewerConnection {
            viewer: self,
            screencast,
            outbox,
            peer: None,
            window: None,
            staging: None,
            sent_view,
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
        downloads.mark_changed();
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
                Ok(()) = downloads.changed(), if self.link.access == LinkAccess::Control => {
                    let items = downloads.borrow_and_update().of_link(&self.link.id);
                    Outgoing::json(&ToViewer::Downloads { items })
                }
                error = connection.screencast.encoder.failed() => return Err(Error::Stream(error.to_string())),
            };
            connection.send(message).await;
        }
    }

    fn describe(&self, control_state: &ControlState) -> Outgoing {
        let driver = match &control_state.holder {
            None => Driver::Agent,
            Some(holder) if holder.person.number == self.person.number => Driver::You,
            Some(_) => Driver::Other,
        };
        Outgoing::json(&ToViewer::Room {
            control: driver,
            reason: self.browser.control.reason(control_state),
            is_holder_away: control_state.is_holder_away(),
            is_agent_waiting: control_state.is_agent_waiting(),
            viewers: control_state.viewer_count(),
        })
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
        if before.controller.field != now.controller.field {
            let field = now.controller.field.as_ref();
            self.send(Outgoing::json(&ToViewer::Field { field })).await;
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
            FromViewer::Take {} => browser.control.take(person, Arc::clone(&self.screencast))?,
            FromViewer::Release { note } => browser.control.release(person, &note)?,
            FromViewer::Note { text, id } => {
                browser.control.leave_note(person, &text, &id)?;
                self.send(Outgoing::json(&ToViewer::Noted { id })).await;
            }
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
