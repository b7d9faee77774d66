//! Moves what ended sessions have left on this node into blob storage, and lets it go from there.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use glovebox_store::blobs::Kind;
use tokio::time::sleep;

use super::{Archive, stamps};
use crate::ids::is_session_id;
use crate::service::Inner;
use crate::{Error, lock};

/// How many sessions' files move at once.
const AT_ONCE: usize = 4;
const RETRY: Duration = Duration::from_secs(2);

/// A checkpoint's files are stored before its record, and are not taken for lost until this later.
const UNRECORDED: Duration = Duration::from_secs(3600);

impl Inner {
    pub async fn keep_archiving(self: Arc<Self>) {
        let Some(archive) = &self.archive else { return };
        let left = self.files.sessions().into_iter().chain(self.studio.media.sessions());
        left.filter(|id| is_session_id(id)).for_each(|id| archive.note(&id));
        let (mut changes, mut was_failing) = (archive.pending.subscribe(), false);
        while let Ok(due) =
            changes.wait_for(|pending| !pending.is_empty()).await.map(|due| due.clone())
        {
            let moves: Vec<_> = due.into_iter().map(|id| self.move_out(archive, id)).collect();
            let outcomes: Vec<_> = stream::iter(moves).buffer_unordered(AT_ONCE).collect().await;
            let failure = outcomes.into_iter().find_map(Result::err);
            if let Some(error) = &failure {
                if !was_failing {
                    tracing::warn!(?error, "ended sessions' files stay on this node for now");
                }
                sleep(RETRY).await;
            }
            was_failing = failure.is_some();
        }
    }

    async fn move_out(&self, archive: &Archive, id: String) -> Result<(), Error> {
        let mut alone = None;
        // Its end, or the end of its hold, notes it again.
        archive.pending.send_if_modified(|pending| {
            let is_open = self.lastings().contains_key(&id);
            alone = archive.lock_of(&id).try_write_owned().ok().filter(|_| !is_open);
            alone.is_none() && pending.remove(&id)
        });
        let Some(_alone) = alone else { return Ok(()) };
        if self.files.has_folder(&id) {
            self.move_files(archive, &id).await?;
        }
        lock(&archive.originals).remove(&id);
        let media = &self.studio.media;
        for (kind, place) in
            [(Kind::Thumbnail, media.thumbnail(&id)), (Kind::Recording, media.recording(&id))]
        {
            if place.exists() {
                archive.blobs.put(kind, &id, &[(String::new(), place.clone())], &[]).await?;
                let _ = tokio::fs::remove_file(place).await;
            }
        }
        archive.pending.send_if_modified(|pending| pending.remove(&id));
        Ok(())
    }

    /// Stores only what this node has changed, since others may have changed the rest.
    async fn move_files(&self, archive: &Archive, id: &str) -> Result<(), Error> {
        let (mut places, originals) =
            (self.files.places(id).await?, lock(&archive.originals).get(id).cloned());
        let (now, mut deleted) = (stamps(&places), Vec::new());
        match originals {
            Some(originals) => {
                places.retain(|(name, _)| originals.get(name) != now.get(name));
                deleted.extend(originals.into_keys().filter(|name| !now.contains_key(name)));
            }
            // These were never stored, or are from before a restart. What is there is newer.
            None => {
                let stored = archive.blobs.list(Kind::Files, id).await?;
                places.retain(|(name, _)| stored.iter().all(|blob| blob.path != *name));
            }
        }
        archive.blobs.put(Kind::Files, id, &places, &deleted).await?;
        self.files.remove_all(id).await.map_err(Error::internal)
    }

    /// `ago` gives the time that was so long ago.
    pub async fn prune_archive(&self, ago: impl Fn(Duration) -> i64) -> Result<(), Error> {
        let Some(Archive { blobs, .. }) = &self.archive else { return Ok(()) };
        let (files, media) = (self.settings.files.retention, &self.settings.media);
        for (kind, retention) in [
            (Kind::Files, files),
            (Kind::Checkpoint, UNRECORDED),
            (Kind::Recording, media.retention),
            (Kind::Thumbnail, media.retention),
        ] {
            blobs.expire(kind, ago(retention)).await?;
        }
        blobs.expire_media_beyond(media.total_bytes as i64).await?;
        Ok(blobs.sweep().await?)
    }
}
