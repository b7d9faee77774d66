//! Reads, deletes and copies a session's or a checkpoint's files, on this node or in blob storage.

use std::io::{ErrorKind, SeekFrom};
use std::ops::Range;
use std::path::PathBuf;

use glovebox_api::{Error, FileEntry, FilePath};
use glovebox_store::blobs::{Blob, Blobs, Kind};
use tokio::fs::File;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncSeekExt};
use tokio_util::io::StreamReader;

use super::{Archive, LocalCopy, versions};
use crate::files::{Destination, Folder, Staging};

/// A file that is open for reading.
pub struct FileContent {
    /// The file's bytes.
    pub bytes: Box<dyn AsyncRead + Send + Unpin>,
    /// How many bytes there are.
    pub size: u64,
}

/// A session's thumbnail, or its recording as far as that has been written.
pub struct MediaFile {
    /// The size in bytes.
    pub size: u64,
    source: Source,
}

enum Source {
    Local(File),
    Stored { blobs: Box<Blobs>, blob: Blob },
}

impl MediaFile {
    /// Reads a range that lies within the file.
    pub async fn read(self, range: Range<u64>) -> Result<FileContent, Error> {
        let size = range.end - range.start;
        match self.source {
            Source::Local(mut file) => {
                file.seek(SeekFrom::Start(range.start)).await.map_err(Error::internal)?;
                Ok(FileContent { bytes: Box::new(file.take(size)), size })
            }
            Source::Stored { blobs, blob } => {
                let chunks = blobs.read(&blob, Some(range).filter(|_| size > 0)).await?;
                Ok(FileContent { bytes: Box::new(StreamReader::new(chunks)), size })
            }
        }
    }
}

impl Archive {
    /// Blob storage, unless there is none or the session's files are on this node.
    fn blobs_for(&self, session: &str) -> Option<&Blobs> {
        self.blobs.as_ref().filter(|_| !self.is_open(session) && !self.files.exists(session))
    }

    /// Whether there is blob storage, and it has nothing of this kind for a session.
    pub async fn lacks(&self, session: &str, kind: Kind) -> Result<bool, Error> {
        let Some(blobs) = &self.blobs else { return Ok(false) };
        Ok(blobs.list(kind, session).await?.is_empty())
    }

    /// Lists a session's files.
    pub async fn list(&self, session: &str) -> Result<Vec<FileEntry>, Error> {
        let local = self.files.list(session).await?;
        let Some(blobs) = self.blobs_for(session) else { return Ok(local) };
        let stored = blobs.list(Kind::Files, session).await?.into_iter();
        Ok(stored.map(|Blob { path, size, .. }| FileEntry { path, size }).collect())
    }

    /// Opens one of a session's files.
    pub async fn read(&self, session: &str, path: &FilePath) -> Result<FileContent, Error> {
        let missing = match self.files.read(session, path).await {
            Ok((file, metadata)) => {
                return Ok(FileContent { bytes: Box::new(file), size: metadata.len() });
            }
            Err(missing) => missing,
        };
        let Some(blobs) = self.blobs_for(session) else { return Err(missing) };
        let stored = blobs.list(Kind::Files, session).await?;
        read_blob(blobs, stored.iter().find(|blob| blob.path == path.as_str()).ok_or(missing)?)
            .await
    }

    /// Deletes one of an ended session's files, if there is one.
    pub async fn remove(&self, session: &str, path: &FilePath) -> Result<(), Error> {
        let _local = self.keep_local(session).await;
        if let Some(blobs) = self.blobs_for(session) {
            blobs.remove(Kind::Files, session, Some(path.as_str())).await?;
        }
        self.files.open(session).remove(path)
    }

    /// Has a session's files on this node, for as long as the result lives.
    pub async fn fetch(&self, session: &str) -> Result<LocalCopy, Error> {
        let local = self.keep_local(session).await;
        let Some(blobs) = self.blobs_for(session) else { return Ok(local) };
        let staging = self.files.staging()?;
        download(blobs, Kind::Files, session, &staging.folder).await?;
        let originals = versions(&staging.folder.disk_paths().await?);
        let mut state = self.state.lock();
        // Another run may have fetched the files meanwhile, or may be about to write the first.
        if !self.files.exists(session) {
            if !originals.is_empty() {
                self.files.replace(session, staging)?;
            }
            state.originals.insert(session.into(), originals);
        }
        drop(state);
        Ok(local)
    }

