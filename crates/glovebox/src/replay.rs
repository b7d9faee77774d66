//! `glovebox replay`. As with `diff`, the exit code is 1 if anything differs, and 2 for trouble.

use clap::Args;
use serde_json::Value;

use crate::config::Config;
use crate::remote::{self, Remote};
use crate::text;

#[derive(Args)]
pub struct Flags {
    /// The id of a run or a session
    id: String,
    /// Go ahead even if the image, the limits or an input file are not those of the record
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    remote: Remote,
}

pub fn run(Flags { id, force, remote }: Flags, config: &Config) -> anyhow::Result<i32> {
    let ask = || anyhow::Ok(remote::client(remote.url, config)?.replay(&id, force)?);
    let Ok(report) = ask().inspect_err(|error| eprintln!("error: {error:#}")) else { return Ok(2) };
    let list = |name: &str| report[name].as_array().map_or(&[][..], Vec::as_slice);
    let describe = |one: &Value| {
        let [step, action, what, diff] =
            ["step", "action", "what", "diff"].map(|name| text::cell(&one[name]));
        format!("Step {step}, {action}: {what}\n{diff}\n")
    };
    let differences: String = list("differences").iter().map(describe).collect();
    let notes: String =
        list("notes").iter().map(|note| format!("Note: {}.\n", text::cell(note))).collect();
    let count =
        |number: usize, noun| format!("{number} {noun}{}", if number == 1 { "" } else { "s" });
    let steps = count(report["steps"].as_u64().unwrap_or(0) as usize, "step");
    let summary = format!(
        "Replayed as {}: {steps}, {}.",
        text::cell(&report["id"]),
        count(list("differences").len(), "difference")
    );
    text::print(if remote.json {
        format!("{report:#}")
    } else {
        text::escape_controls(&format!("{differences}{notes}{summary}"))
    })?;
    Ok((!differences.is_empty()).into())
}
