//! `glovebox doctor`: starts real browsers and guests, and reports what worked and how to fix what
//! did not.

mod hardening;
mod machines;
mod storage;

use std::path::Path;
use std::time::Instant;

use anyhow::{Context, bail, ensure};
use glovebox_api::BrowserKind;
use glovebox_sandbox::{Layer, MissingLayer};
use serde::Serialize;

use crate::config::{BackendChoice, Config};
use crate::data_dir::{DataDir, PAUSED};
use crate::host::advice::Unavailable;
use crate::host::{Folders, Host, encoder};
use crate::policy::PolicyFile;
use crate::{privileges, text, tls};

const PROCESS_LEVEL: &str = "process_level";

#[derive(Serialize)]
struct Check {
    name: String,
    status: Status,
    detail: String,
    remedy: Option<String>,
    /// How long a guest took to answer, in the checks that start one.
    #[serde(skip_serializing_if = "Option::is_none")]
    took_ms: Option<f64>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Ok,
    /// The server runs without what was checked.
    Missing,
    /// The server does not run.
    Failed,
}

impl Check {
    fn new(name: impl ToString, outcome: Result<String, Unavailable>) -> Self {
        let (status, detail, remedy) = match outcome {
            Ok(detail) => (Status::Ok, detail, None),
            Err(Unavailable { reason, remedy }) => (Status::Missing, reason, remedy),
        };
        Self { name: name.to_string(), status, detail, remedy, took_ms: None }
    }

    /// Turns what is missing into a failure, if the server does not run without it.
    fn required(self, is_required: bool) -> Self {
        match self.status {
            Status::Missing if is_required => Self { status: Status::Failed, ..self },
            _ => self,
        }
    }
}

pub fn run(config: &Config, json: bool) -> anyhow::Result<()> {
    tls::server(&config.tls)?;
    let data = DataDir::locate(config)?;
    let temporary = tempfile::tempdir()?;
    let scratch = temporary.path().canonicalize()?;
    let images = data.images(config)?;
    let images = if images.exists() { &images } else { &scratch };
    let (policy_file, policy) = PolicyFile::open(config.policy.as_deref(), config)?;
    let folders = Folders { run: &scratch, images, templates: &scratch, paused: &scratch };
    let host = Host::prepare(config, &policy, &folders)?;
    let paused = machines::check_paused(&data.state().join(PAUSED), &host);
    // What works for root may fail for the user that the server becomes.
    privileges::drop_root(config.user.as_deref(), &scratch).context("dropping privileges")?;
    policy_file.iter().try_for_each(PolicyFile::check_is_in_reach)?;
    encoder::load(&config.viewer)?;
    let runtime = tokio::runtime::Runtime::new()?;
    let check_all = async {
        let mut checks = check_jail(config, &host).await;
        checks.push(check_fonts());
        checks.extend(machines::check(config, &host).await);
        checks.extend(paused);
        checks.push(check_process_level(&host).await);
        checks.extend(storage::check(config, &scratch).await);
        checks
    };
    // An interrupted run returns too, so that its template, which is large, is removed.
    let mut checks = runtime.block_on(async {
        tokio::select! {
            biased;
            _ = tokio::signal::ctrl_c() => bail!("interrupted"),
            checks = check_all => Ok(checks),
        }
    })?;
    let only_code = runtime.block_on(host.why_only_processes()).is_some();

    let jail = format!("{}_browser", host.default_browser(&*host.jail()));
    let weakest_backend = if only_code { "process" } else { "jail" };
    let weakest_check = if only_code { PROCESS_LEVEL } else { &*jail };
    let backend = choose_backend(config.backend, weakest_backend, weakest_check, &mut checks)
        .filter(|_| checks.iter().all(|check| check.status != Status::Failed));
    text::print(match json {
        true => format!(
            "{:#}",
            serde_json::json!({"ok": backend.is_some(), "backend": backend, "configured_backend": config.backend, "checks": checks})
        ),
        false => report(&checks, backend),
    })?;
    ensure!(backend.is_some(), "this host cannot run sessions yet");
    Ok(())
}

