//! `glovebox doctor`: starts real browsers, and reports what worked and how to mend what did not.

use std::path::Path;
use std::time::Instant;

use anyhow::ensure;
use glovebox_sandbox::{Layer, MissingLayer};
use glovebox_service::model::Browser;
use serde::Serialize;

use crate::config::Config;
use crate::host::{self, Host, advice};
use crate::{text, tls};

#[derive(Serialize)]
struct Check {
    name: String,
    status: Status,
    detail: String,
    remedy: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Ok,
    /// The server runs without it.
    Missing,
    /// The server does not run.
    Failed,
}

impl Check {
    fn new(
        name: impl ToString,
        status: Status,
        detail: impl ToString,
        remedy: Option<String>,
    ) -> Self {
        Self { name: name.to_string(), status, detail: detail.to_string(), remedy }
    }
}

pub fn run(config: &Config, json: bool) -> anyhow::Result<()> {
    tls::server(&config.tls)?;
    let run_dir = tempfile::tempdir()?;
    let host = Host::prepare(config, run_dir.path().into())?;
    let mut checks = tokio::runtime::Runtime::new()?.block_on(check_jail(config, &host));
    checks.push(check_fonts());

    let ok = checks.iter().all(|check| check.status != Status::Failed);
    text::print(match json {
        true => format!("{:#}", serde_json::json!({"ok": ok, "checks": checks})),
        false => report(&checks),
    })?;
    ensure!(ok, "this host cannot run sessions yet");
    Ok(())
}

async fn check_jail(config: &Config, host: &Host) -> Vec<Check> {
    let (backend, mut checks, mut missing) = (host.jail(), Vec::new(), None);
    for browser in [Browser::Headless, Browser::Full] {
        let (name, started) = (format!("{browser}_browser"), Instant::now());
        let is_default = browser == host::default_browser(config, &*backend);
        checks.push(
            match glovebox_service::probe(backend.clone(), host.browsers.clone(), browser).await {
                Ok((version, layers)) => {
                    missing = Some(layers);
                    let detail =
                        format!("{version} ran in a jail, in {} ms", started.elapsed().as_millis());
                    Check::new(name, Status::Ok, detail, None)
                }
                Err(error) => {
                    let status = if is_default { Status::Failed } else { Status::Missing };
                    Check::new(name, status, &error, advice::remedy(&error))
                }
            },
        );
    }
    checks.extend(missing.iter().flat_map(|missing| check_layers(config, missing)));
    checks
}

fn check_layers(config: &Config, missing: &[MissingLayer]) -> Vec<Check> {
    let limits = &config.limits;
    let layers = [
        (Layer::OwnUid, "each sandbox has a host user id of its own".into()),
        (Layer::Landlock, "enforced".into()),
        (Layer::MemoryLimit, format!("{} MiB a session", limits.memory_mb.0)),
        (Layer::CpuLimit, format!("{} processors a session", limits.cpus.0)),
        (Layer::ProcessLimit, format!("{} processes and threads a session", limits.processes.0)),
    ];
    let check = |(layer, detail): (Layer, String)| match missing.iter().find(|m| m.layer == layer) {
        Some(found) => {
            Check::new(layer, Status::Missing, &found.reason, Some(found.remedy.clone()))
        }
        None => Check::new(layer, Status::Ok, detail, None),
    };
    layers.map(check).into()
}

fn check_fonts() -> Check {
    let is_filled =
        |path: &str| Path::new(path).read_dir().is_ok_and(|mut all| all.next().is_some());
    match ["/usr/share/fonts", "/usr/local/share/fonts"].into_iter().find(|path| is_filled(path)) {
        Some(path) => Check::new("fonts", Status::Ok, format!("from {path}"), None),
        None => {
            let remedy = "run `sudo apt-get install fonts-liberation`".into();
            Check::new("fonts", Status::Missing, "pages have no text", Some(remedy))
        }
    }
}

fn report(checks: &[Check]) -> String {
    let mut rows = Vec::new();
    for Check { name, status, detail, remedy } in checks {
        let status = match status {
            Status::Ok => "ok",
            Status::Missing => "missing",
            Status::Failed => "FAILED",
        };
        let remedy = remedy.as_ref().map(|remedy| format!("To mend it, {remedy}."));
        let mut start = Some([status, name]);
        for line in detail.lines().chain(remedy.as_deref()) {
            let [status, name] = start.take().unwrap_or_default();
            rows.push(vec![status.into(), name.into(), line.into()]);
        }
    }
    text::table(&rows)
}
