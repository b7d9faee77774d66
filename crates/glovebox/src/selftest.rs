//! `glovebox selftest`.

use std::path::Path;

use anyhow::{Context, ensure};
use clap::{Args, ValueEnum};
use glovebox_selftest::Subject;

use crate::config::{self, BackendChoice, Config};
use crate::data_dir::DataDir;
use crate::policy::PolicyFile;
use crate::{THIS_PROGRAM, text};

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
    let backend = flags.backend.unwrap_or(config.backend).to_possible_value();
    let report = glovebox_selftest::run(&Subject {
        program: THIS_PROGRAM.as_ref(),
        images: Some(&DataDir::locate(config)?.images(config)?),
        settings: config::table(config_file)?,
        backend: backend.context("the backend has no name")?.get_name(),
        rules,
    })?;
    let printed = text::print(match flags.json {
        true => serde_json::to_string_pretty(&report)?,
        false => report.to_text(text::table),
    });
    // This comes first, as a reader that has left must not turn a failure into a success.
    ensure!(report.ok, "the selftest failed");
    Ok(printed?)
}
