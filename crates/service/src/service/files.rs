//! The use cases of the files of sessions, runs and kernels.

use glovebox_store::blobs::Kind;
use serde_json::json;
use tokio::io::AsyncRead;

use super::Service;
use crate::audit::{Draft, Scribe};
use crate::files::Place;
use crate::model::FileEntry;
use crate::model::security::KeyScope;
use crate::{AuthorizedSession, Content, Error, FilePath, KeyHolder, RequestId};

/// Proof that the caller may use the files of a run or a kernel.
pub struct Folder {
    id: String,
    scribe: Scribe,
}

impl Service {
    /// The session's files, with every download that has ended.
    pub async fn files(&self, session: &AuthorizedSession) -> Result<Vec<FileEntry>, Error> {
        self.catch_up(session).await?;
        self.0.files_of(&session.id).await
    }

    /// One file, and its size.
    pub async fn read_file(
        &self,
        session: &AuthorizedSession,
        path: &FilePath,
        request_id: RequestId,
    ) -> Result<(Content, u64), Error> {
        self.catch_up(session).await?;
        let (content, size) = self.0.file_of(&session.id, path).await?;
        let scribe = session.scribe(&self.0.audit);
        file_record(&scribe, "file_read", path, Some(size), &request_id).require().await?;
        Ok((content, size))
    }

    /// Stores a file, and gives the browser a copy. `size` is what the sender has promised.
    pub async fn write_file(
        &self,
        session: &AuthorizedSession,
        path: &FilePath,
        size: Option<u64>,
        content: impl AsyncRead + Unpin,
        request_id: RequestId,
    ) -> Result<FileEntry, Error> {
        let live = self.0.running(session).await?;
        self.0.audit.check()?;
        let entry = self.0.files.write(&session.id, Place::Exactly(path), size, content).await?;
        let scribe = session.scribe(&self.0.audit);
        file_record(&scribe, "file_written", path, Some(entry.size), &request_id).keep().await?;
        // It may have paused meanwhile. An upload then copies the file.
        if live.tenant.rules().permit.uploads
            && live.switch.rouse().await?
            && let Err(error) = live.transfers.copy_in(path).await
        {
            live.journal.limit_enforced(
                "limits.disk_mb",
                &format!("{path} is stored, but {error}"),
                1,
            );
        }
        Ok(entry)
    }

    /// Deletes a file, if there is one.
    pub async fn remove_file(
        &self,
        session: &AuthorizedSession,
        path: &FilePath,
        request_id: RequestId,
    ) -> Result<(), Error> {
        match self.0.running(session).await {
            Err(Error::Ended(_)) => self.0.check_is_at_hand(session, Kind::Files).await?,
            live => live?.transfers.remove_copy(path).await,
        }
        let scribe = session.scribe(&self.0.audit);
        file_record(&scribe, "file_deleted", path, None, &request_id).keep_or_queue().await;
        self.0.remove_file_of(&session.id, path).await
    }

    /// Also checks that the session exists, so its id is safe as a folder's name.
    pub(super) async fn catch_up(&self, session: &AuthorizedSession) -> Result<(), Error> {
        let Some(live) = self.0.if_running(session).await? else {
            return self.0.check_is_at_hand(session, Kind::Files).await;
        };
        tokio::select! {
            () = live.transfers.catch_up() => {}
            _ = live.ended.wait() => {}
        }
        Ok(())
    }

    /// The folder of a run that had neither a session nor a kernel.
    pub fn run_folder(&self, who: &KeyHolder, id: &str) -> Result<Folder, Error> {
        let id = self.0.workshop.run(who.tenant_for(KeyScope::Exec)?, id)?.id.clone();
        Ok(Folder { scribe: who.key.scribe(&self.0.audit, json!({"run_id": id})), id })
    }

    /// The folder of a kernel.
    pub fn kernel_folder(&self, who: &KeyHolder, id: &str) -> Result<Folder, Error> {
        let id = self.0.workshop.kernel(who.tenant_for(KeyScope::Exec)?, id)?.id.clone();
        Ok(Folder { scribe: who.key.scribe(&self.0.audit, json!({"kernel_id": id})), id })
    }

    /// The files of a folder.
    pub async fn files_in(&self, folder: &Folder) -> Result<Vec<FileEntry>, Error> {
        self.0.files.list(&folder.id).await
    }

    /// One of them, and its size.
    pub async fn read_from(
        &self,
        folder: &Folder,
        path: &FilePath,
        request_id: RequestId,
    ) -> Result<(Content, u64), Error> {
        let (file, found) = self.0.files.read(&folder.id, path).await?;
        file_record(&folder.scribe, "file_read", path, Some(found.len()), &request_id)
            .require()
            .await?;
        Ok((Box::new(file), found.len()))
    }

    /// Stores a file. `size` is what the sender has promised.
    pub async fn write_into(
        &self,
        folder: &Folder,
        path: &FilePath,
        size: Option<u64>,
        content: impl AsyncRead + Unpin,
        request_id: RequestId,
    ) -> Result<FileEntry, Error> {
        self.0.audit.check()?;
        let entry = self.0.files.write(&folder.id, Place::Exactly(path), size, content).await?;
        file_record(&folder.scribe, "file_written", path, Some(entry.size), &request_id)
            .keep()
            .await?;
        Ok(entry)
    }

    /// Deletes a file, if there is one.
    pub async fn remove_from(
        &self,
        folder: &Folder,
        path: &FilePath,
        request_id: RequestId,
    ) -> Result<(), Error> {
        file_record(&folder.scribe, "file_deleted", path, None, &request_id).keep_or_queue().await;
        self.0.files.remove(&folder.id, path).await
    }
}

/// The audit record of a request about one file. The path is a user's words, so it is a payload.
pub(super) fn file_record(
    scribe: &Scribe,
    kind: &str,
    path: &FilePath,
    size: Option<u64>,
    request_id: &RequestId,
) -> Draft {
    let payload = json!({"path": path.as_str()});
    scribe.draft(kind, request_id, json!({"size": size})).payload(Some(payload))
}
