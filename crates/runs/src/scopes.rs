//! The scopes of one run, and how private data restricts whatever it shares files or memory with.

use std::sync::Arc;

use glovebox_api::Error;
use glovebox_api::scopes::invalid_scope;
use glovebox_egress::LiveScope;
use glovebox_policy::scope::Scopes;

/// A run's own scopes, and those of its session or of the run that has called it as a tool.
#[derive(Clone, Default)]
pub struct RunScopes(Vec<Arc<LiveScope>>);

impl RunScopes {
    pub fn new(own: Scopes) -> Self {
        Self(vec![LiveScope::new(own)])
    }

    /// Also puts the run under the scopes of a session.
    pub fn add(&mut self, other: Arc<LiveScope>) {
        self.0.push(other);
    }

    /// Also puts the run under the scopes of the run that has called it.
    pub fn extend(&mut self, caller: &Self) {
        self.0.extend(caller.0.iter().cloned());
    }

    pub fn for_proxy(&self) -> Vec<Arc<LiveScope>> {
        self.0.clone()
    }

    /// Returns all of the scopes as they are now.
    pub fn current(&self) -> Scopes {
        self.0.iter().flat_map(|scopes| scopes.current().layers().to_vec()).collect()
    }

    /// Gives the run and its session each other's limits on private data, and those of a `kernel`
    /// whose memory the run has.
    pub fn share_privacy(&self, kernel: Option<&LiveScope>) -> Result<(), Error> {
        if let Some(kernel) = kernel {
            self.0.iter().for_each(|scopes| scopes.share_history(kernel));
        }
        let kernel = kernel.map(LiveScope::current).unwrap_or_default();
        let all = self.current();
        for scopes in &self.0 {
            scopes.share_privacy(&all).and(scopes.share_privacy(&kernel)).map_err(invalid_scope)?;
        }
        Ok(())
    }

    /// Has a kernel remember the private data that this run may have left in it. Returns `false` if
    /// it cannot.
    pub fn restrict_kernel(&self, kernel: &LiveScope) -> bool {
        self.0.iter().for_each(|scopes| kernel.share_history(scopes));
        kernel.share_privacy(&self.current().with_private_data()).is_ok()
    }
}
