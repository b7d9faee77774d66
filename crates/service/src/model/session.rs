//! The shapes of a session, and of the requests for one.

use glovebox_browser::settings::PageSettings;
use glovebox_policy::Isolation;
use glovebox_policy::network::SessionRules;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::{IntoParams, ToSchema};

use super::{IsolationName, MissingLayer, NetworkRules, Presence, Start, State};

/// What a new session should be like. Every field is optional.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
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
    /// Loads the stored profile of this name, or starts it, and saves changes to it.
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
    /// Where a person can watch and take control. Null once ended, once the link `main` is revoked,
    /// and for the session's own token.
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
    /// Whether it saves changes to its profile.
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
