//! Starts a Chromium in a fresh sandbox.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use backon::{ConstantBuilder, Retryable};
use glovebox_api::page::CallError;
use glovebox_api::{BrowserKind, Error};
use glovebox_browser::downloads::{DownloadEvent, DownloadWatcher};
use glovebox_browser::settings::Applied;
use glovebox_browser::storage_state::StorageManager;
use glovebox_browser::{FirstUse, Flavor, Relay, RelayTimeouts, Warmer, tabs};
use glovebox_platform::clock::slowness;
use glovebox_policy::Isolation;
use glovebox_protocol::{Exit, GuestFile, Launch};
use glovebox_sandbox::{
    Backend, ItemFactory, MissingLayer, ResourceLimits, Sandbox, guest, memory,
};
use parking_lot::Mutex;
use tokio::net::UnixStream;
use tokio::sync::{Semaphore, mpsc};
use tokio::time::timeout;

/// How long a guest gets to say how its browser ended.
const EXIT_REPORT_TIMEOUT: Duration = Duration::from_secs(10);

/// How browsers are started.
#[derive(Clone, Debug)]
pub struct BrowserSettings {
    /// The resources of each browser.
    pub resources: ResourceLimits,
    /// Chromium's switches, besides Glovebox's own.
    pub args: Vec<String>,
    /// Files for the browser's home folder.
    pub files: Vec<GuestFile>,
    /// The deadline for starting a sandbox and its browser.
    pub start_timeout: Duration,
    /// How long clients and the browser may keep each other waiting.
    pub relay_timeouts: RelayTimeouts,
}

/// A browser that answers and that no session has yet, and its sandbox.
pub struct Launched {
    pub sandbox: Arc<dyn Sandbox>,
    pub relay: Relay,
    pub storage: StorageManager,
    pub download_watcher: DownloadWatcher,
    pub download_events: mpsc::Receiver<DownloadEvent>,
    /// Keeps a session's settings in force.
    pub applied_settings: Option<Applied>,
    pub version: tabs::Version,
    /// A browser that was launched without a tab has this.
    pub warmer: Option<Warmer>,
}

impl Launched {
    /// Keeps full Chromium from dropping its session cookies when its last tab closes.
    pub async fn keep_session_cookies(&self, kind: BrowserKind) -> Result<(), Error> {
        if kind == BrowserKind::Full {
            self.storage.keep_window_open().await?;
        }
        Ok(())
    }

    /// Waits until the browser at the other end of `pipe` answers.
    pub(super) async fn connect(
        sandbox: Arc<dyn Sandbox>,
        pipe: UnixStream,
        kind: BrowserKind,
        timeouts: RelayTimeouts,
        slowness: u32,
    ) -> Result<Self, CallError> {
        let relay = Relay::start(pipe, timeouts);
        let version = tabs::prepare(&relay, flavor(kind));
        Self::follow(sandbox, relay.clone(), version, slowness).await
    }

    /// Starts following a browser's downloads and storage, while it answers `version`.
    pub(super) async fn follow(
        sandbox: Arc<dyn Sandbox>,
        relay: Relay,
        version: impl Future<Output = Result<tabs::Version, CallError>>,
        slowness: u32,
    ) -> Result<Self, CallError> {
        let (version, downloads, storage) = tokio::try_join!(
            version,
            DownloadWatcher::start(&relay),
            StorageManager::open(&relay, slowness)
        )?;
        let (download_watcher, download_events) = downloads;
        Ok(Self {
            sandbox,
            relay,
            storage,
            download_watcher,
            download_events,
            applied_settings: None,
            version,
            warmer: None,
        })
    }
}

pub(super) fn flavor(kind: BrowserKind) -> Flavor {
    match kind {
        BrowserKind::Headless => Flavor::Headless,
        BrowserKind::Full => Flavor::Full,
    }
}

/// The path of a browser in the guests of `backend`.
pub(super) fn program(kind: BrowserKind, backend: &dyn Backend) -> Result<String, Error> {
    let description = backend.describe();
    if description.isolation == Isolation::Process {
        return Err(Error::NoBrowsers);
    }
    let program = match kind {
        BrowserKind::Headless => &description.programs.headless,
        BrowserKind::Full => &description.programs.full,
    };
    program.clone().ok_or(Error::BrowserUnavailable(kind))
}

/// Makes browsers of one kind.
pub(super) struct BrowserFactory {
    pub backend: Arc<dyn Backend>,
    pub settings: BrowserSettings,
    pub kind: BrowserKind,
    /// The files of each extension that the browsers load.
    pub extensions: Vec<Arc<[GuestFile]>>,
    /// What the latest session did first, which warm browsers expect of the next one.
    pub latest_use: Arc<Mutex<FirstUse>>,
    /// Bounds the starts in progress, so that in a rush the first finish early and none times out.
    pub starts: Arc<Semaphore>,
}

/// Why one try to start a browser has failed.
enum StartFailure {
    /// The browser or its sandbox died for no known reason, so a second try may well succeed.
    Died(String),
    /// A second try would fail in the same way.
    Final(Error),
}

impl From<glovebox_sandbox::Error> for StartFailure {
    fn from(error: glovebox_sandbox::Error) -> Self {
        match error {
            glovebox_sandbox::Error::OutOfMemory => Self::Final(Error::OverMemory),
            error => Self::Died(error.to_string()),
        }
    }
}

