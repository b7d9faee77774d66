//! Checks microVMs as the server uses them: from a boot, through a template, to a browser's page.

use std::io::ErrorKind;
use std::path::Path;
use std::time::Duration;

use glovebox_sandbox::vm::{SnapshotStore, Vmm};
use serde::Serialize;

use super::{Check, hardening};
use crate::config::{Accel, BackendChoice, Config};
use crate::host::advice::{self, Unavailable};
use crate::host::{Booted, Host, vmms};

/// How long one guest took to answer, after a boot and after a restore.
#[derive(Clone, Copy, Serialize)]
pub struct StartTimes {
    boot_ms: f64,
    restore_ms: Option<f64>,
}

/// What a VMM that works has done.
struct Trial {
    detail: String,
    start_times: StartTimes,
}

pub async fn check(config: &Config, host: &Host<'_>) -> Vec<Check> {
    let kvm = host.vmms.kvm.clone().and_then(|()| match vmms::processor_virtualises() {
        true => Ok("/dev/kvm opens".into()),
        false => Err(Unavailable::new(
            "the processor shows neither vmx nor svm",
            Some(advice::ENABLE_KVM),
        )),
    });
    let image = host.images.current().map_err(Unavailable::no_image).map(|image| {
        let chromium = image.manifest.packages.get("chromium").map_or("unknown", String::as_str);
        format!("{}, with Chromium {chromium}", image.id)
    });
    let firecracker = try_vmm(host, Vmm::Firecracker).await;
    let qemu = try_qemu(config, host).await;
    let runs_machines = firecracker.is_ok() || qemu.is_ok();
    let needs_qemu = firecracker.is_err() && config.qemu.accel != Accel::Tcg;
    let mut checks = vec![
        Check::new("kvm", kvm),
        Check::new("image", image),
        of_trial("firecracker", firecracker).required(host.insists_on(Vmm::Firecracker)),
        of_trial("qemu", qemu).required(needs_qemu && host.insists_on(Vmm::QemuKvm)),
    ];
    if runs_machines {
        checks.extend(hardening::check(Path::new("/")));
    }
    checks
}

fn of_trial(name: &str, trial: Result<Trial, Unavailable>) -> Check {
    let start_times = trial.as_ref().ok().map(|trial| trial.start_times);
    Check { start_times, ..Check::new(name, trial.map(|trial| trial.detail)) }
}

async fn try_qemu(config: &Config, host: &Host<'_>) -> Result<Trial, Unavailable> {
    let on_kvm = match config.qemu.accel {
        Accel::Tcg => {
            Err(Unavailable::new("qemu.accel is tcg, which only `--backend qemu` uses", None))
        }
        Accel::Auto | Accel::Kvm => try_vmm(host, Vmm::QemuKvm).await,
    };
    if on_kvm.is_ok() || config.backend != BackendChoice::Qemu || config.qemu.accel == Accel::Kvm {
        return on_kvm;
    }
    let trial = try_vmm(host, Vmm::QemuEmulated).await?;
    Ok(Trial { detail: trial.detail + ", emulated", ..trial })
}

async fn try_vmm(host: &Host<'_>, vmm: Vmm) -> Result<Trial, Unavailable> {
    let milliseconds = |took: Duration| took.as_micros() as f64 / 1000.0;
    let version = host.vmms.version(vmm)?;
    let Booted { backend, took } = host.boot(vmm).await?;
    let mut start_times = StartTimes { boot_ms: milliseconds(took), restore_ms: None };
    let mut lines = vec![format!("{version} booted a guest in {} ms", took.as_millis())];
    match backend.probe_restore(host.resources()).await {
        Ok(Some(took)) => {
            start_times.restore_ms = Some(milliseconds(took));
            lines.push(format!("restored one from a template in {} ms", took.as_millis()));
        }
        Ok(None) => {}
        // The server still works, because it boots its machines while it has no template.
        Err(error) => lines.push(format!("restored none, so each session must boot: {error}")),
    }
    let settings = host.browser_settings(&*backend);
    let kind = host.default_browser(&*backend);
    let probed = glovebox_sessions::probe(backend, settings, kind).await;
    let (browser, _) = probed.map_err(|error| Unavailable::new(error, None))?;
    lines.push(format!("opened a page in {browser}"));
    Ok(Trial { detail: lines.join("\n"), start_times })
}

/// Says whether this Firecracker can read the paused machines in `folder`, if there are any.
pub fn check_paused(folder: &Path, host: &Host<'_>) -> Option<Check> {
    let current = host.vmms.snapshot_host.as_ref()?.format;
    let stored = match SnapshotStore::formats(folder) {
        Ok(stored) if stored.is_empty() => return None,
        Ok(stored) => stored,
        Err(error) if error.kind() == ErrorKind::NotFound => return None,
        Err(error) => {
            let reason = format!("{}: {error}", folder.display());
            let unreadable = Unavailable::new(reason, Some("run this command as root"));
            return Some(Check::new("paused", Err(unreadable)));
        }
    };
    let total = stored.len();
    let outcome = match stored.into_iter().filter(|&format| !current.reads(format)).count() {
        0 => Ok(format!("this Firecracker can read all paused microVMs: {total}")),
        stranded => Err(Unavailable::new(
            format!("this Firecracker cannot resume {stranded} of {total} paused microVMs"),
            Some("resume or end those sessions and kernels with the Firecracker that paused them"),
        )),
    };
    Some(Check::new("paused", outcome))
}
