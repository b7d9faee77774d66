//! Stops the server's components in order.

use std::time::Duration;

use glovebox_platform::archive::Archive;
use glovebox_platform::audit::Audit;
use glovebox_platform::cluster::Cluster;
use glovebox_platform::shutdown::Shutdown;
use glovebox_sessions::SessionRecords;
use glovebox_store::Store;
use tokio::time::timeout;

/// How long a server that stops goes on moving files to blob storage.
const LAST_UPLOADS_TIMEOUT: Duration = Duration::from_secs(30);

/// Drains and stops the server.
pub struct Stopper {
    pub(crate) archive: Archive,
    pub(crate) audit: Audit,
    pub(crate) cluster: Cluster,
    pub(crate) records: SessionRecords,
    pub(crate) shutdown: Shutdown,
    pub(crate) store: Store,
}

impl Stopper {
    /// Takes no more work, and waits for the sandboxes that are not on disk to end by themselves.
    pub async fn drain(&self) {
        self.shutdown.draining.cancel();
        self.shutdown.tasks.close();
        self.shutdown.tasks.wait().await;
    }

    /// Ends the sandboxes that are not on disk, and waits until they are reclaimed and recorded.
    pub async fn stop(&self) {
        self.shutdown.stopping.cancel();
        self.drain().await;
        self.records.flush().await;
        if self.cluster.check_lease().is_ok()
            && timeout(LAST_UPLOADS_TIMEOUT, self.archive.flush()).await.is_err()
        {
            let sessions = self.archive.backlog();
            tracing::warn!(
                sessions,
                "ended sessions' files stay in the data folder until the next start"
            );
        }
        self.audit.close().await;
        if let Some(fleet) = self.cluster.fleet() {
            fleet.leave().await;
        }
        self.store.close().await;
    }

    /// Waits until this node has lost its lease, its sessions have ended, and their audit records are
    /// stored. Outside a fleet it never returns.
    pub async fn lease_lost(&self) {
        let Some(fleet) = self.cluster.fleet() else { return std::future::pending().await };
        fleet.lost.cancelled().await;
        self.drain().await;
        self.audit.flush().await;
        self.audit.recovered().await;
    }
}
