//! The shapes that the API accepts and answers. Their comments are the OpenAPI descriptions.

pub mod code;
pub mod saved;
pub mod security;
mod viewing;

use std::fmt;

use glovebox_browser::settings::PageSettings;
use glovebox_policy::Isolation;
use glovebox_policy::network::SessionRules;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::{IntoParams, ToSchema};

pub use self::viewing::{
    HandBack, HumanOutcome, HumanRequest, Link, LinkAccess, NewLink, Node, Presence, Status,
};

/// What a new session should be like. Every field is optional.
#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewSession {
    /// Its lifetime.
    #[schema(minimum = 1)]
    pub timeout_s: Option<u32>,
    /// How long it may go without a command.
    #[schema(minimum = 1)]
    pub idle_timeout_s: Option<u32>,
    /// Pauses it after this long without a command or a viewer, and has the next one resume it.
    #[schema(minimum = 1)]
    pub pause_after_s: Option<u32>,
    /// The size of its pages.
    pub viewport: Option<Viewport>,
    /// The weakest isolation that will do. A server that has less refuses. `shared` asks for fast
    /// mode.
    #[schema(value_type = Option<IsolationName>)]
    pub min_isolation: Option<Isolation>,
    /// Which Chromium.
    pub browser: Option<Browser>,
    /// What its pages find, and what their requests carry.
    pub settings: Option<PageSettings>,
    /// Narrows what the operator lets sessions reach.
    #[schema(value_type = Option<NetworkRules>)]
    pub network: Option<SessionRules>,
    /// The names of the secrets that it may use, by their placeholders.
    #[schema(max_items = 64)]
    pub secrets: Option<Vec<String>>,
    /// Loads the stored profile of this name, or starts it, and saves it at the end.
    pub profile: Option<String>,
    /// Loads an earlier version of that.
    #[schema(minimum = 1)]
    pub profile_version: Option<u32>,
    /// With `false`, the profile is only read.
    pub save_profile: Option<bool>,
    /// Starts as this checkpoint was. Its viewport, browser, settings, network and secrets are the
    /// defaults.
    pub from_checkpoint: Option<String>,
    /// Keeps a video of it.
    pub record: Option<bool>,
    /// The caller's own notes, at most 16 KiB as JSON.
    #[schema(value_type = Option<Object>)]
    pub metadata: Option<Map<String, Value>>,
}

/// How strongly a session is separated from its host, weakest first.
#[derive(ToSchema)]
#[schema(as = Isolation, rename_all = "lowercase")]
#[expect(dead_code, reason = "it describes `Isolation` in the OpenAPI file")]
enum IsolationName {
    Shared,
    Process,
    Jail,
    Microvm,
}

/// Lists of patterns: a host, `*.domain`, `*`, an address or a CIDR range, each with an optional
/// `:PORT` or `:LOW-HIGH`.
#[derive(ToSchema)]
#[expect(dead_code, reason = "it describes `SessionRules` in the OpenAPI file")]
struct NetworkRules {
    /// If not empty, everything else is denied.
    #[schema(max_items = 1024, required = false)]
    allow: Vec<String>,
    /// Denied, whatever is allowed.
    #[schema(max_items = 1024, required = false)]
    deny: Vec<String>,
}

/// A page's size in CSS pixels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Viewport {
    /// Its width.
    #[schema(minimum = 100, maximum = 8192)]
    pub width: u32,
    /// Its height.
    #[schema(minimum = 100, maximum = 8192)]
    pub height: u32,
}

impl From<Viewport> for glovebox_browser::Viewport {
    fn from(Viewport { width, height }: Viewport) -> Self {
        Self { width, height }
    }
}

/// Which Chromium a session runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Browser {
    /// The headless shell, which is smaller and starts sooner.
    Headless,
    /// The whole browser, without a window.
    Full,
}

/// A session.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Session {
    /// Its id.
    pub id: String,
    /// Whether it still runs.
    pub state: State,
    /// A browser-level CDP WebSocket, with a token for this session alone. Null once ended, and for
    /// a key that may not speak CDP.
    #[schema(required)]
    pub cdp_url: Option<String>,
    /// Where a person can watch and take control. Null once ended, or once the link `main` is
    /// revoked.
    #[schema(required)]
    pub viewer_url: Option<String>,
    /// Its video, with a token that opens only that, for a day. Null if there is none.
    #[schema(required)]
    pub recording_url: Option<String>,
    /// The people in it. Null once ended.
    #[schema(required)]
    pub presence: Option<Presence>,
    /// When it was created.
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    /// What was fixed at its start.
    #[serde(flatten)]
    pub facts: Facts,
    /// When it ended.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub ended_at: Option<Timestamp>,
    /// Why it ended.
    pub end_reason: Option<EndReason>,
    /// The same in words.
    pub end_detail: Option<String>,
    /// What its URLs are made from, where it is not on this node.
    #[serde(skip)]
    pub afar: Afar,
}

/// What is known of a session from elsewhere.
#[derive(Clone, Debug, Default)]
pub struct Afar {
    /// The token of its link `main`, which only its node can make.
    pub viewer_token: Option<String>,
    /// Whether blob storage has its recording.
    pub has_recording: bool,
}

