//! One run in an interpreter, watched from the host until it ends or has to be stopped.

use std::time::Duration;

use glovebox_protocol::console::{Limit, Report, Tag};
use glovebox_sandbox::LimitHits;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, MissedTickBehavior, interval_at, sleep_until};

use crate::{Interpreter, Output};

/// How often the host's counters are read.
const WATCH: Duration = Duration::from_millis(50);

/// A run that has put out this much is stopped.
const MAX_OUTPUT: u64 = 64 << 20;

/// The longest report, and the longest name of a system call in it, that are taken from a guest.
const MAX_REPORT: usize = 64 << 10;
const MAX_NAME: usize = 32;

const SIGKILL: i32 = 9;

/// What becomes of the interpreter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// It ends with the code, as after a script.
    Once,
    /// It keeps its variables for the next run.
    Cell,
    /// It calls the code's `handler` with the JSON of its input, shows the value, and ends.
    Tool,
}

/// What to run.
pub struct Cell<'a> {
    /// How.
    pub mode: Mode,
    /// The code.
    pub code: &'a str,
    /// Its standard input.
    pub stdin: &'a [u8],
    /// Its time.
    pub timeout: Duration,
    /// How long an interrupt gets to work, and then a kill.
    pub grace: Duration,
}

/// Why a run is stopped.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stop {
    /// Its time is over.
    Timeout,
    /// Someone has asked for that.
    Cancelled,
    /// It has reached the tier's limit of this name.
    Limit(&'static str),
    /// The server's memory has run short.
    HostMemory,
    /// It has broken this rule.
    Violation(&'static str),
    /// Its sandbox has failed.
    Failed(String),
}

/// How a run ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending {
    /// With this exit code.
    Exited(i32),
    /// By this signal.
    Signalled(i32),
    /// Without a word from the guest.
    Unknown,
}

/// A run that is over. Its output is where it was asked for.
pub struct Ran {
    /// How.
    pub ending: Ending,
    /// Why it was stopped, if it was.
    pub stop: Option<Stop>,
    /// The guest's last report on it.
    pub report: Report,
    /// How long it took, by the host's clock.
    pub took: Duration,
}

/// How far stopping has got.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Force {
    None,
    Interrupted,
    Killed,
}

impl Interpreter {
    /// Runs `cell` to its end, or until something arrives in `stops`.
    pub async fn run(
        &mut self,
        cell: Cell<'_>,
        output: &watch::Sender<Output>,
        stops: &mut mpsc::Receiver<Stop>,
    ) -> Ran {
        let (started, hits) = (Instant::now(), self.sandbox.limit_hits());
        let mut ran = Ran {
            ending: Ending::Unknown,
            stop: None,
            report: Report::default(),
            took: Duration::ZERO,
        };
        let (mut deadline, mut force) = (started + cell.timeout, Force::None);
        let mode = ["once", "cell", "tool"][cell.mode as usize];
        let order = format!("{mode} {}\n{}", cell.code.len(), cell.code);
        // A failure to send shows as the console's end, or as silence.
        let pieces = [(Tag::Begin, cell.stdin), (Tag::Order, order.as_bytes())];
        let _ = tokio::time::timeout_at(deadline, self.console.send(&pieces)).await;

        let mut ticks = interval_at(started + WATCH, WATCH);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        self.is_alive = loop {
            let stop = tokio::select! {
                () = sleep_until(deadline) => match force {
                    Force::Killed => break false,
                    _ => Some(Stop::Timeout),
                },
                Some(stop) = stops.recv(), if force == Force::None => Some(stop),
                _ = ticks.tick() => self.breach(hits, &ran.report),
                piece = self.console.receive() => match piece.ok().and_then(|piece| take(piece, output, &mut ran)) {
                    Some(Progress::Done) if force < Force::Killed => break cell.mode == Mode::Cell,
                    Some(Progress::Ended) => break false,
                    Some(_) => (output.borrow().received() > MAX_OUTPUT).then_some(Stop::Limit("output")),
                    None => {
                        let how = tokio::time::timeout(cell.grace, self.sandbox.died()).await;
                        let failure = Stop::Failed(how.unwrap_or("its agent broke the protocol".into()));
                        ran.stop = ran.stop.or(self.breach(hits, &ran.report)).or(Some(failure));
                        break false;
                    }
                },
            };
            let Some(stop) = stop.filter(|_| force < Force::Killed) else { continue };
            let may_survive =
                cell.mode == Mode::Cell && matches!(stop, Stop::Timeout | Stop::Cancelled);
            let (next, tag) = match force {
                Force::None if may_survive => (Force::Interrupted, Tag::Interrupt),
                _ => (Force::Killed, Tag::Kill),
            };
            (force, deadline) = (next, Instant::now() + cell.grace);
            ran.stop.get_or_insert(stop);
            let _ = tokio::time::timeout_at(deadline, self.console.send(&[(tag, &[])])).await;
        };
        ran.took = started.elapsed();
        // Code can outlive a child that was killed for memory, and finish before the next tick.
        let late = self.breach(hits, &ran.report);
        if ran.stop.is_none() && matches!(late, Some(Stop::HostMemory | Stop::Limit("memory_mb"))) {
            ran.stop = late;
            self.is_alive = false;
        }
        // Whatever a script has left running must not go on changing its files.
        let last = if self.is_alive { Tag::Rest } else { Tag::Kill };
        let _ = tokio::time::timeout(cell.grace, self.console.send(&[(last, &[])])).await;
        if ran.stop.is_none() && ran.ending != Ending::Exited(0) {
            ran.stop = self.explain(hits, &ran, output, cell.grace).await;
        }
        ran
    }

