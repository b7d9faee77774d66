//! How a session comes to be, and the task that then owns it.

use std::sync::Arc;

use glovebox_browser::tabs;
use glovebox_sandbox::Sandbox;
use jiff::Timestamp;
use tokio::sync::oneshot;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::Inner;
use crate::access::new_session_id;
use crate::admission::Place;
use crate::browsers::Running;
use crate::events::Journal;
use crate::files::transfers::Inbox;
use crate::model::{self, Browser, Facts, Happening, NewSession, Session, Start, State};
use crate::plan::Plan;
use crate::session::{self, Leash, Live};
use crate::{Error, KeyHolder, RequestId, records};

impl Inner {
    pub(super) async fn create(
        self: &Arc<Self>,
        who: &KeyHolder,
        request: NewSession,
        request_id: RequestId,
    ) -> Result<(Session, Arc<Live>, Leash), Error> {
        let (asked, _counted) = (Instant::now(), self.sessions.token());
        let prepared = self.draining.run_until_cancelled(self.prepare(request)).await;
        let (place, browser, session) = prepared
            .unwrap_or(Err(Error::Draining))
            .inspect_err(|error| self.metrics.refused(error.code()))?;

        let journal =
            Journal::new(session.id.clone(), self.records.events.clone(), self.metrics.clone());
        let (sandbox, files) = (Arc::clone(&browser.sandbox), Arc::clone(&self.files));
        let (live, inbox) = Live::new(&session, who.tenant.clone(), browser, journal, files);
        let live = Arc::new(live);
        let leash = Leash::new(&live);
        let (recorded, outcome) = oneshot::channel();
        let span = tracing::info_span!(parent: None, "session", id = live.id);
        let owner =
            Owner { place, sandbox, inbox, session: session.clone(), live: Arc::clone(&live) };
        self.sessions.spawn(Arc::clone(self).own(owner, request_id, recorded).instrument(span));
        outcome.await.map_err(Error::internal)??;
        self.metrics.started(session.facts.start, asked.elapsed());
        Ok((session, live, leash))
    }

    /// Gets a place and a browser. Cancelling gives both back.
    async fn prepare(&self, request: NewSession) -> Result<(Place, Running, Session), Error> {
        let backend = self.backend.describe();
        let plan = Plan::new(request, &self.settings, backend)?;
        plan.browser.program(&*self.backend)?;
        let place = self.admission.admit().await?;
        let pool = match plan.browser {
            Browser::Headless => &self.headless,
            Browser::Full => &self.full,
        };
        let (browser, start) = pool.take().await.ok_or(Error::Draining)??;
        let model::Viewport { width, height } = plan.viewport;
        let viewport = glovebox_browser::Viewport { width, height };
        tabs::set_viewport(&browser.relay, plan.browser.flavor(), viewport).await?;

        let now = Timestamp::now().as_millisecond();
        let facts = Facts {
            expires_at: records::time(now + i64::from(plan.timeout_s) * 1000)?,
            isolation: backend.isolation,
            backend: backend.name.into(),
            emulated: backend.emulated,
            image: browser.sandbox.image().map(|image| image.manifest.digest.clone()),
            missing_layers: browser.sandbox.missing_layers().iter().map(Into::into).collect(),
            start: match start {
                glovebox_sandbox::Start::Warm => Start::Warm,
                glovebox_sandbox::Start::Cold => Start::Cold,
            },
            browser: plan.browser,
            browser_version: browser.version.product.chars().take(100).collect(),
            timeout_s: plan.timeout_s,
            idle_timeout_s: plan.idle_timeout_s,
            viewport: plan.viewport,
            network: plan.network,
            record: plan.record,
            metadata: plan.metadata,
        };
        let session = Session {
            id: new_session_id(),
            state: State::Running,
            cdp_url: None,
            viewer_url: None,
            recording_url: None,
            presence: None,
            created_at: records::time(now)?,
            facts,
            ended_at: None,
            end_reason: None,
            end_detail: None,
        };
        Ok((place, browser, session))
    }

    /// The session's task.
    async fn own(
        self: Arc<Self>,
        owner: Owner,
        request_id: RequestId,
        recorded: oneshot::Sender<Result<(), Error>>,
    ) {
        let Owner { place, sandbox, inbox, session, live } = owner;
        self.live().insert(live.id.clone(), Arc::clone(&live));
        if let Err(error) = self.records.insert(&live.tenant, &session).await {
            self.live().remove(&live.id);
            return drop(recorded.send(Err(error)));
        }
        tracing::info!(%request_id, start = %session.facts.start, "session started");
        live.journal.record(&Happening::SessionStarted { request_id: request_id.to_string() });
        let _ = recorded.send(Ok(()));

        let proxy = self.egress.proxy(session.facts.network.clone(), live.journal.clone());
        let (facts, is_over) = (&session.facts, CancellationToken::new());
        let run = async {
            let _over = is_over.drop_guard_ref();
            let end = session::run(&live, &*sandbox, inbox, proxy, facts, &self.stopping).await;
            self.studio.wrap_up(&live).await;
            end
        };
        let record = async {
            if facts.record {
                Box::pin(self.studio.record(&live, &is_over)).await;
            }
        };
        let (end, ()) = tokio::join!(run, record);
        drop(sandbox);
        tracing::info!(request_id = %end.request_id, reason = %end.reason, detail = end.detail, "session ended");
        self.metrics.ended(end.reason);
        if let Err(error) = self.records.end(&live.id, &end).await {
            tracing::error!(?error, "the session's end could not be stored");
        }
        self.live().remove(&live.id);
        drop(place);
        let _ = live.ended.set(end);
    }
}

/// What a session's task owns.
struct Owner {
    place: Place,
    sandbox: Arc<dyn Sandbox>,
    inbox: Inbox,
    session: Session,
    live: Arc<Live>,
}
