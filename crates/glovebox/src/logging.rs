//! The log, on standard error.

use std::io::{IsTerminal, stderr};

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::config::{Log, LogFormat, LogLevel};

pub fn start(settings: &Log) {
    let level = match settings.level {
        LogLevel::Error => Level::ERROR,
        LogLevel::Warn => Level::WARN,
        LogLevel::Info => Level::INFO,
        LogLevel::Debug => Level::DEBUG,
    };
    // The libraries' own detail includes URLs and messages, which may hold tokens.
    let filter = Targets::new().with_target("glovebox", level).with_default(Level::ERROR);
    // It reports a client that is still connected at shutdown as an error.
    let filter = filter.with_target("rmcp", tracing_subscriber::filter::LevelFilter::OFF);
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
    tracing_subscriber::registry().with(lines.with_filter(filter)).init();
}
