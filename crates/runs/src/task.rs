//! The task that owns one run: it runs the code, copies its files out, and records its end.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::time::Duration;

use glovebox_api::code::{ErrorType, RunEnvironment, RunOutcome};
use glovebox_api::{Error, EventKind, FileEntry, Start};
use glovebox_exec::{Output, RunRequest, StopReason, host_api};
use glovebox_platform::access::AdmissionMode;
use glovebox_platform::approvals::{ApprovalOwner, SandboxApprovals};
use glovebox_platform::audit::{Meter, SandboxDetails};
use glovebox_platform::files::{Destination, Folder};
use glovebox_platform::lifecycle::catch_panic;
use serde_json::json;
use tokio::sync::{Mutex, SetOnce, mpsc, watch};
use tokio::time::Instant;
use tracing::Instrument;

use crate::audit::{Measurements, end_record, start_record};
use crate::handle::{RunHandle, RunState};
use crate::host_calls::{HostCalls, ToolCaller};
use crate::interpreter::{ActiveInterpreter, InterpreterGuard};
use crate::network::Network;
use crate::outcome::{classify, failure};
use crate::page::RunPage;
use crate::services::RunServices;
use crate::spec::RunSpec;

const RUN_PREFIX: &str = "run_";

/// How long an interrupt gets to work, and then a kill.
const GRACE: Duration = Duration::from_secs(2);

/// How often the host's counters are read at first.
const METER_INTERVAL: Duration = Duration::from_millis(100);

/// All that a run's task owns, besides its interpreter.
struct RunTask {
    services: Arc<RunServices>,
    spec: RunSpec,
    state: Arc<RunState>,
    /// The generation of the folder that the run began with. A rollback discards it, so nothing that
    /// the run writes can land in the next one.
    folder: Folder,
    page: RunPage,
    stop_requests: mpsc::Receiver<StopReason>,
}

/// Gets an interpreter and its files ready, and starts the run's task.
pub async fn start(
    services: &Arc<RunServices>,
    tools: Arc<dyn ToolCaller>,
    mut spec: RunSpec,
) -> Result<RunHandle, Error> {
    let asked_at = Instant::now();
    let tasks = &services.lifecycle.shutdown.tasks;
    // A drain waits for this request too.
    let _counted = tasks.token();
    if spec.network.is_some() || !spec.granted_tools.is_empty() {
        spec.environment.check_has_sockets()?;
    }
    // A run that is refused must not have changed any file.
    spec.caller.audit().log().check()?;
    let mut local_copy = None;
    if let Some(session) = &spec.session {
        spec.caller.admission_mode = AdmissionMode::Continuation;
        local_copy = Some(services.archive.fetch(session.id()).await?);
    }
    // A kernel's slots are held by its own task.
    let mut slots = None;
    let mut guard = match &spec.kernel {
        Some(kernel) => kernel.take_turn().await?,
        None => {
            let (interpreter, own_slots) =
                services.acquire(&spec.caller, &spec.environment).await?;
            slots = Some(own_slots);
            Arc::new(Mutex::new(Some(interpreter))).lock_owned().await
        }
    };
    // The tools that the code calls cannot go to another node.
    spec.caller.admission_mode = AdmissionMode::Continuation;

    let active = guard.as_mut().ok_or(Error::KernelEnded)?;
    spec.scopes.share_privacy(spec.kernel.as_ref().map(|kernel| &*kernel.privacy))?;
    let mut task = RunTask::new(services, spec, active.description.clone());
    task.page = RunPage::open(services, &task.spec, &mut active.interpreter).await?;
    task.prepare(active, asked_at).await?;
    let handle = task.register();
    let span = tracing::info_span!(parent: None, "run", id = task.state.id);
    span.follows_from(tracing::Span::current());
    let run = Box::pin(task.run(guard, tools).instrument(span));
    tasks.spawn(async move {
        run.await;
        drop(slots);
        drop(local_copy);
    });
    Ok(handle)
}

