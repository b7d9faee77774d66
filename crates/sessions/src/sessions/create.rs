//! Creates a session: gets all that it needs, and then hands that to its task.

use std::sync::Arc;

use glovebox_api::ids::SESSION_PREFIX;
use glovebox_api::security::KeyScope;
use glovebox_api::{EndReason, Error, EventKind, NewSession, RequestId, Session, SessionSpec};
use glovebox_egress::SealedCookies;
use glovebox_platform::access::KeyHolder;
use glovebox_platform::admission::Slots;
use glovebox_platform::audit::{Basis, Meter, PendingRecord, Record, SessionStarted};
use glovebox_platform::clock;
use glovebox_platform::files::Staging;
use glovebox_platform::lifecycle::Lifecycle;
use glovebox_platform::secrets::SecretUser;
use glovebox_sandbox::ResourceLimits;
use glovebox_store::NewSessionRow;
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::oneshot;
use tokio::time::Instant;
use tracing::Instrument;

use super::Sessions;
use super::initial_state::{InitialState, Loaded, StateOrigin};
use crate::browser::Browser;
use crate::context::SessionContext;
use crate::end::End;
use crate::handle::{EndOnDrop, Job, SessionHandle};
use crate::pool::Launched;
use crate::records::{new_session, without_credentials};
use crate::scopes::check_enforceable;
use crate::stored::StoredSpec;
use crate::task::{NewContext, SessionTask, SessionWorkload, TaskServices};
use crate::{sealing, spec};

/// A session that has just been created.
pub struct Created {
    pub session: Session,
    pub browser: Arc<Browser>,
    /// Ends the session if the request that created it is cancelled.
    pub guard: EndOnDrop,
}

/// All that a new session needs. Dropping it gives everything back.
struct Prepared {
    slots: Slots,
    launched: Launched,
    spec: SessionSpec,
    resources: ResourceLimits,
    sealed: Option<Arc<SealedCookies>>,
    loaded: Loaded,
    origin: StateOrigin,
    /// The files of the session's checkpoint.
    files: Option<Staging>,
}

impl Sessions {
    /// Checks a request against the caller's rights and the server's limits, and allocates nothing.
    pub(super) fn resolve(
        &self,
        caller: &KeyHolder,
        request: NewSession,
    ) -> Result<SessionSpec, Error> {
        caller.key().check_scope(KeyScope::Sessions)?;
        let spec = spec::resolve(request, self.defaults, &caller.rules(), &self.services.pool)?;
        check_enforceable(&spec.scopes, &self.services.secrets)?;
        self.check_own_code(caller, &spec)?;
        self.services.pool.check_installed(spec.browser)?;
        self.services.secrets.check(&caller.key().tenant, &spec.secrets, SecretUser::Browser)?;
        Ok(spec)
    }

    /// An uploaded extension or a switch can do to pages what CDP can, so it needs the same rights.
    fn check_own_code(&self, caller: &KeyHolder, spec: &SessionSpec) -> Result<(), Error> {
        let installed = &self.services.pool.settings().extensions;
        let has_upload = spec.settings.extensions.iter().any(|name| !installed.contains_key(name));
        if !has_upload && spec.settings.switches.is_empty() {
            return Ok(());
        }
        caller.key().check_cdp()?;
        if spec.scopes.permit_cdp() {
            return Ok(());
        }
        let detail = "switches and uploaded extensions need a scope that permits CDP".into();
        Err(Error::Refused { rule: "scope.cdp", detail })
    }

    pub(crate) async fn start(
        &self,
        caller: &KeyHolder,
        request: NewSession,
        request_id: RequestId,
    ) -> Result<Created, Error> {
        let services = &self.services;
        let asked_at = Instant::now();
        let shutdown = &services.lifecycle.shutdown;
        // A drain waits for this request too.
        let _counted = shutdown.tasks.token();
        let prepare = Box::pin(self.prepare(caller, request));
        let prepare = prepare.instrument(tracing::info_span!(target: "step", "acquire"));
        let prepared =
            shutdown.draining.run_until_cancelled(prepare).await.unwrap_or(Err(Error::Draining));
        let Prepared { slots, launched, mut spec, resources, sealed, loaded, origin, files } =
            prepared
                .inspect_err(|error| services.lifecycle.admission.count_refusal(caller, error))?;

        let id = services.cluster.new_id(SESSION_PREFIX);
        let created_at = clock::now();
        spec.expires_at = created_at + clock::seconds(spec.timeout_s);
        let session = new_session(id.clone(), created_at, without_credentials(spec.clone()));
        let folder = match files {
            Some(files) => services.files.replace(&id, files)?,
            None => services.files.open(&id),
        };
        let audit = caller.audit().about_session(&id);
        let tenant = Arc::clone(&caller.key().tenant);
        let context =
            services.new_context(NewContext { id, tenant, audit, spec, resources, sealed });
        if context.spec.from_checkpoint.is_some() {
            context.scope.forget_history();
        }
        let sandbox = Arc::clone(&launched.sandbox);
        let browser = services.new_browser(&context, launched, folder);
        let (lifecycle, handle) = Lifecycle::new(
            services.lifecycle.clone(),
            &context.id,
            &context.tenant.name,
            slots,
            Some(Arc::clone(&browser)),
            context.spec.pause_after_s.is_some(),
        );
        let handle = SessionHandle { context: Arc::clone(&context), lifecycle: handle };
        let guard = EndOnDrop::new(&handle);
        let workload = SessionWorkload {
            services: Arc::clone(services),
            handle: handle.clone(),
            meter: Meter::with_curve(&*sandbox, context.usage.clone()),
            sandbox,
            authority: services.egress.authority(),
            saver: loaded.profile.map(|profile| services.profiles.saver(&context, profile)),
            detached: Mutex::default(),
        };

        let record = start_record(&context, origin, asked_at, &request_id);
        let registration =
            Registration { services: Arc::clone(services), handle, record, request_id };
        let (registered, registration_outcome) = oneshot::channel();
        let shown = session.clone();
        // The task does this, so that a client which leaves cannot interrupt it half-way.
        let register = async move {
            let outcome = registration.register(&shown, loaded.left_out).await;
            let has_succeeded = outcome.is_ok();
            let _ = registered.send(outcome);
            has_succeeded
        };
        let (reply, reopened) = oneshot::channel();
        let first_job = loaded.tabs.map(|tabs| Job::ReopenTabs { tabs, reply });
        let has_tabs = first_job.is_some();
        SessionTask::new(lifecycle, workload).spawn(register, first_job);
        registration_outcome.await.map_err(Error::internal)??;
        services.metrics.session_started(context.spec.start, asked_at.elapsed());
        if has_tabs {
            match reopened.await {
                Ok(outcome) => outcome?,
                Err(_) => return Err(Error::Ended(browser.closed.wait().await.reason)),
            }
        }
        Ok(Created { session, browser, guard })
    }

