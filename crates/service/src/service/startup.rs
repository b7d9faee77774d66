//! Puts the service together, and stops it in order.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use glovebox_browser::tabs;
use glovebox_egress::Egress;
use glovebox_policy::tenant::DEFAULT;
use glovebox_sandbox::{Backend, Pool};
use glovebox_store::{Keyring, Store};
use tokio::sync::{OnceCell, RwLock, Semaphore};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::{Inner, Service};
use crate::access::{Access, Keys, Tenants};
use crate::admission::Admission;
use crate::archive::Archive;
use crate::audit::Audit;
use crate::browsers::{Browsers, Running};
use crate::code::Workshop;
use crate::files::Files;
use crate::fleet::Fleet;
use crate::metrics::Metrics;
use crate::model::Browser;
use crate::records::Records;
use crate::secrets::Safe;
use crate::sharing::Houses;
use crate::viewing::Studio;
use crate::{Error, KeyHash, Settings};

/// How long a server that stops goes on moving files to blob storage.
const LAST_UPLOADS: Duration = Duration::from_secs(30);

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
        let spare_memory = {
            let backend = Arc::clone(&backend);
            move || backend.spare_memory()
        };
        let inner = Arc::new(Inner {
            archive: settings.blobs.clone().map(Archive::new),
            fleet,
            admission: Admission::new(
                settings.max_sessions,
                settings.queue,
                settings.queue_wait,
                spare_memory,
            ),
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
            && self.0.check_lease().is_ok()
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
