//! Puts together the components of sessions, and those of runs.

use std::sync::Arc;

use glovebox_api::Error;
use glovebox_runs::{InterpreterPool, Kernels, RunRegistry, RunServices, Runs, Tools};
use glovebox_sessions::{
    BrowserPool, Browsing, Checkpoints, Extensions, LiveSessions, Profiles, Registry, SavedQuota,
    Scoping, SessionFiles, SessionRecords, Sessions, TaskServices, Viewing,
};
use tokio::sync::Semaphore;

use super::Dependencies;
use super::platform::Platform;
use crate::session_access::LocalSessions;
use crate::settings::Settings;

/// How many machines at once may come back from disk only to save their profiles.
const MAX_FINAL_RESUMES: usize = 2;

pub struct SessionComponents {
    pub browsing: Browsing,
    pub checkpoints: Checkpoints,
    pub extensions: Extensions,
    pub files: SessionFiles,
    pub live: LiveSessions,
    pub profiles: Profiles,
    pub records: SessionRecords,
    pub registry: Registry,
    pub scoping: Scoping,
    pub sessions: Sessions,
    pub viewing: Viewing,
}

pub struct RunComponents {
    pub kernels: Kernels,
    pub runs: Runs,
    pub tools: Arc<Tools>,
}

impl SessionComponents {
    pub fn start(
        settings: &Settings,
        dependencies: &Dependencies,
        platform: &Platform,
        pool: Arc<BrowserPool>,
    ) -> Self {
        let Dependencies { store, keyring, egress, .. } = dependencies;
        let Platform { archive, cluster, lifecycle, media, .. } = platform;
        let records = SessionRecords::start(store.clone());
        let registry = Registry::new(records.clone(), cluster.clone(), lifecycle.shutdown.clone());
        let quota = SavedQuota {
            settings: settings.saved,
            store: store.clone(),
            files: platform.files.clone(),
            cluster: cluster.clone(),
        };
        let profiles = Profiles::new(
            quota.clone(),
            keyring.clone(),
            registry.clone(),
            lifecycle.shutdown.clone(),
        );
        let checkpoints = Checkpoints {
            quota,
            keyring: keyring.clone(),
            archive: archive.clone(),
            registry: registry.clone(),
        };
        let files = SessionFiles {
            registry: registry.clone(),
            records: records.clone(),
            archive: archive.clone(),
            cluster: cluster.clone(),
        };
        let viewing = Viewing {
            settings: settings.viewer.clone(),
            registry: registry.clone(),
            files: files.clone(),
            media: media.clone(),
            tokens: platform.tokens.clone(),
        };
        let extensions = Extensions { store: store.clone(), keyring: keyring.clone() };
        let services = TaskServices {
            approvals: platform.approvals.clone(),
            archive: archive.clone(),
            checkpoints: checkpoints.clone(),
            cluster: cluster.clone(),
            egress: egress.clone(),
            extensions: extensions.clone(),
            files: platform.files.clone(),
            lifecycle: lifecycle.clone(),
            media: media.clone(),
            metrics: platform.metrics.clone(),
            pool,
            profiles: profiles.clone(),
            records: records.clone(),
            registry: registry.clone(),
            secrets: platform.secrets.clone(),
            tenants: platform.tenants.clone(),
            webhooks: platform.webhooks.clone(),
            max_bitrate: settings.viewer.max_bitrate,
            final_resumes: Semaphore::new(MAX_FINAL_RESUMES),
        };
        let sessions = Sessions::new(settings.defaults, services, platform.audit.clone());
        let browsing = Browsing { registry: registry.clone() };
        let live = LiveSessions::new(registry.clone(), platform.approvals.clone(), cluster.clone());
        let scoping = Scoping {
            registry: registry.clone(),
            records: records.clone(),
            secrets: platform.secrets.clone(),
        };
        Self {
            browsing,
            checkpoints,
            extensions,
            files,
            live,
            profiles,
            records,
            registry,
            scoping,
            sessions,
            viewing,
        }
    }
}

impl RunComponents {
    pub async fn start(
        settings: &Settings,
        dependencies: &Dependencies,
        platform: &Platform,
        sessions: &SessionComponents,
        pool: Arc<InterpreterPool>,
    ) -> Result<Self, Error> {
        let services = Arc::new(RunServices {
            approvals: platform.approvals.clone(),
            archive: platform.archive.clone(),
            cluster: platform.cluster.clone(),
            egress: dependencies.egress.clone(),
            files: platform.files.clone(),
            lifecycle: platform.lifecycle.clone(),
            metrics: platform.metrics.clone(),
            pool,
            registry: RunRegistry::default(),
            secrets: platform.secrets.clone(),
            sessions: Arc::new(LocalSessions {
                browsing: sessions.browsing.clone(),
                files: sessions.files.clone(),
                scoping: sessions.scoping.clone(),
                sessions: sessions.sessions.clone(),
            }),
        });
        let tools =
            Tools::open(&settings.code.tools, dependencies.store.clone(), platform.cluster.clone())
                .await?;
        let kernels = Kernels::new(Arc::clone(&services));
        Ok(Self { runs: Runs::new(services, kernels.clone(), Arc::clone(&tools)), kernels, tools })
    }
}
