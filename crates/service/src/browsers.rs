//! Starts a Chromium in a fresh sandbox, for the pool.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use glovebox_browser::downloads::{News, Watcher};
use glovebox_browser::jar::Jar;
use glovebox_browser::settings::Applied;
use glovebox_browser::{CallError, Flavor, Relay, tabs};
use glovebox_protocol::{Exit, GuestFile, Launch};
use glovebox_sandbox::{Backend, MissingLayer, Sandbox, Stock, guest, memory};
use tokio::net::UnixStream;
use tokio::sync::{Semaphore, mpsc};
use tokio::time::timeout;

use crate::model::Browser;
use crate::{BrowserSettings, Error};

/// How long a guest gets to say how its browser ended.
const AUTOPSY: Duration = Duration::from_secs(10);

/// A browser that answers, and its sandbox.
pub struct Running {
    pub sandbox: Arc<dyn Sandbox>,
    pub downloads: (Watcher, mpsc::Receiver<News>),
    pub relay: Relay,
    pub jar: Jar,
    /// Keeps its session's settings in force.
    pub settings: Option<Applied>,
    pub version: tabs::Version,
}

impl Running {
    /// Waits until the browser at the other end of `pipe` answers.
    pub async fn on(
        sandbox: Arc<dyn Sandbox>,
        pipe: UnixStream,
        (kind, settings): (Browser, &BrowserSettings),
        slowness: u32,
    ) -> Result<Self, CallError> {
        let relay = Relay::start(pipe, settings.patience);
        let (version, downloads, jar) = tokio::try_join!(
            tabs::prepare(&relay, kind.flavor()),
            Watcher::start(&relay),
            Jar::open(&relay, slowness),
        )?;
        Ok(Self { sandbox, downloads, relay, jar, settings: None, version })
    }
}

/// Makes browsers of one kind.
pub struct Browsers {
    pub backend: Arc<dyn Backend>,
    pub settings: BrowserSettings,
    pub kind: Browser,
    /// The files of each extension that they load.
    pub extensions: Vec<Arc<[GuestFile]>>,
    /// Bounds the starts under way, so that in a rush the first finish early and none times out.
    pub starts: Arc<Semaphore>,
}

impl Browser {
    pub(crate) fn flavor(self) -> Flavor {
        match self {
            Self::Headless => Flavor::Headless,
            Self::Full => Flavor::Full,
        }
    }

    /// Its path in the guests of `backend`.
    pub(crate) fn program(self, backend: &dyn Backend) -> Result<String, Error> {
        if backend.describe().isolation == glovebox_policy::Isolation::Process {
            return Err(Error::NoBrowsers);
        }
        let programs = &backend.describe().programs;
        let program = match self {
            Self::Headless => &programs.headless,
            Self::Full => &programs.full,
        };
        program.clone().ok_or(Error::BrowserUnavailable(self))
    }
}

impl Browsers {
    async fn start(&self) -> Result<Running, Error> {
        let failed = |error| match error {
            glovebox_sandbox::Error::OutOfMemory => Error::OverMemory,
            error => Error::StartFailed(error.to_string()),
        };
        let launch = Launch {
            program: self.kind.program(&*self.backend)?,
            args: glovebox_browser::arguments(&self.settings.args),
            files: self.settings.files.clone(),
        };
        let sandbox: Arc<dyn Sandbox> =
            self.backend.start(self.settings.shape).await.map_err(failed)?.into();
        for GuestFile { path, content } in self.extensions.iter().flat_map(|files| files.iter()) {
            guest::put_file(&*sandbox, path.clone(), content.len() as u64, &content[..])
                .await
                .map_err(failed)?;
        }
        let pipe = guest::launch(&*sandbox, launch).await.map_err(failed)?;
        let slowness = crate::clock::slowness(self.backend.describe().emulated);
        match Running::on(Arc::clone(&sandbox), pipe, (self.kind, &self.settings), slowness).await {
            Ok(running) => Ok(running),
            Err(_) if sandbox.limit_hits().host_memory > 0 => Err(Error::OverMemory),
            Err(error) => Err(Error::StartFailed(match autopsy(&*sandbox).await {
                _ if sandbox.limit_hits().memory > 0 => "it needs a higher limits.memory_mb".into(),
                _ if sandbox.limit_hits().processes > 0 => {
                    "it needs a higher limits.processes".into()
                }
                Some(exit) => format!("it {exit}. Its last output:\n{}", exit.log.trim()),
                None => guest::with_console(error.to_string(), &sandbox.console()),
            })),
        }
    }
}

#[async_trait]
impl Stock for Browsers {
    type Item = Running;
    type Error = Error;

    async fn make(&self) -> Result<Running, Error> {
        let _turn = self.starts.acquire().await;
        let limit = self.settings.start_timeout;
        timeout(limit, self.start()).await.unwrap_or_else(|_| {
            Err(Error::StartFailed(format!("it took over {limit:?} (sessions.start_timeout_s)")))
        })
    }

    fn may_refill(&self) -> bool {
        self.backend.spare_memory() >= memory::WARM_START_BYTES
    }

    async fn spoiled(&self, browser: &Running) -> String {
        tokio::select! {
            ending = browser.relay.ended() => format!("its relay stopped: {ending:?}"),
            how = browser.sandbox.died() => guest::with_console(how, &browser.sandbox.console()),
            () = browser.sandbox.outdated() => "there is a new image".into(),
        }
    }
}

/// How the browser ended, by the guest's own report.
pub async fn autopsy(sandbox: &dyn Sandbox) -> Option<Exit> {
    tokio::select! {
        exit = timeout(AUTOPSY, guest::wait(sandbox)) => exit.ok()?.ok(),
        _ = sandbox.died() => None,
    }
}

/// Starts one browser and destroys it. Answers its version, and the layers that it ran without.
pub async fn probe(
    backend: Arc<dyn Backend>,
    settings: BrowserSettings,
    kind: Browser,
) -> Result<(String, Vec<MissingLayer>), Error> {
    let starts = Arc::new(Semaphore::new(1));
    let browser =
        Browsers { backend, settings, kind, extensions: Vec::new(), starts }.make().await?;
    browser.sandbox.destroy().await;
    Ok((browser.version.product, browser.sandbox.missing_layers().to_vec()))
}
