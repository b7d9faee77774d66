//! Checks microVMs as the server uses them: from a boot, through a template, to a browser's page.

use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use glovebox_sandbox::vm::{SnapshotStore, VmBackend, Vmm};

use super::{Check, hardening};
use crate::config::{Accel, BackendChoice, Config};
use crate::host::advice::{self, Unavailable};
use crate::host::{Booted, Host, vmms};

/// A VMM on which a guest has booted.
struct Trial {
    description: String,
    booted: Booted,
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
    let needs_qemu = firecracker.is_err() && config.qemu.accel != Accel::Tcg;
    let mut checks = vec![
        Check::new("kvm", kvm),
        Check::new("image", image),
        check_boot("firecracker", &firecracker).required(host.insists_on(Vmm::Firecracker)),
        check_boot("qemu", &qemu).required(needs_qemu && host.insists_on(Vmm::QemuKvm)),
    ];
    let chosen = match config.backend {
        BackendChoice::Auto => firecracker.or(qemu).ok(),
        BackendChoice::Firecracker => firecracker.ok(),
        BackendChoice::Qemu => qemu.ok(),
        BackendChoice::Jail => None,
    };
    if let Some(Trial { booted, .. }) = chosen {
        checks.extend(check_restore(host, &booted.backend).await);
        checks.push(check_page(host, booted.backend).await);
        checks.extend(hardening::check(Path::new("/")));
    }
    checks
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
    Ok(Trial { description: trial.description + ", emulated", ..trial })
}

async fn try_vmm(host: &Host<'_>, vmm: Vmm) -> Result<Trial, Unavailable> {
    let version = host.vmms.version(vmm)?;
    let booted = host.boot_with_retries(vmm).await?;
    let description = format!("{version} booted a guest in {} ms", booted.took.as_millis());
    Ok(Trial { description, booted })
}

fn milliseconds(took: Duration) -> f64 {
    took.as_micros() as f64 / 1000.0
}

fn check_boot(name: &str, trial: &Result<Trial, Unavailable>) -> Check {
    let took_ms = trial.as_ref().ok().map(|trial| milliseconds(trial.booted.took));
    let outcome = trial.as_ref().map(|trial| trial.description.clone()).map_err(Clone::clone);
    Check { took_ms, ..Check::new(name, outcome) }
}

/// Returns `None` for a backend that has no templates.
async fn check_restore(host: &Host<'_>, backend: &VmBackend) -> Option<Check> {
    Some(match backend.probe_restore(host.resources()).await.transpose()? {
        Ok(took) => {
            let detail = format!("a guest was restored from a template in {} ms", took.as_millis());
            Check { took_ms: Some(milliseconds(took)), ..Check::new("restore", Ok(detail)) }
        }
        Err(error) => {
            let reason = format!("each session would have to boot: {error}");
            let remedy = "check that TMPDIR, where this command keeps its template, has room";
            Check::new("restore", Err(Unavailable::new(reason, Some(remedy))))
        }
    })
}

async fn check_page(host: &Host<'_>, backend: Arc<VmBackend>) -> Check {
    let settings = host.browser_settings(&*backend);
    let kind = host.default_browser(&*backend);
    let outcome = match glovebox_sessions::probe(backend, settings, kind).await {
        Ok((browser, _)) => Ok(format!("{browser} opened a page in a microVM")),
        Err(error) => Err(Unavailable::new(error, None)),
    };
    Check::new("microvm_page", outcome).required(true)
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
