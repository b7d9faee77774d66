//! The real service on the fake backend, with short ways to call it.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use glovebox_api::code::{NewKernel, NewRun, Run};
use glovebox_api::{BrowserKind, Error, EventQuery, FilePath, NewSession, RequestId, Session};
use glovebox_browser::RelayTimeouts;
use glovebox_egress::{Authority, Egress};
use glovebox_platform::access::{AuthorizedSession, KeyHash, KeyHolder};
use glovebox_platform::admission::AdmissionSettings;
use glovebox_platform::audit::AuditSettings;
use glovebox_platform::files::FileSettings;
use glovebox_platform::media::MediaSettings;
use glovebox_platform::secrets::{SecretReader, SecretSettings};
use glovebox_platform::webhooks::{WebhookSender, WebhookSettings};
use glovebox_policy::network::OperatorRules;
use glovebox_policy::review::Language;
use glovebox_policy::secrets::{Secret, Source};
use glovebox_policy::tenant::{DEFAULT, Limits, Rules};
use glovebox_runs::CodeSettings;
use glovebox_sandbox::vm::SnapshotStore;
use glovebox_sandbox::{DiskReserve, ResourceLimits};
use glovebox_service::{Dependencies, Service, Settings};
use glovebox_sessions::{
    BrowserSettings, PoolSettings, SavedSettings, SessionDefaults, Viewer, ViewerSettings,
};
use glovebox_store::{Keyring, MasterKeys, Store};
use serde_json::json;
use tempfile::TempDir;
use tokio::io::AsyncReadExt;
use tokio::task::spawn_blocking;

use crate::fake::FakeBackend;

const KEY: &str = "key";
pub const MAX_SLOTS: usize = 8;

/// A test that takes this long in real time has hung.
const HANG_TIMEOUT: Duration = Duration::from_secs(120);

/// What outlasts a server: its data folder, its master key, and the machines that are on disk.
pub struct Host {
    pub folder: TempDir,
    pub backend: Arc<FakeBackend>,
    master_key: MasterKeys,
    /// Tokio moves a paused clock on whenever no task can run, also while the database's thread works. It
    /// does not while a blocking task runs, so one runs until this is dropped.
    _clock_holder: mpsc::Sender<()>,
}

pub struct Server {
    pub host: Arc<Host>,
    pub service: Service,
    pub caller: KeyHolder,
}

pub fn new_id() -> RequestId {
    RequestId::random()
}

impl Host {
    pub fn new() -> Arc<Self> {
        // Memory is quicker to sync than a disk.
        let folder = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
        std::fs::create_dir(folder.path().join("paused")).unwrap();
        let (clock_holder, dropped) = mpsc::channel();
        let test = std::thread::current().name().map(String::from);
        spawn_blocking(move || {
            if dropped.recv_timeout(HANG_TIMEOUT) == Err(mpsc::RecvTimeoutError::Timeout) {
                std::io::Write::write_all(
                    &mut std::io::stderr(),
                    format!("{test:?} has hung\n").as_bytes(),
                )
                .unwrap();
                std::process::exit(1);
            }
        });
        let backend = FakeBackend::new(folder.path().join("paused"));
        let master_key = MasterKeys::generate().parse().unwrap();
        Arc::new(Self { folder, backend, master_key, _clock_holder: clock_holder })
    }

    pub async fn open_store(&self) -> (Store, Keyring) {
        let store = Store::open(&self.folder.path().join("test.db"), "node".into()).await.unwrap();
        let (keyring, _) = store.unlock(&self.master_key).await.unwrap();
        (store, keyring)
    }

    /// How many machines are on disk.
    pub fn snapshot_count(&self) -> usize {
        self.folder.path().join("paused").read_dir().unwrap().count()
    }
}

impl Server {
    pub async fn start() -> Self {
        Self::start_on(Host::new()).await
    }

    pub async fn start_on(host: Arc<Host>) -> Self {
        Self::start_with(host, |_| {}).await
    }

