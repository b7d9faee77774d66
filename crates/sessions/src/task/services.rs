//! The components that a session's task uses.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use glovebox_api::{EventKind, SessionSpec};
use glovebox_egress::Egress;
use glovebox_platform::access::Tenant;
use glovebox_platform::archive::Archive;
use glovebox_platform::audit::{AuditContext, UsageCurve};
use glovebox_platform::clock::slowness;
use glovebox_platform::cluster::Cluster;
use glovebox_platform::files::{Files, Folder};
use glovebox_platform::lifecycle::LifecycleServices;
use glovebox_platform::media::MediaStore;
use glovebox_platform::metrics::Metrics;
use glovebox_platform::secrets::{SandboxSecrets, SecretStore};
use glovebox_sandbox::ResourceLimits;
use tokio::sync::Semaphore;

use crate::browser::Browser;
use crate::checkpoints::Checkpoints;
use crate::context::SessionContext;
use crate::events::{ReachedHosts, SessionEvents};
use crate::links::Links;
use crate::notes::Notes;
use crate::pool::{BrowserPool, Launched};
use crate::profiles::Profiles;
use crate::records::SessionRecords;
use crate::registry::Registry;

/// What creating a session and running its task needs.
#[expect(missing_docs, reason = "each component's type describes it")]
pub struct TaskServices {
    pub archive: Archive,
    pub checkpoints: Checkpoints,
    pub cluster: Cluster,
    pub egress: Egress,
    pub files: Files,
    pub lifecycle: LifecycleServices,
    pub media: MediaStore,
    pub metrics: Metrics,
    pub pool: Arc<BrowserPool>,
    pub profiles: Profiles,
    pub records: SessionRecords,
    pub registry: Registry,
    pub secrets: SecretStore,
    /// The most bits a second of one session's video.
    pub max_bitrate: u32,
    /// Bounds the machines that come back from disk only to save their profiles.
    pub final_resumes: Semaphore,
}

impl TaskServices {
    /// Makes what a session has for its whole life.
    pub(crate) fn new_context(
        &self,
        id: String,
        tenant: Arc<Tenant>,
        audit: AuditContext,
        spec: SessionSpec,
        resources: ResourceLimits,
    ) -> Arc<SessionContext> {
        let store_event = {
            let records = self.records.clone();
            let id = id.clone();
            move |event: &EventKind| records.add_event(&id, event)
        };
        let store_host = {
            let records = self.records.clone();
            let id = id.clone();
            move |host: &str, port| records.add_reached_host(&id, host, port)
        };
        let events = Arc::new(SessionEvents::new(
            id.clone(),
            store_event,
            ReachedHosts::new(store_host),
            self.metrics.clone(),
            audit.clone(),
        ));
        let record_use = {
            let events = Arc::clone(&events);
            move |event| events.record(&event)
        };
        let names = spec.secrets.clone();
        Arc::new(SessionContext {
            secrets: SandboxSecrets::new(
                self.secrets.clone(),
                Arc::clone(&tenant),
                names,
                audit,
                record_use,
            ),
            links: Links::new(spec.expires_at),
            notes: Notes::default(),
            usage: UsageCurve::default(),
            slowness: slowness(spec.emulated),
            owning_connections: AtomicUsize::new(0),
            last_ref: Arc::default(),
            is_profile_deleted: AtomicBool::new(false),
            id,
            tenant,
            spec,
            resources,
            events,
        })
    }

    pub(crate) fn new_browser(
        &self,
        session: &Arc<SessionContext>,
        launched: Launched,
        folder: Folder,
    ) -> Arc<Browser> {
        Browser::new(session, launched, folder, self.media.clone(), self.max_bitrate)
    }
}
