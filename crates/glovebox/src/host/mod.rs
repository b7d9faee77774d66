//! Puts the backend together from what this host has. `serve` and `doctor` share it.

pub mod advice;
mod browsers;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use glovebox_browser::Patience;
use glovebox_sandbox::jail::{JailBackend, Root};
use glovebox_sandbox::launcher::{Launcher, Setup};
use glovebox_sandbox::{Backend, Programs, Shape};
use glovebox_service::BrowserSettings;
use glovebox_service::model::Browser;
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use crate::config::Config;
use crate::tls;

/// A running launcher, which is stopped when this is dropped, and what it can start.
pub struct Host {
    pub launcher: Arc<Launcher>,
    pub browsers: BrowserSettings,
    programs: Programs,
}

impl Host {
    /// Does everything that may need root. The launcher keeps its records in `run_dir`.
    pub fn prepare(config: &Config, run_dir: PathBuf) -> anyhow::Result<Self> {
        // Each proxied connection takes two descriptors, and the usual soft limit is 1,024.
        let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
        let _ = setrlimit(Resource::RLIMIT_NOFILE, most.min(1 << 20), most);

        let browsers = browser_settings(config)?;
        let (headless, full) = browsers::find(&config.browser);
        let (jail_root, programs) = Root::for_browsers(headless.as_deref(), full.as_deref())?;
        let launcher = Launcher::start(&Setup {
            run_dir,
            cgroup_parent: config.jail.cgroup_parent.clone(),
            uid_base: config.jail.uid_base.map(|base| base.0),
            jail_root,
        })?;
        Ok(Self { launcher: Arc::new(launcher), browsers, programs })
    }

    pub fn jail(&self) -> Arc<dyn Backend> {
        Arc::new(JailBackend::new(Arc::clone(&self.launcher), self.programs.clone()))
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        self.launcher.stop();
    }
}

/// The operator's choice, else the headless shell unless only the full browser is there.
pub fn default_browser(config: &Config, backend: &dyn Backend) -> Browser {
    config.browser.default.unwrap_or(match &backend.describe().programs {
        Programs { headless: None, full: Some(_) } => Browser::Full,
        _ => Browser::Headless,
    })
}

fn browser_settings(config: &Config) -> anyhow::Result<BrowserSettings> {
    let trust = || {
        let mut authorities = Vec::new();
        for path in &config.network.ca_certs {
            authorities.extend(tls::certificates(path)?.iter().map(|der| der.to_vec()));
        }
        anyhow::Ok(glovebox_browser::trust::database(&authorities)?)
    };
    let (limits, sessions) = (&config.limits, &config.sessions);
    Ok(BrowserSettings {
        shape: Shape {
            memory_mb: limits.memory_mb.0,
            cpus: limits.cpus.0,
            processes: limits.processes.0,
            disk_mb: limits.disk_mb.0,
        },
        args: config.browser.args.clone(),
        files: trust().context("network.ca_certs")?,
        start_timeout: sessions.start_timeout_s.seconds(),
        patience: Patience {
            client: sessions.stall_timeout_s.seconds(),
            browser: sessions.unresponsive_s.seconds(),
        },
    })
}
