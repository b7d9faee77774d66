//! A session's files, while it runs and after it has ended.

use std::sync::Arc;
use std::time::SystemTime;

use glovebox_api::{Download, EndReason, Error, FileEntry, FilePath, RequestId};
use glovebox_platform::access::{AuthorizedSession, Permission, SessionCaller};
use glovebox_platform::archive::{Archive, FileContent};
use glovebox_platform::audit::Record;
use glovebox_platform::cluster::Cluster;
use glovebox_platform::files::Destination;
use glovebox_store::blobs::Kind;
use tokio::io::AsyncRead;

use crate::browser::Browser;
use crate::handle::SessionHandle;
use crate::records::SessionRecords;
use crate::registry::Registry;

/// Lists, reads, writes and deletes sessions' files.
#[derive(Clone)]
pub struct SessionFiles {
    /// Finds running sessions.
    pub registry: Registry,
    /// Says how a session has ended.
    pub records: SessionRecords,
    /// Finds the files.
    pub archive: Archive,
    /// Says whether a session was this node's.
    pub cluster: Cluster,
}

/// A file that goes straight to a browser.
pub struct NewUpload {
    /// The file's path below the browser's folder of uploads.
    pub path: FilePath,
    /// The file's length in bytes.
    pub size: u64,
    /// When the file was last changed.
    pub modified: Option<SystemTime>,
}

impl SessionFiles {
    /// Lists the session's files, with every download that has ended.
    pub async fn list(&self, session: &AuthorizedSession) -> Result<Vec<FileEntry>, Error> {
        self.catch_up(session).await?;
        self.archive.list(session.id()).await
    }

    /// Opens one file.
    pub async fn read(
        &self,
        session: &AuthorizedSession,
        path: &FilePath,
        request_id: RequestId,
    ) -> Result<FileContent, Error> {
        self.catch_up(session).await?;
        self.read_saved(session, path, request_id).await
    }

    /// Opens a file that is known to be saved. The caller must have checked who may read it.
    pub(crate) async fn read_saved(
        &self,
        session: &SessionCaller,
        path: &FilePath,
        request_id: RequestId,
    ) -> Result<FileContent, Error> {
        let content = self.archive.read(session.id(), path).await?;
        let record = session.audit().record(&request_id, Record::FileRead { size: content.size });
        record.with_path(path).write_or_refuse().await?;
        Ok(content)
    }

    /// Stores a file, and gives the browser a copy. `size` is what the sender has promised.
    pub async fn write(
        &self,
        session: &AuthorizedSession,
        path: &FilePath,
        size: Option<u64>,
        content: impl AsyncRead + Unpin,
        request_id: RequestId,
    ) -> Result<FileEntry, Error> {
        let browser = self.registry.running(session).await?;
        let handle = self.registry.open(session).await?;
        let audit = session.audit();
        audit.log().check()?;
        let write = browser.transfers.folder.write(Destination::Path(path), size, content);
        let entry = browser.while_open(write).await?;
        let copy = tokio::spawn(copy_to_browser(handle.clone(), browser, path.clone()));
        let record = audit.record(&request_id, Record::FileWritten { size: entry.size });
        record.with_path(path).write().await?;
        // A session that has paused during the upload is resumed here, if it resumes on use.
        if handle.lifecycle.running().await.is_ok() {
            tokio::select! {
                _ = copy => {}
                () = handle.lifecycle.wait_while_running() => {}
            }
        }
        Ok(entry)
    }

    /// Gives a running session's browser a file that is not stored, and returns its path there.
    pub async fn upload(
        &self,
        session: &AuthorizedSession,
        file: NewUpload,
        content: impl AsyncRead + Unpin,
        request_id: RequestId,
    ) -> Result<String, Error> {
        let NewUpload { path, size, modified } = file;
        let browser = self.registry.running(session).await?;
        browser.session.tenant.check_permits(Permission::Upload)?;
        let record = session.audit().record(&request_id, Record::FileWritten { size });
        record.with_path(&path).write_or_refuse().await?;
        browser.while_open(browser.transfers.send(&path, size, modified, content)).await
    }

    /// Describes the download that CDP calls `guid`, once it has ended.
    pub async fn download(
        &self,
        session: &AuthorizedSession,
        guid: &str,
    ) -> Result<Download, Error> {
        let browser = self.registry.running(session).await?;
        let ended = browser.transfers.ended_download(guid);
        browser.while_open(async { ended.await.ok_or(Error::Unknown("download")) }).await
    }

    /// Deletes a file, if there is one.
    pub async fn remove(
        &self,
        session: &AuthorizedSession,
        path: &FilePath,
        request_id: RequestId,
    ) -> Result<(), Error> {
        let browser = match self.registry.running(session).await {
            Err(Error::Ended(_)) => {
                self.check_not_lost(session, Kind::Files).await.map(|()| None)?
            }
            browser => Some(browser?),
        };
        session
            .audit()
            .record(&request_id, Record::FileDeleted)
            .with_path(path)
            .write_or_enqueue()
            .await;
        match browser {
            Some(browser) => browser.transfers.remove(path).await,
            None => self.archive.remove(session.id(), path).await,
        }
    }

    /// Waits until every finished download is among the session's files. It also checks that the
    /// session exists, so that its id is safe as a folder's name.
    pub async fn catch_up(&self, session: &AuthorizedSession) -> Result<(), Error> {
        let Some(browser) = self.registry.if_running(session).await? else {
            return self.check_not_lost(session, Kind::Files).await;
        };
        tokio::select! {
            () = browser.transfers.catch_up() => {}
            _ = browser.closed.wait() => {}
        }
        Ok(())
    }

    /// Fails if what an ended session had of this kind is on a node that was lost.
    pub(crate) async fn check_not_lost(
        &self,
        session: &AuthorizedSession,
        kind: Kind,
    ) -> Result<(), Error> {
        if !self.cluster.is_own(session.id())
            && self.records.get(session).await?.end_reason == Some(EndReason::NodeLost)
            && self.archive.lacks(session.id(), kind).await?
        {
            return Err(Error::NoContent(
                "the session's node was lost, and with it any files; they come back if that node does",
            ));
        }
        Ok(())
    }
}

/// Gives the browser a copy of a file that has been stored. This is a task of its own, so that neither
/// a client that leaves nor a pause leaves the browser with an older version.
async fn copy_to_browser(handle: SessionHandle, browser: Arc<Browser>, path: FilePath) {
    if !browser.session.tenant.rules().permit.uploads {
        return;
    }
    let copy = browser.while_open(async {
        handle.lifecycle.wait_while_paused().await;
        browser.transfers.copy_in(&path).await
    });
    if let Err(error @ Error::NotCopied(_)) = copy.await
        && !browser.transfers.folder.is_discarded()
        && handle.lifecycle.requested_end().is_none()
    {
        let detail = format!("{path} is stored, but {error}");
        browser.session.events.record_limit("limits.disk_mb", &detail, 1);
    }
}
