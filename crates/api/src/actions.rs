//! Defines the responses to actions, and the entries of a page's logs.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::Denial;
use crate::approvals::ApprovalStatus;
use crate::page::{Action, Outcome, Step};

/// The actions of one request.
#[derive(Serialize)]
#[serde(untagged)]
pub enum Steps {
    /// A single action. Its failure is returned as an error.
    One(Step),
    /// A list of actions. A failure is reported inside the response.
    List(Vec<Step>),
}

impl TryFrom<Value> for Steps {
    type Error = String;

    fn try_from(body: Value) -> Result<Self, String> {
        let numbered =
            |(index, step)| Step::try_from(step).map_err(|problem| format!("[{index}]: {problem}"));
        match body {
            Value::Array(list) => {
                list.into_iter().enumerate().map(numbered).collect::<Result<_, _>>().map(Self::List)
            }
            one => one.try_into().map(Self::One),
        }
    }
}

impl Steps {
    /// Returns every action, in order.
    pub fn actions(&mut self) -> impl Iterator<Item = &mut Action> {
        let all = match self {
            Self::One(step) => std::slice::from_mut(step),
            Self::List(steps) => steps,
        };
        all.iter_mut().map(|step| &mut step.action)
    }
}

/// The result of an action, or of a list of actions.
#[derive(Debug, Default, Serialize, ToSchema)]
pub struct Acted {
    /// The state of the page after the action.
    #[serde(flatten)]
    pub page: Outcome,
    /// The downloads that the action started.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    pub downloads: Vec<Download>,
    /// The latest requests that a network rule or a scope denied while the action ran.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    pub denied: Vec<Denial>,
    /// The requests that wait for a person's approval, and those that have stopped waiting since the
    /// last action.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    pub approvals: Vec<ApprovalStatus>,
}

/// A file that the browser downloads.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Download {
    /// The file name that the page suggested.
    pub name: String,
    /// The progress of the download.
    pub state: DownloadState,
    /// The path among the session's files, once the download is saved.
    pub path: Option<String>,
    /// The file's size in bytes, once the download is saved.
    pub size: Option<u64>,
    /// The reason that the download failed.
    pub detail: Option<String>,
}

/// The progress of the download.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "the names say it")]
pub enum DownloadState {
    Running,
    Saved,
    Failed,
}

/// The most recent entries of a log.
#[derive(Debug, Serialize, ToSchema)]
pub struct Log<T> {
    /// The entries, oldest first.
    pub items: Vec<T>,
    /// The number of older entries that were discarded.
    pub dropped: u64,
}
