//! The task that stores audit records. While it cannot, it holds them, and new work is refused.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use glovebox_policy::tenant::DEFAULT;
use glovebox_store::audit::NewRecord;
use glovebox_store::{Keyring, Store};
use serde_json::json;
use tokio::sync::{Notify, mpsc, oneshot};

use super::AuditSettings;
use crate::metrics::Metrics;
use crate::{Error, RequestId, lock};

/// The most records in one transaction.
const BATCH: usize = 256;

/// The most bytes that may wait, and what a record without a payload counts as.
const MAX_WAITING: usize = 256 << 20;
const RECORD_BYTES: usize = 2 << 10;

const RETRY: Duration = Duration::from_millis(500);

/// A handle on the log.
#[derive(Clone)]
pub struct Audit(Arc<Shared>);

struct Shared {
    settings: AuditSettings,
    jobs: mpsc::UnboundedSender<Job>,
    is_failing: AtomicBool,
    waiting_bytes: AtomicUsize,
    /// Told of each batch that is stored.
    progress: Notify,
    /// Records for which there was no room, since that was last recorded.
    lost: AtomicU64,
    /// Each tenant's latest hash, until the server's log has had it.
    heads: Mutex<BTreeMap<String, String>>,
}

#[derive(Default)]
struct Job {
    record: Option<NewRecord>,
    /// Whether the record is tried again after a failure.
    is_fact: bool,
    /// Told once all so far is stored, and dropped if that fails.
    stored: Option<oneshot::Sender<()>>,
    is_last: bool,
}

impl Audit {
    pub fn start(
        settings: AuditSettings,
        store: Store,
        keyring: Keyring,
        metrics: Metrics,
    ) -> Self {
        let (audit, inbox) = Self::new(settings);
        tokio::spawn(
            Writer { audit: audit.clone(), store, keyring, metrics, held: Vec::new() }.run(inbox),
        );
        audit
    }

    fn new(settings: AuditSettings) -> (Self, mpsc::UnboundedReceiver<Job>) {
        let (jobs, inbox) = mpsc::unbounded_channel();
        let (is_failing, waiting_bytes, progress, lost, heads) = Default::default();
        let shared = Shared { settings, jobs, is_failing, waiting_bytes, progress, lost, heads };
        (Self(Arc::new(shared)), inbox)
    }

    /// One that nothing listens to.
    #[cfg(test)]
    pub fn unheard() -> Self {
        Self::new(AuditSettings { retention: Duration::ZERO, payload_bytes: 0 }).0
    }

    pub fn settings(&self) -> &AuditSettings {
        &self.0.settings
    }

    /// Succeeds while records can be stored.
    pub fn check(&self) -> Result<(), Error> {
        let is_full = self.0.waiting_bytes.load(SeqCst) >= MAX_WAITING;
        if is_full || self.0.is_failing.load(SeqCst) {
            Err(Error::AuditUnavailable)
        } else {
            Ok(())
        }
    }

    /// Waits until all that was held back has been stored.
    pub async fn recovered(&self) {
        loop {
            // Made before the check, so that no batch is missed.
            let progress = self.0.progress.notified();
            if self.check().is_ok() {
                return;
            }
            progress.await;
        }
    }

    pub(super) fn note(&self, record: NewRecord) {
        self.send(Job { record: Some(record), is_fact: true, ..Job::default() });
    }

    pub(super) async fn store(&self, record: NewRecord, is_fact: bool) -> Result<(), Error> {
        if let Err(error) = self.check() {
            is_fact.then(|| self.note(record));
            return Err(error);
        }
        self.wait(Job { record: Some(record), is_fact, ..Job::default() }).await
    }

    /// Waits until all that was noted so far can be read, if it can be stored at all.
    pub async fn flush(&self) {
        if self.check().is_ok() {
            let _ = self.wait(Job::default()).await;
        }
    }

    /// Stores what is left, and takes no more.
    pub async fn close(&self) {
        let _ = self.wait(Job { is_last: true, ..Job::default() }).await;
        self.publish_heads();
    }

