//! Makes audit records, and offers the ways to wait for them.

use std::sync::Arc;

use glovebox_api::ids::new_id;
use glovebox_api::{Error, FilePath, RequestId};
use glovebox_store::NewSessionRow;
use glovebox_store::audit::NewRecord;
use serde_json::{Value, json};

use super::record::{Record, SERVER, Subject};
use super::sha256;
use super::writer::Audit;

/// Makes the records of one actor about one thing.
#[derive(Clone)]
pub struct AuditContext {
    audit: Audit,
    tenant: Arc<str>,
    subject: Arc<Subject>,
}

/// A record that has not been written yet.
#[must_use]
pub struct PendingRecord {
    audit: Audit,
    record: NewRecord,
}

impl Audit {
    /// The context of what the server does by itself.
    pub fn for_server(&self, tenant: &str) -> AuditContext {
        self.context(tenant, Subject { actor: SERVER.into(), ..Subject::default() })
    }

    /// The context whose records are in the chain of `tenant` and have the fields of `subject`.
    pub fn context(&self, tenant: &str, subject: Subject) -> AuditContext {
        AuditContext { audit: self.clone(), tenant: tenant.into(), subject: subject.into() }
    }
}

impl AuditContext {
    /// The log that the records go to.
    pub fn log(&self) -> &Audit {
        &self.audit
    }

    /// The fields that all of the records have.
    pub fn subject(&self) -> Subject {
        Subject::clone(&self.subject)
    }

    /// Returns a copy of this context with another subject.
    pub fn with_subject(&self, subject: Subject) -> Self {
        Self { subject: subject.into(), ..self.clone() }
    }

    /// Returns a copy of this context whose records are about a session.
    pub fn about_session(&self, id: &str) -> Self {
        self.with_subject(Subject { session_id: Some(id.into()), ..self.subject() })
    }

    /// Returns a copy of this context whose records are about a run.
    pub fn about_run(&self, id: &str) -> Self {
        self.with_subject(Subject { run_id: Some(id.into()), ..self.subject() })
    }

    /// Returns a copy of this context whose records are about a kernel.
    pub fn about_kernel(&self, id: &str) -> Self {
        self.with_subject(Subject { kernel_id: Some(id.into()), ..self.subject() })
    }

    /// Returns a copy of this context whose actor is the given key, or else the server.
    pub fn by(&self, key_id: Option<&str>) -> Self {
        self.with_subject(Subject { actor: key_id.unwrap_or(SERVER).into(), ..self.subject() })
    }

    /// Returns a copy of this context whose records go in another tenant's chain.
    pub fn in_tenant(&self, tenant: &str) -> Self {
        Self { tenant: tenant.into(), ..self.clone() }
    }

    /// Makes a record, which the caller must then write.
    pub fn record(&self, request_id: &RequestId, record: Record) -> PendingRecord {
        let record = record.stored(&self.tenant, &self.subject, request_id);
        PendingRecord { audit: self.audit.clone(), record }
    }
}

impl PendingRecord {
    /// Adds a new session's row, so that the store writes both the row and the record, or neither.
    pub fn with_session(mut self, row: NewSessionRow) -> Self {
        self.record.new_session = Some(row);
        self
    }

    /// Adds an object that is stored encrypted and can be erased. The record gets the object's hash,
    /// unless it has a `payload_sha256` already.
    pub fn with_payload(mut self, mut payload: Value) -> Self {
        // Without a salt, whoever reads the hash could try out guesses at a typed password.
        payload["salt"] = new_id("").into();
        let bytes = payload.to_string().into_bytes();
        let hash = &mut self.record.fields["payload_sha256"];
        if hash.is_null() {
            *hash = sha256(&bytes).into();
        }
        self.record.payload = self.audit.keeps_payloads().then_some(bytes);
        self
    }

    /// Adds a file's path. It is a payload, because a user has chosen its words.
    pub fn with_path(self, path: &FilePath) -> Self {
        self.with_payload(json!({"path": path.as_str()}))
    }

    /// Notes how many earlier records from the same source were left out.
    pub(super) fn with_left_out(mut self, count: Option<u64>) -> Self {
        if let Some(count) = count {
            self.record.fields["left_out"] = count.into();
        }
        self
    }

    /// Records something that has happened, without waiting. While the log is failing, the record
    /// waits in memory.
    pub fn enqueue(self) {
        self.audit.enqueue(self.record);
    }

    /// Records something that has happened, and waits until the record is stored. If the log is
    /// failing, the record waits in memory and the error says that the request had its effect.
    pub async fn write(self) -> Result<(), Error> {
        self.audit.write(self.record, true).await.map_err(|_| Error::AuditPending)
    }

    /// Waits like [`write`](Self::write), but cannot fail. It is for what must work while the log is
    /// failing: stopping work, revoking access and freeing space.
    pub async fn write_or_enqueue(self) {
        let _ = self.write().await;
    }

    /// Records something that is about to happen. After an error it must not happen.
    pub async fn write_or_refuse(self) -> Result<(), Error> {
        self.audit.write(self.record, false).await
    }
}