/// The backend that `serve` would use. If there is none, the check in its way is marked as failed.
fn choose_backend(
    choice: BackendChoice,
    weakest_backend: &'static str,
    weakest_check: &str,
    checks: &mut [Check],
) -> Option<&'static str> {
    let all = [("firecracker", "firecracker"), ("qemu", "qemu"), (weakest_backend, weakest_check)];
    let candidates = match choice {
        BackendChoice::Auto => &all[..],
        BackendChoice::Firecracker => &all[..1],
        BackendChoice::Qemu => &all[1..2],
        BackendChoice::Jail => &all[2..],
    };
    let passed = |name| checks.iter().any(|check| check.name == name && check.status == Status::Ok);
    let backend = candidates.iter().find(|(_, check)| passed(*check)).map(|(backend, _)| *backend);
    let last = candidates.last().filter(|_| backend.is_none()).map(|(_, check)| *check);
    checks
        .iter_mut()
        .filter(|check| Some(&*check.name) == last)
        .for_each(|c| c.status = Status::Failed);
    backend
}

async fn check_jail(config: &Config, host: &Host<'_>) -> Vec<Check> {
    let backend = host.jail();
    let mut checks = Vec::new();
    let mut missing = None;
    for browser in [BrowserKind::Headless, BrowserKind::Full] {
        let started = Instant::now();
        let settings = host.browser_settings(&*backend);
        let outcome = glovebox_sessions::probe(backend.clone(), settings, browser).await;
        let outcome =
            outcome.map_err(|error| Unavailable::of_browser(&error)).map(|(version, layers)| {
                missing = Some(layers);
                format!("{version} ran in a jail, in {} ms", started.elapsed().as_millis())
            });
        checks.push(Check::new(format!("{browser}_browser"), outcome));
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
    let check = |(layer, detail): (Layer, String)| {
        let found = missing.iter().find(|missing| missing.layer == layer);
        Check::new(
            layer,
            found.map_or(Ok(detail), |m| Err(Unavailable::new(&m.reason, Some(&m.remedy)))),
        )
    };
    layers.map(check).into()
}

async fn check_process_level(host: &Host<'_>) -> Check {
    let detail = match host.permits_process {
        true => "code ran without namespaces, which a tier permits",
        false => "code ran without namespaces, which no tier permits (tiers.LEVEL.fallback)",
    };
    Check::new(PROCESS_LEVEL, host.try_code(&host.processes()).await.map(|()| detail.into()))
}

fn check_fonts() -> Check {
    let is_filled =
        |path: &str| Path::new(path).read_dir().is_ok_and(|mut all| all.next().is_some());
    let found =
        ["/usr/share/fonts", "/usr/local/share/fonts"].into_iter().find(|path| is_filled(path));
    let remedy = Some("run `sudo apt-get install fonts-liberation`");
    let none = Unavailable::new("the host's Chromium has none to draw text with", remedy);
    Check::new("fonts", found.map(|path| format!("from {path}")).ok_or(none))
}

fn report(checks: &[Check], backend: Option<&str>) -> String {
    let mut rows = Vec::new();
    let mut given = Vec::new();
    for Check { name, status, detail, remedy, .. } in checks {
        let status = match status {
            Status::Ok => "ok",
            Status::Missing => "missing",
            Status::Failed => "FAILED",
        };
        let advice =
            remedy.iter().find(|new| !given.contains(new)).map(|new| format!("To fix it, {new}"));
        given.extend(remedy);
        let mut start = Some([status, name]);
        for line in detail.lines().chain(advice.iter().flat_map(|advice| advice.lines())) {
            let [status, name] = start.take().unwrap_or_default();
            rows.push(vec![status.into(), name.into(), line.into()]);
        }
    }
    let verdict = backend.map(|backend| match backend {
        "process" => "\n\n`glovebox serve` refuses sessions, and runs only code.".into(),
        _ => format!("\n\n`glovebox serve` uses the {backend} backend."),
    });
    text::table(&rows) + &verdict.unwrap_or_default()
}
