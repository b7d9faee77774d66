//! Decides when a session saves its profile: at intervals, before a pause or a rollback, and at its
//! end.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use glovebox_browser::jar::{self, DEFAULT_CONTEXT, Depth, Storage};
use tokio::sync::RwLockWriteGuard;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::session_profile::{Changes, Progress, SessionProfile};
use crate::model::{EndReason, Happening};
use crate::service::Inner;
use crate::session::{End, Lasting, Live};
use crate::{Error, RequestId};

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

impl Inner {
    /// Serves clients' contexts and saves at intervals. It never returns, and is safe to cancel.
    pub async fn keep_profile(&self, live: &Live, profile: &SessionProfile) {
        if !live.facts.save_profile {
            return self.serve_contexts(live, profile).await;
        }
        let cookies = async {
            let mut due = Instant::now() + COOKIE_INTERVAL;
            loop {
                sleep_until(due).await;
                due = Instant::now() + COOKIE_INTERVAL;
                self.save_periodically(live, profile, Depth::Cookies).await;
            }
        };
        let storage = async {
            let mut rest = MIN_STORAGE_INTERVAL;
            loop {
                sleep(rest).await;
                let took = self.save_periodically(live, profile, Depth::Changes).await;
                rest =
                    (took * STORAGE_REST_FACTOR).clamp(MIN_STORAGE_INTERVAL, MAX_STORAGE_INTERVAL);
            }
        };
        tokio::join!(cookies, storage, self.serve_contexts(live, profile));
    }

    /// Returns how long it took. A paused browser is left alone, and a pause interrupts it.
    async fn save_periodically(
        &self,
        live: &Live,
        profile: &SessionProfile,
        depth: Depth,
    ) -> Duration {
        let began = Instant::now();
        let pause_wanted = profile.pause_wanted.notified();
        let Ok(_in_use) = profile.browser_use.try_read() else { return Duration::ZERO };
        let save = async {
            if !live.relay.is_paused() {
                // The next reading makes up for any other failure, and the last one reports it.
                if let Err(error @ jar::Error::TooLarge) =
                    read_contexts(live, profile, &profile.contexts(), depth).await
                {
                    report_failure(live, profile, &error.into());
                }
            }
            let is_resting = profile.saving.lock().await.is_some_and(|end| Instant::now() < end);
            if !is_resting {
                self.save_unsaved(live, profile).await;
            }
        };
        tokio::select! {
            () = save => {}
            () = pause_wanted => {}
        }
        began.elapsed()
    }

    /// Saves what has been collected. If that fails, it stays for a later save.
    pub(super) async fn save_unsaved(&self, live: &Live, profile: &SessionProfile) {
        let mut rest_until = profile.saving.lock().await;
        let Some(changes) = profile.unsaved_changes().map(Arc::new) else { return };
        let outcome = match self.check_lease() {
            Ok(()) => self.write_changes(live, &changes).await,
            Err(error) => Err(error),
        };
        match outcome {
            Ok(written) => {
                *rest_until = None;
                profile.mark_saved(&changes, written);
                // An event for every save would soon use up the session's events.
                if !changes.has_saved_before {
                    announce(live, profile, &RequestId::random());
                }
            }
            Err(error) => {
                if !matches!(error, Error::DatabaseUnavailable) {
                    *rest_until = Some(Instant::now() + FAILURE_REST);
                }
                report_failure(live, profile, &error);
            }
        }
    }

