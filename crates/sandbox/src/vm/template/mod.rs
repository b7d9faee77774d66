//! Templates: snapshots of a booted guest, taken before anything of a session's has run in it.
//!
//! While a template is missing, being made or found damaged, machines boot instead.

mod files;

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use glovebox_protocol::Request;
use sha2::{Digest, Sha256};
use tokio::task::spawn_blocking;
use tokio::time::{Instant, timeout};

use self::files::Stamp;
use super::{Factory, PATIENCE_FACTOR, Purpose};
use crate::image::{Id, Image};
use crate::{Error, Shape};

/// How long after a failure the next try waits.
const RETRY_AFTER: Duration = Duration::from_secs(60);

/// The page cache that a template holds is at most this share of the guest's memory.
const PREFETCH_DIVISOR: u64 = 3;

pub struct Templates {
    folder: PathBuf,
    factory: Arc<Factory>,
    known: Mutex<HashMap<Id, State>>,
}

enum State {
    Making,
    Ready { image: Id, stamp: Stamp, made: Instant },
    Failed { retry_at: Instant },
}

impl Templates {
    pub fn new(folder: PathBuf, factory: Arc<Factory>) -> Self {
        Self { folder, factory, known: Mutex::default() }
    }

    /// The template, if it is as it was when it was checked. Otherwise it is made in the background.
    pub fn ready(self: &Arc<Self>, image: &Arc<Image>, shape: Shape) -> Option<Id> {
        let id = self.id(image, shape);
        match self.known().get(&id) {
            Some(State::Ready { stamp, .. }) if Stamp::of(&self.path(id)).ok() == Some(*stamp) => {
                return Some(id);
            }
            Some(State::Making) => return None,
            Some(State::Failed { retry_at }) if Instant::now() < *retry_at => return None,
            _ => {}
        }
        let (this, image) = (Arc::clone(self), Arc::clone(image));
        tokio::spawn(async move { this.prepare(&image, shape).await });
        None
    }

    /// Checks the stored template, or makes a new one.
    pub async fn prepare(&self, image: &Image, shape: Shape) {
        let id = self.id(image, shape);
        if let Some(State::Making) = self.known().insert(id, State::Making) {
            return;
        }
        let state = match self.check_or_make(id, image, shape).await {
            Ok(stamp) => State::Ready { image: image.id, stamp, made: Instant::now() },
            Err(error) => {
                tracing::warn!(%error, "no template could be made, so machines boot instead");
                State::Failed { retry_at: Instant::now() + RETRY_AFTER }
            }
        };
        self.known().insert(id, state);
    }

    /// Throws away a template that did not restore.
    pub fn discard(&self, id: Id, why: &str) {
        let mut known = self.known();
        let Some(&State::Ready { made, .. }) = known.get(&id) else { return };
        tracing::warn!(template = %id, why, "a template did not restore, and is discarded");
        known.insert(id, State::Failed { retry_at: made + RETRY_AFTER });
        files::invalidate(&self.path(id));
    }

    async fn check_or_make(&self, id: Id, image: &Image, shape: Shape) -> Result<Stamp, Error> {
        self.known().retain(
            |_, state| !matches!(state, State::Ready { image: other, .. } if *other != image.id),
        );
        let (folder, wanted) =
            (self.folder.clone(), self.known().keys().copied().collect::<Vec<_>>());
        let path = self.path(id);
        let check =
            move || files::remove_others(&folder, &wanted).and_then(|()| files::check(&path));
        match spawn_blocking(check).await.map_err(std::io::Error::other)? {
            Ok(stamp) => return Ok(stamp),
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => {}
            Err(error) => tracing::warn!(template = %id, %error, "a template is damaged"),
        }

        let machine = self.factory.start(image, shape, Purpose::Template).await?;
        let take = async {
            let bytes = (u64::from(shape.memory_mb) << 20) / PREFETCH_DIVISOR;
            machine.order(Request::Prefetch { bytes }).await?;
            // The first diff of a booted machine is a whole snapshot, with holes for untouched memory.
            Ok::<_, Error>(machine.snapshot("Diff").await?)
        };
        let taken = timeout(self.factory.settings.boot_timeout * PATIENCE_FACTOR, take).await;
        machine.destroy().await;
        let (snapshot, path) = (taken.map_err(std::io::Error::from)??, self.path(id));
        let mut bytes = 0;
        for file in &snapshot {
            bytes += file.metadata()?.blocks() * 512;
        }
        self.factory.settings.cellar.disk_reserve.check(&self.folder, bytes)?;
        let stamp = spawn_blocking(move || files::store(&path, snapshot))
            .await
            .map_err(std::io::Error::other)??;
        tracing::info!(template = %id, image = %image.id, "made a template");
        Ok(stamp)
    }

    fn id(&self, image: &Image, shape: Shape) -> Id {
        let inputs = format!("{} {shape:?} {}", image.id, self.factory.settings.fingerprint);
        Id(Sha256::digest(inputs).iter().take(8).fold(0, |id, &byte| id << 8 | u64::from(byte)))
    }

    fn path(&self, id: Id) -> PathBuf {
        self.folder.join(id.to_string())
    }

    fn known(&self) -> MutexGuard<'_, HashMap<Id, State>> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
