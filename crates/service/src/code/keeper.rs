//! The task that owns a kernel: it pauses it, resumes it and ends it.

use std::sync::Arc;

use glovebox_exec::{Interpreter, Remains};
use glovebox_sandbox::Sandbox;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::execute::Bench;
use super::mirror::{Known, Mirror};
use super::{LiveKernel, Wishes};
use crate::access::Tenant;
use crate::audit::Scribe;
use crate::clock::until;
use crate::model::code::Kernel;
use crate::pausing::{Bed, Kept, Note, Recalled, Wish, not_paused};
use crate::{Error, RequestId, Service};

/// What the host knows of a kernel that is on disk.
#[derive(Serialize, Deserialize)]
pub struct KernelNote {
    shown: Kernel,
    interpreter: Remains,
    files: Known,
}

pub struct Keeper {
    pub service: Service,
    pub kernel: Arc<LiveKernel>,
    pub sandbox: Arc<dyn Sandbox>,
    pub scribe: Scribe,
    pub bed: Bed,
    /// What its bench is made from, if an earlier server has paused it.
    pub dormant: Option<(Remains, Known)>,
}

impl Service {
    /// One that the policy no longer has a tier for is ended.
    pub(crate) async fn recall_kernel(
        &self,
        tenant: Arc<Tenant>,
        (sandbox, scribe): Recalled,
        note: KernelNote,
    ) -> Result<(), Error> {
        let KernelNote { shown, interpreter, files } = note;
        let (mut bed, switch) = Bed::new(
            &shown.id,
            (tenant.keep_place(self.0.fleet.as_ref()), None),
            shown.pause_after_s.is_some(),
        );
        let setting = &shown.setting;
        let wishes = Wishes {
            level: Some(setting.tier),
            memory_mb: Some(interpreter.memory_mb),
            min_isolation: Some(setting.isolation),
            is_operators: true,
        };
        match self.0.workshop.terms(&tenant.rules(), setting.language, &wishes) {
            Ok(terms) => {
                let kernel = self.enlist(&tenant.name, shown, terms, switch, None);
                let dormant = Some((interpreter, files));
                let keeper =
                    Keeper { service: self.clone(), kernel, sandbox, scribe, bed, dormant };
                self.0.sessions.spawn(Box::pin(keeper.keep()));
                Ok(())
            }
            Err(error) => {
                tracing::warn!(id = shown.id, why = %error, "a paused machine is lost");
                sandbox.destroy().await;
                bed.clear(&self.0).await;
                scribe
                    .draft("kernel_ended", &RequestId::random(), json!({"rule": "exec.tier"}))
                    .keep()
                    .await
            }
        }
    }
}

impl Keeper {
    pub async fn keep(mut self) {
        let (kernel, service) = (Arc::clone(&self.kernel), Arc::clone(&self.service.0));
        let mut pause_after_s = kernel.shown.pause_after_s;
        let rule = loop {
            let (is_paused, is_stored) = (self.bed.is_paused(), self.bed.is_stored);
            let wish = tokio::select! {
                biased;
                () = kernel.stop.cancelled() => break None,
                () = service.draining.cancelled(), if is_stored => break None,
                Some(wish) = self.bed.wishes.recv() => wish,
                () = kernel.idle(pause_after_s.unwrap_or(0)), if !is_paused && pause_after_s.is_some() => Wish::unasked(true),
                () = kernel.idle(kernel.shown.idle_timeout_s), if !is_paused => break Some("idle_timeout_s"),
                () = sleep(until(kernel.shown.expires_at)) => break Some("sessions.max_timeout_s"),
                _ = self.sandbox.died() => break None,
                () = kernel.watch_memory(&*self.sandbox) => break None,
            };
            let outcome = match wish.to_pause {
                _ if wish.to_pause == is_paused => Ok(()),
                true => self.pause().await,
                false => self.resume().await,
            };
            match &outcome {
                Ok(()) if wish.to_pause != is_paused => self.record(&wish).await,
                Ok(()) | Err(Error::KernelBusy) => {}
                Err(error) if wish.by.is_none() && wish.to_pause => {
                    tracing::warn!(kernel = kernel.id, %error, "an idle kernel was not paused");
                    pause_after_s = None;
                }
                Err(_) => {}
            }
            let _ = wish.granted.send(outcome);
        };
        let is_deleted = kernel.stop.is_cancelled() && !service.stopping.is_cancelled();
        let is_shutting_down = service.draining.is_cancelled() || service.stopping.is_cancelled();
        if let Some(rule) = rule {
            kernel.end_rule.get_or_init(|| rule);
        }
        kernel.end_if_killed_for_memory(&*self.sandbox);
        let rule = kernel.end_rule.get().copied();
        kernel.stop.cancel();
        if !self.bed.is_stored || !is_shutting_down || is_deleted {
            self.sandbox.destroy().await;
            self.bed.clear(&service).await;
            kernel.bench.lock().await.take();
            tracing::info!(kernel = kernel.id, rule, "kernel ended");
            self.scribe.draft("kernel_ended", &RequestId::random(), json!({"rule": rule})).note();
        }
        drop(self);
        let _ = kernel.ended.set(Instant::now());
    }

    async fn pause(&mut self) -> Result<(), Error> {
        let mut seat = self.kernel.bench.try_lock().map_err(|_| Error::KernelBusy)?;
        let Bench { interpreter, mirror, .. } = seat.as_mut().ok_or(Error::KernelEnded)?;
        self.bed.mark(true);
        let paused = interpreter.listening(self.sandbox.pause()).await;
        if let Some(keepsake) = paused.map_err(not_paused).inspect_err(|_| self.bed.mark(false))? {
            let (shown, files) = (self.kernel.shown.clone(), mirror.get_mut().known());
            let note = Note::Kernel(
                KernelNote { shown, interpreter: interpreter.remains(), files }.into(),
            );
            self.bed
                .store(&self.service.0, &Kept { keepsake, subject: self.scribe.subject(), note })
                .await;
        }
        Ok(())
    }

    async fn resume(&mut self) -> Result<(), Error> {
        let (kernel, service) = (&self.kernel, &self.service.0);
        self.bed.get_up(service, &*self.sandbox).await?;
        if let Some((remains, known)) = self.dormant.take() {
            let rejoined = Interpreter::rejoin(Arc::clone(&self.sandbox), remains).await;
            let interpreter = rejoined.map_err(|error| {
                kernel.mark_ended();
                Error::NotResumed(error.to_string())
            })?;
            let mirror =
                Mirror::new(Arc::clone(&service.files), Arc::clone(&self.sandbox), &kernel.terms);
            let (setting, mirror) = (kernel.shown.setting.clone(), mirror.knowing(known).into());
            *kernel.bench.lock().await = Some(Bench { interpreter, setting, mirror, place: None });
        }
        kernel.touch();
        self.bed.mark(false);
        Ok(())
    }

    async fn record(&self, wish: &Wish) {
        let kind = if wish.to_pause { "kernel_paused" } else { "kernel_resumed" };
        let (scribe, fields) = match &wish.by {
            Some(scribe) => (scribe, json!({})),
            None => (&self.scribe, json!({"actor": "server"})),
        };
        tracing::info!(kernel = self.kernel.id, request_id = %wish.request_id, "{}", kind.replace('_', " "));
        let _ = scribe.draft(kind, &wish.request_id, fields).keep().await;
    }
}