/// What is fixed when a session starts.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Facts {
    /// When its lifetime runs out.
    #[schema(value_type = String, format = DateTime)]
    pub expires_at: Timestamp,
    /// The isolation that it has.
    #[schema(value_type = IsolationName)]
    pub isolation: Isolation,
    /// The backend that gives it.
    pub backend: String,
    /// Whether its processor is emulated.
    pub emulated: bool,
    /// The digest of the guest image that it runs; null for the host's own Chromium.
    pub image: Option<String>,
    /// The protections that this host could not give it.
    pub missing_layers: Vec<MissingLayer>,
    /// Whether its browser was waiting for it.
    pub start: Start,
    /// Which Chromium it runs.
    pub browser: Browser,
    /// That Chromium's name and version, by the guest's own report.
    pub browser_version: String,
    /// Its lifetime.
    pub timeout_s: u32,
    /// How long it may go without a command, unless it is paused.
    pub idle_timeout_s: u32,
    /// After how long without one it pauses by itself.
    pub pause_after_s: Option<u32>,
    /// The size that its pages start with.
    pub viewport: Viewport,
    /// Its own network rules.
    #[schema(value_type = NetworkRules)]
    pub network: SessionRules,
    /// What its pages find. The values of headers are left empty.
    #[serde(default)]
    pub settings: PageSettings,
    /// The secrets that it may use.
    #[serde(default)]
    pub secrets: Vec<String>,
    /// Its profile.
    pub profile: Option<String>,
    /// The version of that which it has loaded; null for a new one.
    pub profile_version: Option<u32>,
    /// Whether it saves its profile at the end.
    #[serde(default)]
    pub save_profile: bool,
    /// The checkpoint that it has started from.
    pub from_checkpoint: Option<String>,
    /// Whether it is recorded.
    #[serde(default)]
    pub record: bool,
    /// The caller's own notes.
    #[schema(value_type = Object)]
    pub metadata: Map<String, Value>,
}

/// A protection that a session runs without.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct MissingLayer {
    /// Its name, such as `memory_limit` or `landlock`.
    pub layer: String,
    /// Why the host cannot give it.
    pub reason: String,
}

impl From<&glovebox_sandbox::MissingLayer> for MissingLayer {
    fn from(missing: &glovebox_sandbox::MissingLayer) -> Self {
        Self { layer: missing.layer.to_string(), reason: missing.reason.clone() }
    }
}

/// Whether a session still runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// It does.
    Running,
    /// It uses no processor, and can be resumed.
    Paused,
    /// It has ended, and everything of it is reclaimed.
    Ended,
}

/// Whether a session's browser was waiting for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Start {
    /// It came from the pool.
    Warm,
    /// The request waited for it to start.
    Cold,
}

/// Why a session ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum EndReason {
    /// Someone deleted it.
    Deleted,
    /// Its lifetime ran out.
    Timeout,
    /// It went unused for too long.
    IdleTimeout,
    /// The connection that created it closed.
    Disconnected,
    /// A client closed the browser.
    BrowserClosed,
    /// The browser died.
    BrowserCrashed,
    /// The browser stopped answering.
    BrowserUnresponsive,
    /// The browser was killed at the memory limit.
    OutOfMemory,
    /// The guest sent what no browser sends.
    ProtocolViolation,
    /// The sandbox itself died.
    SandboxFailed,
    /// The server was stopped.
    ServerShutdown,
    /// Only its connections have ended. It goes on in a new browser.
    RolledBack,
    /// The server died while the session ran.
    ServerCrashed,
    /// Its node died, or was cut off from the rest of its fleet.
    NodeLost,
}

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
    /// Its profile has a new version.
    ProfileSaved { name: String, version: u32, request_id: String },
    /// Its profile keeps the version that it had.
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

/// What an action did.
#[derive(Debug, Serialize, ToSchema)]
pub struct Acted {
    /// What it did to the page.
    #[serde(flatten)]
    pub page: glovebox_browser::page::model::Outcome,
    /// The downloads that it started.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    pub downloads: Vec<Download>,
    /// The latest hosts that a rule refused meanwhile.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    pub denied: Vec<Denial>,
}

/// A connection that a rule refused.
#[derive(Clone, Debug, Serialize, ToSchema)]
#[expect(missing_docs, reason = "the fields are those of the event")]
pub struct Denial {
    pub host: String,
    pub port: u16,
    pub rule: &'static str,
    pub request_id: String,
}

/// A download.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Download {
    /// What the page calls it.
    pub name: String,
    /// How far it is.
    pub state: DownloadState,
    /// Where it is among the session's files, once saved.
    pub path: Option<String>,
    /// Its size in bytes, once saved.
    pub size: Option<u64>,
    /// Why it failed.
    pub detail: Option<String>,
}

/// How far a download is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "the names say it")]
pub enum DownloadState {
    Running,
    Saved,
    Failed,
}

/// One of a session's files.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct FileEntry {
    /// Its path in the session's folder.
    pub path: String,
    /// Its size in bytes.
    pub size: u64,
}

/// The end of a log.
#[derive(Debug, Serialize, ToSchema)]
pub struct Log<T> {
    /// Oldest first.
    pub items: Vec<T>,
    /// How many earlier entries have been let go.
    pub dropped: u64,
}

/// One page of a list.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Page<T> {
    /// Its entries.
    pub items: Vec<T>,
    /// The `cursor` of the next page; null on the last.
    #[schema(required)]
    pub next_cursor: Option<String>,
}

/// Which sessions to list.
#[derive(Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct SessionQuery {
    /// Only sessions in this state.
    #[param(inline)]
    pub state: Option<State>,
    /// Has `running` take in those that are paused.
    #[serde(skip)]
    #[param(ignore)]
    pub or_paused: bool,
    /// The most entries to answer: 100 by default.
    #[param(minimum = 1, maximum = 1000)]
    pub limit: Option<u32>,
    /// The `next_cursor` of the page before, or the id of its last session.
    pub cursor: Option<String>,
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

macro_rules! display_as_in_json {
    ($($name:ty),*) => {$(
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.serialize(f)
            }
        }
    )*};
}

display_as_in_json!(Browser, State, Start, EndReason, security::KeyScope);
