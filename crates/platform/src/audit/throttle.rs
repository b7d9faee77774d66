//! Bounds how fast one source can fill the log, and counts what it leaves out.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use glovebox_policy::tenant::Rate;

use super::context::PendingRecord;

/// This rate is above what a busy page or agent causes.
const RECORDS_PER_S: u32 = 200;

/// How often a refusal that every request gets is recorded.
const REPEAT: Duration = Duration::from_secs(60);

/// The rate limit of one source of records.
#[derive(Default)]
pub struct AuditThrottle {
    rate: Rate,
    repeated: Option<Instant>,
    left_out: u64,
}

impl AuditThrottle {
    /// Enqueues the record, unless there have been too many. The next one then says how many more.
    pub fn enqueue(&mut self, record: impl FnOnce() -> PendingRecord) {
        if self.rate.admit(RECORDS_PER_S, Instant::now()) {
            record().with_left_out(self.take_left_out()).enqueue();
        } else {
            self.left_out += 1;
        }
    }

    /// Enqueues at most one record a minute. It is for refusals that come before a request is counted
    /// against any quota.
    pub fn enqueue_rarely(&mut self, record: impl FnOnce() -> PendingRecord) {
        if self.repeated.is_some_and(|last| last.elapsed() < REPEAT) {
            self.left_out += 1;
        } else {
            self.repeated = Some(Instant::now());
            self.enqueue(record);
        }
    }

    /// Returns how many records were left out since the last one that said so, if any were.
    pub fn take_left_out(&mut self) -> Option<u64> {
        Some(std::mem::take(&mut self.left_out)).filter(|&count| count > 0)
    }
}

/// Tells the first request about a subject from its repeats within the next minute.
#[derive(Default)]
pub struct Repeats(HashMap<String, Instant>);

impl Repeats {
    /// Whether a record of this subject was written in the last minute.
    pub fn is_repeat(&self, subject: &str) -> bool {
        self.0.get(subject).is_some_and(|recorded| recorded.elapsed() < REPEAT)
    }

    /// Notes that a record of this subject has just been written.
    pub fn mark_recorded(&mut self, subject: &str) {
        if self.0.len() == self.0.capacity() {
            self.0.retain(|_, recorded| recorded.elapsed() < REPEAT);
        }
        self.0.insert(subject.into(), Instant::now());
    }
}
