//! Chooses the environment of code, and hands out interpreters that nobody has used.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use glovebox_api::{Error, Start, check_range};
use glovebox_exec::tools::Tool;
use glovebox_exec::{Interpreter, InterpreterFactory, StartError, TrustedCertificates};
use glovebox_platform::access::Tenant;
use glovebox_policy::Isolation;
use glovebox_policy::review::Language;
use glovebox_policy::tenant::Rules;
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
            tools: Vec::new(),
        }
    }
}

/// The source of every interpreter.
pub struct InterpreterPool {
    pub(crate) settings: CodeSettings,
    starts: Arc<Semaphore>,
    /// Warm interpreters have this tenant's default tier.
    default_tenant: Arc<Tenant>,
    warm: Mutex<HashMap<Language, WarmInterpreters>>,
    draining: CancellationToken,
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
        let factory = InterpreterFactory {
            backend: Arc::clone(backend.filter(|_| is_installed).ok_or(missing)?),
            language,
            tier,
            memory_mb,
            read_mb_s: self.settings.read_mb_s,
            trust: Arc::clone(&self.settings.trust),
            start_timeout: self.settings.start_timeout,
            starts: Arc::clone(&self.starts),
        };
        Ok(Environment { level, factory, fell_back_from })
    }

    /// Takes a warm interpreter, or starts one. Nobody waits for a refill, because that imports
    /// libraries which the code may not want.
    pub(crate) async fn take(
        &self,
        environment: &Environment,
    ) -> Result<(Interpreter, Start), Error> {
        if let Some(pool) = self.warm_pool(environment)
            && let Some(interpreter) = pool.take_ready().await
        {
            return Ok((interpreter, Start::Warm));
        }
        match environment.factory.start().await {
            Ok(interpreter) => Ok((interpreter, Start::Cold)),
            Err(StartError::OutOfMemory) => Err(Error::OverMemory),
            Err(StartError::Failed(why)) => Err(Error::InterpreterFailed(why)),
        }
    }

    fn default_environment(&self, language: Language) -> Result<Environment, Error> {
        self.resolve(&self.default_tenant.rules(), language, &EnvironmentRequest::default())
    }

    /// The pool for `environment`, if that is its language's default. It is made at its first use.
    fn warm_pool(&self, environment: &Environment) -> Option<Arc<Pool<InterpreterFactory>>> {
        let language = environment.factory.language;
        let default = self.default_environment(language).ok()?;
        let mut warm = self.warm.lock();
        // A new policy may have changed the tier.
        warm.retain(|other, warm| *other != language || warm.environment.starts_like(&default));
        if !environment.starts_like(&default) {
            return None;
        }
        Some(Arc::clone(&warm.entry(language).or_insert_with(|| self.start_warming(default)).pool))
    }

    fn start_warming(&self, environment: Environment) -> WarmInterpreters {
        let factory = environment.factory.clone();
        let backend = Arc::clone(&factory.backend);
        let resources = factory.resources();
        tokio::spawn(
            self.draining
                .clone()
                .run_until_cancelled_owned(async move { backend.prepare(resources).await }),
        );
        let pool = Arc::new(Pool::new(factory, self.settings.pool, None, self.draining.clone()));
        WarmInterpreters { environment, pool }
    }
}
