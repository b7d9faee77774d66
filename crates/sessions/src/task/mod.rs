//! The one task that owns a session, from its first browser to its end.
//!
//! The task runs the pause loop of [`Lifecycle`], which carries out commands one at a time. Beside it,
//! [`monitor`] serves the browser and watches for a reason to end. Whoever finds one only requests the
//! end, which makes the loop return. The task then saves the profile, destroys the sandbox and records
//! the end.

mod monitor;
mod restore;
mod rollback;
mod services;
mod workload;

use std::convert::Infallible;
use std::future::pending;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use glovebox_api::{EndReason, EventKind};
use glovebox_browser::storage_state::SavedTab;
use glovebox_platform::audit::{Meter, Record};
use glovebox_platform::clock;
use glovebox_platform::lifecycle::State;
use glovebox_platform::lifecycle::{Exit, Lifecycle, Workload, catch_panic};
use glovebox_platform::webhooks::WebhookEvent;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

pub use self::restore::restore_session;
use self::rollback::Replacement;
pub(crate) use self::services::NewContext;
pub use self::services::TaskServices;
use self::workload::RolledBack;
pub use self::workload::SessionWorkload;
use crate::browser::Browser;
use crate::end::End;
use crate::handle::Job;
use crate::{recorder, scopes};

/// How long an ending session waits for a finished download to be copied out.
const LAST_DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(10);

/// All that a session's task owns.
pub struct SessionTask {
    lifecycle: Lifecycle<Arc<Browser>, End, Job>,
    workload: SessionWorkload,
}

impl SessionTask {
    pub fn new(lifecycle: Lifecycle<Arc<Browser>, End, Job>, workload: SessionWorkload) -> Self {
        Self { lifecycle, workload }
    }

    /// Starts the task, unless `register` fails. The task's first command is `first_job`.
    pub fn spawn(
        self,
        register: impl Future<Output = bool> + Send + 'static,
        first_job: Option<Job>,
    ) {
        let span =
            tracing::info_span!(parent: None, "session", id = self.workload.handle.context.id);
        span.follows_from(tracing::Span::current());
        let tasks = self.workload.services.lifecycle.shutdown.tasks.clone();
        let run = async move {
            if register.await {
                Box::pin(self.run(first_job)).await;
            }
        };
        tasks.spawn(run.instrument(span));
    }

    /// Each step is guarded against a panic, so that the end is always recorded and waiters wake.
    async fn run(mut self, first_job: Option<Job>) {
        let handle = self.workload.handle.clone();
        let services = self.workload.services.clone();
        let served = tokio::select! {
            served = catch_panic(self.serve(first_job)) => served,
            never = scopes::keep_stored(&handle.context, &services.records) => match never {},
        };
        if served.is_none() {
            let detail = "the server had an internal fault in this session; its log has the cause";
            handle.lifecycle.request_end(End::new(EndReason::ServerCrashed, detail));
        }
        let mut end = handle.lifecycle.end_requested().await.clone();
        let browser = handle.lifecycle.state().instance();
        let is_server_leaving =
            matches!(end.reason, EndReason::ServerShutdown | EndReason::NodeLost);
        if is_server_leaving && self.lifecycle.is_stored() {
            end = left_on_disk();
        } else {
            // A machine that comes back from disk only to save its profile takes no slot. It waits for a
            // turn instead, and holds that until it is destroyed.
            let _turn = match self.lifecycle.is_stored() && handle.context.spec.save_profile {
                true => services.final_resumes.acquire().await.ok(),
                false => None,
            };
            catch_panic(self.save_profile(&end)).await;
            catch_panic(self.destroy_sandbox()).await;
            catch_panic(self.record_end(&end, browser.is_some())).await;
            services.archive.session_ended(&handle.context.id);
        }
        handle.context.secrets.close();
        services.registry.remove(&handle.context.id);
        self.lifecycle.end(end.clone());
        // The slots are freed first, so that a client which hears of the end can start another session.
        drop(self);
        if let Some(browser) = browser {
            let _ = browser.closed.set(end);
        }
    }

    /// Serves one browser after another, until the end is requested.
    async fn serve(&mut self, mut first_job: Option<Job>) {
        let handle = self.workload.handle.clone();
        // A recording has one stream, so only the first browser is recorded.
        let mut is_recorded = handle.context.spec.record && !handle.lifecycle.is_paused();
        loop {
            let exit = match handle.lifecycle.state().instance() {
                Some(browser) => {
                    self.serve_browser(&browser, first_job.take(), std::mem::take(&mut is_recorded))
                        .await
                }
                None => tokio::select! {
                    biased;
                    exit = self.lifecycle.serve(&self.workload, None) => exit,
                    never = monitor::watch_detached(&self.workload) => match never {},
                },
            };
            match exit {
                Exit::EndRequested => return,
                Exit::LeftOnDisk => return handle.lifecycle.request_end(left_on_disk()),
                Exit::Reattached => {
                    let curve = handle.context.usage.clone();
                    self.workload.meter = Meter::with_curve(&*self.workload.sandbox, curve);
                }
                Exit::Job(RolledBack { replacement, reply }) => {
                    let tabs = self.replace_browser(*replacement).await;
                    first_job = Some(Job::ReopenTabs { tabs, reply });
                }
            }
        }
    }

