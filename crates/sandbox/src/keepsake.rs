//! What is kept of a machine that has gone to disk, which every backend may be asked to resume.

use serde::{Deserialize, Serialize};

use crate::image::Id;
use crate::{MissingLayer, Shape};

pub(crate) const NEEDS_FIRECRACKER: &str = "it needs a server that runs on Firecracker";

/// All that it takes to find and resume a machine that is on disk. It holds keys.
#[derive(Clone, Serialize, Deserialize)]
pub struct Keepsake {
    /// The version of the protocol that its agent speaks.
    pub(crate) protocol: u32,
    pub(crate) image: Id,
    pub(crate) shape: Shape,
    pub(crate) channel_key: Option<String>,
    pub(crate) label: Label,
    pub(crate) missing_layers: Vec<MissingLayer>,
    pub(crate) cpu_ms: u64,
}

/// What finds and opens its file.
#[derive(Clone, Serialize, Deserialize)]
pub struct Label {
    pub(crate) name: String,
    pub(crate) key: [u8; 32],
    pub(crate) lengths: [u64; 2],
    pub(crate) records: u64,
}
