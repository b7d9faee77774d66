//! The shapes of keys, secrets, the audit log and replays.

use std::collections::BTreeSet;

use glovebox_policy::network::Pattern;
use glovebox_policy::secrets::{Binding, Field, Mode, Secret};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

/// Something that a key may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum KeyScope {
    /// Create, watch and drive its tenant's sessions.
    Sessions,
    /// Also speak CDP to them.
    Cdp,
    /// Run code, use kernels and call tools.
    Exec,
    /// Declare and delete tools.
    Tools,
    /// Store and delete secrets.
    Secrets,
    /// Import, export and delete profiles.
    Profiles,
    /// Read the audit log.
    Audit,
    /// Read its payloads, and replay them.
    AuditPayloads,
    /// Erase its payloads.
    AuditErase,
    /// Read the whole server's metrics.
    Metrics,
}

/// What a new key should be like. Every field is optional.
#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewKey {
    /// A tenant of the policy: `default` by default.
    pub tenant: Option<String>,
    /// What people call it, in at most 200 characters.
    pub name: Option<String>,
    /// What it may do: `sessions`, `cdp` and `exec` by default.
    #[schema(value_type = Option<Vec<KeyScope>>)]
    pub scopes: Option<BTreeSet<KeyScope>>,
    /// Its lifetime: unlimited by default.
    #[schema(minimum = 1)]
    pub expires_in_s: Option<u32>,
}

/// An API key, without the key itself.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ApiKey {
    /// Its id, which is the `actor` of its audit records.
    pub id: String,
    /// Its tenant.
    pub tenant: String,
    /// What people call it.
    pub name: String,
    /// What it may do.
    pub scopes: BTreeSet<KeyScope>,
    /// When it was made.
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    /// When it expires.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub expires_at: Option<Timestamp>,
    /// When it was revoked.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub revoked_at: Option<Timestamp>,
}

/// A key that has just been made.
#[derive(Serialize, ToSchema)]
pub struct IssuedKey {
    /// The key itself, which is shown this once.
    pub key: String,
    /// The rest.
    #[serde(flatten)]
    pub description: ApiKey,
}

/// A secret, and where it may go.
#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewSecret {
    /// Its value, which no route returns.
    #[schema(value_type = String, min_length = 1, max_length = 16384)]
    pub value: Secret,
    /// Each `HOST` or `HOST:PORT`.
    #[schema(value_type = Vec<String>, min_items = 1, max_items = 32)]
    pub hosts: Vec<Pattern>,
    /// How it gets there: through the proxy by default.
    #[serde(default)]
    pub mode: Mode,
    /// The header that the proxy puts it in: `Authorization` by default.
    pub header: Option<String>,
    /// Or the field of a body.
    pub field: Option<Field>,
}

/// A secret, without its value.
#[derive(Debug, Serialize, ToSchema)]
pub struct SecretSummary {
    /// Its name.
    pub name: String,
    /// What a sandbox writes instead of it.
    pub placeholder: String,
    /// Where its value is: `stored`, `file` or `vault`.
    pub source: &'static str,
    /// Where it may go.
    #[serde(flatten)]
    pub binding: Binding,
}

/// Which audit records. Every parameter that is given must match.
#[derive(Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct AuditQuery {
    /// The hash of a payload; for a run, of its code.
    pub payload_sha256: Option<String>,
    /// A session.
    pub session_id: Option<String>,
    /// A run.
    pub run_id: Option<String>,
    /// A kernel.
    pub kernel_id: Option<String>,
    /// A request.
    pub request_id: Option<String>,
    /// A record's own hash.
    pub hash: Option<String>,
    /// A kind of record.
    pub r#type: Option<String>,
    /// The id of a key.
    pub actor: Option<String>,
    /// From this time on.
    #[param(value_type = Option<String>, format = DateTime)]
    pub since: Option<Timestamp>,
    /// Before this time.
    #[param(value_type = Option<String>, format = DateTime)]
    pub until: Option<Timestamp>,
    /// For the administrator, who otherwise gets all tenants' records: one tenant.
    pub tenant: Option<String>,
    /// The most entries of a page: 100 by default.
    #[param(minimum = 1, maximum = 1000)]
    pub limit: Option<u32>,
    /// The `next_cursor` of the page before.
    pub cursor: Option<String>,
}

/// One audit record. `docs/audit.md` lists each type's further fields.
#[derive(Debug, Serialize, ToSchema)]
#[schema(value_type = Object)]
pub struct AuditRecord(pub serde_json::Value);

/// What an erasure has done.
#[derive(Debug, Serialize, ToSchema)]
pub struct Erased {
    /// How many payloads are gone.
    pub erased: usize,
}

/// What to do again.
#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewReplay {
    /// The id of a run or a session.
    pub id: String,
    /// Goes ahead even if the image or the limits are no longer those of the record.
    #[serde(default)]
    pub force: bool,
}

/// How a replay has gone.
#[derive(Debug, Default, Serialize, ToSchema)]
pub struct Replay {
    /// The id of the new run or session.
    pub id: String,
    /// How many runs, or calls of actions, were done again.
    pub steps: usize,
    /// Empty if all came out the same.
    pub differences: Vec<Difference>,
    /// What could not be done as it was.
    pub notes: Vec<String>,
}

/// One way in which a replay differs.
#[derive(Debug, Serialize, ToSchema)]
pub struct Difference {
    /// The step, counted from 1.
    pub step: usize,
    /// What that step was.
    pub action: String,
    /// What differs, such as `stdout` or `title`.
    pub what: String,
    /// A unified diff, from the record to the replay.
    pub diff: String,
}
