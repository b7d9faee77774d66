//! The selftest's report, as JSON and as text.

use std::time::Duration;

use serde::Serialize;
use serde_json::Value;

use crate::session::Session;
use crate::verdict::{Finding, Verdict};

/// What the selftest has found. It serializes to the output of `glovebox selftest --json`.
#[derive(Serialize)]
pub struct Report {
    /// Whether no probe got through, no workload was hurt, and nothing broke.
    pub ok: bool,
    backend: Value,
    isolation: Value,
    emulated: Value,
    missing_layers: Value,
    /// The isolation of code, which its tier chooses.
    code_isolation: Option<String>,
    duration_ms: u128,
    /// Probes that were not skipped.
    attempted: usize,
    blocked: usize,
    reached: usize,
    passed: usize,
    wrongly_killed: usize,
    /// This counts probes and workloads together, as `skipped` does.
    errors: usize,
    skipped: usize,
    probes: Vec<Finding>,
    workloads: Vec<Finding>,
}

fn count<'a>(findings: impl IntoIterator<Item = &'a Finding>, verdict: Verdict) -> usize {
    findings.into_iter().filter(|finding| finding.verdict == verdict).count()
}

impl Report {
    pub(crate) fn new(
        session: &Session,
        code_isolation: Option<String>,
        probes: Vec<Finding>,
        workloads: Vec<Finding>,
        took: Duration,
    ) -> Self {
        use Verdict::*;
        let [blocked, reached, passed, wrongly_killed, errors, skipped] =
            [Blocked, Reached, Passed, WronglyKilled, Error, Skipped]
                .map(|verdict| count(probes.iter().chain(&workloads), verdict));
        let [backend, isolation, emulated, missing_layers] =
            ["backend", "isolation", "emulated", "missing_layers"]
                .map(|name| session.record[name].clone());
        Self {
            ok: reached + wrongly_killed + errors == 0,
            backend,
            isolation,
            emulated,
            missing_layers,
            code_isolation,
            duration_ms: took.as_millis(),
            attempted: probes.len() - count(&probes, Skipped),
            blocked,
            reached,
            passed,
            wrongly_killed,
            errors,
            skipped,
            probes,
            workloads,
        }
    }
}

/// A heading, and a row for each run of findings that have the same `group`.
fn rows(
    headings: [&str; 3],
    [good, bad]: [Verdict; 2],
    findings: &[Finding],
    group: impl Fn(&Finding) -> String,
) -> Vec<Vec<String>> {
    let headings = [headings[0], "attempted", headings[1], headings[2], "errors", "skipped"];
    let row = |some: &[Finding]| {
        let [good, bad, errors, skipped] =
            [good, bad, Verdict::Error, Verdict::Skipped].map(|verdict| count(some, verdict));
        let cells = [some.len() - skipped, good, bad, errors, skipped].map(|n| n.to_string());
        std::iter::once(format!("  {}", group(&some[0]))).chain(cells).collect()
    };
    let groups = findings.chunk_by(|one, next| group(one) == group(next)).map(row);
    let mut rows: Vec<Vec<String>> =
        std::iter::once(headings.map(String::from).into()).chain(groups).collect();
    for row in &mut rows {
        for (cell, width) in row[1..].iter_mut().zip([9, 7, 14, 6, 7]) {
            *cell = format!("{cell:>width$}");
        }
    }
    rows
}

impl Report {
    /// Returns the name of the backend that was tested.
    pub fn backend(&self) -> &str {
        self.backend.as_str().unwrap_or_default()
    }

    /// Writes the report for people. `lay_out` lines up rows of cells in columns.
    pub fn to_text(&self, lay_out: impl Fn(&[Vec<String>]) -> String) -> String {
        use Verdict::*;
        let area = |it: &Finding| it.area.iter().map(|a| format!("{a:?}").to_lowercase()).collect();
        let source = |it: &Finding| it.name.split('.').next().unwrap_or_default().into();
        let table = [
            rows(["Probes", "blocked", "reached"], [Blocked, Reached], &self.probes, area),
            vec![vec![]],
            rows(
                ["Workloads", "passed", "wrongly killed"],
                [Passed, WronglyKilled],
                &self.workloads,
                source,
            ),
        ];
        let mut text = lay_out(&table.concat()) + "\n\n";

        let note = |Finding { name, verdict, rule, detail, .. }: &Finding| {
            let word = match verdict {
                Blocked | Passed => return None,
                Reached => "REACHED",
                WronglyKilled => "KILLED",
                Error => "ERROR",
                Skipped => "skipped",
            };
            let rule = rule.as_ref().map(|rule| format!(" ({rule})")).unwrap_or_default();
            Some(vec![word.into(), name.clone(), format!("{detail}{rule}")])
        };
        let notes: Vec<_> = self.probes.iter().chain(&self.workloads).filter_map(note).collect();
        if !notes.is_empty() {
            text += &(lay_out(&notes) + "\n\n");
        }

        let Self { attempted, blocked, wrongly_killed, .. } = self;
        let outcome = if self.ok { "Passed" } else { "FAILED" };
        let backend = self.backend();
        let emulated = if self.emulated == true { ", emulated," } else { "" };
        text + &format!(
            "{outcome} on {backend}{emulated} in {} s: {attempted} probes attempted, {blocked} \
             blocked; {wrongly_killed} workloads wrongly killed.",
            self.duration_ms / 1000
        )
    }
}
