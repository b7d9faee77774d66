//! The use cases of creating sessions, connecting to them, listing them and ending them.

use glovebox_browser::Scope;

use super::Service;
use crate::model::{EndReason, Event, EventQuery, NewSession, Page, Session, SessionQuery};
use crate::session::{End, Leash};
use crate::{AuthorizedSession, Connection, Error, KeyHolder, RequestId, Settings, Tabs};

impl Service {
    /// The token of a session that the caller was just shown.
    pub fn token(&self, session: &AuthorizedSession) -> String {
        self.0.access.token(session)
    }

    /// Fails as connecting to this new session would for being what it is, and allocates nothing.
    pub fn check(&self, who: &KeyHolder, request: NewSession) -> Result<(), Error> {
        who.key.need_cdp().and(self.check_options(who, request))
    }

    /// Fails as creating this session would for being what it is, and allocates nothing.
    pub fn check_options(&self, who: &KeyHolder, request: NewSession) -> Result<(), Error> {
        self.0.plan(who, request).map(drop)
    }

    /// Creates a session that outlives the request.
    pub async fn create(
        &self,
        who: &KeyHolder,
        request: NewSession,
        request_id: RequestId,
    ) -> Result<Session, Error> {
        let (session, _, leash) = self.0.create(who, request, request_id).await?;
        leash.let_go();
        Ok(session)
    }

    /// Makes its whole lifetime the default of a request's idle limit.
    pub fn never_idle(&self, who: &KeyHolder, mut request: NewSession) -> NewSession {
        let usual = self.0.settings.timeout_s.min(who.rules().limits.max_timeout_s);
        request.idle_timeout_s.get_or_insert(request.timeout_s.unwrap_or(usual));
        request
    }

    /// Creates a session that ends with the connection that is returned.
    pub async fn create_and_connect(
        &self,
        who: &KeyHolder,
        request: NewSession,
        request_id: RequestId,
    ) -> Result<Connection, Error> {
        // It cannot be forgotten, and a local browser would wait for its script too.
        let request = self.never_idle(who, request);
        who.key.need_cdp()?;
        let (_, live, leash) = self.0.create(who, request, request_id.clone()).await?;
        Connection::open((&self.0.audit, &who.key), live, Scope::Browser, Some(leash), request_id)
            .await
    }

    /// Creates a session for a `client` of the given kind, which ends when its leash is dropped.
    pub async fn create_leashed(
        &self,
        who: &KeyHolder,
        client: &str,
        wanted: NewSession,
        request_id: RequestId,
    ) -> Result<(AuthorizedSession, Leash), Error> {
        let Settings { timeout_s, idle_timeout_s, .. } = self.0.settings;
        let max_timeout_s = who.rules().limits.max_timeout_s;
        // A person may take a while between two turns of a conversation.
        let long_idle_s = timeout_s.max(idle_timeout_s).min(max_timeout_s);
        let request = NewSession {
            timeout_s: wanted.timeout_s.or(Some(max_timeout_s)),
            idle_timeout_s: wanted.idle_timeout_s.or(Some(long_idle_s)),
            metadata: Some([("client".into(), client.into())].into_iter().collect()),
            ..wanted
        };
        let (session, _, leash) = self.0.create(who, request, request_id).await?;
        Ok((who.session(&session.id)?, leash))
    }

    /// Connects a CDP client to a running session.
    pub async fn connect(
        &self,
        session: &AuthorizedSession,
        scope: Scope,
        request_id: RequestId,
    ) -> Result<Connection, Error> {
        session.key.need_cdp()?;
        let live = self.0.running(session).await?;
        Connection::open((&self.0.audit, &session.key), live, scope, None, request_id).await
    }

    /// The same for the whole browser, and the session ends with the connection.
    pub async fn connect_leashed(
        &self,
        session: &AuthorizedSession,
        request_id: RequestId,
    ) -> Result<Connection, Error> {
        session.key.need_cdp()?;
        let (live, by) = (self.0.running(session).await?, (&self.0.audit, &session.key));
        let leash = Some(Leash::new(&live));
        Connection::open(by, live, Scope::Browser, leash, request_id).await
    }

    /// The tabs of a running session.
    pub async fn tabs(&self, session: &AuthorizedSession) -> Result<Tabs, Error> {
        session.key.need_cdp().and(self.0.audit.check())?;
        let live = self.0.running(session).await?;
        Ok(Tabs { live, scribe: session.scribe(&self.0.audit) })
    }

    /// One session, running or ended.
    pub async fn session(&self, session: &AuthorizedSession) -> Result<Session, Error> {
        self.0.records.session(session).await
    }

    /// The caller's sessions, newest first.
    pub async fn sessions(
        &self,
        who: &KeyHolder,
        query: SessionQuery,
    ) -> Result<Page<Session>, Error> {
        let mut page = self.0.records.sessions(who, query).await?;
        if let Some(fleet) = &self.0.fleet {
            fleet.glance(who, &mut page.items).await;
        }
        Ok(page)
    }

    /// A session's events, oldest first.
    pub async fn events(
        &self,
        session: &AuthorizedSession,
        query: EventQuery,
    ) -> Result<Page<Event>, Error> {
        self.0.records.events(session, query).await
    }

    /// Ends a session unless it has ended, and waits until it is reclaimed.
    pub async fn end(
        &self,
        session: &AuthorizedSession,
        request_id: RequestId,
    ) -> Result<(), Error> {
        let by = Some(session.key.id().into());
        let end = End { request_id, by, ..End::new(EndReason::Deleted, "it was deleted") };
        let lasting = match (self.0.if_open(session).await, &self.0.fleet) {
            (Err(Error::NodeUnavailable), Some(fleet)) => {
                return self.0.end_afar(fleet, session, &end).await;
            }
            (found, _) => found?,
        };
        let Some(lasting) = lasting else { return Ok(()) };
        lasting.request_stop(end);
        lasting.finished.wait().await;
        // One that was left on disk just then is still there.
        self.0.if_open(session).await.map(drop)
    }
}
