//! Defines the requests and responses for viewer links and takeovers.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{Error, check_range};

const MAX_REASON_CHARS: usize = 1000;
const DEFAULT_WAIT_S: u32 = 300;
const MAX_WAIT_S: u32 = 3600;

/// What a link lets a person do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum LinkAccess {
    /// The person can only watch.
    #[default]
    View,
    /// The person can watch and take control.
    Control,
}

/// The options of a new viewer link.
#[derive(Debug, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewLink {
    /// What the link lets a person do. The default is `view`.
    pub access: Option<LinkAccess>,
    /// The link's lifetime in seconds. The default is an hour, and a link never outlasts its
    /// session.
    #[schema(minimum = 1)]
    pub timeout_s: Option<u32>,
}

/// A link to a session's viewer.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Link {
    /// The link's id, which is `main` for the session's `viewer_url`.
    pub id: String,
    /// What the link lets a person do.
    pub access: LinkAccess,
    /// The link's URL. Whoever has it needs no API key.
    pub url: String,
    /// When the link stops working, even for viewers that are already open.
    #[schema(value_type = String, format = DateTime)]
    pub expires_at: Timestamp,
    /// Whether the link was created with the session's token instead of an API key.
    pub made_by_token: bool,
}

/// The options of a viewer's WebSocket.
#[derive(Debug, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ViewerQuery {
    /// A random secret that the viewer has made up. A viewer that reconnects with the same one keeps
    /// control.
    #[param(min_length = 16, max_length = 64)]
    viewer_id: Option<String>,
}

impl ViewerQuery {
    /// Checks the viewer's id, and returns it.
    pub fn viewer_id(self) -> Result<Option<String>, Error> {
        if let Some(id) = &self.viewer_id {
            check_range("the length of viewer_id", id.len(), 16..=64)?;
        }
        Ok(self.viewer_id)
    }
}

/// The people in a running session.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Presence {
    /// How many viewers are open.
    pub viewers: usize,
    /// Whether a viewer has control.
    pub human_in_control: bool,
    /// The reason of a `request_human` that nobody has answered.
    #[schema(required)]
    pub human_requested: Option<String>,
}

/// Asks a person to take over.
#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct HumanRequest {
    /// What the person should do. The viewer and the console show this text.
    #[schema(min_length = 1, max_length = 1000)]
    pub reason: String,
    /// How many seconds to wait for the person. The default is 300.
    #[schema(maximum = 3600)]
    pub timeout_s: Option<u32>,
}

impl HumanRequest {
    /// Checks the request, and returns how many seconds it waits.
    pub fn wait_s(&self) -> Result<u32, Error> {
        let reason_length = self.reason.trim().chars().count();
        check_range("the length of reason", reason_length, 1..=MAX_REASON_CHARS)?;
        check_range("timeout_s", self.timeout_s.unwrap_or(DEFAULT_WAIT_S), 0..=MAX_WAIT_S)
    }
}

/// How a request for a person ended.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct HandBack {
    /// How the request ended.
    pub outcome: HumanOutcome,
    /// The notes that people have written for the agent since it last read any, one after another.
    pub note: Option<String>,
    /// The id of the link that the person used. It is null if nobody came.
    #[schema(required)]
    pub link: Option<String>,
}

/// What became of a request for a person.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum HumanOutcome {
    /// A person handed the browser back.
    HandedBack,
    /// A person took control, and left without handing it back.
    Disconnected,
    /// The time ran out while a person had control, which they keep.
    InControl,
    /// The time ran out, and nobody has control.
    Timeout,
}
