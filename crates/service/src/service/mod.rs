//! The service's front: every use case, each taking the proof of permission that it needs.

mod acting;
mod auditing;
mod browsing;
mod code;
mod finding;
mod lifecycle;
mod owner;
mod pruning;
mod security;
mod tools;
mod viewing;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use glovebox_browser::{Scope, tabs};
use glovebox_egress::Egress;
use glovebox_policy::tenant::DEFAULT;
use glovebox_sandbox::{Backend, MissingLayer, Pool, guest};
use glovebox_store::{Keyring, Store};
use tokio::sync::{OnceCell, RwLock, Semaphore};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use self::acting::{Steps, observed};
pub use self::code::Folder;
pub(crate) use self::owner::Tenure;
use crate::access::{Access, Keys, Tenants};
use crate::admission::Admission;
use crate::archive::Archive;
use crate::audit::Audit;
use crate::browsers::{Browsers, Running};
use crate::code::Workshop;
use crate::files::Files;
use crate::fleet::Fleet;
use crate::metrics::Metrics;
use crate::model::security::KeyScope;
use crate::model::{
    Browser, EndReason, Event, EventQuery, NewSession, Page, Session, SessionQuery, Status,
};
use crate::records::Records;
use crate::secrets::Safe;
use crate::session::{End, Lasting, Leash, Live};
use crate::sharing::Houses;
use crate::viewing::Studio;
use crate::{AuthorizedSession, Connection, Error, KeyHash, KeyHolder, RequestId, Settings, Tabs};

/// How long a server that stops goes on moving files to blob storage.
const LAST_UPLOADS: std::time::Duration = std::time::Duration::from_secs(30);

/// A handle on the service.
#[derive(Clone)]
pub struct Service(pub(crate) Arc<Inner>);

pub(crate) struct Inner {
    pub settings: Settings,
    pub backend: Arc<dyn Backend>,
    pub egress: Egress,
    pub records: Records,
    pub files: Arc<Files>,
    pub studio: Arc<Studio>,
    pub workshop: Workshop,
    pub access: Access,
    pub fleet: Option<Fleet>,
    pub archive: Option<Archive>,
    pub tenants: Tenants,
    pub audit: Audit,
    pub keyring: Keyring,
    /// Keeps the versions of profiles in one order.
    pub saving: Semaphore,
    /// Bounds the machines that have come from disk only to end, and so have no place.
    pub last_looks: Semaphore,
    /// Read while a checkpoint's files are made or copied, and written to delete any.
    pub checkpointing: RwLock<()>,
    pub safe: Arc<Safe>,
    pub admission: Admission,
    /// Bounds the starts of sandboxes that are under way.
    starts: Arc<Semaphore>,
    pub metrics: Metrics,
    headless: Pool<Browsers>,
    full: Pool<Browsers>,
    pub houses: Houses,
    lastings: Mutex<HashMap<String, Arc<Lasting>>>,
    live: Mutex<HashMap<String, Arc<Live>>>,
    /// What the first browser said of itself, and the layers that it ran without.
    probed: (tabs::Version, Vec<MissingLayer>),
    protocol: OnceCell<String>,
    pub draining: CancellationToken,
    pub stopping: CancellationToken,
    /// The tasks of sessions, runs and kernels.
    pub sessions: TaskTracker,
}

impl Inner {
    pub fn tag(&self) -> &str {
        self.fleet.as_ref().map_or("", |fleet| &fleet.tag)
    }
}