    async fn serve_browser(
        &mut self,
        browser: &Browser,
        first_job: Option<Job>,
        is_recorded: bool,
    ) -> Exit<RolledBack> {
        let Self { lifecycle, workload } = self;
        let is_over = CancellationToken::new();
        let serve = async {
            let _over = is_over.drop_guard_ref();
            let mut transfers = pin!(browser.transfers.run());
            let mut monitor = monitor::Monitor::new(workload, browser);
            let exit = tokio::select! {
                biased;
                exit = lifecycle.serve(&*workload, first_job) => exit,
                never = monitor.run() => match never {},
                never = &mut transfers => match never {},
                never = save_profile_periodically(workload, browser) => match never {},
            };
            if browser.transfers.download_count() > 0 && !workload.handle.lifecycle.is_paused() {
                tokio::select! {
                    _ = timeout(LAST_DOWNLOAD_TIMEOUT, browser.transfers.catch_up()) => {}
                    never = &mut transfers => match never {},
                }
            }
            monitor.stop().await;
            browser.control.close();
            browser.video.save_last_picture().await;
            exit
        };
        let record = async {
            if is_recorded {
                Box::pin(recorder::record(browser, &workload.services.media, &is_over)).await;
            }
        };
        let (exit, ()) = tokio::join!(serve, record);
        if let Exit::Job(RolledBack { replacement, .. }) = &exit
            && is_recorded
        {
            browser.session.events.record(&EventKind::RecordingStopped {
                rule: None,
                detail: "the session was rolled back".into(),
                request_id: replacement.request_id.to_string(),
            });
        }
        exit
    }

    /// Finishes a rollback: destroys the old browser and publishes the new one. Returns the
    /// checkpoint's tabs, which are still to be loaded.
    async fn replace_browser(&mut self, replacement: Replacement) -> Vec<SavedTab> {
        let Replacement { old, launched, folder, checkpoint_id, tabs, left_out, request_id } =
            replacement;
        let session = Arc::clone(&old.session);
        if let Some(saver) = self.workload.saver.as_ref().filter(|_| session.spec.save_profile) {
            Box::pin(saver.save_before_rollback(&old)).await;
        }
        self.destroy_sandbox().await;
        self.workload.sandbox = Arc::clone(&launched.sandbox);
        self.workload.authority = self.workload.services.egress.authority();
        self.workload.meter.move_to(&*launched.sandbox);
        self.lifecycle.attach(self.workload.services.new_browser(&session, launched, folder));
        let _ =
            old.closed.set(End::new(EndReason::RolledBack, "it has a new browser; connect again"));
        session
            .events
            .record(&EventKind::RolledBack { checkpoint_id, request_id: request_id.to_string() });
        session.events.record_left_out(left_out);
        tabs
    }

    /// Makes the last save of the profile. A paused browser is resumed just for that.
    async fn save_profile(&mut self, end: &End) {
        let Self { lifecycle, workload } = self;
        let saves = workload.handle.context.spec.save_profile;
        let Some(saver) = workload.saver.as_ref().filter(|_| saves) else { return };
        let browser = match workload.handle.lifecycle.state() {
            State::Running(browser) => Some(browser),
            _ if lifecycle.resume_without_slot(&*workload.sandbox).await.is_err() => None,
            State::Paused(browser) => Some(browser).inspect(|browser| workload.unpause(browser)),
            State::Detached | State::Ended(_) => workload.reattach().await.ok(),
        };
        Box::pin(saver.save_at_end(browser.as_deref(), end)).await;
    }

    async fn destroy_sandbox(&mut self) {
        self.workload.meter.read(&*self.workload.sandbox);
        self.lifecycle.destroy(&*self.workload.sandbox).await;
    }

    async fn record_end(&self, end: &End, has_run_here: bool) {
        let session = &self.workload.handle.context;
        let services = &self.workload.services;
        tracing::info!(request_id = %end.request_id, reason = %end.reason, detail = end.detail, "session ended");
        services.metrics.session_ended(end.reason);
        let record = Record::SessionEnded {
            end_reason: end.reason,
            usage: has_run_here.then(|| self.workload.meter.curve()),
            left_out: session.events.auditor.take_left_out(),
            hosts: session.events.reached_hosts(),
        };
        session
            .audit()
            .by(end.by.as_deref())
            .record(&end.request_id, record)
            .write_or_enqueue()
            .await;
        // The lifetime of a detached session may have run out while no server was running.
        let ended_at =
            if has_run_here { clock::now() } else { clock::now().min(session.spec.expires_at) };
        session.events.mark_ended();
        services.records.end(&session.id, end, ended_at).await;
        let event = WebhookEvent::SessionEnded { session_id: &session.id, end_reason: end.reason };
        services.webhooks.post(&session.tenant, &event);
    }
}

async fn save_profile_periodically(workload: &SessionWorkload, browser: &Browser) -> Infallible {
    if let Some(saver) = &workload.saver {
        Box::pin(saver.run(&workload.handle, browser)).await;
    }
    pending().await
}

/// What the clients of a session that outlasts the server are told.
fn left_on_disk() -> End {
    End::new(
        EndReason::ServerShutdown,
        "the session is paused, and can be resumed once the server is back",
    )
}
