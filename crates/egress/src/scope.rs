//! Holds a sandbox's scopes while it runs, and tells its connections when they change.

use std::collections::HashSet;
use std::sync::Arc;

use futures_util::future::select_all;
use glovebox_policy::network::Destination;
use glovebox_policy::scope::{Layer, Reach, Scope, Scopes};
use tokio::sync::watch;

use crate::approval::Approver;
use crate::sealed::SealedCookies;

/// The most destinations that are remembered for scopes that are added later.
const MAX_CONTACTED: usize = 1000;

/// What a proxy needs to enforce scopes.
#[derive(Clone, Default)]
pub struct ScopeConfig {
    /// A request must pass all of these. Code has its own scopes, and those of its session.
    pub scopes: Vec<Arc<LiveScope>>,
    /// The values of the sandbox's sealed cookies.
    pub sealed: Option<Arc<SealedCookies>>,
    /// Without an approver, a request that needs approval is denied.
    pub approver: Option<Arc<dyn Approver>>,
}

/// The present scopes of one session, run or kernel. They only ever narrow.
pub struct LiveScope(watch::Sender<State>);

struct State {
    scopes: Arc<Scopes>,
    /// Every destination that has had a request, or `None` if some are not known.
    contacted: Option<HashSet<Destination>>,
}

impl LiveScope {
    /// Starts with `scopes`, for a sandbox that has sent nothing yet.
    pub fn new(scopes: Scopes) -> Arc<Self> {
        let state = State { scopes: Arc::new(scopes), contacted: Some(HashSet::new()) };
        Arc::new(Self(watch::Sender::new(state)))
    }

    /// Notes that the sandbox has data from hosts that this has not seen, as a fork does.
    pub fn forget_history(&self) {
        self.0.send_modify(|state| state.contacted = None);
    }

    /// Returns the scopes as they are now.
    pub fn current(&self) -> Arc<Scopes> {
        Arc::clone(&self.0.borrow().scopes)
    }

    /// Adds a scope. If one of its private hosts may have had a request already, that counts.
    pub fn narrow(&self, scope: Scope) -> Result<(), String> {
        let mut outcome = Ok(());
        self.0.send_modify(|state| {
            if state.scopes.contains(&scope) {
                return;
            }
            let mut layer = Layer::new(scope);
            layer.has_private_data = match &state.contacted {
                Some(contacted) => contacted.iter().any(|to| layer.is_private(to)),
                None => !layer.scope.private.is_empty(),
            };
            outcome = Arc::make_mut(&mut state.scopes).narrow(layer);
        });
        outcome
    }

    /// Adds scopes that were stored, in the state that they had.
    pub fn restore(&self, stored: &Scopes) -> Result<(), String> {
        self.change(|scopes| scopes.extend(stored))
    }

    /// Takes on the limits on private data of a sandbox that shares files or memory with this one.
    pub fn share_privacy(&self, other: &Scopes) -> Result<(), String> {
        self.change(|scopes| scopes.share_privacy(other))
    }

    fn change(&self, change: impl FnOnce(&mut Scopes) -> Result<(), String>) -> Result<(), String> {
        let mut outcome = Ok(());
        self.0.send_modify(|state| outcome = change(Arc::make_mut(&mut state.scopes)));
        outcome
    }

    /// Waits until the scopes meet `condition`.
    pub async fn wait_for(&self, condition: impl Fn(&Scopes) -> bool) {
        let _ = self.0.subscribe().wait_for(|state| condition(&state.scopes)).await;
    }

    fn note_request(&self, to: &Destination) {
        self.0.send_if_modified(|state| {
            if let Some(contacted) = state.contacted.as_mut().filter(|all| !all.contains(to)) {
                contacted.insert(to.clone());
                state.contacted.take_if(|contacted| contacted.len() > MAX_CONTACTED);
            }
            let is_first = |layer: &Layer| !layer.has_private_data && layer.is_private(to);
            state.scopes.layers().iter().any(is_first)
                && Arc::make_mut(&mut state.scopes).note_request(to)
        });
    }
}

impl ScopeConfig {
    pub(crate) fn current(&self) -> Vec<Arc<Scopes>> {
        self.scopes.iter().map(|scope| scope.current()).collect()
    }

    pub(crate) fn reach(&self, to: &Destination) -> Reach {
        self.current().iter().map(|scopes| scopes.reach(to)).fold(Reach::Open, Reach::stricter)
    }

    pub(crate) fn is_watched(&self, to: &Destination) -> bool {
        self.current().iter().any(|scopes| scopes.watch(to))
    }

    pub(crate) fn sealed_for(&self, to: &Destination) -> Option<&SealedCookies> {
        self.sealed.as_deref().filter(|sealed| sealed.covers(to))
    }

    /// Notes that bytes are about to go to `to`. If it is private, other hosts close before they do.
    pub(crate) fn note_request(&self, to: &Destination) {
        self.scopes.iter().for_each(|scope| scope.note_request(to));
    }

    /// Waits until the scopes have tightened for the host that `destination` gives at that time.
    pub(crate) async fn tightened(&self, destination: impl Fn() -> Option<Destination>) {
        if self.scopes.is_empty() {
            return std::future::pending().await;
        }
        let mut changes: Vec<_> = self.scopes.iter().map(|scope| scope.0.subscribe()).collect();
        let mut earlier = self.current();
        loop {
            let _ = select_all(changes.iter_mut().map(|change| Box::pin(change.changed()))).await;
            let now = self.current();
            if let Some(to) = destination()
                && now.iter().zip(&earlier).any(|(now, earlier)| now.tighten(earlier, &to))
            {
                return;
            }
            earlier = now;
        }
    }
}
