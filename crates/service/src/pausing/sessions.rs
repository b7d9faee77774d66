//! Pausing and resuming a session.
//!
//! While the server stays up, a paused session keeps its relay and its clients. After a restart it is
//! *dormant* until it is resumed, and everything on the host's side of its pipe is made again.

use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use glovebox_browser::downloads::Watcher;
use glovebox_browser::jar::{Jar, Knowledge, Storage};
use glovebox_browser::{Relay, tabs};
use glovebox_policy::Isolation;
use glovebox_sandbox::{Sandbox, Shape, guest};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::{SemaphorePermit, mpsc};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::{Bed, Kept, Recalled, Wish, not_paused};
use crate::access::Tenant;
use crate::audit::Meter;
use crate::browsers::Running;
use crate::model::{EndReason, Facts, Happening, Session};
use crate::saved::{Progress, SessionProfile};
use crate::service::{Inner, Tenure};
use crate::session::{self, End, Lasting, Live, Successor};
use crate::{AuthorizedSession, Error, RequestId, Service};

/// How long the server waits before it tries again to pause a session by itself, and to wake one.
const PAUSE_RETRY: Duration = Duration::from_secs(300);
const WAKE_RETRY: Duration = Duration::from_secs(5);

/// What the host knows of a session that its browser does not.
#[derive(Serialize, Deserialize)]
pub struct Note {
    facts: Facts,
    shape: Shape,
    /// What the default context's changes are measured from, if its profile is to be saved.
    baseline: Option<Storage>,
    /// Records from before sessions saved while they run do not have this.
    #[serde(default)]
    profile: Option<Progress>,
    jar: Knowledge,
    cdp_sessions: Vec<String>,
    refs: u64,
    typed_secrets: Vec<(String, String)>,
    /// Whether it ends with a connection.
    is_leashed: bool,
}

impl Service {
    /// Pauses a session, or resumes it. It is safe to repeat.
    pub async fn set_paused(
        &self,
        session: &AuthorizedSession,
        to_pause: bool,
        request_id: RequestId,
    ) -> Result<Session, Error> {
        let lasting = self.0.lasting(session).await?;
        if to_pause && lasting.facts.isolation == Isolation::Shared {
            return Err(Error::Invalid(
                "a session that shares its browser cannot be paused".into(),
            ));
        }
        let by = session.key.scribe(&self.0.audit, json!({"session_id": session.id}));
        let _alone = lasting.keeping.acquire().await;
        lasting.switch.set(to_pause, Some(by), request_id).await?;
        if lasting.stop.initialized() {
            lasting.finished.wait().await;
        }
        let shown = self.session(session).await?;
        shown.end_reason.map_or(Ok(shown), |reason| Err(Error::Ended(reason)))
    }
}

impl Inner {
    /// Pauses and resumes a session until `is_over`, and stops in the middle of neither. It returns
    /// sooner if the server drains while the session is on disk.
    pub async fn nurse(
        &self,
        live: &Live,
        sandbox: &dyn Sandbox,
        (bed, meter): (&mut Bed, &Meter),
        profile: Option<&SessionProfile>,
        is_over: &CancellationToken,
    ) {
        let mut retry_at = Instant::now();
        loop {
            let (is_paused, is_stored) = (bed.is_paused(), bed.is_stored);
            let wish = tokio::select! {
                biased;
                () = is_over.cancelled() => return,
                () = self.draining.cancelled(), if is_stored => return live.request_stop(left_on_disk()),
                Some(wish) = bed.wishes.recv() => wish,
                wish = own_wish(live, is_paused, retry_at) => wish,
            };
            let outcome = match wish.to_pause {
                _ if wish.to_pause == is_paused => {
                    let _ = wish.granted.send(Ok(()));
                    continue;
                }
                true => Box::pin(self.pause_session(live, sandbox, bed, profile, &wish)).await,
                false => bed.get_up(self, sandbox).await,
            };
            match &outcome {
                Ok(()) if !is_paused && !bed.is_paused() => {}
                Ok(()) => {
                    retry_at = Instant::now();
                    // Whoever gets an answer from its browser finds its record running.
                    self.announce(live, bed, &wish, Some(meter)).await;
                    if !wish.to_pause {
                        live.relay.set_paused(false);
                        bed.mark(false);
                    }
                }
                Err(error) if wish.by.is_none() => {
                    retry_at =
                        Instant::now() + if wish.to_pause { PAUSE_RETRY } else { WAKE_RETRY };
                    let (rule, request_id) =
                        (error.rule().map(Into::into), wish.request_id.to_string());
                    live.journal.record(&Happening::PauseFailed {
                        rule,
                        detail: error.to_string(),
                        request_id,
                    });
                }
                Err(_) => {}
            }
            let _ = wish.granted.send(outcome);
        }
    }

