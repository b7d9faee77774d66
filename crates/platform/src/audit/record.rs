//! Every kind of audit record, and its fields. `docs/audit.md` describes them for users.

#![expect(missing_docs, reason = "docs/audit.md describes each record and field")]

use std::collections::{BTreeMap, BTreeSet};

use glovebox_api::approvals::ApprovalState;
use glovebox_api::code::ErrorType;
use glovebox_api::security::{Credential, KeyScope};
use glovebox_api::{EndReason, Link, LinkAccess, RequestId, Start};
use glovebox_policy::Isolation;
use glovebox_policy::review::Language;
use glovebox_policy::secrets::{Binding, Mode};
use glovebox_policy::tiers::Level;
use glovebox_store::audit::NewRecord;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// The `actor` of what the server does by itself.
pub(super) const SERVER: &str = "server";

/// Who acts, and on what. A paused sandbox's record stores it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Subject {
    pub actor: String,
    pub credential: Option<Credential>,
    pub session_id: Option<String>,
    pub run_id: Option<String>,
    pub kernel_id: Option<String>,
    pub tool: Option<String>,
}

/// What happened. Fields that are `None` are left out of the stored record.
#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Record<'a> {
    // A session's life.
    SessionStarted(SessionStarted<'a>),
    SessionPaused {
        usage: Option<Value>,
    },
    SessionResumed,
    SessionEnded {
        end_reason: EndReason,
        usage: Option<Value>,
        left_out: Option<u64>,
        hosts: Vec<String>,
    },
    ClientConnected,
    TunnelOpened {
        addresses: &'a [String],
    },
    TunnelClosed {
        hosts: &'a [String],
    },
    ClientDropped {
        rule: &'a str,
        detail: &'a str,
    },
    ResourceLimit {
        rule: &'a str,
        detail: &'a str,
        count: u64,
    },

    // Acting in a browser, and reading from it.
    Action {
        actions: &'a [Value],
        error: Option<&'a str>,
        rule: Option<&'a str>,
        took_ms: u64,
    },
    CdpAction {
        action: &'a str,
        via: &'a str,
        error: Option<&'a str>,
    },
    TabOpened,
    TabActivated,
    TabClosed,
    Snapshot,
    SnapshotContinued,
    ScreenshotTaken,
    PdfPrinted,
    DocumentFetched {
        size: u64,
    },
    ConsoleRead,
    RequestsRead,
    StorageRead,

    // Files.
    FileRead {
        size: u64,
    },
    FileWritten {
        size: u64,
    },
    FileDeleted,
    DownloadSaved {
        size: u64,
    },
    DownloadFailed {
        rule: Option<&'a str>,
        detail: &'a str,
    },

    // People.
    LinkCreated(LinkDetails<'a>),
    LinkExtended(LinkDetails<'a>),
    LinkRevoked(LinkDetails<'a>),
    LinksRead,
    ViewerOpened {
        link: &'a str,
    },
    HumanRequested,
    ControlTaken {
        link: &'a str,
    },
    ControlReleased {
        link: &'a str,
        handed_back: bool,
    },
    ThumbnailRead,
    RecordingRead,
    RecordingDeleted,

    // Scopes and approvals.
    ScopeNarrowed,
    ScopeWouldStop {
        host: &'a str,
        port: u16,
        rule: &'a str,
        detail: &'a str,
    },
    ApprovalRequested {
        approval_id: &'a str,
        rule: &'a str,
    },
    ApprovalEnded {
        approval_id: &'a str,
        state: ApprovalState,
    },
    WebhookFailed {
        event: &'a str,
        webhook_id: &'a str,
        detail: &'a str,
    },

    // Profiles and checkpoints.
    ProfileSaved {
        name: &'a str,
        version: u32,
    },
    ProfileNotSaved {
        name: &'a str,
        rule: Option<&'a str>,
        detail: &'a str,
    },
    ProfileImported {
        name: &'a str,
    },
    ProfileExported {
        name: &'a str,
        version: u32,
    },
    ProfileDeleted {
        name: &'a str,
    },
    CheckpointCreated {
        checkpoint_id: &'a str,
        size: u64,
    },
    CheckpointDeleted {
        checkpoint_id: &'a str,
    },
    RolledBack {
        checkpoint_id: &'a str,
    },

    // Extensions.
    ExtensionStored {
        extension_id: &'a str,
        size: u64,
    },
    ExtensionDeleted {
        extension_id: &'a str,
    },

    // Code.
    RunStarted {
        #[serde(flatten)]
        sandbox: SandboxDetails,
        start_ms: Option<u64>,
        payload_sha256: String,
        arguments_sha256: Option<String>,
        replay_of: Option<&'a str>,
        secrets: &'a [String],
    },
    RunEnded(RunEnded<'a>),
    RunRead,
    RunCancelled,
    KernelStarted(SandboxDetails),
    KernelPaused,
    KernelResumed,
    KernelInterrupted,
    KernelDeleted,
    KernelEnded {
        rule: Option<&'a str>,
    },
    ToolDeclared {
        tool: &'a str,
        payload_sha256: String,
        secrets: &'a [String],
    },
    ToolDeleted {
        tool: &'a str,
    },

    // Keys, secrets and the policy.
    KeyCreated(KeyDetails),
    KeyRevoked(KeyDetails),
    SecretStored {
        name: &'a str,
        #[serde(flatten)]
        binding: &'a Binding,
    },
    SecretDeleted {
        name: &'a str,
    },
    SecretUsed {
        name: &'a str,
        host: &'a str,
        port: u16,
        mode: Mode,
    },
    PolicyApplied {
        sha256: Option<&'a str>,
    },
    PolicyRefused {
        sha256: Option<&'a str>,
        detail: &'a str,
    },
    RequestDenied {
        rule: &'a str,
        route: &'a str,
        session_id: Option<&'a str>,
    },
    NetworkDenied {
        host: &'a str,
        port: u16,
        rule: &'a str,
        detail: Option<&'a str>,
    },

    // The log itself.
    AuditExported {
        of_tenant: Option<&'a str>,
    },
    AuditVerified {
        of_tenant: Option<&'a str>,
        ok: bool,
        count: u64,
    },
    AuditInterrupted {
        detail: String,
    },
    PayloadRead {
        of_hash: &'a str,
    },
    PayloadsErased {
        count: usize,
        rule: Option<&'a str>,
        of_hashes: Option<Vec<&'a str>>,
    },
    RecordsExpired {
        of_node: &'a str,
        through: i64,
    },
    RecordsLost {
        count: u64,
    },
    Replayed {
        force: bool,
    },
}

/// What a sandbox ran on. A replay must have the same, unless it is forced.
#[derive(Clone, Serialize)]
pub struct Basis {
    pub isolation: Isolation,
    pub image: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub browser: Option<String>,
    pub limits: Value,
}

#[derive(Serialize)]
pub struct SessionStarted<'a> {
    pub basis: Basis,
    pub backend: &'a str,
    pub start: Start,
    pub start_ms: u64,
    pub secrets: &'a [String],
    pub profile: Option<&'a str>,
    pub checkpoint_id: Option<&'a str>,
}

/// The sandbox of a run or a kernel. A run that its review refused has no `start` and no `basis`.
#[derive(Serialize)]
pub struct SandboxDetails {
    pub language: Language,
    pub tier: Level,
    pub fell_back_from: Option<Isolation>,
    pub start: Option<Start>,
    pub basis: Option<Basis>,
}

#[derive(Serialize)]
pub struct RunEnded<'a> {
    pub success: bool,
    pub exit_code: Option<i32>,
    pub error_type: Option<ErrorType>,
    pub rule: Option<&'a str>,
    pub took_ms: u64,
    pub denied_syscalls: Option<&'a BTreeMap<String, u64>>,
    pub usage: Option<Value>,
    pub left_out: Option<u64>,
    pub stopped: Option<bool>,
}

#[derive(Serialize)]
pub struct LinkDetails<'a> {
    link: &'a str,
    access: LinkAccess,
    expires_at: Timestamp,
}

impl<'a> From<&'a Link> for LinkDetails<'a> {
    fn from(link: &'a Link) -> Self {
        Self { link: &link.id, access: link.access, expires_at: link.expires_at }
    }
}

#[derive(Serialize)]
pub struct KeyDetails {
    pub key_id: String,
    pub name: String,
    pub scopes: BTreeSet<KeyScope>,
    pub expires_at: Option<Timestamp>,
}

impl Record<'_> {
    /// The record as it is stored: one flat object, in which its own fields override the subject's.
    pub(super) fn stored(&self, tenant: &str, subject: &Subject, id: &RequestId) -> NewRecord {
        let when = json!({"time": format_time(Timestamp::now()), "request_id": id.to_string()});
        let objects =
            [when, json!(subject), json!(self)].into_iter().filter_map(|part| match part {
                Value::Object(fields) => Some(fields),
                _ => None,
            });
        let fields = objects.flatten().filter(|(_, value)| !value.is_null()).collect();
        NewRecord { tenant: tenant.into(), fields, payload: None, new_session: None }
    }
}

/// Writes a time as records do, so that it sorts as text.
pub fn format_time(time: Timestamp) -> String {
    format!("{time:.3}")
}
