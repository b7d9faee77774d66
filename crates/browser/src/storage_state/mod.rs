//! Reads a browser's cookies, localStorage and IndexedDB, and loads them into another browser.
//!
//! It goes through CDP and pages' own interfaces, never through Chromium's files, so it works on a
//! running browser, and between versions and backends.

mod attached;
mod context;
mod cookies;
mod json_list;
mod load;
mod model;
mod read;
mod reopen;
mod resume_state;
mod site;
mod tracker;

use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use glovebox_api::page::CallError;
use serde_json::{Value, json};
use tokio::sync::{mpsc, watch};
use tokio_util::task::AbortOnDropHandle;

use self::attached::AttachedTarget;
use self::context::ContextState;
pub use self::model::{Cookie, JsonList, OriginStorage, SameSite, SavedTab, Storage, origin_of};
pub use self::read::{BrowserState, NamedSite, ReadScope};
pub use self::resume_state::ResumeState;
use self::tracker::Tracker;
use crate::Relay;
use crate::bounded::text;
use crate::cdp::{CdpClient, Event};
pub use crate::relay::{ContextRequest, Ticket};
use crate::relay::{Role, TabList};

/// The largest storage state, in bytes of JSON. Escaped once more, it still fits in one CDP
/// message.
pub const MAX_BYTES: usize = 32 << 20;

/// The most origins in a storage state.
pub const MAX_ORIGINS: usize = 1000;

const MAX_TABS: usize = 100;

/// This id stands for the default context wherever a context's id is expected.
pub const DEFAULT_CONTEXT: &str = "";

/// Each tab queues one or two commands at a time, so only a guest that misbehaves reaches this
/// limit.
const MAX_QUEUED_COMMANDS: usize = 4 * MAX_TABS;

/// How long reading or loading a whole context may take.
const TRANSFER_TIMEOUT: Duration = Duration::from_secs(60);

/// How long reading or writing one origin may take.
const ORIGIN_TIMEOUT: Duration = Duration::from_secs(20);

/// Why storage could not be read or loaded.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The storage is over the size limit.
    #[error("the browser's storage is over the limit of 32 MiB in 1,000 origins")]
    TooLarge,
    /// The browser took too long.
    #[error("the browser's storage could not be read or written in time")]
    TimedOut,
    /// A storage API of the browser's threw this error.
    #[error("its storage failed with {0:?}")]
    Script(String),
    /// The browser refused, or has gone.
    #[error(transparent)]
    Browser(#[from] CallError),
}

impl From<Error> for glovebox_api::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::TooLarge => Self::StateTooLarge(error.to_string()),
            _ => Self::StateFailed(error.to_string()),
        }
    }
}

/// Stands between stored cookies and the browser, which must not see the values of some.
pub trait CookieSeal: Send + Sync {
    /// Returns a stored cookie as the browser gets it.
    fn seal(&self, cookie: Cookie) -> Cookie;

    /// Returns one of the browser's cookies as it is stored.
    fn unseal(&self, cookie: Cookie) -> Cookie;
}

/// Reads and loads one browser's storage. It must be opened before any page is, so that it sees
/// every origin.
pub struct StorageManager {
    cdp: Arc<CdpClient>,
    tracker: watch::Sender<Tracker>,
    tab_list: watch::Receiver<TabList>,
    /// The queue for commands from code that cannot wait, such as event handlers and `Drop`.
    command_queue: mpsc::Sender<QueuedCommand>,
    /// The helper tab that [keeps the window open](Self::keep_window_open).
    anchor: OnceLock<AttachedTarget>,
    seal: OnceLock<Box<dyn CookieSeal>>,
    slowness: u32,
    _sender_task: AbortOnDropHandle<()>,
}

struct QueuedCommand {
    session: String,
    method: &'static str,
    params: Value,
}

