//! Creating sessions, connecting to them, pausing them and ending them.

mod create;
mod initial_state;
mod recovery;

use std::sync::Arc;

use glovebox_api::network::Exposure;
use glovebox_api::{
    EndReason, Error, NewSession, Page, RequestId, Session, SessionQuery, UsageSamples,
};
use glovebox_browser::storage_state::{DEFAULT_CONTEXT, ReadScope, Storage};
use glovebox_browser::{Scope, render};
use glovebox_platform::access::{AuthorizedSession, KeyHolder};
use glovebox_platform::admission::ExpectedClient;
use glovebox_platform::audit::{Audit, Record};
use glovebox_policy::Isolation;
use tokio::io::DuplexStream;

use self::create::Created;
use crate::connection::{Connection, Tabs};
use crate::end::End;
use crate::handle::EndOnDrop;
use crate::spec::SessionDefaults;
use crate::task::TaskServices;
use crate::tunnel::Tunnel;

/// Creates and ends sessions.
#[derive(Clone)]
pub struct Sessions {
    defaults: SessionDefaults,
    services: Arc<TaskServices>,
    audit: Audit,
}

impl Sessions {
    /// Every session's task uses `services`.
    pub fn new(defaults: SessionDefaults, services: TaskServices, audit: Audit) -> Self {
        Self { defaults, services: services.into(), audit }
    }

    /// Fails as creating this session would for its options, and allocates nothing.
    pub fn check_options(&self, caller: &KeyHolder, request: NewSession) -> Result<(), Error> {
        self.resolve(caller, request).map(drop)
    }

    /// Creates a session that outlives the request.
    pub async fn create(
        &self,
        caller: &KeyHolder,
        request: NewSession,
        request_id: RequestId,
    ) -> Result<Session, Error> {
        let Created { session, guard, .. } = self.start(caller, request, request_id).await?;
        guard.disarm();
        Ok(session)
    }

    /// Creates a session that ends when the guard is dropped.
    pub async fn create_guarded(
        &self,
        caller: &KeyHolder,
        request: NewSession,
        request_id: RequestId,
    ) -> Result<(AuthorizedSession, EndOnDrop), Error> {
        let Created { session, guard, .. } = self.start(caller, request, request_id).await?;
        Ok((caller.session(&session.id)?, guard))
    }

    /// Creates a session that ends with the connection that is returned.
    pub async fn create_and_connect(
        &self,
        caller: &KeyHolder,
        request: NewSession,
        request_id: RequestId,
    ) -> Result<Connection, Error> {
        caller.key().check_cdp()?;
        // Such a session cannot be forgotten, and a local browser would wait for its script too.
        let request = self.without_idle_limit(caller, request);
        let Created { browser, guard, .. } =
            self.start(caller, request, request_id.clone()).await?;
        Connection::open(caller.key(), browser, Scope::Browser, Some(guard), request_id).await
    }

    /// Renders a page in a session of its own.
    pub async fn render(
        &self,
        caller: &KeyHolder,
        request: NewSession,
        job: render::RenderJob,
        request_id: RequestId,
    ) -> Result<render::Rendered, Error> {
        caller.key().check_cdp()?;
        let request = self.without_idle_limit(caller, request);
        let created = self.start(caller, request, request_id).await?;
        created.browser.session.check_cdp()?;
        created.browser.load(render::render(&created.browser.relay, job)).await
    }

    /// Makes a session's whole lifetime the default of its idle limit.
    pub fn without_idle_limit(&self, caller: &KeyHolder, mut request: NewSession) -> NewSession {
        let default_lifetime = self.defaults.timeout_s.min(caller.rules().limits.max_timeout_s);
        request.idle_timeout_s.get_or_insert(request.timeout_s.unwrap_or(default_lifetime));
        request
    }

    /// Connects a CDP client to a running session.
    pub async fn connect(
        &self,
        session: &AuthorizedSession,
        scope: Scope,
        request_id: RequestId,
    ) -> Result<Connection, Error> {
        session.key().check_cdp()?;
        let browser = self.services.registry.running(session).await?;
        Connection::open(session.key(), browser, scope, None, request_id).await
    }

    /// Connects a CDP client to a running session's whole browser. The session ends with the connection.
    pub async fn connect_as_owner(
        &self,
        session: &AuthorizedSession,
        request_id: RequestId,
    ) -> Result<Connection, Error> {
        session.key().check_cdp()?;
        let browser = self.services.registry.running(session).await?;
        // A refusal must come before the guard, which would end the session.
        browser.session.check_cdp()?;
        let guard = EndOnDrop::new(&self.services.registry.open(session).await?);
        Connection::open(session.key(), browser, Scope::Browser, Some(guard), request_id).await
    }

