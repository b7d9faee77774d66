//! Takes snapshots of pages, and performs an agent's actions on them.
//!
//! A reader in an isolated world of each frame (`scripts/`) walks the page and aims at elements.
//! This side stitches frames together, hands out refs, sends real input, and writes the text.

mod act;
mod capture;
mod changes;
mod document;
mod element;
mod embedded;
mod exchanges;
mod fitting;
mod har;
mod input;
mod invisible;
mod keys;
mod line;
mod locator;
mod logs;
mod markdown;
mod paging;
mod screenshot;
mod secrets;
mod settle;
mod state;
mod tabs;
mod traffic;
mod unseen;
mod view;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use async_trait::async_trait;
use glovebox_api::page::{ConsoleMessage, Error, NetworkRequest};
use serde_json::{Value, json};
use tokio::sync::{Mutex, MutexGuard, watch};
use tokio::time::timeout;

pub use self::act::complete_url;
use self::capture::{Capture, Refs};
use self::document::Document;
pub use self::element::Point;
pub use self::fitting::largest_scale;
use self::input::InputState;
pub use self::locator::Locator;
use self::paging::Paged;
pub use self::paging::UNTRUSTED;
pub(crate) use self::screenshot::decode;
pub use self::screenshot::{FittedPictures, Screen};
pub use self::secrets::TypedSecrets;
use self::state::{State, TabState};
use crate::Relay;
use crate::cdp::CdpClient;
use crate::relay::{Role, TabList};

/// How long reading a page may take, and how long a call waits for the one before it.
const READ_TIMEOUT: Duration = Duration::from_secs(30);
const LOCK_TIMEOUT: Duration = Duration::from_secs(120);

/// Gives upload actions access to the session's files.
#[async_trait]
pub trait Uploads: Sync {
    /// Puts a file where the browser can read it, and returns its path there.
    async fn stage(&self, path: &str) -> Result<String, Error>;
}

/// Takes snapshots of one session's pages, and acts on them.
pub struct Pages {
    relay: Relay,
    cdp: CdpClient,
    tab_list: watch::Receiver<TabList>,
    typed_secrets: Arc<dyn TypedSecrets>,
    state: watch::Sender<State>,
    /// Calls run one at a time, since each depends on what the one before it saw.
    agent: Mutex<AgentState>,
    /// The factor that stretches default timeouts on an emulated machine.
    slowness: u32,
}

/// What is remembered from one call to the next.
#[derive(Default)]
struct AgentState {
    /// The reader of each frame, by frame id.
    documents: HashMap<String, Arc<Document>>,
    refs: Refs,
    /// The latest reading that the agent has seen any part of.
    seen: Option<Arc<Capture>>,
    /// The latest reading that the agent has seen unfiltered, which changes are compared with.
    baseline: Option<Arc<Capture>>,
    input: InputState,
    /// The size of the viewport when it was last measured, which a dialog prevents.
    screen_size: Point,
    /// What the running actions have to report besides their changes.
    notes: Vec<String>,
    /// What is to be checked once the page has settled after the running action.
    expected: Option<act::Expected>,
    /// The last snapshot that was truncated, which its cursor continues.
    paged: Option<Paged>,
    /// Whether the running action has sent its input, so that a dialog is its doing.
    has_acted: bool,
    /// Whether the action has more input to send, so that a dialog cuts it short.
    has_more: bool,
}

/// One call's exclusive access to the pages.
struct PagesGuard<'a> {
    pages: &'a Pages,
    agent: MutexGuard<'a, AgentState>,
}

impl Pages {
    /// Starts following the browser's tabs. It attaches to none until one is used.
    pub async fn open(
        relay: &Relay,
        typed_secrets: Arc<dyn TypedSecrets>,
        slowness: u32,
    ) -> Result<Self, Error> {
        let state = watch::Sender::new(State::default());
        let event_state = state.clone();
        let person = relay.person();
        let tab_list = relay.tabs();
        let masker = Arc::clone(&typed_secrets);
        let on_event = move |mut event: crate::cdp::Event| {
            invisible::remove_from_event(&mut event);
            secrets::mask(&*masker, &mut event.params);
            // A chooser that a person opens is theirs to answer.
            if event.method != "Page.fileChooserOpened" || !*person.borrow() {
                event_state.send_modify(|state| {
                    state.on_event(&event);
                    // The tabs that are already open are announced in no particular order.
                    if event.method == "Target.targetCreated" {
                        let order = tab_list.borrow();
                        state.tabs.sort_by_cached_key(|tab| order.position(&tab.id));
                    }
                });
            }
        };
        let cdp = CdpClient::open(relay, Role::Service, on_event).await?;
        let discover = json!({"discover": true, "filter": [{"type": "page"}]});
        cdp.call("", "Target.setDiscoverTargets", discover).await?;
        // These events tell which tabs were opened only to download something.
        cdp.notify("", "Browser.setDownloadBehavior", json!({"eventsEnabled": true})).await;
        Ok(Self {
            relay: relay.clone(),
            cdp,
            tab_list: relay.tabs(),
            typed_secrets,
            state,
            agent: Mutex::default(),
            slowness,
        })
    }

