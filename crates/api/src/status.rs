//! Defines a server's status and a fleet's nodes.

use glovebox_policy::Isolation;
use serde::Serialize;
use utoipa::ToSchema;

use crate::MissingLayer;
use crate::common::IsolationName;

/// A server's backend and its current load.
#[derive(Debug, Serialize, ToSchema)]
pub struct Status {
    /// In a fleet, the node that responded. All other fields describe that node alone.
    #[schema(required)]
    pub node: Option<String>,
    /// Glovebox's version.
    pub version: &'static str,
    /// The backend that sessions run on.
    pub backend: &'static str,
    /// The isolation that the backend gives.
    #[schema(value_type = IsolationName)]
    pub isolation: Isolation,
    /// Whether its processor is emulated.
    pub emulated: bool,
    /// The protections that this host cannot give.
    pub missing_layers: Vec<MissingLayer>,
    /// The version of the default browser.
    pub browser_version: String,
    /// How many sessions are running.
    pub sessions_running: usize,
    /// How many sessions are paused.
    pub sessions_paused: usize,
    /// The maximum number of sessions.
    pub sessions_max: usize,
    /// How many browsers are ready in the warm pool.
    pub pool_ready: usize,
    /// The target size of the warm pool.
    pub pool_size: usize,
    /// Whether the server is shutting down.
    pub draining: bool,
}

/// One node of a fleet.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Node {
    /// The node's name.
    pub name: String,
    /// The address at which other nodes reach this one. It is null outside a fleet.
    #[schema(required)]
    pub address: Option<String>,
    /// The version of Glovebox that the node runs.
    pub version: String,
    /// The isolation of the node's sessions.
    #[schema(value_type = IsolationName)]
    pub isolation: Isolation,
    /// The number of slots that the node has for sessions, runs and kernels.
    pub places: usize,
    /// The number of the node's slots that are in use.
    pub places_used: usize,
    /// Whether the node accepts new work. It does not while it starts or drains, or once its lease
    /// has expired.
    pub takes_work: bool,
}
