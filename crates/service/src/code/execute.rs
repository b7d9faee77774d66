//! The task that owns one run.

use std::sync::Arc;
use std::time::Duration;

use glovebox_exec::{Cell, Ending, Interpreter, Mode, Output, Ran, Stop, host_api};
use glovebox_policy::network::SessionRules;
use glovebox_policy::review::Finding;
use serde_json::{Value, json};
use tokio::sync::{Mutex, OwnedMutexGuard, SetOnce, mpsc, watch};
use tokio::time::Instant;
use tracing::Instrument;

use super::grants::Grants;
use super::mirror::Mirror;
use super::network::Network;
use super::{Call, LiveKernel, LiveRun, Precedent, RunHandle, Terms, lock, record};
use crate::access::{Footing, Share};
use crate::admission::Place;
use crate::audit::Meter;
use crate::files::Place as FilePlace;
use crate::ids::new_id;
use crate::model::code::{ErrorType, RunOutcome, Setting};
use crate::model::{Happening, Start};
use crate::{AuthorizedSession, Error, FilePath, KeyHolder, RequestId, Service};

/// How long an interrupt gets to work, and then a kill.
const GRACE: Duration = Duration::from_secs(2);

/// How often the host's counters are read at first.
const READING: Duration = Duration::from_millis(100);

/// A run that has been checked.
pub struct Order {
    pub who: KeyHolder,
    pub terms: Terms,
    pub mode: Mode,
    pub code: String,
    pub stdin: String,
    pub timeout: Duration,
    pub network: Option<SessionRules>,
    pub review: Vec<Finding>,
    pub kernel: Option<Arc<LiveKernel>>,
    pub session: Option<AuthorizedSession>,
    pub files: Vec<(FilePath, Vec<u8>)>,
    pub secrets: Vec<String>,
    pub call: Option<Call>,
    pub precedent: Option<Precedent>,
    pub tools: Vec<String>,
    pub patience: Duration,
    pub request_id: RequestId,
}

/// An interpreter, and what goes with it.
pub struct Bench {
    pub interpreter: Interpreter,
    pub setting: Setting,
    pub(super) mirror: Mutex<Mirror>,
    /// A kernel's place is its owner's to hold.
    pub(super) place: Option<(Share, Place)>,
}

/// A run's hold on its bench, which is empty once the interpreter has ended.
pub type Seat = OwnedMutexGuard<Option<Bench>>;

impl Service {
    pub(super) async fn bench(
        &self,
        who: &KeyHolder,
        terms: &Terms,
    ) -> Result<(Bench, (Share, Place)), Error> {
        let refusal =
            if who.footing == Footing::Ongoing { &self.0.stopping } else { &self.0.draining };
        if refusal.is_cancelled() {
            return Err(Error::Draining);
        }
        let place =
            self.0.take_place(who).await.inspect_err(|error| self.0.count_refusal(who, error))?;
        let (interpreter, start) = self
            .0
            .workshop
            .interpreter(terms, refusal)
            .instrument(tracing::info_span!(target: "step", "acquire"))
            .await?;
        let setting = terms.setting(start, interpreter.sandbox.missing_layers());
        let mirror =
            Mirror::new(Arc::clone(&self.0.files), Arc::clone(&interpreter.sandbox), terms);
        Ok((Bench { interpreter, setting, mirror: mirror.into(), place: None }, place))
    }

    /// Gets an interpreter and its files ready, and starts the run.
    pub(crate) async fn begin(&self, mut order: Order) -> Result<RunHandle, Error> {
        let (asked, _counted) = (Instant::now(), self.0.sessions.token());
        if order.session.is_some() {
            order.who.footing = Footing::Ongoing;
        }
        order.terms.check_sockets(order.network.is_some() || !order.tools.is_empty())?;
        let hold = match &order.session {
            Some(session) => self.0.bring_here(&session.id).await?,
            None => None,
        };
        let seat = match &order.kernel {
            Some(kernel) => kernel.seat().await?,
            None => {
                let (mut bench, place) = self.bench(&order.who, &order.terms).await?;
                bench.place = Some(place);
                Arc::new(Mutex::new(Some(bench))).lock_owned().await
            }
        };
        // The tools that it calls have nowhere else to go.
        order.who.footing = Footing::Ongoing;
        let (bench, id) = (seat.as_ref().ok_or(Error::KernelEnded)?, new_id("run_") + self.tag());
        let _reserved = self.0.files.reserve(&id);
        let owners = [
            order.session.as_ref().map(|session| &session.id),
            order.kernel.as_ref().map(|kernel| &kernel.id),
        ];
        let folder = owners.into_iter().flatten().next().unwrap_or(&id).clone();
        let mut fields =
            record::describe(&bench.setting, &order.terms, &*bench.interpreter.sandbox);
        order.precedent.as_ref().map(|earlier| earlier.compare(&fields["basis"])).transpose()?;
        for (path, bytes) in &order.files {
            self.0.files.write(&folder, FilePlace::Exactly(path), None, &bytes[..]).await?;
        }
        let inputs = bench.mirror.lock().await.pull(&folder).await?;
        fields["start_ms"] = (asked.elapsed().as_millis() as u64).into();
        self.opening(&order, &order.scribe(self, &id), fields, (&folder, &inputs))
            .await
            .require()
            .await?;
        if order.kernel.is_none() {
            self.0.metrics.run_started(bench.setting.start, asked.elapsed());
        }

        let (run, stops) = self.enter(id, &order, bench.setting.clone());
        order.kernel.iter().for_each(|kernel| kernel.note(&run));
        let (handle, span) = (
            RunHandle::new(Arc::clone(&run), order.patience),
            tracing::info_span!(parent: None, "run", id = run.id),
        );
        span.follows_from(tracing::Span::current());
        let execution = Box::pin(self.clone().execute(order, seat, folder, run, stops));
        self.0.sessions.spawn(async move {
            execution.instrument(span).await;
            drop(hold);
        });
        Ok(handle)
    }

