//! Kernels: interpreters that keep their variables from one run to the next.

use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::Duration;

use glovebox_policy::tiers::Level;
use glovebox_sandbox::{Sandbox, memory};
use jiff::Timestamp;
use serde_json::json;
use tokio::sync::SetOnce;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use super::execute::{Bench, Seat};
use super::keeper::Keeper;
use super::{LiveRun, Terms, Wishes, lock};
use crate::ids::new_id;
use crate::model::State;
use crate::model::code::{Kernel, NewKernel};
use crate::model::security::KeyScope;
use crate::pausing::{Bed, Switch};
use crate::plan::within;
use crate::{Error, KeyHolder, RequestId, Service, records};

/// How long a run waits for the one before it.
const TURN: Duration = Duration::from_secs(30);

/// How often a kernel that is between runs is checked for a kill.
const MEMORY_CHECK: Duration = Duration::from_millis(250);

pub struct LiveKernel {
    pub id: String,
    pub tenant: String,
    pub terms: Terms,
    pub switch: Switch,
    pub(super) shown: Kernel,
    /// Empty once it has ended, and after a restart until it is resumed.
    pub(super) bench: Arc<tokio::sync::Mutex<Option<Bench>>>,
    /// The latest run, and when one last ended.
    latest: Mutex<(Weak<LiveRun>, Instant)>,
    pub(super) stop: CancellationToken,
    /// The limit that has ended it. It is set before `stop` is cancelled for that.
    pub(super) end_rule: OnceLock<&'static str>,
    pub(super) ended: SetOnce<Instant>,
}

impl Service {
    /// Starts an interpreter that keeps its variables.
    pub async fn create_kernel(
        &self,
        who: &KeyHolder,
        request: NewKernel,
        request_id: RequestId,
    ) -> Result<Kernel, Error> {
        let NewKernel {
            language,
            tier,
            memory_mb,
            min_isolation,
            idle_timeout_s,
            pause_after_s,
            session_id,
        } = request;
        let (tenant, rules, workshop) =
            (who.tenant_for(KeyScope::Exec)?, who.rules(), &self.0.workshop);
        if let Some(id) = session_id {
            self.0.lasting(&who.session(&id)?).await?;
        }
        let longest = workshop.settings.kernel_idle_s;
        let idle_timeout_s =
            within("idle_timeout_s", idle_timeout_s.unwrap_or(longest), 1..=longest)?;
        pause_after_s
            .map(|seconds| within("pause_after_s", seconds, 1..=idle_timeout_s))
            .transpose()?;
        let terms = workshop.terms(
            &rules,
            language,
            &Wishes { level: tier, memory_mb, min_isolation, is_operators: false },
        )?;
        let (bench, (share, place)) = self.bench(who, &terms).await?;

        let (id, setting, sandbox) = (
            new_id("krn_") + self.tag(),
            bench.setting.clone(),
            Arc::clone(&bench.interpreter.sandbox),
        );
        let scribe = who.key.scribe(&self.0.audit, json!({"kernel_id": id}));
        let fields = super::record::describe(&setting, &terms, &*sandbox);
        scribe.draft("kernel_started", &request_id, fields).require().await?;
        let (bed, switch) = Bed::new(&id, (share, Some(place)), pause_after_s.is_some());
        let now = Timestamp::now().as_millisecond();
        let shown = Kernel {
            id,
            state: State::Running,
            created_at: records::time(now)?,
            expires_at: records::time(now + i64::from(rules.limits.max_timeout_s) * 1000)?,
            idle_timeout_s,
            pause_after_s,
            end_rule: None,
            setting,
        };
        let kernel = self.enlist(tenant, shown.clone(), terms, switch, Some(bench));
        let keeper = Keeper { service: self.clone(), kernel, sandbox, scribe, bed, dormant: None };
        self.0.sessions.spawn(Box::pin(keeper.keep()));
        Ok(shown)
    }

    /// Pauses a kernel that is between runs, or resumes it. It is safe to repeat.
    pub async fn set_kernel_paused(
        &self,
        who: &KeyHolder,
        id: &str,
        to_pause: bool,
        request_id: RequestId,
    ) -> Result<Kernel, Error> {
        let kernel = self.0.workshop.kernel(who.tenant_for(KeyScope::Exec)?, id)?;
        let by = who.key.scribe(&self.0.audit, json!({"kernel_id": id}));
        kernel.switch.set(to_pause, Some(by), request_id).await?;
        Some(kernel.describe())
            .filter(|shown| shown.state != State::Ended)
            .ok_or(Error::KernelEnded)
    }

