//! A session's present browser. A rollback replaces it, and every use of the old one then fails.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use glovebox_api::Error;
use glovebox_api::approvals::ApprovalState;
use glovebox_api::page::{self, CallError, LoadFailure};
use glovebox_browser::page::{Pages, TypedSecrets};
use glovebox_browser::settings::Applied;
use glovebox_browser::storage_state::{self, StorageManager};
use glovebox_browser::{Relay, tabs};
use glovebox_platform::files::Folder;
use glovebox_platform::media::MediaStore;
use tokio::sync::{OnceCell, Semaphore, SetOnce};
use tokio::time::sleep;

use crate::context::SessionContext;
use crate::control::Control;
use crate::end::End;
use crate::events::Position;
use crate::network::ProxyFacts;
use crate::pool::Launched;
use crate::screencast::{Screencast, Video};
use crate::transfers::Transfers;

/// The most CDP connections to one session.
pub const MAX_CLIENTS: usize = 64;

/// What others use of a session's browser. The session's task owns its sandbox.
pub struct Browser {
    pub session: Arc<SessionContext>,
    pub relay: Relay,
    pub storage: StorageManager,
    pub version: tabs::Version,
    /// Has a permit for each CDP client that may still connect.
    pub client_permits: Arc<Semaphore>,
    pub transfers: Transfers,
    pub control: Control,
    pub video: Video,
    /// Set by the session's task, once this browser is reclaimed and that is recorded.
    pub closed: SetOnce<End>,
    /// Made when an agent first looks or acts.
    pages: OnceCell<Pages>,
    _applied_settings: Option<Applied>,
}

impl Browser {
    /// Gives a launched browser to a session, with the generation of the folder that it starts with.
    pub fn new(
        session: &Arc<SessionContext>,
        launched: Launched,
        folder: Folder,
        media: MediaStore,
        max_bitrate: u32,
    ) -> Arc<Self> {
        let Launched { sandbox, relay, download_watcher, download_events, .. } = launched;
        let events = Arc::clone(&session.events);
        relay.observe(move |action| events.record_action(action));
        relay.correct_network_events(ProxyFacts(Arc::clone(&session.routing)));
        if session.spec.profile.is_some() {
            relay.manage_contexts();
        }
        let control = Control::new(relay.clone(), Arc::clone(session));
        let controller = control.watch_controller();
        Arc::new(Self {
            session: Arc::clone(session),
            storage: launched.storage,
            version: launched.version,
            client_permits: Arc::new(Semaphore::new(MAX_CLIENTS)),
            transfers: Transfers::new(
                Arc::clone(session),
                folder,
                &sandbox,
                download_watcher,
                download_events,
                control.subscribe(),
            ),
            video: Video::new(Arc::clone(session), relay.clone(), media, max_bitrate, controller),
            control,
            relay,
            closed: SetOnce::new(),
            pages: OnceCell::new(),
            _applied_settings: launched.applied_settings,
        })
    }

    /// Runs `work`, which fails as soon as this browser is closed or replaced.
    pub async fn while_open<T>(
        &self,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        tokio::select! {
            biased;
            outcome = work => outcome,
            end = self.closed.wait() => Err(Error::Ended(end.reason)),
        }
    }

    /// Runs `work` like [`while_open`](Self::while_open), and replaces its error with the cause where
    /// the session knows that.
    pub async fn call<T, E: BrowserError>(
        &self,
        work: impl Future<Output = Result<T, E>>,
    ) -> Result<T, Error> {
        self.while_open(async {
            match work.await {
                Ok(value) => Ok(value),
                Err(error) => Err(self.explain(error).await),
            }
        })
        .await
    }

    /// Runs `work`, which may load a page. If the load fails, the error says what the proxy met.
    pub async fn load<T>(
        &self,
        work: impl Future<Output = Result<T, page::Error>>,
    ) -> Result<T, Error> {
        let position = self.session.events.position();
        let outcome = self.call(work).await;
        let Err(Error::Page(page::Error::Navigation { failure, mut detail })) = outcome else {
            return outcome;
        };
        let was_unreachable = self.add_proxy_failure(failure, &mut detail, position);
        match self.session.events.denials_since(position).pop() {
            Some(denial) if !was_unreachable && failure == LoadFailure::Refused => {
                Err(Error::Denied(denial.into()))
            }
            _ => Err(page::Error::Navigation { failure, detail }.into()),
        }
    }

