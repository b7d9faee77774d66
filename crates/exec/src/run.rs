//! Watches one run from the host, until it ends or has to be stopped.

use std::time::Duration;

use glovebox_protocol::console::{Limit, Report, Tag};
use glovebox_sandbox::LimitHits;
use serde_json::json;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, MissedTickBehavior, interval_at, sleep_until};

use crate::playwright::PageGrant;
use crate::{Interpreter, Output};

/// How often the host's counters are read.
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// A run that has written this much output is stopped.
const MAX_OUTPUT: u64 = 64 << 20;

/// The longest report, and the longest name of a system call in it, that are taken from a guest.
const MAX_REPORT: usize = 64 << 10;
const MAX_NAME: usize = 32;

const SIGKILL: i32 = 9;

/// What becomes of the interpreter after a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// The interpreter ends with the code, as after a script.
    Once,
    /// The interpreter keeps its variables for the next run.
    Cell,
    /// The interpreter calls the code's `handler` with the JSON of its input, shows the value, and
    /// ends.
    Tool,
}

/// The code to run, with its input and time limit.
pub struct RunRequest<'a> {
    /// What becomes of the interpreter afterwards.
    pub mode: Mode,
    /// The source code.
    pub code: &'a str,
    /// The code's standard input.
    pub stdin: &'a [u8],
    /// What the global `page` is, in JavaScript that has one.
    pub page: Option<PageGrant>,
    /// The run's time limit.
    pub timeout: Duration,
    /// How long an interrupt gets to work, and then a kill.
    pub grace: Duration,
}

/// Why a run is stopped.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StopReason {
    /// The run has reached its time limit.
    Timeout,
    /// Someone has cancelled the run.
    Cancelled,
    /// The run has reached the tier's limit of this name.
    Limit(&'static str),
    /// The server's memory has run short.
    HostMemory,
    /// The run has broken this rule.
    Violation(&'static str),
    /// The run's sandbox has failed.
    Failed(String),
}

/// How a run ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ExitStatus {
    /// The code exited with this exit code.
    Exited(i32),
    /// This signal ended the code.
    Signalled(i32),
    /// The guest did not report how the code ended.
    Unknown,
}

/// The result of a run that is over. Its output is in the channel that the caller gave.
pub struct RunResult {
    /// How the run ended.
    pub status: ExitStatus,
    /// Why the run was stopped, if it was.
    pub stop: Option<StopReason>,
    /// The guest's last report on the run.
    pub report: Report,
    /// How long the run took, by the host's clock.
    pub duration: Duration,
}

/// How far stopping has got.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum StopStage {
    None,
    Interrupted,
    Killed,
}

impl Interpreter {
    /// Runs `request` to its end, or until something arrives in `stops`.
    pub async fn run(
        &mut self,
        request: RunRequest<'_>,
        output: &watch::Sender<Output>,
        stops: &mut mpsc::Receiver<StopReason>,
    ) -> RunResult {
        let started = Instant::now();
        let hits = self.sandbox.limit_hits();
        let mut result = RunResult {
            status: ExitStatus::Unknown,
            stop: None,
            report: Report::default(),
            duration: Duration::ZERO,
        };
        let mut deadline = started + request.timeout;
        let mut stage = StopStage::None;
        let mode = ["once", "cell", "tool"][request.mode as usize];
        let page =
            request.page.as_ref().map(|page| format!(" {}", json!(page))).unwrap_or_default();
        let order = format!("{mode} {}{page}\n{}", request.code.len(), request.code);
        // A failure to send shows as the console's end, or as silence.
        let pieces = [(Tag::Begin, request.stdin), (Tag::Command, order.as_bytes())];
        let _ = tokio::time::timeout_at(deadline, self.console.send(&pieces)).await;

        let mut ticks = interval_at(started + POLL_INTERVAL, POLL_INTERVAL);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        self.is_alive = loop {
            let stop = tokio::select! {
                () = sleep_until(deadline) => match stage {
                    StopStage::Killed => break false,
                    _ => Some(StopReason::Timeout),
                },
                Some(stop) = stops.recv(), if stage == StopStage::None => Some(stop),
                _ = ticks.tick() => self.exceeded_limit(hits, &result.report),
                piece = self.console.receive() => match piece.ok().and_then(|(tag, bytes)| handle_piece(tag, &bytes, output, &mut result)) {
                    Some(Progress::Done) if stage < StopStage::Killed => break request.mode == Mode::Cell,
                    Some(Progress::Ended) => break false,
                    Some(_) => (output.borrow().received() > MAX_OUTPUT).then_some(StopReason::Limit("output")),
                    None => {
                        let how = tokio::time::timeout(request.grace, self.sandbox.died()).await;
                        let failure = StopReason::Failed(how.unwrap_or("its agent broke the protocol".into()));
                        result.stop = result.stop.or(self.exceeded_limit(hits, &result.report)).or(Some(failure));
                        break false;
                    }
                },
            };
            let Some(stop) = stop.filter(|_| stage < StopStage::Killed) else { continue };
            let may_survive = request.mode == Mode::Cell
                && matches!(stop, StopReason::Timeout | StopReason::Cancelled);
            let (next, tag) = match stage {
                StopStage::None if may_survive => (StopStage::Interrupted, Tag::Interrupt),
                _ => (StopStage::Killed, Tag::Kill),
            };
            stage = next;
            deadline = Instant::now() + request.grace;
            result.stop.get_or_insert(stop);
            let _ = tokio::time::timeout_at(deadline, self.console.send(&[(tag, &[])])).await;
        };
        result.duration = started.elapsed();
        // Code can outlive a child that was killed for memory, and finish before the next tick.
        let late = self.exceeded_limit(hits, &result.report);
        if result.stop.is_none()
            && matches!(late, Some(StopReason::HostMemory | StopReason::Limit("memory_mb")))
        {
            result.stop = late;
            self.is_alive = false;
        }
        // Whatever a script has left running must not go on changing its files.
        let last = if self.is_alive { Tag::End } else { Tag::Kill };
        let _ = tokio::time::timeout(request.grace, self.console.send(&[(last, &[])])).await;
        if result.stop.is_none() && result.status != ExitStatus::Exited(0) {
            result.stop = self.explain(hits, &result, output, request.grace).await;
        }
        result
    }

