//! How a session comes to be.

use std::sync::Arc;

use glovebox_browser::settings::PageSettings;
use glovebox_browser::{CallError, tabs};
use glovebox_policy::Isolation;
use glovebox_sandbox::{Shape, Stock};
use jiff::Timestamp;
use serde_json::json;
use tokio::sync::{Semaphore, SetOnce, mpsc, oneshot};
use tokio::time::Instant;
use tracing::Instrument;

use super::Inner;
use super::owner::{Owner, Tenure};
use crate::access::{Footing, Share, Tenant};
use crate::admission::Place;
use crate::audit::Scribe;
use crate::browsers::{Browsers, Running};
use crate::clock::slowness;
use crate::events::Journal;
use crate::files::Staging;
use crate::ids::new_session_id;
use crate::model::security::KeyScope;
use crate::model::{Browser, Facts, NewSession, Session, Start, State, Viewport};
use crate::pausing::{Bed, Switch};
use crate::plan::Plan;
use crate::saved::Heritage;
use crate::secrets::Wallet;
use crate::session::{Lasting, Leash, Live, Successor};
use crate::viewing::Links;
use crate::{Error, KeyHolder, RequestId, records};

/// All that a new session needs. Dropping it gives everything back.
struct Prepared {
    place: (Share, Place),
    browser: Running,
    shape: Shape,
    session: Session,
    heritage: Heritage,
    /// What of that the browser did not take.
    left_out: Vec<String>,
    /// Its checkpoint's files.
    files: Option<Staging>,
}

impl Inner {
    pub async fn create(
        self: &Arc<Self>,
        who: &KeyHolder,
        request: NewSession,
        request_id: RequestId,
    ) -> Result<(Session, Arc<Live>, Leash), Error> {
        let (asked, _counted) = (Instant::now(), self.sessions.token());
        let _in_use = match request.from_checkpoint {
            Some(_) => Some(self.checkpointing.read().await),
            None => None,
        };
        let prepare = Box::pin(self.prepare(who, request))
            .instrument(tracing::info_span!(target: "step", "acquire"));
        let Prepared { place, browser, shape, mut session, heritage, left_out, files } = self
            .draining
            .run_until_cancelled(prepare)
            .await
            .unwrap_or(Err(Error::Draining))
            .inspect_err(|error| self.count_refusal(who, error))?;

        let (scribe, facts) =
            (who.key.scribe(&self.audit, json!({"session_id": session.id})), session.facts.clone());
        // They may be credentials, and a session's record is not encrypted.
        session.facts.settings.headers.values_mut().for_each(String::clear);
        let fields = json!({
            "basis": {"isolation": facts.isolation, "image": facts.image, "browser": facts.browser_version, "limits": shape},
            "backend": facts.backend,
            "start": facts.start,
            "start_ms": asked.elapsed().as_millis() as u64,
            "secrets": facts.secrets,
            "profile": facts.profile,
            "checkpoint_id": facts.from_checkpoint,
        });
        let record = scribe
            .draft("session_started", &request_id, fields)
            .payload(Some(json!({"facts": facts})));
        let (bed, switch) =
            Bed::new(&session.id, (place.0, Some(place.1)), facts.pause_after_s.is_some());
        let (owned_by, start, records) =
            ((Arc::clone(&who.key.tenant), scribe), facts.start, facts.record);
        let (lasting, succession) =
            self.furnish(session.id.clone(), owned_by, (facts, shape), switch);
        let sandbox = Arc::clone(&browser.sandbox);
        let _reserved = self.files.reserve(&session.id);
        files.into_iter().for_each(|files| self.files.install(files, &session.id));
        let (live, inbox) = Live::new(lasting, browser, Arc::clone(&self.files));
        let (leash, (recorded, outcome)) = (Leash::new(&live), oneshot::channel());
        let span = tracing::info_span!(parent: None, "session", id = live.id);
        span.follows_from(tracing::Span::current());
        let (profile, checkpoint) = heritage.split();
        if let Some(profile) = &profile {
            profile.mark_reported(&left_out);
        }
        let tenure = Tenure { bed, succession, profile, records };
        let owner = Owner {
            record,
            sandbox,
            inbox,
            tenure,
            session: session.clone(),
            live: Arc::clone(&live),
        };
        self.sessions.spawn(Arc::clone(self).own(owner, request_id, recorded).instrument(span));
        outcome.await.map_err(Error::internal)??;
        self.metrics.started(start, asked.elapsed());
        live.journal.left_behind(left_out);
        if let Some(checkpoint) = checkpoint {
            live.reopen(&checkpoint).await?;
        }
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
        self.check_lease()?;
        let share = who.key.tenant.take_place(self.fleet.as_ref());
        if who.footing == Footing::Hasty {
            let place = self.admission.admit_at_once()?;
            return Ok((share.await?, place));
        }
        Ok((share.await?, self.admission.admit().await?))
    }

    /// Leaves out a refusal after which the request goes on to another node.
    pub fn count_refusal(&self, who: &KeyHolder, error: &Error) {
        if who.footing != Footing::Hasty || !error.is_particular() {
            self.metrics.refused(error.code());
        }
    }

