//! Bounds how fast one source can fill the log, and counts what it leaves out.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use glovebox_policy::tenant::Rate;

use super::Draft;

/// Above what a busy page or agent causes.
const RECORDS_PER_S: u32 = 200;

/// How often a refusal that every request gets is recorded.
const REPEAT: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Throttle {
    rate: Rate,
    repeated: Option<Instant>,
    left_out: u64,
}

impl Throttle {
    /// Notes the record, unless there have been too many. The next one then says how many more.
    pub fn note(&mut self, draft: impl FnOnce() -> Draft) {
        if !self.rate.admit(RECORDS_PER_S, Instant::now()) {
            self.left_out += 1;
            return;
        }
        let mut draft = draft();
        if let Some(count) = self.take_left_out() {
            draft.record.fields["left_out"] = count.into();
        }
        draft.note();
    }

    /// The same for a refusal that no quota bounds, as it comes before the quota is counted.
    pub fn note_rarely(&mut self, draft: impl FnOnce() -> Draft) {
        if self.repeated.is_some_and(|last| last.elapsed() < REPEAT) {
            self.left_out += 1;
        } else {
            self.repeated = Some(Instant::now());
            self.note(draft);
        }
    }

    /// How many no record has counted yet, if any.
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

    pub fn mark_recorded(&mut self, subject: &str) {
        if self.0.len() == self.0.capacity() {
            self.0.retain(|_, recorded| recorded.elapsed() < REPEAT);
        }
        self.0.insert(subject.into(), Instant::now());
    }
}
