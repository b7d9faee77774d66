//! An agent's eyes and hands: snapshots of pages, and actions on them.
//!
//! A reader in an isolated world of each frame (`scripts/`) walks the page and aims at elements.
//! This side stitches frames together, hands out refs, sends real input, and writes the text.

mod act;
mod capture;
mod changes;
mod document;
mod element;
mod error;
mod input;
mod keys;
mod line;
mod locator;
mod logs;
mod markdown;
pub mod model;
mod paging;
mod pictures;
mod secrets;
mod settle;
mod state;
mod tabs;
mod view;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::{Value, json};
use tokio::sync::{Mutex, MutexGuard, watch};
use tokio::time::timeout;

pub(crate) use self::act::complete;
use self::capture::{Capture, Refs};
use self::document::Document;
pub use self::error::Error;
pub use self::line::quote;
pub use self::locator::Locator;
use self::model::{ConsoleMessage, NetworkRequest};
use self::paging::Paged;
pub use self::paging::UNTRUSTED;
pub(crate) use self::pictures::decode;
pub use self::secrets::Keeper;
use self::state::State;
use crate::Relay;
use crate::link::Link;
use crate::relay::Role;

/// How long reading a page may take, and how long a call waits for the one before it.
const READ_TIMEOUT: Duration = Duration::from_secs(30);
const TURN_TIMEOUT: Duration = Duration::from_secs(120);

/// The session's files, as uploads need them.
#[async_trait]
pub trait Uploads: Sync {
    /// Puts a file where the browser can read it, and returns its path there.
    async fn stage(&self, path: &str) -> Result<String, Error>;
}

/// One session's pages.
pub struct Pages {
    relay: Relay,
    link: Link,
    keeper: Arc<dyn Keeper>,
    state: watch::Sender<State>,
    /// Calls take turns, since each depends on what the one before it saw.
    memory: Mutex<Memory>,
    /// Stretches default deadlines, for an emulated machine.
    slowness: u32,
}

/// What is remembered from one call to the next.
#[derive(Default)]
struct Memory {
    /// The tab that the agent has chosen or worked in.
    current: Option<String>,
    /// The reader of each frame, by frame id.
    documents: HashMap<String, Arc<Document>>,
    refs: Refs,
    /// What the agent last saw, which changes are told against.
    seen: Option<Arc<Capture>>,
    /// The last answer that was cut, which its cursor continues.
    paged: Option<Paged>,
    /// Whether the running action has sent its input, so that a dialog is its doing.
    has_acted: bool,
    /// Whether it has more input to send, so that a dialog cuts it short.
    has_more: bool,
}

/// One call's hold on the pages.
struct Turn<'a> {
    pages: &'a Pages,
    memory: MutexGuard<'a, Memory>,
}

impl Pages {
    /// Starts following the browser's tabs. It attaches to none until one is used.
    pub async fn open(
        relay: &Relay,
        keeper: Arc<dyn Keeper>,
        slowness: u32,
    ) -> Result<Self, Error> {
        let state = watch::Sender::new(State::default());
        let (heard, person, masker) = (state.clone(), relay.person(), Arc::clone(&keeper));
        let hear = move |mut event: crate::link::Event| {
            secrets::mask(&*masker, &mut event.params);
            // A chooser that a person opens is theirs to answer.
            if event.method != "Page.fileChooserOpened" || !*person.borrow() {
                heard.send_modify(|state| state.hear(&event));
            }
        };
        let link = Link::open(relay, Role::Service, hear).await?;
        let discover = json!({"discover": true, "filter": [{"type": "page"}]});
        link.call("", "Target.setDiscoverTargets", discover).await?;
        Ok(Self { relay: relay.clone(), link, keeper, state, memory: Mutex::default(), slowness })
    }

    /// Goes on from the refs that `used` has counted, so that none comes to mean another element.
    pub fn counting_refs_in(mut self, used: Arc<AtomicU64>) -> Self {
        self.memory.get_mut().refs.used = used;
        self
    }

    /// What pages have logged, oldest first, and how many older messages were let go.
    pub async fn console(&self) -> Result<(Vec<ConsoleMessage>, u64), Error> {
        self.catch_up().await?;
        Ok(self.state.borrow().logs.console.entries())
    }

    /// What pages have requested, oldest first, and how many older requests were let go.
    pub async fn network(&self) -> Result<(Vec<NetworkRequest>, u64), Error> {
        self.catch_up().await?;
        Ok(self.state.borrow().logs.network.entries())
    }

    /// Attaching has the browser repeat the console messages that it still has.
    async fn catch_up(&self) -> Result<(), Error> {
        let tab = self.turn().await?.tab().await?;
        let ping = self.link.call(&tab.session, "Runtime.getIsolateId", json!({}));
        let _ = self
            .within(Duration::from_secs(1), self.watching(&tab.id, async { Ok(ping.await?) }))
            .await;
        Ok(())
    }

    async fn turn(&self) -> Result<Turn<'_>, Error> {
        let memory = timeout(TURN_TIMEOUT * self.slowness, self.memory.lock()).await;
        Ok(Turn { pages: self, memory: memory.map_err(|_| Error::Busy)? })
    }

    async fn within<T>(
        &self,
        limit: Duration,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let limit = limit * self.slowness;
        timeout(limit, work).await.unwrap_or(Err(Error::Unresponsive(limit)))
    }

    /// Runs `work` unless, or until, the tab can no longer answer.
    async fn watching<T>(
        &self,
        tab: &str,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let mut changes = self.state.subscribe();
        let blocked = async {
            loop {
                if let Some(why) = changes.borrow_and_update().blockage(tab) {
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

impl Turn<'_> {
    async fn call(&self, session: &str, method: &str, params: Value) -> Result<Value, Error> {
        let mut result = self.pages.link.call(session, method, params).await?;
        secrets::mask(&*self.pages.keeper, &mut result);
        Ok(result)
    }
}