    /// Saves the latest changes, since a paused browser cannot be read and may never run again.
    /// Nothing uses the browser's storage while the guard is held.
    pub async fn save_before_pause<'a>(
        &self,
        live: &Live,
        profile: &'a SessionProfile,
    ) -> RwLockWriteGuard<'a, ()> {
        profile.pause_wanted.notify_waiters();
        let guard = profile.browser_use.write().await;
        let limit = PAUSE_TIMEOUT * live.slowness;
        let contexts = profile.contexts();
        // Cookies come first, so that a page which does not answer cannot cost them.
        for depth in [Depth::Cookies, Depth::Changes] {
            let _ = timeout(limit, read_contexts(live, profile, &contexts, depth)).await;
        }
        let _ = timeout(PAUSE_TIMEOUT, self.save_unsaved(live, profile)).await;
        guard
    }

    /// Saves the contexts that clients have made, which end with the old browser. The default
    /// context goes on as the checkpoint has it, and that is then saved like any other change.
    pub async fn save_before_rollback(&self, live: &Live, profile: &SessionProfile) {
        let mut contexts = profile.contexts();
        contexts.retain(|context| context != DEFAULT_CONTEXT);
        if let Err(error) = read_contexts(live, profile, &contexts, Depth::Everything).await {
            report_failure(live, profile, &error.into());
        }
        profile.change_browser();
    }

    /// Makes a session's last save. Whatever goes wrong, the profile keeps what was saved before,
    /// and the session has an event.
    pub async fn save_profile(&self, live: &Live, profile: &SessionProfile, end: &End) {
        let read = read_for_last_time(live, profile, end.reason).await;
        let changes = Arc::new(profile.all_changes());
        // What was collected before a failure is saved, but a failed session starts no profile.
        let is_wanted = read.is_ok() || !changes.sites.is_empty();
        let written = match is_wanted && end.reason != EndReason::NodeLost {
            true => self.write_patiently(live, &changes).await,
            false => Ok(None),
        };
        let written = written.map(|version| profile.mark_saved(&changes, version));
        announce(live, profile, &end.request_id);
        if let Err(error) = written.and(read) {
            record_failure(live, &error, &end.request_id);
        }
    }

    async fn write_patiently(
        &self,
        live: &Live,
        changes: &Arc<Changes>,
    ) -> Result<Option<u32>, Error> {
        let began = Instant::now();
        loop {
            match self.write_changes(live, changes).await {
                Err(Error::DatabaseUnavailable)
                    if began.elapsed() < DATABASE_TIMEOUT && !self.stopping.is_cancelled() =>
                {
                    sleep(DATABASE_RETRY).await
                }
                outcome => return outcome,
            }
        }
    }

    /// The profile of a session that an earlier server has paused on disk.
    pub async fn recall_profile(
        &self,
        lasting: &Lasting,
        progress: Option<Progress>,
        baseline: Option<Storage>,
    ) -> Option<SessionProfile> {
        let name = lasting.facts.profile.as_ref()?;
        // An older server has stored only the baseline, and none for a profile that is only read.
        let progress = match progress.or_else(|| baseline.clone().map(Progress::new)) {
            Some(progress) => progress,
            None => {
                let version = lasting.facts.profile_version;
                let found = self.profile(&lasting.tenant.name, name, version).await.ok().flatten();
                if found.is_none() {
                    let detail = "new contexts start empty, as the profile cannot be loaded again";
                    lasting.journal.left_behind(vec![detail.into()]);
                }
                Progress::new(found.map(|(_, storage)| storage).unwrap_or_default())
            }
        };
        Some(SessionProfile::new(progress, baseline))
    }
}

/// Reads contexts side by side, and collects their changes in order. One that fails costs no other.
pub(super) async fn read_contexts(
    live: &Live,
    profile: &SessionProfile,
    contexts: &[String],
    depth: Depth,
) -> Result<(), jar::Error> {
    let readings = join_all(contexts.iter().map(|context| live.jar.refresh(context, depth))).await;
    let mut outcome = Ok(());
    for (context, reading) in contexts.iter().zip(readings) {
        let collected = reading.and_then(|left_out| {
            live.journal.left_behind(profile.mark_reported(&left_out));
            profile.collect(&live.jar, context)
        });
        outcome = outcome.and(collected);
    }
    outcome
}

async fn read_for_last_time(
    live: &Live,
    profile: &SessionProfile,
    reason: EndReason,
) -> Result<(), Error> {
    use EndReason::*;
    match reason {
        BrowserCrashed | BrowserUnresponsive | OutOfMemory | ProtocolViolation | SandboxFailed => {
            Err(Error::Invalid("the browser had failed, so its last changes were not read".into()))
        }
        NodeLost => Err(Error::DatabaseUnavailable),
        _ if live.relay.is_paused() => Err(Error::NotResumed("its browser cannot be read".into())),
        _ => {
            tracing::debug!(profile = live.facts.profile, "a profile is being saved");
            Ok(read_contexts(live, profile, &profile.contexts(), Depth::Everything).await?)
        }
    }
}

/// Records a `profile_saved` event, if the session has written since its last.
fn announce(live: &Live, profile: &SessionProfile, request_id: &RequestId) {
    if let Some(version) = profile.take_unannounced_version() {
        let name = live.facts.profile.clone().unwrap_or_default();
        let request_id = request_id.to_string();
        live.journal.record(&Happening::ProfileSaved { name, version, request_id });
    }
}

/// Records a failure of a running session's save, unless it has had the same before.
pub(super) fn report_failure(live: &Live, profile: &SessionProfile, error: &Error) {
    if !profile.mark_reported(&[error.to_string()]).is_empty() {
        record_failure(live, error, &RequestId::random());
    }
}

fn record_failure(live: &Live, error: &Error, request_id: &RequestId) {
    let name = live.facts.profile.clone().unwrap_or_default();
    let request_id = request_id.to_string();
    tracing::warn!(request_id, profile = name, ?error, "a profile was not saved");
    let rule = error.rule().map(Into::into);
    let detail = error.to_string();
    live.journal.record(&Happening::ProfileNotSaved { name, rule, detail, request_id });
}
