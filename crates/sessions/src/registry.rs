//! Finds a session in the state that a use case needs. Success also shows that the session's id is one
//! that the server has made, and so is safe as a file's name.

use std::collections::HashMap;
use std::sync::Arc;

use glovebox_api::{EndReason, Error, EventKind, StateName};
use glovebox_platform::access::{AuthorizedSession, SessionCaller};
use glovebox_platform::cluster::Cluster;
use glovebox_platform::lifecycle::{State, Unavailable};
use glovebox_platform::shutdown::Shutdown;
use parking_lot::Mutex;
use tokio::sync::{oneshot, watch};

use crate::browser::Browser;
use crate::handle::{Job, Reply, SessionHandle};
use crate::records::SessionRecords;

/// The handles of this server's sessions that have not ended.
#[derive(Clone)]
pub struct Registry {
    sessions: Arc<Mutex<HashMap<String, SessionHandle>>>,
    /// How many sessions of each tenant have been removed. An insertion wakes its watchers too.
    ended_counts: watch::Sender<HashMap<String, u64>>,
    records: SessionRecords,
    cluster: Cluster,
    shutdown: Shutdown,
}

impl Registry {
    /// The other components say why a session is not in the registry.
    pub fn new(records: SessionRecords, cluster: Cluster, shutdown: Shutdown) -> Self {
        Self {
            sessions: Arc::default(),
            ended_counts: watch::Sender::default(),
            records,
            cluster,
            shutdown,
        }
    }

    /// How many sessions are in `state`: those of one tenant, or those of all.
    pub fn count(&self, state: StateName, tenant: Option<&str>) -> usize {
        let is_counted = |session: &&SessionHandle| {
            tenant.is_none_or(|name| session.context.tenant.name == name)
                && session.lifecycle.state().name() == state
        };
        self.sessions.lock().values().filter(is_counted).count()
    }

    /// Fails unless the session is running or paused on this server.
    pub async fn check_open(&self, session: &AuthorizedSession) -> Result<(), Error> {
        self.open(session).await.map(drop)
    }

    /// Adds an event to a session, unless that has ended.
    pub fn record_event(&self, session: &AuthorizedSession, event: &EventKind) {
        if let Some(handle) = self.get(session) {
            handle.context.events.record_unless_ended(event);
        }
    }

    pub(crate) fn insert(&self, session: SessionHandle) {
        self.sessions.lock().insert(session.context.id.clone(), session);
        self.ended_counts.send_modify(|_| {});
    }

    pub(crate) fn remove(&self, id: &str) {
        let Some(session) = self.sessions.lock().remove(id) else { return };
        let tenant = session.context.tenant.name.clone();
        self.ended_counts.send_modify(|counts| *counts.entry(tenant).or_default() += 1);
    }

    /// Watches how many sessions of each tenant have ended. It also wakes when one starts.
    pub(crate) fn watch_ended_counts(&self) -> watch::Receiver<HashMap<String, u64>> {
        self.ended_counts.subscribe()
    }

    /// The sessions of one tenant.
    pub(crate) fn of_tenant(&self, tenant: &str) -> Vec<SessionHandle> {
        let sessions = self.sessions.lock();
        sessions.values().filter(|session| session.context.tenant.name == tenant).cloned().collect()
    }

    /// The sessions that have this profile.
    pub(crate) fn with_profile(&self, tenant: &str, name: &str) -> Vec<SessionHandle> {
        let has_profile = |session: &&SessionHandle| {
            session.context.tenant.name == tenant
                && session.context.spec.profile.as_deref() == Some(name)
        };
        self.sessions.lock().values().filter(has_profile).cloned().collect()
    }

    /// A session that is running or paused here, and that belongs to the caller's tenant.
    pub(crate) fn get(&self, session: &SessionCaller) -> Option<SessionHandle> {
        let handle = self.sessions.lock().get(session.id()).cloned();
        handle.filter(|handle| handle.context.tenant.name == session.tenant())
    }

    /// Finds a session like [`get`](Self::get), or says why it is not here.
    pub(crate) async fn open(&self, session: &SessionCaller) -> Result<SessionHandle, Error> {
        match self.get(session) {
            Some(handle) => Ok(handle),
            None => Err(self.why_gone(session).await),
        }
    }

    /// Finds a session like [`open`](Self::open), but returns `None` for one that has ended.
    pub(crate) async fn if_open(
        &self,
        session: &SessionCaller,
    ) -> Result<Option<SessionHandle>, Error> {
        match self.open(session).await {
            Err(Error::Ended(_)) => Ok(None),
            other => other.map(Some),
        }
    }

    /// The browser of a running session. A paused session is resumed first, if it resumes on use.
    pub(crate) async fn running(&self, session: &SessionCaller) -> Result<Arc<Browser>, Error> {
        match self.open(session).await?.lifecycle.running().await {
            Ok(browser) => Ok(browser),
            Err(Unavailable::Paused) => Err(Error::SessionPaused),
            Err(Unavailable::NotResumed(error)) => Err(error),
            Err(Unavailable::Ended) => Err(self.why_gone(session).await),
        }
    }

    /// The browser of a running session, or `None` for one that has ended or is paused.
    pub(crate) async fn if_running(
        &self,
        session: &SessionCaller,
    ) -> Result<Option<Arc<Browser>>, Error> {
        Ok(match self.if_open(session).await?.map(|handle| handle.lifecycle.state()) {
            Some(State::Running(browser)) => Some(browser),
            _ => None,
        })
    }

    /// Has the session's task do a job, and waits for its outcome. The job goes on if the caller leaves.
    pub(crate) async fn run_job<T>(
        &self,
        session: &SessionCaller,
        job: impl Fn(Reply<T>) -> Job,
    ) -> Result<T, Error> {
        loop {
            self.running(session).await?;
            let (reply, outcome) = oneshot::channel();
            self.open(session).await?.lifecycle.submit(job(reply)).await;
            // The task drops a job if the session has paused or is ending, which the next round finds.
            if let Ok(outcome) = outcome.await {
                return outcome;
            }
        }
    }

    pub(crate) async fn why_gone(&self, session: &SessionCaller) -> Error {
        match self.records.get(session).await.map(|found| found.end_reason) {
            Err(error) => error,
            Ok(Some(reason)) => Error::Ended(reason),
            // Without an end, the session is another node's, or has been left on disk for the next server.
            Ok(None) if !self.cluster.is_own(session.id()) => Error::NodeUnavailable,
            Ok(None) if self.shutdown.draining.is_cancelled() => Error::Draining,
            Ok(None) => Error::Ended(EndReason::ServerCrashed),
        }
    }
}
