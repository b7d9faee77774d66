//! Decides when a session saves its profile: at intervals, before a pause or a rollback, and at its
//! end.

mod client_contexts;

use std::sync::Arc;
use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use futures_util::future::join_all;
use glovebox_api::{EndReason, Error, RequestId};
use glovebox_browser::storage_state::{self, DEFAULT_CONTEXT, ReadScope};
use tokio::sync::OwnedRwLockWriteGuard;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::session_profile::{Changes, SessionProfile};
use super::versions::{Versions, record_failure, record_saved};
use crate::browser::Browser;
use crate::context::SessionContext;
use crate::end::End;
use crate::handle::SessionHandle;

/// How often cookies are read. Chromium has no event for their changes.
const COOKIE_INTERVAL: Duration = Duration::from_secs(2);

/// The wait between readings of localStorage and IndexedDB is this many times as long as the last
/// one took, within these bounds. So a page that stores a lot is not kept busy by them.
const STORAGE_REST_FACTOR: u32 = 10;
const MIN_STORAGE_INTERVAL: Duration = Duration::from_secs(10);
const MAX_STORAGE_INTERVAL: Duration = Duration::from_secs(60);

/// How long periodic saves rest after a failure that is likely to be repeated.
const FAILURE_REST: Duration = Duration::from_secs(30);

/// How long a pause waits for the browser to be read, and then for the save.
const PAUSE_TIMEOUT: Duration = Duration::from_secs(5);

/// How long a session's last save waits for a database that is out of reach.
const DATABASE_TIMEOUT: Duration = Duration::from_secs(60);
const DATABASE_RETRY: Duration = Duration::from_millis(500);

/// Reads one session's browser, and saves what has changed to its profile.
pub struct ProfileSaver {
    session: Arc<SessionContext>,
    pub profile: SessionProfile,
    versions: Versions,
}

impl ProfileSaver {
    pub(super) fn new(
        session: Arc<SessionContext>,
        profile: SessionProfile,
        versions: Versions,
    ) -> Self {
        Self { session, profile, versions }
    }

    /// Serves clients' contexts and saves at intervals. It never returns, and is safe to cancel.
    pub async fn run(&self, handle: &SessionHandle, browser: &Browser) {
        if !self.session.spec.save_profile {
            return self.serve_contexts(handle, browser).await;
        }
        let cookies = async {
            let mut due = Instant::now() + COOKIE_INTERVAL;
            loop {
                sleep_until(due).await;
                due = Instant::now() + COOKIE_INTERVAL;
                self.save_periodically(browser, ReadScope::Cookies).await;
            }
        };
        let storage = async {
            let mut rest = MIN_STORAGE_INTERVAL;
            loop {
                sleep(rest).await;
                let took = self.save_periodically(browser, ReadScope::Changes).await;
                rest =
                    (took * STORAGE_REST_FACTOR).clamp(MIN_STORAGE_INTERVAL, MAX_STORAGE_INTERVAL);
            }
        };
        tokio::join!(cookies, storage, self.serve_contexts(handle, browser));
    }

    /// Returns how long it took. A paused browser is left alone, and a pause interrupts the save.
    async fn save_periodically(&self, browser: &Browser, depth: ReadScope) -> Duration {
        let began = Instant::now();
        let pause_wanted = self.profile.pause_wanted.notified();
        let Ok(_in_use) = self.profile.browser_use.try_read() else { return Duration::ZERO };
        let save = async {
            if !browser.relay.is_paused() {
                // The next reading makes up for any other failure, and the last one reports it.
                let read = self.read_contexts(browser, &self.profile.contexts(), depth).await;
                if let Err(error @ storage_state::Error::TooLarge) = read {
                    self.report_failure(&error.into());
                }
            }
            let is_resting =
                self.profile.saving.lock().await.is_some_and(|end| Instant::now() < end);
            if !is_resting {
                self.save_unsaved().await;
            }
        };
        tokio::select! {
            () = save => {}
            () = pause_wanted => {}
        }
        began.elapsed()
    }

    /// Saves what has been collected. If that fails, it stays for a later save.
    async fn save_unsaved(&self) {
        let mut rest_until = self.profile.saving.lock().await;
        let Some(changes) = self.profile.unsaved_changes().map(Arc::new) else { return };
        let save = async {
            self.versions.check_lease()?;
            self.versions.save(&self.session, &changes).await
        };
        match save.await {
            Ok(written) => {
                *rest_until = None;
                self.profile.mark_saved(&changes, written);
                // An event for every save would soon use up the session's events.
                if !changes.has_saved_before {
                    self.announce(&RequestId::random());
                }
            }
            Err(error) => {
                if !matches!(error, Error::DatabaseUnavailable) {
                    *rest_until = Some(Instant::now() + FAILURE_REST);
                }
                self.report_failure(&error);
            }
        }
    }