    /// What a session has for all of its life, and where its owner hears of new browsers.
    pub fn furnish(
        &self,
        id: String,
        (tenant, scribe): (Arc<Tenant>, Scribe),
        (facts, shape): (Facts, Shape),
        switch: Switch,
    ) -> (Arc<Lasting>, mpsc::Receiver<Successor>) {
        let (events, metrics, safe) =
            (self.records.events.clone(), &self.metrics, Arc::clone(&self.safe));
        let journal = Arc::new(Journal::new(id.clone(), events, metrics.clone(), scribe.clone()));
        let (wanted, (successors, succession)) =
            ((Arc::clone(&tenant), facts.secrets.clone()), mpsc::channel(1));
        let lasting = Lasting {
            wallet: Wallet::new(safe, wanted, scribe, metrics.clone(), Some(Arc::clone(&journal))),
            links: Links::new(facts.expires_at),
            slowness: slowness(facts.emulated),
            stop: SetOnce::new(),
            finished: SetOnce::new(),
            keeping: Semaphore::new(1),
            is_profile_deleted: false.into(),
            leashes: 0.into(),
            refs: Arc::default(),
            id,
            tenant,
            facts,
            shape,
            journal,
            successors,
            switch,
        };
        (lasting.into(), succession)
    }

    /// A browser, or in `shared_by`'s a context, that nobody has used.
    pub async fn browser(
        &self,
        (kind, shape): (Browser, Shape),
        shared_by: Option<&Tenant>,
        viewport: Viewport,
        pages: &PageSettings,
    ) -> Result<(Running, Start), Error> {
        let (mut browser, start) = match shared_by {
            Some(tenant) => Box::pin(self.lodge(tenant, shape)).await?,
            None => self.own_browser(kind, shape, pages).await?,
        };
        tabs::set_viewport(&browser.relay, kind.flavor(), viewport.into()).await?;
        browser.settings = match pages.apply(&browser.relay).await {
            Err(CallError::Refused(why)) => return Err(Error::Invalid(format!("settings: {why}"))),
            applied => applied?,
        };
        Ok((browser, start))
    }

    pub async fn own_browser(
        &self,
        kind: Browser,
        shape: Shape,
        pages: &PageSettings,
    ) -> Result<(Running, Start), Error> {
        let (usual, switches) = (&self.settings.browsers, pages.switches());
        if shape == usual.shape && switches.is_empty() {
            let pool = match kind {
                Browser::Headless => &self.headless,
                Browser::Full => &self.full,
            };
            // A drain closes the pool, and a session may still roll back.
            if let Some((browser, start)) = pool.take().await.transpose()? {
                let is_warm = start == glovebox_sandbox::Start::Warm;
                return Ok((browser, if is_warm { Start::Warm } else { Start::Cold }));
            }
        }
        let (backend, starts) = (Arc::clone(&self.backend), Arc::clone(&self.starts));
        let mut settings = crate::BrowserSettings { shape, ..usual.clone() };
        settings.args.extend(switches);
        let installed =
            pages.extensions.iter().filter_map(|name| self.settings.extensions.get(name));
        let extensions = installed.cloned().collect();
        Ok((Browsers { backend, settings, kind, extensions, starts }.make().await?, Start::Cold))
    }

    async fn prepare(&self, who: &KeyHolder, mut request: NewSession) -> Result<Prepared, Error> {
        self.check_lease()?;
        let mut heritage = self.heritage(who, &mut request).await?;
        let (backend, plan) = (self.backend.describe(), self.plan(who, request)?);
        let place = self.take_place(who).await?;
        let files = match &plan.from_checkpoint {
            Some(checkpoint) => Some(self.stage_files(checkpoint).await?),
            None => None,
        };
        let shape = self.settings.browsers.within(plan.limits).shape;
        let shared_by = plan.is_shared.then_some(&*who.key.tenant);
        let (browser, start) =
            self.browser((plan.browser, shape), shared_by, plan.viewport, &plan.settings).await?;
        let left_out = heritage.pour(&browser.jar).await?;
        if plan.profile.is_some() && plan.browser == Browser::Full {
            browser.jar.keep_window_open().await?;
        }

        let now = Timestamp::now().as_millisecond();
        let facts = Facts {
            expires_at: records::time(now + i64::from(plan.timeout_s) * 1000)?,
            isolation: if plan.is_shared { Isolation::Shared } else { backend.isolation },
            backend: backend.name.into(),
            emulated: backend.emulated,
            image: browser.sandbox.image().map(|image| image.manifest.digest.clone()),
            missing_layers: browser.sandbox.missing_layers().iter().map(Into::into).collect(),
            start,
            browser: plan.browser,
            browser_version: browser.version.product.chars().take(100).collect(),
            timeout_s: plan.timeout_s,
            idle_timeout_s: plan.idle_timeout_s,
            pause_after_s: plan.pause_after_s,
            viewport: plan.viewport,
            settings: plan.settings,
            network: plan.network,
            secrets: plan.secrets,
            profile: plan.profile,
            profile_version: heritage.profile_version(),
            save_profile: plan.save_profile,
            from_checkpoint: plan.from_checkpoint,
            record: plan.record,
            metadata: plan.metadata,
        };
        let session = Session {
            id: new_session_id(self.tag()),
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
            afar: Default::default(),
        };
        Ok(Prepared { place, browser, shape, session, heritage, left_out, files })
    }
}