    /// A copy of a head outside the database shows whether its chain was later cut or rewritten.
    pub fn publish_heads(&self) {
        for (tenant, hash) in std::mem::take(&mut *lock(&self.0.heads)) {
            tracing::info!(tenant, hash, "audit head");
        }
    }

    async fn wait(&self, job: Job) -> Result<(), Error> {
        let (stored, answer) = oneshot::channel();
        self.send(Job { stored: Some(stored), ..job });
        answer.await.map_err(|_| Error::AuditUnavailable)
    }

    fn send(&self, job: Job) {
        if job.record.is_some() && self.0.waiting_bytes.load(SeqCst) >= MAX_WAITING {
            self.0.lost.fetch_add(job.is_fact.into(), SeqCst);
            return;
        }
        self.0.waiting_bytes.fetch_add(job.bytes(), SeqCst);
        let _ = self.0.jobs.send(job);
    }
}

impl Job {
    fn bytes(&self) -> usize {
        self.record
            .as_ref()
            .map_or(0, |record| RECORD_BYTES + record.payload.as_ref().map_or(0, Vec::len))
    }
}

struct Writer {
    audit: Audit,
    store: Store,
    keyring: Keyring,
    metrics: Metrics,
    held: Vec<Job>,
}

impl Writer {
    async fn run(mut self, mut inbox: mpsc::UnboundedReceiver<Job>) {
        loop {
            if self.held.is_empty() {
                inbox.recv_many(&mut self.held, BATCH).await;
            }
            let Err(error) =
                self.write_batch().await.map(|was_last| was_last.then(|| inbox.close()))
            else {
                if inbox.is_closed() {
                    return;
                }
                continue;
            };
            if !self.audit.0.is_failing.swap(true, SeqCst) {
                tracing::error!(%error, "the audit log cannot be written, so new work is refused");
                self.note("audit_interrupted", json!({"detail": error.to_string()}));
            }
            self.held.extend(std::iter::from_fn(|| inbox.try_recv().ok()));
            if self.held.iter().any(|job| job.is_last) {
                return tracing::error!(
                    lost = self.held.len() - 1,
                    "audit records could not be stored"
                );
            }
            self.held.iter_mut().for_each(|job| job.stored = None);
            let refused: usize =
                self.held.extract_if(.., |job| !job.is_fact).map(|job| job.bytes()).sum();
            self.audit.0.waiting_bytes.fetch_sub(refused, SeqCst);
            tokio::time::sleep(RETRY).await;
        }
    }

    /// Answers whether the last job was among them.
    async fn write_batch(&mut self) -> Result<bool, glovebox_store::Error> {
        let (shared, count) = (&self.audit.0, self.held.len().min(BATCH));
        let records: Vec<_> =
            self.held[..count].iter().filter_map(|job| job.record.as_ref()).collect();
        if !records.is_empty() {
            let hashes = self.store.append_records(&self.keyring, &records).await?;
            lock(&shared.heads)
                .extend(records.iter().map(|record| record.tenant.clone()).zip(hashes));
            self.metrics.audit_records.inc_by(records.len() as u64);
            if count == self.held.len() && shared.is_failing.swap(false, SeqCst) {
                tracing::info!("the audit log can be written again");
            }
        }
        let mut was_last = false;
        for job in self.held.drain(..count) {
            shared.waiting_bytes.fetch_sub(job.bytes(), SeqCst);
            was_last |= job.is_last;
            let _ = job.stored.map(|stored| stored.send(()));
        }
        shared.progress.notify_waiters();
        if self.audit.check().is_ok()
            && let count @ 1.. = shared.lost.swap(0, SeqCst)
        {
            self.note("records_lost", json!({"count": count}));
        }
        Ok(was_last)
    }

    fn note(&self, kind: &str, fields: serde_json::Value) {
        self.audit.own(DEFAULT).draft(kind, &RequestId::random(), fields).note();
    }
}
