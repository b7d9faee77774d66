//! Finds a session's or a checkpoint's files, on this node or in blob storage.
//!
//! The node's copy goes only after the other is whole, so whoever looks here first misses nothing.

use std::io::{ErrorKind, SeekFrom};
use std::ops::Range;

use glovebox_store::blobs::{Blob, Blobs, Kind};
use tokio::fs::File;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncSeekExt};
use tokio_util::io::StreamReader;

use super::{Hold, stamps};
use crate::files::Place;
use crate::model::{EndReason, FileEntry};
use crate::service::Inner;
use crate::{AuthorizedSession, Error, FilePath, lock};

/// The bytes of a file.
pub type Content = Box<dyn AsyncRead + Send + Unpin>;

/// A session's video, as far as it has been written.
pub struct Recording {
    /// Its size.
    pub size: u64,
    source: Source,
}

enum Source {
    Here(File),
    Stored(Box<(Blobs, Blob)>),
}

impl Recording {
    /// The bytes of a range within it.
    pub async fn read(self, range: Range<u64>) -> Result<Content, Error> {
        match self.source {
            Source::Here(mut file) => {
                file.seek(SeekFrom::Start(range.start)).await.map_err(Error::internal)?;
                Ok(Box::new(file.take(range.end - range.start)))
            }
            Source::Stored(stored) => {
                content(&stored.0, &stored.1, Some(range).filter(|range| !range.is_empty())).await
            }
        }
    }
}

async fn content(blobs: &Blobs, blob: &Blob, range: Option<Range<u64>>) -> Result<Content, Error> {
    Ok(Box::new(StreamReader::new(blobs.read(blob, range).await?)))
}

impl Inner {
    /// Blob storage, unless a session's files are on this node.
    fn elsewhere(&self, session: &str) -> Option<&Blobs> {
        let is_here = || self.lastings().contains_key(session) || self.files.has_folder(session);
        self.archive.as_ref().filter(|_| !is_here()).map(|archive| &archive.blobs)
    }

    /// Fails if what an ended session had of this kind is on a node that was lost.
    pub async fn check_is_at_hand(
        &self,
        session: &AuthorizedSession,
        kind: Kind,
    ) -> Result<(), Error> {
        let (Some(fleet), Some(archive)) = (&self.fleet, &self.archive) else { return Ok(()) };
        if !fleet.is_own(&session.id)
            && self.records.session(session).await?.end_reason == Some(EndReason::NodeLost)
            && archive.blobs.list(kind, &session.id).await?.is_empty()
        {
            return Err(Error::NoMedia(
                "the session's node was lost, and with it any files; they come back if that node does",
            ));
        }
        Ok(())
    }

    pub async fn files_of(&self, session: &str) -> Result<Vec<FileEntry>, Error> {
        let here = self.files.list(session).await?;
        let Some(blobs) = self.elsewhere(session) else { return Ok(here) };
        let stored = blobs.list(Kind::Files, session).await?.into_iter();
        Ok(stored.map(|Blob { path, size, .. }| FileEntry { path, size }).collect())
    }

    pub async fn file_of(&self, session: &str, path: &FilePath) -> Result<(Content, u64), Error> {
        let missing = match self.files.read(session, path).await {
            Ok((file, found)) => return Ok((Box::new(file), found.len())),
            Err(missing) => missing,
        };
        let Some(blobs) = self.elsewhere(session) else { return Err(missing) };
        let stored = blobs.list(Kind::Files, session).await?;
        let blob = stored.iter().find(|blob| blob.path == path.as_str()).ok_or(missing)?;
        Ok((content(blobs, blob, None).await?, blob.size))
    }

    pub async fn remove_file_of(&self, session: &str, path: &FilePath) -> Result<(), Error> {
        let _hold = self.hold(session).await;
        if let Some(blobs) = self.elsewhere(session) {
            blobs.remove(Kind::Files, session, Some(path.as_str())).await?;
        }
        self.files.remove(session, path).await
    }

