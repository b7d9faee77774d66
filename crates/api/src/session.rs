//! Defines a session as the API shows it.

use glovebox_policy::Isolation;
use glovebox_policy::scope::Scopes;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::{IntoParams, ToSchema};

use crate::common::IsolationName;
use crate::network::SessionNetwork;
use crate::page_settings::PageSettings;
use crate::{BrowserKind, EndReason, MissingLayer, Presence, Start, StateName, Viewport};

/// A browser session.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Session {
    /// The session's id.
    pub id: String,
    /// Whether the session is running, paused or ended.
    pub state: StateName,
    /// The URL of the browser-level CDP WebSocket, with a token for this session alone. It is null
    /// once the session has ended, and if the key or a scope does not permit CDP.
    #[schema(required)]
    pub cdp_url: Option<String>,
    /// The URL at which a person can watch and take control. It is null once the session has ended
    /// or the link `main` is revoked, and for the session's own token.
    #[schema(required)]
    pub viewer_url: Option<String>,
    /// The URL of the session's recording, with a token that opens only the recording and lasts a
    /// day. It is null if there is no recording.
    #[schema(required)]
    pub recording_url: Option<String>,
    /// The people who are watching or controlling the session. It is null once the session has
    /// ended.
    #[schema(required)]
    pub presence: Option<Presence>,
    /// When the session was created.
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    /// The properties that are fixed when a session starts.
    #[serde(flatten)]
    pub spec: SessionSpec,
    /// When the session ended.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub ended_at: Option<Timestamp>,
    /// The reason that the session ended.
    pub end_reason: Option<EndReason>,
    /// A readable explanation of why the session ended.
    pub end_detail: Option<String>,
    /// What the session's URLs are built from, if it is not on this node.
    #[serde(skip)]
    pub remote: RemoteSessionInfo,
}

/// What is known about a session that is not on this node.
#[derive(Clone, Debug, Default)]
pub struct RemoteSessionInfo {
    /// The token of the session's link `main`, which only its own node can make.
    pub viewer_token: Option<String>,
    /// Whether blob storage has the session's recording.
    pub has_recording: bool,
}

/// The properties that are fixed when a session starts.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = Facts)]
pub struct SessionSpec {
    /// When the session's lifetime runs out.
    #[schema(value_type = String, format = DateTime)]
    pub expires_at: Timestamp,
    /// The isolation that the session has.
    #[schema(value_type = IsolationName)]
    pub isolation: Isolation,
    /// The sandbox backend that runs the session.
    pub backend: String,
    /// Whether the sandbox's CPU is emulated.
    pub emulated: bool,
    /// The digest of the session's guest image, or null if it runs the host's own Chromium.
    pub image: Option<String>,
    /// The protections that this host could not give the session.
    pub missing_layers: Vec<MissingLayer>,
    /// Whether the browser came from the warm pool.
    pub start: Start,
    /// Which Chromium the session runs.
    pub browser: BrowserKind,
    /// The browser's name and version, as the guest reports them.
    pub browser_version: String,
    /// The session's lifetime in seconds.
    pub timeout_s: u32,
    /// How many seconds the session may go without a command before it ends, unless it is paused.
    pub idle_timeout_s: u32,
    /// The number of seconds without a command after which the session pauses automatically.
    pub pause_after_s: Option<u32>,
    /// The initial size of the session's pages.
    pub viewport: Viewport,
    /// The session's own network rules, proxy and certificate authorities.
    pub network: SessionNetwork,
    /// The session's scopes, oldest first. Unlike its other properties, they can narrow later.
    #[serde(default)]
    pub scopes: Scopes,
    /// The settings of the session's pages. The values of headers are left empty.
    #[serde(default)]
    pub settings: PageSettings,
    /// The names of the secrets that the session may use.
    #[serde(default)]
    pub secrets: Vec<String>,
    /// The name of the session's profile.
    pub profile: Option<String>,
    /// The profile version that the session loaded, or null if the profile was new.
    pub profile_version: Option<u32>,
    /// Whether the session saves changes to its profile.
    #[serde(default)]
    pub save_profile: bool,
    /// The checkpoint that the session started from.
    pub from_checkpoint: Option<String>,
    /// Whether the session is recorded.
    #[serde(default)]
    pub record: bool,
    /// The metadata that the caller gave the session.
    #[schema(value_type = Object)]
    pub metadata: Map<String, Value>,
}

/// A destination that a session has connected to.
#[derive(Debug, Serialize, ToSchema)]
pub struct ReachedHost {
    /// The destination's name or address.
    pub host: String,
    /// The destination's port.
    pub port: u16,
    /// When the session first connected to the destination.
    #[schema(value_type = String, format = DateTime)]
    pub first_reached_at: Timestamp,
}

/// Up to 64 samples of the host's counters for a session, as columns of equal length.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct UsageSamples {
    /// The milliseconds from the start of the measuring to each sample.
    pub t_ms: Vec<u64>,
    /// The CPU time that had been used, in milliseconds. It is null without cgroups.
    pub cpu_ms: Vec<Option<u64>>,
    /// The memory that was in use, in KiB. It is null without cgroups.
    pub memory_kb: Vec<Option<u64>>,
    /// The bytes that had been sent to the proxy.
    pub sent_bytes: Vec<u64>,
    /// The bytes that had been received from the proxy.
    pub received_bytes: Vec<u64>,
}

/// The filter and paging options for a list of sessions.
#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct SessionQuery {
    /// Lists only the sessions whose id or metadata contains each of these words, in either case. An
    /// entry of the metadata is searched as `KEY=VALUE`. There can be up to 10 words.
    #[param(max_length = 200)]
    pub q: Option<String>,
    /// Lists only the sessions that ended for this reason.
    #[param(inline)]
    pub end_reason: Option<EndReason>,
    /// Lists only the sessions that were created at this time or later.
    #[param(value_type = Option<String>, format = DateTime)]
    pub since: Option<Timestamp>,
    /// Lists only the sessions that were created before this time.
    #[param(value_type = Option<String>, format = DateTime)]
    pub until: Option<Timestamp>,
    /// Lists only the sessions in this state.
    #[param(inline)]
    pub state: Option<StateName>,
    /// Whether `running` also matches paused sessions.
    #[serde(skip)]
    #[param(ignore)]
    pub includes_paused: bool,
    /// The maximum number of entries to return. The default is 100.
    #[param(minimum = 1, maximum = 1000)]
    pub limit: Option<u32>,
    /// The `next_cursor` of the previous page, or the id of its last session.
    pub cursor: Option<String>,
}
