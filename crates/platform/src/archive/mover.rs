//! Moves what ended sessions have left on this node into blob storage, and expires it there.

use std::collections::HashSet;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use glovebox_api::Error;
use glovebox_api::ids::is_session_id;
use glovebox_store::blobs::{Blobs, Kind};
use tokio::time::sleep;

use super::{Archive, versions};
use crate::clock::milliseconds_ago;

/// How many sessions' files move at once.
const CONCURRENCY: usize = 4;
const RETRY_DELAY: Duration = Duration::from_secs(2);

/// A checkpoint's files are stored before its record, and are not taken for lost until this much later.
const CHECKPOINT_GRACE: Duration = Duration::from_secs(3600);

impl Archive {
    /// Moves files for as long as the server runs, beginning with those that an earlier server left.
    pub async fn keep_moving(self) {
        let Some(blobs) = &self.blobs else { return };
        let left = self.files.unused().into_iter().chain(self.media.sessions());
        left.filter(|id| is_session_id(id)).for_each(|id| self.schedule_move(&id));
        let mut changes = self.pending.subscribe();
        let mut was_failing = false;
        while let Ok(due) =
            changes.wait_for(|pending| !pending.is_empty()).await.map(|due| due.clone())
        {
            let moves: Vec<_> = due.into_iter().map(|id| self.move_session(blobs, id)).collect();
            let outcomes: Vec<_> =
                stream::iter(moves).buffer_unordered(CONCURRENCY).collect().await;
            let failure = outcomes.into_iter().find_map(Result::err);
            if let Some(error) = &failure {
                if !was_failing {
                    tracing::warn!(?error, "ended sessions' files stay on this node for now");
                }
                sleep(RETRY_DELAY).await;
            }
            was_failing = failure.is_some();
        }
    }

    async fn move_session(&self, blobs: &Blobs, id: String) -> Result<(), Error> {
        let mut guard = None;
        // A session that is in use is dropped from the list, because the end of that use adds it again.
        self.pending.send_if_modified(|pending| {
            guard = self.lock_of(&id).try_write_owned().ok().filter(|_| !self.is_open(&id));
            guard.is_none() && pending.remove(&id)
        });
        let Some(_guard) = guard else { return Ok(()) };
        if self.files.exists(&id) {
            self.move_files(blobs, &id).await?;
        }
        self.state.lock().originals.remove(&id);
        for kind in [Kind::Thumbnail, Kind::Recording] {
            let path = self.media_path(&id, kind);
            if path.exists() {
                blobs.put(kind, &id, &[(String::new(), path.clone())], &[]).await?;
                let _ = tokio::fs::remove_file(path).await;
            }
        }
        self.pending.send_if_modified(|pending| pending.remove(&id));
        Ok(())
    }

    /// Stores only what this node has changed, since other nodes may have changed the rest.
    async fn move_files(&self, blobs: &Blobs, id: &str) -> Result<(), Error> {
        let mut changed = self.files.open(id).disk_paths().await?;
        let mut deleted = Vec::new();
        let originals = self.state.lock().originals.get(id).cloned();
        match originals {
            Some(originals) => {
                let now = versions(&changed);
                changed.retain(|(name, _)| originals.get(name) != now.get(name));
                deleted.extend(originals.into_keys().filter(|name| !now.contains_key(name)));
            }
            // These were never stored, or are from before a restart. What is stored is newer.
            None => {
                let stored = blobs.list(Kind::Files, id).await?;
                let stored: HashSet<_> = stored.into_iter().map(|blob| blob.path).collect();
                changed.retain(|(name, _)| !stored.contains(name));
            }
        }
        blobs.put(Kind::Files, id, &changed, &deleted).await?;
        self.files.remove(id).await
    }

    /// Deletes from blob storage what has outlasted its retention.
    pub async fn prune(&self) -> Result<(), Error> {
        let Some(blobs) = &self.blobs else { return Ok(()) };
        let media = &self.media.settings;
        blobs.expire(Kind::Files, milliseconds_ago(self.files.settings().retention)).await?;
        blobs.expire(Kind::Checkpoint, milliseconds_ago(CHECKPOINT_GRACE)).await?;
        blobs.expire(Kind::Recording, milliseconds_ago(media.retention)).await?;
        blobs.expire(Kind::Thumbnail, milliseconds_ago(media.retention)).await?;
        blobs.expire_media_beyond(media.total_bytes as i64).await?;
        Ok(blobs.sweep().await?)
    }
}