    /// The limit that has been reached since the counters were `before`.
    fn breach(&self, before: LimitHits, report: &Report) -> Option<Stop> {
        let now = self.sandbox.limit_hits();
        if now.host_memory > before.host_memory {
            return Some(Stop::HostMemory);
        }
        if now.memory > before.memory {
            return Some(Stop::Limit("memory_mb"));
        }
        let watched = report.killed_for.map(|limit| match limit {
            Limit::Processes => "processes",
            Limit::Disk => "disk_mb",
        });
        (now.processes > before.processes).then_some("processes").or(watched).map(Stop::Limit)
    }

    /// The limit that a run which failed by itself had run into.
    async fn explain(
        &self,
        before: LimitHits,
        ran: &Ran,
        output: &watch::Sender<Output>,
        grace: Duration,
    ) -> Option<Stop> {
        // A virtual machine's count of kills comes on another connection, and may be behind.
        let patience = Instant::now()
            + if ran.ending == Ending::Signalled(SIGKILL) { grace / 10 } else { Duration::ZERO };
        while self.breach(before, &ran.report).is_none() && Instant::now() < patience {
            tokio::time::sleep(WATCH / 5).await;
        }
        // Code often deletes the file that filled the disk before it ends.
        let output = output.borrow();
        let complaints =
            output.error.as_ref().map_or_else(|| output.stderr.text(), |error| error.value.clone());
        let is_disk_full = ran.report.is_disk_full
            || complaints.to_lowercase().contains("no space left on device");
        self.breach(before, &ran.report).or(is_disk_full.then_some(Stop::Limit("disk_mb")))
    }
}

enum Progress {
    Going,
    /// The runner has finished the code.
    Done,
    /// No process is left.
    Ended,
}

/// `None` means a piece that no agent sends.
fn take(
    (tag, bytes): (Tag, Vec<u8>),
    output: &watch::Sender<Output>,
    ran: &mut Ran,
) -> Option<Progress> {
    let mut done = None;
    match tag {
        Tag::Stdout | Tag::Stderr => {
            output.send_modify(|output| output.print(tag == Tag::Stderr, &bytes))
        }
        Tag::Event => output.send_modify(|output| done = output.hear(&bytes)),
        Tag::Report => ran.report = report(&bytes)?,
        _ => return None,
    }
    if let Some(exit) = &ran.report.exit {
        ran.ending = exit.signal.map_or(Ending::Exited(exit.code.unwrap_or(1)), Ending::Signalled);
        return Some(Progress::Ended);
    }
    let Some(code) = done else { return Some(Progress::Going) };
    ran.ending = Ending::Exited(code);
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
