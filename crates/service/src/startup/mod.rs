//! Starts the server's components, and hands each the others that it uses.

mod components;
mod platform;

use std::sync::Arc;

use glovebox_api::Error;
use glovebox_egress::Egress;
use glovebox_platform::access::{Access, KeyHash, Tenants, Tokens};
use glovebox_platform::approvals::Approvals;
use glovebox_platform::audit::Retention;
use glovebox_platform::audit_queries::AuditQueries;
use glovebox_platform::cluster::Cluster;
use glovebox_platform::secrets::SecretStore;
use glovebox_platform::shutdown::Shutdown;
use glovebox_policy::tenant::DEFAULT;
use glovebox_runs::{Drivers, InterpreterPool, KERNEL_PREFIX, Kernels, Runs, Tools};
use glovebox_sandbox::Backend;
use glovebox_sessions::{
    BrowserPool, Browsing, Checkpoints, Extensions, LiveSessions, Profiles, Scoping, SessionFiles,
    SessionRecords, Sessions, Viewing,
};
use glovebox_store::blobs::Blobs;
use glovebox_store::{Keyring, Store};
use tokio::sync::{Mutex, Semaphore};

use self::components::{RunComponents, SessionComponents};
use self::platform::Platform;
use crate::documents::Documents;
use crate::heartbeat;
use crate::peers::Peers;
use crate::playwright::Playwright;
use crate::policy::PolicyUpdates;
use crate::pruning::Pruner;
use crate::replay::Replays;
use crate::settings::Settings;
use crate::status::Health;
use crate::stopping::Stopper;

/// What the server is given to work with.
pub struct Dependencies {
    /// Starts the sandboxes of browsers.
    pub backend: Arc<dyn Backend>,
    /// Makes each sandbox's proxy.
    pub egress: Egress,
    /// The database.
    pub store: Store,
    /// Encrypts what is stored.
    pub keyring: Keyring,
    /// Where files go that outlast their sessions, if not only to this host's disk.
    pub blobs: Option<Blobs>,
    /// The hash of the administrator's key.
    pub admin_key: KeyHash,
}

/// The components that a front end calls. This only lists them: it has no state and no logic of its own,
/// and no component is given it.
#[expect(missing_docs, reason = "each component's type describes it")]
pub struct Service {
    pub access: Access,
    pub approvals: Approvals,
    pub audit: AuditQueries,
    pub browsers: Arc<BrowserPool>,
    pub browsing: Browsing,
    pub checkpoints: Checkpoints,
    pub extensions: Extensions,
    pub cluster: Cluster,
    pub documents: Documents,
    pub files: SessionFiles,
    pub health: Health,
    pub kernels: Kernels,
    pub live: LiveSessions,
    /// The work for other nodes, if the server is a node of a fleet.
    pub peers: Option<Arc<Peers>>,
    pub playwright: Playwright,
    pub policy: PolicyUpdates,
    pub profiles: Profiles,
    pub records: SessionRecords,
    pub replays: Replays,
    pub runs: Runs,
    pub scoping: Scoping,
    pub secrets: SecretStore,
    pub sessions: Sessions,
    pub stopper: Stopper,
    pub tokens: Tokens,
    pub tools: Arc<Tools>,
    pub viewing: Viewing,
}