    /// Has a session's files on this node, for as long as the result lives.
    pub async fn bring_here(&self, session: &str) -> Result<Option<Hold>, Error> {
        let hold = self.hold(session).await;
        if let Some(blobs) = self.elsewhere(session) {
            let (stored, staging) =
                (blobs.list(Kind::Files, session).await?, self.files.staging()?);
            self.download(blobs, &stored, &staging.name).await?;
            let originals = stamps(&self.files.places(&staging.name).await?);
            // Another run may have brought them meanwhile.
            let mut all = self.archive.as_ref().map(|archive| lock(&archive.originals));
            if let Some(all) = all.as_mut().filter(|_| !self.files.has_folder(session)) {
                all.insert(session.into(), originals);
                self.files.install(staging, session);
            }
        }
        Ok(hold)
    }

    /// A session's recording or thumbnail.
    pub async fn media_of(&self, session: &str, kind: Kind) -> Result<Option<Recording>, Error> {
        let media = &self.studio.media;
        let place = if kind == Kind::Recording {
            media.recording(session)
        } else {
            media.thumbnail(session)
        };
        if let Ok(file) = File::open(place).await {
            let size = file.metadata().await.map_err(Error::internal)?.len();
            return Ok(Some(Recording { size, source: Source::Here(file) }));
        }
        let Some(archive) = &self.archive else { return Ok(None) };
        Ok(archive.blobs.list(kind, session).await?.pop().map(|blob| Recording {
            size: blob.size,
            source: Source::Stored((archive.blobs.clone(), blob).into()),
        }))
    }

    pub async fn remove_media_of(&self, session: &str) -> Result<(), Error> {
        let (_hold, media) = (self.hold(session).await, &self.studio.media);
        for (kind, place) in [
            (Kind::Recording, media.recording(session)),
            (Kind::Thumbnail, media.thumbnail(session)),
        ] {
            match tokio::fs::remove_file(place).await {
                Err(error) if error.kind() != ErrorKind::NotFound => {
                    return Err(Error::internal(error));
                }
                _ => {}
            }
            if let Some(archive) = &self.archive {
                archive.blobs.remove(kind, session, None).await?;
            }
        }
        Ok(())
    }

    /// Gives a new checkpoint the files of a running session.
    pub async fn keep_files(&self, session: &str, checkpoint: &str) -> Result<(), Error> {
        let Some(archive) = &self.archive else {
            return self.files.copy(session, checkpoint).await;
        };
        let _hold = self.bring_here(session).await?;
        let places = self.files.places(session).await?;
        if !places.is_empty() {
            archive.blobs.put(Kind::Checkpoint, checkpoint, &places, &[]).await?;
        }
        Ok(())
    }

    /// A copy of a checkpoint's files, for a session to have instead of its own.
    pub async fn stage_files(&self, checkpoint: &str) -> Result<crate::files::Staging, Error> {
        let staging = self.files.staging()?;
        match self.archive.as_ref().filter(|_| !self.files.has_folder(checkpoint)) {
            Some(archive) => {
                let stored = archive.blobs.list(Kind::Checkpoint, checkpoint).await?;
                self.download(&archive.blobs, &stored, &staging.name).await?;
            }
            None => self.files.copy(checkpoint, &staging.name).await?,
        }
        Ok(staging)
    }

    async fn download(&self, blobs: &Blobs, stored: &[Blob], folder: &str) -> Result<(), Error> {
        for blob in stored {
            let (path, bytes) = (FilePath::parse(&blob.path)?, content(blobs, blob, None).await?);
            match self.files.write(folder, Place::Exactly(&path), Some(blob.size), bytes).await {
                Err(Error::Invalid(why)) => return Err(glovebox_store::Error::Blobs(why).into()),
                written => written?,
            };
        }
        Ok(())
    }

    async fn hold(&self, session: &str) -> Option<Hold> {
        Some(self.archive.as_ref()?.hold(session).await)
    }
}
