//! Defines the declaration of a tool.

use glovebox_policy::network::SessionRules;
use glovebox_policy::review::Language;
use glovebox_policy::tiers::Level;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

/// The declaration of a tool.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Declaration {
    /// The tool's name, made of letters, digits, `_` and `-`.
    pub name: String,
    /// The description of the tool that a model sees.
    pub description: String,
    /// A JSON Schema for the tool's arguments, which must be an object.
    #[schema(value_type = Object)]
    pub input_schema: Map<String, Value>,
    /// The code that the tool runs.
    pub handler: Handler,
    /// The tier that the tool runs in. The default is `high`.
    pub tier: Option<Level>,
    /// The time limit of a call in seconds. The default is the tier's.
    pub timeout_s: Option<u32>,
    /// The hosts that the tool may reach. By default it may reach none.
    #[schema(value_type = Option<Object>)]
    pub network: Option<SessionRules>,
    /// The names of the secrets that the tool may use. Without `network`, the tool may reach those
    /// secrets' hosts.
    #[serde(default)]
    pub secrets: Vec<String>,
    /// What the audit log keeps of each call.
    #[serde(default)]
    pub audit: ToolAudit,
}

/// A tool's code. In Python and JavaScript it defines `handler`, which takes the arguments and
/// returns the result. In bash it reads JSON from its input and prints JSON.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Handler {
    /// The language of the code.
    pub language: Language,
    /// The source code.
    pub code: String,
}

/// What the audit log keeps of a call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = Audit)]
pub enum ToolAudit {
    /// The tool, the run, the outcome and a hash of the arguments.
    #[default]
    Metadata,
    /// The metadata, and also the arguments and the output, which are encrypted.
    Arguments,
}
