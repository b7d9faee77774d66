//! Checks that the crates depend on each other only as `docs/architecture.md` draws them.

use anyhow::{Context, ensure};
use serde_json::Value;

use crate::run::{Run, cargo};

/// Each library, and the libraries that it may use.
const EDGES: &[(&str, &[&str])] = &[
    ("policy", &[]),
    ("protocol", &[]),
    ("sys", &[]),
    ("store", &[]),
    ("link", &[]),
    ("guest", &["protocol", "sys"]),
    ("sandbox", &["policy", "protocol", "sys"]),
    ("egress", &["policy"]),
    ("browser", &["protocol"]),
    ("stream", &["sys"]),
    ("exec", &["policy", "protocol", "sandbox"]),
    (
        "service",
        &["browser", "egress", "exec", "link", "policy", "protocol", "sandbox", "store", "stream"],
    ),
    ("gateway", &["browser", "link", "service"]),
];

pub fn check() -> anyhow::Result<()> {
    let metadata: Value =
        serde_json::from_str(&cargo("metadata --no-deps --format-version 1").read()?)?;
    for (name, package) in libraries(&metadata["packages"]) {
        let allowed = EDGES.iter().find(|(library, _)| *library == name);
        let (_, allowed) =
            allowed.with_context(|| format!("{name} is not in the table of edges"))?;
        for (used, _) in libraries(&package["dependencies"]) {
            ensure!(allowed.contains(&used), "the crate {name} must not depend on {used}");
        }
    }
    Ok(())
}

fn libraries(list: &Value) -> impl Iterator<Item = (&str, &Value)> {
    let entries = list.as_array().into_iter().flatten();
    entries.filter_map(|entry| Some((entry["name"].as_str()?.strip_prefix("glovebox-")?, entry)))
}
