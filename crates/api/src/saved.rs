//! Defines the requests and responses for profiles and checkpoints.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

/// One version of a profile, without its content.
#[derive(Debug, Serialize, ToSchema)]
pub struct Profile {
    /// The profile's name.
    pub name: String,
    /// The version number, counted from 1.
    pub version: u32,
    /// When the version was saved.
    #[schema(value_type = String, format = DateTime)]
    pub saved_at: Timestamp,
    /// The session that saved the version, or null for an import.
    pub session_id: Option<String>,
    /// The version's size in bytes.
    pub size: u64,
}

/// Selects a version of a profile.
#[derive(Debug, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct VersionQuery {
    /// The version number. The default is the latest version.
    #[param(minimum = 1)]
    pub version: Option<u32>,
}

/// The options of a new checkpoint.
#[derive(Debug, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewCheckpoint {
    /// A label for the checkpoint, of at most 200 characters.
    pub name: Option<String>,
}

/// A checkpoint, without its content.
#[derive(Debug, Serialize, ToSchema)]
pub struct Checkpoint {
    /// The checkpoint's id.
    pub id: String,
    /// The checkpoint's label.
    pub name: String,
    /// The session that the checkpoint was taken from.
    pub session_id: String,
    /// When the checkpoint was taken.
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    /// The checkpoint's size in bytes, including its files.
    pub size: u64,
    /// The state that could not be read from the browser. It is listed only in the response that
    /// creates the checkpoint.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    pub left_out: Vec<String>,
}

/// The filter for a list of checkpoints.
#[derive(Debug, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct CheckpointQuery {
    /// Lists only the checkpoints of this session.
    pub session_id: Option<String>,
}

/// A request to roll a session back to a checkpoint.
#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Rollback {
    /// The checkpoint to restore: one of the session's own, or the one that the session started
    /// from.
    pub checkpoint_id: String,
}