    /// Starts with the settings that `change` makes of the usual ones.
    pub async fn start_with(host: Arc<Host>, change: impl FnOnce(&mut Settings)) -> Self {
        let (store, keyring) = host.open_store().await;
        let backend = Arc::clone(&host.backend);
        let authority = Some(Authority::new().unwrap().into());
        let egress = Egress::new(glovebox_egress::Settings { authority, ..Default::default() });
        let dependencies = Dependencies {
            backend,
            egress,
            store,
            keyring,
            blobs: None,
            admin_key: KeyHash::of(KEY),
        };
        let mut settings = settings(host.folder.path(), &host.backend);
        change(&mut settings);
        let service = Service::start(settings, dependencies).await.unwrap();
        let caller = service.access.identify(KEY).unwrap().key_holder().unwrap();
        Self { host, service, caller }
    }

    /// Stops the server, and returns what outlasts it.
    pub async fn stop(self) -> Arc<Host> {
        self.service.stopper.stop().await;
        self.host
    }

    pub fn backend(&self) -> &FakeBackend {
        &self.host.backend
    }

    pub async fn try_create(&self, options: serde_json::Value) -> Result<AuthorizedSession, Error> {
        let request: NewSession = serde_json::from_value(options).unwrap();
        self.caller
            .session(&self.service.sessions.create(&self.caller, request, new_id()).await?.id)
    }

    pub async fn create(&self) -> AuthorizedSession {
        self.try_create(json!({})).await.unwrap()
    }

    pub async fn get(&self, session: &AuthorizedSession) -> Session {
        self.service.sessions.get(session).await.unwrap()
    }

    pub async fn end(&self, session: &AuthorizedSession) {
        self.service.sessions.end(session, new_id()).await.unwrap();
    }

    pub async fn set_paused(
        &self,
        session: &AuthorizedSession,
        is_paused: bool,
    ) -> Result<Session, Error> {
        self.service.sessions.set_paused(session, is_paused, new_id()).await
    }

    /// The types of a session's events, oldest first.
    pub async fn events(&self, session: &AuthorizedSession) -> Vec<String> {
        let page = self
            .service
            .records
            .events(session, EventQuery { limit: Some(1000), cursor: None })
            .await
            .unwrap();
        page.items.iter().map(|event| event["type"].as_str().unwrap().into()).collect()
    }

    /// Moves the clock on, once the session's events and the audit log are stored. A write that waited
    /// for the database during the jump would time out, and its retry would wait for a stopped clock.
    pub async fn advance(&self, session: &AuthorizedSession, duration: Duration) {
        self.events(session).await;
        self.caller.audit().log().flush().await;
        tokio::time::advance(duration).await;
    }

    pub async fn upload(
        &self,
        session: &AuthorizedSession,
        path: &str,
        text: &str,
    ) -> Result<(), Error> {
        self.service
            .files
            .write(session, &FilePath::parse(path)?, None, text.as_bytes(), new_id())
            .await
            .map(drop)
    }

    /// The text of each of a session's stored files, by path.
    pub async fn files(&self, session: &AuthorizedSession) -> BTreeMap<String, String> {
        let mut files = BTreeMap::new();
        for entry in self.service.files.list(session).await.unwrap() {
            let path = FilePath::parse(&entry.path).unwrap();
            let mut file = self.service.files.read(session, &path, new_id()).await.unwrap();
            file.bytes.read_to_string(files.entry(entry.path).or_default()).await.unwrap();
        }
        files
    }

    pub async fn checkpoint(&self, session: &AuthorizedSession) -> Result<String, Error> {
        Ok(self.service.checkpoints.create(session, Default::default(), new_id()).await?.id)
    }

    pub async fn roll_back(
        &self,
        session: &AuthorizedSession,
        checkpoint: &str,
    ) -> Result<(), Error> {
        self.service.checkpoints.roll_back(session, checkpoint.into(), new_id()).await
    }

    /// Runs the fake interpreter's `code` to its end.
    pub async fn run(
        &self,
        code: &str,
        session: Option<&AuthorizedSession>,
        kernel: Option<&str>,
    ) -> Result<Run, Error> {
        let request = NewRun {
            language: Some(Language::Bash),
            code: code.into(),
            session_id: session.map(|session| session.id().into()),
            kernel_id: kernel.map(Into::into),
            ..NewRun::default()
        };
        Ok(self.service.runs.start(&self.caller, request, new_id()).await?.finish().await)
    }

