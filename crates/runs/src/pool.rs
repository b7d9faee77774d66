//! Chooses the environment of code, and hands out interpreters that nobody has used.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use glovebox_api::code::RunEnvironment;
use glovebox_api::{Error, Start, check_range};
use glovebox_exec::playwright::{Package, Packages};
use glovebox_exec::tools::Tool;
use glovebox_exec::{Interpreter, InterpreterFactory, StartError, TrustedCertificates};
use glovebox_platform::access::Tenant;
use glovebox_policy::Isolation;
use glovebox_policy::review::Language;
use glovebox_policy::tenant::Rules;
use glovebox_policy::tiers::Tier;
use glovebox_sandbox::{Backend, Pool};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use crate::environment::{Environment, EnvironmentRequest, check_level};

/// No interpreter starts in less memory.
const MIN_MEMORY_MB: u32 = 32;

/// What the operator decides about code.
#[derive(Clone)]
pub struct CodeSettings {
    /// A backend for each isolation that this host has.
    pub backends: Vec<Arc<dyn Backend>>,
    /// The languages that this host's jails lack.
    pub missing_in_jails: Vec<Language>,
    /// How many interpreters of each language are kept warm, once it has been used.
    pub pool: usize,
    /// The languages that are warm from the start.
    pub warm: Vec<Language>,
    /// How long a kernel may go without a run, unless it asks for less.
    pub kernel_idle_s: u32,
    /// The deadline for starting a sandbox and its interpreter.
    pub start_timeout: Duration,
    /// How fast a virtual machine may read its image, in MiB a second.
    pub read_mb_s: u32,
    /// The certificate authorities that code trusts.
    pub trust: Arc<TrustedCertificates>,
    /// The installed versions of Playwright.
    pub playwright: Packages,
    /// The tools that were declared in files.
    pub tools: Vec<Arc<Tool>>,
}

/// With no backend, every request to run code is refused.
impl Default for CodeSettings {
    fn default() -> Self {
        Self {
            backends: Vec::new(),
            missing_in_jails: Vec::new(),
            pool: 0,
            warm: Vec::new(),
            kernel_idle_s: 600,
            start_timeout: Duration::from_secs(30),
            read_mb_s: 1024,
            trust: Arc::default(),
            playwright: Packages::default(),
            tools: Vec::new(),
        }
    }
}

/// The source of every interpreter.
pub struct InterpreterPool {
    pub(crate) settings: CodeSettings,
    pub(crate) starts: Arc<Semaphore>,
    /// Warm interpreters have this tenant's default tier.
    pub(crate) default_tenant: Arc<Tenant>,
    warm: Mutex<HashMap<WarmKind, WarmInterpreters>>,
    draining: CancellationToken,
}

/// Playwright is slow to load and takes much memory, so interpreters that have it are a pool apart.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct WarmKind {
    language: Language,
    has_playwright: bool,
}

struct WarmInterpreters {
    environment: Environment,
    pool: Arc<Pool<InterpreterFactory>>,
}

impl InterpreterPool {
    /// Starts warming interpreters. `starts` bounds the starts in progress, and is shared with browsers.
    pub fn start(
        settings: CodeSettings,
        default_tenant: Arc<Tenant>,
        starts: Arc<Semaphore>,
        draining: CancellationToken,
    ) -> Arc<Self> {
        let pool = Self { settings, starts, default_tenant, warm: Mutex::default(), draining };
        for &language in &pool.settings.warm {
            match pool.default_environment(language) {
                Ok(environment) => drop(pool.warm_pool(&environment)),
                Err(error) => tracing::warn!(%language, %error, "no interpreter is kept warm"),
            }
        }
        Arc::new(pool)
    }

    /// How many interpreters are warm.
    pub fn ready(&self) -> usize {
        self.warm.lock().values().map(|warm| warm.pool.ready()).sum()
    }

    /// Checks a request against a tenant's tiers and this host's backends.
    pub(crate) fn resolve(
        &self,
        rules: &Rules,
        language: Language,
        request: &EnvironmentRequest,
    ) -> Result<Environment, Error> {
        let level = request.level.unwrap_or(rules.level);
        if !request.is_from_operator {
            check_level(level, rules)?;
        }
        let tier = rules.tiers[level as usize];
        let memory_mb = request.memory_mb.unwrap_or(tier.memory_mb);
        check_range("memory_mb", memory_mb, MIN_MEMORY_MB..=tier.memory_mb)?;

        let backends = &self.settings.backends;
        let available: Vec<_> =
            backends.iter().map(|backend| backend.describe().isolation).collect();
        let have = available.iter().copied().max().unwrap_or(Isolation::Shared);
        let chosen = tier.choose(request.min_isolation, &available);
        let (isolation, fell_back_from) =
            chosen.map_err(|wanted| Error::IsolationUnavailable { wanted, have })?;
        let is_installed =
            isolation > Isolation::Jail || !self.settings.missing_in_jails.contains(&language);
        let backend = backends.iter().find(|backend| backend.describe().isolation == isolation);
        let missing =
            Error::LanguageUnavailable { language, program: glovebox_exec::program(language) };
        let backend = backend.filter(|_| is_installed).ok_or(missing)?;
        let factory = self.factory(backend, language, tier, memory_mb);
        Ok(Environment { level, factory, fell_back_from })
    }

