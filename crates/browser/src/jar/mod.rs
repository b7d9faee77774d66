//! Takes what a browser has stored out of it, and puts that into another.
//!
//! It goes through CDP and pages' own interfaces, never through Chromium's files, so it works on a
//! running browser, and between versions and backends.

mod context;
mod cookies;
mod fill;
mod json_list;
mod knowledge;
mod model;
mod read;
mod reopen;
mod site;
mod tracker;
mod visit;

use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use tokio::sync::{mpsc, watch};
use tokio_util::task::AbortOnDropHandle;

use self::context::ContextState;
pub use self::knowledge::Knowledge;
pub use self::model::{Cookie, JsonList, SameSite, Storage, Stored, Tab, origin_of};
pub use self::read::{Depth, Reading};
use self::tracker::Tracker;
use self::visit::Visit;
use crate::bounded::text;
use crate::link::{Event, Link};
use crate::relay::Role;
pub use crate::relay::{ContextRequest, Ticket};
use crate::{CallError, Relay};

/// The most that is carried, as JSON. Escaped once more, it still fits in one CDP message.
pub const MAX_BYTES: usize = 32 << 20;

/// The most origins that are carried.
pub const MAX_ORIGINS: usize = 1000;

const MAX_TABS: usize = 100;

/// Stands for the default context wherever a context's id is wanted.
pub const DEFAULT_CONTEXT: &str = "";

/// Each tab causes one or two at a time, so only a guest that misbehaves has more.
const MAX_CHORES: usize = 4 * MAX_TABS;

/// How long all of one reading or filling may take.
const PATIENCE: Duration = Duration::from_secs(60);

/// How long reading or writing one origin may take.
const ORIGIN_TIMEOUT: Duration = Duration::from_secs(20);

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
    tracker: watch::Sender<Tracker>,
    /// The tab that an agent has worked in last.
    driven: watch::Receiver<String>,
    /// Commands that are sent from where nothing can wait: a session, a method and its parameters.
    chores: mpsc::Sender<(String, &'static str, Value)>,
    /// The helper tab that [keeps the window open](Self::keep_window_open).
    anchor: OnceLock<Visit>,
    slowness: u32,
    _errands: AbortOnDropHandle<()>,
}

impl Jar {
    /// Starts following which origins the browser's pages are in.
    pub async fn open(relay: &Relay, slowness: u32) -> Result<Self, CallError> {
        let tracker = watch::Sender::new(Tracker::new());
        let (chores, mut due) = mpsc::channel(MAX_CHORES);
        let listener = tracker.clone();
        let asker = chores.clone();
        let hear = move |event: Event| match event.method.as_str() {
            // Requests are paused only in a tab that the jar has entered an origin with.
            "Fetch.requestPaused" => {
                let headers = [json!({"name": "content-type", "value": "text/html"})];
                let empty = json!({"requestId": text(&event.params["requestId"], 128), "responseCode": 200, "responseHeaders": headers, "body": ""});
                let _ = asker.try_send((event.session, "Fetch.fulfillRequest", empty));
            }
            _ => listener.send_modify(|tracker| tracker.hear(&event)),
        };
        let link = Arc::new(Link::open(relay, Role::Jar, hear).await?);
        let teller = Arc::clone(&link);
        let _errands = AbortOnDropHandle::new(tokio::spawn(async move {
            while let Some((session, method, params)) = due.recv().await {
                teller.tell(&session, method, params).await;
            }
        }));
        let driven = relay.driven();
        let jar =
            Self { link, tracker, driven, chores, anchor: OnceLock::new(), slowness, _errands };
        jar.start_tracking(relay).await?;
        Ok(jar)
    }

    async fn start_tracking(&self, relay: &Relay) -> Result<(), CallError> {
        let contexts = self.link.call("", "Target.getBrowserContexts", json!({})).await?;
        self.tracker.send_modify(|tracker| {
            let others = contexts["browserContextIds"].as_array().into_iter().flatten();
            tracker.earlier_ids = others.map(|id| text(id, 128)).collect();
            tracker.default_id = contexts.get("defaultBrowserContextId").map(|id| text(id, 128));
        });
        // A frame of its page's own site is no target, so only its page's clients hear of it.
        let tracker = self.tracker.clone();
        relay.observe_frames(Box::new(move |target, event| {
            if let Some(origin) = navigated_origin(event) {
                tracker.send_modify(|tracker| tracker.note_frame(target, origin));
            }
        }));
        // The relay recognizes a helper tab by the announcements of its `tab` and `other` targets.
        let filter = ["page", "iframe", "tab", "other"].map(|kind| json!({"type": kind}));
        let discover = json!({"discover": true, "filter": filter});
        self.link.call("", "Target.setDiscoverTargets", discover).await.map(drop)
    }

    /// The ids of the open tabs, oldest first.
    pub fn tab_ids(&self) -> Vec<String> {
        self.tracker.borrow().tabs.iter().map(|tab| tab.id.clone()).collect()
    }

    /// A context's storage as it was last read, with what the browser did not take of it.
    pub fn storage(&self, context: &str) -> Option<Storage> {
        self.tracker.borrow().contexts.get(context).map(ContextState::storage)
    }

    /// A number that changes whenever that does.
    pub fn revision(&self, context: &str) -> Option<u64> {
        self.tracker.borrow().contexts.get(context).map(|state| state.revision)
    }

    fn track<T>(&self, change: impl FnOnce(&mut Tracker) -> T) -> T {
        let mut outcome = None;
        self.tracker.send_modify(|tracker| outcome = Some(change(tracker)));
        outcome.expect("send_modify calls its closure")
    }

    /// Fails if the context has been disposed of.
    fn with_context<T>(
        &self,
        context: &str,
        change: impl FnOnce(&mut ContextState) -> T,
    ) -> Result<T, Error> {
        let outcome = self.track(|tracker| tracker.contexts.get_mut(context).map(change));
        outcome.ok_or_else(|| CallError::Refused("its context has closed".into()).into())
    }

    async fn within<T>(
        &self,
        limit: Duration,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        tokio::time::timeout(limit * self.slowness, work).await.unwrap_or(Err(Error::Slow))
    }
}

/// Adds `context` to the parameters of a command, unless it is the default one.
fn in_context(context: &str, mut params: Value) -> Value {
    if context != DEFAULT_CONTEXT {
        params["browserContextId"] = context.into();
    }
    params
}

/// The frame's origin in a `Page.frameNavigated` event, found without parsing its long URL.
fn navigated_origin(event: &[u8]) -> Option<&str> {
    const KEY: &[u8] = b"\"securityOrigin\":\"";
    let rest = &event[memchr::memmem::find(event, KEY)? + KEY.len()..];
    let length = rest.iter().take(300).position(|byte| *byte == b'"')?;
    str::from_utf8(&rest[..length]).ok()
}

fn seconds_since_epoch() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()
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