    pub(super) fn media_path(&self, session: &str, kind: Kind) -> PathBuf {
        match kind {
            Kind::Recording => self.media.recording(session),
            _ => self.media.thumbnail(session),
        }
    }

    /// Opens a session's recording or thumbnail, if it has one.
    pub async fn media(&self, session: &str, kind: Kind) -> Result<Option<MediaFile>, Error> {
        if let Ok(file) = File::open(self.media_path(session, kind)).await {
            let size = file.metadata().await.map_err(Error::internal)?.len();
            return Ok(Some(MediaFile { size, source: Source::Local(file) }));
        }
        let Some(blobs) = &self.blobs else { return Ok(None) };
        let stored = |blob: Blob| MediaFile {
            size: blob.size,
            source: Source::Stored { blobs: blobs.clone().into(), blob },
        };
        Ok(blobs.list(kind, session).await?.pop().map(stored))
    }

    /// Deletes a session's recording and thumbnail, if it has them.
    pub async fn remove_media(&self, session: &str) -> Result<(), Error> {
        let _local = self.keep_local(session).await;
        for kind in [Kind::Recording, Kind::Thumbnail] {
            if let Err(error) = tokio::fs::remove_file(self.media_path(session, kind)).await
                && error.kind() != ErrorKind::NotFound
            {
                return Err(Error::internal(error));
            }
            if let Some(blobs) = &self.blobs {
                blobs.remove(kind, session, None).await?;
            }
        }
        Ok(())
    }

    /// Gives a new checkpoint a copy of the files in `source`.
    pub async fn save_checkpoint(&self, checkpoint: &str, source: &Folder) -> Result<(), Error> {
        let Some(blobs) = &self.blobs else {
            return self.files.open(checkpoint).copy_from(source).await;
        };
        let disk_paths = source.disk_paths().await?;
        if !disk_paths.is_empty() {
            blobs.put(Kind::Checkpoint, checkpoint, &disk_paths, &[]).await?;
        }
        Ok(())
    }

    /// Makes a copy of a checkpoint's files, for a session to have instead of its own.
    pub async fn stage_checkpoint(&self, checkpoint: &str) -> Result<Staging, Error> {
        let staging = self.files.staging()?;
        match self.blobs.as_ref().filter(|_| !self.files.exists(checkpoint)) {
            Some(blobs) => download(blobs, Kind::Checkpoint, checkpoint, &staging.folder).await?,
            None => staging.folder.copy_from(&self.files.open(checkpoint)).await?,
        }
        Ok(staging)
    }

    /// Deletes a checkpoint's files. A local copy that is being read is left to the next pruning.
    pub async fn remove_checkpoint(&self, checkpoint: &str) -> Result<(), Error> {
        self.files.remove_if_unused(checkpoint).await?;
        if let Some(blobs) = &self.blobs {
            blobs.remove(Kind::Checkpoint, checkpoint, None).await?;
        }
        Ok(())
    }
}

async fn read_blob(blobs: &Blobs, blob: &Blob) -> Result<FileContent, Error> {
    let bytes = Box::new(StreamReader::new(blobs.read(blob, None).await?));
    Ok(FileContent { bytes, size: blob.size })
}

async fn download(blobs: &Blobs, kind: Kind, owner: &str, folder: &Folder) -> Result<(), Error> {
    for blob in blobs.list(kind, owner).await? {
        let path = FilePath::parse(&blob.path)?;
        let FileContent { bytes, size } = read_blob(blobs, &blob).await?;
        match folder.write(Destination::Path(&path), Some(size), bytes).await {
            // A file that does not arrive whole is blob storage's fault here, not the client's.
            Err(Error::Invalid(why)) => return Err(glovebox_store::Error::Blobs(why).into()),
            written => written?,
        };
    }
    Ok(())
}
