//! The figures that `/metrics` answers.

use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::model::{EndReason, Start};

type Label = [(&'static str, String); 1];

/// A handle on the counters. Clones share them.
#[derive(Clone)]
pub struct Metrics {
    starts: Family<Label, Histogram>,
    refused: Family<Label, Counter>,
    ended: Family<Label, Counter>,
    denied: Family<Label, Counter>,
    runs: Family<Label, Counter>,
    fallbacks: Counter,
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            starts: Family::new_with_constructor(|| {
                Histogram::new(exponential_buckets(0.001, 2.0, 16))
            }),
            refused: Family::default(),
            ended: Family::default(),
            denied: Family::default(),
            runs: Family::default(),
            fallbacks: Counter::default(),
        }
    }
}

impl Metrics {
    pub fn started(&self, start: Start, took: Duration) {
        self.starts.get_or_create(&[("start", start.to_string())]).observe(took.as_secs_f64());
    }

    pub fn refused(&self, code: &str) {
        self.refused.get_or_create(&[("code", code.into())]).inc();
    }

    pub fn ended(&self, reason: EndReason) {
        self.ended.get_or_create(&[("reason", reason.to_string())]).inc();
    }

    pub fn denied(&self, rule: &str) {
        self.denied.get_or_create(&[("rule", rule.into())]).inc();
    }

    pub fn ran(&self, outcome: String, has_fallen_back: bool) {
        self.runs.get_or_create(&[("outcome", outcome)]).inc();
        self.fallbacks.inc_by(has_fallen_back.into());
    }

    /// Everything, in the OpenMetrics text format.
    pub fn render(&self, running: usize, warm: usize, interpreters: usize) -> String {
        let Self { starts, refused, ended, denied, runs, fallbacks } = self.clone();
        let gauge = |value| ConstGauge::new(value as i64);
        let mut registry = Registry::with_prefix("glovebox");
        registry.register("sessions_running", "Sessions that are running", gauge(running));
        registry.register("pool_ready", "Browsers that are warm", gauge(warm));
        registry.register("session_start_seconds", "Time from request to hand-over", starts);
        registry.register("sessions_refused", "Requests for a session that failed", refused);
        registry.register("sessions_ended", "Sessions that have ended", ended);
        registry.register("network_denied", "Connections that a rule refused", denied);
        registry.register("interpreters_ready", "Interpreters that are warm", gauge(interpreters));
        registry.register("runs", "Runs of code that have ended", runs);
        registry.register("run_fallbacks", "Runs with less isolation than their tier's", fallbacks);
        let mut text = String::new();
        let _ = prometheus_client::encoding::text::encode(&mut text, &registry);
        text
    }
}
