//! Blob storage as the home of what outlasts a session: its files, recording and thumbnail, and the
//! files of checkpoints.
//!
//! A running session keeps them on its node, so an outage of blob storage does not touch it. Once it
//! has ended they move. Until they have, the node's copy is the true one.

mod mover;
mod reading;

use std::collections::{BTreeSet, HashMap};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, Weak};

use glovebox_store::blobs::Blobs;
use tokio::sync::{OwnedRwLockReadGuard, RwLock, watch};

pub use self::reading::{Content, Recording};
use crate::lock;

pub struct Archive {
    pub blobs: Blobs,
    /// The sessions that may have something to move.
    pending: watch::Sender<BTreeSet<String>>,
    /// Read by whoever changes a session's files, and written to move them.
    locks: Mutex<HashMap<String, Weak<RwLock<()>>>>,
    /// The files that were brought here from blob storage, as they were then.
    originals: Mutex<HashMap<String, Stamps>>,
}

/// The inode and the time of each file, by name. A file is only ever replaced, never changed.
type Stamps = HashMap<String, (u64, i64, i64)>;

fn stamps(places: &[(String, PathBuf)]) -> Stamps {
    let stamp = |(name, place): &(String, PathBuf)| {
        let found = place.metadata().ok()?;
        Some((name.clone(), (found.ino(), found.mtime(), found.mtime_nsec())))
    };
    places.iter().filter_map(stamp).collect()
}

/// Keeps what this node has of a session where it is. That moves once this is dropped.
pub struct Hold {
    guard: Option<OwnedRwLockReadGuard<()>>,
    session: String,
    pending: watch::Sender<BTreeSet<String>>,
}

impl Drop for Hold {
    fn drop(&mut self) {
        drop(self.guard.take());
        self.pending.send_if_modified(|pending| pending.insert(std::mem::take(&mut self.session)));
    }
}

impl Archive {
    pub fn new(blobs: Blobs) -> Self {
        Self {
            blobs,
            pending: watch::Sender::default(),
            locks: Mutex::default(),
            originals: Mutex::default(),
        }
    }

    /// Notes that a session has ended.
    pub fn note(&self, session: &str) {
        self.pending.send_if_modified(|pending| pending.insert(session.into()));
    }

    /// How many sessions wait for theirs to move.
    pub fn backlog(&self) -> usize {
        self.pending.borrow().len()
    }

    /// Waits until none does.
    pub async fn flush(&self) {
        let _ = self.pending.subscribe().wait_for(BTreeSet::is_empty).await;
    }

    pub async fn hold(&self, session: &str) -> Hold {
        let guard = Some(self.lock_of(session).read_owned().await);
        Hold { guard, session: session.into(), pending: self.pending.clone() }
    }

    fn lock_of(&self, session: &str) -> Arc<RwLock<()>> {
        let mut locks = lock(&self.locks);
        locks.retain(|_, lock| lock.strong_count() > 0);
        let found = locks.get(session).and_then(Weak::upgrade).unwrap_or_default();
        locks.insert(session.into(), Arc::downgrade(&found));
        found
    }
}