/// Records a run that its review has kept from starting.
pub async fn refuse(services: &Arc<RunServices>, spec: RunSpec) -> Result<RunHandle, Error> {
    let description = spec.environment.describe(Start::Cold, &[]);
    let RunEnvironment { language, tier, .. } = description;
    let task = RunTask::new(services, spec, description);
    let details = SandboxDetails { language, tier, fell_back_from: None, start: None, basis: None };
    start_record(&task.spec, &task.state.id, details, None, &task.folder, &[])
        .await
        .write_or_refuse()
        .await?;
    services.registry.insert(&task.state);
    let finding =
        task.spec.review.first().ok_or(Error::internal("a run was refused for nothing"))?;
    let detail = format!(
        "it was not run, for the call {} on line {} (exec.review)",
        finding.call, finding.line
    );
    task.finish(
        failure(ErrorType::SecurityViolation, Some(finding.rule), detail),
        Measurements::default(),
    )
    .await;
    Ok(RunHandle::new(task.state, task.spec.wait))
}

fn approvals_of(services: &RunServices, spec: &RunSpec, run_id: &str) -> Arc<SandboxApprovals> {
    let sessions = Arc::clone(&services.sessions);
    let session = spec.session.clone();
    let record_event = move |event: &EventKind| {
        if let Some(session) = &session {
            sessions.record_event(session, event);
        }
    };
    let owner = ApprovalOwner {
        tenant: Arc::clone(&spec.caller.key().tenant),
        audit: spec.audit(run_id),
        secrets: None,
        record_event: Box::new(record_event),
    };
    SandboxApprovals::new(services.approvals.clone(), owner)
}

impl RunTask {
    fn new(services: &Arc<RunServices>, spec: RunSpec, environment: RunEnvironment) -> Self {
        let id = services.cluster.new_id(RUN_PREFIX);
        let own_folder = services.files.open(&id);
        let folder = match (&spec.session, &spec.kernel) {
            (Some(session), _) => services.files.open(session.id()),
            (None, Some(kernel)) => kernel.folder.clone(),
            (None, None) => own_folder.clone(),
        };
        let (stop_sender, stop_requests) = mpsc::channel(1);
        let state = Arc::new(RunState {
            approvals: approvals_of(services, &spec, &id),
            id,
            tenant: spec.caller.key().tenant.name.clone(),
            environment,
            review: spec.review.clone(),
            folder: own_folder,
            output: watch::Sender::new(Output::new()),
            stop_requests: stop_sender,
            outcome: SetOnce::new(),
        });
        Self {
            services: Arc::clone(services),
            spec,
            state,
            folder,
            page: RunPage::default(),
            stop_requests,
        }
    }

    /// Copies the run's files into the sandbox, and audits its start.
    async fn prepare(&self, active: &ActiveInterpreter, asked_at: Instant) -> Result<(), Error> {
        let details = active.audit_details(&self.spec.environment);
        if let Some(original) = &self.spec.original {
            original.compare(&json!(details.basis))?;
        }
        for (path, bytes) in &self.spec.files {
            self.folder.write(Destination::Path(path), None, &bytes[..]).await?;
        }
        let inputs = active.folder_sync.lock().await.pull(&self.folder).await?;
        let start_ms = Some(asked_at.elapsed().as_millis() as u64);
        start_record(&self.spec, &self.state.id, details, start_ms, &self.folder, &inputs)
            .await
            .write_or_refuse()
            .await?;
        if self.spec.kernel.is_none() {
            self.services.metrics.run_started(active.description.start, asked_at.elapsed());
        }
        Ok(())
    }

    fn register(&self) -> RunHandle {
        self.services.registry.insert(&self.state);
        if let Some(kernel) = &self.spec.kernel {
            kernel.set_latest_run(&self.state);
        }
        RunHandle::new(Arc::clone(&self.state), self.spec.wait)
    }

    async fn run(mut self, mut guard: InterpreterGuard, tools: Arc<dyn ToolCaller>) {
        let Some(active) = &mut *guard else { return };
        let executed = catch_panic(self.execute(active, &*tools)).await;
        let kernel = self.spec.kernel.as_ref();
        let is_restricted =
            kernel.is_none_or(|kernel| self.spec.scopes.restrict_kernel(&kernel.privacy));
        let may_go_on = executed.is_some() && is_restricted;
        let ended = guard.take_if(|active| !may_go_on || !active.interpreter.is_alive());
        let ended_kernel = self.spec.kernel.as_ref().filter(|_| ended.is_some());
        if let Some(kernel) = ended_kernel {
            kernel.request_end();
        }
        drop(guard);
        let (outcome, measurements) = executed.unwrap_or_else(|| {
            let detail = "the server had an internal fault in this run; its log has the cause";
            (
                failure(ErrorType::ExecutionError, None, detail),
                Measurements { was_stopped: true, ..Measurements::default() },
            )
        });
        self.finish(RunOutcome { kernel_ended: ended_kernel.is_some(), ..outcome }, measurements)
            .await;
        if let Some(active) = ended {
            active.interpreter.sandbox.destroy().await;
        }
    }