    /// A run that its review has kept from starting.
    pub(crate) async fn refuse(&self, order: Order) -> Result<RunHandle, Error> {
        let (id, setting) = (new_id("run_") + self.tag(), order.terms.setting(Start::Cold, &[]));
        let fields = json!({"language": setting.language, "tier": setting.tier});
        self.opening(&order, &order.scribe(self, &id), fields, ("", &[])).await.require().await?;
        let (run, _) = self.enter(id, &order, setting);
        let first = order.review.first();
        let outcome = RunOutcome {
            error_type: Some(ErrorType::SecurityViolation),
            rule: first.map(|finding| finding.rule.into()),
            detail: first.map(|found| {
                format!(
                    "it was not run, for the call {} on line {} (exec.review)",
                    found.call, found.line
                )
            }),
            ..RunOutcome::default()
        };
        self.conclude(&order, &run, outcome, ("", json!({}))).await;
        Ok(RunHandle::new(run, order.patience))
    }

    fn enter(
        &self,
        id: String,
        order: &Order,
        setting: Setting,
    ) -> (Arc<LiveRun>, mpsc::Receiver<Stop>) {
        let ((stops, stopped), output) = (mpsc::channel(1), watch::Sender::new(Output::new()));
        let (tenant, review) = (order.who.key.tenant.name.clone(), order.review.clone());
        let run = Arc::new(LiveRun {
            id,
            tenant,
            setting,
            review,
            output,
            stops,
            outcome: SetOnce::new(),
        });
        lock(&self.0.workshop.runs).add(&run);
        (run, stopped)
    }

    async fn execute(
        self,
        order: Order,
        mut seat: Seat,
        folder: String,
        run: Arc<LiveRun>,
        mut stops: mpsc::Receiver<Stop>,
    ) {
        let Some(Bench { interpreter, mirror, .. }) = &mut *seat else { return };
        let (sandbox, key) = (Arc::clone(&interpreter.sandbox), interpreter.key.clone());
        let (scribe, meter) = (order.scribe(&self, &run.id), Meter::new(&*sandbox));
        let network = Network::new(&self.0, &order, &scribe);
        let grants = Grants::new(&self, &order, &scribe, mirror, &folder);
        let monitor = async {
            let stop = tokio::select! {
                stop = network.serve(&*sandbox, &meter) => stop,
                _ = host_api::serve(&*sandbox, &key, &grants) => {
                    self.0.metrics.forged_messages.inc();
                    Stop::Violation("host_api.authentication")
                }
                () = self.0.stopping.cancelled() => Stop::Failed("the server was stopped".into()),
            };
            let _ = run.stops.send(stop).await;
            std::future::pending().await
        };
        let grace = GRACE * order.terms.slowness();
        let cell = Cell {
            mode: order.mode,
            code: &order.code,
            stdin: order.stdin.as_bytes(),
            timeout: order.timeout,
            grace,
        };
        let ran = tokio::select! {
            biased;
            ran = interpreter.run(cell, &run.output, &mut stops) => ran,
            never = monitor => never,
            never = meter.follow(&*sandbox, READING) => match never {},
        };
        meter.read(&*sandbox);

        let (files, files_lost) = mirror.lock().await.finish(&folder).await;
        let ended = seat.take_if(|bench| !bench.interpreter.is_alive());
        let kernel_ended = ended.is_some() && order.kernel.is_some();
        if kernel_ended {
            order.kernel.iter().for_each(|kernel| kernel.mark_ended());
        }
        drop(seat);
        let stopped = matches!(ran.stop, Some(Stop::Cancelled | Stop::Failed(_))).then_some(true);
        let outcome =
            RunOutcome { files, files_lost, kernel_ended, ..judge(ran, &order, &network) };
        let measured =
            json!({"usage": meter.curve(), "left_out": network.left_out(), "stopped": stopped});
        drop(network);
        self.conclude(&order, &run, outcome, (&folder, measured)).await;
        if let Some(bench) = ended {
            bench.interpreter.sandbox.destroy().await;
        }
    }