    /// Continues from the refs that `used` has counted, so that none comes to mean another element.
    pub fn counting_refs_in(mut self, used: Arc<AtomicU64>) -> Self {
        self.agent.get_mut().refs.used = used;
        self
    }

    /// Notes which requests the proxy holds for approval, so that no call waits for them in silence.
    pub fn set_held_urls(&self, urls: Vec<String>) {
        self.state.send_modify(|state| state.held_urls = urls);
    }

    /// Returns what pages have logged, oldest first, and how many older messages were let go.
    pub async fn console(&self) -> Result<(Vec<ConsoleMessage>, u64), Error> {
        self.catch_up().await?;
        Ok(self.state.borrow().console.entries())
    }

    /// Returns what pages have requested, oldest first, and how many older requests were let go.
    pub async fn network(&self) -> Result<(Vec<NetworkRequest>, u64), Error> {
        self.catch_up().await?;
        Ok(self.state.borrow().traffic.summaries())
    }

    /// Attaching has the browser repeat the console messages that it still has.
    async fn catch_up(&self) -> Result<(), Error> {
        let tab = self.lock().await?.tab().await?;
        let ping = self.cdp.call(&tab.session, "Runtime.getIsolateId", json!({}));
        let _ = self.in_tab(&tab.id, Duration::from_secs(1), async { Ok(ping.await?) }).await;
        Ok(())
    }

    fn update_tab(&self, id: &str, change: impl FnOnce(&mut TabState)) {
        self.state.send_modify(|state| state.tab_mut(id).map(change).unwrap_or_default());
    }

    async fn lock(&self) -> Result<PagesGuard<'_>, Error> {
        let agent = timeout(LOCK_TIMEOUT * self.slowness, self.agent.lock()).await;
        Ok(PagesGuard { pages: self, agent: agent.map_err(|_| Error::Busy)? })
    }

    async fn within<T>(
        &self,
        limit: Duration,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let limit = limit * self.slowness;
        timeout(limit, work).await.unwrap_or(Err(Error::Unresponsive(limit)))
    }

    /// Runs `work` in a tab, for as long as that can answer and at most for `limit`.
    async fn in_tab<T>(
        &self,
        tab: &str,
        limit: Duration,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let limit = limit * self.slowness;
        let outcome = timeout(limit, self.unless_blocked(tab, work)).await;
        outcome.unwrap_or_else(|_| Err(self.state.borrow().explain_silence(tab, limit)))
    }

    /// Runs `work` unless, or until, the tab can no longer answer.
    async fn unless_blocked<T>(
        &self,
        tab: &str,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let mut changes = self.state.subscribe();
        let blocked = async {
            loop {
                if let Some(why) = changes.borrow_and_update().blocking_error(tab) {
                    return why;
                }
                let _ = changes.changed().await;
            }
        };
        tokio::select! {
            biased;
            why = blocked => Err(why),
            outcome = work => outcome,
        }
    }
}

impl PagesGuard<'_> {
    async fn call(&self, session: &str, method: &str, params: Value) -> Result<Value, Error> {
        let mut result = self.pages.cdp.call(session, method, params).await?;
        invisible::remove_from_result(method, &mut result);
        secrets::mask(&*self.pages.typed_secrets, &mut result);
        Ok(result)
    }
}

/// Returns `value`, or an error that names the argument if it is out of range.
fn check_range<T: PartialOrd + std::fmt::Display>(
    name: &str,
    value: T,
    low: T,
    high: T,
) -> Result<T, Error> {
    match low <= value && value <= high {
        true => Ok(value),
        false => Err(Error::Invalid(format!("{name} must be from {low} to {high}, not {value}"))),
    }
}
