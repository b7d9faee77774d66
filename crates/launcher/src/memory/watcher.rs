//! The launcher's thread that checks the memory of all sandboxes, and kills when there is too much.
//!
//! It is a thread of its own because a sandbox can make its figures slow to read, and the launcher
//! must go on starting and reclaiming meanwhile.

use std::collections::HashMap;
use std::sync::mpsc::{self, Receiver, Sender, TryRecvError};
use std::time::{Duration, Instant};
use std::{io, thread};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::budget::{Budget, Settings};
use super::footprint::{Footprint, SandboxLayout};
use super::process_tree::ProcessTree;
use super::{START_BYTES, SandboxReport, SharedCounters};
use crate::cgroup::{Group, MemoryCgroup};

/// The time between two checks, and the shorter time after memory has grown by [`FAST_GROWTH`].
const INTERVAL: Duration = Duration::from_millis(50);
const SHORT_INTERVAL: Duration = Duration::from_millis(10);
const FAST_GROWTH: u64 = 16 << 20;

/// How often each sandbox's size is noted while there is room for new ones. It is noted once more
/// when that room runs out.
const BASELINE_INTERVAL: Duration = Duration::from_secs(1);

/// How long the memory of something that was killed may take to come back.
const RELEASE_TIME: Duration = Duration::from_millis(250);

/// The launcher's handle on the thread, which ends when this is dropped.
pub struct Watcher {
    changes: Sender<Change>,
    /// Where the spare memory is published, in bytes.
    pub spare: SharedCounters,
}

/// A sandbox that has just been started.
pub struct Watched {
    /// The process whose death ends the sandbox.
    pub first: Pid,
    pub layout: SandboxLayout,
    pub limit_bytes: u64,
    pub group: Group,
    /// Where the sandbox's [`SandboxReport`] is published.
    pub counters: SharedCounters,
}

enum Change {
    Started(Watched),
    Ended(Pid),
}

impl Watcher {
    /// `group` is the cgroup of all sandboxes. The first figure is published before this returns.
    pub fn start(settings: Settings, group: &Group) -> io::Result<Self> {
        let budget = Budget::new(settings, group.enclosing_memory())?;
        group.limit_total_memory(budget.kernel_limit())?;
        let spare = SharedCounters::new()?;
        let mut checker = Checker {
            budget,
            cgroup: group.memory(),
            tree: ProcessTree::default(),
            sandboxes: HashMap::new(),
            spare: spare.try_clone()?,
            last_held: 0,
            had_room: true,
            baselines_at: Instant::now(),
            last_kill: None,
        };
        checker.check()?;
        let (changes, inbox) = mpsc::channel();
        thread::Builder::new().spawn(move || checker.run(&inbox))?;
        Ok(Self { changes, spare })
    }

    /// Fails if the thread has died, so that no sandbox runs unwatched.
    pub fn watch(&self, sandbox: Watched) -> io::Result<()> {
        let sent = self.changes.send(Change::Started(sandbox));
        sent.map_err(|_| io::Error::other("the launcher no longer checks memory"))
    }

    /// Ends the watch on the sandbox whose first process has been reaped.
    pub fn forget(&self, first: Pid) {
        let _ = self.changes.send(Change::Ended(first));
    }
}

struct Checker {
    budget: Budget,
    /// The cgroup of all sandboxes, where the host has one for memory.
    cgroup: Option<MemoryCgroup>,
    tree: ProcessTree,
    sandboxes: HashMap<Pid, TrackedSandbox>,
    spare: SharedCounters,
    /// What all sandboxes held at the last check.
    last_held: u64,
    /// Whether the last check found room for a new sandbox.
    had_room: bool,
    baselines_at: Instant,
    /// The last sandbox that was killed for the host's memory.
    last_kill: Option<Kill>,
}

struct TrackedSandbox {
    first: Pid,
    /// The limit is `None` for a virtual machine, which cannot outgrow its size.
    limit_bytes: Option<u64>,
    group: Group,
    footprint: Footprint,
    counters: SharedCounters,
    report: SandboxReport,
    /// The sandbox's size when there was last room for a new one.
    baseline: u64,
    /// The last kill for the sandbox's own limit.
    last_kill: Option<Kill>,
}

struct Kill {
    at: Instant,
    /// The size of the sandbox at that moment.
    bytes: u64,
}

impl Checker {
    fn run(mut self, inbox: &Receiver<Change>) {
        loop {
            let held_before = self.last_held;
            if self.check().is_err() {
                // Nothing may start while memory cannot be measured. The next check tries again.
                self.spare.write([0]);
            }
            let is_growing = self.last_held > held_before + FAST_GROWTH;
            thread::sleep(if is_growing { SHORT_INTERVAL } else { INTERVAL });
            loop {
                match inbox.try_recv() {
                    Ok(Change::Started(watched)) => {
                        self.sandboxes.insert(watched.first, TrackedSandbox::new(watched));
                    }
                    Ok(Change::Ended(first)) => drop(self.sandboxes.remove(&first)),
                    Err(TryRecvError::Empty) => break,
                    Err(TryRecvError::Disconnected) => return,
                }
            }
        }
    }

