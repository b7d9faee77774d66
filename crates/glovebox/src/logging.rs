//! The log, on standard error.

use std::io::{IsTerminal, stderr};

use tracing::subscriber::DefaultGuard;
use tracing::{Level, Subscriber};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;

use crate::config::{Log, LogFormat, LogLevel};
use crate::traces::Traces;

/// Starts a log for this thread only, while the process must not have another thread.
pub fn start_early(settings: &Log) -> DefaultGuard {
    tracing::subscriber::set_default(lines(settings))
}

/// Starts the log of every thread, and traces if the environment asks for them.
pub fn start(settings: &Log) -> anyhow::Result<Option<Traces>> {
    let traces = Traces::from_environment()?;
    tracing::subscriber::set_global_default(
        lines(settings).with(traces.as_ref().map(Traces::layer)),
    )?;
    Ok(traces)
}

fn lines(settings: &Log) -> impl Subscriber + for<'a> LookupSpan<'a> + use<> {
    let level = match settings.level {
        LogLevel::Error => Level::ERROR,
        LogLevel::Warn => Level::WARN,
        LogLevel::Info => Level::INFO,
        LogLevel::Debug => Level::DEBUG,
    };
    // The libraries' own detail includes URLs and messages, which may hold tokens.
    let filter = Targets::new().with_target("glovebox", level).with_default(Level::ERROR);
    // `rmcp` reports a client that is still connected at shutdown as an error.
    let filter = filter.with_target("rmcp", LevelFilter::OFF);
    let lines = tracing_subscriber::fmt::layer().with_writer(stderr).with_target(false);
    let lines = lines.log_internal_errors(false);
    let lines = match (settings.format, stderr().is_terminal()) {
        (LogFormat::Json, _) | (LogFormat::Auto, false) => {
            lines.json().flatten_event(true).with_span_list(false).boxed()
        }
        (_, is_terminal) => {
            lines.with_ansi(is_terminal && std::env::var_os("NO_COLOR").is_none()).boxed()
        }
    };
    tracing_subscriber::registry().with(lines.with_filter(filter))
}
