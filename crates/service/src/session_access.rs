//! Gives code its session's browser. The `runs` crate does not depend on `sessions`, and sees only this.

use std::sync::Arc;

use async_trait::async_trait;
use glovebox_api::page::{Snapshot, SnapshotQuery, Step};
use glovebox_api::{Acted, Error, EventKind, RequestId, Steps};
use glovebox_browser::Scope;
use glovebox_egress::LiveScope;
use glovebox_platform::access::AuthorizedSession;
use glovebox_policy::scope::UsedRoute;
use glovebox_runs::{BrowserConnection, SessionAccess};
use glovebox_sessions::{Browsing, Scoping, SessionFiles, Sessions};

use crate::playwright::Channels;

/// This server's sessions, as code sees them.
pub struct LocalSessions {
    pub browsing: Browsing,
    pub files: SessionFiles,
    pub scoping: Scoping,
    pub sessions: Sessions,
}

#[async_trait]
impl SessionAccess for LocalSessions {
    async fn check_open(&self, session: &AuthorizedSession) -> Result<(), Error> {
        self.browsing.registry.check_open(session).await
    }

    async fn catch_up(&self, session: &AuthorizedSession) -> Result<(), Error> {
        self.files.catch_up(session).await
    }

    async fn scopes(&self, session: &AuthorizedSession) -> Result<Arc<LiveScope>, Error> {
        self.scoping.for_code(session).await
    }

    async fn snapshot(
        &self,
        session: &AuthorizedSession,
        query: SnapshotQuery,
    ) -> Result<Snapshot, Error> {
        self.browsing.snapshot(session, query, RequestId::random()).await
    }

    async fn act(&self, session: &AuthorizedSession, step: Step) -> Result<Acted, Error> {
        self.browsing.act(session, Steps::One(step), RequestId::random()).await
    }

    async fn connect(
        &self,
        session: &AuthorizedSession,
        request_id: RequestId,
    ) -> Result<Arc<dyn BrowserConnection>, Error> {
        let connection = self.sessions.connect(session, Scope::Browser, request_id).await?;
        Ok(Arc::new(Channels::new(connection.into(), session.clone(), self.files.clone())))
    }

    fn record_event(&self, session: &AuthorizedSession, event: &EventKind) {
        self.browsing.registry.record_event(session, event);
    }

    fn record_route(&self, session: &AuthorizedSession, route: UsedRoute) {
        self.scoping.record_route(session, route);
    }
}
