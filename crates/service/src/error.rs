//! What can go wrong with a request, in words for the client.

use glovebox_browser::CallError;
use glovebox_policy::Isolation;

use crate::model::{Browser, EndReason};

/// Why a request failed. Its text says what to do next.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// No key or token, or not a valid one.
    #[error("send a valid API key or session token, as `Authorization: Bearer` or as `?token=`")]
    Unauthorized,
    /// A session's token was used for something else.
    #[error(
        "a session's token opens that session alone, and a link only its viewer; use an API key"
    )]
    Forbidden,
    /// The key no longer stands.
    #[error("this key {0}; ask the administrator for another")]
    Lapsed(&'static str),
    /// The key's scopes or the policy do not allow it.
    #[error("{detail}")]
    Refused {
        /// The rule.
        rule: &'static str,
        /// Why, and what to do.
        detail: String,
    },
    /// The tenant sends too many requests.
    #[error("this tenant may send {0} requests a second; slow down")]
    RateLimited(u32),
    /// The tenant has all the places that it may.
    #[error("this tenant may have {0} sessions, runs and kernels at once; end one first")]
    OverShare(u32),
    /// The audit log cannot be written.
    #[error("the audit log cannot be written, so no work is taken; the server's log says why")]
    AuditUnavailable,
    /// PostgreSQL is out of this node's reach.
    #[error("this node cannot reach the database; try again")]
    DatabaseUnavailable,
    /// The same of blob storage.
    #[error("blob storage has failed; try again later. The server's log says why")]
    BlobsUnavailable,
    /// The node that has what was asked for is out of reach.
    #[error(
        "the node that has it does not answer, so the request may or may not have been carried out; try again"
    )]
    NodeUnavailable,
    /// The record is not enough to do it again.
    #[error("it cannot be replayed: {0}")]
    NotReplayable(String),
    /// The viewer's link has expired or been revoked.
    #[error("this link has expired or been revoked; ask for a new one")]
    LinkExpired,
    /// The viewer may not do that.
    #[error("{0}")]
    NoControl(&'static str),
    /// A person has been asked for already.
    #[error("an earlier request_human is still waiting in this session")]
    AlreadyRequested,
    /// The session has too many viewers.
    #[error("the session already has {0} viewers; close one, or raise viewer.max_viewers")]
    TooManyViewers(usize),
    /// The session has too many links.
    #[error("the session already has {0} links; revoke one first")]
    TooManyLinks(usize),
    /// The session has no recording, or no thumbnail.
    #[error("{0}")]
    NoMedia(&'static str),
    /// There is no such run, kernel or tool.
    #[error("there is no such {0}")]
    Unknown(&'static str),
    /// The request is for more than the operator allows.
    #[error("{0}")]
    TooLoose(String),
    /// The language's interpreter is not installed.
    #[error("{0} is not installed on the server, which needs {path}", path = glovebox_exec::program(*.0))]
    LanguageUnavailable(glovebox_policy::review::Language),
    /// No interpreter could be started.
    #[error("the interpreter did not start: {0}")]
    InterpreterFailed(#[from] glovebox_exec::StartError),
    /// The kernel runs other code.
    #[error("the kernel is still running earlier code; wait for that, or interrupt it")]
    KernelBusy,
    /// The kernel has ended.
    #[error("the kernel has ended; create a new one")]
    KernelEnded,
    /// The kernel has ended at the limit that this rule sets.
    #[error("the kernel has ended at the limit {0}; create a new one")]
    KernelEndedAt(&'static str),
    /// The session, or the kernel, is paused.
    #[error("the {0} is paused; resume it first")]
    Paused(&'static str),
    /// It could not be paused.
    #[error("it could not be paused: {0}")]
    NotPaused(String),
    /// It could not be resumed.
    #[error("it could not be resumed: {0}")]
    NotResumed(String),
    /// Paused machines would take more than this many MiB.
    #[error("paused machines may take {0} MiB of disk; resume or end one, or raise vm.paused_mb")]
    OverPaused(u64),
    /// The video cannot go on.
    #[error("the video has stopped: {0}")]
    Stream(#[from] glovebox_stream::Error),
    /// The request is malformed or out of bounds.
    #[error("{0}")]
    Invalid(String),
    /// There is no such session.
    #[error("there is no such session; `GET /v1/sessions` lists them")]
    NotFound,
    /// The session has ended.
    #[error("{}", match .0 {
        EndReason::RolledBack => "the session was rolled back meanwhile; try again".into(),
        reason => format!("the session has ended ({reason}); create a new one"),
    })]
    Ended(EndReason),
    /// The request demands more isolation than the backend gives.
    #[error("this server isolates at the level {have}, below the {wanted} asked for")]
    IsolationUnavailable {
        /// What the request demands.
        wanted: Isolation,
        /// What the backend gives.
        have: Isolation,
    },
    /// That browser is not installed.
    #[error("the {0} browser is not installed on the server")]
    BrowserUnavailable(Browser),
    /// The server has only the `process` isolation.
    #[error("this server runs only code: a browser needs a jail, which its host cannot make")]
    NoBrowsers,
    /// Every place is taken, and the wait was too long.
    #[error(
        "all {0} places for sessions, runs and kernels are in use; end one, try again later, or raise --max-sessions"
    )]
    OverCapacity(usize),
    /// The host, or all sandboxes together, have too little memory left.
    #[error(
        "the server has too little memory left for another sandbox; end a session, run or kernel, or try again later"
    )]
    OverMemory,
    /// The session has too many CDP connections.
    #[error("the session already has {0} CDP connections; close one first")]
    TooManyClients(usize),
    /// The server is shutting down.
    #[error("the server is shutting down and takes no new sessions; try again later")]
    Draining,
    /// No browser could be started.
    #[error("the browser did not start: {0}")]
    StartFailed(String),
    /// The browser did not carry out a command.
    #[error(transparent)]
    Browser(#[from] CallError),
    /// A snapshot or an action failed.
    #[error(transparent)]
    Page(#[from] glovebox_browser::page::Error),
    /// A network rule refused the page that an action asked for.
    #[error("{}:{} is denied by the rule {} ({})", .0.host, .0.port, .0.rule, .0.request_id)]
    Denied(crate::model::Denial),
    /// The session has no such file.
    #[error("the session has no file {:?}; put it there first, or list its files", .0.as_str())]
    NoSuchFile(crate::FilePath),
    /// The session's files would be too many or too large.
    #[error(
        "a session's files may be {files} and {megabytes} MiB at most; delete some, or raise files.quota_mb"
    )]
    OverQuota {
        /// The limit on their size.
        megabytes: u64,
        /// The limit on their number.
        files: usize,
    },
    /// The tenant's profiles and checkpoints would be too many or too large.
    #[error("a tenant may keep {0}; delete some profiles or checkpoints")]
    OverSaved(String),
    /// The browser's state could not be read or put back.
    #[error(transparent)]
    State(#[from] glovebox_browser::jar::Error),
    /// The host has no room for a file.
    #[error("the server's disk is full, but for what is kept for the audit log; delete some files")]
    DiskFull,
    /// A file could not be copied into or out of the sandbox.
    #[error("it could not be copied between the sandbox and the host: {0}")]
    NotCopied(String),
    /// The server's own fault. The cause is for the log.
    #[error("the server failed; its log has the cause under this request id")]
    Internal(#[source] Box<dyn std::error::Error + Send + Sync>),
}

impl Error {
    /// The stable name of the error.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Unauthorized | Self::Lapsed(_) => "unauthorized",
            Self::Forbidden | Self::Refused { .. } => "forbidden",
            Self::RateLimited(_) => "rate_limited",
            Self::AuditUnavailable => "audit_unavailable",
            Self::DatabaseUnavailable => "database_unavailable",
            Self::BlobsUnavailable => "storage_unavailable",
            Self::NodeUnavailable => "node_unavailable",
            Self::NotReplayable(_) => "not_replayable",
            Self::LinkExpired => "link_expired",
            Self::NoControl(_) => "no_control",
            Self::AlreadyRequested => "already_requested",
            Self::TooManyViewers(_) => "too_many_viewers",
            Self::TooManyLinks(_) => "too_many_links",
            Self::NoMedia(_) | Self::Unknown(_) => "not_found",
            Self::TooLoose(_) => "tier_refused",
            Self::LanguageUnavailable(_) => "language_unavailable",
            Self::InterpreterFailed(_) => "start_failed",
            Self::KernelBusy => "kernel_busy",
            Self::KernelEnded | Self::KernelEndedAt(_) => "kernel_ended",
            Self::Paused("kernel") => "kernel_paused",
            Self::Paused(_) => "session_paused",
            Self::NotPaused(_) => "pause_failed",
            Self::NotResumed(_) => "resume_failed",
            Self::Stream(_) => "stream_failed",
            Self::Invalid(_) => "invalid_request",
            Self::NotFound => "session_not_found",
            Self::Ended(EndReason::RolledBack) => "rolled_back",
            Self::Ended(_) => "session_ended",
            Self::IsolationUnavailable { .. } => "isolation_unavailable",
            Self::OverCapacity(_) | Self::OverShare(_) | Self::OverMemory => "over_capacity",
            Self::BrowserUnavailable(_) | Self::NoBrowsers => "browser_unavailable",
            Self::TooManyClients(_) => "too_many_clients",
            Self::Draining => "draining",
            Self::StartFailed(_) => "start_failed",
            Self::Browser(_) => "browser_error",
            Self::Page(error) => error.code(),
            Self::Denied(_) => "network_denied",
            Self::NoSuchFile(_) => "file_not_found",
            Self::OverQuota { .. } | Self::OverSaved(_) | Self::OverPaused(_) => "over_quota",
            Self::State(_) => "state_failed",
            Self::DiskFull => "disk_full",
            Self::NotCopied(_) => "not_copied",
            Self::Internal(_) => "internal",
        }
    }

    /// The rule that refused, where a policy did.
    pub fn rule(&self) -> Option<&'static str> {
        match self {
            Self::Forbidden => Some("access.session_token"),
            Self::Lapsed(_) => Some("access.key"),
            Self::Refused { rule, .. } => Some(rule),
            Self::RateLimited(_) => Some("limits.requests_per_s"),
            Self::OverShare(_) => Some("limits.sessions"),
            Self::IsolationUnavailable { .. } => Some("session.min_isolation"),
            Self::OverCapacity(_) => Some("sessions.max"),
            Self::OverMemory => Some(glovebox_sandbox::memory::RULE),
            Self::KernelEndedAt(rule) => Some(rule),
            Self::DiskFull => Some("store.reserve_mb"),
            Self::LinkExpired | Self::NoControl(_) => Some("access.link"),
            Self::Page(error) => error.rule(),
            Self::TooManyViewers(_) => Some("viewer.max_viewers"),
            Self::TooManyLinks(_) => Some("limits.links"),
            Self::Stream(_) => Some("limits.frame"),
            Self::TooLoose(_) => Some("exec.tier"),
            Self::TooManyClients(_) => Some("limits.clients"),
            Self::OverQuota { .. } => Some("files.quota_mb"),
            Self::OverSaved(_) => Some("saved.total_mb"),
            Self::OverPaused(_) => Some("vm.paused_mb"),
            Self::State(glovebox_browser::jar::Error::TooLarge) => Some("limits.state"),
            Self::Denied(denial) => Some(denial.rule),
            _ => None,
        }
    }

    /// Whether it refuses new work for a reason that another node may not have.
    pub fn is_particular(&self) -> bool {
        matches!(
            self,
            Self::OverCapacity(_)
                | Self::OverMemory
                | Self::Draining
                | Self::IsolationUnavailable { .. }
                | Self::NoBrowsers
                | Self::BrowserUnavailable(_)
                | Self::LanguageUnavailable(_)
        )
    }

    pub(crate) fn internal(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::Internal(cause.into())
    }

    pub(crate) fn not_copied(cause: impl ToString) -> Self {
        Self::NotCopied(cause.to_string())
    }
}

impl From<glovebox_store::Error> for Error {
    fn from(error: glovebox_store::Error) -> Self {
        use glovebox_store::Error::{Blobs, Fenced, Unavailable};
        let (known, cause) = match error {
            Unavailable(_) | Fenced => (Self::DatabaseUnavailable, error),
            Blobs(_) => (Self::BlobsUnavailable, error),
            other => return Self::internal(other),
        };
        tracing::warn!(%cause, "the store has failed");
        known
    }
}
