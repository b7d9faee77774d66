//! The shapes of a server's status, and of a fleet's nodes.

use glovebox_policy::Isolation;
use serde::Serialize;
use utoipa::ToSchema;

use super::{IsolationName, MissingLayer};

/// What a server runs on, and how full it is.
#[derive(Debug, Serialize, ToSchema)]
pub struct Status {
    /// In a fleet, the node that has answered. All else here is of that node alone.
    #[schema(required)]
    pub node: Option<String>,
    /// Glovebox's version.
    pub version: &'static str,
    /// The backend that sessions run on.
    pub backend: &'static str,
    /// The isolation that it gives.
    #[schema(value_type = IsolationName)]
    pub isolation: Isolation,
    /// Whether its processor is emulated.
    pub emulated: bool,
    /// The protections that this host cannot give.
    pub missing_layers: Vec<MissingLayer>,
    /// The default browser's name and version.
    pub browser_version: String,
    /// How many sessions are running.
    pub sessions_running: usize,
    /// How many are paused.
    pub sessions_paused: usize,
    /// How many may run.
    pub sessions_max: usize,
    /// How many browsers are warm.
    pub pool_ready: usize,
    /// How many should be.
    pub pool_size: usize,
    /// Whether the server is shutting down.
    pub draining: bool,
}

/// One node of a fleet.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Node {
    /// Its name.
    pub name: String,
    /// Where the other nodes reach it. Null outside a fleet.
    #[schema(required)]
    pub address: Option<String>,
    /// Its version of Glovebox.
    pub version: String,
    /// The isolation of its sessions.
    #[schema(value_type = IsolationName)]
    pub isolation: Isolation,
    /// How many sessions, runs and kernels it may have.
    pub places: usize,
    /// How many it has.
    pub places_used: usize,
    /// False while it starts or drains, or once its lease has expired.
    pub takes_work: bool,
}
