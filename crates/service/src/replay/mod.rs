//! Does again what the audit log has recorded, and says what differs.

mod run;
mod session;

use std::collections::BTreeSet;

use glovebox_store::audit::{RecordRow, Search};
use serde_json::{Value, json};
use similar::TextDiff;

use crate::ids::is_session_id;
use crate::model::security::{Difference, KeyScope, NewReplay, Replay};
use crate::{Error, KeyHolder, RequestId, Service, records};

/// The most steps of one replay.
const MAX_STEPS: u32 = 10_000;

/// The most differences that are shown, and the most characters of each.
const MAX_DIFFERENCES: usize = 200;
const MAX_DIFF: usize = 20_000;

/// After this long, a diff is made the quick way, and may be longer than it need be.
const DIFF_PATIENCE: std::time::Duration = std::time::Duration::from_millis(200);

/// One replay, as it goes on.
struct Rerun<'a> {
    service: &'a Service,
    who: &'a KeyHolder,
    force: bool,
    request_id: RequestId,
    report: Replay,
    /// How the page differed at the latest step, which is not told again at the next.
    drift: Vec<String>,
}

impl Service {
    /// Replays one of the tenant's runs or sessions, under the present policy.
    pub async fn replay(
        &self,
        who: &KeyHolder,
        request: NewReplay,
        request_id: RequestId,
    ) -> Result<Replay, Error> {
        who.key.need(KeyScope::AuditPayloads)?;
        let NewReplay { id, force } = request;
        let mut rerun = Rerun {
            service: self,
            who,
            force,
            request_id,
            report: Replay::default(),
            drift: Vec::new(),
        };
        who.key.need(if is_session_id(&id) { KeyScope::Sessions } else { KeyScope::Exec })?;
        if is_session_id(&id) {
            Box::pin(rerun.session(&id)).await?
        } else {
            Box::pin(rerun.run(&id)).await?
        }
        Ok(rerun.report)
    }
}

impl Rerun<'_> {
    /// The tenant's records of one kind, oldest first, each with its fields.
    async fn records(&self, kind: &str, of: &Search) -> Result<Vec<(RecordRow, Value)>, Error> {
        let (tenant, kind) = (Some(self.who.key.tenant.name.clone()), Some(kind.into()));
        let rows = self.service.history(Search { tenant, kind, ..of.clone() }, MAX_STEPS).await?;
        rows.into_iter().map(|row| records::json(&row.record).map(|fields| (row, fields))).collect()
    }

    /// A replay shows payloads, and so is recorded as reading them is.
    async fn announce(&self, subject: Value) -> Result<(), Error> {
        let scribe = self.who.key.scribe(&self.service.0.audit, subject);
        scribe.draft("replayed", &self.request_id, json!({"force": self.force})).require().await
    }

    fn note(&mut self, note: impl Into<String>) {
        let note = note.into();
        if !self.report.notes.contains(&note) {
            self.report.notes.push(note);
        }
    }

    /// Whether a page differs from its record, and not just as it did at the step before.
    fn is_news(&self, before: &Value, now: &Value) -> bool {
        before != now && changed_lines(&diff(before, now)) != self.drift
    }

    /// Compares what the latest step has shown with what was recorded.
    fn compare(&mut self, action: &str, before: &Value, now: &Value) {
        let has_failed = |seen: &Value| seen.as_object().is_some_and(|parts| parts.len() == 1);
        let is_only_error = has_failed(before) || has_failed(now);
        let names =
            [before, now].into_iter().filter_map(Value::as_object).flat_map(|parts| parts.keys());
        for what in names.filter(|what| !is_only_error || *what == "error").collect::<BTreeSet<_>>()
        {
            let whole = diff(&before[what], &now[what]);
            let is_known = what == "page"
                && std::mem::replace(&mut self.drift, changed_lines(&whole)) == self.drift;
            if whole.is_empty() || is_known {
                continue;
            } else if self.report.differences.len() >= MAX_DIFFERENCES {
                return self
                    .note(format!("only the first {MAX_DIFFERENCES} differences are shown"));
            }
            let cut = if whole.chars().nth(MAX_DIFF).is_some() {
                "\n[the rest is left out]\n"
            } else {
                ""
            };
            let (step, diff) = (self.report.steps, format!("{whole:.MAX_DIFF$}{cut}"));
            self.report.differences.push(Difference {
                step,
                action: action.into(),
                what: what.clone(),
                diff,
            });
        }
    }
}

fn diff(before: &Value, now: &Value) -> String {
    let (before, now) = (lines(before), lines(now));
    TextDiff::configure()
        .timeout(DIFF_PATIENCE)
        .diff_lines(&before, &now)
        .unified_diff()
        .to_string()
}

fn changed_lines(diff: &str) -> Vec<String> {
    diff.lines().filter(|line| line.starts_with(['+', '-'])).map(Into::into).collect()
}

fn lines(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) if text.is_empty() || text.ends_with('\n') => text.clone(),
        Value::String(text) => format!("{text}\n"),
        other => format!("{other:#}\n"),
    }
}

fn field<T: serde::de::DeserializeOwned>(value: &Value) -> Result<T, Error> {
    T::deserialize(value)
        .map_err(|error| Error::NotReplayable(format!("its record cannot be read: {error}")))
}
