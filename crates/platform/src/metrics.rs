//! The figures that `/metrics` answers.

use std::time::Duration;

use glovebox_api::{EndReason, Start};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

type Label = [(&'static str, String); 1];

/// A figure that is read when the metrics are asked for.
pub struct Gauge {
    /// The metric's name, without the prefix.
    pub name: &'static str,
    /// What the metric means.
    pub help: &'static str,
    /// The present value.
    pub value: usize,
}

/// A handle on the counters. Clones share them.
#[derive(Clone, Default)]
pub struct Metrics {
    session_starts: StartTimes,
    run_starts: StartTimes,
    refused: Family<Label, Counter>,
    ended: Family<Label, Counter>,
    denied: Family<Label, Counter>,
    runs: Family<Label, Counter>,
    reloads: Family<Label, Counter>,
    fallbacks: Counter,
    /// Requests that sandboxes have sent to the proxy.
    pub network_requests: Counter,
    /// Forged or replayed messages that code has sent to the host.
    pub forged_messages: Counter,
    /// Audit records that have been stored.
    pub audit_records: Counter,
    /// Times that a secret has gone to its host.
    pub secret_uses: Counter,
}

#[derive(Clone)]
struct StartTimes(Family<Label, Histogram>);

impl Default for StartTimes {
    /// One bucket ends at exactly 1 s, which is where the alert is.
    fn default() -> Self {
        Self(Family::new_with_constructor(|| {
            Histogram::new(exponential_buckets(1.0 / 1024.0, 2.0, 16))
        }))
    }
}

impl StartTimes {
    fn observe(&self, start: Start, took: Duration) {
        self.0.get_or_create(&[("start", start.to_string())]).observe(took.as_secs_f64());
    }
}

impl Metrics {
    /// Records how long a session took to start.
    pub fn session_started(&self, start: Start, took: Duration) {
        self.session_starts.observe(start, took);
    }

    /// Records how long a run took to start.
    pub fn run_started(&self, start: Start, took: Duration) {
        self.run_starts.observe(start, took);
    }

    /// Counts a request for a sandbox that failed with this error code.
    pub fn refused(&self, code: &str) {
        self.refused.get_or_create(&[("code", code.into())]).inc();
    }

    /// Counts the end of a session.
    pub fn session_ended(&self, reason: EndReason) {
        self.ended.get_or_create(&[("reason", reason.to_string())]).inc();
    }

    /// Counts a connection that a network rule refused.
    pub fn denied(&self, rule: &str) {
        self.denied.get_or_create(&[("rule", rule.into())]).inc();
    }

    /// Counts the end of a run.
    pub fn run_ended(&self, outcome: String, has_fallen_back: bool) {
        self.runs.get_or_create(&[("outcome", outcome)]).inc();
        self.fallbacks.inc_by(has_fallen_back.into());
    }

    /// Counts a reading of a changed policy file.
    pub fn policy_reloaded(&self, outcome: &str) {
        self.reloads.get_or_create(&[("outcome", outcome.into())]).inc();
    }

    /// Everything, in the OpenMetrics text format.
    pub fn render(&self, gauges: &[Gauge]) -> String {
        // An alert sees a counter's first increase only if it was there at 0.
        for outcome in ["applied", "refused"] {
            drop(self.reloads.get_or_create(&[("outcome", outcome.into())]));
        }
        let all = self.clone();
        let mut registry = Registry::with_prefix("glovebox");
        for &Gauge { name, help, value } in gauges {
            registry.register(name, help, ConstGauge::new(value as i64));
        }
        registry.register(
            "session_start_seconds",
            "Time from request to hand-over",
            all.session_starts.0,
        );
        registry.register(
            "run_start_seconds",
            "Time from request to the code's start",
            all.run_starts.0,
        );
        for (name, meaning, family) in [
            ("sessions_refused", "Requests for a session that failed", all.refused),
            ("sessions_ended", "Sessions that have ended", all.ended),
            ("network_denied", "Connections that a rule refused", all.denied),
            ("runs", "Runs of code that have ended", all.runs),
            ("policy_reloads", "Readings of a changed policy file", all.reloads),
        ] {
            registry.register(name, meaning, family);
        }
        for (name, meaning, counter) in [
            ("run_fallbacks", "Runs with less isolation than their tier's", all.fallbacks),
            ("network_requests", "Requests that sandboxes sent to the proxy", all.network_requests),
            (
                "message_auth_failures",
                "Forged or replayed messages to the host",
                all.forged_messages,
            ),
            ("audit_records", "Audit records that have been stored", all.audit_records),
            ("secret_uses", "Times that a secret went to its host", all.secret_uses),
        ] {
            registry.register(name, meaning, counter);
        }
        let mut text = String::new();
        let _ = prometheus_client::encoding::text::encode(&mut text, &registry);
        text
    }
}
