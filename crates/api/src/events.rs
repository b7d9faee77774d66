//! Defines a session's events.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::EndReason;
use crate::approvals::ApprovalState;

/// Something that happened in a session.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Event {
    /// When the event happened.
    #[schema(value_type = String, format = DateTime)]
    pub time: Timestamp,
    /// The event's type and its fields.
    #[serde(flatten)]
    pub kind: EventKind,
}

/// The type of an event, with its fields. A `request_id` identifies the same event in the server's
/// log.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
#[expect(missing_docs, reason = "each variant's comment covers its fields")]
#[schema(as = Happening)]
pub enum EventKind {
    /// The session started and is ready for use.
    SessionStarted { request_id: String },
    /// The session ended.
    SessionEnded { end_reason: EndReason, detail: String, request_id: String },
    /// The session was paused. With `on_disk`, it holds no memory and survives a restart of the
    /// server.
    SessionPaused { on_disk: bool, request_id: String },
    /// The session was resumed.
    SessionResumed { request_id: String },
    /// The session could not be resumed, or could not pause automatically and will not try again.
    PauseFailed { rule: Option<String>, detail: String, request_id: String },
    /// A CDP client connected.
    ClientConnected { request_id: String },
    /// The client that connected under this request id left.
    ClientDisconnected { request_id: String },
    /// The client that connected under this request id was cut off.
    ClientDropped { rule: String, detail: String, request_id: String },
    /// A client began to expose these addresses of its own machine to the session.
    TunnelOpened { addresses: Vec<String>, request_id: String },
    /// The tunnel that opened under this request id closed. The session had `reached` these
    /// destinations through it.
    TunnelClosed { reached: Vec<String>, request_id: String },
    /// A rule refused a connection or a request. `request` has its method and path, if the proxy has
    /// read them.
    NetworkDenied {
        host: String,
        port: u16,
        rule: String,
        detail: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        request: Option<String>,
        request_id: String,
    },
    /// A scope that only watches would have denied a request, or held it for approval.
    ScopeWouldStop {
        host: String,
        port: u16,
        rule: String,
        detail: String,
        request: String,
        request_id: String,
    },
    /// A scope was added to the session's.
    ScopeNarrowed { request_id: String },
    /// A request began to wait for approval. Its URL's query is left out.
    ApprovalRequested { approval_id: String, method: String, url: String, rule: String },
    /// A request stopped waiting for approval.
    ApprovalEnded { approval_id: String, state: ApprovalState },
    /// A permitted destination could not be reached.
    NetworkFailed { host: String, port: u16, detail: String },
    /// A download was saved among the session's files.
    DownloadSaved { path: String, size: u64 },
    /// A download could not be saved.
    DownloadFailed { name: String, rule: Option<String>, detail: String, request_id: String },
    /// An agent began an action. `via` is `api` or `cdp`. An API action that fails has a second
    /// event, with `error`. Typed text, scripts and a URL's query are left out.
    Action { action: String, detail: String, via: String, error: Option<String> },
    /// An agent asked for a person.
    HumanRequested { reason: String, request_id: String },
    /// A person took control, using the viewer link `link`.
    ControlTaken { link: String, request_id: String },
    /// A person handed control back, or lost it when their viewer closed.
    ControlReleased { link: String, handed_back: bool, request_id: String },
    /// A person left a note for the agent, which had not asked for a person.
    NoteLeft { link: String, note: String },
    /// Code ran on the session's files. `fell_back_from` is the isolation that its tier asked for,
    /// if the host lacks it.
    CodeRan {
        run_id: String,
        success: bool,
        isolation: String,
        fell_back_from: Option<String>,
        rule: Option<String>,
    },
    /// A secret was sent to a host. `mode` says how it was delivered.
    SecretUsed { name: String, host: String, port: u16, mode: String, request_id: String },
    /// The session saved its profile. This is reported for the first save, and at the end if there
    /// were later ones.
    ProfileSaved { name: String, version: u32, request_id: String },
    /// The session could not save its profile, which keeps its earlier content.
    ProfileNotSaved { name: String, rule: Option<String>, detail: String, request_id: String },
    /// A checkpoint was taken.
    CheckpointCreated { checkpoint_id: String, request_id: String },
    /// The session was rolled back to a checkpoint.
    RolledBack { checkpoint_id: String, request_id: String },
    /// Part of a profile or a checkpoint could not be read from the browser, or loaded into it.
    StateLeftOut { detail: String },
    /// The recording received its first frame.
    RecordingStarted {},
    /// The recording ended before the session did.
    RecordingStopped { rule: Option<String>, detail: String, request_id: String },
    /// The video stopped, and the session went on.
    StreamFailed { rule: String, detail: String, request_id: String },
    /// A limit was enforced `count` times since the last such event.
    ResourceLimit { rule: String, detail: String, count: u64, request_id: String },
    /// The session has had too many actions, other events, hosts or routes to store more of them.
    EventsTruncated { rule: String, detail: String, request_id: String },
}

/// The paging options for a list of events.
#[derive(Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct EventQuery {
    /// The maximum number of entries to return. The default is 100.
    #[param(minimum = 1, maximum = 1000)]
    pub limit: Option<u32>,
    /// The `next_cursor` of the previous page.
    pub cursor: Option<String>,
}