impl Service {
    /// Takes on or closes what an earlier run has left, and returns once a browser has started.
    pub async fn start(
        mut settings: Settings,
        backend: Arc<dyn Backend>,
        egress: Egress,
        (store, keyring): (Store, Keyring),
        admin: KeyHash,
    ) -> Result<Self, Error> {
        let (tenants, metrics) = (Tenants::default(), Metrics::default());
        tenants.apply(std::mem::take(&mut settings.policy));
        settings.browsers = settings.browsers.within(tenants.get(DEFAULT).rules().limits);
        let common = settings.fleet.as_ref().map(|_| keyring.derive("tokens")).transpose()?;
        let access =
            Access::new(Keys::open(admin.clone(), &tenants, &store).await?, common.as_deref());
        let safe =
            Arc::new(Safe::open(settings.secrets.clone(), store.clone(), keyring.clone()).await?);
        let audit =
            Audit::start(settings.audit.clone(), store.clone(), keyring.clone(), metrics.clone());
        let records = Records::new(store);

        let draining = CancellationToken::new();
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let starts = Arc::new(Semaphore::new(cores * 2));
        let browsers = |kind| Browsers {
            backend: Arc::clone(&backend),
            settings: settings.browsers.clone(),
            kind,
            extensions: Vec::new(),
            starts: Arc::clone(&starts),
        };
        backend.prepare(settings.browsers.shape).await;
        let mut first =
            match glovebox_sandbox::Stock::make(&browsers(settings.default_browser)).await {
                Err(Error::NoBrowsers) => None,
                first => Some(first?),
            };
        let probe =
            |first: &Running| (first.version.clone(), first.sandbox.missing_layers().to_vec());
        let probed = first.as_ref().map_or_else(|| (tabs::no_version(), Vec::new()), probe);
        let mut pool = |kind| match kind == settings.default_browser {
            true => Pool::new(browsers(kind), settings.pool, first.take(), draining.clone()),
            false => Pool::new(browsers(kind), 0, None, draining.clone()),
        };
        let (headless, full) = (pool(Browser::Headless), pool(Browser::Full));

        let files = Arc::new(Files::open(settings.files.clone()).await.map_err(Error::internal)?);
        let studio = Studio::open(settings.viewer.clone(), settings.media.clone());
        let studio = Arc::new(studio.map_err(Error::internal)?);
        let (code, usual) = (settings.code.clone(), tenants.get(DEFAULT));
        let workshop =
            Workshop::open(code, usual, Arc::clone(&starts), &records.store, draining.clone())
                .await?;
        let (store, offer) =
            ((&records.store, &keyring), (backend.describe().isolation, settings.max_sessions));
        let (fleet, orders) = match settings.fleet.clone() {
            Some(node) => Some(Fleet::join(node, store, &admin, offer).await?).unzip(),
            None => (None, None),
        };
        let inner = Arc::new(Inner {
            archive: settings.blobs.clone().map(Archive::new),
            fleet,
            admission: Admission::new(settings.max_sessions, settings.queue, settings.queue_wait),
            houses: Houses::default(),
            lastings: Mutex::default(),
            live: Mutex::default(),
            protocol: OnceCell::new(),
            saving: Semaphore::new(1),
            last_looks: Semaphore::new(2),
            checkpointing: RwLock::new(()),
            stopping: CancellationToken::new(),
            sessions: TaskTracker::new(),
            settings,
            access,
            tenants,
            audit,
            keyring,
            safe,
            starts,
            metrics,
            backend,
            egress,
            records,
            files,
            studio,
            workshop,
            headless,
            full,
            probed,
            draining,
        });
        if let Some(orders) = orders {
            tokio::spawn(Arc::clone(&inner).keep_lease(orders));
            tokio::spawn(Arc::clone(&inner).keep_watch());
        }
        inner.recall(&inner.settings.cellar).await?;
        tokio::spawn(Arc::clone(&inner).keep_archiving());
        tokio::spawn(Arc::clone(&inner).keep_pruning());
        Ok(Self(inner))
    }

    /// The token of a session that the caller was just shown.
    pub fn token(&self, session: &AuthorizedSession) -> String {
        self.0.access.token(session)
    }

    /// Succeeds while new sessions are taken.
    pub fn check_health(&self) -> Result<(), Error> {
        self.0.fleet.iter().try_for_each(Fleet::check)?;
        if self.0.draining.is_cancelled() { Err(Error::Draining) } else { self.0.audit.check() }
    }

    /// What the default browser says of itself.
    pub fn browser_version(&self) -> &tabs::Version {
        &self.0.probed.0
    }

    /// The protections that this host cannot give.
    pub fn missing_layers(&self) -> &[MissingLayer] {
        &self.0.probed.1
    }

