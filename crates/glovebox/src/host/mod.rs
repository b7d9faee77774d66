//! Puts a backend together from what this host has. `serve` and `doctor` share it.

pub mod advice;
pub mod browsers;
mod choice;
pub mod encoder;
mod extensions;
mod levels;
mod node;
mod trust;
pub mod vmms;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use glovebox_api::BrowserKind;
use glovebox_browser::RelayTimeouts;
use glovebox_policy::Isolation;
use glovebox_policy::tenant::TenantPolicies;
use glovebox_protocol::GuestFile;
use glovebox_sandbox::image::Images;
use glovebox_sandbox::jail::JailBackend;
use glovebox_sandbox::launcher::{Launcher, Setup};
use glovebox_sandbox::{Backend, Programs, ResourceLimits, Root, memory, vm};
use glovebox_sessions::BrowserSettings;
use nix::sys::resource::{Resource, getrlimit, setrlimit};

pub use self::choice::Booted;
use self::trust::Trust;
use self::vmms::Vmms;
use crate::config::{Config, Seconds};

/// How many times longer the default deadlines are on an emulated processor.
const EMULATION_FACTOR: u32 = 20;

/// A running launcher, which is stopped when this is dropped, and what it can start.
pub struct Host<'a> {
    pub launcher: Arc<Launcher>,
    pub images: Arc<Images>,
    pub vmms: Vmms,
    config: &'a Config,
    setup: vm::Setup,
    programs: Programs,
    pub trust: Trust,
    pub snapshots: vm::SnapshotStore,
    pub extensions: BTreeMap<String, Arc<[GuestFile]>>,
    /// Whether any tier of any tenant may run code without namespaces.
    pub permits_process: bool,
}

/// The folders that a host uses.
pub struct Folders<'a> {
    pub run: &'a Path,
    pub images: &'a Path,
    pub templates: &'a Path,
    pub paused: &'a Path,
}

impl<'a> Host<'a> {
    /// Does everything that may need root.
    pub fn prepare(
        config: &'a Config,
        policy: &TenantPolicies,
        folders: &Folders,
    ) -> anyhow::Result<Self> {
        // Each proxied connection takes two descriptors, and the usual soft limit is 1,024.
        let (_, hard_limit) = getrlimit(Resource::RLIMIT_NOFILE)?;
        let _ = setrlimit(Resource::RLIMIT_NOFILE, hard_limit.min(1 << 20), hard_limit);

        let trust = Trust::gather(config).context("network.ca_certs")?;
        let extensions = extensions::read(config.browser.extensions_dir.as_deref())
            .context("browser.extensions_dir")?;
        let snapshots = vm::SnapshotStore {
            folder: folders.paused.into(),
            total_bytes: config.vm.paused_mb.mebibytes(),
            disk_reserve: config.store.disk_reserve(),
        };
        let (headless, full) = browsers::find(&config.browser);
        let (jail_root, programs) = Root::for_browsers(headless.as_deref(), full.as_deref())?;
        let vmms = Vmms::find(config);
        let setup = vm::Setup {
            firecracker: vmms.firecracker.as_ref().ok().map(|found| found.setup.clone()),
            qemu: vmms.qemu.as_ref().ok().map(|found| found.setup.clone()),
            agent_libraries: vm::Setup::own_libraries()?,
            templates: folders.templates.into(),
            kernel_args: vm::Setup::kernel_args(&config.vm.kernel_args),
        };
        let images = Arc::new(Images::open(folders.images)?);
        let launcher = Arc::new(Launcher::start(&Setup {
            run_dir: folders.run.into(),
            cgroup_parent: config.jail.cgroup_parent.clone(),
            uid_base: config.jail.uid_base.map(|base| base.0),
            temporary: std::path::absolute(std::env::temp_dir()).context("TMPDIR")?,
            images: folders.images.into(),
            memory: memory::Settings {
                total_bytes: config.sessions.memory_mb.map(|total| total.mebibytes()),
                reserve_bytes: config.sessions.memory_reserve_mb.map(|reserve| reserve.mebibytes()),
            },
            vm: setup.clone(),
            jail_root,
        })?);
        let mut tiers = policy.values().flat_map(|rules| rules.tiers);
        let permits_process =
            tiers.any(|tier| tier.isolation.min(tier.fallback) == Isolation::Process);
        Ok(Self {
            launcher,
            images,
            vmms,
            config,
            setup,
            programs,
            trust,
            snapshots,
            extensions,
            permits_process,
        })
    }

    pub fn jail(&self) -> Arc<dyn Backend> {
        Arc::new(self.jails(self.jails_use_image()))
    }

    /// Without a setting, jails use the image if the host has no headless shell, as on Ubuntu, or a Node
    /// that is too old. A browser that the operator has named is used all the same.
    pub fn jails_use_image(&self) -> bool {
        let browser = &self.config.browser;
        let names_browser = browser.headless_path.is_some() || browser.full_path.is_some();
        self.config.jail.image.unwrap_or_else(|| {
            !names_browser
                && self.images.current().is_ok()
                && (self.programs.headless.is_none() || *node::IS_OUTDATED)
        })
    }

    pub fn jails(&self, on_image: bool) -> JailBackend {
        let launcher = Arc::clone(&self.launcher);
        match on_image {
            true => JailBackend::on_image(launcher, Arc::clone(&self.images)),
            false => JailBackend::on_host(launcher, self.programs.clone()),
        }
    }

    /// The operator's choice, else the headless shell unless only the full browser is there.
    pub fn default_browser(&self, backend: &dyn Backend) -> BrowserKind {
        self.config.browser.default.unwrap_or(match &backend.describe().programs {
            Programs { headless: None, full: Some(_) } => BrowserKind::Full,
            _ => BrowserKind::Headless,
        })
    }

    pub fn browser_settings(&self, backend: &dyn Backend) -> BrowserSettings {
        let sessions = &self.config.sessions;
        let emulated = backend.describe().emulated;
        BrowserSettings {
            resources: self.resources(),
            args: self.config.browser.args.clone(),
            files: self.trust.for_browsers.clone(),
            start_timeout: deadline(sessions.start_timeout_s, 30, emulated),
            relay_timeouts: RelayTimeouts {
                client: sessions.stall_timeout_s.seconds(),
                browser: deadline(sessions.unresponsive_s, 60, emulated),
            },
        }
    }

    pub fn resources(&self) -> ResourceLimits {
        let limits = &self.config.limits;
        ResourceLimits {
            memory_mb: limits.memory_mb.0,
            cpus: limits.cpus.0,
            processes: limits.processes.0,
            disk_mb: limits.disk_mb.0,
            read_mb_s: limits.read_mb_s.0,
        }
    }
}

impl Drop for Host<'_> {
    fn drop(&mut self) {
        self.launcher.stop();
    }
}

fn deadline(configured: Option<Seconds>, default_s: u64, emulated: bool) -> Duration {
    let factor = if emulated { EMULATION_FACTOR } else { 1 };
    configured.map_or(Duration::from_secs(default_s) * factor, Seconds::seconds)
}
