//! A session as the pause loop sees it: how it pauses and resumes, and how it does its jobs.

use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use async_trait::async_trait;
use glovebox_api::{EndReason, Error, EventKind, RequestId};
use glovebox_browser::RelayState;
use glovebox_browser::storage_state::{ResumeState, Storage};
use glovebox_egress::{Authority, SealedCookie, StoredAuthority};
use glovebox_platform::audit::{Meter, Record};
use glovebox_platform::clock;
use glovebox_platform::lifecycle::{Announcement, Workload};
use glovebox_platform::paused::PausedRecord;
use glovebox_platform::stored::Format;
use glovebox_policy::scope::Scopes;
use glovebox_sandbox::{ResourceLimits, Sandbox};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::OwnedRwLockWriteGuard;
use tokio::time::{sleep, timeout};

use super::rollback::{Replacement, prepare_rollback};
use super::services::TaskServices;
use crate::browser::Browser;
use crate::checkpoints::reopen_tabs;
use crate::control::ControlState;
use crate::end::End;
use crate::handle::{Job, Reply, SessionHandle};
use crate::profiles::{ProfileProgress, ProfileSaver};
use crate::sealing;
use crate::stored::StoredSpec;

/// A session's sandbox, and what goes with it from one browser to the next.
pub struct SessionWorkload {
    pub services: Arc<TaskServices>,
    pub handle: SessionHandle,
    pub sandbox: Arc<dyn Sandbox>,
    /// The proxy's authority that the sandbox trusts, which may be an earlier server's.
    pub authority: Option<Arc<Authority>>,
    pub meter: Meter,
    /// The saver of the session's profile, if it has one.
    pub saver: Option<ProfileSaver>,
    /// The way back to the browser, while the session is detached.
    pub detached: Mutex<Option<DetachedBrowser>>,
}

/// What it takes to connect to the browser of a session that an earlier server has paused.
pub struct DetachedBrowser {
    pub cdp_sessions: Vec<String>,
    pub relay: RelayState,
    pub storage: ResumeState,
}

/// What the host knows of a session that its browser does not. It is stored while the session is on
/// disk, because a restart loses the host's side.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StoredHostState {
    Session {
        #[serde(rename = "facts")]
        spec: StoredSpec,
        #[serde(rename = "shape")]
        resources: ResourceLimits,
        /// What the default context's changes are measured from, if the profile is to be saved.
        baseline: Option<Storage>,
        /// Format 1 does not have this.
        #[serde(default)]
        profile: Option<ProfileProgress>,
        #[serde(rename = "jar")]
        storage: ResumeState,
        cdp_sessions: Vec<String>,
        #[serde(default)]
        relay: RelayState,
        authority: Option<StoredAuthority>,
        #[serde(default)]
        unread_notes: Vec<String>,
        #[serde(rename = "refs")]
        last_ref: u64,
        typed_secrets: Vec<(String, String)>,
        /// The scopes as they were at the pause. `spec` has those of the session's start.
        #[serde(default)]
        scopes: Scopes,
        #[serde(default)]
        sealed_cookies: Vec<SealedCookie>,
        #[serde(rename = "is_leashed")]
        ends_with_connection: bool,
    },
}

/// Keeps the browser's storage from being read until the browser is paused.
pub struct PauseGuard {
    _profile: Option<OwnedRwLockWriteGuard<()>>,
    /// The CDP sessions that were attached before the pause.
    cdp_sessions: Vec<String>,
}

/// Makes the pause loop return, so that the task can finish a rollback.
pub struct RolledBack {
    pub replacement: Box<Replacement>,
    pub reply: Reply<()>,
}

#[async_trait]
impl Workload for SessionWorkload {
    type Instance = Arc<Browser>;
    type Job = Job;
    type JobExit = RolledBack;
    type PauseGuard = PauseGuard;

    fn sandbox(&self) -> &dyn Sandbox {
        &*self.sandbox
    }

    async fn idle(&self, browser: &Arc<Browser>) {
        let Some(limit) = self.pause_after() else { return pending().await };
        loop {
            browser.idle(limit).await;
            if browser.control.if_unattended(|state| is_left_alone(browser, state)).unwrap_or(false)
            {
                return;
            }
            let _ = browser.control.subscribe().wait_for(|state| state.viewer_count() == 0).await;
            sleep(limit).await;
        }
    }

    async fn needed(&self, browser: &Arc<Browser>) {
        match self.pause_after() {
            Some(_) => browser.relay.resume_requested().await,
            None => pending().await,
        }
    }

    async fn prepare_pause(
        &self,
        browser: &Arc<Browser>,
        is_automatic: bool,
    ) -> Result<Option<PauseGuard>, Error> {
        browser.video.refresh_thumbnail().await;
        // Catching up counts as a use, and an idle session has nothing to catch up with.
        if !is_automatic {
            browser.transfers.catch_up().await;
        }
        let profile = match &self.saver {
            Some(saver) => Some(saver.save_before_pause(browser).await),
            None => None,
        };
        let guard = PauseGuard { _profile: profile, cdp_sessions: browser.relay.sessions() };
        let Some(limit) = self.pause_after().filter(|_| is_automatic) else {
            browser.control.if_unattended(|_| browser.relay.set_paused(true))?;
            return Ok(Some(guard));
        };
        let pause = |state: &ControlState| {
            is_left_alone(browser, state) && browser.relay.pause_if_idle(limit)
        };
        Ok(browser.control.if_unattended(pause).unwrap_or(false).then_some(guard))
    }

