//! Finds a session's files, recording and thumbnail wherever they are: on this node, or in blob
//! storage.
//!
//! An open session keeps them on its node, so an outage of blob storage does not touch it. They move
//! once it has ended. The node's copy is deleted only after the other is whole, so whoever looks on the
//! node first misses nothing. Without blob storage they stay on the node.

mod mover;
mod reading;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use glovebox_store::blobs::Blobs;
use parking_lot::Mutex;
use tokio::sync::{OwnedRwLockReadGuard, RwLock, watch};

pub use self::reading::{FileContent, MediaFile};
use crate::files::Files;
use crate::media::MediaStore;

/// The files of sessions and checkpoints, on this node and in blob storage.
#[derive(Clone)]
pub struct Archive {
    files: Files,
    media: MediaStore,
    blobs: Option<Blobs>,
    /// The sessions that may have something to move.
    pending: watch::Sender<BTreeSet<String>>,
    state: Arc<Mutex<ArchiveState>>,
}

#[derive(Default)]
struct ArchiveState {
    /// The sessions of this node that have not ended.
    open_sessions: HashSet<String>,
    /// Each lock is read by whoever changes that session's files, and written to move them.
    locks: HashMap<String, Weak<RwLock<()>>>,
    /// The files that were brought here from blob storage, as they were then.
    originals: HashMap<String, Versions>,
}

/// The inode and the time of each file, by name. A file is only ever replaced, never changed.
type Versions = HashMap<String, (u64, i64, i64)>;

fn versions(disk_paths: &[(String, PathBuf)]) -> Versions {
    let mut versions = Versions::new();
    for (name, path) in disk_paths {
        if let Ok(metadata) = path.metadata() {
            versions
                .insert(name.clone(), (metadata.ino(), metadata.mtime(), metadata.mtime_nsec()));
        }
    }
    versions
}

/// Keeps what this node has of a session from moving to blob storage, until this is dropped.
pub struct LocalCopy {
    guard: Option<OwnedRwLockReadGuard<()>>,
    session: String,
    archive: Archive,
}

impl Drop for LocalCopy {
    fn drop(&mut self) {
        drop(self.guard.take());
        self.archive.schedule_move(&self.session);
    }
}

impl Archive {
    /// Without `blobs`, nothing ever moves.
    pub fn new(files: Files, media: MediaStore, blobs: Option<Blobs>) -> Self {
        Self { files, media, blobs, pending: watch::Sender::default(), state: Arc::default() }
    }

    /// Notes that a session is running or paused here, so that its files stay.
    pub fn session_opened(&self, session: &str) {
        self.state.lock().open_sessions.insert(session.into());
    }

    /// Notes that a session has ended, so that its files move.
    pub fn session_ended(&self, session: &str) {
        self.state.lock().open_sessions.remove(session);
        self.schedule_move(session);
    }

    /// How many sessions' files wait to move.
    pub fn backlog(&self) -> usize {
        self.pending.borrow().len()
    }

    /// Waits until no session's files wait to move.
    pub async fn flush(&self) {
        let _ = self.pending.subscribe().wait_for(BTreeSet::is_empty).await;
    }

    fn schedule_move(&self, session: &str) {
        if self.blobs.is_some() {
            self.pending.send_if_modified(|pending| pending.insert(session.into()));
        }
    }

    fn is_open(&self, session: &str) -> bool {
        self.state.lock().open_sessions.contains(session)
    }

    async fn keep_local(&self, session: &str) -> LocalCopy {
        let guard = Some(self.lock_of(session).read_owned().await);
        LocalCopy { guard, session: session.into(), archive: self.clone() }
    }

    fn lock_of(&self, session: &str) -> Arc<RwLock<()>> {
        let locks = &mut self.state.lock().locks;
        locks.retain(|_, lock| lock.strong_count() > 0);
        let lock = locks.get(session).and_then(Weak::upgrade).unwrap_or_default();
        locks.insert(session.into(), Arc::downgrade(&lock));
        lock
    }
}
