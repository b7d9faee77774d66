//! Defines the types that several parts of the API share.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// How strongly a session is separated from its host, weakest first.
#[derive(ToSchema)]
#[schema(as = Isolation, rename_all = "lowercase")]
#[expect(dead_code, reason = "it describes `Isolation` in the OpenAPI file")]
pub(crate) enum IsolationName {
    Shared,
    Process,
    Jail,
    Microvm,
}

/// Lists of patterns: a host, `*.domain`, `*`, an address or a CIDR range, each with an optional
/// `:PORT` or `:LOW-HIGH`.
#[derive(ToSchema)]
#[expect(dead_code, reason = "it describes `SessionRules` in the OpenAPI file")]
pub(crate) struct NetworkRules {
    /// The destinations to allow. If the list is not empty, everything else is denied.
    #[schema(max_items = 1024, required = false)]
    allow: Vec<String>,
    /// The destinations to deny, even if `allow` matches them.
    #[schema(max_items = 1024, required = false)]
    deny: Vec<String>,
}

/// A protection that a session runs without.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct MissingLayer {
    /// The protection's name, such as `memory_limit` or `landlock`.
    pub layer: String,
    /// The reason that the host cannot provide the protection.
    pub reason: String,
}

/// The state of a session, a run or a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = State)]
pub enum StateName {
    /// The session, run or kernel is running.
    Running,
    /// The session or kernel is paused, uses no CPU, and can be resumed.
    Paused,
    /// The session, run or kernel has ended, and all of its resources are reclaimed.
    Ended,
}

/// Whether a sandbox was ready before it was requested.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Start {
    /// The sandbox came from the warm pool.
    Warm,
    /// The request waited for the sandbox to start.
    Cold,
}

/// A connection or a request that a rule refused. `request` has its method and path, if the proxy has
/// read them.
#[derive(Clone, Debug, Serialize, ToSchema)]
#[expect(missing_docs, reason = "the fields are those of the event")]
pub struct Denial {
    pub host: String,
    pub port: u16,
    pub rule: &'static str,
    pub detail: String,
    /// What can be done about the denial.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub advice: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request: Option<String>,
    pub request_id: String,
}

/// One of a session's files.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct FileEntry {
    /// The file's path in the session's folder.
    pub path: String,
    /// The file's size in bytes.
    pub size: u64,
}

/// One page of a list.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Page<T> {
    /// The entries on this page.
    pub items: Vec<T>,
    /// The `cursor` that fetches the next page, or null on the last page.
    #[schema(required)]
    pub next_cursor: Option<String>,
}

/// A page's size in CSS pixels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Viewport {
    /// The width in CSS pixels.
    #[schema(minimum = 100, maximum = 8192)]
    pub width: u32,
    /// The height in CSS pixels.
    #[schema(minimum = 100, maximum = 8192)]
    pub height: u32,
}

impl Viewport {
    /// The size that a browser is launched with, which is also Playwright's default.
    pub const DEFAULT: Self = Self { width: 1280, height: 720 };
}

/// Which Chromium a session runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = Browser)]
pub enum BrowserKind {
    /// The headless shell, which is smaller and starts sooner.
    Headless,
    /// The whole browser, without a window.
    Full,
}

/// Why a session ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum EndReason {
    /// A request deleted the session.
    Deleted,
    /// The session's lifetime ran out.
    Timeout,
    /// The session was idle for too long.
    IdleTimeout,
    /// The connection that created the session closed.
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
    /// The session was rolled back. Only its connections ended, and it continues in a new browser.
    RolledBack,
    /// The server died while the session ran.
    ServerCrashed,
    /// The session's node died, or was cut off from the rest of its fleet.
    NodeLost,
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

display_as_in_json!(BrowserKind, StateName, Start, EndReason);