    async fn pause(
        &self,
        browser: &Arc<Browser>,
        guard: &mut PauseGuard,
    ) -> Result<Option<PausedRecord>, glovebox_sandbox::Error> {
        let Some(snapshot) = self.sandbox.pause().await? else { return Ok(None) };
        let session = &browser.session;
        let profile = self.saver.as_ref().map(|saver| &saver.profile);
        let scopes = Scopes::clone(&session.scope.current());
        let format = Format::for_session(&scopes, &session.spec.network);
        let state = StoredHostState::Session {
            spec: session.spec.clone().into(),
            resources: session.resources,
            baseline: profile.and_then(|profile| profile.default_baseline()),
            profile: profile.map(|profile| profile.progress()),
            storage: browser.storage.resume_state(),
            cdp_sessions: guard.cdp_sessions.drain(..).chain(browser.relay.sessions()).collect(),
            relay: browser.relay.state(),
            authority: self.authority.clone().map(StoredAuthority),
            unread_notes: session.notes.unread(),
            last_ref: session.last_ref.load(Relaxed),
            typed_secrets: session.secrets.typed_values(),
            scopes,
            sealed_cookies: session.sealed.iter().flat_map(|sealed| sealed.export()).collect(),
            ends_with_connection: session.owning_connections.load(Relaxed) > 0,
        };
        Ok(Some(PausedRecord::new(format, snapshot, session.audit().subject(), &state)))
    }

    fn unpause(&self, browser: &Arc<Browser>) {
        browser.relay.set_paused(false);
    }

    async fn reattach(&self) -> Result<Arc<Browser>, Error> {
        let limit = self.services.pool.settings().browsers.start_timeout;
        let late =
            Error::NotResumed("its browser did not answer (sessions.start_timeout_s)".into());
        timeout(limit, self.reconnect()).await.unwrap_or(Err(late)).inspect_err(|error| {
            self.handle
                .lifecycle
                .request_end(End::new(EndReason::SandboxFailed, error.to_string()));
        })
    }

    async fn announce(&self, change: Announcement<'_>) {
        let Announcement { is_paused, is_on_disk: on_disk, by, request_id } = change;
        let session = &self.handle.context;
        // The next server would not have the curve, so it is recorded now.
        let usage = on_disk.then(|| self.meter.curve());
        let record =
            if is_paused { Record::SessionPaused { usage } } else { Record::SessionResumed };
        let audit = by.cloned().unwrap_or_else(|| session.audit().by(None));
        audit.record(request_id, record).write_or_enqueue().await;
        self.services.records.set_paused(&session.id, is_paused).await;
        tracing::info!(%request_id, on_disk, "session {}", if is_paused { "paused" } else { "resumed" });
        let request_id = request_id.to_string();
        session.events.record(&match is_paused {
            true => EventKind::SessionPaused { on_disk, request_id },
            false => EventKind::SessionResumed { request_id },
        });
    }

    fn report_failure(&self, error: &Error, request_id: &RequestId) {
        self.handle.context.events.record(&EventKind::PauseFailed {
            rule: error.rule().map(Into::into),
            detail: error.to_string(),
            request_id: request_id.to_string(),
        });
    }

    async fn run_job(&self, browser: &Arc<Browser>, job: Job) -> Option<RolledBack> {
        match job {
            Job::Checkpoint { name, origin, reply } => {
                let _ = reply.send(self.services.checkpoints.take(browser, name, &origin).await);
            }
            Job::ReopenTabs { tabs, reply } => {
                let _ = reply.send(reopen_tabs(browser, &tabs).await);
            }
            Job::RollBack { checkpoint_id, origin, reply } => {
                match prepare_rollback(&self.services, browser, &checkpoint_id, origin).await {
                    Ok(replacement) => {
                        return Some(RolledBack { replacement: replacement.into(), reply });
                    }
                    Err(error) => _ = reply.send(Err(error)),
                }
            }
        }
        None
    }
}

impl SessionWorkload {
    fn pause_after(&self) -> Option<Duration> {
        self.handle.context.spec.pause_after_s.map(clock::seconds)
    }

    async fn reconnect(&self) -> Result<Arc<Browser>, Error> {
        let session = &self.handle.context;
        let detached = self.detached.lock().take();
        let detached = detached.ok_or(Error::NotResumed("its browser is gone".into()))?;
        let launched = self
            .services
            .pool
            .reconnect(&self.sandbox, &session.spec, &detached.cdp_sessions, detached.relay)
            .await?;
        sealing::apply(session.sealed.as_ref(), &launched.storage);
        launched.storage.restore(detached.storage).await?;
        Ok(self.services.new_browser(session, launched, self.services.files.open(&session.id)))
    }
}

/// Whether nothing goes on in a browser but its pages.
fn is_left_alone(browser: &Browser, control: &ControlState) -> bool {
    control.viewer_count() == 0 && !browser.transfers.is_downloading()
}
