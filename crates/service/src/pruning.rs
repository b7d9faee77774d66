//! Deletes what has outlasted its retention.

use std::collections::BTreeMap;
use std::time::Duration;

use glovebox_api::Error;
use glovebox_api::ids::CHECKPOINT_PREFIX;
use glovebox_platform::archive::Archive;
use glovebox_platform::audit::{Audit, Retention};
use glovebox_platform::clock::milliseconds_ago;
use glovebox_platform::cluster::Cluster;
use glovebox_platform::files::Files;
use glovebox_platform::media::MediaStore;
use glovebox_runs::Runs;
use glovebox_sessions::{Checkpoints, Sessions};
use glovebox_store::Store;
use tokio::task::spawn_blocking;
use tokio::time::interval;
use tokio_util::sync::CancellationToken;

const INTERVAL: Duration = Duration::from_secs(60);

/// The components that have something to prune.
pub struct Pruner {
    /// How long the records of ended sessions are kept.
    pub retention: Duration,
    pub archive: Archive,
    pub audit: Audit,
    pub audit_retention: Retention,
    pub checkpoints: Checkpoints,
    pub cluster: Cluster,
    pub files: Files,
    pub media: MediaStore,
    pub runs: Runs,
    pub sessions: Sessions,
    pub store: Store,
}

impl Pruner {
    /// Prunes at intervals, until the server drains.
    pub async fn run(mut self, draining: CancellationToken) {
        let mut ticks = interval(INTERVAL);
        loop {
            // Stopping comes first, or a query that the closing store has failed would be logged.
            tokio::select! {
                biased;
                () = draining.cancelled() => return,
                () = async { ticks.tick().await; self.prune_local().await; self.prune_shared().await } => {}
            }
        }
    }

    /// Prunes what is on this host.
    async fn prune_local(&self) {
        let retention = self.files.settings().retention;
        self.runs.prune(retention);
        for id in self.files.unused().into_iter().filter(|id| !id.starts_with(CHECKPOINT_PREFIX)) {
            if let Ok(false) = self.store.is_recent(&id, milliseconds_ago(retention)).await {
                report("old files", self.files.remove_if_unused(&id).await);
            }
        }
        let media = self.media.clone();
        let _ = spawn_blocking(move || media.prune()).await;
        self.audit.publish_heads();
    }

    /// Prunes the database and blob storage. In a fleet, whichever node comes first does that for all.
    async fn prune_shared(&mut self) {
        if let Some(fleet) = self.cluster.fleet() {
            if fleet.check_lease().is_err()
                || !fleet.lease.claim_maintenance(INTERVAL * 9 / 10).await.unwrap_or(false)
            {
                return;
            }
            report(
                "dead nodes' sessions",
                self.sessions.end_orphans(fleet, &BTreeMap::new()).await,
            );
            report("dead nodes' kernels", fleet.lease.prune_paused_records(self.retention).await);
        }
        report("old checkpoints", self.checkpoints.prune().await);
        report("old sessions", self.store.prune(milliseconds_ago(self.retention)).await);
        report("old audit records", self.audit_retention.expire(&self.audit, &self.store).await);
        report("old files in blob storage", self.archive.prune().await);
    }
}

fn report(what: &str, outcome: Result<(), impl Into<Error>>) {
    match outcome.map_err(Into::into) {
        // An outage has had its warning.
        Ok(()) | Err(Error::DatabaseUnavailable | Error::BlobsUnavailable) => {}
        Err(error) => tracing::error!(?error, "{what} could not be deleted"),
    }
}
