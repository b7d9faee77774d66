//! The files of a run or a kernel.

use glovebox_api::{Error, FileEntry, FilePath, RequestId};
use glovebox_platform::archive::FileContent;
use glovebox_platform::audit::{AuditContext, Record};
use glovebox_platform::files::{Destination, Folder};
use tokio::io::AsyncRead;

/// The folder of a run or a kernel, which the caller may use.
pub struct RunFiles {
    pub(crate) folder: Folder,
    pub(crate) audit: AuditContext,
}

impl RunFiles {
    /// Lists the files, by path.
    pub async fn list(&self) -> Result<Vec<FileEntry>, Error> {
        self.folder.list().await
    }

    /// Opens one file.
    pub async fn read(&self, path: &FilePath, request_id: RequestId) -> Result<FileContent, Error> {
        let (file, metadata) = self.folder.read(path).await?;
        let size = metadata.len();
        self.audit
            .record(&request_id, Record::FileRead { size })
            .with_path(path)
            .write_or_refuse()
            .await?;
        Ok(FileContent { bytes: Box::new(file), size })
    }

    /// Stores a file. `size` is what the sender has promised.
    pub async fn write(
        &self,
        path: &FilePath,
        size: Option<u64>,
        content: impl AsyncRead + Unpin,
        request_id: RequestId,
    ) -> Result<FileEntry, Error> {
        self.audit.log().check()?;
        let entry = self.folder.write(Destination::Path(path), size, content).await?;
        self.audit
            .record(&request_id, Record::FileWritten { size: entry.size })
            .with_path(path)
            .write()
            .await?;
        Ok(entry)
    }

    /// Deletes a file, if there is one.
    pub async fn remove(&self, path: &FilePath, request_id: RequestId) -> Result<(), Error> {
        self.audit
            .record(&request_id, Record::FileDeleted)
            .with_path(path)
            .write_or_enqueue()
            .await;
        self.folder.remove(path)
    }
}
