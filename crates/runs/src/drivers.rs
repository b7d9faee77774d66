//! Runs Playwright's driver for a client that speaks Playwright's own protocol.
//!
//! A driver is a JavaScript interpreter that has `playwright-core`, in a sandbox of its own. It has no
//! network: it reaches only its client, its session's browser, and that session's proxy.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use glovebox_api::{Error, Start};
use glovebox_exec::playwright::Package;
use glovebox_exec::{Interpreter, InterpreterFactory, Mode, Output, RunRequest, StopReason};
use glovebox_platform::clock::slowness;
use glovebox_platform::egress;
use glovebox_policy::Isolation;
use glovebox_policy::review::Language;
use glovebox_policy::tenant::Limits;
use glovebox_policy::tiers::{Level, Tier};
use glovebox_protocol::layout::PlaywrightChannel;
use glovebox_sandbox::{Pool, Stream};
use parking_lot::Mutex;
use serde::Serialize;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use crate::pool::{InterpreterPool, take_or_start};
use crate::services::BrowserConnection;

/// How many versions have warm drivers. The one that was used longest ago gives way.
const MAX_WARM_VERSIONS: usize = 3;

const CODE: &str =
    r#"require("playwright.cjs").serveClient(JSON.parse(require("fs").readFileSync(0)))"#;

/// A driver ends with its session, whose own lifetime is always shorter than this.
const LIFETIME: Duration = Duration::from_secs(u32::MAX as u64);

const GRACE: Duration = Duration::from_secs(2);

/// The minor version of Playwright that a client has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ClientVersion {
    /// The first number of the version.
    pub major: u64,
    /// The second number of the version.
    pub minor: u64,
}

/// The launch options that are the driver's own business.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct DriverOptions {
    /// How many milliseconds the driver waits after each action.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slow_mo: Option<f64>,
}

/// Hands out drivers that nobody has used.
pub struct Drivers {
    interpreters: Arc<InterpreterPool>,
    /// The pools of warm drivers, with the one that was used last at the front.
    warm: Mutex<VecDeque<WarmDrivers>>,
}

struct WarmDrivers {
    factory: InterpreterFactory,
    pool: Arc<Pool<InterpreterFactory>>,
}

/// A driver that has no browser yet.
pub struct Driver {
    interpreter: Interpreter,
    start: Start,
    start_timeout: Duration,
    grace: Duration,
}

/// A driver at work. Dropping it has its sandbox reclaimed.
pub struct RunningDriver(AbortOnDropHandle<String>);

impl Drivers {
    /// Starts warming drivers of the newest installed version.
    pub fn start(interpreters: Arc<InterpreterPool>) -> Arc<Self> {
        let drivers = Self { interpreters, warm: Mutex::default() };
        let limits = drivers.interpreters.default_tenant.rules().limits;
        match drivers.find(None).and_then(|package| drivers.factory(package, limits)) {
            Ok(factory) => drop(drivers.warm_pool(&factory)),
            Err(Error::PlaywrightUnavailable(_)) => {}
            Err(error) => tracing::warn!(%error, "no driver of Playwright's is kept warm"),
        }
        Arc::new(drivers)
    }

    /// How many drivers are warm.
    pub fn ready(&self) -> usize {
        self.warm.lock().iter().map(|warm| warm.pool.ready()).sum()
    }

    /// Returns the newest installed version that a client can use. One that does not say which it has
    /// gets the newest of all.
    pub fn find(&self, client: Option<ClientVersion>) -> Result<Package, Error> {
        let suits = |version: &semver::Version| {
            client.is_none_or(|own| own.major == version.major && own.minor == version.minor)
        };
        self.interpreters.find_playwright(suits)?.ok_or_else(|| {
            let wanted = client.map(|ClientVersion { major, minor }| format!("{major}.{minor}"));
            Error::PlaywrightUnavailable(wanted.unwrap_or_default())
        })
    }

    /// Takes a warm driver, or starts one. Its sandbox has the same `limits` as a browser's.
    pub async fn take(&self, package: Package, limits: Limits) -> Result<Driver, Error> {
        let factory = self.factory(package, limits)?;
        let pool = self.warm_pool(&factory);
        let (interpreter, start) = take_or_start(pool.as_deref(), &factory).await?;
        let grace = GRACE * slowness(factory.backend.describe().emulated);
        Ok(Driver { interpreter, start, start_timeout: factory.start_timeout, grace })
    }

