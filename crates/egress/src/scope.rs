//! Holds a sandbox's scopes while it runs, and tells its connections when they change.

use std::collections::HashSet;
use std::sync::Arc;

use futures_util::future::select_all;
use glovebox_policy::network::Destination;
use glovebox_policy::scope::{Decision, Layer, Reach, Request, Scope, Scopes, Verdict};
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
    /// Whether the scopes are a copy of an ended session's, whose changes nothing would store.
    has_ended: bool,
}

impl State {
    /// Makes a change that adds scopes. A request that their private hosts may have had already counts.
    fn add(&mut self, add: impl FnOnce(&mut Scopes) -> Result<(), String>) -> Result<(), String> {
        let earlier = Arc::clone(&self.scopes);
        let scopes = Arc::make_mut(&mut self.scopes);
        let outcome = add(scopes);
        if self.has_ended && scopes.layers().len() > earlier.layers().len() {
            return Err("the session has ended, so it cannot get more private hosts; \
                        run this code without its files"
                .into());
        }
        match &self.contacted {
            Some(contacted) => contacted.iter().for_each(|to| _ = scopes.note_request(to)),
            None => scopes.assume_private_data_unless_in(&earlier),
        }
        outcome
    }
}

impl LiveScope {
    /// Starts with `scopes`, for a sandbox that has sent nothing yet.
    pub fn new(scopes: Scopes) -> Arc<Self> {
        let contacted = Some(HashSet::new());
        let state = State { scopes: Arc::new(scopes), contacted, has_ended: false };
        Arc::new(Self(watch::Sender::new(state)))
    }

    /// Starts with the `scopes` of a session that has ended, for code that shares its files.
    pub fn of_ended_session(mut scopes: Scopes) -> Arc<Self> {
        // Nothing records what earlier code has put among those files.
        scopes.assume_private_data();
        let state = State { scopes: Arc::new(scopes), contacted: None, has_ended: true };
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
        self.change(|state| state.add(|scopes| scopes.narrow(Layer::new(scope))))
    }

    /// Adds scopes that were stored, in the state that they had.
    pub fn restore(&self, stored: &Scopes) -> Result<(), String> {
        self.change(|state| Arc::make_mut(&mut state.scopes).extend(stored))
    }

    /// Takes on the limits on private data of a sandbox that shares files or memory with this one.
    pub fn share_privacy(&self, other: &Scopes) -> Result<(), String> {
        self.change(|state| state.add(|scopes| scopes.share_privacy(other)))
    }

    /// Counts the requests of a sandbox whose data this one gets as this one's own.
    pub fn share_history(&self, other: &Self) {
        let contacted = other.0.borrow().contacted.clone();
        match contacted {
            Some(contacted) => contacted.iter().for_each(|to| self.note_request(to)),
            None => self.0.send_modify(|state| {
                state.contacted = None;
                Arc::make_mut(&mut state.scopes).assume_private_data();
            }),
        }
    }

    fn change(&self, change: impl FnOnce(&mut State) -> Result<(), String>) -> Result<(), String> {
        let mut outcome = Ok(());
        self.0.send_modify(|state| outcome = change(state));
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

    /// Returns whether a plain read may go to `to`, so that a connection to it gives nothing away.
    pub(crate) fn may_read(&self, to: &Destination) -> bool {
        let request = Request { to, method: "GET", target: "/", headers: &[], has_body: false };
        let allows = |scopes: &Arc<Scopes>| {
            matches!(
                scopes.evaluate(request, None),
                Verdict::Decided { enforced: Decision::Allow, .. }
            )
        };
        self.current().iter().all(allows)
    }

    pub(crate) fn is_watched(&self, to: &Destination) -> bool {
        self.current().iter().any(|scopes| scopes.is_watched(to))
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
                && now.iter().zip(&earlier).any(|(now, earlier)| now.is_stricter_than(earlier, &to))
            {
                return;
            }
            earlier = now;
        }
    }
}
