//! The audit log: what is written to it, and the one task that writes.

mod retention;
mod throttle;
mod usage;
mod writer;

use std::sync::Arc;

use glovebox_store::audit::NewRecord;
use jiff::Timestamp;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

pub use self::retention::{AuditSettings, expire};
pub use self::throttle::{Repeats, Throttle};
pub use self::usage::Meter;
pub use self::writer::Audit;
use crate::{Error, RequestId};

/// Writes the records of one actor about one thing.
#[derive(Clone)]
pub struct Scribe {
    audit: Audit,
    tenant: String,
    /// What every record of it has.
    common: Arc<Value>,
}

/// A record that has not been written yet.
#[must_use]
pub struct Draft {
    audit: Audit,
    record: NewRecord,
}

impl Audit {
    /// For what the server does by itself.
    pub fn own(&self, tenant: &str) -> Scribe {
        self.scribe(tenant, json!({"actor": "server"}))
    }

    /// `subject` names the actor, and becomes the scribe's [`subject`](Scribe::subject).
    pub fn scribe(&self, tenant: &str, subject: Value) -> Scribe {
        Scribe { audit: self.clone(), tenant: tenant.into(), common: subject.into() }
    }
}

impl Scribe {
    /// What all of its records have.
    pub fn subject(&self) -> Value {
        Value::clone(&self.common)
    }

    /// Fields that are null are left out.
    pub fn draft(&self, kind: &str, request_id: &RequestId, fields: Value) -> Draft {
        let own = json!({"type": kind, "time": spell(Timestamp::now()), "request_id": request_id.to_string()});
        let objects =
            [own, Value::clone(&self.common), fields].into_iter().filter_map(|part| match part {
                Value::Object(fields) => Some(fields),
                _ => None,
            });
        let fields = objects.flatten().filter(|(_, value)| !value.is_null()).collect();
        let record = NewRecord { tenant: self.tenant.clone(), fields, payload: None };
        Draft { audit: self.audit.clone(), record }
    }

    /// The same actor, in the records of another tenant.
    pub fn of(self, tenant: &str) -> Self {
        Self { tenant: tenant.into(), ..self }
    }
}

impl Draft {
    /// Adds what is kept encrypted, and its hash, unless the record names another.
    pub fn payload(mut self, payload: Option<Value>) -> Self {
        let Some(mut payload) = payload else { return self };
        // Otherwise whoever reads the hash could try out guesses at a typed password.
        payload["salt"] = crate::ids::new_id("").into();
        let (bytes, hash) =
            (payload.to_string().into_bytes(), &mut self.record.fields["payload_sha256"]);
        if hash.is_null() {
            *hash = sha256(&bytes).into();
        }
        self.record.payload = self.audit.settings().keeps_payloads().then_some(bytes);
        self
    }

    /// For what has happened. It is written soon, or once the log can be written again.
    pub fn note(self) {
        self.audit.note(self.record);
    }

    /// The same, and waits until it is stored.
    pub async fn keep(self) -> Result<(), Error> {
        self.audit.store(self.record, true).await
    }

    /// Waits until the record is stored, or has to wait in memory because the log is failing. It is
    /// for what must work during that failure too: stopping work, revoking access and freeing space.
    pub async fn keep_or_queue(self) {
        let _ = self.keep().await;
    }

    /// For what is about to happen, and after an error must not.
    pub async fn require(self) -> Result<(), Error> {
        self.audit.store(self.record, false).await
    }
}

pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// A time as records write it, so that it sorts as text.
pub fn spell(time: Timestamp) -> String {
    format!("{time:.3}")
}
