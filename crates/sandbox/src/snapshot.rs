//! The reference to a paused machine's snapshot, which any backend may be asked to resume.

use serde::{Deserialize, Serialize};

use crate::image::Id;
use crate::snapshot_host::SnapshotHost;
use crate::{MissingLayer, ResourceLimits};

pub(crate) const NEEDS_FIRECRACKER: &str = "it needs a server that runs on Firecracker";

/// All that it takes to find and resume a machine that is on disk. It contains secret keys.
#[derive(Clone, Serialize, Deserialize)]
pub struct SnapshotRef {
    /// The version of the protocol that the machine's agent speaks.
    pub(crate) protocol: u32,
    pub(crate) image: Id,
    /// Format 1 of the stored data has no record of the host.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) host: Option<SnapshotHost>,
    #[serde(rename = "shape")]
    pub(crate) resources: ResourceLimits,
    pub(crate) channel_key: Option<String>,
    #[serde(rename = "label")]
    pub(crate) stored_file: SnapshotFile,
    pub(crate) missing_layers: Vec<MissingLayer>,
    pub(crate) cpu_ms: u64,
}

/// The name of a snapshot's file, and what it takes to decrypt it.
#[derive(Clone, Serialize, Deserialize)]
pub struct SnapshotFile {
    pub(crate) name: String,
    pub(crate) key: [u8; 32],
    pub(crate) lengths: [u64; 2],
    pub(crate) records: u64,
}