    /// Returns the environment of a kernel that an earlier server has paused. Its sandbox exists, so
    /// neither today's limits nor today's backends are a reason to give it up.
    pub(crate) fn restore(
        &self,
        rules: &Rules,
        earlier: &RunEnvironment,
        memory_mb: u32,
    ) -> Result<Environment, Error> {
        let backends = self.settings.backends.iter();
        let strongest = backends.max_by_key(|backend| backend.describe().isolation);
        let backend = strongest.ok_or_else(|| Error::internal("the server has no backend"))?;
        let tier = rules.tiers[earlier.tier as usize];
        let factory = self.factory(backend, earlier.language, tier, memory_mb);
        Ok(Environment { level: earlier.tier, factory, fell_back_from: earlier.fell_back_from })
    }

    fn factory(
        &self,
        backend: &Arc<dyn Backend>,
        language: Language,
        tier: Tier,
        memory_mb: u32,
    ) -> InterpreterFactory {
        InterpreterFactory {
            backend: Arc::clone(backend),
            language,
            playwright: None,
            tier,
            memory_mb,
            read_mb_s: self.settings.read_mb_s,
            trust: Arc::clone(&self.settings.trust),
            start_timeout: self.settings.start_timeout,
            starts: Arc::clone(&self.starts),
        }
    }

    /// Takes a warm interpreter, or starts one. Nobody waits for a refill, because that imports
    /// libraries which the code may not want.
    pub(crate) async fn take(
        &self,
        environment: &Environment,
    ) -> Result<(Interpreter, Start), Error> {
        take_or_start(self.warm_pool(environment).as_deref(), &environment.factory).await
    }

    /// Returns the newest installed version of Playwright that `is_wanted`.
    pub(crate) fn find_playwright(
        &self,
        is_wanted: impl Fn(&semver::Version) -> bool,
    ) -> Result<Option<Package>, Error> {
        let installed = self.settings.playwright.list().map_err(Error::internal)?;
        Ok(installed.into_iter().find(|package| is_wanted(&package.version)))
    }

    fn default_environment(&self, language: Language) -> Result<Environment, Error> {
        self.resolve(&self.default_tenant.rules(), language, &EnvironmentRequest::default())
    }

    /// The pool for `environment`, if that is its language's default. It is made at its first use.
    fn warm_pool(&self, environment: &Environment) -> Option<Arc<Pool<InterpreterFactory>>> {
        let language = environment.factory.language;
        let mut default = self.default_environment(language).ok()?;
        default.factory.playwright.clone_from(&environment.factory.playwright);
        let kind = WarmKind { language, has_playwright: default.factory.playwright.is_some() };
        let mut warm = self.warm.lock();
        // A new policy may have changed the tier, and a newer Playwright may have been installed.
        warm.retain(|other, warm| *other != kind || warm.environment.starts_like(&default));
        if !environment.starts_like(&default) {
            return None;
        }
        let start = || WarmInterpreters {
            pool: self.start_warming(default.factory.clone()),
            environment: default,
        };
        Some(Arc::clone(&warm.entry(kind).or_insert_with(start).pool))
    }

    pub(crate) fn start_warming(
        &self,
        factory: InterpreterFactory,
    ) -> Arc<Pool<InterpreterFactory>> {
        let backend = Arc::clone(&factory.backend);
        let resources = factory.resources();
        tokio::spawn(
            self.draining
                .clone()
                .run_until_cancelled_owned(async move { backend.prepare(resources).await }),
        );
        Arc::new(Pool::new(factory, self.settings.pool, None, self.draining.clone()))
    }
}

/// Takes an interpreter that is ready in `pool`, or else starts one.
pub async fn take_or_start(
    pool: Option<&Pool<InterpreterFactory>>,
    factory: &InterpreterFactory,
) -> Result<(Interpreter, Start), Error> {
    if let Some(pool) = pool
        && let Some(interpreter) = pool.take_ready().await
    {
        return Ok((interpreter, Start::Warm));
    }
    match factory.start().await {
        Ok(interpreter) => Ok((interpreter, Start::Cold)),
        Err(StartError::OutOfMemory) => Err(Error::OverMemory),
        Err(StartError::Failed(why)) => Err(Error::InterpreterFailed(why)),
    }
}
