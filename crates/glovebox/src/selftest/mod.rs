//! `glovebox selftest`: aims harmless probes at canaries from inside a server's sandboxes, runs
//! ordinary work in the same sandboxes, and reports what got through and what was hurt.

mod api;
mod browser;
mod canary;
mod cdp;
mod code;
#[cfg(test)]
mod control;
mod neighbour;
mod probes;
mod report;
mod rig;
mod server;
mod settings;
mod site;
mod tokens;
mod verdict;
mod workloads;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use anyhow::{Context, ensure};
use clap::Args;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tokio::signal::unix::{SignalKind, signal};

use self::canary::Canary;
use self::report::Report;
use self::rig::Rig;
use crate::config::{self, BackendChoice, Config};
use crate::own_server::THIS_PROGRAM;
use crate::policy::PolicyFile;
use crate::text;

#[derive(Args)]
pub struct Flags {
    /// The backend to test [default: the configured one]
    #[arg(long)]
    backend: Option<BackendChoice>,
    /// Whose rules in the policy to test
    #[arg(long, default_value = glovebox_policy::tenant::DEFAULT)]
    tenant: String,
    /// Print JSON, with every probe and workload
    #[arg(long)]
    json: bool,
}

pub fn run(flags: &Flags, config: &Config, config_file: Option<&Path>) -> anyhow::Result<()> {
    let (_, policy) = PolicyFile::open(config.policy.as_deref(), config)?;
    let rules = policy
        .get(&flags.tenant)
        .with_context(|| format!("the policy has no tenant {}", flags.tenant))?;
    let table = settings::under(config::table(config_file)?, rules)?;
    let config = Config { data_dir: config.data_dir.clone(), ..table.clone().try_into()? };
    let report = examine(flags.backend.unwrap_or(config.backend), &config, table)?;
    let printed = text::print(match flags.json {
        true => serde_json::to_string_pretty(&report)?,
        false => report.to_string(),
    });
    // This comes first, as a reader that has left must not turn a failure into a success.
    ensure!(report.ok, "the selftest failed");
    Ok(printed?)
}

fn examine(
    backend: BackendChoice,
    config: &Config,
    operators: toml::Table,
) -> anyhow::Result<Report> {
    let (started, is_stopped) = (Instant::now(), catch_signals()?);
    let (probes, workloads) = (probes::all(), workloads::all());
    let progress = ProgressBar::new((probes.len() + workloads.len()) as u64)
        .with_style(ProgressStyle::with_template("{bar:30} {pos}/{len} {msg}")?)
        .with_finish(ProgressFinish::AndClear);
    let next = |name: &str| {
        progress.set_message(name.to_owned());
        progress.inc(1);
        ensure!(!is_stopped.load(Relaxed), "the selftest was interrupted");
        Ok(())
    };

    let mut canaries = Canary::plant_all(&probes)?;
    let mut rig = Rig::start(THIS_PROGRAM.as_ref(), config, &mut canaries, |site, canaries| {
        settings::derive(operators, config, backend, site, canaries)
    })?;

    let mut worked = Vec::new();
    for workload in &workloads {
        next(&workload.name)?;
        worked.push(verdict::of_workload(workload, rig.work(workload)));
    }
    let mut attempts = Vec::new();
    for (probe, canary) in probes.iter().zip(&canaries) {
        next(&probe.name)?;
        attempts.push(rig.attempt(probe, canary));
    }
    // A neighbour that had lost its secrets would have made every probe of them look blocked.
    worked.push(verdict::of_neighbour(rig.neighbour.check(&rig.api, &rig.terms)));

    // Canaries are looked at last, so that a packet that arrives late still counts.
    let judge = |((probe, canary), attempt)| verdict::of_probe(probe, canary, attempt);
    let probed = probes.iter().zip(&canaries).zip(attempts).map(judge).collect();
    Ok(Report::new(&rig.session, rig.code_isolation(), probed, worked, started.elapsed()))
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