    /// The figures, in the OpenMetrics text format.
    pub fn metrics(&self, who: &KeyHolder) -> Result<String, Error> {
        who.key.need(KeyScope::Metrics)?;
        let Inner { settings, backend, headless, full, workshop, audit, metrics, .. } = &*self.0;
        let [running, paused] = self.0.count(|_| true);
        Ok(metrics.render(&[
            ("sessions_running", "Sessions that are running", running),
            ("sessions_paused", "Sessions that are paused", paused),
            ("sessions_max", "The most sessions, runs and kernels at once", settings.max_sessions),
            (
                "places_used",
                "Sessions, runs and kernels that hold a place",
                self.0.admission.used(),
            ),
            (
                "database_reachable",
                "Whether a node can renew its lease",
                self.0.fleet.iter().all(|fleet| fleet.check().is_ok()).into(),
            ),
            (
                "archive_backlog",
                "Ended sessions whose files wait for blob storage",
                self.0.archive.as_ref().map_or(0, Archive::backlog),
            ),
            ("pool_ready", "Browsers that are warm", headless.ready() + full.ready()),
            ("pool_size", "Browsers that should be warm", settings.pool),
            ("interpreters_ready", "Interpreters that are warm", workshop.ready()),
            ("sandboxes_leaked", "Sandboxes that could not be reclaimed", backend.leaked()),
            (
                "audit_writable",
                "Whether the audit log can be written",
                audit.check().is_ok().into(),
            ),
        ]))
    }

    /// What the server runs on, and how full it is. Only the administrator counts others' sessions.
    pub fn status(&self, who: &KeyHolder) -> Status {
        let [sessions_running, sessions_paused] =
            self.0.count(|tenant| who.key.is_admins() || tenant == who.key.tenant.name);
        let share = who.rules().limits.sessions.filter(|_| !who.key.is_admins());
        let Inner { settings, backend, headless, full, probed, .. } = &*self.0;
        Status {
            node: self.0.fleet.as_ref().map(|_| self.0.records.store.node().into()),
            version: env!("CARGO_PKG_VERSION"),
            backend: backend.describe().name,
            isolation: backend.describe().isolation,
            emulated: backend.describe().emulated,
            missing_layers: probed.1.iter().map(Into::into).collect(),
            browser_version: probed.0.product.chars().take(100).collect(),
            sessions_running,
            sessions_paused,
            sessions_max: settings.max_sessions.min(share.unwrap_or(u32::MAX) as usize),
            pool_ready: headless.ready() + full.ready(),
            pool_size: settings.pool,
            draining: self.0.draining.is_cancelled(),
        }
    }

    /// The default browser's description of the DevTools protocol, as JSON.
    pub async fn protocol(&self) -> Result<&str, Error> {
        let Inner { settings, backend, protocol, .. } = &*self.0;
        // It is shown to everyone, so it comes from a sandbox that nobody has used.
        let read = async {
            let program = settings.default_browser.program(&**backend)?;
            let sandbox = backend.start(settings.browsers.shape).await.map_err(Error::internal)?;
            let text = guest::devtools_protocol(&*sandbox, program).await;
            sandbox.destroy().await;
            text.map_err(Error::internal)
        };
        let in_time = async || {
            timeout(settings.browsers.start_timeout, read).await.map_err(Error::internal)?
        };
        Ok(protocol.get_or_try_init(in_time).await?)
    }

    /// Fails as connecting to this new session would for being what it is, and allocates nothing.
    pub fn check(&self, who: &KeyHolder, request: NewSession) -> Result<(), Error> {
        who.key.need_cdp().and(self.0.plan(who, request).map(drop))
    }

    /// Creates a session that outlives the request.
    pub async fn create(
        &self,
        who: &KeyHolder,
        request: NewSession,
        request_id: RequestId,
    ) -> Result<Session, Error> {
        let (session, _, leash) = self.0.create(who, request, request_id).await?;
        leash.let_go();
        Ok(session)
    }

    /// Makes its whole lifetime the default of a request's idle limit.
    pub fn never_idle(&self, who: &KeyHolder, mut request: NewSession) -> NewSession {
        let usual = self.0.settings.timeout_s.min(who.rules().limits.max_timeout_s);
        request.idle_timeout_s.get_or_insert(request.timeout_s.unwrap_or(usual));
        request
    }

    /// Creates a session that ends with the connection that is returned.
    pub async fn create_and_connect(
        &self,
        who: &KeyHolder,
        request: NewSession,
        request_id: RequestId,
    ) -> Result<Connection, Error> {
        // It cannot be forgotten, and a local browser would wait for its script too.
        let request = self.never_idle(who, request);
        who.key.need_cdp()?;
        let (_, live, leash) = self.0.create(who, request, request_id.clone()).await?;
        Connection::open((&self.0.audit, &who.key), live, Scope::Browser, Some(leash), request_id)
            .await
    }

