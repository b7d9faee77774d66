//! Implements the CDP client behind a browser's screens, which stays attached to each tab that it
//! has used.
//!
//! When any session leaves a page, Chromium resets some of what other clients emulate there, such
//! as its media type. Being watched must change nothing for an agent.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use glovebox_api::page::CallError;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::watch;

use crate::Relay;
use crate::cdp::{CdpClient, Event};
use crate::relay::{Role, TabList};

/// How long the browser gets for a command that no page has a part in.
const COMMAND_TIMEOUT: Duration = Duration::from_secs(10);

/// No real browser has this many tabs, so beyond it sessions are not remembered.
const MAX_SESSIONS: usize = 2000;

type Listener = Box<dyn FnMut(Event) + Send>;

/// What a CDP session is for. Each tab has one of each, so that undoing one's settings spares the
/// other.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum SessionPurpose {
    Screencast,
    Input,
}

/// The CDP client for one browser's screens. It costs nothing while no screen is open.
pub struct ScreenClient {
    pub(super) relay: Relay,
    pub(super) tab_list: watch::Receiver<TabList>,
    pub(super) cdp: CdpClient,
    timeout: Duration,
    shared: Arc<Mutex<Shared>>,
    /// The screen that listens holds this lock until it has undone its settings.
    listener_lock: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Shared {
    listener: Option<Listener>,
    sessions: HashMap<(String, SessionPurpose), String>,
}

pub(super) struct Listening<'a> {
    client: &'a ScreenClient,
    _guard: tokio::sync::MutexGuard<'a, ()>,
}

impl Drop for Listening<'_> {
    fn drop(&mut self) {
        self.client.shared.lock().listener = None;
    }
}

impl ScreenClient {
    /// Connects the client. `slowness` stretches deadlines, for an emulated machine.
    pub async fn open(relay: &Relay, slowness: u32) -> Result<Self, CallError> {
        let shared = Arc::<Mutex<Shared>>::default();
        let event_shared = Arc::clone(&shared);
        let on_event = move |event: Event| {
            let mut shared = event_shared.lock();
            if event.method == "Target.detachedFromTarget" {
                shared.sessions.retain(|_, session| event.params["sessionId"] != **session);
            }
            if let Some(listener) = &mut shared.listener {
                listener(event);
            }
        };
        let cdp = CdpClient::open(relay, Role::Screen, on_event).await?;
        let listener_lock = tokio::sync::Mutex::default();
        Ok(Self {
            relay: relay.clone(),
            tab_list: relay.tabs(),
            cdp,
            timeout: COMMAND_TIMEOUT * slowness,
            shared,
            listener_lock,
        })
    }

    pub(super) async fn listen(&self, listener: Listener) -> Listening<'_> {
        let _guard = self.listener_lock.lock().await;
        self.shared.lock().listener = Some(listener);
        Listening { client: self, _guard }
    }

    pub(super) async fn call(
        &self,
        session: &str,
        method: &str,
        params: Value,
    ) -> Result<Value, CallError> {
        self.in_time(self.cdp.call(session, method, params)).await
    }

    pub(super) async fn notify(&self, session: &str, method: &str, params: Value) {
        self.cdp.notify(session, method, params).await;
    }

    pub(super) async fn session(
        &self,
        tab: &str,
        purpose: SessionPurpose,
    ) -> Result<String, CallError> {
        let key = (tab.to_owned(), purpose);
        if let Some(known) = self.shared.lock().sessions.get(&key) {
            return Ok(known.clone());
        }
        let session = self.in_time(self.cdp.attach(tab)).await?;
        let mut shared = self.shared.lock();
        if shared.sessions.len() < MAX_SESSIONS {
            shared.sessions.insert(key, session.clone());
        }
        Ok(session)
    }

    pub(super) async fn in_time<T>(
        &self,
        call: impl Future<Output = Result<T, CallError>>,
    ) -> Result<T, CallError> {
        let answer = tokio::time::timeout(self.timeout, call).await;
        answer.unwrap_or_else(|_| Err(CallError::Refused("it did not answer in time".into())))
    }
}
