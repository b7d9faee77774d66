//! The task that owns a session, through each browser that it has.

use std::sync::Arc;

use glovebox_egress::Proxy;
use glovebox_sandbox::Sandbox;
use serde_json::json;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::Inner;
use crate::audit::{Draft, Meter};
use crate::files::transfers::Inbox;
use crate::model::{EndReason, Happening, Session};
use crate::pausing::{self, Bed};
use crate::saved::SessionProfile;
use crate::session::{self, End, Lasting, Live, Successor};
use crate::{Error, RequestId};

/// What a new session's task owns.
pub struct Owner {
    /// Nobody gets the session before this is stored.
    pub record: Draft,
    pub sandbox: Arc<dyn Sandbox>,
    pub inbox: Inbox,
    pub tenure: Tenure,
    pub session: Session,
    pub live: Arc<Live>,
}

/// What it keeps from one browser to the next.
pub struct Tenure {
    pub bed: Bed,
    pub succession: mpsc::Receiver<Successor>,
    /// Its copy of its profile, and what it has changed of that.
    pub profile: Option<SessionProfile>,
    /// A file has one stream, so only the first browser is recorded.
    pub records: bool,
}

impl Inner {
    pub(super) async fn own(
        self: Arc<Self>,
        Owner { record, sandbox, inbox, tenure, session, live }: Owner,
        request_id: RequestId,
        recorded: oneshot::Sender<Result<(), Error>>,
    ) {
        let entered = self.enter(&live, &session, record, &request_id).await;
        let has_failed = entered.is_err();
        let _ = recorded.send(entered);
        if !has_failed {
            self.serve(live, sandbox, inbox, tenure).await;
        }
    }

    /// Serves a session to its end, or until the server stops while it is on disk.
    pub async fn serve(
        &self,
        mut live: Arc<Live>,
        mut sandbox: Arc<dyn Sandbox>,
        mut inbox: Inbox,
        mut tenure: Tenure,
    ) {
        let terms = glovebox_egress::Terms {
            operator: live.tenant.network.subscribe(),
            rules: live.facts.network.clone(),
            secrets: live.wallet.if_any(),
        };
        let (proxy, mut meter) =
            (self.egress.proxy(terms, live.journal.clone()), Meter::new(&*sandbox));
        let end = loop {
            let (end, successor) =
                self.tend(&live, sandbox, inbox, (&proxy, &meter), &mut tenure).await;
            let Some(Successor { browser, files, installed }) = successor else { break end };
            let _ = self.files.remove_all(&live.id).await;
            self.files.install(files, &live.id);
            let old = live;
            sandbox = Arc::clone(&browser.sandbox);
            meter.move_to(&*sandbox);
            (live, inbox) = Live::new(Arc::clone(&old.lasting), browser, Arc::clone(&self.files));
            self.live().insert(live.id.clone(), Arc::clone(&live));
            let _ = old.ended.set(end);
            let _ = installed.send(Arc::clone(&live));
        };
        live.wallet.close();
        match tenure.bed.is_stored {
            true => self.abandon(&live),
            false => self.leave(&live, &end, Some(&meter)).await,
        }
        drop(tenure);
        let _ = (live.ended.set(end), live.finished.set(()));
    }

    async fn enter(
        &self,
        live: &Arc<Live>,
        session: &Session,
        record: Draft,
        request_id: &RequestId,
    ) -> Result<(), Error> {
        record.require().await?;
        self.lastings().insert(live.id.clone(), Arc::clone(&live.lasting));
        self.live().insert(live.id.clone(), Arc::clone(live));
        if let Err(error) = self.records.insert(&live.tenant.name, session).await {
            let fields = json!({"end_reason": EndReason::ServerCrashed});
            live.journal.scribe.draft("session_ended", request_id, fields).note();
            // The insert may have been stored, and only its answer lost.
            if matches!(error, Error::DatabaseUnavailable) {
                self.records
                    .end(
                        &live.id,
                        &End::new(EndReason::ServerCrashed, "its start could not be stored"),
                    )
                    .await;
            }
            self.abandon(live);
            return Err(error);
        }
        tracing::info!(%request_id, start = %session.facts.start, "session started");
        live.journal.record(&Happening::SessionStarted { request_id: request_id.to_string() });
        Ok(())
    }

