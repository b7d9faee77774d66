//! Starts the service, with the proxy, the store and the settings that the configuration asks for.

use std::net::{SocketAddr, UdpSocket};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use glovebox_egress::Egress;
use glovebox_exec::playwright::Packages;
use glovebox_exec::tools::Tool;
use glovebox_platform::access::KeyHash;
use glovebox_platform::admission::AdmissionSettings;
use glovebox_platform::audit::AuditSettings;
use glovebox_platform::cluster::FleetSettings;
use glovebox_platform::files::FileSettings;
use glovebox_platform::media::MediaSettings;
use glovebox_platform::secrets::SecretSettings;
use glovebox_platform::webhooks::WebhookSettings;
use glovebox_policy::Isolation;
use glovebox_policy::tenant::TenantPolicies;
use glovebox_sandbox::Backend;
use glovebox_service::{Dependencies, Service};
use glovebox_sessions::{PoolSettings, SavedSettings, SessionDefaults};
use glovebox_store::{Client, DatabaseUrl, MasterKeys};

use super::{code, viewer};
use crate::config::Config;
use crate::data_dir::{FILES, HEARTBEAT, MEDIA};
use crate::host::Host;
use crate::host::advice::Unavailable;
use crate::secrets::Sources;
use crate::storage;
use crate::webhooks::HttpSender;

/// What is read before privileges are dropped.
pub struct StartupInputs {
    pub admin: KeyHash,
    pub master: MasterKeys,
    pub policy: TenantPolicies,
    pub sources: Sources,
    pub tools: Vec<Arc<Tool>>,
    pub playwright: Packages,
    pub fleet: Option<FleetSettings>,
    /// The addresses that no sandbox may reach.
    pub listeners: Vec<SocketAddr>,
}

pub async fn start_service(
    config: &Config,
    host: &Host<'_>,
    backend: Arc<dyn Backend>,
    state: &Path,
    udp: Option<UdpSocket>,
    StartupInputs { admin, master, policy, sources, tools, playwright, fleet, listeners }: StartupInputs,
) -> anyhow::Result<Service> {
    let network = &config.network;
    let sessions = &config.sessions;
    let egress = Egress::new(glovebox_egress::Settings {
        authority: Some(Arc::clone(&host.trust.authority)),
        roots: host.trust.roots.clone(),
        own_listeners: listeners,
        upstream: network.upstream.clone(),
        upstream_resolves: network.upstream_resolves,
        connect_timeout: network.connect_timeout_s.seconds(),
        max_connections: network.max_connections.count(),
    });
    if config.store.database_url.as_ref().is_some_and(DatabaseUrl::adds_to_system_authorities) {
        tracing::warn!("the system's authorities are trusted for PostgreSQL besides sslrootcert");
    }
    let lease_statement_timeout =
        fleet.as_ref().map_or(Duration::ZERO, FleetSettings::renewal_interval);
    let store = storage::open(
        config,
        state,
        Client::Node { connections: config.store.connections.0, lease_statement_timeout },
    )
    .await?;
    let (keyring, is_rotated) = storage::unlock(config, state, &store, &master).await?;
    if is_rotated {
        tracing::info!("the new master key is in use, and the older ones can be deleted");
    }
    let blobs = storage::blobs(config, &store)?;
    if let Some(blobs) = blobs.clone() {
        // Sessions run without blob storage, so a node starts during its outage too.
        tokio::spawn(async move {
            if let Err(error) = blobs.check().await {
                tracing::warn!(%error, "store.blobs_url cannot be written to");
            }
        });
    }
    let sources = Arc::new(sources);
    let has_browsers = backend.describe().isolation > Isolation::Process;
    let settings = glovebox_service::Settings {
        admission: AdmissionSettings {
            max_slots: sessions.max.count(),
            queue: sessions.queue.count(),
            queue_wait: sessions.queue_wait_s.seconds(),
        },
        pool: PoolSettings {
            size: if has_browsers { sessions.pool.count() } else { 0 },
            default_browser: host.default_browser(&*backend),
            browsers: host.browser_settings(&*backend),
            extensions: host.extensions.clone(),
            authorities: host.trust.added.clone(),
        },
        defaults: SessionDefaults {
            timeout_s: sessions.timeout_s.0,
            idle_timeout_s: sessions.idle_timeout_s.0,
        },
        heartbeat_file: state.join(HEARTBEAT),
        retention: sessions.retention_s.seconds(),
        policy,
        audit: AuditSettings {
            retention: config.audit.retention_s.seconds(),
            payload_bytes: config.audit.payloads_mb.mebibytes(),
        },
        secrets: SecretSettings {
            reader: sources.clone(),
            grant: config.secrets.grant_s.seconds(),
            distrust: host.trust.distrust.clone(),
        },
        saved: SavedSettings {
            total_bytes: config.saved.total_mb.mebibytes(),
            checkpoint_retention: config.saved.checkpoint_retention_s.seconds(),
        },
        files: FileSettings {
            folder: state.join(FILES),
            quota: config.files.quota_mb.mebibytes(),
            disk_reserve: config.store.disk_reserve(),
            retention: config.files.retention_s.seconds(),
        },
        snapshots: host.snapshots.clone(),
        code: code::settings(config, playwright, host, &backend, tools).await,
        viewer: viewer::settings(&config.viewer, udp)?,
        media: MediaSettings {
            folder: state.join(MEDIA),
            max_bytes: config.recordings.max_mb.mebibytes(),
            total_bytes: config.recordings.total_mb.mebibytes(),
            disk_reserve: config.store.disk_reserve(),
            retention: config.recordings.retention_s.seconds(),
        },
        webhooks: WebhookSettings {
            sender: Arc::new(HttpSender::new(&host.trust.roots)),
            reader: sources,
            public_url: config.public_url.clone(),
        },
        fleet,
    };
    let service = Service::start(
        settings,
        Dependencies { backend, egress, store, keyring, blobs, admin_key: admin },
    )
    .await;
    let service = service.map_err(|error| match &error {
        glovebox_api::Error::Internal(cause) => anyhow!("{cause}"),
        glovebox_api::Error::DatabaseUnavailable => anyhow!("{error}"),
        _ => anyhow!("{}", Unavailable::of_browser(&error)),
    })?;
    if has_browsers {
        tracing::info!(browser = service.browsers.version().product, "a browser has started");
    }
    for missing in service.browsers.missing_layers() {
        let reason = &missing.reason;
        let remedy = &missing.remedy;
        tracing::warn!(layer = %missing.layer, reason, remedy, "sessions run without a layer");
    }
    Ok(service)
}
