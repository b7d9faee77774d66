//! The components that a session's task uses.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use glovebox_api::{Error, EventKind, SessionSpec, Start};
use glovebox_egress::{Egress, LiveScope, ProxyConfig, ScopeConfig, SealedCookies};
use glovebox_platform::access::{Tenant, Tenants};
use glovebox_platform::approvals::{ApprovalOwner, Approvals, SandboxApprovals};
use glovebox_platform::archive::Archive;
use glovebox_platform::audit::{AuditContext, UsageCurve};
use glovebox_platform::clock::slowness;
use glovebox_platform::cluster::Cluster;
use glovebox_platform::files::{Files, Folder};
use glovebox_platform::lifecycle::LifecycleServices;
use glovebox_platform::media::MediaStore;
use glovebox_platform::metrics::Metrics;
use glovebox_platform::secrets::{SandboxSecrets, SecretStore};
use glovebox_platform::webhooks::Webhooks;
use glovebox_sandbox::ResourceLimits;
use tokio::sync::Semaphore;

use crate::browser::Browser;
use crate::checkpoints::Checkpoints;
use crate::context::SessionContext;
use crate::events::{EventStores, SessionEvents, StoreFn};
use crate::extensions::Extensions;
use crate::links::Links;
use crate::network;
use crate::notes::Notes;
use crate::pool::{BrowserPool, Launched};
use crate::profiles::Profiles;
use crate::records::SessionRecords;
use crate::registry::Registry;

/// What creating a session and running its task needs.
#[expect(missing_docs, reason = "each component's type describes it")]
pub struct TaskServices {
    pub approvals: Approvals,
    pub archive: Archive,
    pub checkpoints: Checkpoints,
    pub cluster: Cluster,
    pub egress: Egress,
    pub extensions: Extensions,
    pub files: Files,
    pub lifecycle: LifecycleServices,
    pub media: MediaStore,
    pub metrics: Metrics,
    pub pool: Arc<BrowserPool>,
    pub profiles: Profiles,
    pub records: SessionRecords,
    pub registry: Registry,
    pub secrets: SecretStore,
    pub tenants: Tenants,
    pub webhooks: Webhooks,
    /// The most bits a second of one session's video.
    pub max_bitrate: u32,
    /// Bounds the machines that come back from disk only to save their profiles.
    pub final_resumes: Semaphore,
}

/// What a session's context is made from.
pub(crate) struct NewContext {
    pub id: String,
    pub tenant: Arc<Tenant>,
    pub audit: AuditContext,
    pub spec: SessionSpec,
    pub resources: ResourceLimits,
    pub sealed: Option<Arc<SealedCookies>>,
}

impl TaskServices {
    /// Makes what a session has for its whole life.
    pub(crate) fn new_context(&self, new: NewContext) -> Arc<SessionContext> {
        let NewContext { id, tenant, audit, spec, resources, sealed } = new;
        let stores = self.event_stores(&id);
        let events =
            Arc::new(SessionEvents::new(id.clone(), stores, self.metrics.clone(), audit.clone()));
        let record_use = {
            let events = Arc::clone(&events);
            move |event| events.record(&event)
        };
        let record_approval = {
            let events = Arc::clone(&events);
            move |event: &EventKind| events.record(event)
        };
        let secrets = SandboxSecrets::new(
            self.secrets.clone(),
            Arc::clone(&tenant),
            spec.secrets.clone(),
            audit.clone(),
            record_use,
        );
        let owner = ApprovalOwner {
            tenant: Arc::clone(&tenant),
            audit,
            secrets: Some(Arc::clone(&secrets)),
            record_event: Box::new(record_approval),
        };
        let routing = network::routing(&spec.network);
        let scope = LiveScope::new(spec.scopes.clone());
        let approvals = SandboxApprovals::new(self.approvals.clone(), owner);
        let proxy = ProxyConfig {
            operator: tenant.network.subscribe(),
            rules: spec.network.rules(),
            routing: Arc::clone(&routing),
            secrets: secrets.for_proxy(),
            scope: ScopeConfig {
                scopes: vec![Arc::clone(&scope)],
                sealed: sealed.clone(),
                approver: Some(approvals.clone()),
            },
        };
        Arc::new(SessionContext {
            proxy: self.egress.proxy(proxy, events.clone()),
            routing,
            scope,
            approvals,
            webhooks: self.webhooks.clone(),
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
            sealed,
            secrets,
            events,
        })
    }

    fn event_stores(&self, id: &str) -> EventStores {
        EventStores {
            event: self.store_with(id, SessionRecords::add_event),
            host: self.store_with(id, SessionRecords::add_reached_host),
            route: self.store_with(id, SessionRecords::add_used_route),
        }
    }

    fn store_with<T: 'static>(&self, id: &str, add: fn(&SessionRecords, &str, &T)) -> StoreFn<T> {
        let records = self.records.clone();
        let id = id.to_owned();
        Box::new(move |item| add(&records, &id, item))
    }

    /// Returns a browser that nobody has used, and that is as `spec` asks.
    pub(crate) async fn take_browser(
        &self,
        spec: &SessionSpec,
        resources: ResourceLimits,
        tenant: &Tenant,
    ) -> Result<(Launched, Start), Error> {
        let mut extensions = Vec::new();
        let mut uploaded = Vec::new();
        for name in &spec.settings.extensions {
            match self.pool.settings().extensions.get(name) {
                Some(installed) => extensions.push(Arc::clone(installed)),
                None => uploaded.push(name.as_str()),
            }
        }
        extensions.extend(self.extensions.files(&tenant.name, &uploaded).await?);
        self.pool.take(spec, resources, tenant, extensions).await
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
