//! The stored forms of a tool's declaration and of a kernel's description.
//!
//! A field that is added here must have a default, so that older records still open.

use glovebox_api::code::{Kernel, RunEnvironment};
use glovebox_api::tools::{Declaration, Handler, ToolAudit};
use glovebox_api::{MissingLayer, Start, StateName};
use glovebox_platform::stored::StoredNetwork;
use glovebox_platform::stored_form;
use glovebox_policy::Isolation;
use glovebox_policy::review::Language;
use glovebox_policy::tiers::Level;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

stored_form! {
    /// A [`Declaration`] as it is stored. It has no `format` field, because the servers of format 1
    /// refuse a tool with a field that they do not know.
    pub struct StoredTool for Declaration {
        name: String,
        description: String,
        input_schema: Map<String, Value>,
        handler: StoredHandler,
        tier: Option<Level>,
        timeout_s: Option<u32>,
        network: Option<StoredNetwork> => map,
        #[serde(default)]
        secrets: Vec<String>,
        #[serde(default)]
        audit: ToolAudit,
    }
}

stored_form! {
    struct StoredHandler for Handler {
        language: Language,
        code: String,
    }
}

stored_form! {
    /// A [`Kernel`] as it is stored in a pause record, which has the format's version.
    pub struct StoredKernel for Kernel {
        id: String,
        state: StateName,
        created_at: Timestamp,
        expires_at: Timestamp,
        idle_timeout_s: u32,
        pause_after_s: Option<u32>,
        end_rule: Option<String>,
        #[serde(flatten)]
        environment: StoredEnvironment,
    }
}

stored_form! {
    struct StoredEnvironment for RunEnvironment {
        language: Language,
        tier: Level,
        isolation: Isolation,
        fell_back_from: Option<Isolation>,
        start: Start,
        missing_layers: Vec<MissingLayer>,
    }
}