    /// The server's own wish is dropped if the session has been used since.
    async fn pause_session(
        &self,
        live: &Live,
        sandbox: &dyn Sandbox,
        bed: &mut Bed,
        profile: Option<&SessionProfile>,
        wish: &Wish,
    ) -> Result<(), Error> {
        self.studio.photograph(live).await;
        // It counts as a use, and an idle session has nothing to catch up with.
        if wish.by.is_some() {
            live.transfers.catch_up().await;
        }
        // Held until the browser is paused, so that no reading of its storage is cut off.
        let _quiet = match profile {
            Some(profile) => Some(self.save_before_pause(live, profile).await),
            None => None,
        };
        let (mut cdp_sessions, alone) = (live.relay.sessions(), live.keeping.try_acquire());
        match pause_after(live).filter(|_| wish.by.is_none()) {
            None => live.control.check_may_pause().map(|()| live.relay.set_paused(true))?,
            Some(limit)
                if alone.is_ok() && is_left_alone(live) && live.relay.pause_if_idle(limit) => {}
            Some(_) => return Ok(()),
        }
        bed.mark(true);
        let paused = sandbox.pause().await.map_err(not_paused).inspect_err(|_| {
            live.relay.set_paused(false);
            bed.mark(false);
        });
        let Some(keepsake) = paused? else { return Ok(()) };
        cdp_sessions.extend(live.relay.sessions());
        let note = Note {
            facts: live.facts.clone(),
            shape: live.shape,
            baseline: profile.and_then(SessionProfile::default_baseline),
            profile: profile.map(SessionProfile::progress),
            jar: live.jar.knowledge(),
            cdp_sessions,
            refs: live.refs.load(Relaxed),
            typed_secrets: live.wallet.typed(),
            is_leashed: live.leashes.load(Relaxed) > 0,
        };
        let (subject, note) = (live.journal.scribe.subject(), super::Note::Session(note.into()));
        bed.store(self, &Kept { keepsake, subject, note }).await;
        Ok(())
    }

