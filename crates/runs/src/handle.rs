//! What other tasks hold of a run, while it goes on and for a while after.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use glovebox_api::code::{Run, RunEnvironment, RunOutcome, Truncation};
use glovebox_api::{Error, StateName, check_range};
use glovebox_exec::{Output, StopReason};
use glovebox_platform::approvals::SandboxApprovals;
use glovebox_platform::clock;
use glovebox_platform::files::Folder;
use glovebox_policy::review::Finding;
use parking_lot::Mutex;
use tokio::sync::{SetOnce, mpsc, watch};
use tokio::time::Instant;

/// A run that lasts longer is a job, to be polled.
const MAX_WAIT_S: u32 = 60;

/// The most ended runs that are remembered, and the most bytes of their output.
pub const MAX_REMEMBERED: usize = 10_000;
const MAX_REMEMBERED_BYTES: usize = 256 << 20;

/// The output and the outcome of one run, which only its task writes.
pub struct RunState {
    pub id: String,
    pub tenant: String,
    pub environment: RunEnvironment,
    pub review: Vec<Finding>,
    /// The run's own folder, which is not pruned while it is open here.
    pub folder: Folder,
    pub approvals: Arc<SandboxApprovals>,
    pub output: watch::Sender<Output>,
    pub stop_requests: mpsc::Sender<StopReason>,
    pub outcome: SetOnce<RunOutcome>,
}

/// Checks how long a request asks to wait for a run.
pub fn check_wait(wait_s: Option<u32>) -> Result<Duration, Error> {
    check_range("wait_s", wait_s.unwrap_or(MAX_WAIT_S), 0..=MAX_WAIT_S).map(clock::seconds)
}

impl RunState {
    pub fn cancel(&self) {
        let _ = self.stop_requests.try_send(StopReason::Cancelled);
    }

    /// Describes the run once it has ended, or as it is after `wait`.
    pub async fn describe_after(&self, wait: Duration) -> Run {
        let _ = tokio::time::timeout(wait, self.outcome.wait()).await;
        let outcome = self.outcome.get().cloned();
        let output = self.output.borrow();
        Run {
            id: self.id.clone(),
            state: if outcome.is_some() { StateName::Ended } else { StateName::Running },
            stdout: output.stdout.text(),
            stderr: output.stderr.text(),
            stdout_base64: output.stdout.base64(),
            stderr_base64: output.stderr.base64(),
            results: output.results.clone(),
            error: output.error.clone(),
            truncated: output.cut() != Truncation::default(),
            cut: output.cut(),
            environment: self.environment.clone(),
            review: self.review.clone(),
            approvals: self.approvals.watch().borrow().clone(),
            outcome: outcome.unwrap_or_default(),
        }
    }
}

/// A run that has been started. Dropping this cancels it, unless it has become a job.
pub struct RunHandle {
    run: Arc<RunState>,
    wait: Duration,
    is_job: bool,
    changes: watch::Receiver<Output>,
    /// How many bytes of each stream have been passed on.
    stdout_sent: usize,
    stderr_sent: usize,
}

/// The next thing that a run has done.
pub enum Progress {
    /// The run has written to its standard output.
    Stdout(String),
    /// The run has written to its standard error.
    Stderr(String),
    /// The run has ended.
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
    pub(crate) fn new(run: Arc<RunState>, wait: Duration) -> Self {
        let changes = run.output.subscribe();
        Self { changes, run, wait, is_job: false, stdout_sent: 0, stderr_sent: 0 }
    }

    /// The run's id.
    pub fn id(&self) -> &str {
        &self.run.id
    }

    /// Waits for as long as the request has asked to. A run that has not ended by then is a job.
    pub async fn wait(mut self) -> Run {
        let run = self.run.describe_after(self.wait).await;
        self.is_job = true;
        run
    }

    /// Waits for the run's end, however long that takes.
    pub async fn finish(self) -> Run {
        self.run.describe_after(Duration::MAX).await
    }

    /// Waits for more output, or for the end. After the end, it returns the end again.
    pub async fn next(&mut self) -> Progress {
        loop {
            let has_ended = self.run.outcome.initialized();
            if let Some(progress) = self.unsent_output() {
                return progress;
            }
            if has_ended {
                return Progress::Ended(Box::new(self.run.describe_after(Duration::ZERO).await));
            }
            tokio::select! {
                _ = self.changes.changed() => {}
                _ = self.run.outcome.wait() => {}
            }
        }
    }

    fn unsent_output(&mut self) -> Option<Progress> {
        let output = self.changes.borrow_and_update();
        let unless_empty = |text: String| Some(text).filter(|text| !text.is_empty());
        let stdout = unless_empty(output.stdout.more(&mut self.stdout_sent)).map(Progress::Stdout);
        stdout.or_else(|| {
            unless_empty(output.stderr.more(&mut self.stderr_sent)).map(Progress::Stderr)
        })
    }
}

/// The runs that can be looked up: those in progress, and those that have lately ended.
#[derive(Default)]
pub struct RunRegistry(Mutex<Entries>);

#[derive(Default)]
struct Entries {
    runs: HashMap<String, Arc<RunState>>,
    /// The runs that have ended, oldest first.
    ended: VecDeque<EndedRun>,
    output_bytes: usize,
}

struct EndedRun {
    id: String,
    ended_at: Instant,
    output_bytes: usize,
}

impl RunRegistry {
    /// Forgets the runs that ended longer ago than `retention`, and the oldest if there are too many.
    pub fn prune(&self, retention: Duration) {
        let Entries { runs, ended, output_bytes } = &mut *self.0.lock();
        loop {
            let is_full = ended.len() > MAX_REMEMBERED || *output_bytes > MAX_REMEMBERED_BYTES;
            let Some(oldest) =
                ended.pop_front_if(|run| is_full || run.ended_at.elapsed() >= retention)
            else {
                return;
            };
            runs.remove(&oldest.id);
            *output_bytes -= oldest.output_bytes;
        }
    }

    pub(crate) fn get(&self, tenant: &str, id: &str) -> Result<Arc<RunState>, Error> {
        self.0
            .lock()
            .runs
            .get(id)
            .filter(|run| run.tenant == tenant)
            .cloned()
            .ok_or(Error::Unknown("run"))
    }

    pub(crate) fn insert(&self, run: &Arc<RunState>) {
        self.0.lock().runs.insert(run.id.clone(), Arc::clone(run));
    }

    pub(crate) fn mark_ended(&self, run: &RunState) {
        let output_bytes = run.output.borrow().size();
        let mut entries = self.0.lock();
        entries.ended.push_back(EndedRun {
            id: run.id.clone(),
            ended_at: Instant::now(),
            output_bytes,
        });
        entries.output_bytes += output_bytes;
        drop(entries);
        self.prune(Duration::MAX);
    }
}