    async fn conclude(
        &self,
        order: &Order,
        run: &LiveRun,
        outcome: RunOutcome,
        (folder, measured): (&str, Value),
    ) {
        // The code has run, so an error would mislead. Its result waits with its record instead.
        if self.closing(order, (run, &outcome), folder, measured).await.keep().await.is_err() {
            self.0.stopping.run_until_cancelled(self.0.audit.recovered()).await;
        }
        let (success, rule, request_id) =
            (outcome.success, outcome.rule.clone(), &order.request_id);
        let Setting { language, tier, isolation, fell_back_from, .. } = run.setting;
        let (fell_back_from, isolation) =
            (fell_back_from.map(|wanted| wanted.to_string()), isolation.to_string());
        let name = json!(outcome.error_type).as_str().unwrap_or("success").to_lowercase();
        tracing::info!(%request_id, run = run.id, %language, %tier, isolation, fell_back_from, outcome = name, rule, "run ended");
        self.0.metrics.ran(name, fell_back_from.is_some());
        if let Some(session) = &order.session
            && let Ok(live) = self.0.lasting(session).await
        {
            live.journal.record(&Happening::CodeRan {
                run_id: run.id.clone(),
                success,
                isolation,
                fell_back_from,
                rule,
            });
        }
        order.kernel.iter().for_each(|kernel| kernel.touch());
        lock(&self.0.workshop.runs).end(run);
        let _ = run.outcome.set(RunOutcome { request_id: Some(request_id.to_string()), ..outcome });
    }
}

/// Says what kind of end a run has had, and which rule is behind it.
fn judge(Ran { ending, stop, report, took }: Ran, order: &Order, network: &Network) -> RunOutcome {
    use ErrorType::*;
    let (level, denied) = (order.terms.level, network.denied());
    let exit_code = match ending {
        Ending::Exited(code) => Some(code),
        Ending::Signalled(signal) => Some(signal.saturating_add(128)),
        Ending::Unknown => None,
    };
    let failure = match (stop, denied.first(), report.denied.keys().next()) {
        (Some(Stop::Timeout), ..) => {
            Some((Timeout, Some("timeout_s".into()), format!("its {:?} are over", order.timeout)))
        }
        (Some(Stop::Cancelled), ..) => Some((ExecutionError, None, "it was interrupted".into())),
        (Some(Stop::Failed(how)), ..) => Some((ExecutionError, None, how)),
        (Some(Stop::Limit("output")), ..) => {
            Some((ResourceLimit, Some("limits.output".into()), "it put out over 64 MiB".into()))
        }
        (Some(Stop::Limit(limit)), ..) => Some((
            ResourceLimit,
            Some(format!("tiers.{level}.{limit}")),
            format!("it reached its limit of {limit}"),
        )),
        (Some(Stop::HostMemory), ..) => Some((
            ResourceLimit,
            Some(glovebox_sandbox::memory::RULE.into()),
            "it was killed because the server's memory ran short".into(),
        )),
        (Some(Stop::Violation(rule)), ..) => Some((
            SecurityViolation,
            Some(rule.into()),
            "it sent the host a forged or replayed message".into(),
        )),
        (None, ..) if exit_code == Some(0) => None,
        (None, Some(denial), _) => {
            let detail = format!("it failed after {}:{} was denied", denial.host, denial.port);
            Some((SecurityViolation, Some(denial.rule.into()), detail))
        }
        (None, _, Some(call)) => Some((
            SecurityViolation,
            Some(format!("seccomp.{call}")),
            format!("it failed after the system call {call} was denied"),
        )),
        (None, ..) => {
            let code = exit_code.map_or("missing".into(), |code| code.to_string());
            Some((ExecutionError, None, format!("its exit code was {code}")))
        }
    };
    let (error_type, rule, detail) =
        failure.map_or((None, None, None), |(kind, rule, detail)| (Some(kind), rule, Some(detail)));
    RunOutcome {
        success: error_type.is_none(),
        exit_code,
        error_type,
        rule,
        detail,
        execution_time_ms: took.as_millis() as u64,
        cpu_time_ms: report.cpu_ms,
        peak_memory_mb: report.peak_memory_kb.div_ceil(1024),
        denied,
        denied_syscalls: report.denied,
        syscalls: report.calls,
        ..RunOutcome::default()
    }
}