    /// The turn of a machine that comes from disk only to have its profile saved.
    pub async fn last_look(&self, is_needed: bool) -> Option<SemaphorePermit<'_>> {
        match is_needed {
            true => self.last_looks.acquire().await.ok(),
            false => None,
        }
    }

    async fn announce(&self, lasting: &Lasting, bed: &Bed, wish: &Wish, meter: Option<&Meter>) {
        let (request_id, on_disk) = (wish.request_id.to_string(), bed.is_stored);
        let (kind, happening) = match wish.to_pause {
            true => ("session_paused", Happening::SessionPaused { on_disk, request_id }),
            false => ("session_resumed", Happening::SessionResumed { request_id }),
        };
        // The next server would not have the curve.
        let mut fields = json!({"usage": meter.filter(|_| on_disk).map(Meter::curve)});
        if wish.by.is_none() {
            fields["actor"] = "server".into();
        }
        let scribe = wish.by.as_ref().unwrap_or(&lasting.journal.scribe);
        let _ = scribe.draft(kind, &wish.request_id, fields).keep().await;
        if let Err(error) = self.records.store.pause_session(&lasting.id, wish.to_pause).await {
            tracing::error!(%error, "the session's state could not be stored");
        }
        tracing::info!(request_id = %wish.request_id, on_disk, "{}", kind.replace('_', " "));
        lasting.journal.record(&happening);
    }

    pub(super) fn recall_session(
        self: &Arc<Self>,
        id: String,
        tenant: Arc<Tenant>,
        (sandbox, scribe): Recalled,
        note: Note,
    ) {
        let (bed, switch) = Bed::new(
            &id,
            (tenant.keep_place(self.fleet.as_ref()), None),
            note.facts.pause_after_s.is_some(),
        );
        let (lasting, succession) =
            self.furnish(id, (tenant, scribe), (note.facts.clone(), note.shape), switch);
        lasting.refs.store(note.refs, Relaxed);
        lasting.wallet.mask_too(note.typed_secrets.clone());
        if note.is_leashed {
            lasting
                .request_stop(End::new(EndReason::Disconnected, "the client that created it left"));
        }
        self.lastings().insert(lasting.id.clone(), Arc::clone(&lasting));
        let span = tracing::info_span!(parent: None, "session", id = lasting.id);
        self.sessions.spawn(
            Box::pin(Arc::clone(self).keep_dormant(lasting, sandbox, (bed, succession), note))
                .instrument(span),
        );
    }

    async fn keep_dormant(
        self: Arc<Self>,
        lasting: Arc<Lasting>,
        sandbox: Arc<dyn Sandbox>,
        (mut bed, succession): (Bed, mpsc::Receiver<Successor>),
        note: Note,
    ) {
        let _ = self.records.store.pause_session(&lasting.id, true).await;
        let waking = loop {
            let wish = tokio::select! {
                biased;
                end = lasting.stop.wait() => break Err(end.clone()),
                end = session::expiry(&lasting.facts) => break Err(end),
                how = sandbox.died() => break Err(End::new(EndReason::SandboxFailed, how)),
                () = self.draining.cancelled() => {
                    self.abandon(&lasting);
                    let _ = lasting.finished.set(());
                    return;
                }
                Some(wish) = bed.wishes.recv() => wish,
            };
            let outcome = if wish.to_pause { Ok(()) } else { bed.get_up(&self, &*sandbox).await };
            if outcome.is_ok() && !wish.to_pause {
                break Ok(wish);
            }
            let _ = wish.granted.send(outcome);
        };
        if let Err(end) = &waking {
            lasting.request_stop(end.clone());
        }
        // One that ends is resumed too, if it has a profile to save.
        let _turn = self.last_look(waking.is_err() && note.baseline.is_some()).await;
        let is_up = waking.is_ok()
            || (note.baseline.is_some() && bed.resume(&self, &*sandbox).await.is_ok());
        let Note { baseline, profile, jar, cdp_sessions, .. } = note;
        let profile = self.recall_profile(&lasting, profile, baseline).await;
        let rejoined = match is_up {
            true => self.rejoin(&lasting, &sandbox, &cdp_sessions, jar).await,
            false => Err(Error::NotResumed("it has ended".into())),
        };
        match rejoined {
            Ok(browser) => {
                let (live, inbox) = Live::new(lasting, browser, Arc::clone(&self.files));
                self.live().insert(live.id.clone(), Arc::clone(&live));
                bed.mark(false);
                if let Ok(wish) = waking {
                    self.announce(&live, &bed, &wish, None).await;
                    let _ = wish.granted.send(Ok(()));
                }
                let tenure = Tenure { bed, succession, profile, records: false };
                self.serve(live, sandbox, inbox, tenure).await;
            }
            Err(error) => {
                lasting.request_stop(End::new(EndReason::SandboxFailed, error.to_string()));
                sandbox.destroy().await;
                bed.clear(&self).await;
                self.leave(&lasting, lasting.stop.wait().await, None).await;
                drop(bed);
                let _ = lasting.finished.set(());
            }
        }
    }

    async fn rejoin(
        &self,
        lasting: &Lasting,
        sandbox: &Arc<dyn Sandbox>,
        stale: &[String],
        knowledge: Knowledge,
    ) -> Result<Running, Error> {
        let (facts, settings) = (&lasting.facts, &self.settings.browsers);
        let rejoin = async {
            let pipe = guest::rejoin(&**sandbox)
                .await
                .map_err(|error| Error::NotResumed(error.to_string()))?;
            let relay = Relay::rejoin(pipe, stale, settings.patience).await?;
            tabs::size_new_tabs(&relay, facts.browser.flavor(), facts.viewport.into());
            let (version, downloads, jar, settings) = tokio::try_join!(
                tabs::version(&relay),
                Watcher::start(&relay),
                Jar::open(&relay, lasting.slowness),
                facts.settings.apply_again(&relay),
            )?;
            jar.inherit(knowledge).await?;
            Ok(Running { sandbox: Arc::clone(sandbox), downloads, relay, jar, settings, version })
        };
        let late =
            Error::NotResumed("its browser did not answer (sessions.start_timeout_s)".into());
        timeout(settings.start_timeout, rejoin).await.unwrap_or(Err(late))
    }
}

/// What the clients of a session that outlasts the server are told.
pub fn left_on_disk() -> End {
    End::new(
        EndReason::ServerShutdown,
        "the session is paused, and can be resumed once the server is back",
    )
}

fn pause_after(live: &Live) -> Option<Duration> {
    live.facts.pause_after_s.map(|seconds| Duration::from_secs(seconds.into()))
}

/// Whether nothing goes on in it but its pages.
fn is_left_alone(live: &Live) -> bool {
    live.control.room().borrow().viewers == 0
        && live.control.check_may_pause().is_ok()
        && !live.transfers.is_downloading()
}

/// Waits until a session that pauses by itself is due to, or is due to wake.
async fn own_wish(live: &Live, is_paused: bool, not_before: Instant) -> Wish {
    let Some(limit) = pause_after(live) else { return pending().await };
    sleep_until(not_before).await;
    if is_paused {
        live.relay.wanted().await;
        return Wish::unasked(false);
    }
    loop {
        session::idle(live, limit).await;
        if is_left_alone(live) && live.keeping.available_permits() > 0 {
            return Wish::unasked(true);
        }
        let _ = live.control.room().wait_for(|room| room.viewers == 0).await;
        sleep(limit).await;
    }
}
