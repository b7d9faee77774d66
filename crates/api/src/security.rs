//! Defines the requests and responses for keys, secrets, the audit log and replays.

use std::collections::BTreeSet;
use std::fmt;

use glovebox_policy::network::Pattern;
use glovebox_policy::scope::Method;
use glovebox_policy::secrets::{Binding, Field, Mode, Secret};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

/// A permission that an API key can have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum KeyScope {
    /// Create, watch and drive the tenant's sessions.
    Sessions,
    /// Connect to the tenant's sessions over CDP.
    Cdp,
    /// Run code, use kernels and call tools.
    Exec,
    /// See the requests that wait for approval, and answer them. No agent may have this.
    Approve,
    /// Declare and delete tools.
    Tools,
    /// Store and delete secrets.
    Secrets,
    /// Import, export and delete profiles.
    Profiles,
    /// Read the audit log.
    Audit,
    /// Read the audit log's payloads, and replay them.
    AuditPayloads,
    /// Erase the audit log's payloads.
    AuditErase,
    /// Read the whole server's metrics.
    Metrics,
}

impl KeyScope {
    /// Every scope.
    pub const ALL: [Self; 11] = [
        Self::Sessions,
        Self::Cdp,
        Self::Exec,
        Self::Approve,
        Self::Tools,
        Self::Secrets,
        Self::Profiles,
        Self::Audit,
        Self::AuditPayloads,
        Self::AuditErase,
        Self::Metrics,
    ];
}

impl fmt::Display for KeyScope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The kind of credential that a request came with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Credential {
    /// An API key.
    Key,
    /// The token in a session's `cdp_url`, which its agent holds.
    SessionToken,
    /// The token of a link to the viewer.
    Link,
    /// The token in a `recording_url`.
    RecordingToken,
}

/// The options of a new API key. Every field is optional.
#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewKey {
    /// The key's tenant, which the policy must define. The default is `default`.
    pub tenant: Option<String>,
    /// A label for the key, of at most 200 characters.
    pub name: Option<String>,
    /// The key's permissions. The default is `sessions`, `cdp` and `exec`.
    #[schema(value_type = Option<Vec<KeyScope>>)]
    pub scopes: Option<BTreeSet<KeyScope>>,
    /// The key's lifetime in seconds. By default it never expires.
    #[schema(minimum = 1)]
    pub expires_in_s: Option<u32>,
}

/// An API key, without the key itself.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ApiKey {
    /// The key's id, which is the `actor` of its audit records.
    pub id: String,
    /// The key's tenant.
    pub tenant: String,
    /// The key's label.
    pub name: String,
    /// The key's permissions.
    pub scopes: BTreeSet<KeyScope>,
    /// When the key was created.
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    /// When the key expires.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub expires_at: Option<Timestamp>,
    /// When the key was revoked.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub revoked_at: Option<Timestamp>,
}

/// Whose an API key is, and what it may do.
#[derive(Debug, Serialize, ToSchema)]
pub struct Identity {
    /// The key's id, which is `admin` for the administrator's key.
    pub id: String,
    /// The key's tenant.
    pub tenant: String,
    /// The key's label.
    pub name: String,
    /// The key's permissions. The administrator's key has all of them.
    pub scopes: BTreeSet<KeyScope>,
    /// When the key expires.
    #[schema(value_type = Option<String>, format = DateTime, required)]
    pub expires_at: Option<Timestamp>,
    /// Whether this is the administrator's key.
    pub is_admin: bool,
    /// Whether both the key's scopes and the policy allow raw CDP.
    pub may_use_cdp: bool,
    /// The tenants that the key can make keys for, by name. Only the administrator's key has any.
    pub managed_tenants: Vec<String>,
}

/// An API key that has just been created.
#[derive(Serialize, ToSchema)]
pub struct IssuedKey {
    /// The key itself, which is never shown again.
    pub key: String,
    /// The key's description.
    #[serde(flatten)]
    pub description: ApiKey,
}

/// A secret to store, with the hosts that it may be sent to.
#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewSecret {
    /// The secret's value, which no route returns.
    #[schema(value_type = String, min_length = 1, max_length = 16384)]
    pub value: Secret,
    /// The hosts that the secret may be sent to, each as `HOST` or `HOST:PORT`.
    #[schema(value_type = Vec<String>, min_items = 1, max_items = 32)]
    pub hosts: Vec<Pattern>,
    /// How the secret is delivered. The default is `proxy`.
    #[serde(default)]
    pub mode: Mode,
    /// The header in which the proxy inserts the secret. The default is `Authorization`.
    pub header: Option<String>,
    /// The body field in which the proxy inserts the secret, instead of a header.
    pub field: Option<Field>,
    /// The methods of the requests that get a header secret, as in a scope's rules. The default is all.
    #[serde(default)]
    #[schema(value_type = Vec<String>, max_items = 64)]
    pub methods: Vec<Method>,
    /// The paths of the requests that get a header secret, as in a scope's rules. The default is all.
    #[serde(default)]
    #[schema(max_items = 64)]
    pub paths: Vec<String>,
    /// With `true`, a typed secret is also typed into sessions whose agent can run scripts, and so can
    /// read it.
    #[serde(default)]
    pub allow_scripts: bool,
}

