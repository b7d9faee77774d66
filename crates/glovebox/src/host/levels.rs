//! Finds out which isolations below a microVM code can have here, by starting a shell in each.

use std::sync::Arc;

use glovebox_exec::InterpreterFactory;
use glovebox_policy::review::Language;
use glovebox_policy::tiers::{Level, Tier};
use glovebox_sandbox::Backend;
use glovebox_sandbox::process::ProcessBackend;
use tokio::sync::Semaphore;

use super::Host;
use super::advice::Unavailable;

impl Host<'_> {
    /// The `process` backend, whether or not any tier permits it.
    pub fn processes(&self) -> Arc<dyn Backend> {
        Arc::new(ProcessBackend::new(Arc::clone(&self.launcher)))
    }

    /// Starts a shell on `backend`, and destroys it.
    pub async fn try_code(&self, backend: &Arc<dyn Backend>) -> Result<(), Unavailable> {
        let tier = Tier::standard(Level::High);
        let recipe = InterpreterFactory {
            playwright: None,
            backend: Arc::clone(backend),
            language: Language::Bash,
            tier,
            memory_mb: tier.memory_mb,
            read_mb_s: self.config.limits.read_mb_s.0,
            trust: Arc::default(),
            start_timeout: self.browser_settings(&**backend).start_timeout,
            starts: Arc::new(Semaphore::new(1)),
        };
        let shell = recipe.start().await.map_err(|error| Unavailable::new(error, None))?;
        shell.sandbox.destroy().await;
        Ok(())
    }

    /// Why no jail can be made, if the operator lets the server go on without any and it can.
    pub async fn why_only_processes(&self) -> Option<Unavailable> {
        if !self.permits_process {
            return None;
        }
        let jails: Arc<dyn Backend> = Arc::new(self.jails(self.jails_use_image()).for_code());
        let unavailable = self.try_code(&jails).await.err()?;
        let tried = self.try_code(&self.processes()).await;
        tried.inspect_err(|why| tracing::warn!(%why, "the process level cannot be used")).ok()?;
        Some(unavailable)
    }
}
