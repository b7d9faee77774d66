//! The components that runs and kernels use.

use std::sync::Arc;

use async_trait::async_trait;
use glovebox_api::page::{Snapshot, SnapshotQuery, Step};
use glovebox_api::{Acted, Error, EventKind, RequestId};
use glovebox_egress::{Egress, LiveScope};
use glovebox_platform::access::{AdmissionMode, AuthorizedSession, KeyHolder};
use glovebox_platform::admission::Slots;
use glovebox_platform::approvals::Approvals;
use glovebox_platform::archive::Archive;
use glovebox_platform::cluster::Cluster;
use glovebox_platform::files::Files;
use glovebox_platform::lifecycle::LifecycleServices;
use glovebox_platform::metrics::Metrics;
use glovebox_platform::secrets::SecretStore;
use glovebox_policy::scope::UsedRoute;
use glovebox_protocol::layout::PlaywrightChannel;
use glovebox_sandbox::Stream;
use tracing::Instrument;

use crate::environment::Environment;
use crate::handle::RunRegistry;
use crate::interpreter::ActiveInterpreter;
use crate::pool::InterpreterPool;

/// What code may do with a session.
#[async_trait]
pub trait SessionAccess: Send + Sync {
    /// Fails unless the session is running or paused on this server.
    async fn check_open(&self, session: &AuthorizedSession) -> Result<(), Error>;

    /// Checks that the session exists, and waits until its finished downloads are among its files.
    async fn catch_up(&self, session: &AuthorizedSession) -> Result<(), Error>;

    /// Returns the scopes that code has while it shares the session's files.
    async fn scopes(&self, session: &AuthorizedSession) -> Result<Arc<LiveScope>, Error>;

    /// Describes the session's current tab.
    async fn snapshot(
        &self,
        session: &AuthorizedSession,
        query: SnapshotQuery,
    ) -> Result<Snapshot, Error>;

    /// Acts in the session's current tab.
    async fn act(&self, session: &AuthorizedSession, step: Step) -> Result<Acted, Error>;

    /// Connects to the session's browser as a CDP client.
    async fn connect(
        &self,
        session: &AuthorizedSession,
        request_id: RequestId,
    ) -> Result<Arc<dyn BrowserConnection>, Error>;

    /// Adds an event to the session, unless that has ended.
    fn record_event(&self, session: &AuthorizedSession, event: &EventKind);

    /// Adds a kind of request that code has sent to the session's own, unless that has ended.
    fn record_route(&self, session: &AuthorizedSession, route: UsedRoute);
}

/// One CDP connection to a session's browser, for Playwright in another sandbox.
#[async_trait]
pub trait BrowserConnection: Send + Sync {
    /// Returns the id of the tab that snapshots and actions use.
    async fn current_tab(&self) -> Result<String, Error>;

    /// Serves one of the sandbox's connections to its end.
    async fn serve(&self, channel: PlaywrightChannel, stream: Box<dyn Stream>);
}

/// What starting a run or a kernel and running its task needs.
#[expect(missing_docs, reason = "each component's type describes it")]
pub struct RunServices {
    pub approvals: Approvals,
    pub archive: Archive,
    pub cluster: Cluster,
    pub egress: Egress,
    pub files: Files,
    pub lifecycle: LifecycleServices,
    pub metrics: Metrics,
    pub pool: Arc<InterpreterPool>,
    pub registry: RunRegistry,
    pub secrets: SecretStore,
    pub sessions: Arc<dyn SessionAccess>,
}

impl RunServices {
    /// Takes slots for a new sandbox, and then an interpreter.
    pub(crate) async fn acquire(
        &self,
        caller: &KeyHolder,
        environment: &Environment,
    ) -> Result<(ActiveInterpreter, Slots), Error> {
        let LifecycleServices { admission, shutdown, .. } = &self.lifecycle;
        let closed = match caller.admission_mode {
            AdmissionMode::Continuation => &shutdown.stopping,
            AdmissionMode::Queue | AdmissionMode::FailFast => &shutdown.draining,
        };
        if closed.is_cancelled() {
            return Err(Error::Draining);
        }
        let slots = admission
            .admit(caller)
            .await
            .inspect_err(|error| admission.count_refusal(caller, error))?;
        let take =
            self.pool.take(environment).instrument(tracing::info_span!(target: "step", "acquire"));
        let (interpreter, start) =
            closed.run_until_cancelled(take).await.ok_or(Error::Draining)??;
        let description = environment.describe(start, interpreter.sandbox.missing_layers());
        Ok((ActiveInterpreter::new(interpreter, description, environment), slots))
    }
}
