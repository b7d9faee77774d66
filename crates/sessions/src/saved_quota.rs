//! The room that each tenant has for profiles and checkpoints.

use std::time::Duration;

use glovebox_api::Error;
use glovebox_platform::cluster::Cluster;
use glovebox_platform::files::Files;
use glovebox_store::Store;

/// The most versions of profiles and checkpoints that a tenant has, together.
const MAX_SAVED: i64 = 100_000;

/// What the operator decides about profiles and checkpoints.
#[derive(Clone, Copy, Debug)]
pub struct SavedSettings {
    /// The most bytes of each tenant's profiles and checkpoints together.
    pub total_bytes: u64,
    /// How long a checkpoint is kept.
    pub checkpoint_retention: Duration,
}

/// Checks that a profile or a checkpoint fits. The last quarter of the room is for profiles alone, so
/// that checkpoints cannot cost anyone a login.
#[derive(Clone)]
pub struct SavedQuota {
    /// The operator's limits.
    pub settings: SavedSettings,
    /// Holds the profiles and checkpoints.
    pub store: Store,
    /// Knows how full the disk is.
    pub files: Files,
    /// A fleet stores in PostgreSQL, so this node's disk does not count there.
    pub cluster: Cluster,
}

impl SavedQuota {
    pub(crate) async fn check_profile(&self, tenant: &str, more: u64) -> Result<(), Error> {
        if let Cluster::Single = self.cluster {
            self.files.check_disk_for_profile(more)?;
        }
        self.check(tenant, more, 4).await
    }

    pub(crate) async fn check_checkpoint(&self, tenant: &str, more: u64) -> Result<(), Error> {
        if let Cluster::Single = self.cluster {
            self.files.check_disk(more)?;
        }
        self.check(tenant, more, 3).await
    }

    /// Succeeds if `more` bytes fit in the first so many `quarters` of the tenant's room.
    async fn check(&self, tenant: &str, more: u64, quarters: u8) -> Result<(), Error> {
        let (count, bytes) = self.store.saved(tenant).await?;
        let total = self.settings.total_bytes;
        if bytes as u64 + more <= total / 4 * u64::from(quarters)
            && count < MAX_SAVED / 4 * i64::from(quarters)
        {
            return Ok(());
        }
        Err(Error::OverSavedQuota(format!(
            "{} MiB, in {MAX_SAVED} versions and checkpoints, the last quarter for profiles alone",
            total >> 20
        )))
    }
}