impl BrowserFactory {
    async fn start_in_time(&self) -> Result<Launched, StartFailure> {
        let limit = self.settings.start_timeout;
        timeout(limit, self.start()).await.unwrap_or_else(|_| {
            let detail = format!("it took over {limit:?} (sessions.start_timeout_s)");
            Err(StartFailure::Final(Error::StartFailed(detail)))
        })
    }

    async fn start(&self) -> Result<Launched, StartFailure> {
        let launch = Launch {
            program: program(self.kind, &*self.backend).map_err(StartFailure::Final)?,
            args: glovebox_browser::arguments(flavor(self.kind), &self.settings.args),
            files: self.settings.files.clone(),
        };
        let sandbox: Arc<dyn Sandbox> = self.backend.start(self.settings.resources).await?.into();
        for GuestFile { path, content } in self.extensions.iter().flat_map(|files| files.iter()) {
            guest::put_file(&*sandbox, path.clone(), content.len() as u64, None, &content[..])
                .await?;
        }
        let pipe = guest::launch(&*sandbox, launch).await?;
        let slowness = slowness(self.backend.describe().emulated);
        let timeouts = self.settings.relay_timeouts;
        let connect = async {
            let mut browser =
                Launched::connect(Arc::clone(&sandbox), pipe, self.kind, timeouts, slowness)
                    .await?;
            if self.kind == BrowserKind::Headless {
                browser.warmer = Some(browser.relay.defer_first_tab().await?);
                let latest_use = Arc::clone(&self.latest_use);
                browser.relay.observe_first_use(move |first_use| *latest_use.lock() = first_use);
            }
            Ok(browser)
        };
        match connect.await {
            Ok(browser) => Ok(browser),
            Err(error) => Err(diagnose(&*sandbox, &error).await),
        }
    }
}

/// Works out why a browser has not answered.
async fn diagnose(sandbox: &dyn Sandbox, error: &CallError) -> StartFailure {
    if sandbox.limit_hits().host_memory > 0 {
        return StartFailure::Final(Error::OverMemory);
    }
    let exit = exit_report(sandbox).await;
    let needs_more =
        |rule| StartFailure::Final(Error::StartFailed(format!("it needs a higher {rule}")));
    match exit {
        _ if sandbox.limit_hits().memory > 0 => needs_more("limits.memory_mb"),
        _ if sandbox.limit_hits().processes > 0 => needs_more("limits.processes"),
        Some(exit) => {
            StartFailure::Died(format!("it {exit}. Its last output:\n{}", exit.log.trim()))
        }
        None => StartFailure::Died(guest::with_console(error.to_string(), &sandbox.console())),
    }
}

#[async_trait]
impl ItemFactory for BrowserFactory {
    type Item = Launched;
    type Error = Error;

    async fn create(&self) -> Result<Launched, Error> {
        let _turn = self.starts.acquire().await;
        let once_more = ConstantBuilder::new().with_delay(Duration::ZERO).with_max_times(1);
        let started = (|| self.start_in_time())
            .retry(once_more)
            .when(|failure| matches!(failure, StartFailure::Died(_)))
            .notify(|_, _| tracing::warn!("a browser died while it started, so another is tried"));
        started.await.map_err(|failure| match failure {
            StartFailure::Died(how) => Error::StartFailed(how),
            StartFailure::Final(error) => error,
        })
    }

    fn may_refill(&self) -> bool {
        self.backend.spare_memory() >= memory::WARM_START_BYTES
    }

    fn warm_up(&self, browser: &Launched) {
        if let Some(warmer) = &browser.warmer {
            warmer.expect(*self.latest_use.lock());
        }
    }

    async fn unusable(&self, browser: &Launched) -> String {
        tokio::select! {
            ending = browser.relay.ended() => format!("its relay stopped: {ending:?}"),
            how = browser.sandbox.died() => guest::with_console(how, &browser.sandbox.console()),
            () = browser.sandbox.outdated() => "there is a new image".into(),
        }
    }
}

/// How the browser ended, by the guest's own report.
pub async fn exit_report(sandbox: &dyn Sandbox) -> Option<Exit> {
    tokio::select! {
        exit = timeout(EXIT_REPORT_TIMEOUT, guest::wait(sandbox)) => exit.ok()?.ok(),
        _ = sandbox.died() => None,
    }
}

/// Starts one browser and destroys it. Returns its version, and the layers that it ran without.
pub async fn probe(
    backend: Arc<dyn Backend>,
    settings: BrowserSettings,
    kind: BrowserKind,
) -> Result<(String, Vec<MissingLayer>), Error> {
    let starts = Arc::new(Semaphore::new(1));
    let latest_use = Arc::new(FirstUse::FirstTab.into());
    let factory =
        BrowserFactory { backend, settings, kind, extensions: Vec::new(), latest_use, starts };
    let browser = factory.create().await?;
    // Listing the tabs opens the first one, which shows that a renderer can start too.
    let listed = timeout(factory.settings.start_timeout, tabs::list(&browser.relay)).await;
    browser.sandbox.destroy().await;
    listed.map_err(|_| Error::StartFailed("its first tab did not open".into()))??;
    Ok((browser.version.product, browser.sandbox.missing_layers().to_vec()))
}
