//! A paused machine that this server cannot resume, though a later server may.

use std::future::pending;
use std::io;

use async_trait::async_trait;
use glovebox_protocol::{Reply, Request};
use tokio::net::UnixStream;

use super::SnapshotStore;
use crate::image::Image;
use crate::{Error, LimitHits, MissingLayer, Sandbox, SnapshotRef};

struct Unresumable {
    snapshots: SnapshotStore,
    snapshot_ref: SnapshotRef,
    why: String,
}

impl SnapshotStore {
    /// Returns a sandbox that stays on disk until it is destroyed, and fails every request with
    /// `why`. Returns `None` if the snapshot's file is gone.
    pub fn unresumable(&self, snapshot_ref: SnapshotRef, why: String) -> Option<Box<dyn Sandbox>> {
        self.has(&snapshot_ref.stored_file)
            .then(|| Box::new(Unresumable { snapshots: self.clone(), snapshot_ref, why }) as _)
    }
}

#[async_trait]
impl Sandbox for Unresumable {
    fn missing_layers(&self) -> &[MissingLayer] {
        &self.snapshot_ref.missing_layers
    }

    fn image(&self) -> Option<&Image> {
        None
    }

    async fn request(&self, _: Request) -> Result<(Reply, UnixStream), Error> {
        Err(io::Error::other(self.why.clone()).into())
    }

    fn limit_hits(&self) -> LimitHits {
        LimitHits::default()
    }

    async fn died(&self) -> String {
        pending().await
    }

    async fn outdated(&self) {}

    async fn resume(&self) -> Result<(), Error> {
        Err(Error::Unresumable(self.why.clone()))
    }

    async fn destroy(&self) {
        let _ = self.snapshots.remove(&self.snapshot_ref.stored_file);
    }
}
