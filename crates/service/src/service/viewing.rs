//! The use cases of watching, taking over, and recordings.

use std::net::IpAddr;
use std::sync::Arc;

use glovebox_store::blobs::Kind;
use jiff::Timestamp;
use serde_json::json;
use tokio::io::{AsyncRead, AsyncReadExt};

use super::Service;
use super::files::file_record;
use crate::audit::Draft;
use crate::files::Place;
use crate::model::{
    FileEntry, HandBack, HumanRequest, Link, LinkAccess, NewLink, Presence, Session, State,
};
use crate::viewing::{MAIN_LINK, UPLOADS, Viewer};
use crate::{
    AuthorizedSession, Credential, Error, FilePath, LinkHolder, Recording, RecordingPass,
    RequestId, lock,
};

impl Service {
    /// The token of a link that the caller was just shown.
    pub fn link_token(&self, session: &AuthorizedSession, link: &Link) -> String {
        self.0.access.link_token(session, &link.id)
    }

    /// The link that the session started with, while it stands and if the caller may have it.
    pub fn main_link(&self, session: &AuthorizedSession) -> Option<Link> {
        let link = self.0.lastings().get(&session.id)?.links.get(MAIN_LINK).ok();
        link.filter(|link| may_manage(session, link))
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

    /// The links that stand and that the caller may have, oldest first.
    pub async fn links(
        &self,
        session: &AuthorizedSession,
        request_id: RequestId,
    ) -> Result<Vec<Link>, Error> {
        let mut links = self.0.lasting(session).await?.links.list();
        links.retain(|link| may_manage(session, link));
        self.record_export(session, "links_read", &request_id).await?;
        Ok(links)
    }

    /// Makes a link.
    pub async fn create_link(
        &self,
        session: &AuthorizedSession,
        request: NewLink,
        request_id: RequestId,
    ) -> Result<Link, Error> {
        if request.access == Some(LinkAccess::Control) {
            session.need_key("make a control link")?;
        }
        let lasting = self.0.lasting(session).await?;
        let link = lasting.links.create(request, session.credential)?;
        let recorded =
            self.link_record(session, "link_created", &link, &request_id).require().await;
        recorded.inspect_err(|_| lasting.links.revoke(&link.id))?;
        Ok(link)
    }

    /// Has a link that stands last for at least `timeout_s` more.
    pub async fn extend_link(
        &self,
        session: &AuthorizedSession,
        id: &str,
        timeout_s: u32,
        request_id: RequestId,
    ) -> Result<Link, Error> {
        session.need_key("extend a link")?;
        self.0.audit.check()?;
        let link = self.0.lasting(session).await?.links.extend(id, timeout_s)?;
        self.link_record(session, "link_extended", &link, &request_id).keep().await?;
        Ok(link)
    }

    /// Revokes a link if it stands, which closes its viewers.
    pub async fn revoke_link(
        &self,
        session: &AuthorizedSession,
        id: &str,
        request_id: RequestId,
    ) -> Result<(), Error> {
        let Some(lasting) = self.0.if_open(session).await? else { return Ok(()) };
        let Ok(link) = lasting.links.get(id) else { return Ok(()) };
        if !link.made_by_token {
            session.need_key("revoke a link that it has not made")?;
        }
        lasting.links.revoke(id);
        self.link_record(session, "link_revoked", &link, &request_id).keep_or_queue().await;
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
        let viewer = Viewer::admit(live, studio, holder, reached, request_id.clone())?;
        let scribe = holder.session.scribe(&self.0.audit);
        scribe.draft("viewer_opened", &request_id, json!({"link": holder.link})).require().await?;
        Ok(viewer)
    }

    /// Stores a file that the person in control will give to a page.
    pub async fn upload(
        &self,
        holder: &LinkHolder,
        name: &FilePath,
        size: Option<u64>,
        content: impl AsyncRead + Unpin,
        request_id: RequestId,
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
        self.0.audit.check()?;
        let entry = self.0.files.write(&live.id, Place::Exactly(&path), size, content).await?;
        let scribe = holder.session.scribe(&self.0.audit);
        file_record(&scribe, "file_written", &path, Some(entry.size), &request_id).keep().await?;
        Ok(entry)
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
    pub async fn thumbnail(
        &self,
        session: &AuthorizedSession,
        request_id: RequestId,
    ) -> Result<Vec<u8>, Error> {
        if let Some(live) = self.0.if_running(session).await? {
            self.0.studio.photograph(&live).await;
        }
        let found = self.0.media_of(&session.id, Kind::Thumbnail).await?;
        let (found, mut bytes) =
            (found.ok_or(Error::NoMedia("there is no picture of this session"))?, Vec::new());
        let whole = 0..found.size;
        found.read(whole).await?.read_to_end(&mut bytes).await.map_err(Error::internal)?;
        if !lock(&session.key.thumbnail_reads).is_repeat(&session.id) {
            self.record_export(session, "thumbnail_read", &request_id).await?;
            lock(&session.key.thumbnail_reads).mark_recorded(&session.id);
        }
        Ok(bytes)
    }

    /// A session's recording, which grows while the session runs.
    pub async fn recording(
        &self,
        RecordingPass(session): &RecordingPass,
        request_id: RequestId,
    ) -> Result<Recording, Error> {
        self.0.if_open(session).await?;
        let missing =
            "there is no recording; a session that is created with `record: true` has one";
        let found = self.0.media_of(&session.id, Kind::Recording).await?;
        let recording = found.ok_or(Error::NoMedia(missing))?;
        self.record_export(session, "recording_read", &request_id).await?;
        Ok(recording)
    }

    /// Deletes an ended session's recording and thumbnail, if it has them.
    pub async fn remove_recording(
        &self,
        session: &AuthorizedSession,
        request_id: RequestId,
    ) -> Result<(), Error> {
        session.need_key("delete its recording")?;
        if self.0.if_open(session).await?.is_some() {
            return Err(Error::Invalid("the session is still running; end it first".into()));
        }
        self.0.check_is_at_hand(session, Kind::Recording).await?;
        let record =
            session.scribe(&self.0.audit).draft("recording_deleted", &request_id, json!({}));
        record.keep_or_queue().await;
        self.0.remove_media_of(&session.id).await
    }

    fn link_record(
        &self,
        session: &AuthorizedSession,
        kind: &str,
        link: &Link,
        request_id: &RequestId,
    ) -> Draft {
        let fields = json!({"link": link.id, "access": link.access, "expires_at": link.expires_at});
        session.scribe(&self.0.audit).draft(kind, request_id, fields)
    }
}

/// A key manages every link. The session's token sees and revokes only those that it has made.
fn may_manage(session: &AuthorizedSession, link: &Link) -> bool {
    session.credential == Credential::Key || link.made_by_token
}