    /// Lets a running session reach `exposure` through the caller's machine. The stream that is
    /// returned must be carried to and from there.
    pub async fn open_tunnel(
        &self,
        session: &AuthorizedSession,
        exposure: Exposure,
        request_id: RequestId,
    ) -> Result<(Tunnel, DuplexStream), Error> {
        Tunnel::open(&self.services.registry, session, exposure, request_id).await
    }

    /// Reads the cookies and storage of a running session's default context.
    pub async fn storage(
        &self,
        session: &AuthorizedSession,
        request_id: RequestId,
    ) -> Result<Storage, Error> {
        session.key().check_cdp()?;
        let browser = self.services.registry.running(session).await?;
        browser.session.check_cdp()?;
        if browser.session.sealed.is_some() {
            let detail = "the session is sealed, so its logins cannot be taken out".into();
            return Err(Error::Refused { rule: "scope.sealed", detail });
        }
        session.audit().record(&request_id, Record::StorageRead).write_or_refuse().await?;
        let refresh = browser.storage.refresh(DEFAULT_CONTEXT, ReadScope::Everything);
        browser.session.events.record_left_out(browser.call(refresh).await?);
        Ok(browser.storage.storage(DEFAULT_CONTEXT).unwrap_or_default())
    }

    /// The tabs of a running session.
    pub async fn tabs(&self, session: &AuthorizedSession) -> Result<Tabs, Error> {
        session.key().check_cdp()?;
        self.audit.check()?;
        let browser = self.services.registry.running(session).await?;
        browser.session.check_cdp()?;
        Ok(Tabs { browser, audit: session.audit() })
    }

    /// Describes one session, whether or not it has ended.
    pub async fn get(&self, session: &AuthorizedSession) -> Result<Session, Error> {
        self.services.records.get(session).await
    }

    /// The samples of a session's processor, memory and network use.
    pub async fn usage(&self, session: &AuthorizedSession) -> Result<UsageSamples, Error> {
        let measured =
            self.services.registry.get(session).map(|handle| handle.context.usage.samples());
        match measured.filter(|samples| !samples.t_ms.is_empty()) {
            Some(samples) => Ok(samples),
            None => self.services.records.stored_usage(session).await,
        }
    }

    /// Lists the caller's sessions, newest first.
    pub async fn list(
        &self,
        caller: &KeyHolder,
        query: SessionQuery,
    ) -> Result<Page<Session>, Error> {
        let mut page = self.services.records.list(caller, query).await?;
        if let Some(fleet) = self.services.cluster.fleet() {
            fleet.fill_in_sessions(caller.key().id(), &mut page.items).await;
        }
        Ok(page)
    }

    /// Pauses a session, or resumes it. It is safe to repeat.
    pub async fn set_paused(
        &self,
        session: &AuthorizedSession,
        is_paused: bool,
        request_id: RequestId,
    ) -> Result<Session, Error> {
        let handle = self.services.registry.open(session).await?;
        if is_paused && handle.context.spec.isolation == Isolation::Shared {
            return Err(Error::Invalid(
                "a session that shares its browser cannot be paused".into(),
            ));
        }
        let by = session.key().audit.about_session(session.id());
        handle.lifecycle.set_paused(is_paused, by, request_id).await?;
        if handle.lifecycle.requested_end().is_some() {
            handle.lifecycle.finished().await;
            return Err(self.services.registry.why_gone(session).await);
        }
        self.get(session).await
    }

    /// Ends a session unless it has ended, and waits until it is reclaimed.
    pub async fn end(
        &self,
        session: &AuthorizedSession,
        request_id: RequestId,
    ) -> Result<(), Error> {
        let registry = &self.services.registry;
        let by = Some(session.key().id().into());
        let end = End { request_id, by, ..End::new(EndReason::Deleted, "it was deleted") };
        let handle = match (registry.if_open(session).await, self.services.cluster.fleet()) {
            (Err(Error::NodeUnavailable), Some(fleet)) => {
                return self.end_on_other_node(fleet, session, &end).await;
            }
            (found, _) => found?,
        };
        let Some(handle) = handle else { return Ok(()) };
        handle.lifecycle.request_end(end);
        handle.lifecycle.finished().await;
        // A session that was left on disk just then is still there, which is an error.
        registry.if_open(session).await.map(drop)
    }

    pub(crate) fn defaults(&self) -> SessionDefaults {
        self.defaults
    }

    pub(crate) fn expect_client(&self) -> ExpectedClient {
        self.services.lifecycle.admission.expect_client()
    }
}
