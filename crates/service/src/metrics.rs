//! The figures that `/metrics` answers.

use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::model::{EndReason, Start};

type Label = [(&'static str, String); 1];

/// A figure that is read when it is asked for: its name, its meaning and its value.
pub type Gauge = (&'static str, &'static str, usize);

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
    pub network_requests: Counter,
    pub forged_messages: Counter,
    pub audit_records: Counter,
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
    pub fn started(&self, start: Start, took: Duration) {
        self.session_starts.observe(start, took);
    }

    pub fn run_started(&self, start: Start, took: Duration) {
        self.run_starts.observe(start, took);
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

    pub fn reloaded(&self, outcome: &str) {
        self.reloads.get_or_create(&[("outcome", outcome.into())]).inc();
    }

    /// Everything, in the OpenMetrics text format.
    pub fn render(&self, gauges: &[Gauge]) -> String {
        // An alert sees a counter's first increase only if it was there at 0.
        for outcome in ["applied", "refused"] {
            drop(self.reloads.get_or_create(&[("outcome", outcome.into())]));
        }
        let (all, mut registry) = (self.clone(), Registry::with_prefix("glovebox"));
        for &(name, meaning, value) in gauges {
            registry.register(name, meaning, ConstGauge::new(value as i64));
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
