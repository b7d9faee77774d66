//! Kernels: interpreters that keep their variables from one run to the next.

use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;
use tokio::sync::SetOnce;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use super::execute::{Bench, Seat};
use super::{LiveRun, Terms, Wishes, lock};
use crate::access::new_id;
use crate::model::State;
use crate::model::code::{Kernel, NewKernel};
use crate::model::security::KeyScope;
use crate::plan::within;
use crate::{Error, KeyHolder, RequestId, Service};

/// How long a run waits for the one before it.
const TURN: Duration = Duration::from_secs(30);

pub struct LiveKernel {
    pub id: String,
    pub tenant: String,
    pub terms: Terms,
    shown: Kernel,
    bench: Arc<tokio::sync::Mutex<Option<Bench>>>,
    /// The latest run, and when one last ended.
    latest: Mutex<(Weak<LiveRun>, Instant)>,
    stop: CancellationToken,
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
        let (NewKernel { language, tier, memory_mb, min_isolation, idle_timeout_s }, workshop) =
            (request, &self.0.workshop);
        let (tenant, rules, longest) =
            (who.tenant_for(KeyScope::Exec)?, who.rules(), workshop.settings.kernel_idle_s);
        let idle_timeout_s =
            within("idle_timeout_s", idle_timeout_s.unwrap_or(longest), 1..=longest)?;
        let terms = workshop.terms(
            &rules,
            language,
            &Wishes { level: tier, memory_mb, min_isolation, is_operators: false },
        )?;
        let bench = self.bench(who, &terms).await?;

        let (id, setting, sandbox) =
            (new_id("krn_"), bench.setting.clone(), Arc::clone(&bench.interpreter.sandbox));
        let scribe = self.0.audit.scribe(&who.key, json!({"kernel_id": id}));
        scribe
            .draft(
                "kernel_started",
                &request_id,
                super::record::describe(&setting, &terms, &*sandbox),
            )
            .require()
            .await?;
        let shown = Kernel {
            id: id.clone(),
            state: State::Running,
            created_at: Timestamp::now(),
            idle_timeout_s,
            setting,
        };
        let kernel = Arc::new(LiveKernel {
            id: id.clone(),
            tenant: tenant.into(),
            terms,
            shown: shown.clone(),
            bench: Arc::new(Some(bench).into()),
            latest: Mutex::new((Weak::new(), Instant::now())),
            stop: self.0.stopping.child_token(),
            ended: SetOnce::new(),
        });
        lock(&workshop.kernels).insert(id, Arc::clone(&kernel));
        let lifetime = Duration::from_secs(rules.limits.max_timeout_s.into());
        self.0.sessions.spawn(async move {
            let rule = tokio::select! {
                biased;
                () = kernel.stop.cancelled() => None,
                () = kernel.idle() => Some("idle_timeout_s"),
                () = sleep(lifetime) => Some("sessions.max_timeout_s"),
                _ = sandbox.died() => None,
            };
            kernel.stop.cancel();
            sandbox.destroy().await;
            kernel.bench.lock().await.take();
            tracing::info!(kernel = kernel.id, rule, "kernel ended");
            scribe.draft("kernel_ended", &RequestId::random(), json!({"rule": rule})).note();
            let _ = kernel.ended.set(Instant::now());
        });
        Ok(shown)
    }
}

impl LiveKernel {
    pub fn describe(&self) -> Kernel {
        Kernel {
            state: if self.stop.is_cancelled() { State::Ended } else { State::Running },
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

    pub(super) async fn seat(&self) -> Result<Seat, Error> {
        let seat = timeout(TURN, Arc::clone(&self.bench).lock_owned())
            .await
            .map_err(|_| Error::KernelBusy)?;
        Some(seat).filter(|_| !self.stop.is_cancelled()).ok_or(Error::KernelEnded)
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

    async fn idle(&self) {
        let limit = Duration::from_secs(self.shown.idle_timeout_s.into());
        loop {
            let since = lock(&self.latest).1;
            sleep_until(since + limit).await;
            if self.bench.try_lock().is_err() {
                self.touch();
            } else if lock(&self.latest).1 == since {
                return;
            }
        }
    }
}