    /// Of a destination that could not be reached, the browser knows only that the proxy gave it
    /// nothing. This adds to `detail` what the proxy met, and returns whether there was anything.
    pub fn add_proxy_failure(
        &self,
        failure: LoadFailure,
        detail: &mut String,
        since: Position,
    ) -> bool {
        let cause =
            self.session.events.failure_since(since).filter(|_| failure != LoadFailure::Other);
        let Some(cause) = cause else { return false };
        detail.push_str(&format!(" ({cause})"));
        true
    }

    /// The reader of snapshots and the performer of actions.
    pub async fn pages(&self) -> Result<&Pages, Error> {
        let open = async || {
            let secrets = Arc::new(SessionSecrets(Arc::clone(&self.session)));
            let pages = Pages::open(&self.relay, secrets, self.session.slowness).await?;
            Ok::<_, page::Error>(pages.counting_refs_in(Arc::clone(&self.session.last_ref)))
        };
        self.call(self.pages.get_or_try_init(open)).await
    }

    /// Keeps snapshots and actions told of the requests that wait for approval.
    pub async fn follow_approvals(&self) -> Infallible {
        let mut statuses = self.session.approvals.watch();
        while statuses.changed().await.is_ok() {
            if let Some(pages) = self.pages.get() {
                let statuses = statuses.borrow_and_update();
                let waiting = statuses.iter().filter(|one| one.state == ApprovalState::Waiting);
                pages.set_held_urls(waiting.map(|one| one.url.clone()).collect());
            }
        }
        std::future::pending().await
    }

    /// Waits until no client has used the browser, and its agent has not waited for a person or for an
    /// approval, for `limit`.
    pub async fn idle(&self, limit: Duration) {
        loop {
            let mut approvals = self.session.approvals.watch();
            let since = self.relay.idle_since().zip(self.control.not_waiting_since());
            let idle_for =
                since.map_or(Duration::ZERO, |(used, waited)| used.max(waited).elapsed());
            if idle_for < limit {
                sleep(limit - idle_for).await;
            } else if approvals.borrow().iter().any(|one| one.state == ApprovalState::Waiting) {
                let _ = approvals.changed().await;
                sleep(limit).await;
            } else {
                return;
            }
        }
    }

    /// The screencast, which runs for as long as anyone holds the result.
    pub async fn screencast(&self) -> Result<Arc<Screencast>, Error> {
        let connection = self.call(self.video.connection()).await?;
        self.video.screencast(connection).map_err(|error| Error::Stream(error.to_string()))
    }

    async fn explain(&self, error: impl BrowserError) -> Error {
        if error.is_browser_gone() {
            // A browser that has gone ends its session, and the reason for that is the better error.
            return Error::Ended(self.closed.wait().await.reason);
        }
        let stays_paused = self.relay.is_paused() && self.session.spec.pause_after_s.is_none();
        match error.into() {
            Error::Page(_) if stays_paused => Error::SessionPaused,
            error => error,
        }
    }
}

/// An error of a call to the browser.
pub trait BrowserError: Into<Error> {
    /// Whether the call failed because the browser has gone.
    fn is_browser_gone(&self) -> bool;
}

impl BrowserError for CallError {
    fn is_browser_gone(&self) -> bool {
        matches!(self, Self::Gone)
    }
}

impl BrowserError for page::Error {
    fn is_browser_gone(&self) -> bool {
        matches!(self, Self::Browser(CallError::Gone))
    }
}

impl BrowserError for storage_state::Error {
    fn is_browser_gone(&self) -> bool {
        matches!(self, Self::Browser(CallError::Gone))
    }
}

/// A session's secrets, as actions type them.
struct SessionSecrets(Arc<SessionContext>);

#[async_trait]
impl TypedSecrets for SessionSecrets {
    fn is_placeholder(&self, text: &str) -> bool {
        self.0.secrets.is_placeholder(text)
    }

    async fn reveal(&self, text: &str, origin: &str) -> Result<String, page::Error> {
        // A scope that came later does not count, because a script may be waiting in the page by then.
        let has_scripts = self.0.spec.scopes.permit_evaluate();
        self.0.secrets.reveal(text, origin, has_scripts).await
    }

    fn has_revealed(&self) -> bool {
        self.0.secrets.has_revealed()
    }

    fn mask(&self, text: &mut String) {
        self.0.secrets.mask(text);
    }
}