    /// Creates a session for a `client` of the given kind, which ends when its leash is dropped.
    pub async fn create_leashed(
        &self,
        who: &KeyHolder,
        client: &str,
        wanted: NewSession,
        request_id: RequestId,
    ) -> Result<(AuthorizedSession, Leash), Error> {
        let Settings { timeout_s, idle_timeout_s, .. } = self.0.settings;
        let max_timeout_s = who.rules().limits.max_timeout_s;
        // A person may take a while between two turns of a conversation.
        let request = NewSession {
            timeout_s: Some(max_timeout_s),
            idle_timeout_s: Some(timeout_s.max(idle_timeout_s).min(max_timeout_s)),
            metadata: Some([("client".into(), client.into())].into_iter().collect()),
            ..wanted
        };
        let (session, _, leash) = self.0.create(who, request, request_id).await?;
        Ok((who.session(&session.id)?, leash))
    }

    /// Connects a CDP client to a running session.
    pub async fn connect(
        &self,
        session: &AuthorizedSession,
        scope: Scope,
        request_id: RequestId,
    ) -> Result<Connection, Error> {
        session.key.need_cdp()?;
        let live = self.0.running(session).await?;
        Connection::open((&self.0.audit, &session.key), live, scope, None, request_id).await
    }

    /// The same for the whole browser, and the session ends with the connection.
    pub async fn connect_leashed(
        &self,
        session: &AuthorizedSession,
        request_id: RequestId,
    ) -> Result<Connection, Error> {
        session.key.need_cdp()?;
        let (live, by) = (self.0.running(session).await?, (&self.0.audit, &session.key));
        let leash = Some(Leash::new(&live));
        Connection::open(by, live, Scope::Browser, leash, request_id).await
    }

    /// The tabs of a running session.
    pub async fn tabs(&self, session: &AuthorizedSession) -> Result<Tabs, Error> {
        session.key.need_cdp().and(self.0.audit.check())?;
        self.0.running(session).await.map(Tabs)
    }

    /// One session, running or ended.
    pub async fn session(&self, session: &AuthorizedSession) -> Result<Session, Error> {
        self.0.records.session(session).await
    }

    /// The caller's sessions, newest first.
    pub async fn sessions(
        &self,
        who: &KeyHolder,
        query: SessionQuery,
    ) -> Result<Page<Session>, Error> {
        let mut page = self.0.records.sessions(who, query).await?;
        if let Some(fleet) = &self.0.fleet {
            fleet.glance(who, &mut page.items).await;
        }
        Ok(page)
    }

    /// A session's events, oldest first.
    pub async fn events(
        &self,
        session: &AuthorizedSession,
        query: EventQuery,
    ) -> Result<Page<Event>, Error> {
        self.0.records.events(session, query).await
    }

    /// Ends a session unless it has ended, and waits until it is reclaimed.
    pub async fn end(
        &self,
        session: &AuthorizedSession,
        request_id: RequestId,
    ) -> Result<(), Error> {
        let by = Some(session.key.id().into());
        let end = End { request_id, by, ..End::new(EndReason::Deleted, "it was deleted") };
        let lasting = match (self.0.if_open(session).await, &self.0.fleet) {
            (Err(Error::NodeUnavailable), Some(fleet)) => {
                return self.0.end_afar(fleet, session, &end).await;
            }
            (found, _) => found?,
        };
        let Some(lasting) = lasting else { return Ok(()) };
        lasting.request_stop(end);
        lasting.finished.wait().await;
        // One that was left on disk just then is still there.
        self.0.if_open(session).await.map(drop)
    }

    /// Takes no more sessions, and waits for those that are not on disk to end by themselves.
    pub async fn drain(&self) {
        self.0.draining.cancel();
        self.0.sessions.close();
        self.0.sessions.wait().await;
    }

    /// Ends those, and waits until they are reclaimed and recorded.
    pub async fn stop(&self) {
        self.0.stopping.cancel();
        self.drain().await;
        self.0.records.events.flush().await;
        if let Some(archive) = &self.0.archive
            && self.0.fleet.iter().all(|fleet| fleet.check().is_ok())
            && timeout(LAST_UPLOADS, archive.flush()).await.is_err()
        {
            let sessions = archive.backlog();
            tracing::warn!(
                sessions,
                "ended sessions' files stay in the data folder until the next start"
            );
        }
        self.0.audit.close().await;
        if let Some(fleet) = &self.0.fleet {
            fleet.leave().await;
        }
        self.0.records.store.close().await;
    }
}