    /// Saves the latest changes, since a paused browser cannot be read and may never run again.
    /// Nothing uses the browser's storage while the guard is held.
    pub async fn save_before_pause(&self, browser: &Browser) -> OwnedRwLockWriteGuard<()> {
        self.profile.pause_wanted.notify_waiters();
        let guard = Arc::clone(&self.profile.browser_use).write_owned().await;
        let limit = PAUSE_TIMEOUT * self.session.slowness;
        let contexts = self.profile.contexts();
        // Cookies come first, so that a page which does not answer cannot cost them.
        for depth in [ReadScope::Cookies, ReadScope::Changes] {
            let _ = timeout(limit, self.read_contexts(browser, &contexts, depth)).await;
        }
        let _ = timeout(PAUSE_TIMEOUT, self.save_unsaved()).await;
        guard
    }

    /// Collects the contexts that clients have made, which end with the old browser. The default
    /// context goes on as the checkpoint has it, and that is then saved like any other change.
    pub async fn save_before_rollback(&self, browser: &Browser) {
        let mut contexts = self.profile.contexts();
        contexts.retain(|context| context != DEFAULT_CONTEXT);
        if let Err(error) = self.read_contexts(browser, &contexts, ReadScope::Everything).await {
            self.report_failure(&error.into());
        }
        self.profile.change_browser();
    }

    /// Makes the session's last save. `browser` is `None` if it could not be resumed. Whatever goes
    /// wrong, the profile keeps what was saved before, and the session has an event.
    pub async fn save_at_end(&self, browser: Option<&Browser>, end: &End) {
        let read = self.read_for_last_time(browser, end.reason).await;
        let changes = Arc::new(self.profile.all_changes());
        // What was collected before a failure is saved, but a failed session starts no profile.
        let is_wanted = read.is_ok() || !changes.sites.is_empty();
        let written = match is_wanted && end.reason != EndReason::NodeLost {
            true => self.save_through_outage(&changes).await,
            false => Ok(None),
        };
        let written = written.map(|version| self.profile.mark_saved(&changes, version));
        self.announce(&end.request_id);
        if matches!(written, Err(Error::DiskFull))
            && self.versions.defer(&self.session, changes).await
        {
            tracing::info!("a profile waits in memory until the disk has room");
        }
        if let Err(error) = written.and(read) {
            record_failure(&self.session, &error, &end.request_id);
        }
    }

    async fn save_through_outage(&self, changes: &Arc<Changes>) -> Result<Option<u32>, Error> {
        let deadline = Instant::now() + DATABASE_TIMEOUT;
        let may_retry = |error: &Error| {
            matches!(error, Error::DatabaseUnavailable)
                && Instant::now() < deadline
                && !self.versions.shutdown.stopping.is_cancelled()
        };
        let delays = ConstantBuilder::new().with_delay(DATABASE_RETRY).without_max_times();
        (|| self.versions.save(&self.session, changes)).retry(delays).when(may_retry).await
    }

    /// Reads contexts side by side, and collects their changes in order. One that fails costs no other.
    async fn read_contexts(
        &self,
        browser: &Browser,
        contexts: &[String],
        depth: ReadScope,
    ) -> Result<(), storage_state::Error> {
        let readings = contexts.iter().map(|context| browser.storage.refresh(context, depth));
        let readings = join_all(readings).await;
        let mut outcome = Ok(());
        for (context, reading) in contexts.iter().zip(readings) {
            let collected = reading.and_then(|left_out| {
                self.session.events.record_left_out(self.profile.mark_reported(&left_out));
                self.profile.collect(&browser.storage, context)
            });
            outcome = outcome.and(collected);
        }
        outcome
    }

    async fn read_for_last_time(
        &self,
        browser: Option<&Browser>,
        reason: EndReason,
    ) -> Result<(), Error> {
        use EndReason::*;
        match reason {
            BrowserCrashed | BrowserUnresponsive | OutOfMemory | ProtocolViolation
            | SandboxFailed => Err(Error::Invalid(
                "the browser had failed, so its last changes were not read".into(),
            )),
            NodeLost => Err(Error::DatabaseUnavailable),
            _ => {
                let browser =
                    browser.ok_or(Error::NotResumed("its browser cannot be read".into()))?;
                tracing::debug!(profile = self.session.spec.profile, "a profile is being saved");
                Ok(self
                    .read_contexts(browser, &self.profile.contexts(), ReadScope::Everything)
                    .await?)
            }
        }
    }

    /// Records a `profile_saved` event, if the session has written since its last.
    fn announce(&self, request_id: &RequestId) {
        if let Some(version) = self.profile.take_unannounced_version() {
            record_saved(&self.session, version, request_id);
        }
    }

    /// Records a failure of a running session's save, unless it has had the same before.
    fn report_failure(&self, error: &Error) {
        if !self.profile.mark_reported(&[error.to_string()]).is_empty() {
            record_failure(&self.session, error, &RequestId::random());
        }
    }
}
