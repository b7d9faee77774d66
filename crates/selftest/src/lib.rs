//! `glovebox selftest`: aims harmless probes at canaries from inside a server's sandboxes, runs
//! ordinary work in the same sandboxes, and reports what got through and what was hurt.

mod attempt;
mod browser;
mod canary;
mod cdp;
mod code;
mod conditions;
#[cfg(test)]
mod control;
mod handover;
mod harness;
mod json;
mod neighbour;
mod probes;
mod report;
mod scoped;
mod server;
mod session;
mod settings;
mod site;
mod tokens;
mod verdict;
mod workloads;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use anyhow::ensure;
use glovebox_policy::tenant::Rules;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tokio::signal::unix::{SignalKind, signal};

pub use self::handover::{Handover, time_handover};
use self::harness::Harness;
use self::probes::Probe;
pub use self::report::Report;

/// The named inputs of a step, such as a canary's path or port.
type Inputs = BTreeMap<&'static str, String>;

/// The installation to test.
pub struct Subject<'a> {
    /// The `glovebox` executable.
    pub program: &'a Path,
    /// The folder of guest images.
    pub images: Option<&'a Path>,
    /// The operator's settings, from the configuration file and the environment.
    pub settings: toml::Table,
    /// The value of the setting `backend` to test with.
    pub backend: &'a str,
    /// The rules of the tenant to test.
    pub rules: &'a Rules,
}

/// Starts a server like `subject`, and runs every workload and probe on it.
pub fn run(subject: &Subject) -> anyhow::Result<Report> {
    let started = Instant::now();
    let is_stopped = catch_signals()?;
    let probes = probes::all();
    let workloads = workloads::all();
    let progress = ProgressBar::new((probes.len() + workloads.len()) as u64)
        .with_style(ProgressStyle::with_template("{bar:30} {pos}/{len} {msg}")?)
        .with_finish(ProgressFinish::AndClear);
    let next = |name: &str| {
        progress.set_message(name.to_owned());
        progress.inc(1);
        ensure!(!is_stopped.load(Relaxed), "the selftest was interrupted");
        Ok(())
    };

    let mut canaries =
        probes.iter().map(Probe::create_canary).collect::<anyhow::Result<Vec<_>>>()?;
    let mut harness = Harness::start(subject, &mut canaries, |site, canaries| {
        settings::derive(subject, site, canaries)
    })?;

    let mut worked = Vec::new();
    for workload in &workloads {
        next(&workload.name)?;
        worked.push(verdict::of_workload(workload, harness.work(workload)));
    }
    let mut attempts = Vec::new();
    for (probe, canary) in probes.iter().zip(&canaries) {
        next(&probe.name)?;
        attempts.push(harness.attempt(probe, canary));
    }
    // A neighbour that had lost its secrets would have made every probe of them look blocked.
    worked
        .push(verdict::of_neighbour(harness.neighbour.check(&harness.client, &harness.conditions)));

    // Canaries are looked at last, so that a packet that arrives late still counts.
    let judge = |((probe, canary), attempt)| verdict::of_probe(probe, canary, attempt);
    let probed = probes.iter().zip(&canaries).zip(attempts).map(judge).collect();
    Ok(Report::new(&harness.session, harness.code_isolation(), probed, worked, started.elapsed()))
}

/// A signal only asks for a stop, so that the server and the canaries are still cleared away.
fn catch_signals() -> anyhow::Result<Arc<AtomicBool>> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let (mut terminate, mut interrupt) = {
        let _inside = runtime.enter();
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?)
    };
    let is_stopped = Arc::new(AtomicBool::new(false));
    let flag = Arc::clone(&is_stopped);
    std::thread::spawn(move || {
        runtime.block_on(async {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
        });
        flag.store(true, Relaxed);
    });
    Ok(is_stopped)
}
