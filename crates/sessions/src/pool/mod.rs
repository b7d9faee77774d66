//! Hands out browsers that nobody has used: a warm one, a newly started one, or a context of a shared
//! one.

mod launch;
mod shared;

use std::collections::BTreeMap;
use std::sync::Arc;

use glovebox_api::network::SessionNetwork;
use glovebox_api::page::CallError;
use glovebox_api::{BrowserKind, Error, SessionSpec, Start};
use glovebox_browser::{FirstUse, Relay, RelayState, settings, tabs, trust};
use glovebox_platform::access::Tenant;
use glovebox_platform::clock::slowness;
use glovebox_platform::shutdown::Shutdown;
use glovebox_policy::Isolation;
use glovebox_policy::tenant::Limits;
use glovebox_protocol::GuestFile;
use glovebox_sandbox::{Backend, ItemFactory, MissingLayer, Pool, ResourceLimits, Sandbox, guest};
use parking_lot::Mutex;
use tokio::sync::{OnceCell, Semaphore};
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use self::launch::{BrowserFactory, flavor, program};
pub use self::launch::{BrowserSettings, Launched, exit_report, probe};
use self::shared::SharedBrowsers;
use crate::network;

/// What the operator decides about browsers.
#[derive(Clone)]
pub struct PoolSettings {
    /// How many browsers of the default kind are kept warm.
    pub size: usize,
    /// The browser of a session that names none.
    pub default_browser: BrowserKind,
    /// How browsers are started.
    pub browsers: BrowserSettings,
    /// The files of each extension that sessions may load, by its name.
    pub extensions: BTreeMap<String, Arc<[GuestFile]>>,
    /// The certificates, in DER, that every browser trusts besides its own roots.
    pub authorities: Vec<Vec<u8>>,
}

/// What a browser must have from its start, which no warm one has.
#[derive(Default)]
struct Customization {
    switches: Vec<String>,
    extensions: Vec<Arc<[GuestFile]>>,
    /// The files that replace [`BrowserSettings::files`].
    trust: Option<Vec<GuestFile>>,
}

/// The source of every session's browser.
pub struct BrowserPool {
    backend: Arc<dyn Backend>,
    settings: PoolSettings,
    starts: Arc<Semaphore>,
    headless: Pool<BrowserFactory>,
    full: Pool<BrowserFactory>,
    shared: SharedBrowsers,
    /// What the first browser said of itself.
    version: tabs::Version,
    /// The layers that the first browser ran without.
    missing_layers: Vec<MissingLayer>,
    protocol: OnceCell<String>,
}

impl BrowserPool {
    /// Returns once a first browser has started, unless the backend can run only code.
    ///
    /// Warm browsers get the resources of `default_limits`. `starts` bounds the starts in progress.
    pub async fn start(
        mut settings: PoolSettings,
        default_limits: Limits,
        backend: Arc<dyn Backend>,
        starts: Arc<Semaphore>,
        shutdown: Shutdown,
    ) -> Result<Arc<Self>, Error> {
        settings.browsers.resources = with_limits(settings.browsers.resources, default_limits);
        let latest_use = Arc::new(Mutex::new(FirstUse::NewContext));
        let factory = |kind| BrowserFactory {
            backend: Arc::clone(&backend),
            settings: settings.browsers.clone(),
            kind,
            extensions: Vec::new(),
            latest_use: Arc::clone(&latest_use),
            starts: Arc::clone(&starts),
        };
        backend.prepare(settings.browsers.resources).await;
        let mut first = match factory(settings.default_browser).create().await {
            Err(Error::NoBrowsers) => None,
            first => Some(first?),
        };
        let version = first.as_ref().map(|first| first.version.clone()).unwrap_or_default();
        let missing_layers = first.iter().flat_map(|first| first.sandbox.missing_layers());
        let missing_layers = missing_layers.cloned().collect();
        let mut pool = |kind| match kind == settings.default_browser {
            true => {
                Pool::new(factory(kind), settings.size, first.take(), shutdown.draining.clone())
            }
            false => Pool::new(factory(kind), 0, None, shutdown.draining.clone()),
        };
        let headless = pool(BrowserKind::Headless);
        let full = pool(BrowserKind::Full);
        Ok(Arc::new(Self {
            backend,
            settings,
            starts,
            headless,
            full,
            shared: SharedBrowsers::new(shutdown),
            version,
            missing_layers,
            protocol: OnceCell::new(),
        }))
    }

    /// The backend that browsers run on.
    pub fn backend(&self) -> &dyn Backend {
        &*self.backend
    }

    /// The operator's settings.
    pub fn settings(&self) -> &PoolSettings {
        &self.settings
    }

    /// What the default browser says of itself.
    pub fn version(&self) -> &tabs::Version {
        &self.version
    }

    /// The protections that this host cannot give.
    pub fn missing_layers(&self) -> &[MissingLayer] {
        &self.missing_layers
    }

    /// How many browsers are warm.
    pub fn ready(&self) -> usize {
        self.headless.ready() + self.full.ready()
    }

    /// Fails unless this kind of browser is installed.
    pub fn check_installed(&self, kind: BrowserKind) -> Result<(), Error> {
        program(kind, &*self.backend).map(drop)
    }

    /// The default browser's description of the DevTools protocol, as JSON.
    pub async fn protocol(&self) -> Result<&str, Error> {
        // Everyone is shown this, so it comes from a sandbox that nobody has used.
        let read = async {
            let program = program(self.settings.default_browser, &*self.backend)?;
            let started = self.backend.start(self.settings.browsers.resources).await;
            let sandbox = started.map_err(Error::internal)?;
            let text = guest::devtools_protocol(&*sandbox, program).await;
            sandbox.destroy().await;
            text.map_err(Error::internal)
        };
        let limit = self.settings.browsers.start_timeout;
        let read_in_time = async || timeout(limit, read).await.map_err(Error::internal)?;
        Ok(self.protocol.get_or_try_init(read_in_time).await?)
    }

