//! The task that stores audit records. While it cannot, it holds them, and new work is refused.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use glovebox_api::{Error, RequestId};
use glovebox_policy::tenant::DEFAULT;
use glovebox_store::audit::NewRecord;
use glovebox_store::{Keyring, Store};
use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc, oneshot};

use super::record::{Record, SERVER, Subject};
use crate::metrics::Metrics;

/// The most records in one transaction.
const BATCH: usize = 256;

/// The most bytes that may wait, and what a record without a payload counts as.
const MAX_WAITING: usize = 256 << 20;
const RECORD_BYTES: usize = 2 << 10;

const RETRY: Duration = Duration::from_millis(500);

/// What the operator decides about the audit log.
#[derive(Clone, Debug)]
pub struct AuditSettings {
    /// How long records are kept.
    pub retention: Duration,
    /// The size of each tenant's payloads, beyond which the oldest go. With 0, none is kept.
    pub payload_bytes: u64,
}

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
    is_retried: bool,
    /// Told once all so far is stored, and dropped if that fails.
    stored: Option<oneshot::Sender<()>>,
    is_last: bool,
}

impl Audit {
    /// Starts the task that writes to `store`.
    pub fn start(
        settings: AuditSettings,
        store: Store,
        keyring: Keyring,
        metrics: Metrics,
    ) -> Self {
        let (audit, inbox) = Self::new(settings);
        let writer = Writer { audit: audit.clone(), store, keyring, metrics, held: Vec::new() };
        tokio::spawn(writer.run(inbox));
        audit
    }

    /// A log that stores nothing, for unit tests.
    pub fn disconnected() -> Self {
        Self::new(AuditSettings { retention: Duration::ZERO, payload_bytes: 0 }).0
    }

    fn new(settings: AuditSettings) -> (Self, mpsc::UnboundedReceiver<Job>) {
        let (jobs, inbox) = mpsc::unbounded_channel();
        let shared = Shared {
            settings,
            jobs,
            is_failing: AtomicBool::new(false),
            waiting_bytes: AtomicUsize::new(0),
            progress: Notify::new(),
            lost: AtomicU64::new(0),
            heads: Mutex::default(),
        };
        (Self(Arc::new(shared)), inbox)
    }

    pub(super) fn settings(&self) -> &AuditSettings {
        &self.0.settings
    }

    /// Whether the operator has payloads stored.
    pub fn keeps_payloads(&self) -> bool {
        self.0.settings.payload_bytes > 0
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

    pub(super) fn enqueue(&self, record: NewRecord) {
        self.send(Job { record: Some(record), is_retried: true, ..Job::default() });
    }

    pub(super) async fn write(&self, record: NewRecord, is_retried: bool) -> Result<(), Error> {
        if let Err(error) = self.check() {
            if is_retried {
                self.enqueue(record);
            }
            return Err(error);
        }
        self.wait(Job { record: Some(record), is_retried, ..Job::default() }).await
    }

    /// Waits until all that was enqueued so far can be read, if it can be stored at all.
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
        for (tenant, hash) in std::mem::take(&mut *self.0.heads.lock()) {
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
            self.0.lost.fetch_add(job.is_retried.into(), SeqCst);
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
            let error = match self.write_batch().await {
                Ok(true) => return,
                Ok(false) => continue,
                Err(error) => error,
            };
            if !self.audit.0.is_failing.swap(true, SeqCst) {
                tracing::error!(%error, "the audit log cannot be written, so new work is refused");
                self.enqueue(Record::AuditInterrupted { detail: error.to_string() });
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
                self.held.extract_if(.., |job| !job.is_retried).map(|job| job.bytes()).sum();
            self.audit.0.waiting_bytes.fetch_sub(refused, SeqCst);
            tokio::time::sleep(RETRY).await;
        }
    }

    /// Returns whether the batch had the job that closes the log.
    async fn write_batch(&mut self) -> Result<bool, glovebox_store::Error> {
        let shared = &self.audit.0;
        let count = self.held.len().min(BATCH);
        let records: Vec<_> =
            self.held[..count].iter().filter_map(|job| job.record.as_ref()).collect();
        if !records.is_empty() {
            let hashes = self.store.append_records(&self.keyring, &records).await?;
            shared
                .heads
                .lock()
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
            self.enqueue(Record::RecordsLost { count });
        }
        Ok(was_last)
    }

    fn enqueue(&self, record: Record) {
        let subject = Subject { actor: SERVER.into(), ..Subject::default() };
        self.audit.enqueue(record.stored(DEFAULT, &subject, &RequestId::random()));
    }
}
