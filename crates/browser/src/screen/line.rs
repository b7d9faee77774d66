//! The CDP client behind a browser's screens, which stays attached to each tab that it has used.
//!
//! When any session leaves a page, Chromium resets some of what other clients emulate there, such
//! as its media type. Being watched must change nothing for an agent.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::Value;

use crate::link::{Event, Link};
use crate::relay::Role;
use crate::{CallError, Relay, lock};

/// How long the browser gets for a command that no page has a part in.
const PATIENCE: Duration = Duration::from_secs(10);

/// No real browser has this many tabs, so beyond it sessions are not remembered.
const MAX_SESSIONS: usize = 2000;

type Listener = Box<dyn FnMut(Event) + Send>;

/// What a session is for. Each tab has one of each, so that undoing one's settings spares the other.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Use {
    Seeing,
    Acting,
}

/// One browser's line. It costs nothing while no screen is open.
pub struct Line {
    pub(super) relay: Relay,
    link: Link,
    patience: Duration,
    shared: Arc<Mutex<Shared>>,
    /// Held by the screen that listens, until it has undone its settings.
    turn: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Shared {
    listener: Option<Listener>,
    sessions: HashMap<(String, Use), String>,
}

pub(super) struct Listening<'a> {
    line: &'a Line,
    _turn: tokio::sync::MutexGuard<'a, ()>,
}

impl Drop for Listening<'_> {
    fn drop(&mut self) {
        lock(&self.line.shared).listener = None;
    }
}

impl Line {
    /// `slowness` stretches deadlines, for an emulated machine.
    pub async fn open(relay: &Relay, slowness: u32) -> Result<Self, CallError> {
        let shared = Arc::<Mutex<Shared>>::default();
        let heard = Arc::clone(&shared);
        let hear = move |event: Event| {
            let mut shared = lock(&heard);
            if event.method == "Target.detachedFromTarget" {
                shared.sessions.retain(|_, session| event.params["sessionId"] != **session);
            }
            if let Some(listener) = &mut shared.listener {
                listener(event);
            }
        };
        let (link, turn) = (Link::open(relay, Role::Screen, hear).await?, Default::default());
        Ok(Self { relay: relay.clone(), link, patience: PATIENCE * slowness, shared, turn })
    }

    pub(super) async fn listen(&self, listener: Listener) -> Listening<'_> {
        let _turn = self.turn.lock().await;
        lock(&self.shared).listener = Some(listener);
        Listening { line: self, _turn }
    }

    pub(super) async fn call(
        &self,
        session: &str,
        method: &str,
        params: Value,
    ) -> Result<Value, CallError> {
        self.in_time(self.link.call(session, method, params)).await
    }

    pub(super) async fn tell(&self, session: &str, method: &str, params: Value) {
        self.link.tell(session, method, params).await;
    }

    pub(super) async fn session(&self, tab: &str, purpose: Use) -> Result<String, CallError> {
        let key = (tab.to_owned(), purpose);
        if let Some(known) = lock(&self.shared).sessions.get(&key) {
            return Ok(known.clone());
        }
        let session = self.in_time(self.link.attach(tab)).await?;
        let mut shared = lock(&self.shared);
        if shared.sessions.len() < MAX_SESSIONS {
            shared.sessions.insert(key, session.clone());
        }
        Ok(session)
    }

    async fn in_time<T>(
        &self,
        call: impl Future<Output = Result<T, CallError>>,
    ) -> Result<T, CallError> {
        let answer = tokio::time::timeout(self.patience, call).await;
        answer.unwrap_or_else(|_| Err(CallError::Refused("it did not answer in time".into())))
    }
}