impl StorageManager {
    /// Starts tracking which origins the browser's pages visit.
    pub async fn open(relay: &Relay, slowness: u32) -> Result<Self, CallError> {
        let tracker = watch::Sender::new(Tracker::new());
        let (command_queue, mut due) = mpsc::channel(MAX_QUEUED_COMMANDS);
        let listener = tracker.clone();
        let event_queue = command_queue.clone();
        let on_event = move |event: Event| match event.method.as_str() {
            // Requests are paused only in a tab that this manager has pointed at an origin.
            "Fetch.requestPaused" => {
                let headers = [json!({"name": "content-type", "value": "text/html"})];
                let empty = json!({"requestId": text(&event.params["requestId"], 128), "responseCode": 200, "responseHeaders": headers, "body": ""});
                let method = "Fetch.fulfillRequest";
                let _ = event_queue.try_send(QueuedCommand {
                    session: event.session,
                    method,
                    params: empty,
                });
            }
            _ => listener.send_modify(|tracker| tracker.on_event(&event)),
        };
        let cdp = Arc::new(CdpClient::open(relay, Role::Storage, on_event).await?);
        let task_cdp = Arc::clone(&cdp);
        let _sender_task = AbortOnDropHandle::new(tokio::spawn(async move {
            while let Some(QueuedCommand { session, method, params }) = due.recv().await {
                task_cdp.notify(&session, method, params).await;
            }
        }));
        let manager = Self {
            cdp,
            tracker,
            tab_list: relay.tabs(),
            command_queue,
            anchor: OnceLock::new(),
            seal: OnceLock::new(),
            slowness,
            _sender_task,
        };
        manager.start_tracking(relay).await?;
        Ok(manager)
    }

    async fn start_tracking(&self, relay: &Relay) -> Result<(), CallError> {
        let contexts = self.cdp.call("", "Target.getBrowserContexts", json!({})).await?;
        self.tracker.send_modify(|tracker| {
            let others = contexts["browserContextIds"].as_array().into_iter().flatten();
            tracker.earlier_ids = others.map(|id| text(id, 128)).collect();
            tracker.default_id = contexts.get("defaultBrowserContextId").map(|id| text(id, 128));
        });
        // A frame of its page's own site is no target, so only its page's clients hear of it.
        let tracker = self.tracker.clone();
        relay.observe_frames(Box::new(move |target, event| {
            if let Some(origin) = navigated_origin(event) {
                tracker.send_modify(|tracker| tracker.record_frame(target, origin));
            }
        }));
        let tracker = self.tracker.clone();
        relay.observe_cookie_clearing(Box::new(move |context, target| {
            tracker.send_modify(|tracker| tracker.clear_cookies(context, target));
        }));
        // The relay recognizes a helper tab by the announcements of its `tab` and `other` targets.
        let filter = ["page", "iframe", "tab", "other"].map(|kind| json!({"type": kind}));
        let discover = json!({"discover": true, "filter": filter});
        self.cdp.call("", "Target.setDiscoverTargets", discover).await.map(drop)
    }

    /// Passes every cookie through `seal`. This must come before anything is loaded or read.
    pub fn seal_cookies(&self, seal: Box<dyn CookieSeal>) {
        let _ = self.seal.set(seal);
    }

    /// Returns the ids of the open tabs, oldest first.
    pub fn tab_ids(&self) -> Vec<String> {
        self.tracker.borrow().tabs.iter().map(|tab| tab.id.clone()).collect()
    }

    /// Returns a context's storage as it was last read, including its unloaded entries.
    pub fn storage(&self, context: &str) -> Option<Storage> {
        self.tracker.borrow().contexts.get(context).map(ContextState::storage)
    }

    /// Returns a number that changes whenever the context's [`storage`](Self::storage) does.
    pub fn revision(&self, context: &str) -> Option<u64> {
        self.tracker.borrow().contexts.get(context).map(|state| state.revision)
    }

    fn track<T>(&self, change: impl FnOnce(&mut Tracker) -> T) -> T {
        let mut outcome = None;
        self.tracker.send_modify(|tracker| outcome = Some(change(tracker)));
        outcome.expect("send_modify calls its closure")
    }

    /// Applies `change` to a context's state. It fails if the context has been disposed of.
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
        tokio::time::timeout(limit * self.slowness, work).await.unwrap_or(Err(Error::TimedOut))
    }
}

/// Adds `context` to the parameters of a command, unless it is the default one.
fn in_context(context: &str, mut params: Value) -> Value {
    if context != DEFAULT_CONTEXT {
        params["browserContextId"] = context.into();
    }
    params
}

/// Returns the frame's origin in a `Page.frameNavigated` event, found without parsing its long URL.
fn navigated_origin(event: &[u8]) -> Option<&str> {
    const KEY: &[u8] = b"\"securityOrigin\":\"";
    let rest = &event[memchr::memmem::find(event, KEY)? + KEY.len()..];
    let length = rest.iter().take(300).position(|byte| *byte == b'"')?;
    str::from_utf8(&rest[..length]).ok()
}

fn seconds_since_epoch() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()
}

/// Adds a failure to `left_out`, so that it costs only that part. It returns an error only if the
/// browser has gone.
fn record_failure<T>(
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
