//! The shapes of what an agent learns from acting, and from a page's logs.

use serde::Serialize;
use utoipa::ToSchema;

use super::Denial;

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

/// The end of a log.
#[derive(Debug, Serialize, ToSchema)]
pub struct Log<T> {
    /// Oldest first.
    pub items: Vec<T>,
    /// How many earlier entries have been let go.
    pub dropped: u64,
}