    pub async fn create_kernel(&self, mut options: serde_json::Value) -> String {
        options["language"] = "bash".into();
        let request: NewKernel = serde_json::from_value(options).unwrap();
        self.service.kernels.create(&self.caller, request, new_id()).await.unwrap().id
    }

    /// Opens a viewer with the session's main link.
    pub async fn watch(&self, session: &AuthorizedSession) -> Viewer {
        let token = self.service.viewing.main_link_token(session).unwrap();
        let holder = self.service.access.identify(&token).unwrap().link(session.id()).unwrap();
        let query = serde_json::from_value(json!({})).unwrap();
        self.service.viewing.watch(&holder, query, Vec::new(), new_id()).await.unwrap()
    }

    pub async fn used_slots(&self) -> usize {
        self.service.health.nodes(&self.caller).await.unwrap()[0].places_used
    }
}

/// Waits until `check` holds, while the clock stands still.
pub async fn eventually(mut check: impl AsyncFnMut() -> bool) {
    while !check().await {
        spawn_blocking(|| std::thread::sleep(Duration::from_millis(1))).await.unwrap();
    }
}

struct NoSecrets;

impl SecretReader for NoSecrets {
    fn read(&self, _: &Source) -> Result<Secret, String> {
        Err("these tests have no secrets".into())
    }
}

struct NoWebhooks;

impl WebhookSender for NoWebhooks {
    fn send(&self, _: &str, _: &[(&str, &str)], _: &str) -> Result<(), String> {
        Err("these tests have no webhooks".into())
    }
}

fn settings(folder: &Path, backend: &Arc<FakeBackend>) -> Settings {
    let hour = Duration::from_secs(3600);
    let bytes = 16 << 20;
    let disk_reserve = DiskReserve { bytes: Some(0) };
    let limits = Limits {
        memory_mb: 600,
        cpus: 1,
        processes: 600,
        disk_mb: 600,
        max_timeout_s: 3600,
        sessions: None,
        sessions_per_browser: 1,
        requests_per_s: None,
    };
    let network = OperatorRules { public: false, ..OperatorRules::default() };
    let browsers = BrowserSettings {
        resources: ResourceLimits { memory_mb: 1, cpus: 1, processes: 1, disk_mb: 1, read_mb_s: 1 },
        args: Vec::new(),
        files: Vec::new(),
        start_timeout: hour,
        relay_timeouts: RelayTimeouts { client: hour, browser: hour },
    };
    Settings {
        admission: AdmissionSettings { max_slots: MAX_SLOTS, queue: 0, queue_wait: hour },
        audit: AuditSettings { retention: hour, payload_bytes: 0 },
        code: CodeSettings { backends: vec![backend.clone()], ..CodeSettings::default() },
        defaults: SessionDefaults { timeout_s: 3600, idle_timeout_s: 3600 },
        files: FileSettings {
            folder: folder.join("files"),
            quota: bytes,
            disk_reserve,
            retention: hour,
        },
        fleet: None,
        heartbeat_file: folder.join("heartbeat"),
        media: MediaSettings {
            folder: folder.join("media"),
            max_bytes: bytes,
            total_bytes: bytes,
            disk_reserve,
            retention: hour,
        },
        policy: [(DEFAULT.into(), Rules::standard(network, limits))].into(),
        pool: PoolSettings {
            size: 0,
            default_browser: BrowserKind::Headless,
            browsers,
            extensions: BTreeMap::new(),
            authorities: Vec::new(),
        },
        retention: hour,
        saved: SavedSettings { total_bytes: bytes, checkpoint_retention: hour },
        secrets: SecretSettings { reader: Arc::new(NoSecrets), grant: hour, distrust: None },
        snapshots: SnapshotStore {
            folder: folder.join("paused"),
            total_bytes: bytes,
            disk_reserve,
        },
        viewer: ViewerSettings {
            port: None,
            ice_servers: Default::default(),
            max_bitrate: 1 << 20,
            max_viewers: 2,
        },
        webhooks: WebhookSettings {
            sender: Arc::new(NoWebhooks),
            reader: Arc::new(NoSecrets),
            public_url: None,
        },
    }
}