    fn check(&mut self) -> io::Result<()> {
        let mut held = match &self.cgroup {
            Some(cgroup) => cgroup.held().ok_or(io::ErrorKind::NotFound)?,
            None => self.check_each_sandbox()?,
        };
        let available = self.budget.available()?;
        if self.cgroup.is_none() && self.budget.balance(available, held).excess > 0 {
            // Nothing is killed for pages that were only counted twice.
            held = self.sandboxes.values_mut().map(TrackedSandbox::most_exact_bytes).sum();
        }
        self.last_held = held;

        let balance = self.budget.balance(available, held);
        self.spare.write([balance.spare]);
        let has_room = balance.spare >= START_BYTES;
        let had_room = std::mem::replace(&mut self.had_room, has_room);
        let baselines_are_due = !has_room || self.baselines_at.elapsed() >= BASELINE_INTERVAL;
        if balance.excess > self.bytes_being_released() {
            self.kill_for_host();
        } else if had_room && baselines_are_due {
            self.baselines_at = Instant::now();
            for sandbox in self.sandboxes.values_mut() {
                sandbox.baseline = sandbox.size();
            }
        }
        Ok(())
    }

    /// Does the work of the missing cgroups, and returns what all sandboxes hold.
    fn check_each_sandbox(&mut self) -> io::Result<u64> {
        if self.sandboxes.is_empty() {
            return Ok(0);
        }
        let members = self.tree.scan()?;
        for (first, sandbox) in &mut self.sandboxes {
            sandbox.footprint.update(members.get(first).map_or(&[], Vec::as_slice));
            sandbox.enforce_limit();
        }
        Ok(self.sandboxes.values().map(|sandbox| sandbox.report.bytes).sum())
    }

    fn bytes_being_released(&mut self) -> u64 {
        let is_dying = self.sandboxes.values().any(|sandbox| sandbox.report.host_kills > 0);
        let Some(last) = &mut self.last_kill else { return 0 };
        if is_dying {
            last.at = Instant::now();
        }
        if last.at.elapsed() < RELEASE_TIME { last.bytes } else { 0 }
    }

    /// Kills the sandbox that has grown most since new work was refused. If none has grown
    /// much, as when other programs have taken the memory, it kills the largest.
    fn kill_for_host(&mut self) {
        let rank = |sandbox: &&mut TrackedSandbox| {
            let size = sandbox.size();
            (size.saturating_sub(sandbox.baseline) / FAST_GROWTH, size)
        };
        let earlier = self.bytes_being_released();
        let living = self.sandboxes.values_mut().filter(|sandbox| sandbox.report.host_kills == 0);
        let Some(victim) = living.max_by_key(rank) else { return };
        self.last_kill = Some(Kill { at: Instant::now(), bytes: earlier + victim.size() });
        victim.report.host_kills += 1;
        victim.kill(victim.first);
        // In cgroup version 1, a process that is frozen does not die until it is thawed.
        let _ = victim.group.freeze(false);
    }
}

impl TrackedSandbox {
    fn new(watched: Watched) -> Self {
        let Watched { first, layout, limit_bytes, group, counters } = watched;
        Self {
            first,
            limit_bytes: (!matches!(layout, SandboxLayout::Machine)).then_some(limit_bytes),
            group,
            footprint: Footprint::new(first, layout),
            counters,
            report: SandboxReport::default(),
            baseline: 0,
            last_kill: None,
        }
    }

    fn size(&self) -> u64 {
        match self.group.memory() {
            Some(cgroup) => cgroup.held().unwrap_or(0),
            None => self.footprint.estimate(),
        }
    }

    fn most_exact_bytes(&mut self) -> u64 {
        self.footprint.exact().unwrap_or_else(|| self.footprint.estimate())
    }

    /// Kills the largest process of a sandbox that is over its limit, as the kernel would.
    fn enforce_limit(&mut self) {
        let limit = self.limit_bytes.unwrap_or(u64::MAX);
        let may_be_over = self.footprint.upper_bound() > limit;
        let exact = may_be_over.then(|| self.footprint.exact()).flatten();
        let estimate = self.footprint.estimate();
        if self.report.bytes != estimate {
            self.report.bytes = estimate;
            self.report.write(&self.counters);
        }
        let Some(bytes) = exact.filter(|&bytes| bytes > limit) else { return };
        let victim = match self.last_kill.as_ref().filter(|last| last.at.elapsed() < RELEASE_TIME) {
            // The sandbox grows faster than single processes can be killed.
            Some(last) if bytes > last.bytes + FAST_GROWTH => self.first,
            Some(_) => return,
            None => self.footprint.take_largest().unwrap_or(self.first),
        };
        self.last_kill = Some(Kill { at: Instant::now(), bytes });
        self.report.limit_kills += 1;
        self.kill(victim);
    }

    /// Publishes the report first, so that whoever sees the death finds its reason.
    fn kill(&self, pid: Pid) {
        self.report.write(&self.counters);
        let _ = kill(pid, Signal::SIGKILL);
    }
}