    async fn prepare(
        &self,
        caller: &KeyHolder,
        mut request: NewSession,
    ) -> Result<Prepared, Error> {
        let services = &self.services;
        services.cluster.check_lease()?;
        let tenant = caller.tenant_for(KeyScope::Sessions)?;
        let initial_state = InitialState::read(services, tenant, &mut request).await?;
        let mut spec = self.resolve(caller, request)?;
        initial_state.check_sealed(&spec)?;
        initial_state.note_private_data(&mut spec);
        let slots = services.lifecycle.admission.admit(caller).await?;
        let files = match &spec.from_checkpoint {
            Some(checkpoint) => Some(services.archive.stage_checkpoint(checkpoint).await?),
            None => None,
        };
        let resources = services.pool.resources_for(caller.rules().limits);
        let (launched, start) =
            services.take_browser(&spec, resources, &caller.key().tenant).await?;
        let origin = initial_state.origin();
        let sealed = SealedCookies::new(spec.scopes.sealed());
        sealing::apply(sealed.as_ref(), &launched.storage);
        let loaded = initial_state.load_into(&launched.storage).await?;
        launched.keep_session_cookies(spec.browser).await?;
        spec.start = start;
        spec.image = launched.sandbox.image().map(|image| image.manifest.digest.clone());
        spec.missing_layers = launched
            .sandbox
            .missing_layers()
            .iter()
            .map(glovebox_sandbox::report_missing_layer)
            .collect();
        spec.browser_version = launched.version.product.chars().take(100).collect();
        Ok(Prepared { slots, launched, spec, resources, sealed, loaded, origin, files })
    }
}

/// The audit record of a session's start. Its payload is what a replay starts from.
fn start_record(
    session: &SessionContext,
    origin: StateOrigin,
    asked_at: Instant,
    request_id: &RequestId,
) -> PendingRecord {
    let spec = &session.spec;
    let started = SessionStarted {
        basis: Basis {
            isolation: spec.isolation,
            image: spec.image.clone(),
            browser: Some(spec.browser_version.clone()),
            limits: json!(session.resources),
        },
        backend: &spec.backend,
        start: spec.start,
        start_ms: asked_at.elapsed().as_millis() as u64,
        secrets: &spec.secrets,
        profile: spec.profile.as_deref(),
        checkpoint_id: spec.from_checkpoint.as_deref(),
    };
    let payload = json!({
        "facts": StoredSpec::without_proxy_credentials(spec.clone()),
        "profile_saved_at": origin.profile_saved_at,
        "had_storage_state": origin.has_storage_state,
    });
    session.audit().record(request_id, Record::SessionStarted(started)).with_payload(payload)
}

/// Makes a new session known. Nobody gets the session before its start is audited and stored.
struct Registration {
    services: Arc<TaskServices>,
    handle: SessionHandle,
    record: PendingRecord,
    request_id: RequestId,
}

impl Registration {
    async fn register(self, session: &Session, left_out: Vec<String>) -> Result<(), Error> {
        let Self { services, handle, record, request_id } = self;
        let context = Arc::clone(&handle.context);
        context.audit().log().check()?;
        services.registry.insert(handle);
        services.archive.session_opened(&session.id);
        let row = NewSessionRow {
            id: session.id.clone(),
            created_at: session.created_at.as_millisecond(),
            spec: json!(StoredSpec::from(session.spec.clone())).to_string(),
        };
        if let Err(error) = record.with_session(row).write_or_refuse().await {
            // The row may have been stored, and only the answer lost.
            let end = End::new(EndReason::ServerCrashed, "its start could not be stored");
            services.records.end(&session.id, &end, clock::now()).await;
            services.registry.remove(&session.id);
            services.archive.session_ended(&session.id);
            return Err(error);
        }
        tracing::info!(%request_id, start = %session.spec.start, "session started");
        context.events.record(&EventKind::SessionStarted { request_id: request_id.to_string() });
        context.events.record_left_out(left_out);
        Ok(())
    }
}
