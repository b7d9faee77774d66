//! Defines the messages of the WebSocket that pushes updates. `docs/console.md` describes them.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Presence, StateName};

/// What a list needs to know of a session that is running or paused.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LiveSession {
    /// The session's id.
    pub id: String,
    /// The first 200 characters of the session's `metadata.name`, if that is text.
    pub name: Option<String>,
    /// Whether the session is running or paused.
    pub state: StateName,
    /// The session's isolation, as the API names it.
    pub isolation: String,
    /// Whether the session is recorded.
    pub record: bool,
    /// When the session was created.
    pub created_at: Timestamp,
    /// The people in the session, or null while it has no browser.
    pub presence: Option<Presence>,
    /// When the session's agent last asked for a person.
    pub human_requested_at: Option<Timestamp>,
    /// A number that changes when the session has a new event, or has reached a new host.
    pub revision: usize,
    /// The `t_ms` of the session's latest sample of usage.
    pub sampled_ms: Option<u64>,
}

/// One tenant's sessions on one node.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct NodeSessions {
    /// The sessions that are running or paused, by id.
    pub sessions: Vec<LiveSession>,
    /// How many sessions have ended since the node started.
    pub ended_count: u64,
    /// The ids of the requests that wait for approval, oldest first.
    #[serde(default)]
    pub approval_ids: Vec<String>,
    /// A hash of the other fields, with which a node asks to be told of the next change.
    pub digest: String,
}

/// What has changed about a tenant's sessions since the last message.
#[derive(Debug, Default, Serialize)]
pub struct SessionChanges {
    /// The sessions that are new, or have changed.
    pub changed: Vec<LiveSession>,
    /// The ids of the sessions that have ended, or whose node has gone.
    pub removed: Vec<String>,
    /// A number that changes when a session ends, even one that was too brief to be listed.
    pub ended_count: u64,
    /// The nodes that do not answer, whose sessions may be missing or out of date.
    pub silent_nodes: Vec<String>,
}
