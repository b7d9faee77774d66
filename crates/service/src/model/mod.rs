//! The shapes that the API accepts and answers. Their comments are the OpenAPI descriptions.
//!
//! This file has those that several parts of the API share.

mod browsing;
pub mod code;
mod events;
pub mod saved;
pub mod security;
mod session;
mod status;
mod viewing;

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::browsing::{Acted, Download, DownloadState, Log};
pub use self::events::{Event, EventQuery, Happening};
pub use self::session::{
    Afar, Browser, EndReason, Facts, NewSession, Session, SessionQuery, Viewport,
};
pub use self::status::{Node, Status};
pub use self::viewing::{
    HandBack, HumanOutcome, HumanRequest, Link, LinkAccess, NewLink, Presence,
};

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

/// A connection that a rule refused.
#[derive(Clone, Debug, Serialize, ToSchema)]
#[expect(missing_docs, reason = "the fields are those of the event")]
pub struct Denial {
    pub host: String,
    pub port: u16,
    pub rule: &'static str,
    pub request_id: String,
}

/// One of a session's files.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct FileEntry {
    /// Its path in the session's folder.
    pub path: String,
    /// Its size in bytes.
    pub size: u64,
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
