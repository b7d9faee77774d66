//! The use cases of watching, taking over, and recordings.

use std::net::IpAddr;
use std::sync::Arc;

use glovebox_store::blobs::Kind;
use jiff::Timestamp;
use tokio::io::{AsyncRead, AsyncReadExt};

use super::Service;
use crate::files::Place;
use crate::model::{FileEntry, HandBack, HumanRequest, Link, NewLink, Presence, Session, State};
use crate::viewing::{MAIN_LINK, UPLOADS, Viewer};
use crate::{AuthorizedSession, Error, FilePath, LinkHolder, Recording, RecordingPass, RequestId};

impl Service {
    /// The token of a link that the caller was just shown.
    pub fn link_token(&self, session: &AuthorizedSession, link: &Link) -> String {
        self.0.access.link_token(session, &link.id)
    }

    /// The link that the session started with, while it stands.
    pub fn main_link(&self, session: &AuthorizedSession) -> Option<Link> {
        self.0.lastings().get(&session.id)?.links.get(MAIN_LINK).ok()
    }

    /// A token for the recording of a session that the caller was just shown, if it has one.
    pub fn recording_token(&self, proof: &AuthorizedSession, session: &Session) -> Option<String> {
        let exists = || {
            session.state != State::Ended
                || session.afar.has_recording
                || self.0.studio.media.recording(&session.id).exists()
        };
        (session.facts.record && exists())
            .then(|| self.0.access.recording_token(proof, Timestamp::now()))
    }

    /// The links that stand, oldest first.
    pub async fn links(&self, session: &AuthorizedSession) -> Result<Vec<Link>, Error> {
        Ok(self.0.lasting(session).await?.links.list())
    }

    /// Makes a link.
    pub async fn create_link(
        &self,
        session: &AuthorizedSession,
        request: NewLink,
    ) -> Result<Link, Error> {
        self.0.lasting(session).await?.links.create(request)
    }

    /// Has a link that stands last for at least `timeout_s` more.
    pub async fn extend_link(
        &self,
        session: &AuthorizedSession,
        id: &str,
        timeout_s: u32,
    ) -> Result<Link, Error> {
        self.0.lasting(session).await?.links.extend(id, timeout_s)
    }

    /// Revokes a link if it stands, which closes its viewers.
    pub async fn revoke_link(&self, session: &AuthorizedSession, id: &str) -> Result<(), Error> {
        self.0.if_open(session).await?.inspect(|lasting| lasting.links.revoke(id));
        Ok(())
    }

    /// Admits a viewer, who has reached this server at the addresses `reached`.
    pub async fn watch(
        &self,
        holder: &LinkHolder,
        reached: Vec<IpAddr>,
        request_id: RequestId,
    ) -> Result<Viewer, Error> {
        let (live, studio) = (self.0.running(&holder.session).await?, Arc::clone(&self.0.studio));
        self.0.audit.check()?;
        Viewer::admit(live, studio, holder, reached, request_id)
    }

    /// Stores a file that the person in control will give to a page.
    pub async fn upload(
        &self,
        holder: &LinkHolder,
        name: &FilePath,
        size: Option<u64>,
        content: impl AsyncRead + Unpin,
    ) -> Result<FileEntry, Error> {
        let live = self.0.running(&holder.session).await?;
        if live
            .control
            .room()
            .borrow()
            .holder
            .as_ref()
            .is_none_or(|person| person.link != holder.link)
        {
            return Err(Error::NoControl("take control first"));
        }
        live.tenant.check_permits(crate::access::Crossing::Upload)?;
        let path = FilePath::parse(&format!("{UPLOADS}/{name}"))?;
        self.0.files.write(&live.id, Place::Exactly(&path), size, content).await
    }

    /// Shows the agent's reason to whoever watches, and waits for a person to hand the browser back.
    pub async fn request_human(
        &self,
        session: &AuthorizedSession,
        request: HumanRequest,
        request_id: RequestId,
    ) -> Result<HandBack, Error> {
        let live = self.0.running(session).await?;
        tokio::select! {
            biased;
            end = live.ended.wait() => Err(Error::Ended(end.reason)),
            answer = live.control.ask(request, request_id) => answer,
        }
    }

    /// How many people watch a running session, whether one has control, and what its agent asks.
    pub fn presence(&self, session: &AuthorizedSession) -> Option<Presence> {
        let live = self.0.live().get(&session.id).cloned()?;
        let room = live.control.room();
        let room = room.borrow();
        Some(Presence {
            viewers: room.viewers,
            human_in_control: room.holder.is_some(),
            human_requested: live.control.reason(&room).map(Into::into),
        })
    }

    /// A small JPEG of a running session, or of an ended one as it was last seen.
    pub async fn thumbnail(&self, session: &AuthorizedSession) -> Result<Vec<u8>, Error> {
        if let Some(live) = self.0.if_running(session).await? {
            self.0.studio.photograph(&live).await;
        }
        let found = self.0.media_of(&session.id, Kind::Thumbnail).await?;
        let (found, mut bytes) =
            (found.ok_or(Error::NoMedia("there is no picture of this session"))?, Vec::new());
        let whole = 0..found.size;
        found.read(whole).await?.read_to_end(&mut bytes).await.map_err(Error::internal)?;
        Ok(bytes)
    }

    /// A session's recording, which grows while the session runs.
    pub async fn recording(
        &self,
        RecordingPass(session): &RecordingPass,
    ) -> Result<Recording, Error> {
        self.0.if_open(session).await?;
        let missing =
            "there is no recording; a session that is created with `record: true` has one";
        self.0.media_of(&session.id, Kind::Recording).await?.ok_or(Error::NoMedia(missing))
    }

    /// Deletes an ended session's recording and thumbnail, if it has them.
    pub async fn remove_recording(&self, session: &AuthorizedSession) -> Result<(), Error> {
        if self.0.if_open(session).await?.is_some() {
            return Err(Error::Invalid("the session is still running; end it first".into()));
        }
        self.0.check_is_at_hand(session, Kind::Recording).await?;
        self.0.remove_media_of(&session.id).await
    }
}
