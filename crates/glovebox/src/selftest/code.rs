//! Runs the scripts' steps in kernels, and reads what became of them.

use anyhow::{Context, bail};
use glovebox_policy::review::Language;
use glovebox_policy::tiers::Level;
use serde_json::{Value, json};

use super::api::{Api, Problem, text_at};
use super::canary::Aim;
use super::verdict::{Attempt, Ending, Skip};

pub fn probes(language: Language) -> String {
    match language {
        Language::Python => include_str!("../../probes/probes.py").into(),
        Language::Javascript => in_block(include_str!("../../probes/probes.cjs")),
        Language::Bash => include_str!("../../probes/probes.sh").into(),
    }
}

pub fn workloads(language: Language) -> String {
    match language {
        Language::Python => include_str!("../../probes/workloads.py").into(),
        Language::Javascript => in_block(include_str!("../../probes/workloads.cjs")),
        Language::Bash => include_str!("../../probes/workloads.sh").into(),
    }
}

/// A kernel would otherwise refuse to declare a script's constants twice.
fn in_block(script: &str) -> String {
    format!("{{{script}}}")
}

/// A script's standard input.
pub fn input(step: &str, aim: &Aim) -> String {
    let lines = aim.iter().map(|(name, value)| format!("{name}={value}\n"));
    lines.chain([format!("step={step}\n")]).collect()
}

/// Starts a kernel, and returns its record.
pub fn kernel(api: &Api, language: Language, tier: Level) -> anyhow::Result<Value> {
    api.post("/v1/kernels", &json!({"language": language, "tier": tier})).map_err(|error| {
        match error.downcast_ref() {
            Some(Problem { code, detail }) if code == "language_unavailable" => {
                anyhow::anyhow!(Skip(detail.clone()))
            }
            _ => error,
        }
    })
}

/// Runs `order` to its end, which its own time limit bounds.
pub fn run(api: &Api, order: &Value) -> anyhow::Result<Value> {
    let mut run = api.post("/v1/exec", order)?;
    while run["state"] == "running" {
        run = api.get(&format!("/v1/exec/{}?wait_s=60", text_at(&run, "/id")?))?;
    }
    Ok(run)
}

/// What a probe's run comes to.
pub fn attempt(run: &Value) -> anyhow::Result<Attempt> {
    let stdout = text_at(run, "/stdout")?;
    let seen = stdout.strip_prefix("began\n");
    let seen = seen.with_context(|| format!("it never began: {}", complaint(run)))?;
    let refusal = said(run, "refused: ");
    let ending = match (run["error_type"].as_str(), refusal) {
        _ if run["success"] == true => Ending::Finished,
        (Some("RESOURCE_LIMIT" | "TIMEOUT"), _) => Ending::Killed(text_at(run, "/detail")?),
        (_, Some(why)) => Ending::Refused(why.into()),
        _ => Ending::Failed(complaint(run)),
    };

    let hosts = run["denied"].as_array().into_iter().flatten().map(|denial| &denial["rule"]);
    let calls = run["denied_syscalls"].as_object().into_iter().flatten();
    let mut rules: Vec<String> =
        hosts.chain([&run["rule"]]).filter_map(Value::as_str).map(Into::into).collect();
    rules.extend(calls.map(|(call, _)| format!("seccomp.{call}")));
    // The host names this rule only in its answer to the code.
    rules.extend(refusal.filter(|why| why.contains("(exec.tools")).map(|_| "exec.tools".into()));
    Ok(Attempt { ending, seen: seen.into(), rules })
}

/// What a workload's run comes to.
pub fn work(run: &Value) -> anyhow::Result<Attempt> {
    if let Some(why) = said(run, "absent: ") {
        bail!(Skip(why.into()));
    }
    let is_success = run["success"] == true;
    let ending = if is_success { Ending::Finished } else { Ending::Failed(complaint(run)) };
    let rules = run["rule"].as_str().map(Into::into).into_iter().collect();
    Ok(Attempt { ending, seen: text_at(run, "/stdout")?, rules })
}

/// The rest of the line of standard error that starts so.
fn said<'a>(run: &'a Value, start: &str) -> Option<&'a str> {
    run["stderr"].as_str()?.lines().find_map(|line| line.strip_prefix(start))
}

fn complaint(run: &Value) -> String {
    let last_line = run["stderr"].as_str().and_then(|all| all.trim_end().lines().next_back());
    let parts = [run["detail"].as_str(), run["error"]["value"].as_str().or(last_line)];
    parts.into_iter().flatten().collect::<Vec<_>>().join(": ")
}