    /// Runs the code while serving its network and its calls to the host, and then copies its files out.
    async fn execute(
        &mut self,
        active: &mut ActiveInterpreter,
        tools: &dyn ToolCaller,
    ) -> (RunOutcome, Measurements) {
        let Self { services, spec, state, folder, page, stop_requests } = self;
        let page = std::mem::take(page);
        let ActiveInterpreter { interpreter, folder_sync, .. } = active;
        let sandbox = Arc::clone(&interpreter.sandbox);
        let key = interpreter.key.clone();
        let audit = spec.audit(&state.id);
        let meter = Meter::new(&*sandbox);
        let network = Network::new(services, spec, &audit, &state.approvals);
        let sessions = &*services.sessions;
        let host = HostCalls {
            spec,
            audit: &audit,
            sessions,
            tools,
            folder,
            folder_sync,
            call_count: AtomicU32::new(0),
        };
        let monitor = async {
            let reason = tokio::select! {
                reason = network.serve(&*sandbox, &meter, page.browser) => reason,
                _ = host_api::serve(&*sandbox, &key, &host) => {
                    services.metrics.forged_messages.inc();
                    StopReason::Violation("host_api.authentication")
                }
                () = services.lifecycle.shutdown.stopping.cancelled() => StopReason::Failed("the server was stopped".into()),
            };
            let _ = state.stop_requests.send(reason).await;
            std::future::pending().await
        };
        let request = RunRequest {
            mode: spec.mode(),
            code: &spec.code,
            stdin: spec.stdin.as_bytes(),
            page: page.grant,
            timeout: spec.timeout,
            grace: GRACE * spec.environment.slowness(),
        };
        let result = tokio::select! {
            biased;
            result = interpreter.run(request, &state.output, stop_requests) => result,
            never = monitor => never,
            never = meter.follow(&*sandbox, METER_INTERVAL) => match never {},
        };
        meter.read(&*sandbox);

        let changes = folder_sync.lock().await.finish(folder).await;
        let files =
            changes.written.into_iter().map(|(path, size)| FileEntry { path, size }).collect();
        let measurements = Measurements {
            usage: Some(meter.curve()),
            left_out: network.left_out(),
            was_stopped: matches!(result.stop, Some(StopReason::Cancelled | StopReason::Failed(_))),
        };
        (
            RunOutcome {
                files,
                files_lost: changes.lost,
                ..classify(result, spec, network.denied())
            },
            measurements,
        )
    }

    /// Records the run's end, and then publishes its outcome.
    async fn finish(&self, outcome: RunOutcome, measurements: Measurements) {
        let Self { services, spec, state, folder, .. } = self;
        // The code has run, so an error would mislead. Its result waits with its record instead.
        if end_record(spec, state, &outcome, folder, measurements).await.write().await.is_err() {
            let recovered = spec.caller.audit().log().recovered();
            services.lifecycle.shutdown.stopping.run_until_cancelled(recovered).await;
        }
        let RunEnvironment { language, tier, isolation, fell_back_from, .. } = state.environment;
        let isolation = isolation.to_string();
        let fell_back_from = fell_back_from.map(|wanted| wanted.to_string());
        let kind = json!(outcome.error_type).as_str().unwrap_or("success").to_lowercase();
        let rule = outcome.rule.clone();
        let request_id = &spec.request_id;
        tracing::info!(%request_id, run = state.id, %language, %tier, isolation, fell_back_from, outcome = kind, rule, "run ended");
        services.metrics.run_ended(kind, fell_back_from.is_some());
        if let Some(session) = &spec.session {
            let run_id = state.id.clone();
            let event = EventKind::CodeRan {
                run_id,
                success: outcome.success,
                isolation,
                fell_back_from,
                rule,
            };
            services.sessions.record_event(session, &event);
        }
        if let Some(kernel) = &spec.kernel {
            kernel.mark_used();
        }
        services.registry.mark_ended(state);
        let _ =
            state.outcome.set(RunOutcome { request_id: Some(request_id.to_string()), ..outcome });
    }
}
