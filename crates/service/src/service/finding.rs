//! Finds a session in the state that a use case needs. Success also shows that its id is safe as a
//! file's name.

use std::collections::HashMap;
use std::sync::{Arc, MutexGuard};

use super::Inner;
use crate::session::{Lasting, Live};
use crate::{AuthorizedSession, Error, lock};

impl Inner {
    /// The sessions that have not ended.
    pub fn lastings(&self) -> MutexGuard<'_, HashMap<String, Arc<Lasting>>> {
        lock(&self.lastings)
    }

    /// Those of them that this server has had running.
    pub fn live(&self) -> MutexGuard<'_, HashMap<String, Arc<Live>>> {
        lock(&self.live)
    }

    /// How many sessions of the tenants that `counts` are running, and how many are paused.
    pub fn count(&self, counts: impl Fn(&str) -> bool) -> [usize; 2] {
        let mut states = [0; 2];
        for lasting in self.lastings().values().filter(|lasting| counts(&lasting.tenant.name)) {
            states[usize::from(lasting.switch.is_paused())] += 1;
        }
        states
    }

    /// One that runs or is paused.
    pub async fn lasting(&self, session: &AuthorizedSession) -> Result<Arc<Lasting>, Error> {
        let lasting = self.lastings().get(&session.id).cloned();
        match lasting.filter(|lasting| lasting.tenant.name == session.tenant()) {
            Some(lasting) => Ok(lasting),
            None => Err(self.why_gone(session).await?),
        }
    }

    /// The same, with `None` for one that has ended.
    pub async fn if_open(
        &self,
        session: &AuthorizedSession,
    ) -> Result<Option<Arc<Lasting>>, Error> {
        match self.lasting(session).await {
            Err(Error::Ended(_)) => Ok(None),
            other => other.map(Some),
        }
    }

    /// One that runs, if need be after waking it.
    pub async fn running(&self, session: &AuthorizedSession) -> Result<Arc<Live>, Error> {
        let lasting = self.lasting(session).await?;
        if !lasting.switch.rouse().await? {
            return Err(Error::Paused("session"));
        }
        let live = self.live().get(&session.id).cloned();
        match live {
            Some(live) => Ok(live),
            None => Err(self.why_gone(session).await?),
        }
    }

    /// `None` for one that has ended, or is paused, which it stays.
    pub async fn if_running(
        &self,
        session: &AuthorizedSession,
    ) -> Result<Option<Arc<Live>>, Error> {
        let awake = self.if_open(session).await?.filter(|lasting| !lasting.switch.is_paused());
        Ok(awake.and_then(|lasting| self.live().get(&lasting.id).cloned()))
    }

    async fn why_gone(&self, session: &AuthorizedSession) -> Result<Error, Error> {
        let reason = self.records.session(session).await?.end_reason;
        // Without an end, it is another node's, or has been left on disk for the next server.
        let unended = || match self.draining.is_cancelled() {
            _ if self.fleet.as_ref().is_some_and(|fleet| !fleet.is_own(&session.id)) => {
                Error::NodeUnavailable
            }
            true => Error::Draining,
            false => Error::Ended(crate::model::EndReason::ServerCrashed),
        };
        Ok(reason.map_or_else(unended, Error::Ended))
    }
}