    /// A driver gets the host's strongest isolation, which is that of its browsers.
    fn factory(&self, package: Package, limits: Limits) -> Result<InterpreterFactory, Error> {
        let settings = &self.interpreters.settings;
        let backends = settings.backends.iter();
        let backend = backends.max_by_key(|backend| backend.describe().isolation);
        let backend = backend.filter(|backend| backend.describe().isolation >= Isolation::Jail);
        let backend = backend.ok_or(Error::NoBrowsers)?;
        let language = Language::Javascript;
        if backend.describe().isolation == Isolation::Jail
            && settings.missing_in_jails.contains(&language)
        {
            let program = glovebox_exec::program(language);
            return Err(Error::LanguageUnavailable { language, program });
        }
        Ok(InterpreterFactory {
            backend: Arc::clone(backend),
            language,
            playwright: Some(package),
            tier: tier_for(limits),
            memory_mb: limits.memory_mb,
            read_mb_s: settings.read_mb_s,
            trust: Arc::clone(&settings.trust),
            start_timeout: settings.start_timeout,
            starts: Arc::clone(&self.interpreters.starts),
        })
    }

    /// Returns the pool for `factory`, if that has the default tenant's limits. It is made at its
    /// first use.
    fn warm_pool(&self, factory: &InterpreterFactory) -> Option<Arc<Pool<InterpreterFactory>>> {
        let default = tier_for(self.interpreters.default_tenant.rules().limits);
        let mut all = self.warm.lock();
        all.retain(|warm| warm.factory.tier == default);
        if factory.tier != default {
            return None;
        }
        let known = all.iter().position(|warm| warm.factory.playwright == factory.playwright);
        let warm = known.and_then(|index| all.remove(index)).unwrap_or_else(|| WarmDrivers {
            factory: factory.clone(),
            pool: self.interpreters.start_warming(factory.clone()),
        });
        let pool = Arc::clone(&warm.pool);
        all.push_front(warm);
        all.truncate(MAX_WARM_VERSIONS);
        Some(pool)
    }
}

fn tier_for(Limits { memory_mb, cpus, processes, disk_mb, .. }: Limits) -> Tier {
    Tier { memory_mb, cpus, processes, disk_mb, ..Tier::standard(Level::Low) }
}

impl Driver {
    /// Gives the driver its browser. Returns the stream on which it accepts a WebSocket.
    pub async fn start(
        self,
        browser: Arc<dyn BrowserConnection>,
        options: DriverOptions,
    ) -> Result<(RunningDriver, Box<dyn Stream>), Error> {
        let limit = self.start_timeout;
        tracing::info!(start = %self.start, "driver started");
        let (clients, mut connected) = mpsc::channel(1);
        let task = tokio::spawn(self.run(browser, options, clients));
        let mut running = RunningDriver(AbortOnDropHandle::new(task));
        match timeout(limit, connected.recv()).await {
            Ok(Some(stream)) => Ok((running, stream)),
            Ok(None) => Err(Error::InterpreterFailed(running.ended().await)),
            Err(_) => Err(Error::InterpreterFailed(format!(
                "Playwright's driver took over {limit:?} (sessions.start_timeout_s)"
            ))),
        }
    }

    /// Serves the driver until it ends, and returns why it has.
    async fn run(
        mut self,
        browser: Arc<dyn BrowserConnection>,
        options: DriverOptions,
        clients: mpsc::Sender<Box<dyn Stream>>,
    ) -> String {
        let sandbox = Arc::clone(&self.interpreter.sandbox);
        let serve = |stream, address| {
            let browser = Arc::clone(&browser);
            let clients = clients.clone();
            async move {
                match PlaywrightChannel::at(address) {
                    Some(PlaywrightChannel::Client) => drop(clients.try_send(stream)),
                    Some(channel) => browser.serve(channel, stream).await,
                    None => {}
                }
            }
        };
        let stdin = serde_json::json!(options).to_string();
        let request = RunRequest {
            mode: Mode::Once,
            code: CODE,
            stdin: stdin.as_bytes(),
            page: None,
            timeout: LIFETIME,
            grace: self.grace,
        };
        let output = watch::Sender::new(Output::new());
        let (_never_used, mut stops) = mpsc::channel(1);
        let mut connections = JoinSet::new();
        let result = tokio::select! {
            result = self.interpreter.run(request, &output, &mut stops) => result,
            _ = egress::serve(&*sandbox, serve, &mut connections) => {
                return egress::MalformedReply::DETAIL.into();
            }
        };
        match (result.stop, &output.borrow().error) {
            (Some(StopReason::Limit(name)), _) => format!("it reached limits.{name}"),
            (Some(StopReason::HostMemory), _) => Error::OverMemory.to_string(),
            (Some(StopReason::Failed(how)), _) => how,
            (_, Some(error)) => format!("{:.1000}", error.value),
            _ => "it has exited".into(),
        }
    }
}

impl RunningDriver {
    /// Waits until the driver has ended, and says why. This must not be called again afterwards.
    pub async fn ended(&mut self) -> String {
        (&mut self.0).await.unwrap_or_else(|error| error.to_string())
    }
}
