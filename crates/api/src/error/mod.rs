//! Defines every error that a request can get, with its text for the client. [`table`] gives each
//! error its code, status and rule.

mod table;

use std::fmt::Display;
use std::ops::RangeInclusive;

use glovebox_policy::Isolation;
use glovebox_policy::review::Language;

pub use self::table::ErrorClass;
use crate::page::{self, CallError};
use crate::{BrowserKind, Denial, EndReason};

/// Why a request failed. Its text says what to do next.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A file could not be read as a PDF, a workbook or a Word document.
    #[error("the document cannot be read: {0}")]
    UnreadableDocument(String),
    /// The request has no valid key or token.
    #[error("send a valid API key or session token, as `Authorization: Bearer` or as `?token=`")]
    Unauthorized,
    /// A session's token was used for something other than that session.
    #[error(
        "a session's token opens that session alone, and a link only its viewer; use an API key"
    )]
    Forbidden,
    /// The key has expired or is no longer valid.
    #[error("this key {0}; ask the administrator for another")]
    KeyInvalid(&'static str),
    /// The key's scopes or the policy do not allow the request.
    #[error("{detail}")]
    Refused {
        /// The name of the rule that refused.
        rule: &'static str,
        /// The reason, and what to do about it.
        detail: String,
    },
    /// The tenant sends too many requests.
    #[error("this tenant may send {0} requests a second; slow down")]
    RateLimited(u32),
    /// The tenant is using all of its slots.
    #[error("this tenant may have {0} sessions, runs and kernels at once; end one first")]
    TenantOverCapacity(u32),
    /// The audit log cannot be written.
    #[error("the audit log cannot be written, so no work is taken; the server's log says why")]
    AuditUnavailable,
    /// The request has had its effect, but its audit record is still waiting to be written.
    #[error(
        "the request was carried out, but its result is withheld because the audit log cannot be written; do not repeat it"
    )]
    AuditPending,
    /// PostgreSQL is out of this node's reach.
    #[error("this node cannot reach the database; try again")]
    DatabaseUnavailable,
    /// Blob storage is down or out of reach.
    #[error("blob storage has failed; try again later. The server's log says why")]
    BlobsUnavailable,
    /// The node that has what was asked for is out of reach.
    #[error(
        "the node that has it does not answer, so the request may or may not have been carried out; try again"
    )]
    NodeUnavailable,
    /// The audit log does not hold enough for a replay.
    #[error("it cannot be replayed: {0}")]
    NotReplayable(String),
    /// The viewer's link has expired or been revoked.
    #[error("this link has expired or been revoked; ask for a new one")]
    LinkExpired,
    /// The viewer lacks the control that the request needs.
    #[error("{0}")]
    NoControl(&'static str),
    /// An earlier request for a person is still waiting.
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
    NoContent(&'static str),
    /// There is no such run, kernel or tool.
    #[error("there is no such {0}")]
    Unknown(&'static str),
    /// The request is for more than the operator allows.
    #[error("{0}")]
    TierRefused(String),
    /// The language's interpreter is not installed.
    #[error("{language} is not installed on the server, which needs {program}")]
    LanguageUnavailable {
        /// The language that was asked for.
        language: Language,
        /// The path of the missing interpreter.
        program: &'static str,
    },
    /// No installed driver suits the client. The text has the version to add, if the client named one.
    #[error(
        "this server has no driver for this version of Playwright; its operator can install one with `{}`",
        format!("glovebox playwright add {}", .0).trim_end()
    )]
    PlaywrightUnavailable(String),
    /// No interpreter could be started.
    #[error("the interpreter did not start: {0}")]
    InterpreterFailed(String),
    /// The kernel is still running other code.
    #[error("the kernel is still running earlier code; wait for that, or interrupt it")]
    KernelBusy,
    /// The kernel has ended.
    #[error("the kernel has ended; create a new one")]
    KernelEnded,
    /// The kernel has ended at the limit that this rule sets.
    #[error("the kernel has ended at the limit {0}; create a new one")]
    KernelEndedAt(&'static str),
    /// The session is paused, and using it does not resume it.
    #[error("the session is paused; resume it first")]
    SessionPaused,
    /// The kernel is paused, and using it does not resume it.
    #[error("the kernel is paused; resume it first")]
    KernelPaused,
    /// The session or kernel could not be paused.
    #[error("it could not be paused: {0}")]
    NotPaused(String),
    /// The session or kernel could not be resumed.
    #[error("it could not be resumed: {0}")]
    NotResumed(String),
    /// Paused machines would take more than this many MiB.
    #[error("paused machines may take {0} MiB of disk; resume or end one, or raise vm.paused_mb")]
    OverPausedQuota(u64),
    /// The video cannot go on.
    #[error("the video has stopped: {0}")]
    Stream(String),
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
        /// The isolation that the request demands.
        wanted: Isolation,
        /// The isolation that the backend gives.
        have: Isolation,
    },
    /// That browser is not installed.
    #[error("the {0} browser is not installed on the server")]
    BrowserUnavailable(BrowserKind),
    /// The server has only the `process` isolation.
    #[error("this server runs only code: a browser needs a jail, which its host cannot make")]
    NoBrowsers,
    /// Every slot is in use, and none became free in time.
    #[error(
        "all {0} slots for sessions, runs and kernels are in use; end one, try again later, or raise --max-sessions"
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
    Page(#[from] page::Error),
    /// A network rule refused the page that an action asked for.
    #[error(
        "{}:{} is denied by the rule {} ({}). {}",
        .0.host, .0.port, .0.rule, .0.request_id, .0.advice.as_ref().unwrap_or(&.0.detail)
    )]
    Denied(Box<Denial>),
    /// The session has no such file.
    #[error("the session has no file {0:?}; put it there first, or list its files")]
    NoSuchFile(String),
    /// The session's files would be too many or too large.
    #[error(
        "a session's files may be {files} and {megabytes} MiB at most; delete some, or raise files.quota_mb"
    )]
    OverQuota {
        /// The limit on the files' total size, in MiB.
        megabytes: u64,
        /// The limit on the number of files.
        files: usize,
    },
    /// The tenant's profiles and checkpoints would be too many or too large.
    #[error("a tenant may keep {0}; delete some profiles or checkpoints")]
    OverSavedQuota(String),
    /// The browser's storage is too large to be saved.
    #[error("{0}")]
    StateTooLarge(String),
    /// The browser's storage could not be read or put back.
    #[error("{0}")]
    StateFailed(String),
    /// The host has no room for a file.
    #[error("the server's disk is full, but for what is kept for the audit log; delete some files")]
    DiskFull,
    /// A file could not be copied into or out of the sandbox.
    #[error("it could not be copied between the sandbox and the host: {0}")]
    NotCopied(String),
    /// The server itself failed. The cause goes only to the log.
    #[error("the server failed; its log has the cause under this request id")]
    Internal(#[source] Box<dyn std::error::Error + Send + Sync>),
}

impl Error {
    /// Whether new work was refused for a reason that another node of a fleet may not have.
    pub fn may_retry_elsewhere(&self) -> bool {
        matches!(
            self,
            Self::OverCapacity(_)
                | Self::OverMemory
                | Self::Draining
                | Self::IsolationUnavailable { .. }
                | Self::NoBrowsers
                | Self::BrowserUnavailable(_)
                | Self::LanguageUnavailable { .. }
                | Self::PlaywrightUnavailable(_)
        )
    }

    /// Wraps a fault of the server's own.
    pub fn internal(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::Internal(cause.into())
    }

    /// Wraps a failure to copy a file into or out of a sandbox.
    pub fn not_copied(cause: impl ToString) -> Self {
        Self::NotCopied(cause.to_string())
    }
}

/// Returns `value`, or an error that names the option if it is outside `range`.
pub fn check_range<T: PartialOrd + Display>(
    name: &str,
    value: T,
    range: RangeInclusive<T>,
) -> Result<T, Error> {
    if range.contains(&value) {
        return Ok(value);
    }
    let (low, high) = range.into_inner();
    Err(Error::Invalid(format!("{name} must be from {low} to {high}, not {value}")))
}