impl Service {
    /// Takes on or ends what an earlier server has left, and returns once a browser has started.
    pub async fn start(settings: Settings, dependencies: Dependencies) -> Result<Self, Error> {
        let shutdown = Shutdown::default();
        let tenants = Tenants::default();
        tenants.apply(settings.policy.clone());
        let default_tenant = tenants.get(DEFAULT);
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let starts = Arc::new(Semaphore::new(cores * 2));
        let backend = Arc::clone(&dependencies.backend);
        let limits = default_tenant.rules().limits;
        // The first browser starts before a lease is taken, so that a host which cannot run one joins no fleet.
        let browsers = BrowserPool::start(
            settings.pool.clone(),
            limits,
            backend,
            Arc::clone(&starts),
            shutdown.clone(),
        )
        .await?;
        let interpreters = InterpreterPool::start(
            settings.code.clone(),
            default_tenant,
            starts,
            shutdown.draining.clone(),
        );
        let drivers = Drivers::start(Arc::clone(&interpreters));

        let platform = Platform::start(&settings, &dependencies, tenants, shutdown.clone()).await?;
        let sessions =
            SessionComponents::start(&settings, &dependencies, &platform, Arc::clone(&browsers));
        let runs = RunComponents::start(
            &settings,
            &dependencies,
            &platform,
            &sessions,
            Arc::clone(&interpreters),
        )
        .await?;
        let peers = watch_peers(&platform, &sessions, &runs);
        recover(&settings, &dependencies, &platform, &sessions, &runs).await?;
        start_maintenance(&settings, &dependencies, &platform, &sessions, &runs);

        let Platform {
            access,
            approvals,
            archive,
            audit,
            cluster,
            lifecycle,
            metrics,
            secrets,
            tenants,
            tokens,
            ..
        } = platform;
        let SessionComponents {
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
        } = sessions;
        let RunComponents { kernels, runs, tools } = runs;
        let Dependencies { store, keyring, .. } = dependencies;
        let audit_queries = AuditQueries::new(store.clone(), keyring);
        Ok(Self {
            documents: Documents {
                browsing: browsing.clone(),
                files: files.clone(),
                runs: runs.clone(),
            },
            health: Health {
                node_name: store.node().into(),
                admission: lifecycle.admission,
                archive: archive.clone(),
                audit: audit.clone(),
                browsers: Arc::clone(&browsers),
                cluster: cluster.clone(),
                draining: shutdown.draining.clone(),
                drivers: Arc::clone(&drivers),
                interpreters,
                metrics: metrics.clone(),
                registry,
            },
            playwright: Playwright { drivers, files: files.clone(), sessions: sessions.clone() },
            replays: Replays {
                audit: audit_queries.clone(),
                browsing: browsing.clone(),
                files: files.clone(),
                kernels: kernels.clone(),
                profiles: profiles.clone(),
                runs: runs.clone(),
                scoping: scoping.clone(),
                sessions: sessions.clone(),
            },
            policy: PolicyUpdates { tenants, audit: audit.for_server(DEFAULT), metrics },
            stopper: Stopper {
                archive,
                audit,
                cluster: cluster.clone(),
                records: records.clone(),
                shutdown,
                store,
            },
            audit: audit_queries,
            access,
            approvals,
            browsers,
            browsing,
            checkpoints,
            extensions,
            cluster,
            files,
            kernels,
            live,
            peers,
            profiles,
            records,
            runs,
            scoping,
            secrets,
            sessions,
            tokens,
            tools,
            viewing,
        })
    }
}

/// In a fleet, starts following the other nodes.
fn watch_peers(
    platform: &Platform,
    sessions: &SessionComponents,
    runs: &RunComponents,
) -> Option<Arc<Peers>> {
    let Cluster::Fleet(fleet) = &platform.cluster else { return None };
    let peers = Arc::new(Peers {
        fleet: Arc::clone(fleet),
        access: platform.access.clone(),
        approvals: platform.approvals.clone(),
        kernels: runs.kernels.clone(),
        live: sessions.live.clone(),
        profiles: sessions.profiles.clone(),
        secrets: platform.secrets.clone(),
        sessions: sessions.sessions.clone(),
        tools: Arc::clone(&runs.tools),
        viewing: sessions.viewing.clone(),
        loaded_revision: Mutex::new(0),
    });
    let stopping = platform.lifecycle.shutdown.stopping.clone();
    tokio::spawn(stopping.run_until_cancelled_owned(Arc::clone(&peers).watch()));
    Some(peers)
}

/// Takes on the sessions and kernels that an earlier server has paused on disk, and ends its other sessions.
async fn recover(
    settings: &Settings,
    dependencies: &Dependencies,
    platform: &Platform,
    sessions: &SessionComponents,
    runs: &RunComponents,
) -> Result<(), Error> {
    let mut paused =
        platform.lifecycle.paused.find_all(&*dependencies.backend, &settings.snapshots).await?;
    let kernels: Vec<_> =
        paused.extract_if(.., |found| found.id.starts_with(KERNEL_PREFIX)).collect();
    let last_alive = heartbeat::last_alive(&settings.heartbeat_file);
    sessions.sessions.recover(paused, last_alive).await?;
    for kernel in kernels {
        let tenant = platform.tenants.get(&kernel.tenant);
        runs.kernels.restore(kernel, &tenant, &platform.audit).await?;
    }
    Ok(())
}

/// Starts the tasks that keep the heartbeat, move files to blob storage and prune.
fn start_maintenance(
    settings: &Settings,
    dependencies: &Dependencies,
    platform: &Platform,
    sessions: &SessionComponents,
    runs: &RunComponents,
) {
    let shutdown = &platform.lifecycle.shutdown;
    let heartbeat = heartbeat::keep_beating(settings.heartbeat_file.clone());
    tokio::spawn(shutdown.stopping.clone().run_until_cancelled_owned(heartbeat));
    tokio::spawn(platform.archive.clone().keep_moving());
    let pruner = Pruner {
        retention: settings.retention,
        archive: platform.archive.clone(),
        audit: platform.audit.clone(),
        audit_retention: Retention::default(),
        checkpoints: sessions.checkpoints.clone(),
        cluster: platform.cluster.clone(),
        files: platform.files.clone(),
        media: platform.media.clone(),
        runs: runs.runs.clone(),
        sessions: sessions.sessions.clone(),
        store: dependencies.store.clone(),
    };
    tokio::spawn(pruner.run(shutdown.draining.clone()));
}
