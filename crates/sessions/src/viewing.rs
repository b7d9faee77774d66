//! People and sessions: links to the viewer, watching, taking over, and recordings.

use std::net::IpAddr;

use glovebox_api::security::Credential;
use glovebox_api::{
    Error, FileEntry, FilePath, HandBack, HumanRequest, Link, LinkAccess, NewLink, Presence,
    RequestId, Session, StateName, ViewerQuery,
};
use glovebox_platform::access::{
    AuthorizedRecording, AuthorizedSession, LinkHolder, Permission, Tokens,
};
use glovebox_platform::archive::{FileContent, MediaFile};
use glovebox_platform::audit::Record;
use glovebox_platform::files::Destination;
use glovebox_platform::media::MediaStore;
use glovebox_store::blobs::Kind;
use jiff::Timestamp;
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::files::SessionFiles;
use crate::links::MAIN_LINK;
use crate::registry::Registry;
use crate::screencast::ViewerSettings;
use crate::viewer::{UPLOADS, Viewer};

/// What people do with sessions.
#[derive(Clone)]
pub struct Viewing {
    /// The operator's settings.
    pub settings: ViewerSettings,
    /// Finds open sessions.
    pub registry: Registry,
    /// Finds recordings and thumbnails, wherever they are.
    pub files: SessionFiles,
    /// Has the recordings that are on this host.
    pub media: MediaStore,
    /// Signs the tokens of links and recordings.
    pub tokens: Tokens,
}

impl Viewing {
    /// The token of the link that the session started with, while that is valid and if the caller may
    /// have it.
    pub fn main_link_token(&self, session: &AuthorizedSession) -> Option<String> {
        let link = self.registry.get(session)?.context.links.get(MAIN_LINK).ok()?;
        may_manage(session, &link).then(|| self.tokens.for_link(session, MAIN_LINK))
    }

    /// A token for the recording of a session that the caller was just shown, if it has one.
    pub fn recording_token(&self, proof: &AuthorizedSession, session: &Session) -> Option<String> {
        let exists = || {
            session.state != StateName::Ended
                || session.remote.has_recording
                || self.media.recording(&session.id).exists()
        };
        (session.spec.record && exists())
            .then(|| self.tokens.for_recording(proof, Timestamp::now()))
    }

