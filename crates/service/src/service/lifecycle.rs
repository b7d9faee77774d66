//! How a session comes to be, and the task that then owns it.

use std::sync::Arc;

use glovebox_browser::tabs;
use glovebox_sandbox::{Sandbox, Shape, Stock};
use jiff::Timestamp;
use serde_json::json;
use tokio::sync::oneshot;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::Inner;
use crate::access::{Share, new_session_id};
use crate::admission::Place;
use crate::audit::{Draft, Meter};
use crate::browsers::{Browsers, Running};
use crate::events::Journal;
use crate::files::transfers::Inbox;
use crate::model::security::KeyScope;
use crate::model::{self, Browser, Facts, Happening, NewSession, Session, Start, State};
use crate::plan::Plan;
use crate::secrets::Wallet;
use crate::session::{self, Leash, Live};
use crate::{Error, KeyHolder, RequestId, records};

impl Inner {
    pub async fn create(
        self: &Arc<Self>,
        who: &KeyHolder,
        request: NewSession,
        request_id: RequestId,
    ) -> Result<(Session, Arc<Live>, Leash), Error> {
        let (asked, _counted) = (Instant::now(), self.sessions.token());
        let prepare = Box::pin(self.prepare(who, request))
            .instrument(tracing::info_span!(target: "step", "acquire"));
        let (place, browser, session, shape) = self
            .draining
            .run_until_cancelled(prepare)
            .await
            .unwrap_or(Err(Error::Draining))
            .inspect_err(|error| self.metrics.refused(error.code()))?;

        let (scribe, facts) =
            (self.audit.scribe(&who.key, json!({"session_id": session.id})), &session.facts);
        let fields = json!({
            "basis": {"isolation": facts.isolation, "image": facts.image, "browser": facts.browser_version, "limits": shape},
            "backend": facts.backend,
            "start": facts.start,
            "start_ms": asked.elapsed().as_millis() as u64,
            "secrets": facts.secrets,
        });
        let record = scribe
            .draft("session_started", &request_id, fields)
            .payload(Some(json!({"facts": facts})));
        let (events, metrics, tenant) =
            (self.records.events.clone(), &self.metrics, &who.key.tenant);
        let journal =
            Arc::new(Journal::new(session.id.clone(), events, metrics.clone(), scribe.clone()));
        let wanted = (Arc::clone(tenant), facts.secrets.clone());
        let wallet = Wallet::new(
            Arc::clone(&self.safe),
            wanted,
            scribe,
            metrics.clone(),
            Some(Arc::clone(&journal)),
        );
        let (sandbox, files) = (Arc::clone(&browser.sandbox), Arc::clone(&self.files));
        let (live, inbox) =
            Live::new(&session, (Arc::clone(tenant), wallet), browser, journal, files);
        let live = Arc::new(live);
        let leash = Leash::new(&live);
        let (recorded, outcome) = oneshot::channel();
        let span = tracing::info_span!(parent: None, "session", id = live.id);
        span.follows_from(tracing::Span::current());
        let owner = Owner {
            place,
            record,
            sandbox,
            inbox,
            session: session.clone(),
            live: Arc::clone(&live),
        };
        self.sessions.spawn(Arc::clone(self).own(owner, request_id, recorded).instrument(span));
        outcome.await.map_err(Error::internal)??;
        self.metrics.started(session.facts.start, asked.elapsed());
        Ok((session, live, leash))
    }

    pub(super) fn plan(&self, who: &KeyHolder, request: NewSession) -> Result<Plan, Error> {
        who.key.need(KeyScope::Sessions)?;
        let plan = Plan::new(request, &self.settings, who.rules().limits, self.backend.describe())?;
        plan.browser.program(&*self.backend)?;
        self.safe.check(&who.key.tenant, &plan.secrets, true).map(|_| plan)
    }

    /// One of the tenant's places, and one of the server's.
    pub async fn take_place(&self, who: &KeyHolder) -> Result<(Share, Place), Error> {
        self.audit.check()?;
        Ok((who.key.tenant.take_place().await?, self.admission.admit().await?))
    }

    /// Gets a place and a browser. Cancelling gives both back.
    async fn prepare(
        &self,
        who: &KeyHolder,
        request: NewSession,
    ) -> Result<((Share, Place), Running, Session, Shape), Error> {
        let (backend, plan) = (self.backend.describe(), self.plan(who, request)?);
        let place = self.take_place(who).await?;
        let settings = self.settings.browsers.within(plan.limits);
        let shape = settings.shape;
        let pool = match plan.browser {
            Browser::Headless => &self.headless,
            Browser::Full => &self.full,
        };
        let (browser, start) = if shape == self.settings.browsers.shape {
            pool.take().await.ok_or(Error::Draining)??
        } else {
            let (backend, starts) = (Arc::clone(&self.backend), Arc::clone(&self.starts));
            let own = Browsers { backend, settings, kind: plan.browser, starts };
            (own.make().await?, glovebox_sandbox::Start::Cold)
        };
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
            secrets: plan.secrets,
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
        Ok((place, browser, session, shape))
    }

    /// The session's task.
    async fn own(
        self: Arc<Self>,
        owner: Owner,
        request_id: RequestId,
        recorded: oneshot::Sender<Result<(), Error>>,
    ) {
        let Owner { place, record, sandbox, inbox, session, live } = owner;
        if let Err(error) = record.require().await {
            return drop(recorded.send(Err(error)));
        }
        self.live().insert(live.id.clone(), Arc::clone(&live));
        if let Err(error) = self.records.insert(&live.tenant.name, &session).await {
            let fields = json!({"end_reason": model::EndReason::ServerCrashed});
            live.journal.scribe.draft("session_ended", &request_id, fields).note();
            self.live().remove(&live.id);
            return drop(recorded.send(Err(error)));
        }
        tracing::info!(%request_id, start = %session.facts.start, "session started");
        live.journal.record(&Happening::SessionStarted { request_id: request_id.to_string() });
        let _ = recorded.send(Ok(()));

        let terms = glovebox_egress::Terms {
            operator: live.tenant.network.subscribe(),
            rules: session.facts.network.clone(),
            secrets: live.wallet.if_any(),
        };
        let (proxy, meter) =
            (self.egress.proxy(terms, live.journal.clone()), Meter::new(&*sandbox));
        let (facts, is_over) = (&session.facts, CancellationToken::new());
        let run = async {
            let _over = is_over.drop_guard_ref();
            let end =
                session::run(&live, &*sandbox, inbox, (proxy, &meter), facts, &self.stopping).await;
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
        let fields = json!({"actor": end.by.as_deref().unwrap_or("server"), "end_reason": end.reason, "usage": meter.curve(), "left_out": live.journal.left_out()});
        // A session must be able to end while the log cannot be written. The record then waits.
        let _ = live.journal.scribe.draft("session_ended", &end.request_id, fields).keep().await;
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
    place: (Share, Place),
    /// Nobody gets the session before this is stored.
    record: Draft,
    sandbox: Arc<dyn Sandbox>,
    inbox: Inbox,
    session: Session,
    live: Arc<Live>,
}
