//! The task that owns a session, through each browser that it has.

use std::sync::Arc;

use glovebox_browser::jar::Storage;
use glovebox_egress::Proxy;
use glovebox_sandbox::Sandbox;
use serde_json::json;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::Inner;
use crate::access::Share;
use crate::admission::Place;
use crate::audit::{Draft, Meter};
use crate::files::transfers::Inbox;
use crate::model::{EndReason, Happening, Session};
use crate::session::{self, End, Live, Successor};
use crate::{Error, RequestId};

/// What a session's task owns.
pub struct Owner {
    pub place: (Share, Place),
    /// Nobody gets the session before this is stored.
    pub record: Draft,
    pub sandbox: Arc<dyn Sandbox>,
    pub inbox: Inbox,
    pub succession: mpsc::Receiver<Successor>,
    /// What its browser had of its profile at the start, if that is to be saved.
    pub baseline: Option<Storage>,
    pub session: Session,
    pub live: Arc<Live>,
}

/// What lasts from one browser to the next.
struct Tenure {
    proxy: Proxy,
    meter: Meter,
    succession: mpsc::Receiver<Successor>,
    baseline: Option<Storage>,
    /// A file has one stream, so only the first browser is recorded.
    records: bool,
}

impl Inner {
    pub(super) async fn own(
        self: Arc<Self>,
        owner: Owner,
        request_id: RequestId,
        recorded: oneshot::Sender<Result<(), Error>>,
    ) {
        let Owner {
            place,
            record,
            mut sandbox,
            mut inbox,
            succession,
            baseline,
            session,
            mut live,
        } = owner;
        let entered = self.enter(&live, &session, record, &request_id).await;
        let has_failed = entered.is_err();
        let _ = recorded.send(entered);
        if has_failed {
            return;
        }
        let terms = glovebox_egress::Terms {
            operator: live.tenant.network.subscribe(),
            rules: live.facts.network.clone(),
            secrets: live.wallet.if_any(),
        };
        let (proxy, meter) =
            (self.egress.proxy(terms, live.journal.clone()), Meter::new(&*sandbox));
        let mut tenure = Tenure { proxy, meter, succession, baseline, records: live.facts.record };
        let end = loop {
            let (end, successor) = self.tend(&live, sandbox, inbox, &mut tenure).await;
            let Some(Successor { browser, checkpoint, installed }) = successor else { break end };
            let (old, copied) = (live, self.files.copy(&checkpoint, &session.id).await);
            sandbox = Arc::clone(&browser.sandbox);
            tenure.meter.move_to(&*sandbox);
            (live, inbox) = Live::new(Arc::clone(&old.lasting), browser, Arc::clone(&self.files));
            self.live().insert(live.id.clone(), Arc::clone(&live));
            let _ = old.ended.set(end);
            let _ = installed.send(copied.map(|()| Arc::clone(&live)));
        };
        live.wallet.close();
        self.leave(&live, &end, &tenure.meter).await;
        drop((tenure, place));
        let _ = live.ended.set(end);
    }

    async fn enter(
        &self,
        live: &Arc<Live>,
        session: &Session,
        record: Draft,
        request_id: &RequestId,
    ) -> Result<(), Error> {
        record.require().await?;
        self.live().insert(live.id.clone(), Arc::clone(live));
        if let Err(error) = self.records.insert(&live.tenant.name, session).await {
            let fields = json!({"end_reason": EndReason::ServerCrashed});
            live.journal.scribe.draft("session_ended", request_id, fields).note();
            self.live().remove(&live.id);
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
        tenure: &mut Tenure,
    ) -> (End, Option<Successor>) {
        let Tenure { proxy, meter, succession, baseline, records } = tenure;
        let (mut successor, is_over, is_recorded) =
            (None, CancellationToken::new(), std::mem::take(records));
        let run = async {
            let _over = is_over.drop_guard_ref();
            let interruption = async {
                tokio::select! {
                    () = self.stopping.cancelled() => End::new(EndReason::ServerShutdown, "the server was stopped"),
                    Some(next) = succession.recv() => {
                        successor = Some(next);
                        End::new(EndReason::RolledBack, "it has a new browser; connect again")
                    }
                }
            };
            let end = session::run(live, &*sandbox, inbox, (proxy, meter), interruption).await;
            if let Some(baseline) = baseline.take_if(|_| end.reason != EndReason::RolledBack) {
                Box::pin(self.save_profile(live, &baseline, &end)).await;
            }
            meter.read(&*sandbox);
            sandbox.destroy().await;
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

    async fn leave(&self, live: &Live, end: &End, meter: &Meter) {
        tracing::info!(request_id = %end.request_id, reason = %end.reason, detail = end.detail, "session ended");
        self.metrics.ended(end.reason);
        let actor = end.by.as_deref().unwrap_or("server");
        let fields = json!({"actor": actor, "end_reason": end.reason, "usage": meter.curve(), "left_out": live.journal.left_out()});
        // A session must be able to end while the log cannot be written. The record then waits.
        let _ = live.journal.scribe.draft("session_ended", &end.request_id, fields).keep().await;
        if let Err(error) = self.records.end(&live.id, end).await {
            tracing::error!(?error, "the session's end could not be stored");
        }
        self.live().remove(&live.id);
    }
}
