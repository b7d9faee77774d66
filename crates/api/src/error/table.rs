//! Gives each error its code, HTTP status and rule.

use super::Error;
use crate::EndReason;
use crate::page::{self, CallError};

/// How the API reports an error.
#[derive(Clone, Copy, Debug)]
pub struct ErrorClass {
    /// The stable name of the error.
    pub code: &'static str,
    /// The HTTP status.
    pub status: u16,
    /// The rule or limit that refused the request, if one did.
    pub rule: Option<&'static str>,
}

const fn class(status: u16, code: &'static str) -> ErrorClass {
    ErrorClass { code, status, rule: None }
}

impl ErrorClass {
    const fn by(self, rule: &'static str) -> Self {
        Self { rule: Some(rule), ..self }
    }
}

impl Error {
    /// Returns how the API reports this error.
    pub fn class(&self) -> ErrorClass {
        use Error::*;
        match self {
            Invalid(_) => class(400, "invalid_request"),
            Browser(CallError::Refused(_)) => class(400, "browser_error"),
            Unauthorized => class(401, "unauthorized"),
            KeyInvalid(_) => class(401, "unauthorized").by("access.key"),
            Forbidden => class(403, "forbidden").by("access.session_token"),
            Refused { rule, .. } => class(403, "forbidden").by(rule),
            LinkExpired => class(403, "link_expired").by("access.link"),
            NoControl(_) => class(403, "no_control").by("access.link"),
            TierRefused(_) => class(403, "tier_refused").by("exec.tier"),
            Denied(denial) => class(403, "network_denied").by(denial.rule),
            NotFound => class(404, "session_not_found"),
            NoSuchFile(_) => class(404, "file_not_found"),
            NoContent(_) | Unknown(_) => class(404, "not_found"),
            AlreadyRequested => class(409, "already_requested"),
            KernelBusy => class(409, "kernel_busy"),
            KernelPaused => class(409, "kernel_paused"),
            SessionPaused => class(409, "session_paused"),
            NotReplayable(_) => class(409, "not_replayable"),
            Ended(EndReason::RolledBack) => class(409, "rolled_back"),
            Ended(_) => class(410, "session_ended"),
            KernelEnded => class(410, "kernel_ended"),
            KernelEndedAt(rule) => class(410, "kernel_ended").by(rule),
            OverQuota { .. } => class(413, "over_quota").by("files.quota_mb"),
            OverSavedQuota(_) => class(413, "over_quota").by("saved.total_mb"),
            StateTooLarge(_) => class(413, "state_failed").by("limits.state"),
            BrowserUnavailable(_) | NoBrowsers => class(422, "browser_unavailable"),
            UnreadableDocument(_) => class(422, "unreadable_document"),
            LanguageUnavailable { .. } => class(422, "language_unavailable"),
            PlaywrightUnavailable(_) => class(422, "playwright_unavailable"),
            IsolationUnavailable { .. } => {
                class(422, "isolation_unavailable").by("session.min_isolation")
            }
            OverCapacity(_) => class(429, "over_capacity").by("sessions.max"),
            OverMemory => class(429, "over_capacity").by("sessions.memory_mb"),
            TenantOverCapacity(_) => class(429, "over_capacity").by("limits.sessions"),
            RateLimited(_) => class(429, "rate_limited").by("limits.requests_per_s"),
            TooManyClients(_) => class(429, "too_many_clients").by("limits.clients"),
            TooManyLinks(_) => class(429, "too_many_links").by("limits.links"),
            TooManyViewers(_) => class(429, "too_many_viewers").by("viewer.max_viewers"),
            AuditPending => class(500, "audit_pending"),
            Internal(_) => class(500, "internal"),
            Browser(_) => class(502, "browser_error"),
            NotCopied(_) => class(502, "not_copied"),
            StateFailed(_) => class(502, "state_failed"),
            Stream(_) => class(502, "stream_failed").by("limits.frame"),
            AuditUnavailable => class(503, "audit_unavailable"),
            BlobsUnavailable => class(503, "storage_unavailable"),
            DatabaseUnavailable => class(503, "database_unavailable"),
            Draining => class(503, "draining"),
            NodeUnavailable => class(503, "node_unavailable"),
            NotPaused(_) => class(503, "pause_failed"),
            NotResumed(_) => class(503, "resume_failed"),
            StartFailed(_) | InterpreterFailed(_) => class(503, "start_failed"),
            DiskFull => class(507, "disk_full").by("store.reserve_mb"),
            OverPausedQuota(_) => class(507, "over_quota").by("vm.paused_mb"),
            Page(error) => page_class(error),
        }
    }

    /// Returns the stable name of the error.
    pub fn code(&self) -> &'static str {
        self.class().code
    }

    /// Returns the rule or limit that refused the request, if one did.
    pub fn rule(&self) -> Option<&'static str> {
        self.class().rule
    }
}

fn page_class(error: &page::Error) -> ErrorClass {
    use page::Error::*;
    match error {
        Invalid(_) => class(400, "invalid_request"),
        Forbidden { rule, .. } => class(403, "forbidden").by(rule),
        AwaitingApproval(_) => class(409, "awaiting_approval"),
        AwaitingServer(_) => class(409, "awaiting_server"),
        Busy => class(409, "session_busy"),
        Crashed => class(409, "page_crashed"),
        DialogOpen(_) => class(409, "dialog_open"),
        HumanInControl => class(409, "human_in_control").by("session.control"),
        NotActionable(_) => class(409, "not_actionable"),
        NothingToAnswer(_) => class(409, "nothing_to_answer"),
        StaleCursor => class(409, "stale_cursor"),
        StaleRef(_) => class(409, "stale_ref"),
        TabClosed => class(409, "tab_closed"),
        Timeout(_) => class(409, "timeout"),
        Unresponsive(_) => class(409, "page_unresponsive"),
        Script(_) => class(422, "script_error"),
        Browser(_) => class(502, "browser_error"),
        Navigation { .. } => class(502, "navigation_failed"),
    }
}

impl page::Error {
    /// Returns the stable name of the error.
    pub fn code(&self) -> &'static str {
        page_class(self).code
    }

    /// Returns the rule that refused the action, if one did.
    pub fn rule(&self) -> Option<&'static str> {
        page_class(self).rule
    }
}
