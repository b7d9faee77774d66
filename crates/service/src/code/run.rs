//! What others hold of a run, while it goes on and for a while after.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use glovebox_exec::{Cut, Output, Stop};
use glovebox_policy::review::Finding;
use tokio::sync::{SetOnce, mpsc, watch};
use tokio::time::Instant;

use super::{MAX_REMEMBERED, MAX_REMEMBERED_BYTES};
use crate::Error;
use crate::model::State;
use crate::model::code::{Run, RunOutcome, Setting};
use crate::plan::within;

/// A run that lasts longer is a job, to be polled.
const MAX_WAIT_S: u32 = 60;

pub struct LiveRun {
    pub id: String,
    pub tenant: String,
    pub(super) setting: Setting,
    pub(super) review: Vec<Finding>,
    pub(super) output: watch::Sender<Output>,
    pub(super) stops: mpsc::Sender<Stop>,
    pub(super) outcome: SetOnce<RunOutcome>,
}

impl LiveRun {
    pub fn cancel(&self) {
        let _ = self.stops.try_send(Stop::Cancelled);
    }

    /// How long a request that asks for `wait_s` waits.
    pub fn patience(wait_s: Option<u32>) -> Result<Duration, Error> {
        Ok(Duration::from_secs(
            within("wait_s", wait_s.unwrap_or(MAX_WAIT_S), 0..=MAX_WAIT_S)?.into(),
        ))
    }

    /// The run once it has ended, or as it is after `patience`.
    pub async fn after(&self, patience: Duration) -> Run {
        let _ = tokio::time::timeout(patience, self.outcome.wait()).await;
        let (outcome, output) = (self.outcome.get().cloned(), self.output.borrow());
        Run {
            id: self.id.clone(),
            state: if outcome.is_some() { State::Ended } else { State::Running },
            stdout: output.stdout.text(),
            stderr: output.stderr.text(),
            stdout_base64: output.stdout.base64(),
            stderr_base64: output.stderr.base64(),
            results: output.results.clone(),
            error: output.error.clone(),
            truncated: output.cut() != Cut::default(),
            cut: output.cut(),
            setting: self.setting.clone(),
            review: self.review.clone(),
            outcome: outcome.unwrap_or_default(),
        }
    }
}

/// A run that has been started. Dropping this cancels it, unless it has become a job.
pub struct RunHandle {
    run: Arc<LiveRun>,
    patience: Duration,
    is_job: bool,
    changes: watch::Receiver<Output>,
    /// How many bytes of each stream have been passed on.
    told: [usize; 2],
}

/// News of a run.
pub enum Progress {
    /// More standard output.
    Stdout(String),
    /// More standard error.
    Stderr(String),
    /// Its end.
    Ended(Box<Run>),
}

impl Drop for RunHandle {
    fn drop(&mut self) {
        if !self.is_job {
            self.run.cancel();
        }
    }
}

impl RunHandle {
    pub(super) fn new(run: Arc<LiveRun>, patience: Duration) -> Self {
        Self { changes: run.output.subscribe(), run, patience, is_job: false, told: [0; 2] }
    }

    /// The run's id.
    pub fn id(&self) -> &str {
        &self.run.id
    }

    /// Waits for as long as its request has asked to. A run that has not ended by then is a job.
    pub async fn wait(mut self) -> Run {
        let run = self.run.after(self.patience).await;
        self.is_job = true;
        run
    }

    /// Waits for its end, however long that takes.
    pub async fn finish(self) -> Run {
        self.run.after(Duration::MAX).await
    }

    /// Waits for news. After the end, that is the end again.
    pub async fn next(&mut self) -> Progress {
        loop {
            let has_ended = self.run.outcome.initialized();
            let news = {
                let (output, [out, err]) = (self.changes.borrow_and_update(), &mut self.told);
                let fresh = |text: String| Some(text).filter(|text| !text.is_empty());
                let stdout = fresh(output.stdout.more(out)).map(Progress::Stdout);
                stdout.or_else(|| fresh(output.stderr.more(err)).map(Progress::Stderr))
            };
            match news {
                Some(news) => return news,
                None if has_ended => {
                    return Progress::Ended(Box::new(self.run.after(Duration::ZERO).await));
                }
                None => tokio::select! {
                    _ = self.changes.changed() => {}
                    _ = self.run.outcome.wait() => {}
                },
            }
        }
    }
}

/// The runs that can be looked up.
#[derive(Default)]
pub(super) struct Ledger {
    runs: HashMap<String, Arc<LiveRun>>,
    /// Oldest first, each with the size of its output.
    ended: VecDeque<(Instant, String, usize)>,
    bytes: usize,
}

impl Ledger {
    pub fn get(&self, id: &str) -> Option<Arc<LiveRun>> {
        self.runs.get(id).cloned()
    }

    pub fn add(&mut self, run: &Arc<LiveRun>) {
        self.runs.insert(run.id.clone(), Arc::clone(run));
    }

    pub fn end(&mut self, run: &LiveRun) {
        let size = run.output.borrow().size();
        self.ended.push_back((Instant::now(), run.id.clone(), size));
        self.bytes += size;
        self.forget(Duration::MAX);
    }

    pub fn forget(&mut self, retention: Duration) {
        loop {
            let is_full = self.ended.len() > MAX_REMEMBERED || self.bytes > MAX_REMEMBERED_BYTES;
            let oldest = self.ended.pop_front_if(|(at, ..)| is_full || at.elapsed() >= retention);
            let Some((_, id, size)) = oldest else { return };
            self.runs.remove(&id);
            self.bytes -= size;
        }
    }
}