    /// Lists the valid links that the caller may have, oldest first.
    pub async fn links(
        &self,
        session: &AuthorizedSession,
        request_id: RequestId,
    ) -> Result<Vec<Link>, Error> {
        let mut links = self.registry.open(session).await?.context.links.list();
        links.retain(|link| may_manage(session, link));
        session.audit().record(&request_id, Record::LinksRead).write_or_refuse().await?;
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
            session.check_has_key("make a control link")?;
        }
        let links = &self.registry.open(session).await?.context.links;
        let link = links.create(request, session.credential())?;
        let record = session.audit().record(&request_id, Record::LinkCreated((&link).into()));
        record.write_or_refuse().await.inspect_err(|_| links.revoke(&link.id))?;
        Ok(link)
    }

    /// Makes a valid link last for at least `timeout_s` more.
    pub async fn extend_link(
        &self,
        session: &AuthorizedSession,
        id: &str,
        timeout_s: u32,
        request_id: RequestId,
    ) -> Result<Link, Error> {
        session.check_has_key("extend a link")?;
        let audit = session.audit();
        audit.log().check()?;
        let link = self.registry.open(session).await?.context.links.extend(id, timeout_s)?;
        audit.record(&request_id, Record::LinkExtended((&link).into())).write().await?;
        Ok(link)
    }

    /// Revokes a link if it is valid, which closes its viewers.
    pub async fn revoke_link(
        &self,
        session: &AuthorizedSession,
        id: &str,
        request_id: RequestId,
    ) -> Result<(), Error> {
        let Some(handle) = self.registry.if_open(session).await? else { return Ok(()) };
        let Ok(link) = handle.context.links.get(id) else { return Ok(()) };
        if !link.made_by_token {
            session.check_has_key("revoke a link that it has not made")?;
        }
        handle.context.links.revoke(id);
        session
            .audit()
            .record(&request_id, Record::LinkRevoked((&link).into()))
            .write_or_enqueue()
            .await;
        Ok(())
    }

    /// Admits a viewer, who has reached this server at the addresses `reached`.
    pub async fn watch(
        &self,
        holder: &LinkHolder,
        query: ViewerQuery,
        reached: Vec<IpAddr>,
        request_id: RequestId,
    ) -> Result<Viewer, Error> {
        let viewer_id = query.viewer_id()?;
        let browser = self.registry.running(holder.session()).await?;
        let viewer = Viewer::admit(
            browser,
            self.settings.clone(),
            holder,
            viewer_id,
            reached,
            request_id.clone(),
        )?;
        let record = Record::ViewerOpened { link: holder.link() };
        holder.session().audit().record(&request_id, record).write_or_refuse().await?;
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
        let browser = self.registry.running(holder.session()).await?;
        let control = browser.control.subscribe();
        if control.borrow().controlling_link() != Some(holder.link()) {
            return Err(Error::NoControl("take control first"));
        }
        browser.session.tenant.check_permits(Permission::Upload)?;
        let path = FilePath::parse(&format!("{UPLOADS}/{name}"))?;
        let audit = holder.session().audit();
        audit.log().check()?;
        let write = browser.transfers.folder.write(Destination::Path(&path), size, content);
        let entry = browser.while_open(write).await?;
        audit
            .record(&request_id, Record::FileWritten { size: entry.size })
            .with_path(&path)
            .write()
            .await?;
        Ok(entry)
    }

    /// Opens a file that the browser began to download while this link had control.
    pub async fn download(
        &self,
        holder: &LinkHolder,
        path: &FilePath,
        request_id: RequestId,
    ) -> Result<FileContent, Error> {
        let browser = self.registry.running(holder.session()).await?;
        browser.session.links.get(holder.link())?;
        browser.session.tenant.check_permits(Permission::Download)?;
        let own = browser.transfers.watch_downloads().borrow().of_link(holder.link());
        if !own.iter().any(|download| download.path == Some(path.to_string())) {
            return Err(Error::NoSuchFile(path.to_string()));
        }
        self.files.read_saved(holder.session(), path, request_id).await
    }

    /// Shows the agent's reason to whoever watches, and waits for a person to hand the browser back.
    pub async fn request_human(
        &self,
        session: &AuthorizedSession,
        request: HumanRequest,
        request_id: RequestId,
    ) -> Result<HandBack, Error> {
        let browser = self.registry.running(session).await?;
        tokio::select! {
            biased;
            end = browser.closed.wait() => Err(Error::Ended(end.reason)),
            answer = browser.control.ask(request, request_id) => answer,
        }
    }

    /// How many people watch an open session, whether one has control, and what its agent asks.
    pub fn presence(&self, session: &AuthorizedSession) -> Option<Presence> {
        Some(self.registry.get(session)?.lifecycle.state().instance()?.control.presence())
    }

    /// A small JPEG of a running session, or of any other as it was last seen.
    pub async fn thumbnail(
        &self,
        session: &AuthorizedSession,
        request_id: RequestId,
    ) -> Result<Vec<u8>, Error> {
        if let Some(browser) = self.registry.if_running(session).await? {
            browser.video.refresh_thumbnail().await;
        }
        let found = self.files.archive.media(session.id(), Kind::Thumbnail).await?;
        let file = found.ok_or(Error::NoContent("there is no picture of this session"))?;
        let whole = 0..file.size;
        let mut bytes = Vec::new();
        file.read(whole).await?.bytes.read_to_end(&mut bytes).await.map_err(Error::internal)?;
        let reads = &session.key().thumbnail_reads;
        if !reads.lock().is_repeat(session.id()) {
            session.audit().record(&request_id, Record::ThumbnailRead).write_or_refuse().await?;
            reads.lock().mark_recorded(session.id());
        }
        Ok(bytes)
    }

    /// Opens a session's recording, which grows while the session runs.
    pub async fn recording(
        &self,
        proof: &AuthorizedRecording,
        request_id: RequestId,
    ) -> Result<MediaFile, Error> {
        let session = proof.session();
        self.registry.if_open(session).await?;
        let missing =
            "there is no recording; a session that is created with `record: true` has one";
        let found = self.files.archive.media(session.id(), Kind::Recording).await?;
        let recording = found.ok_or(Error::NoContent(missing))?;
        session.audit().record(&request_id, Record::RecordingRead).write_or_refuse().await?;
        Ok(recording)
    }

    /// Deletes an ended session's recording and thumbnail, if it has them.
    pub async fn remove_recording(
        &self,
        session: &AuthorizedSession,
        request_id: RequestId,
    ) -> Result<(), Error> {
        session.check_has_key("delete its recording")?;
        if self.registry.if_open(session).await?.is_some() {
            return Err(Error::Invalid("the session is still running; end it first".into()));
        }
        self.files.check_not_lost(session, Kind::Recording).await?;
        session.audit().record(&request_id, Record::RecordingDeleted).write_or_enqueue().await;
        self.files.archive.remove_media(session.id()).await
    }
}

/// A key manages every link. The session's token sees and revokes only those that it has made.
fn may_manage(session: &AuthorizedSession, link: &Link) -> bool {
    session.credential() == Credential::Key || link.made_by_token
}