    /// The resources of a browser of a tenant that has these limits.
    pub(crate) fn resources_for(&self, limits: Limits) -> ResourceLimits {
        with_limits(self.settings.browsers.resources, limits)
    }

    /// Returns a browser that nobody has used, with the viewport and the settings of `spec`.
    /// `extensions` has the files of those that `spec` names.
    pub(crate) async fn take(
        &self,
        spec: &SessionSpec,
        resources: ResourceLimits,
        tenant: &Tenant,
        extensions: Vec<Arc<[GuestFile]>>,
    ) -> Result<(Launched, Start), Error> {
        let (mut browser, start) = match spec.isolation {
            Isolation::Shared => Box::pin(self.take_shared(resources, tenant)).await?,
            _ => {
                let switches = settings::switches(&spec.settings);
                let trust = self.trust_files(&spec.network).await?;
                let custom = Customization { switches, extensions, trust };
                self.take_own(spec.browser, resources, custom).await?
            }
        };
        tabs::set_viewport(&browser.relay, flavor(spec.browser), spec.viewport).await?;
        browser.applied_settings = match settings::apply(&spec.settings, &browser.relay).await {
            Err(CallError::Refused(why)) => return Err(Error::Invalid(format!("settings: {why}"))),
            applied => applied?,
        };
        Ok((browser, start))
    }

    /// Returns the files that make a browser trust a session's own authorities, if it has any.
    async fn trust_files(&self, network: &SessionNetwork) -> Result<Option<Vec<GuestFile>>, Error> {
        let own = network::authorities(network)?;
        if own.is_empty() {
            return Ok(None);
        }
        let mut all = self.settings.authorities.clone();
        all.extend(own.iter().map(|certificate| certificate.to_vec()));
        let files = spawn_blocking(move || trust::database(&all)).await.map_err(Error::internal)?;
        files.map(Some).map_err(|error| Error::Invalid(format!("network.ca_certs: {error}")))
    }

    async fn take_own(
        &self,
        kind: BrowserKind,
        resources: ResourceLimits,
        Customization { switches, extensions, trust }: Customization,
    ) -> Result<(Launched, Start), Error> {
        if resources == self.settings.browsers.resources && switches.is_empty() && trust.is_none() {
            let pool = match kind {
                BrowserKind::Headless => &self.headless,
                BrowserKind::Full => &self.full,
            };
            // A drain closes the pool, and a session may still roll back.
            if let Some((browser, start)) = pool.take().await.transpose()? {
                let is_warm = start == glovebox_sandbox::Start::Warm;
                return Ok((browser, if is_warm { Start::Warm } else { Start::Cold }));
            }
        }
        let mut settings = BrowserSettings { resources, ..self.settings.browsers.clone() };
        settings.args.extend(switches);
        if let Some(files) = trust {
            settings.files = files;
        }
        let factory = BrowserFactory {
            backend: Arc::clone(&self.backend),
            settings,
            kind,
            extensions,
            // This browser is no sample of what the pool's are used for.
            latest_use: Arc::new(FirstUse::FirstTab.into()),
            starts: Arc::clone(&self.starts),
        };
        Ok((factory.create().await?, Start::Cold))
    }

    /// A new context in one of the tenant's shared browsers, or in a new one if those are full.
    async fn take_shared(
        &self,
        resources: ResourceLimits,
        tenant: &Tenant,
    ) -> Result<(Launched, Start), Error> {
        let launch = || self.take_own(BrowserKind::Headless, resources, Customization::default());
        let (membership, start) = self.shared.join(tenant, resources, launch).await?;
        let BrowserSettings { start_timeout, relay_timeouts, .. } = self.settings.browsers;
        let open =
            membership.open_context(relay_timeouts, slowness(self.backend.describe().emulated));
        let late = "the shared browser did not answer (sessions.start_timeout_s)";
        let opened =
            timeout(start_timeout, open).await.map_err(|_| Error::StartFailed(late.into()))?;
        Ok((opened.map_err(|error| Error::StartFailed(error.to_string()))?, start))
    }

    /// Connects to the browser of a sandbox that an earlier server paused, and that now runs again.
    /// `stale_cdp_sessions` are those of the earlier server, which are detached.
    pub(crate) async fn reconnect(
        &self,
        sandbox: &Arc<dyn Sandbox>,
        spec: &SessionSpec,
        stale_cdp_sessions: &[String],
        relay_state: RelayState,
    ) -> Result<Launched, Error> {
        let pipe = guest::reattach(&**sandbox).await;
        let pipe = pipe.map_err(|error| Error::NotResumed(error.to_string()))?;
        let timeouts = self.settings.browsers.relay_timeouts;
        let relay = Relay::rejoin(pipe, stale_cdp_sessions, relay_state, timeouts).await?;
        tabs::size_new_tabs(&relay, flavor(spec.browser), spec.viewport);
        // The earlier server may never have opened the first tab.
        tabs::open_if_none(&relay).await?;
        let version = tabs::version(&relay);
        let (browser, applied_settings) = tokio::try_join!(
            Launched::follow(Arc::clone(sandbox), relay.clone(), version, slowness(spec.emulated)),
            settings::apply_again(&spec.settings, &relay),
        )?;
        Ok(Launched { applied_settings, ..browser })
    }
}

fn with_limits(resources: ResourceLimits, limits: Limits) -> ResourceLimits {
    let Limits { memory_mb, cpus, processes, disk_mb, .. } = limits;
    ResourceLimits { memory_mb, cpus, processes, disk_mb, ..resources }
}