    /// Runs one browser until the session ends or has another, and destroys it.
    async fn tend(
        &self,
        live: &Live,
        sandbox: Arc<dyn Sandbox>,
        inbox: Inbox,
        (proxy, meter): (&Proxy, &Meter),
        Tenure { bed, succession, profile, records }: &mut Tenure,
    ) -> (End, Option<Successor>) {
        let profile = profile.as_ref();
        let (mut successor, is_recorded) = (None, std::mem::take(records));
        let (has_stopped, is_over) = (CancellationToken::new(), CancellationToken::new());
        let run = async {
            let _over = is_over.drop_guard_ref();
            let interruption = async {
                tokio::select! {
                    () = self.stopping.cancelled() => self.why_stopped(),
                    Some(next) = succession.recv() => {
                        successor = Some(next);
                        End::new(EndReason::RolledBack, "it has a new browser; connect again")
                    }
                }
            };
            let browse = async {
                let _stopped = has_stopped.drop_guard_ref();
                session::run(live, &*sandbox, inbox, (proxy, meter), interruption).await
            };
            let keep_profile = async {
                if let Some(profile) = profile {
                    let keep = Box::pin(self.keep_profile(live, profile));
                    has_stopped.run_until_cancelled(keep).await;
                }
            };
            let (mut end, (), ()) = tokio::join!(
                browse,
                self.nurse(live, &*sandbox, (bed, meter), profile, &has_stopped),
                keep_profile
            );
            if bed.is_stored
                && matches!(end.reason, EndReason::ServerShutdown | EndReason::NodeLost)
            {
                end = pausing::left_on_disk();
            } else {
                let saved = profile.filter(|_| live.facts.save_profile);
                let is_ending = end.reason != EndReason::RolledBack;
                let _turn = self.last_look(bed.is_stored && is_ending && saved.is_some()).await;
                if let Some(profile) = saved.filter(|_| !is_ending) {
                    Box::pin(self.save_before_rollback(live, profile)).await;
                } else if let Some(profile) = saved {
                    if bed.is_paused() {
                        let is_up = Box::pin(bed.resume(self, &*sandbox)).await.is_ok();
                        live.relay.set_paused(!is_up);
                    }
                    Box::pin(self.save_profile(live, profile, &end)).await;
                }
                meter.read(&*sandbox);
                sandbox.destroy().await;
                bed.clear(self).await;
            }
            self.studio.wrap_up(live).await;
            end
        };
        let record = async {
            if is_recorded {
                Box::pin(self.studio.record(live, &is_over)).await;
            }
        };
        let (end, ()) = tokio::join!(run, record);
        if is_recorded && successor.is_some() {
            let (detail, request_id) =
                ("the session was rolled back".into(), end.request_id.to_string());
            live.journal.record(&Happening::RecordingStopped { rule: None, detail, request_id });
        }
        (end, successor)
    }

    pub async fn leave(&self, live: &Lasting, end: &End, meter: Option<&Meter>) {
        tracing::info!(request_id = %end.request_id, reason = %end.reason, detail = end.detail, "session ended");
        self.metrics.ended(end.reason);
        let actor = end.by.as_deref().unwrap_or("server");
        let fields = json!({"actor": actor, "end_reason": end.reason, "usage": meter.map(Meter::curve), "left_out": live.journal.left_out()});
        // A session must be able to end while the log cannot be written. The record then waits.
        let _ = live.journal.scribe.draft("session_ended", &end.request_id, fields).keep().await;
        self.records.end(&live.id, end).await;
        self.abandon(live);
        self.archive.iter().for_each(|archive| archive.note(&live.id));
    }

    fn why_stopped(&self) -> End {
        match self.fleet.as_ref().is_some_and(|fleet| fleet.lost.is_cancelled()) {
            true => End::new(EndReason::NodeLost, "its node was cut off from the database"),
            false => End::new(EndReason::ServerShutdown, "the server was stopped"),
        }
    }

    /// This server has no more to do with it.
    pub fn abandon(&self, lasting: &Lasting) {
        self.live().remove(&lasting.id);
        self.lastings().remove(&lasting.id);
    }
}
