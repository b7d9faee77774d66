//! Decides which of a session's events also go to the audit log, and as which record.

use glovebox_api::{EventKind, RequestId};
use glovebox_platform::audit::{AuditContext, AuditThrottle, PendingRecord, Record};
use parking_lot::Mutex;
use serde_json::{Value, json};

/// Audits the events of one session.
pub struct EventAuditor {
    pub context: AuditContext,
    /// Limits the records that pages and viewers cause.
    denials: Mutex<AuditThrottle>,
    /// Limits the records of CDP commands apart, so that a flood of them does not crowd out denials.
    commands: Mutex<AuditThrottle>,
    /// Limits the records of what a scope would have stopped, for the same reason.
    watched: Mutex<AuditThrottle>,
}

impl EventAuditor {
    pub fn new(context: AuditContext) -> Self {
        Self {
            context,
            denials: Mutex::default(),
            commands: Mutex::default(),
            watched: Mutex::default(),
        }
    }

    /// How many records were left out and have not been counted in a later one.
    pub fn take_left_out(&self) -> Option<u64> {
        let counts = [&self.denials, &self.commands, &self.watched]
            .map(|throttle| throttle.lock().take_left_out());
        counts.into_iter().flatten().reduce(|a, b| a + b)
    }

    /// Records that `rule` has refused something that a viewer asked for.
    pub fn viewer_refused(&self, rule: &str, request_id: &RequestId) {
        let record = Record::RequestDenied { rule, route: "viewer", session_id: None };
        self.denials.lock().enqueue(|| self.context.record(request_id, record));
    }

    /// A page's or an agent's own words go into the payload, because they must be erasable.
    pub fn audit(&self, event: &EventKind) {
        match event {
            EventKind::ControlTaken { link, request_id } => {
                self.record(request_id, Record::ControlTaken { link }, None).enqueue();
            }
            EventKind::ControlReleased { link, handed_back, request_id } => {
                let record = Record::ControlReleased { link, handed_back: *handed_back };
                self.record(request_id, record, None).enqueue();
            }
            EventKind::ProfileSaved { name, version, request_id } => {
                let record = Record::ProfileSaved { name, version: *version };
                self.record(request_id, record, None).enqueue();
            }
            EventKind::ProfileNotSaved { name, rule, detail, request_id } => {
                let record = Record::ProfileNotSaved { name, rule: rule.as_deref(), detail };
                self.record(request_id, record, None).enqueue();
            }
            EventKind::NetworkDenied { host, port, rule, detail, request, request_id } => {
                let record =
                    Record::NetworkDenied { host, port: *port, rule, detail: Some(detail) };
                let payload = request.as_ref().map(|request| json!({"request": request}));
                self.throttled(request_id, record, payload);
            }
            EventKind::ScopeWouldStop { host, port, rule, detail, request, request_id } => {
                let record = Record::ScopeWouldStop { host, port: *port, rule, detail };
                let with_request =
                    || self.record(request_id, record, Some(json!({"request": request})));
                self.watched.lock().enqueue(with_request);
            }
            EventKind::ResourceLimit { rule, detail, count, request_id } => {
                self.throttled(
                    request_id,
                    Record::ResourceLimit { rule, detail, count: *count },
                    None,
                );
            }
            EventKind::ClientDropped { rule, detail, request_id } => {
                self.throttled(request_id, Record::ClientDropped { rule, detail }, None);
            }
            EventKind::TunnelClosed { reached, request_id } => {
                self.record(request_id, Record::TunnelClosed { hosts: reached }, None).enqueue();
            }
            EventKind::DownloadSaved { path, size } => {
                self.throttled(
                    "",
                    Record::DownloadSaved { size: *size },
                    Some(json!({"path": path})),
                );
            }
            EventKind::DownloadFailed { name, rule, detail, request_id } => {
                let record = Record::DownloadFailed { rule: rule.as_deref(), detail };
                self.throttled(request_id, record, Some(json!({"name": name})));
            }
            EventKind::HumanRequested { reason, request_id } => {
                self.throttled(request_id, Record::HumanRequested, Some(json!({"reason": reason})));
            }
            EventKind::Action { action, detail, via, error } if via == "cdp" => {
                let record = Record::CdpAction { action, via, error: error.as_deref() };
                let with_detail = || self.record("", record, Some(json!({"detail": detail})));
                self.commands.lock().enqueue(with_detail);
            }
            // These are audited where they happen, because they must not go unrecorded.
            EventKind::Action { .. }
            | EventKind::SessionStarted { .. }
            | EventKind::SessionEnded { .. }
            | EventKind::SessionPaused { .. }
            | EventKind::SessionResumed { .. }
            | EventKind::ClientConnected { .. }
            | EventKind::TunnelOpened { .. }
            | EventKind::CodeRan { .. }
            | EventKind::SecretUsed { .. }
            | EventKind::ScopeNarrowed { .. }
            | EventKind::ApprovalRequested { .. }
            | EventKind::ApprovalEnded { .. }
            | EventKind::CheckpointCreated { .. }
            | EventKind::RolledBack { .. } => {}
            // These are of no concern to an auditor.
            EventKind::PauseFailed { .. }
            | EventKind::ClientDisconnected { .. }
            | EventKind::NetworkFailed { .. }
            | EventKind::NoteLeft { .. }
            | EventKind::StateLeftOut { .. }
            | EventKind::RecordingStarted {}
            | EventKind::RecordingStopped { .. }
            | EventKind::StreamFailed { .. }
            | EventKind::EventsTruncated { .. } => {}
        }
    }

    fn throttled(&self, request_id: &str, record: Record, payload: Option<Value>) {
        self.denials.lock().enqueue(|| self.record(request_id, record, payload));
    }

    /// An event without a request id gives an empty one, and its record gets a new one.
    fn record(&self, request_id: &str, record: Record, payload: Option<Value>) -> PendingRecord {
        let request_id = RequestId::parse(request_id).unwrap_or_else(RequestId::random);
        let record = self.context.record(&request_id, record);
        match payload {
            Some(payload) => record.with_payload(payload),
            None => record,
        }
    }
}
