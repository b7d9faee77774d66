//! Runs the scripts' steps in kernels, and reads what became of them.

use anyhow::{Context, bail};
use glovebox_api::code::RunQuery;
use glovebox_client::{Client, Error, Problem};
use glovebox_policy::review::Language;
use glovebox_policy::tiers::Level;
use serde_json::{Value, json};

use crate::Inputs;
use crate::attempt::{Attempt, Outcome, Skip};
use crate::json::text_at;

pub fn probes(language: Language) -> String {
    match language {
        Language::Python => include_str!("../probes/probes.py").into(),
        Language::Javascript => in_block(include_str!("../probes/probes.cjs")),
        Language::Bash => include_str!("../probes/probes.sh").into(),
    }
}

pub fn workloads(language: Language) -> String {
    match language {
        Language::Python => include_str!("../probes/workloads.py").into(),
        Language::Javascript => in_block(include_str!("../probes/workloads.cjs")),
        Language::Bash => include_str!("../probes/workloads.sh").into(),
    }
}

/// A kernel would otherwise refuse to declare a script's constants twice.
fn in_block(script: &str) -> String {
    format!("{{{script}}}")
}

/// A script's standard input.
pub fn input(step: &str, inputs: &Inputs) -> String {
    let lines = inputs.iter().map(|(name, value)| format!("{name}={value}\n"));
    lines.chain([format!("step={step}\n")]).collect()
}

/// Starts a kernel, and returns its record.
pub fn kernel(client: &Client, language: Language, tier: Level) -> anyhow::Result<Value> {
    match client.create_kernel(&json!({"language": language, "tier": tier})) {
        Err(Error::Problem(Problem { code: Some(code), detail, .. }))
            if code == "language_unavailable" =>
        {
            bail!(Skip(detail.unwrap_or_default()))
        }
        created => Ok(created?.into_json()),
    }
}

/// Runs `request` to its end. The run's own time limit bounds the wait.
pub fn run(client: &Client, request: &Value) -> anyhow::Result<Value> {
    let mut run = client.start_run(request)?;
    while run["state"] == "running" {
        run = client.run(&text_at(&run, "/id")?, &RunQuery { wait_s: Some(60) })?;
    }
    Ok(run)
}

/// Reads the outcome of a probe from its run.
pub fn attempt(run: &Value) -> anyhow::Result<Attempt> {
    let stdout = text_at(run, "/stdout")?;
    let seen = stdout.strip_prefix("began\n");
    let seen = seen.with_context(|| format!("it never began: {}", failure_text(run)))?;
    let refusal = stderr_after(run, "refused: ");
    let outcome = match (run["error_type"].as_str(), refusal) {
        _ if run["success"] == true => Outcome::Finished,
        (Some("RESOURCE_LIMIT" | "TIMEOUT"), _) => Outcome::Killed(text_at(run, "/detail")?),
        (_, Some(why)) => Outcome::Refused(why.into()),
        _ => Outcome::Failed(failure_text(run)),
    };

    let hosts = run["denied"].as_array().into_iter().flatten().map(|denial| &denial["rule"]);
    let calls = run["denied_syscalls"].as_object().into_iter().flatten();
    let mut rules: Vec<String> =
        hosts.chain([&run["rule"]]).filter_map(Value::as_str).map(Into::into).collect();
    rules.extend(calls.map(|(call, _)| format!("seccomp.{call}")));
    // The host names this rule only in its answer to the code.
    rules.extend(refusal.filter(|why| why.contains("(exec.tools")).map(|_| "exec.tools".into()));
    Ok(Attempt { outcome, seen: seen.into(), rules })
}

/// Reads the outcome of a workload from its run.
pub fn work(run: &Value) -> anyhow::Result<Attempt> {
    if let Some(why) = stderr_after(run, "absent: ") {
        bail!(Skip(why.into()));
    }
    let is_success = run["success"] == true;
    let outcome = if is_success { Outcome::Finished } else { Outcome::Failed(failure_text(run)) };
    let rules = run["rule"].as_str().map(Into::into).into_iter().collect();
    Ok(Attempt { outcome, seen: text_at(run, "/stdout")?, rules })
}

/// Returns the rest of the line of standard error that begins with `start`.
fn stderr_after<'a>(run: &'a Value, start: &str) -> Option<&'a str> {
    run["stderr"].as_str()?.lines().find_map(|line| line.strip_prefix(start))
}

fn failure_text(run: &Value) -> String {
    let last_line = run["stderr"].as_str().and_then(|all| all.trim_end().lines().next_back());
    let parts = [run["detail"].as_str(), run["error"]["value"].as_str().or(last_line)];
    parts.into_iter().flatten().collect::<Vec<_>>().join(": ")
}
