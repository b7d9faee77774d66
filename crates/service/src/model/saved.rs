//! The shapes of profiles and checkpoints.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

/// One version of a profile, without its content.
#[derive(Debug, Serialize, ToSchema)]
pub struct Profile {
    /// Its name.
    pub name: String,
    /// Counted from 1.
    pub version: u32,
    /// When it was saved.
    #[schema(value_type = String, format = DateTime)]
    pub saved_at: Timestamp,
    /// The session that saved it; null for an import.
    pub session_id: Option<String>,
    /// Its size in bytes.
    pub size: u64,
}

/// Which version of a profile.
#[derive(Debug, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct VersionQuery {
    /// The latest by default.
    #[param(minimum = 1)]
    pub version: Option<u32>,
}

/// What a new checkpoint should be like.
#[derive(Debug, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewCheckpoint {
    /// What people call it, in at most 200 characters.
    pub name: Option<String>,
}

/// A checkpoint, without its content.
#[derive(Debug, Serialize, ToSchema)]
pub struct Checkpoint {
    /// Its id.
    pub id: String,
    /// What people call it.
    pub name: String,
    /// The session that it was taken of.
    pub session_id: String,
    /// When.
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    /// Its size in bytes, with its files.
    pub size: u64,
    /// When it is taken: what could not be read.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    pub left_out: Vec<String>,
}

/// Which checkpoints to list.
#[derive(Debug, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct CheckpointQuery {
    /// Only those of this session.
    pub session_id: Option<String>,
}

/// Where to go back to.
#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Rollback {
    /// One of the session's own checkpoints, or the one that it has started from.
    pub checkpoint_id: String,
}