/// A secret, without its value.
#[derive(Debug, Serialize, ToSchema)]
pub struct SecretSummary {
    /// The secret's name.
    pub name: String,
    /// The text that a sandbox writes in place of the secret's value.
    pub placeholder: String,
    /// Where the value is kept: `stored`, `file` or `vault`.
    pub source: &'static str,
    /// Where and how a secret may be sent.
    #[serde(flatten)]
    pub binding: Binding,
}

/// The filter for audit records. Every parameter that is given must match.
#[derive(Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct AuditQuery {
    /// Matches the SHA-256 of a record's payload. For a run, the payload is its code.
    pub payload_sha256: Option<String>,
    /// Matches the records of this session.
    pub session_id: Option<String>,
    /// Matches the records of this run.
    pub run_id: Option<String>,
    /// Matches the records of this kernel.
    pub kernel_id: Option<String>,
    /// Matches the records of this request.
    pub request_id: Option<String>,
    /// Matches the record that has this hash.
    pub hash: Option<String>,
    /// Matches the records of this type, or of any of up to 64 types that are separated by commas.
    pub r#type: Option<String>,
    /// Matches the denials of connections to this host, and the uses of secrets there.
    pub host: Option<String>,
    /// Matches the records of storing, using and deleting the secret that has this name.
    pub secret: Option<String>,
    /// Matches the records of the API key that has this id.
    pub actor: Option<String>,
    /// Matches the records from this time on.
    #[param(value_type = Option<String>, format = DateTime)]
    pub since: Option<Timestamp>,
    /// Matches the records from before this time.
    #[param(value_type = Option<String>, format = DateTime)]
    pub until: Option<Timestamp>,
    /// Matches the records of this tenant. It is for the administrator, who otherwise gets the
    /// records of all tenants.
    pub tenant: Option<String>,
    /// The maximum number of entries to return. The default is 100.
    #[param(minimum = 1, maximum = 1000)]
    pub limit: Option<u32>,
    /// The `next_cursor` of the previous page.
    pub cursor: Option<String>,
}

/// One audit record. `docs/audit.md` lists each type's further fields.
#[derive(Debug, Serialize, ToSchema)]
#[schema(value_type = Object)]
pub struct AuditRecord(pub serde_json::Value);

/// A request to verify the audit log. Every field is optional.
#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewVerification {
    /// The tenant whose chains to verify. It is for the administrator, who otherwise verifies those of
    /// all tenants.
    pub tenant: Option<String>,
    /// Hashes that were noted earlier, and must still be in the log. Without one, records that were
    /// cut from the end of a chain are not noticed.
    #[serde(default)]
    #[schema(max_items = 1000)]
    pub heads: Vec<String>,
}

/// The result of verifying the audit log.
#[derive(Debug, Serialize, ToSchema)]
pub struct Verification {
    /// Whether every chain is whole.
    pub ok: bool,
    /// The number of records that passed, up to the first that did not.
    pub records: u64,
    /// The chains that were verified. The list is empty unless `ok` is true.
    pub chains: Vec<AuditChain>,
    /// Where the log first breaks, or null if `ok` is true.
    #[schema(required)]
    pub broken: Option<ChainBreak>,
}

/// One tenant's hash chain on one node.
#[derive(Debug, Serialize, ToSchema)]
pub struct AuditChain {
    /// The chain's tenant.
    pub tenant: String,
    /// The chain's node.
    pub node: String,
    /// The `seq` of the chain's oldest record.
    pub first: u64,
    /// The `seq` of the chain's newest record.
    pub last: u64,
    /// The hash of the chain's newest record.
    pub head: String,
}

/// Where the audit log breaks. A field is null if the fault does not show it.
#[derive(Debug, Default, Serialize, ToSchema)]
pub struct ChainBreak {
    /// The broken chain's tenant.
    #[schema(required)]
    pub tenant: Option<String>,
    /// The broken chain's node.
    #[schema(required)]
    pub node: Option<String>,
    /// The `seq` of the first record that does not verify.
    #[schema(required)]
    pub seq: Option<u64>,
    /// The hash that that record claims, by which a search finds it.
    #[schema(required)]
    pub hash: Option<String>,
    /// What is wrong.
    pub detail: String,
}

/// The result of erasing audit payloads.
#[derive(Debug, Serialize, ToSchema)]
pub struct Erased {
    /// The number of payloads that were erased.
    pub erased: usize,
}

/// A request to replay a run or a session.
#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewReplay {
    /// The id of the run or session to replay.
    pub id: String,
    /// Replays even if the image or the limits differ from the recorded ones.
    #[serde(default)]
    pub force: bool,
}

/// The result of a replay.
#[derive(Debug, Default, Serialize, ToSchema)]
pub struct Replay {
    /// The id of the new run or session.
    pub id: String,
    /// The number of runs, or of requests with actions, that were repeated.
    pub steps: usize,
    /// The differences from the recorded results. The list is empty if all results were the same.
    pub differences: Vec<Difference>,
    /// Notes on anything that could not be repeated as it was recorded.
    pub notes: Vec<String>,
}

/// One difference between a replay and its record.
#[derive(Debug, Serialize, ToSchema)]
pub struct Difference {
    /// The step, counted from 1.
    pub step: usize,
    /// A description of the step.
    pub action: String,
    /// The part of the result that differs, such as `stdout` or `title`.
    pub what: String,
    /// A unified diff, from the record to the replay.
    pub diff: String,
}
