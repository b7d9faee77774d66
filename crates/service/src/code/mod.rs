//! Running code: review, acquire, execute, monitor, destroy.

mod execute;
mod grants;
mod keeper;
mod kernel;
mod mirror;
mod network;
mod record;
mod registry;
mod run;
mod terms;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use glovebox_exec::tools::Tool;
use glovebox_exec::{Interpreter, Recipe, StartError, Trust};
use glovebox_policy::review::Language;
use glovebox_sandbox::{Backend, Pool};
use glovebox_store::Store;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

pub use self::execute::Order;
pub use self::grants::BROWSER;
pub use self::keeper::KernelNote;
pub use self::kernel::LiveKernel;
pub use self::record::{Call, Precedent};
use self::registry::Registry;
pub use self::run::{LiveRun, Progress, RunHandle};
pub use self::terms::{Terms, Wishes};
use crate::access::Tenant;
use crate::model::Start;
use crate::{Error, lock};

/// The most ended runs and kernels that are remembered, and the most bytes of the runs' output.
const MAX_REMEMBERED: usize = 10_000;
const MAX_REMEMBERED_BYTES: usize = 256 << 20;

/// What the operator decides about code.
#[derive(Clone)]
pub struct CodeSettings {
    /// One for each isolation that this host has.
    pub backends: Vec<Arc<dyn Backend>>,
    /// The languages that its jails lack.
    pub missing_in_jails: Vec<Language>,
    /// How many interpreters of each language are kept warm, once it has been used.
    pub pool: usize,
    /// The languages that are warm from the start.
    pub warm: Vec<Language>,
    /// How long a kernel may go without a run, unless it asks for less.
    pub kernel_idle_s: u32,
    /// The deadline for a sandbox and its interpreter together.
    pub start_timeout: Duration,
    /// How fast a virtual machine may read its image, in MiB a second.
    pub read_mb_s: u32,
    /// The certificate authorities that code trusts.
    pub trust: Arc<Trust>,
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

/// What all runs and kernels share.
pub struct Workshop {
    pub settings: CodeSettings,
    pub tools: Registry,
    starts: Arc<Semaphore>,
    /// The pools hold interpreters of this tenant's default tier.
    usual: Arc<Tenant>,
    pools: Mutex<HashMap<Language, Shelf>>,
    runs: Mutex<run::Ledger>,
    kernels: Mutex<HashMap<String, Arc<LiveKernel>>>,
    draining: CancellationToken,
}

/// A pool, and what its interpreters are like.
type Shelf = (Terms, Arc<Pool<Recipe>>);

impl Workshop {
    /// `starts` is shared with the browsers.
    pub async fn open(
        settings: CodeSettings,
        usual: Arc<Tenant>,
        starts: Arc<Semaphore>,
        store: &Store,
        draining: CancellationToken,
    ) -> Result<Self, Error> {
        let tools = Registry::open(&settings.tools, store.clone()).await?;
        let (pools, runs, kernels) = Default::default();
        let workshop = Self { settings, tools, starts, usual, pools, runs, kernels, draining };
        for &language in &workshop.settings.warm {
            match workshop.terms(&workshop.usual.rules(), language, &Wishes::default()) {
                Ok(terms) => drop(workshop.pool(&terms)),
                Err(error) => tracing::warn!(%language, %error, "no interpreter is kept warm"),
            }
        }
        Ok(workshop)
    }

    /// How many interpreters are warm.
    pub fn ready(&self) -> usize {
        lock(&self.pools).values().map(|(_, pool)| pool.ready()).sum()
    }

    fn pool(&self, terms: &Terms) -> Option<Arc<Pool<Recipe>>> {
        let language = terms.recipe.language;
        let usual = self.terms(&self.usual.rules(), language, &Wishes::default()).ok()?;
        let mut pools = lock(&self.pools);
        // A new policy may have changed the tier.
        pools.retain(|other, (stocked, _)| *other != language || stocked.starts_like(&usual));
        let new = || {
            let (backend, shape) = (Arc::clone(&usual.recipe.backend), usual.recipe.shape());
            tokio::spawn(
                self.draining
                    .clone()
                    .run_until_cancelled_owned(async move { backend.prepare(shape).await }),
            );
            let pool =
                Pool::new(usual.recipe.clone(), self.settings.pool, None, self.draining.clone());
            (usual.clone(), Arc::new(pool))
        };
        terms.starts_like(&usual).then(|| Arc::clone(&pools.entry(language).or_insert_with(new).1))
    }

    /// A refill imports libraries that the code may not want, so nobody waits for one.
    async fn interpreter(
        &self,
        terms: &Terms,
        refusal: &CancellationToken,
    ) -> Result<(Interpreter, Start), Error> {
        if let Some(pool) = self.pool(terms)
            && let Some(warm) = pool.take_ready().await
        {
            return Ok((warm, Start::Warm));
        }
        let started = refusal.run_until_cancelled(terms.recipe.start()).await;
        match started.ok_or(Error::Draining)? {
            Ok(interpreter) => Ok((interpreter, Start::Cold)),
            Err(StartError::OutOfMemory) => Err(Error::OverMemory),
            Err(error) => Err(error.into()),
        }
    }

    pub fn run(&self, tenant: &str, id: &str) -> Result<Arc<LiveRun>, Error> {
        lock(&self.runs).get(id).filter(|run| run.tenant == tenant).ok_or(Error::Unknown("run"))
    }

    pub fn kernel(&self, tenant: &str, id: &str) -> Result<Arc<LiveKernel>, Error> {
        lock(&self.kernels)
            .get(id)
            .filter(|kernel| kernel.tenant == tenant)
            .cloned()
            .ok_or(Error::Unknown("kernel"))
    }

    pub fn kernels(&self, tenant: &str) -> Vec<Arc<LiveKernel>> {
        lock(&self.kernels).values().filter(|kernel| kernel.tenant == tenant).cloned().collect()
    }

    /// Whether `id` is that of a run or a kernel whose files are still wanted.
    pub fn knows(&self, id: &str) -> bool {
        lock(&self.runs).get(id).is_some() || lock(&self.kernels).contains_key(id)
    }

    /// Forgets the runs and kernels that ended longer ago than `retention`.
    pub fn forget(&self, retention: Duration) {
        lock(&self.runs).forget(retention);
        let mut kernels = lock(&self.kernels);
        let retention = if kernels.len() > MAX_REMEMBERED { Duration::ZERO } else { retention };
        kernels.retain(|_, kernel| kernel.ended.get().is_none_or(|at| at.elapsed() < retention));
    }
}