    /// Returns the limit that has been reached since the counters were `before`.
    fn exceeded_limit(&self, before: LimitHits, report: &Report) -> Option<StopReason> {
        let now = self.sandbox.limit_hits();
        if now.host_memory > before.host_memory {
            return Some(StopReason::HostMemory);
        }
        if now.memory > before.memory {
            return Some(StopReason::Limit("memory_mb"));
        }
        let watched = report.killed_for.map(|limit| match limit {
            Limit::Processes => "processes",
            Limit::Disk => "disk_mb",
        });
        (now.processes > before.processes).then_some("processes").or(watched).map(StopReason::Limit)
    }

    /// Returns the limit that a run which failed by itself had run into.
    async fn explain(
        &self,
        before: LimitHits,
        result: &RunResult,
        output: &watch::Sender<Output>,
        grace: Duration,
    ) -> Option<StopReason> {
        // A virtual machine's count of kills comes on another connection, and may lag.
        let deadline = Instant::now()
            + if result.status == ExitStatus::Signalled(SIGKILL) {
                grace / 10
            } else {
                Duration::ZERO
            };
        while self.exceeded_limit(before, &result.report).is_none() && Instant::now() < deadline {
            tokio::time::sleep(POLL_INTERVAL / 5).await;
        }
        // Code often deletes the file that filled the disk before it ends.
        let output = output.borrow();
        let errors =
            output.error.as_ref().map_or_else(|| output.stderr.text(), |error| error.value.clone());
        let is_disk_full =
            result.report.is_disk_full || errors.to_lowercase().contains("no space left on device");
        self.exceeded_limit(before, &result.report)
            .or(is_disk_full.then_some(StopReason::Limit("disk_mb")))
    }
}

enum Progress {
    Going,
    /// The runner has finished the code.
    Done,
    /// No process is left.
    Ended,
}

/// Handles one piece from the console. `None` means a piece that no agent sends.
fn handle_piece(
    tag: Tag,
    bytes: &[u8],
    output: &watch::Sender<Output>,
    result: &mut RunResult,
) -> Option<Progress> {
    let mut done = None;
    match tag {
        Tag::Stdout | Tag::Stderr => {
            output.send_modify(|output| output.print(tag == Tag::Stderr, bytes))
        }
        Tag::Event => output.send_modify(|output| done = output.push_events(bytes)),
        Tag::Report => result.report = report(bytes)?,
        _ => return None,
    }
    if let Some(exit) = &result.report.exit {
        result.status =
            exit.signal.map_or(ExitStatus::Exited(exit.code.unwrap_or(1)), ExitStatus::Signalled);
        return Some(Progress::Ended);
    }
    let Some(code) = done else { return Some(Progress::Going) };
    result.status = ExitStatus::Exited(code);
    Some(Progress::Done)
}

fn report(bytes: &[u8]) -> Option<Report> {
    if bytes.len() > MAX_REPORT {
        return None;
    }
    let report: Report = serde_json::from_slice(bytes).ok()?;
    let is_name = |name: &String| {
        name.len() <= MAX_NAME && name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_')
    };
    report.denied.keys().chain(report.calls.keys()).all(is_name).then_some(report)
}
