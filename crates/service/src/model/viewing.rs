//! The shapes of links and takeovers.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// What a link lets a person do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum LinkAccess {
    /// Watch.
    #[default]
    View,
    /// Watch, and take control.
    Control,
}

/// What a new link should be like.
#[derive(Debug, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewLink {
    /// `view` by default.
    pub access: Option<LinkAccess>,
    /// How long it lasts: an hour by default, and never longer than its session.
    #[schema(minimum = 1)]
    pub timeout_s: Option<u32>,
}

/// A link to a session's viewer.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Link {
    /// Its id, which is `main` for the session's `viewer_url`.
    pub id: String,
    /// What it lets a person do.
    pub access: LinkAccess,
    /// The link itself. Whoever has it needs no key.
    pub url: String,
    /// When it stops working, for viewers that are open too.
    #[schema(value_type = String, format = DateTime)]
    pub expires_at: Timestamp,
    /// Whether the session's token made it, and not an API key.
    pub made_by_token: bool,
}

/// The people in a running session.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Presence {
    /// How many viewers are open.
    pub viewers: usize,
    /// Whether one of them has control.
    pub human_in_control: bool,
    /// The reason of a `request_human` that nobody has answered.
    #[schema(required)]
    pub human_requested: Option<String>,
}

/// Asks a person to take over.
#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct HumanRequest {
    /// What they should do. The viewer and the dashboard show it.
    #[schema(min_length = 1, max_length = 1000)]
    pub reason: String,
    /// How long to wait: 300 by default.
    #[schema(maximum = 3600)]
    pub timeout_s: Option<u32>,
}

/// How a request for a person ended.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct HandBack {
    /// What happened.
    pub outcome: HumanOutcome,
    /// What the person wrote for the agent.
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
