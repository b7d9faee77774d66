//! Takes what a browser has stored out of it, and puts that into another.
//!
//! It goes through CDP and pages' own interfaces, never through Chromium's files, so it works on a
//! running browser, and between versions and backends.

mod fill;
mod model;
mod read;
mod visit;

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::{mpsc, watch};
use tokio_util::task::AbortOnDropHandle;

pub use self::model::{Cookie, SameSite, Storage, Stored, Tab};
pub use self::read::Reading;
use crate::bounded::text;
use crate::link::{Event, Link};
use crate::relay::Role;
use crate::{CallError, Relay};

/// The most that is carried, as JSON. Escaped once more, it still fits in one CDP message.
pub const MAX_BYTES: usize = 32 << 20;
const MAX_ORIGINS: usize = 1000;
const MAX_TABS: usize = 100;
const MAX_URL: usize = 64 << 10;

/// Each tab causes one or two at a time, so only a guest that misbehaves has more.
const MAX_CHORES: usize = 4 * MAX_TABS;

/// How long all of one reading or filling may take.
const PATIENCE: Duration = Duration::from_secs(60);

/// Why storage could not be carried.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// There is too much of it.
    #[error("the browser's storage is over the limit of 32 MiB in 1,000 origins")]
    TooLarge,
    /// The browser took too long.
    #[error("the browser's storage could not be read or written in time")]
    Slow,
    /// The browser's interface to it failed.
    #[error("its storage failed with {0:?}")]
    Script(String),
    /// The browser refused, or has gone.
    #[error(transparent)]
    Browser(#[from] CallError),
}

/// One browser's storage. It must be opened before any page is, to hear of every origin.
pub struct Jar {
    link: Arc<Link>,
    seen: watch::Sender<Seen>,
    /// The tab that an agent has worked in last.
    driven: watch::Receiver<String>,
    /// What it was filled with. An origin that no page has been in since still has that.
    given: OnceLock<Vec<Stored>>,
    /// Commands that are sent from where nothing can wait: a session, a method and its parameters.
    chores: mpsc::Sender<(String, &'static str, Value)>,
    slowness: u32,
    _errands: AbortOnDropHandle<()>,
}

/// What a jar knows that its browser cannot tell another.
#[derive(Serialize, Deserialize)]
pub struct Knowledge {
    /// The ids of the tabs, oldest first.
    order: Vec<String>,
    origins: BTreeSet<String>,
    has_missed_some: bool,
    given: Vec<Stored>,
}

#[derive(Default)]
struct Seen {
    /// Oldest first, in every context.
    tabs: Vec<Open>,
    origins: BTreeSet<String>,
    has_missed_some: bool,
}

#[derive(Clone)]
struct Open {
    id: String,
    url: String,
    context: String,
}

impl Jar {
    /// Starts following which origins the browser's pages are in.
    pub async fn open(relay: &Relay, slowness: u32) -> Result<Self, CallError> {
        let (seen, (chores, mut due)) =
            (watch::Sender::new(Seen::default()), mpsc::channel(MAX_CHORES));
        let (heard, asker) = (seen.clone(), chores.clone());
        let hear = move |event: Event| match event.method.as_str() {
            // Requests are paused only in a tab that the jar has entered an origin with.
            "Fetch.requestPaused" => {
                let headers = [json!({"name": "content-type", "value": "text/html"})];
                let empty = json!({"requestId": text(&event.params["requestId"], 128), "responseCode": 200, "responseHeaders": headers, "body": ""});
                let _ = asker.try_send((event.session, "Fetch.fulfillRequest", empty));
            }
            _ => heard.send_modify(|seen| seen.hear(&event)),
        };
        let link = Arc::new(Link::open(relay, Role::Jar, hear).await?);
        let teller = Arc::clone(&link);
        let _errands = AbortOnDropHandle::new(tokio::spawn(async move {
            while let Some((session, method, params)) = due.recv().await {
                teller.tell(&session, method, params).await;
            }
        }));
        let discover = json!({"discover": true, "filter": [{"type": "page"}, {"type": "iframe"}]});
        link.call("", "Target.setDiscoverTargets", discover).await?;
        Ok(Self {
            link,
            seen,
            driven: relay.driven(),
            given: OnceLock::new(),
            chores,
            slowness,
            _errands,
        })
    }

    /// Every cookie of the default context.
    pub async fn cookies(&self) -> Result<Vec<Cookie>, Error> {
        let mut answer = self.link.call("", "Storage.getCookies", json!({})).await?;
        let all = answer.get_mut("cookies").and_then(Value::as_array_mut).map(std::mem::take);
        Ok(all.into_iter().flatten().filter_map(Cookie::from_cdp).collect())
    }

    /// The ids of the open tabs, oldest first.
    pub fn tab_ids(&self) -> Vec<String> {
        self.seen.borrow().tabs.iter().map(|tab| tab.id.clone()).collect()
    }

    /// The origins that it was filled with.
    pub fn given(&self) -> Vec<Stored> {
        self.given.get().cloned().unwrap_or_default()
    }

    /// For the next jar of the same browser.
    pub fn knowledge(&self) -> Knowledge {
        let (order, seen) = (self.tab_ids(), self.seen.borrow());
        Knowledge {
            order,
            origins: seen.origins.clone(),
            has_missed_some: seen.has_missed_some,
            given: self.given(),
        }
    }

    /// Takes on what the last one knew.
    pub fn inherit(&self, Knowledge { order, origins, has_missed_some, given }: Knowledge) {
        self.given.get_or_init(|| given);
        self.seen.send_modify(|seen| {
            seen.origins.extend(origins);
            seen.has_missed_some |= has_missed_some;
            seen.tabs
                .sort_by_key(|tab| order.iter().position(|id| *id == tab.id).unwrap_or(usize::MAX));
        });
    }

    async fn within<T>(
        &self,
        limit: Duration,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        tokio::time::timeout(limit * self.slowness, work).await.unwrap_or(Err(Error::Slow))
    }
}

impl Seen {
    fn hear(&mut self, Event { method, params, .. }: &Event) {
        if method == "Target.targetDestroyed" {
            return self.tabs.retain(|tab| params["targetId"] != tab.id);
        }
        let info = &params["targetInfo"];
        let (id, url) = (text(&info["targetId"], 128), text(&info["url"], MAX_URL));
        self.note(&url);
        let is_new = method == "Target.targetCreated"
            && info["type"] == "page"
            && self.tabs.len() < 10 * MAX_TABS;
        match self.tabs.iter_mut().find(|tab| tab.id == id) {
            Some(tab) => tab.url = url,
            None if is_new => {
                self.tabs.push(Open { id, url, context: text(&info["browserContextId"], 128) })
            }
            None => {}
        }
    }

    fn note(&mut self, url: &str) {
        let Some(origin) = model::origin_of(url) else { return };
        if self.origins.len() < MAX_ORIGINS {
            self.origins.insert(origin);
        } else {
            self.has_missed_some |= !self.origins.contains(&origin);
        }
    }
}

/// One part's failure costs only that part, unless the browser has gone.
fn excuse<T>(
    outcome: Result<T, Error>,
    what: &str,
    left_out: &mut Vec<String>,
) -> Result<Option<T>, Error> {
    match outcome {
        Err(error @ Error::Browser(CallError::Gone)) => Err(error),
        Err(error) => {
            left_out.push(format!("{what}: {error}"));
            Ok(None)
        }
        Ok(value) => Ok(Some(value)),
    }
}