    pub(super) fn enlist(
        &self,
        tenant: &str,
        shown: Kernel,
        terms: Terms,
        switch: Switch,
        bench: Option<Bench>,
    ) -> Arc<LiveKernel> {
        let kernel = Arc::new(LiveKernel {
            id: shown.id.clone(),
            tenant: tenant.into(),
            terms,
            switch,
            shown,
            bench: Arc::new(bench.into()),
            latest: Mutex::new((Weak::new(), Instant::now())),
            stop: self.0.stopping.child_token(),
            end_rule: OnceLock::new(),
            ended: SetOnce::new(),
        });
        lock(&self.0.workshop.kernels).insert(kernel.id.clone(), Arc::clone(&kernel));
        kernel
    }
}

impl LiveKernel {
    pub fn describe(&self) -> Kernel {
        let open = if self.switch.is_paused() { State::Paused } else { State::Running };
        Kernel {
            state: if self.stop.is_cancelled() { State::Ended } else { open },
            end_rule: self.end_rule.get().map(|&rule| rule.into()),
            ..self.shown.clone()
        }
    }

    pub fn interrupt(&self) {
        lock(&self.latest).0.upgrade().inspect(|run| run.cancel());
    }

    /// Ends it, and waits until it is reclaimed.
    pub async fn end(&self) {
        self.stop.cancel();
        self.ended.wait().await;
    }

    /// It is paused only by the holder of its bench, so not while the seat is held.
    pub(super) async fn seat(&self) -> Result<Seat, Error> {
        loop {
            if !self.stop.is_cancelled() && !self.switch.rouse().await? {
                return Err(Error::Paused("kernel"));
            }
            let seat = timeout(TURN, Arc::clone(&self.bench).lock_owned()).await;
            let seat = seat.map_err(|_| Error::KernelBusy)?;
            if let Some(bench) = &*seat {
                self.end_if_killed_for_memory(&*bench.interpreter.sandbox);
            }
            if self.stop.is_cancelled() {
                let rule = self.end_rule.get().copied();
                return Err(rule.map_or(Error::KernelEnded, Error::KernelEndedAt));
            } else if !self.switch.is_paused() {
                return Ok(seat);
            }
        }
    }

    pub(super) fn note(&self, run: &Arc<LiveRun>) {
        lock(&self.latest).0 = Arc::downgrade(run);
    }

    pub(super) fn touch(&self) {
        lock(&self.latest).1 = Instant::now();
    }

    /// Has it end, without waiting for that.
    pub fn mark_ended(&self) {
        self.stop.cancel();
    }

    /// Ends it if any of its processes has been killed for memory, as a run would have.
    pub(super) fn end_if_killed_for_memory(&self, sandbox: &dyn Sandbox) {
        let hits = sandbox.limit_hits();
        let rule = match self.terms.level {
            _ if hits.host_memory > 0 => memory::RULE,
            _ if hits.memory == 0 => return,
            Level::Low => "tiers.low.memory_mb",
            Level::Medium => "tiers.medium.memory_mb",
            Level::High => "tiers.high.memory_mb",
        };
        self.end_rule.get_or_init(|| rule);
        self.stop.cancel();
    }

    /// Watches for such a kill between runs. During one, the run reports it and ends the kernel.
    pub(super) async fn watch_memory(&self, sandbox: &dyn Sandbox) {
        while !self.stop.is_cancelled() {
            sleep(MEMORY_CHECK).await;
            if self.bench.try_lock().is_ok() {
                self.end_if_killed_for_memory(sandbox);
            }
        }
    }

    /// Waits until it has had no run for `limit_s`.
    pub(super) async fn idle(&self, limit_s: u32) {
        loop {
            let since = lock(&self.latest).1;
            sleep_until(since + Duration::from_secs(limit_s.into())).await;
            if self.bench.try_lock().is_err() {
                self.touch();
            } else if lock(&self.latest).1 == since {
                return;
            }
        }
    }
}
