//! The shapes of a session's events.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::EndReason;

/// Something that happened in a session.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Event {
    /// When.
    #[schema(value_type = String, format = DateTime)]
    pub time: Timestamp,
    /// What.
    #[serde(flatten)]
    pub happening: Happening,
}

/// What an event is about. A `request_id` names the same happening in the server's log.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
#[expect(missing_docs, reason = "each variant's comment covers its fields")]
pub enum Happening {
    /// The session was handed over.
    SessionStarted { request_id: String },
    /// The session ended.
    SessionEnded { end_reason: EndReason, detail: String, request_id: String },
    /// It was paused. One that is `on_disk` holds no memory, and outlasts the server.
    SessionPaused { on_disk: bool, request_id: String },
    /// It runs again.
    SessionResumed { request_id: String },
    /// It could not pause by itself, and will not try again, or could not wake.
    PauseFailed { rule: Option<String>, detail: String, request_id: String },
    /// A CDP client connected.
    ClientConnected { request_id: String },
    /// The client that connected under this request id left.
    ClientDisconnected { request_id: String },
    /// The client that connected under this request id was cut off.
    ClientDropped { rule: String, detail: String, request_id: String },
    /// A rule refused a connection.
    NetworkDenied { host: String, port: u16, rule: String, detail: String, request_id: String },
    /// A permitted destination could not be reached.
    NetworkFailed { host: String, port: u16, detail: String },
    /// A download is among the session's files.
    DownloadSaved { path: String, size: u64 },
    /// A download did not get there.
    DownloadFailed { name: String, rule: Option<String>, detail: String, request_id: String },
    /// An agent began an action, through `via`: `api` or `cdp`. One of the API's that fails has a
    /// second event, with `error`. What was typed or run is left out, and so is a URL's query.
    Action { action: String, detail: String, via: String, error: Option<String> },
    /// An agent asked for a person.
    HumanRequested { reason: String, request_id: String },
    /// A person took control, with this link.
    ControlTaken { link: String, request_id: String },
    /// They handed it back, or lost it when their viewer closed.
    ControlReleased { link: String, handed_back: bool, request_id: String },
    /// Code ran on the session's files. `fell_back_from` is the isolation that its tier wanted.
    CodeRan {
        run_id: String,
        success: bool,
        isolation: String,
        fell_back_from: Option<String>,
        rule: Option<String>,
    },
    /// A secret went to a host: `mode` says how.
    SecretUsed { name: String, host: String, port: u16, mode: String, request_id: String },
    /// It has saved its profile for the first time, or again by its end.
    ProfileSaved { name: String, version: u32, request_id: String },
    /// A save has failed, and its profile keeps what it had.
    ProfileNotSaved { name: String, rule: Option<String>, detail: String, request_id: String },
    /// A checkpoint was taken.
    CheckpointCreated { checkpoint_id: String, request_id: String },
    /// It went back to a checkpoint.
    RolledBack { checkpoint_id: String, request_id: String },
    /// Some of a profile or a checkpoint could not be read from the browser, or given to it.
    StateLeftOut { detail: String },
    /// The recording's first frame.
    RecordingStarted {},
    /// The recording ended before the session did.
    RecordingStopped { rule: Option<String>, detail: String, request_id: String },
    /// The video stopped, and the session went on.
    StreamFailed { rule: String, detail: String, request_id: String },
    /// A limit was enforced `count` times since the last such event.
    ResourceLimit { rule: String, detail: String, count: u64, request_id: String },
    /// The session has had too many actions, or too many other events, to store more of them.
    EventsTruncated { rule: String, detail: String, request_id: String },
}

/// Which events to list.
#[derive(Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct EventQuery {
    /// The most entries to answer: 100 by default.
    #[param(minimum = 1, maximum = 1000)]
    pub limit: Option<u32>,
    /// The `next_cursor` of the page before.
    pub cursor: Option<String>,
}
